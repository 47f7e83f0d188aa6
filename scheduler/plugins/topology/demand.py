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
    # Equal for those that differ in nothing but their size, as far as free room goes.
    kind: object = field(compare=False)

    def met(self, *, evicting: bool) -> tuple[bool, float]:
        """With the most members of its `kind` that any domain may have room for."""
        unit = self.unit
        preempts = evicting and unit.profile.preemption and unit.pods[0].spec.may_preempt
        victims = victims_for(unit) if preempts else None
        gone = victims.pods.only(victims.evictable_from < self.before) if victims else None
        capacity = DomainCapacity(unit, self.shapes, self.levels)
        if not capacity.sufficient(gone).any():
            alone = len(self.shapes) == 1 and not evicting
            return False, capacity.most_slots() if alone else math.inf
        if unit.profile.cluster.reservations and self.before == math.inf:
            capacity.leave_reserved_room()
            return bool(capacity.sufficient(gone).any()), math.inf
        return True, math.inf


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
    kind = unit.profile, levels, tuple((spec, amounts, keys) for spec, amounts, _, keys in asked)
    return GangDemand(summary, levels, before, unit, shapes, kind)


def _without_pod_terms(pod: Pod) -> object:
    """Each gang's terms select that gang, which would make all demands differ."""
    affinity = Affinity(node_affinity=pod.spec.affinity.node_affinity)
    return replace(pod.spec, affinity=affinity, spread=(), gang=None)
