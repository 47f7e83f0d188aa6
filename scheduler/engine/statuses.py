"""Keeps each pending pod's status saying what the engine last decided."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from scheduler.engine.commands import Outcome, Result, SetStatus
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Failed, Rejected
from scheduler.framework.cycle import Reason, Rejection
from scheduler.objects.pod import Pod

# A pod keeps the room that it has made through about a minute of errors, but not for ever.
_ERRORS_WITH_ROOM = 9


@dataclass(slots=True)
class _Status:
    # Reason, message and nominated node; None once there is nothing more to write.
    wanted: tuple[str, str, str] | None = None
    urgent: bool = False
    # The version that a write was sent for. The next must wait for the watch to show a newer one.
    spent_version: str | None = None
    errors: int = 0


def _says(pod: Pod, wanted: tuple[str, str, str]) -> bool:
    condition = pod.scheduled_condition
    return (
        condition is not None
        and (condition.reason, condition.message, pod.nominated_node_name) == wanted
        # Older servers drop this field.
        and condition.observed_generation in (0, pod.generation)
    )


class Statuses:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._statuses: dict[str, _Status] = {}
        self._due: tuple[OrderedDict[str, None], ...] = OrderedDict(), OrderedDict()

    def set(
        self, uid: str, reason: Reason, message: str, node_name: str = "", *, urgent: bool = False
    ) -> None:
        self._ledger.cluster.journal.record(self.forget, uid)
        status = self._statuses.setdefault(uid, _Status())
        status.wanted, status.urgent = (reason, message, node_name), urgent
        self.review(uid)

    def back_off(
        self,
        pod: Pod,
        message: str,
        error: Exception | None = None,
        at_least: float = 0,
        *,
        rejected: bool = False,
        details: str = "",
    ) -> None:
        """End an attempt with an error, or a rejection that no event can lift, and try later."""
        ledger = self._ledger
        errors = ledger.queue.entries[pod.uid].errors + 1
        retry_at = ledger.retry_at(errors, at_least)
        ledger.queue.move(
            pod.uid, State.BACKOFF, retry_at, errors=errors, rejection=Rejection(message)
        )
        if errors >= _ERRORS_WITH_ROOM and not ledger.cluster.saves_room(pod.group):
            ledger.give_up_room(pod)
        nominee = ledger.cluster.nominees.get(pod.uid)
        reason = Reason.UNSCHEDULABLE if rejected else Reason.ERROR
        self.set(pod.uid, reason, message, nominee.node_name if nominee else "")
        if rejected:
            ledger.reports.append(Rejected(pod, Rejection(message), 0, False))
        else:
            ledger.reports.append(Failed(pod, message, error, details))

    def review(self, uid: str) -> None:
        if (status := self._statuses.get(uid)) and status.wanted:
            self._due[status.urgent][uid] = None

    def forget(self, uid: str) -> None:
        if self._statuses.pop(uid, None):
            self._ledger.clock.at(math.inf, self._retry, uid)
            for due in self._due:
                due.pop(uid, None)

    def next(self, *, urgent: bool) -> SetStatus | None:
        while due := self._due[urgent]:
            uid, _ = due.popitem(last=False)
            status, entry = self._statuses[uid], self._ledger.queue.entries[uid]
            pod = entry.pod
            if not status.wanted or status.spent_version == pod.resource_version:
                continue
            if _says(pod, status.wanted):
                status.wanted = None
            else:
                status.spent_version = pod.resource_version
                return SetStatus(pod, *status.wanted, entry.preemptions_in_vain)
        return None

    def settle(self, command: SetStatus, result: Result) -> None:
        status = self._statuses.get(command.pod.uid)
        if status is None or status.spent_version != command.pod.resource_version:
            return
        if result.outcome is Outcome.STALE:
            return
        if result.outcome is Outcome.DONE:
            status.errors = 0
            # Writing it once is enough. Whoever then changes it is not fought with.
            if status.wanted == (command.reason, command.message, command.nominated_node_name):
                status.wanted = None
            return
        status.errors += 1
        if result.outcome is Outcome.REFUSED:
            status.wanted = status.spent_version = None
            message = f"The pod's status cannot be written: {result.message}"
            self._ledger.reports.append(Failed(command.pod, message))
        else:
            retry_at = self._ledger.retry_at(status.errors, result.retry_after)
            self._ledger.clock.at(retry_at, self._retry, command.pod.uid)

    def _retry(self, uid: str) -> None:
        self._statuses[uid].spent_version = None
        self.review(uid)
