"""Keeps each quota's `status.used` current, and saves what it has borrowed lately."""

from scheduler.framework.commands import Command, Result, WriteOutcome
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.elastic_quota import QUOTAS, Amounts, Borrowed
from scheduler.objects.meta import Reference
from scheduler.plugins.quota.precedence import QuotaPrecedence
from scheduler.plugins.quota.tracker import QuotaTracker

# Between two writes of one status: at least so many seconds, and so many for each quota there is.
_PAUSE, _PAUSE_PER_QUOTA = 1, 0.05
# A restart loses at most so many seconds of a team's history.
_SAVE_EVERY = 300


class SetQuotaStatus(Command, frozen=True):
    quota: Reference
    # Each is empty if it has not changed. None removes a resource.
    used: dict[str, int | None]
    borrowed: Borrowed | None


class QuotaStatuses(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        enabled = isinstance(handle.precedence, QuotaPrecedence)
        self._tracker = handle.observer(QuotaTracker) if enabled else None
        self._due: dict[str, None] = {}
        # Those that are being written or have just been, each with whether it has changed since.
        self._resting: dict[str, bool] = {}
        # Whoever then changes it, such as scheduler-plugins' controller, is not fought with.
        self._written: dict[str, Amounts] = {}

    def started_leading(self) -> None:
        self._written.clear()
        self._due.update(dict.fromkeys(self.cluster.objects(QUOTAS)))

    def _review(self, key: str) -> None:
        if key in self._resting:
            self._resting[key] = True
        else:
            self._due[key] = None

    def _rested(self, key: str) -> None:
        if self._resting.pop(key, False):
            self._review(key)

    def next_command(self) -> SetQuotaStatus | None:
        tracker = self._tracker
        while tracker and tracker.unreported:
            self._review(tracker.unreported.pop())
        while tracker and self._due:
            key = self._due.popitem()[0]
            if key not in self._resting and (command := self._command(tracker, key)):
                self._resting[key] = False
                return command
        return None

    def _command(self, tracker: QuotaTracker, key: str) -> SetQuotaStatus | None:
        if not (quota := self.cluster.objects(QUOTAS).get(key)):
            self._written.pop(key, None)
            return None
        used, unsaved = tracker.usage.used(key), tracker.fair_share.is_unsaved(key)
        due = (quota.borrowed.at if quota.borrowed else 0) + _SAVE_EVERY
        changed, saves = (
            used != self._written.get(key, quota.used) and bool(used or quota.used),
            unsaved and due <= self.timers.now,
        )
        if unsaved:
            self.timers.at(self.timers.now + _SAVE_EVERY if saves else due, self._review, key)
        if not (changed or saves):
            return None
        self._written[key] = used
        return SetQuotaStatus(
            quota.spec.reference,
            dict.fromkeys(quota.used) | used if changed else {},
            tracker.fair_share.borrowed(key) if saves else None,
        )

    def settle(self, command: Command, result: Result) -> None:
        if not isinstance(command, SetQuotaStatus):
            return
        key = f"{command.quota.namespace}/{command.quota.name}"
        pause = max(_PAUSE, _PAUSE_PER_QUOTA * len(self.cluster.objects(QUOTAS)))
        if result.outcome is not WriteOutcome.DONE:
            self._written.pop(key, None)
            self._resting[key] = True
            pause = max(pause, result.retry_after, self.timers.backoff.longest)
        self.timers.after(pause, self._rested, key)
