import math
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Floats
from scheduler.cluster.view import View
from scheduler.framework.decision import (
    Blocked,
    Blocker,
    Decision,
    DrainProgress,
    Hold,
    PlaceInLine,
    Reason,
    Rejection,
    Steps,
    Unschedulable,
)
from scheduler.framework.handle import Handle
from scheduler.framework.points import PostFilter, Starts
from scheduler.framework.unit import Unit
from scheduler.plugins.holds.backfill.args import BackfillArgs
from scheduler.plugins.holds.backfill.line import Line, key_of
from scheduler.plugins.holds.backfill.room import FutureRoom, holds_of, outside
from scheduler.plugins.holds.backfill.timed import TimedSearch
from scheduler.plugins.holds.backfill.untimed import Nearest, UntimedSearch
from scheduler.plugins.holds.ends import ends_by_itself, ends_of, has_end
from scheduler.plugins.holds.filter import HoldFilter
from scheduler.plugins.holds.forecast import may_evict
from scheduler.plugins.holds.promises import grants_holds
from scheduler.preemption.candidates import VictimCandidates
from scheduler.scheduling.usable import usable_nodes
from scheduler.scheduling.victims import assign_evicting


class Backfill(PostFilter):
    """It finds the room to hold. `Holds` then keeps it, and lets in what will be gone in time."""

    points = ("postFilter",)
    args_type = BackfillArgs
    args: BackfillArgs

    def __init__(self, args: BackfillArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._line, self._filter = handle.observer(Line), HoldFilter(handle)

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        unit, diagnosis, cluster = rejection.unit, rejection.diagnosis, self.cluster
        if not self._concerns(rejection) or not (usable := self._usable(rejection)):
            return rejection
        rank, depth = self.handle.precedence.rank(unit.pods[0]), self.args.depth
        holds = holds_of(unit)
        promised = any(hold.timed for hold in holds)
        place = PlaceInLine(usable, drain=self._line.drains.get(key_of(unit), DrainProgress()))
        if not promised and self._line.is_behind(rank, usable, depth):
            if len(unit.pods) > 1 and not self._could_ever_fit(unit):
                return rejection
            return replace(
                rejection, diagnosis=replace(diagnosis, place=place._replace(behind=depth))
            )
        others = self._holds_ahead(unit)
        if cluster.pods.all().flags(has_end).any() or any(x.firm for x in (*others, *holds)):
            blocker = yield from TimedSearch(unit, self._evictable_from(unit), others).soonest()
            if blocker and blocker.cause is not Blocked.RUNNING:
                # Where only tolerations are in the way, Holds weighs the victims.
                return rejection
            if blocker:
                rather = None if promised else (yield from self._rather(rejection, place, blocker))
                return rather or _held(rejection, blocker, place)
        if (diagnosis.blocker and diagnosis.blocker.until < math.inf) or (promised and others):
            # A time that Holds can promise is better than none.
            trial = (yield from assign_evicting(unit, Starts.LATER)) if others else None
            if not trial or (trial.complete and trial.start < math.inf):
                return rejection
        due = self.handle.precedence.created_at(unit.pods[0]) + self.args.hold_after_seconds
        if cluster.now() < due and not (holds or unit.placed):
            return _waiting(rejection, place, due) if self._could_ever_fit(unit) else rejection
        return (yield from self._without_a_time(rejection, place))

    def _holds_ahead(self, unit: Unit) -> list[Reservation]:
        return [each.hold for each in self._filter.binding(unit.pods[0])]

    def _rather(
        self, rejection: Rejection, place: PlaceInLine, blocker: Blocker
    ) -> Steps[Decision | None]:
        """What to do in place of a first promise, which could not be taken back."""
        now, every = self.cluster.now(), self.cluster.pods.all()
        ahead = self._line.ahead_of(
            self.handle.precedence.rank(blocker.plan.assignments[0]), place.nodes
        )
        # A promise would bind an earlier job too, so that one gets its hold first.
        unheld = (x.rank.created_at for x in ahead if x.promised == math.inf and not x.held)
        if now < (due := max(unheld, default=-math.inf) + self.args.hold_after_seconds):
            return _waiting(rejection, place, min(due, blocker.until))
        # Pods without a deadline may well end long before a distant promise. They get one try.
        horizon, endless = now + self.args.give_up_after_seconds, ~every.flags(has_end)
        if blocker.until <= horizon or place.drain.given_up:
            return None
        if not (every.flags(ends_by_itself) & endless).any():
            return None
        distant = every.only(every.occupied() & ~endless & (ends_of(every, now) > horizon))
        found = yield from self._without_a_time(rejection, place, {pod.uid for pod in distant})
        return found if isinstance(found, Hold) or rejection.unit.keeps_room else None

    def _concerns(self, rejection: Rejection) -> bool:
        """A half-bound gang saves room up until its timeout, ahead of all these."""
        unit, diagnosis, cluster = rejection.unit, rejection.diagnosis, self.cluster
        return (
            isinstance(rejection, Unschedulable)
            and diagnosis.resolvable
            and diagnosis.reason is Reason.UNSCHEDULABLE
            and not unit.turned_back
            and (unit.awaits_nodes or not (unit.placed or unit.keeps_room))
            and grants_holds(unit.profile, unit.pods[0])
            and bool(
                cluster.pods.all().flags(ends_by_itself).any()
                or any(hold.awaits_ends for hold in cluster.reservations.values())
            )
        )

    def _usable(self, rejection: Rejection) -> int:
        """A bit for the row of each node."""
        nodes = usable_nodes(rejection.unit.profile, rejection.unit.pods)
        found = int.from_bytes(np.packbits(nodes, bitorder="little").tobytes(), "little")
        return found & ~rejection.diagnosis.veto.rows

    def _evictable_from(self, unit: Unit) -> Floats:
        """For each row of the cluster's pods, to which any trial may add."""
        cluster, times = self.cluster, np.full(len(self.cluster.pods.items), math.inf)
        if all(may_evict(unit.profile, pod) for pod in unit.pods):
            lower = VictimCandidates(unit.profile, unit.pods[0], slice(None), cluster.passed_over)
            times[lower.pods.numbers] = lower.evictable_from
        return times

    def _could_ever_fit(self, unit: Unit) -> bool:
        """Whether it would, if nothing that ends were there, or nominated."""
        cluster, every = self.cluster, self.cluster.pods.all()
        ending = every.flags(ends_by_itself) & outside(unit, every)
        gone = every.only(ending | (self._evictable_from(unit) < math.inf))

        def fits() -> bool:
            return FutureRoom(unit).lowest([0], lambda _: View(cluster).without(gone)) == 0

        if (found := fits()) or not cluster.nominees:
            return found
        with cluster.journal.trial():
            for pod in list(filter(ends_by_itself, cluster.nominees)):
                cluster.put_nominee(pod.uid, None)
            return fits()

    def _without_a_time(
        self, rejection: Rejection, place: PlaceInLine, not_awaited: Collection[str] = ()
    ) -> Steps[Decision]:
        unit, now, drain = rejection.unit, self.cluster.now(), place.drain
        if unit.keeps_room:
            # A gang that has just broken saves up whatever frees.
            return rejection
        rank, others = self.handle.precedence.rank(unit.pods[0]), self._holds_ahead(unit)

        def nearest() -> Steps[Nearest | None]:
            staying = drain.passed_over.union(not_awaited)
            return UntimedSearch(unit, self._evictable_from(unit), others, staying).nearest()

        while found := (yield from nearest()):
            if not found.awaited and not any(hold.timed for hold in others):
                return rejection
            if len(found.awaited) < drain.awaited or not holds_of(unit):
                drain = drain._replace(awaited=len(found.awaited), since=now)
            if now < (due := drain.since + self._patience(found, place.nodes) * 2**drain.given_up):
                break
            passed_over = drain.passed_over.union(pod.uid for pod in found.awaited)
            still_there = frozenset(filter(self.cluster.pods.__contains__, passed_over))
            drain = DrainProgress(given_up=drain.given_up + 1, passed_over=still_there)
        place = place._replace(drain=drain)
        ahead = [x for x in self._line.ahead_of(rank, place.nodes) if x.promised == math.inf]
        if found is None:
            # It keeps its place only if the room that it needs is held for others.
            waits = others and not drain.passed_over and self._could_ever_fit(unit)
            return _waiting(rejection, place if waits else place._replace(nodes=0))
        held = sum((x.held & place.nodes).bit_count() for x in ahead)
        if held and 100 * (held + len(found.ways)) > self._most_held(place.nodes):
            return _waiting(rejection, place)
        pod, most = next(iter(found.awaited), unit.pods[0]), max(map(len, found.ways))
        blocker = Blocker(pod, math.inf, Blocked.RUNNING, found.plan, most_awaited=most)
        return _held(_waiting(rejection, place, due), blocker, place)

    def _most_held(self, usable: int) -> int:
        """In hundredths of a node."""
        return usable.bit_count() * self.args.max_held_percentage

    def _patience(self, found: Nearest, usable: int) -> float:
        """It is shorter by as much as more nodes than the limit stand idle."""
        idle = 100 * sum(not way for way in found.ways)
        return self.args.give_up_after_seconds / max(1, idle / self._most_held(usable))


def _waiting(rejection: Rejection, place: PlaceInLine, until: float = math.inf) -> Unschedulable:
    retry_at = min(rejection.diagnosis.retry_at, until)
    return Unschedulable(
        rejection.unit, replace(rejection.diagnosis, place=place, retry_at=retry_at)
    )


def _held(rejection: Rejection, blocker: Blocker, place: PlaceInLine) -> Hold:
    diagnosis = _waiting(rejection, place, blocker.until).diagnosis
    diagnosis = replace(diagnosis, blocker=blocker, no_preemption="", kept_out_by=None)
    return Hold(rejection.unit, diagnosis, blocker)
