from typing import Annotated

from msgspec import Meta

from scheduler.cluster.table import Rows
from scheduler.framework.plugin import Args, Change, GangRule
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.pod_group import POD_GROUPS


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] = 60
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    # Upstream's, for when to give up a partly reserved gang. Here none is ever partly reserved.
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10


class Coscheduling(GangRule):
    """Turns gangs on. Of upstream's points only `permit` matters: the rest is one trial here."""

    points = ("queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
    args_type = CoschedulingArgs
    args: CoschedulingArgs
    reads = (POD_GROUPS,)
    node_local = False

    @property
    def timeout(self) -> float:
        return self.args.permit_waiting_time_seconds or 60

    @property
    def backoff(self) -> float:
        return self.args.pod_group_backoff_seconds

    def wakes(self, change: Change, parked: Rows[Pod]) -> bool:
        """It rejects for `minResources`, towards which room on any node counts."""
        kind, old, new = change
        if kind is NODES:
            return bool(new and (not old or old.allocatable != new.allocatable))
        return bool(kind is PODS and old and (not new or old.requests != new.requests))
