"""Takes the condition `DisruptionTarget` back from victims that are not deleted after all.

A Job would excuse a later failure of such a pod, and its gang would pass for half evicted.
"""

from collections import OrderedDict

from scheduler.engine.commands import Outcome, Result, UnmarkVictim
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.preemptions import Preemptions
from scheduler.framework.plugin import Change
from scheduler.objects.pod import PODS, Pod

# A new mark then has another time, and so makes a version that a late removal does not fit.
_AFTER = 1.0


class VictimMarks:
    def __init__(self, ledger: Ledger, preemptions: Preemptions) -> None:
        self._ledger, self._preemptions = ledger, preemptions
        self._due: OrderedDict[str, None] = OrderedDict()
        ledger.listeners.append(self._changed)

    def _marked(self, pod: Pod | None) -> bool:
        return bool(pod and pod.preempted_by in self._ledger.profiles and not pod.terminating)

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if kind is PODS and self._marked(new):
            self._later(new.uid, _AFTER)
        elif kind is PODS and old:
            self._due.pop(old.uid, None)

    def _later(self, uid: str, delay: float) -> None:
        self._ledger.clock.at(self._ledger.clock.now + delay, self._look, uid)

    def _look(self, uid: str) -> None:
        if self._marked(self._ledger.cluster.pods.get(uid)):
            self._due[uid] = None

    def _needed(self, pod: Pod) -> bool:
        cluster, entries = self._ledger.cluster, self._ledger.queue.entries
        if self._preemptions.may_delete(pod.uid):
            return True
        if pod.uid in self._preemptions.passed_over:
            return False
        # By the marks, a new leader takes up what the last one began.
        gang, nominees = cluster.gang(pod.group), cluster.loads[cluster.row_of(pod)].nominees
        return bool(gang and gang.doomed) or any(
            uid in entries and entries[uid].state is State.ACTIVE for uid in nominees
        )

    def next(self) -> UnmarkVictim | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            if (pod := self._ledger.cluster.pods.get(uid)) and self._marked(pod):
                if not self._needed(pod):
                    return UnmarkVictim(pod)
                self._later(uid, _AFTER)
        return None

    def settle(self, command: UnmarkVictim, result: Result) -> None:
        if result.outcome is not Outcome.DONE:
            self._later(command.pod.uid, max(result.retry_after, self._ledger.backoff.longest))
