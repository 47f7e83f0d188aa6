"""Finds the cause when a promised time slips."""

import math
from enum import StrEnum, auto
from typing import NamedTuple

from scheduler.cluster.events import (
    NodeEvent,
    NominationEvent,
    PodEvent,
    ReservationEvent,
)
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import (
    Reason,
    Rejection,
)
from scheduler.framework.handle import Handle
from scheduler.framework.reports import Report
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod, Stage
from scheduler.plugins.holds import conflicts
from scheduler.plugins.holds.backfill.args import backfills
from scheduler.plugins.holds.ends import overruns
from scheduler.preemption.candidates import overdue_at

OnNode = NodeEvent | PodEvent | NominationEvent | ReservationEvent


class Slip(StrEnum):
    """Why a promised time has moved later."""

    EARLIER_POD = auto()
    NODE = auto()
    POLICY = auto()
    RESIZED = auto()
    STUCK = auto()
    OVERRUN = auto()
    BUDGET = auto()
    OTHER_SCHEDULER = auto()
    SPREAD = auto()
    QUOTA = auto()
    MEMBERS = auto()
    LATE_BINDING = auto()
    DOWNTIME = auto()
    OTHER = auto()


class Slipped(Report, frozen=True):
    """Once for a whole gang."""

    pod: Pod
    promised: float
    cause: Slip


class MadePromise(NamedTuple):
    start: float
    # It names its node.
    pod: Pod
    # The cache's version when it was last made.
    version: int
    firm: bool
    # The seconds that its victims may take to go. None until it is nominated.
    grace: int | None
    # A nominee that has slipped keeps its place, but is told no new time.
    told: bool = True
    # The first thing since that may have cost it its room.
    cause: Slip | None = None
    # What is to blame if nothing else is.
    doubt: Slip | None = None
    # Once it has been placed, by when its Binding is to land.
    due: float = math.inf


def last_resort(made: list[MadePromise]) -> Slip:
    otherwise = Slip.OTHER if made[0].grace is None else Slip.STUCK
    return next((each.doubt for each in made if each.doubt), otherwise)


class SlipCauses:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._cluster, self._precedence = handle, handle.cluster, handle.precedence
        # The cache's version at the latest of each cause that is on no one node.
        self._latest = Journaled[Slip, int](handle.cluster.journal)

    def note(self, cause: Slip) -> None:
        self._latest[cause] = self._handle.cache.version

    def awaits_a_binding(self, node_name: str) -> bool:
        """Until a pod there and all its gang are bound, its time has not begun to run."""
        gang_of = self._cluster.groups.gang
        return any(
            pod.stage is not Stage.BOUND
            or bool(
                (gang := gang_of(pod.group)) and not gang.lacking and gang.started_at == math.inf
            )
            for pod in self._cluster.pods_on(node_name)
        )

    def of(self, rejection: Rejection, made: list[MadePromise]) -> Slip:
        if marked := next((each.cause for each in made if each.cause), None):
            return marked
        if rejection.diagnosis.reason is Reason.WAITING_FOR_QUOTA:
            return Slip.QUOTA
        cluster, strict = self._cluster, rejection.unit.profile.strict_budgets
        if any(self._handle.queued[x.pod.uid].pod.requests != x.pod.requests for x in made):
            return Slip.RESIZED
        for cause in (Slip.POLICY, *[Slip.BUDGET] * strict):
            if self._latest.get(cause, -1) > made[0].version:
                return cause
        for pod in (pod for each in made for pod in cluster.pods_on(each.pod.node_name)):
            if overdue_at(pod) <= self._cluster.now() or pod.uid in cluster.passed_over:
                return Slip.STUCK
            if backfills(rejection.unit.profile) and overruns(pod, self._cluster.now()):
                return Slip.OVERRUN
        blocker = rejection.diagnosis.blocker
        # A pod that came as backfill may be under a budget that has not changed.
        if (strict and cluster.objects(DISRUPTION_BUDGETS)) or (
            blocker and blocker.avoids.breaks_budget
        ):
            return Slip.BUDGET
        # It may have been placed, and have had to turn back before its Binding.
        rank, loads = self._precedence.rank(rejection.unit.pods[0]), cluster.loads
        for load in filter(None, (loads.get(x.pod.node_name) for x in made if x.due < math.inf)):
            others = *load.nominees.values(), *(hold.pod for hold in load.reservations.values())
            if any(self._precedence.rank(pod) < rank for pod in others):
                return Slip.EARLIER_POD
        if any(self.awaits_a_binding(each.pod.node_name) for each in made):
            return Slip.LATE_BINDING
        return last_resort(made)

    def threat(self, event: OnNode, holder: Pod) -> Slip | None:
        if isinstance(event, NodeEvent):
            same = event.old and event.new and event.old.for_filters == event.new.for_filters
            return None if same else Slip.NODE
        old, pod, placed = event.old, event.latest, isinstance(event, PodEvent)
        if pod.uid == holder.uid or (holder.group and pod.group == holder.group):
            return None
        if old and (not event.new or pod.terminating > old.terminating):
            # One fewer in another domain makes the skew worse.
            far = placed and old.node_name != holder.node_name
            return Slip.SPREAD if far and conflicts.spreads_over(holder, old) else None
        if old and placed and old.requests != pod.requests:
            return Slip.RESIZED
        if old and placed and not (old.stage is Stage.WAITING is not pod.stage):
            return None
        if pod.uid not in self._handle.queued:
            # Ours are still in the queue when they arrive.
            return Slip.OTHER_SCHEDULER
        # The last member to be placed has completed its gang, but came at the gang's rank.
        rank = min(self._precedence.own_rank(pod), self._precedence.group_rank(pod))
        cause = Slip.LATE_BINDING if old and placed else Slip.EARLIER_POD
        return cause if rank < self._precedence.rank(holder) else None
