"""Who is first in line for the nodes that it wants, and when those should plan again.

Only the first few plan. The rest sleep until one of those leaves, however many they are.
"""

import math
from typing import NamedTuple

from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    NominationEvent,
    PodEvent,
    ReservationEvent,
)
from scheduler.cluster.journal import Journaled
from scheduler.cluster.reservations import Rank
from scheduler.cluster.state import Load
from scheduler.framework.decision import Decision, Defer, DrainProgress, Hold, Rejection
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.lanes import LaneHeap
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.unit import Unit, shape
from scheduler.objects.pod import DRAIN, Pod
from scheduler.plugins.holds.backfill.args import MOST_FIRST
from scheduler.plugins.holds.backfill.way import in_the_way
from scheduler.plugins.holds.conflicts import has_topology_terms
from scheduler.plugins.holds.ends import SLACK, end_of, ends_by_itself, longest_run, released_at
from scheduler.plugins.holds.replans import Replans
from scheduler.plugins.holds.stored import encoded_drain, stored_drain

# Pods that are not in line are tried again at most so often, and so long for each that waits.
_SWEEP, _SWEEP_PER_POD = 60, 0.1


class First(NamedTuple):
    uid: str
    rank: Rank
    # A bit for the row of each node that it could use, and of each that it holds.
    usable: int
    held: int
    # One pod of each shape.
    kinds: tuple[Pod, ...]
    promised: float
    # For a hold without a time, the most pods that it waits for on one node.
    most_awaited: float


class _Behind(NamedTuple):
    uid: str
    rank: Rank
    # The nodes that it could use, and how many units may be ahead of it there.
    line: tuple[int, int]
    lane: str | None


def key_of(unit: Unit) -> str:
    return unit.group or unit.pods[0].uid


class Line(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        journal = handle.cluster.journal
        # By a unit's key.
        self._first, self.drains = (
            Journaled[str, First](journal),
            Journaled[str, DrainProgress](journal),
        )
        self._behind: dict[str, _Behind] = {}
        self._lines: dict[tuple[int, int], LaneHeap[Rank]] = {}
        # Whether pods have left that nobody could have waited for.
        self._unswept = False
        # By a first unit's key, the nodes where room has freed. They are looked at one unit after
        # the other, since the one before has often taken that room.
        self._freed = Journaled[str, frozenset[str]](journal)
        self._woken, self._replans = "", handle.observer(Replans)

    def ahead_of(self, rank: Rank, usable: int) -> list[First]:
        return [x for x in self._first.values() if x.rank < rank and (x.held or x.usable) & usable]

    def is_behind(self, rank: Rank, usable: int, depth: int) -> bool:
        full = len(self._first) >= MOST_FIRST
        full = full and sum(each.rank < rank for each in self._first.values()) >= MOST_FIRST
        # By a count, the nodes that at least so many of those ahead could use.
        wanted = [usable, *[0] * depth]
        for each in self.ahead_of(rank, usable):
            for count in range(depth, 0, -1):
                wanted[count] |= wanted[count - 1] & each.usable
        return full or wanted[depth] == usable

    def decided(self, decision: Decision) -> None:
        unit, key = decision.unit, key_of(decision.unit)
        place = decision.diagnosis.place if isinstance(decision, Rejection) else None
        if isinstance(decision, Defer) or not (place or self._first or self._behind):
            return
        old, uid, rank = self._first.get(key), unit.pods[0].uid, self._rank(unit)
        was_behind, behind = key in self._behind, place and place.behind
        line = (place.nodes, place.behind) if place else (0, 0)
        lane = self.handle.precedence.lane(unit.pods[0])
        self._put_behind(key, _Behind(uid, rank, line, lane) if behind else None)
        if place and place.nodes and not behind:
            self._first[key] = self._as_first(decision, place.nodes)
        elif old:
            del self._first[key]
        if place and place.drain != DrainProgress():
            self.drains[key] = place.drain
        if was_behind or (old and old != self._first.get(key)):
            self._move_up()

    def _rank(self, unit: Unit) -> Rank:
        return self.handle.precedence.rank(unit.pods[0])

    def _as_first(self, decision: Decision, usable: int) -> First:
        unit, held, promised, most = decision.unit, 0, math.inf, 0.0
        if isinstance(decision, Hold):
            promised, places = decision.blocker.until, decision.blocker.plan.assignments
            held = sum(1 << row for row in set(map(self.cluster.row_of, places)))
            most = decision.blocker.most_awaited
        kinds = tuple({shape(pod): pod for pod in unit.pods}.values())
        return First(unit.pods[0].uid, self._rank(unit), usable, held, kinds, promised, most)

    def _put_behind(self, key: str, new: _Behind | None) -> None:
        if (old := self._behind.get(key)) == new:
            return
        self.cluster.journal.record(self._put_behind, key, old)
        if old:
            del self._behind[key]
            self._lines[old.line].discard(key)
            if not self._lines[old.line]:
                del self._lines[old.line]
        if new:
            self._behind[key] = new
            if new.line not in self._lines:
                self._lines[new.line] = LaneHeap(self.handle.precedence.lanes, 1)
            self._lines[new.line].put(key, new.rank, new.lane)

    def _move_up(self) -> None:
        for line, waiting in self._lines.items():
            if (head := waiting.first()) and not self.is_behind(head[1], *line):
                self.handle.wake(self._behind[head[0]].uid)

    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        """One member carries it for its gang."""
        last = queued.rejection
        place = last.diagnosis.place if last and last.unit.pods[0].uid == queued.pod.uid else None
        return {DRAIN: encoded_drain(place.drain) if place else None}

    def restore(self, queued: QueuedPod) -> None:
        if drain := stored_drain(queued.pod):
            self.drains[queued.pod.group or queued.pod.uid] = drain

    def dequeued(self, uid: str) -> None:
        if not (self._first or self._behind or self.drains):
            return
        for key in (uid, self.handle.queued[uid].pod.group):
            if (entry := self._first.get(key) or self._behind.get(key)) and entry.uid == uid:
                self._first.pop(key, None)
                self._put_behind(key, None)
                self._move_up()
            if not (key in self._first or key in self._behind):
                self.drains.pop(key, None)

    def failed(self, unit: Unit) -> None:
        self.dequeued(unit.pods[0].uid)

    def stopped_leading(self) -> None:
        self._first.clear()
        self._freed.clear()
        for key in list(self._behind):
            self._put_behind(key, None)

    def changed(self, event: ClusterEvent) -> None:
        if not self.handle.queued:
            return
        if isinstance(event, NodeEvent):
            if not (event.old and event.new and event.old.for_filters == event.new.for_filters):
                self._put_unswept(True)
                for each in list(self._first.values()):
                    self.handle.wake(each.uid)
            return
        if isinstance(event, PodEvent):
            self._note_for_sweep(event.old, event.new)
        if self._first and isinstance(event, PodEvent | NominationEvent | ReservationEvent):
            self._changed_on_node(event)

    def _changed_on_node(self, event: PodEvent | NominationEvent | ReservationEvent) -> None:
        old, new, pod, name = event.old, event.new, event.latest, event.node_name
        placed = isinstance(event, PodEvent)
        if name not in self.cluster.loads or (placed and old and _terms(old) == _terms(new)):
            return
        row = self.cluster.loads.row(name)
        for key, first in list(self._first.items()):
            if key in (pod.uid, pod.group) or not first.usable >> row & 1:
                continue
            held = first.held >> row & 1
            if old is None:
                # Promises sees to the holds that have a time.
                if held and first.promised == math.inf and not ends_by_itself(pod):
                    self.handle.wake(first.uid)
            elif not placed and not (first.held and _resources_only(old, *first.kinds)):
                self._replans.wake(first.uid)
            elif not placed or end_of(old, self.timers.now) + SLACK >= first.promised:
                self._freed[key] = self._freed.get(key, frozenset()) | {name}

    @property
    def busy(self) -> bool:
        woken = self.handle.queued.get(self._woken) if self._freed else None
        return bool(self._freed) and not (woken and woken.state is State.ACTIVE)

    def step(self) -> None:
        waiting = [(self._first.get(key), key) for key in self._freed]
        for first, key in sorted(waiting, key=lambda each: each[0].rank if each[0] else ()):
            loads = filter(None, map(self.cluster.loads.get, self._freed.pop(key)))
            if first and any(self._may_gain(first, load) for load in loads):
                self._woken = first.uid
                self._replans.wake(first.uid)
                return

    def _may_gain(self, first: First, load: Load) -> bool:
        """Whether a member may have room there sooner, or fewer pods in its way. It errs to yes."""
        now, over, pods = self.timers.now, self.handle.precedence.over, load.pods.values()
        holds = [hold for hold in load.reservations.values() if hold.rank < first.rank]
        leaving = [
            x for x in pods if end_of(x, now) + SLACK < first.promised or over(first.kinds[0], x)
        ]
        nearer = first.most_awaited and not first.held >> self.cluster.loads.row(load.name) & 1
        for pod in first.kinds:
            met = (x for x in holds if x.start < now + longest_run(pod))
            beside = [x for x in met if released_at(x) >= first.promised]
            if in_the_way(load, [pod, *(x.pod for x in beside)], leaving) is not None:
                return True
            if nearer:
                coming = [pod, *(x.pod for x in beside if not x.timed)]
                way = in_the_way(load, coming, filter(ends_by_itself, pods))
                if way is not None and len(way) < first.most_awaited:
                    return True
        return False

    def _note_for_sweep(self, old: Pod | None, new: Pod | None) -> None:
        if old and _terms(old) != _terms(new):
            passed_over = any(old.uid in each.passed_over for each in self.drains.values())
            if passed_over or not ends_by_itself(old):
                self._put_unswept(True)
        elif self._unswept and new and not old and ends_by_itself(new):
            self._put_unswept(True)

    def _put_unswept(self, unswept: bool) -> None:
        if unswept != self._unswept:
            self.cluster.journal.record(setattr, self, "_unswept", self._unswept)
            self._unswept = unswept
        if unswept and self.cluster.pods.all().flags(ends_by_itself).any():
            pause = max(_SWEEP, _SWEEP_PER_POD * len(self.handle.queued))
            self.timers.no_later_than(self.timers.now + pause, self._sweep)

    def _sweep(self) -> None:
        self._put_unswept(False)
        for uid, queued in list(self.handle.queued.items()):
            diagnosis = queued.rejection and queued.rejection.diagnosis
            if (
                diagnosis
                and diagnosis.resolvable
                and not (diagnosis.place and diagnosis.place.nodes)
            ):
                self.handle.wake(uid)


def _terms(pod: Pod | None) -> object:
    return pod and (pod.spec.deadline_seconds, pod.deleted_at, pod.requests)


def _resources_only(*pods: Pod) -> bool:
    """Whether nothing but a lack of room on one node can put them in each other's way."""
    return not any(map(has_topology_terms, pods))
