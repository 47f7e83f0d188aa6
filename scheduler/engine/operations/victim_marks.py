"""Takes the condition `DisruptionTarget` back from victims that are not deleted after all.

A Job would excuse a later failure of such a pod, and its unit would pass for half evicted.
"""

from collections import OrderedDict
from collections.abc import Container, Mapping

from scheduler.cluster.cache import Cache
from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.engine.operations.evict import Evictions
from scheduler.framework.commands import Result, UnmarkVictim, WriteOutcome
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.timers import Timers
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import partly_evicted

# A new mark then has another time, and so makes a version that a late removal does not fit.
_AFTER = 1.0


class VictimMarks:
    def __init__(
        self,
        queued: Mapping[str, QueuedPod],
        cache: Cache,
        timers: Timers,
        evictions: Evictions,
        scheduler_names: Container[str],
    ) -> None:
        self._queued, self._cluster, self._timers = queued, cache.cluster, timers
        self._evictions, self._scheduler_names = evictions, scheduler_names
        self._due: OrderedDict[str, None] = OrderedDict()
        cache.subscribe(self._changed)

    def _marked(self, pod: Pod | None) -> bool:
        return bool(pod and pod.preempted_by in self._scheduler_names and not pod.terminating)

    def _changed(self, event: ClusterEvent) -> None:
        if not isinstance(event, PodEvent):
            return
        if self._marked(event.new):
            self._timers.after(_AFTER, self._look, event.latest.uid)
        elif self._marked(event.old):
            self._due.pop(event.latest.uid, None)
            self._timers.cancel(self._look, event.latest.uid)

    def _look(self, uid: str) -> None:
        if self._marked(self._cluster.pods.get(uid)):
            self._due[uid] = None

    def _needed(self, pod: Pod) -> bool:
        if self._evictions.may_delete(pod.uid):
            return True
        if pod.uid in self._cluster.passed_over:
            return False
        # By the marks, a new leader or the try after an error takes up what was begun.
        nominees = map(self._queued.get, self._cluster.loads[self._cluster.row_of(pod)].nominees)
        return partly_evicted(self._cluster, pod) or any(
            each and each.state in (State.ACTIVE, State.BACKOFF) for each in nominees
        )

    def next(self) -> UnmarkVictim | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            if (pod := self._cluster.pods.get(uid)) and self._marked(pod):
                if not self._needed(pod):
                    return UnmarkVictim(pod)
                self._timers.after(_AFTER, self._look, uid)
        return None

    def settle(self, command: UnmarkVictim, result: Result) -> None:
        if result.outcome is not WriteOutcome.DONE:
            delay = max(result.retry_after, self._timers.backoff.longest)
            self._timers.after(delay, self._look, command.pod.uid)
