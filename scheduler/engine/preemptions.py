"""Carries out the evictions that a cycle chose, in an order that is safe to stop at any point."""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum, auto

from scheduler.engine.commands import DeleteVictim, MarkVictim, Outcome, Result
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Preempted
from scheduler.engine.statuses import Statuses
from scheduler.framework.plugin import Change
from scheduler.framework.preemption import Eviction, still_holds
from scheduler.objects.pod import PODS, Pod

# How long a victim whose deletion was refused is left alone.
PASSED_OVER_FOR = 60
# A preemption that makes no progress for this long is given up, and decided anew.
PATIENCE = 60.0


class Step(IntEnum):
    START = auto()
    DRY_RUN = auto()  # so that no pod dies for room that a refusal then withholds
    NOMINATE = auto()  # so that a successor knows whose the room is
    MARK = auto()  # so that it knows who was chosen, and a Job why its pod ended
    DELETE = auto()
    OBSERVE = auto()  # so that the next cycle sees the victims going, and takes no others


@dataclass(slots=True, eq=False)
class _Preemption:
    preemptor: Pod
    eviction: Eviction
    message: str
    version: int
    step: Step = Step.START
    unanswered: set[str] = field(default_factory=set)


class Preemptions:
    def __init__(self, ledger: Ledger, statuses: Statuses) -> None:
        self._ledger, self._statuses = ledger, statuses
        self._running: dict[str, _Preemption] = {}
        self._due: deque[tuple[_Preemption, str]] = deque()
        self.passed_over: dict[str, float] = {}
        # Deletions that got no answer, by victim. The watch may yet show that they worked.
        self._in_doubt: dict[str, DeleteVictim] = {}
        ledger.on_change = self._changed

    def start(self, preemptor: Pod, eviction: Eviction, message: str) -> None:
        preemption = _Preemption(preemptor, eviction, message, self._ledger.version)
        self._running[preemptor.uid] = preemption
        self._proceed(preemption)

    def forget(self, uid: str) -> None:
        if self._running.pop(uid, None):
            self._ledger.clock.at(math.inf, self._give_up, uid)

    def _end(self, uid: str) -> None:
        self.forget(uid)
        self._ledger.queue.move(uid, State.ACTIVE)

    def _give_up(
        self, uid: str, cause: str = "the API server did not take it in time", at_least: float = 0
    ) -> None:
        preemption = self._running[uid]
        self.forget(uid)
        message = f"Preemption on node {preemption.eviction.node_name} failed: {cause}"
        self._statuses.back_off(preemption.preemptor, message, at_least=at_least)

    def nomination_refused(self, pod: Pod, cause: str) -> None:
        preemption = self._running.get(pod.uid)
        if preemption and preemption.step is Step.NOMINATE:
            self._ledger.nominate(pod, "")
            self._give_up(pod.uid, cause)

    def _remaining(self, preemption: _Preemption) -> dict[str, Pod]:
        """Its victims, as they are now, that are still there and not terminating."""
        node_name, victims = preemption.eviction
        current = (self._ledger.cluster.pods.get(victim.uid) for victim in victims)
        return {
            pod.uid: pod
            for pod in current
            if pod and pod.node_name == node_name and not pod.terminating
        }

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if kind is not PODS or not old or (new and not new.terminating):
            return
        if deletion := self._in_doubt.pop(old.uid, None):
            self._deleted(deletion)
        if self._running and (load := self._ledger.cluster.loads.get(old.node_name)):
            for uid in load.nominees:
                self.proceed(uid)

    def proceed(self, uid: str) -> None:
        if preemption := self._running.get(uid):
            self._proceed(preemption)

    def _proceed(self, preemption: _Preemption) -> None:
        """Go on to the next step for as long as the present one is complete."""
        ledger, uid = self._ledger, preemption.preemptor.uid
        node_name = preemption.eviction.node_name
        while not preemption.unanswered:
            remaining = self._remaining(preemption)
            if not remaining:
                self._end(uid)
                return
            nominated = ledger.queue.entries[uid].pod.nominated_node_name == node_name
            if preemption.step is Step.OBSERVE or (
                preemption.step is Step.NOMINATE and not nominated
            ):
                return
            preemption.step = Step(preemption.step + 1)
            ledger.clock.at(ledger.clock.now + PATIENCE, self._give_up, uid)
            if preemption.step is Step.NOMINATE:
                self._statuses.set(uid, "Unschedulable", preemption.message, node_name, urgent=True)
            elif preemption.step in (Step.MARK, Step.DELETE) or (
                preemption.step is Step.DRY_RUN and len(remaining) > 1
            ):
                preemption.unanswered = set(remaining)
                self._due.extend((preemption, victim) for victim in remaining)

    def next(self) -> MarkVictim | DeleteVictim | None:
        while self._due:
            preemption, victim_uid = self._due.popleft()
            preemptor = preemption.preemptor
            if self._running.get(preemptor.uid) is not preemption:
                continue
            victim = self._remaining(preemption).get(victim_uid)
            if not self._ledger.checked(self._still_right, preemption):
                self._end(preemptor.uid)
            elif victim is None:
                preemption.unanswered.discard(victim_uid)
                self._proceed(preemption)
            elif preemption.step is Step.MARK:
                return MarkVictim(victim, preemptor)
            else:
                return DeleteVictim(victim, preemptor, dry_run=preemption.step is Step.DRY_RUN)
        return None

    def _still_right(self, preemption: _Preemption) -> bool:
        ledger = self._ledger
        if preemption.version == ledger.version or preemption.step is Step.DRY_RUN:
            return True
        preemption.version = ledger.version
        entry = ledger.queue.entries[preemption.preemptor.uid]
        return still_holds(entry.profile, entry.pod, preemption.eviction, ledger.clock.now)

    def settle(self, command: MarkVictim | DeleteVictim, result: Result) -> None:
        ledger, victim, uid = self._ledger, command.pod, command.preemptor.uid
        now = ledger.clock.now
        if isinstance(command, DeleteVictim) and not command.dry_run:
            current = ledger.cluster.pods.get(victim.uid)
            if result.outcome is Outcome.UNKNOWN and current and not current.terminating:
                self._in_doubt[victim.uid] = command
                ledger.clock.at(now + PATIENCE, self._doubt_ends, victim.uid)
            elif result.outcome in (Outcome.DONE, Outcome.UNKNOWN):
                self._deleted(command)
        if result.outcome is Outcome.REFUSED:
            until = self.passed_over[victim.uid] = math.ceil(now) + PASSED_OVER_FOR
            ledger.clock.at(until, self._reconsider, victim.uid)
        preemption = self._running.get(uid)
        if preemption is None or preemption.preemptor is not command.preemptor:
            return
        if result.outcome in (Outcome.DONE, Outcome.STALE):
            preemption.unanswered.discard(victim.uid)
            self._proceed(preemption)
        else:
            self._give_up(uid, f"pod {victim.key}: {result.message}", result.retry_after)

    def _deleted(self, deletion: DeleteVictim) -> None:
        self._doubt_ends(deletion.pod.uid)
        ran_for = max(0.0, self._ledger.clock.now - deletion.pod.scheduled_at)
        self._ledger.reports.append(Preempted(deletion.pod, deletion.preemptor, ran_for))

    def _doubt_ends(self, uid: str) -> None:
        self._in_doubt.pop(uid, None)

    def _reconsider(self, uid: str) -> None:
        del self.passed_over[uid]
