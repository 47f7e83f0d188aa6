"""What is decided as one. A lone pod is a unit of one."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from scheduler.objects.pod import Pod

if TYPE_CHECKING:
    from scheduler.framework.points import Filter
    from scheduler.framework.profile import Profile

_FEW = 8


class Unit(Struct, frozen=True):
    profile: "Profile"
    # Its pending members, each with the priority of the unit.
    pods: tuple[Pod, ...]
    # How many of them must fit before any is bound.
    minimum: int = 1
    # A plugin has turned a member back after placing it, so evictions would be in vain.
    turned_back: bool = False
    # The rest is for a group: its key, its members that hold room, and how many count as there.
    group: str = ""
    placed: tuple[Pod, ...] = ()
    standing: int = 0
    # By role, how many of its minimum must have that.
    role_minimums: dict[str, int] = {}
    # What must also be free across the cluster, were its own pods not there.
    min_resources: dict[str, int] = {}
    # In seconds, for all members to pass Permit and pre-bind.
    timeout: float = math.inf
    # Whether the members that fit are nominated while the others do not.
    keeps_room: bool = False
    # Whether that holds even if the nodes that there are could never take it.
    awaits_nodes: bool = False
    # Sentences for its members, if it does not fit.
    notes: tuple[str, ...] = ()
    # How long it may wait for cheaper victims, if not as long as the profile says.
    max_wait: float | None = None
    # Besides the profile's, as when a Review asks for other nodes.
    extra_filter: "Filter | None" = None

    @property
    def weighs_alternatives(self) -> bool:
        """Each alternative costs a search for victims for every member."""
        return len(self.pods) <= _FEW

    def part(self, pods: Sequence[Pod]) -> "Unit":
        """These members, of which it needs as many as the others cannot make up."""
        return replace(self, pods=tuple(pods), minimum=self.minimum - len(self.pods) + len(pods))


def shape(pod: Pod) -> object:
    """Pods of one shape ask for the same."""
    # What its claims ask for is not in the pod, but those of one template ask alike.
    volumes = tuple(each.template or each for each in pod.volumes)
    claims = tuple(each.template or each for each in pod.resource_claims)
    return pod.namespace, pod.spec, tuple(pod.requests.amounts.items()), volumes, claims
