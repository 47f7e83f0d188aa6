"""Where a unit would fit once certain pods have gone: first by counting, and then by a trial."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import VACANT, Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Steps
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.points import Starts, UnschedulableError
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.capacity import DomainCapacity, shapes_of
from scheduler.plugins.topology.wish import wish_of
from scheduler.scheduling.assign import arrange
from scheduler.scheduling.trial import Arrangement, Terms, Trial
from scheduler.scheduling.victims import assign_evicting

# Where counts mislead, as affinity can make them, so many more levels are tried.
_MORE_LEVELS = 4
# Those trials clear so many nodes for each member, or at least so many.
_WIDER, _WIDEST = 4, 32


def holds_of(unit: Unit) -> list[Reservation]:
    return list(filter(None, (unit.profile.cluster.reservations.get(x.uid) for x in unit.pods)))


def outside(unit: Unit, pods: Rows[Pod]) -> Mask:
    """A gang gains nothing by the end of its own members."""
    own = pods.values(columns.group).among([unit.group]) if unit.placed else np.False_
    found: Mask = pods.occupied() & ~own
    return found


class FutureRoom:
    """Each pod that may go has a level, such as a time. At a level, all up to it have gone."""

    def __init__(self, unit: Unit, avoiding: Iterable[Pod] = ()) -> None:
        """It counts no room on the nodes of the pods that it is `avoiding`."""
        self._unit, self._cluster = unit, unit.profile.cluster
        wish, part = wish_of(unit) or (None, unit)
        levels = wish.confined_by if wish and len(part.pods) == len(unit.pods) else ()
        self._shapes = shapes_of(unit) or []
        self._capacity = DomainCapacity(unit, self._shapes, levels)
        self.holds = holds_of(unit)
        self._allowed = np.ones(len(self._cluster.nodes.items), np.bool_)
        self._allowed[list(map(self._cluster.row_of, avoiding))] = False

    def _slots(self, nodes: View, filterings: Sequence[Filtering | None]) -> list[Ints]:
        pairs = zip(self._capacity.slots(nodes), filterings, strict=True)
        return [x * self._allowed * (each.feasible(nodes) if each else 1) for x, each in pairs]

    def _filterings(self) -> Iterator[Filtering | None]:
        """Not for a member that may fit only beside its siblings."""
        for alike in self._shapes:
            drawn = len(self._shapes) > 1 and alike.pod.spec.affinity.pod_affinity.required
            yield None if drawn else Filtering(self._unit.profile, alike.pod, None)

    def _sufficient(self, slots: list[Ints]) -> Mask:
        """By domain. A unit of too many shapes is not counted."""
        domains = self._capacity.domains
        room = np.zeros(domains.max(initial=0) + 1) + (not slots) * self._unit.minimum
        for alike, each in zip(self._shapes, slots, strict=True):
            room += np.bincount(domains, each, len(room)).clip(max=len(alike.members))
        room[VACANT] = 0
        return room >= self._unit.minimum

    def lowest(self, levels: Sequence[float], view_at: Callable[[float], View]) -> int:
        """The place of the first level that counts as enough, or else their number."""
        try:
            filterings = list(self._filterings())
        except UnschedulableError:
            return len(levels)

        def enough(level: float) -> bool:
            return bool(self._sufficient(self._slots(view_at(level), filterings)).any())

        if not (levels and enough(levels[-1])):
            return len(levels)
        return bisect_left(levels, True, hi=len(levels) - 1, key=enough)

    def nodes(self, view: View, costs: Floats, *, wide: bool) -> Ints:
        """The rows of the cheapest that would hold it, of one domain unless it is to be `wide`."""
        slots, domains = self._slots(view, list(self._filterings())), self._capacity.domains
        total = np.sum(slots, axis=0) if slots else view.flags(columns.present) * 1
        costs = costs.copy()
        costs[[self._cluster.row_of(hold.pod) for hold in self.holds]] -= 0.5
        order = np.argsort(costs / total.clip(1, len(self._unit.pods)), kind="stable")
        order = order[(total[order] > 0) & self._sufficient(slots)[domains[order]]]
        if wide or not slots:
            return order[: max(_WIDEST, _WIDER * len(self._unit.pods))]
        choices = []
        for domain in sorted(set(domains[order].tolist())):
            rows, taken = order[domains[order] == domain], []
            for alike, each in zip(self._shapes, slots, strict=True):
                wanted = min(len(alike.members), self._unit.minimum)
                taken.append(rows[(each[rows] > 0) & (each[rows].cumsum() - each[rows] < wanted)])
            choices.append(np.unique(np.concatenate(taken)))
        return min(choices, key=lambda rows: costs[rows].sum(), default=order)

    def on(self, rows: Ints, pods: Rows[Pod]) -> Mask:
        chosen = np.zeros(len(self._cluster.nodes.items), np.bool_)
        chosen[rows] = True
        return chosen[pods.ints(self._cluster.row_of)]

    def held_rows(self) -> Ints:
        return np.array([self._cluster.row_of(hold.pod) for hold in self.holds], np.int64)

    def plan(
        self,
        ended: Iterable[Pod],
        released: Iterable[str],
        evicts_at: float | None,
        *,
        pinned: bool,
    ) -> Steps[Plan | None]:
        """With those pods gone, and those holds. If it is `pinned`, on the nodes that it holds."""
        unit, cluster = self._unit, self._cluster
        own = [] if pinned else [hold.pod.uid for hold in self.holds]
        terms = Terms(Starts.LATER, evicts_at is not None, evicts_at or -math.inf)
        with cluster.journal.trial():
            for pod in list(ended):
                cluster.put_pod(pod.uid, None)
            for uid in [*released, *own]:
                cluster.put_reservation(uid, None)
                cluster.put_nominee(uid, None)
            if pinned:
                pods = [pod for pod in unit.pods if pod.uid in cluster.reservations]
                trial = yield from Trial(unit, terms).run(Arrangement(pods, pinned=True))
            elif terms.evicts:
                trial = yield from assign_evicting(unit, Starts.LATER, terms.at)
            else:
                trial = yield from arrange(unit, terms)
        in_time = not trial.blocker or trial.blocker.until <= terms.at
        return trial.plan if trial.complete and in_time else None


def attempts(first: int, count: int) -> Iterator[tuple[int, bool]]:
    """The places of the levels to try, each with whether to clear more nodes than seem needed."""
    if first < count:
        yield first, False
        steps = np.geomspace(1, count - first, _MORE_LEVELS + 1).round().astype(int)
        yield from ((first + step - 1, True) for step in dict.fromkeys(steps.tolist()))
