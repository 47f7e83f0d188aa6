"""What a waiting gang needs, so that it sleeps until there may be that much room."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scheduler.framework.decision import Decision, Hold, Unschedulable
from scheduler.framework.unit import Unit
from scheduler.objects.placement import Affinity
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.capacity import Alike, DomainCapacity, shapes_of, victims_for
from scheduler.plugins.topology.wish import wish_of


@dataclass(frozen=True)
class GangDemand:
    """What a waiting unit needs. Units that need the same compare equal, and are counted once."""

    summary: object
    levels: tuple[str, ...]
    # Only pods that may be evicted before then count as gone.
    before: float
    unit: Unit = field(compare=False)
    shapes: Sequence[Alike] = field(compare=False)

    def met(self) -> bool:
        preempts = self.unit.profile.preemption and self.unit.pods[0].spec.may_preempt
        victims = victims_for(self.unit) if preempts else None
        gone = victims.pods.only(victims.evictable_from < self.before) if victims else None
        capacity = DomainCapacity(self.unit, self.shapes, self.levels)
        enough = capacity.sufficient(gone).any()
        if enough and self.unit.profile.cluster.reservations and self.before == math.inf:
            capacity.leave_reserved_room()
            enough = capacity.sufficient(gone).any()
        return bool(enough)


def demand_of(decision: Decision) -> GangDemand | None:
    """None where even a little room matters, as to a gang that saves it up."""
    unit = decision.unit
    if not isinstance(decision, Unschedulable | Hold) or unit.placed or len(unit.pods) == 1:
        return None
    # What a named claim asks for is not in the summary.
    named = any(not each.template for pod in unit.pods for each in pod.resource_claims)
    if (shapes := shapes_of(unit)) is None or named:
        return None
    asked = tuple(
        (_without_pod_terms(pod), tuple(pod.requests.amounts.items()), len(members), apart_by)
        for pod, members, apart_by in shapes
    )
    summary = unit.profile, unit.minimum, unit.profile.precedence.key(unit.pods[0]), asked
    before = decision.blocker.until if isinstance(decision, Hold) else math.inf
    wish, part = wish_of(unit) or (None, unit)
    levels = wish.confined_by if wish and len(part.pods) == len(unit.pods) else ()
    unit = replace(unit, pods=(replace(unit.pods[0], group=""),))
    return GangDemand(summary, levels, before, unit, shapes)


def _without_pod_terms(pod: Pod) -> object:
    """Each gang's terms select that gang, which would make all demands differ."""
    affinity = Affinity(node_affinity=pod.spec.affinity.node_affinity)
    return replace(pod.spec, affinity=affinity, spread=())
