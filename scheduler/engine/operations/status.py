"""Keeps each pending pod's status saying what the engine last decided."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

from scheduler.cluster.journal import Journal
from scheduler.engine.observers import Observers
from scheduler.framework.commands import Result, SetStatus, WriteOutcome
from scheduler.framework.decision import Reason
from scheduler.framework.handle import Observer
from scheduler.framework.queued_pod import Message, QueuedPod
from scheduler.framework.reports import Failed, Reports
from scheduler.framework.timers import Timers
from scheduler.objects.pod import Pod


@dataclass(slots=True)
class _PodStatus:
    # Reason, message and nominated node; None once there is nothing more to write.
    wanted: tuple[str, str, str] | None = None
    urgent: bool = False
    # The version that a write was sent for. The next must wait for the watch to show a newer one.
    spent_version: str | None = None
    errors: int = 0


def _says(pod: Pod, wanted: tuple[str, str, str]) -> bool:
    condition = pod.scheduled_condition
    if not wanted[0]:
        return pod.nominated_node_name == wanted[2]
    return (
        condition is not None
        and (condition.reason, condition.message, pod.nominated_node_name) == wanted
        # Older servers drop this field.
        and condition.observed_generation in (0, pod.generation)
    )


class StatusWrites:
    def __init__(
        self,
        queued: Mapping[str, QueuedPod],
        journal: Journal,
        timers: Timers,
        observers: Observers,
        reports: Reports,
    ) -> None:
        self._queued, self._journal, self._timers = queued, journal, timers
        self._observers, self._reports = observers, reports
        self._statuses: dict[str, _PodStatus] = {}
        self._due: tuple[OrderedDict[str, None], ...] = OrderedDict(), OrderedDict()

    def set(
        self,
        uid: str,
        reason: Reason | None,
        message: str,
        node_name: str = "",
        *,
        urgent: bool = False,
    ) -> None:
        """Without a reason, only the nomination is written."""
        self._journal.record(self.forget, uid)
        status = self._statuses.setdefault(uid, _PodStatus())
        status.wanted, status.urgent = (reason or "", message, node_name), urgent
        self.review(uid)

    def review(self, uid: str) -> None:
        if (status := self._statuses.get(uid)) and status.wanted:
            self._due[status.urgent][uid] = None

    def forget(self, uid: str) -> None:
        if self._statuses.pop(uid, None):
            self._timers.cancel(self._retry, uid)
            for due in self._due:
                due.pop(uid, None)

    def next(self, *, urgent: bool) -> SetStatus | None:
        while due := self._due[urgent]:
            uid, _ = due.popitem(last=False)
            status, queued = self._statuses[uid], self._queued[uid]
            pod = queued.pod
            if not status.wanted or status.spent_version == pod.resource_version:
                continue
            stored = pod.scheduler_annotations or {}
            wanted = (
                item
                for each in self._observers.of[Observer.annotations]
                for item in each.annotations(queued).items()
                if status.wanted[0] or item[1] is None
            )
            annotations = {key: value for key, value in wanted if stored.get(key) != value}
            if _says(pod, status.wanted) and not annotations:
                status.wanted = None
            else:
                status.spent_version = pod.resource_version
                return SetStatus(pod, *status.wanted, annotations)
        return None

    def settle(self, command: SetStatus, result: Result) -> None:
        status = self._statuses.get(command.pod.uid)
        if status is None or status.spent_version != command.pod.resource_version:
            return
        if result.outcome is WriteOutcome.STALE:
            return
        if result.outcome is WriteOutcome.DONE:
            status.errors = 0
            # Writing it once is enough. Whoever then changes it is not fought with.
            if status.wanted == (command.reason, command.message, command.nominated_node_name):
                status.wanted = None
            return
        status.errors += 1
        if result.outcome is WriteOutcome.REFUSED:
            status.wanted = status.spent_version = None
            message = f"The pod's status cannot be written: {result.message}"
            self._reports.append(Failed(command.pod, Message(message)))
        else:
            retry_at = self._timers.retry_at(status.errors, result.retry_after)
            self._timers.at(retry_at, self._retry, command.pod.uid)

    def _retry(self, uid: str) -> None:
        self._statuses[uid].spent_version = None
        self.review(uid)

    def validate(self) -> None:
        assert self._statuses.keys() <= self._queued.keys()
