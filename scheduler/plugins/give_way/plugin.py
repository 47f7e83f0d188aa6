import math
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.framework.decision import Decision, Defer, Start, Steps
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import Args, Filter, FilterFailure, NodeFilter, Review, Starts
from scheduler.framework.reports import Report
from scheduler.objects.pod import Pod
from scheduler.plugins.give_way.foreign_pods import ForeignPod
from scheduler.plugins.give_way.other_schedulers import OtherSchedulers
from scheduler.preemption.verify import fits
from scheduler.scheduling.assign import assign

# However busy the others are, a pod waits for no more than so many times `waitSeconds`.
_AT_MOST = 8
# Waiting pods look again together, so that they keep their order, and the less often the more.
_TICK = 0.05
_PER_TICK = 20


class GiveWayArgs(Args, frozen=True):
    wait_seconds: Annotated[float, Meta(gt=0, le=60)] = 4


class Contention(StrEnum):
    WENT_ELSEWHERE = auto()
    WAITED = auto()
    # It went ahead, though the room may still have been contended.
    TIMED_OUT = auto()


class GaveWay(Report, frozen=True):
    """Once for a whole gang."""

    pod: Pod
    result: Contention


class _Uncontended(Filter):
    """Passes the nodes to which no other scheduler's pod may be on its way."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(Args(), handle)
        # Who has stood in the way on a node that was judged alone.
        self.threats: list[ForeignPod] = []

    def filter(self, pod: Pod) -> NodeFilter:
        threats = list(self.handle.observer(OtherSchedulers).pods.threats(self.handle.profile, pod))

        def check(nodes: View) -> Iterator[FilterFailure]:
            contended = np.zeros(nodes.size, np.bool_)
            for alike, where in threats:
                contended |= where[nodes.index]
                self.threats += alike if nodes.size == 1 and where[nodes.index][0] else ()
            yield FilterFailure("node(s) were contended", contended, unresolvable=True)

        return check


class _Waiting(Observer):
    """Our pods that have given way."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # By UID: since when each has waited, and those that now go whatever may come.
        self.since: dict[str, float] = {}
        self.unchecked: set[str] = set()
        self._next_tick = -math.inf

    def decided(self, decision: Decision) -> None:
        for pod in () if isinstance(decision, Start | Defer) else decision.unit.pods:
            self.dequeued(pod.uid)

    def dequeued(self, uid: str) -> None:
        self.since.pop(uid, None)
        self.unchecked.discard(uid)

    def stopped_leading(self) -> None:
        self.since.clear()
        self.unchecked.clear()

    def tick(self, wait_seconds: float) -> float:
        if self._next_tick <= self.timers.now:
            gap = min(_TICK * (1 + len(self.since) / _PER_TICK), wait_seconds / 4)
            self._next_tick = self.timers.now + gap
        return self._next_tick


class GiveWay(Review):
    """Keeps out of the way of other schedulers' pods, for as long as their scheduler is moving."""

    points = ("reserve",)
    args_type = GiveWayArgs
    args: GiveWayArgs

    def __init__(self, args: GiveWayArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._others, self._waiting = handle.observer(OtherSchedulers), handle.observer(_Waiting)

    def review(self, start: Start) -> Steps[Start | Defer]:
        """The same plan, one with other nodes, or when to look again."""
        unit, waiting = start.unit, self._waiting
        # A dry run takes no room, so it has nothing to give way with.
        if self.handle.dry_run or not (
            self._others.pods.table or waiting.since or waiting.unchecked
        ):
            return start
        uids, seconds, now = (
            [pod.uid for pod in unit.pods],
            self.args.wait_seconds,
            self.cluster.now(),
        )
        waiting.unchecked.difference_update(uids)
        since = min(waiting.since.get(uid, now) for uid in uids)
        result = Contention.WAITED if since < now else None
        if any(map(self._made_or_promised, start.plan.assignments)):
            waiting.unchecked.update(uids)
        elif now >= since + _AT_MOST * seconds:
            waiting.unchecked.update(uids)
            result = Contention.TIMED_OUT
        while threats := self._threats(start.plan.assignments):
            other = yield from assign(replace(unit, extra_filter=_Uncontended(self.handle)))
            if other.complete:
                # The nodes are the same if the others, once judged, turned out to fit nowhere.
                if other.plan.nodes != start.plan.nodes:
                    result = result or Contention.WENT_ELSEWHERE
                start = Start(unit, other.plan)
                break
            if self._others.worth_waiting(threats, unit.profile.name, seconds):
                waiting.since |= dict.fromkeys(uids, since)
                return Defer(unit, waiting.tick(seconds))
            result = Contention.TIMED_OUT
        for uid in uids:
            waiting.since.pop(uid, None)
        if result:
            self.handle.reports.append(GaveWay(unit.pods[0], result))
        return start

    def _made_or_promised(self, pod: Pod) -> bool:
        own = self.cluster.nominees.get(pod.uid) or self.cluster.reserved.get(pod.uid)
        return own is not None and own.node_name == pod.node_name

    def still_approves(self, assignments: Sequence[Pod]) -> bool:
        return not self._threats(assignments)

    def _threats(self, pods: Sequence[Pod]) -> list[ForeignPod]:
        """The other schedulers' pods that may be on their way to the same room."""
        self._others.drop_old_predictions()
        foreign = self._others.pods
        if not foreign.table or pods[0].uid in self._waiting.unchecked or not foreign.awake().size:
            return []
        placed = [pod for pod in pods if pod.uid in self.cluster.pods]
        if len(pods) == 1 and foreign.harmless(pods[0], assumed=bool(placed)):
            return []
        uncontended = _Uncontended(self.handle)
        # That they no longer fit at all is not this check's business.
        clear = fits(self.handle.profile, pods, placed, Starts.NOW, uncontended)
        return [] if clear else uncontended.threats
