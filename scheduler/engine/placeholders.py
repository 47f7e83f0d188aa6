"""Pods that exist only in the engine. It answers the writes for them itself."""

from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from scheduler.cluster.journal import Journal, Journaled
from scheduler.engine.pod_writes import applied
from scheduler.framework.commands import PodCommand, Result, WriteOutcome
from scheduler.framework.timers import Timers
from scheduler.objects.pod import Pod


class Placeholders:
    def __init__(
        self, journal: Journal, timers: Timers, observe: Callable[[str, Pod | None], None]
    ) -> None:
        self._timers, self._observe, self._versions = timers, observe, count()
        self.pods = Journaled[str, Pod](journal)

    def put(self, uid: str, pod: Pod | None) -> None:
        if pod:
            pod = self.pods[uid] = replace(pod, resource_version=str(next(self._versions)))
        elif not self.pods.pop(uid, None):
            return
        self._observe(uid, pod)

    def answer(self, command: PodCommand) -> Result:
        pod = self.pods.get(command.pod.uid)
        if pod is None or (after := applied(command, pod, self._timers.now)) is None:
            return Result(WriteOutcome.STALE)
        if after is not pod:
            self.put(pod.uid, None if after.terminating else after)
        return Result(WriteOutcome.DONE)
