import math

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
from scheduler.plugins.holds.backfill.room import FutureRoom, holds_of
from scheduler.plugins.holds.backfill.timed import TimedSearch
from scheduler.plugins.holds.backfill.untimed import Nearest, UntimedSearch
from scheduler.plugins.holds.ends import ends_by_itself, has_end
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
        others = [each.hold for each in self._filter.binding(unit.pods[0])]
        if cluster.pods.all().flags(has_end).any() or any(x.firm for x in (*others, *holds)):
            blocker = yield from TimedSearch(unit, self._evictable_from(unit), others).soonest()
            if blocker:
                # Where only tolerations are in the way, Holds weighs the victims.
                return (
                    _held(rejection, blocker, place)
                    if blocker.cause is Blocked.RUNNING
                    else rejection
                )
        if diagnosis.blocker and diagnosis.blocker.until < math.inf:
            # A time that Holds can promise is better than none.
            trial = (yield from assign_evicting(unit, Starts.LATER)) if others else None
            if not trial or (trial.complete and trial.start < math.inf):
                return rejection
        return (yield from self._without_a_time(rejection, place, others))

    def _concerns(self, rejection: Rejection) -> bool:
        """A gang below its minimum saves room up already, ahead of all these."""
        unit, diagnosis, cluster = rejection.unit, rejection.diagnosis, self.cluster
        return (
            isinstance(rejection, Unschedulable)
            and diagnosis.resolvable
            and diagnosis.reason is Reason.UNSCHEDULABLE
            and not (unit.turned_back or unit.placed or unit.keeps_room)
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
        """Whether it would, if nothing that ends were there."""
        every = self.cluster.pods.all()
        gone = every.only(every.flags(ends_by_itself) | (self._evictable_from(unit) < math.inf))
        return FutureRoom(unit).lowest([0], lambda _: View(self.cluster).without(gone)) == 0

    def _without_a_time(
        self,
        rejection: Rejection,
        place: PlaceInLine,
        others: list[Reservation],
    ) -> Steps[Decision]:
        unit, now, drain = rejection.unit, self.cluster.now(), place.drain
        rank = self.handle.precedence.rank(unit.pods[0])
        due = self.handle.precedence.created_at(unit.pods[0]) + self.args.hold_after_seconds
        if now < due and not holds_of(unit):
            return _waiting(rejection, place, due) if self._could_ever_fit(unit) else rejection

        def nearest() -> Steps[Nearest | None]:
            return UntimedSearch(
                unit, self._evictable_from(unit), others, drain.passed_over
            ).nearest()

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
