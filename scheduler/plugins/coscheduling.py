from typing import Annotated

from msgspec import Meta

from scheduler.cluster import columns
from scheduler.cluster.table import Mask, Rows
from scheduler.framework.plugin import Args, Change, GangRule
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.pod_group import POD_GROUPS


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] = 60
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10


class Coscheduling(GangRule):
    """Turns gangs on. Of upstream's points only `permit` matters: the rest is one trial here."""

    points = ("queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
    args_type = CoschedulingArgs
    args: CoschedulingArgs
    idle_args = {"podGroupRejectPercentage": "a gang is never reserved in part"}
    reads = (POD_GROUPS,)
    node_local = False

    @property
    def timeout(self) -> float:
        return self.args.permit_waiting_time_seconds or 60

    @property
    def backoff(self) -> float:
        return self.args.pod_group_backoff_seconds

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is NODES:
            grown = new and (not old or old.allocatable != new.allocatable)
            return self._short_of_resources(parked) if grown else False
        if kind is POD_GROUPS:
            return self._outranking((old or new).key, parked)
        if kind is not PODS or not old:
            return False
        if not new or old.requests != new.requests:
            return self._short_of_resources(parked) | self._outranking(old.group, parked)
        return new.terminating > old.terminating and self._outranking(old.group, parked)

    def _short_of_resources(self, parked: Rows[Pod]) -> Mask:
        """Room on any node counts towards `minResources`."""
        groups = self.cluster.objects(POD_GROUPS)
        return parked.values(columns.group).where(
            lambda key: key in groups and bool(groups[key].min_resources)
        )

    def _outranking(self, key: str, parked: Rows[Pod]) -> Mask | bool:
        """A change to one member can make victims of the others, wherever they are."""
        gang = self.cluster.gang(key)
        if gang is None:
            return key in self.cluster.members
        if not gang.placed:
            return False
        peers = ~parked.values(columns.group).among(["", key])
        return parked.ints(columns.priority) + (peers & gang.half_bound) > gang.priority
