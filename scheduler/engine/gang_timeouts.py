"""Gives a half-bound gang its timeout to be completed. After that it must give its room back."""

import math
from collections.abc import Callable, Sequence

from scheduler.cluster.gang import Gang
from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry, State
from scheduler.engine.ledger import Ledger
from scheduler.framework.plugin import Notice

_LOOK_AGAIN = 1.0


def _under_way(entry: Entry) -> bool:
    """Its next turn, its Binding or the end of its victims may complete the gang."""
    if entry.state in (State.PARKED, State.BACKOFF):
        return bool(entry.rejection and entry.rejection.eviction)
    return entry.state is not State.GATED


class GangTimeouts:
    def __init__(self, ledger: Ledger, remind: Callable[[str], None]) -> None:
        self._ledger, self._remind = ledger, remind
        self._deadlines = ledger.cluster.gang_deadlines
        # Why each gang timed out, until it has started.
        self.causes = Journaled[str, str](ledger.cluster.journal)

    def forget(self, key: str) -> None:
        self._deadlines.pop(key, None)
        self.causes.pop(key, None)

    def watches(self, key: str) -> bool:
        return key in self._deadlines or key in self.causes

    def review(self, gang: Gang, entries: Sequence[Entry]) -> str:
        """Why its bound members are to be evicted now, if they are."""
        ledger, key, now = self._ledger, gang.group.key, self._ledger.clock.now
        if gang.started_at < math.inf:
            self.forget(key)
        elif not gang.placed:
            self._deadlines.pop(key, None)
        elif gang.half_bound and entries and (rule := entries[0].profile.coscheduling):
            # Without a pending member it may only be finishing.
            self._deadlines.setdefault(key, now + (gang.group.timeout or rule.timeout))
        if (deadline := self._deadlines.get(key)) is None:
            return ""
        if now < deadline or not gang.half_bound or any(map(_under_way, entries)):
            ledger.clock.at(deadline if now < deadline else now + _LOOK_AGAIN, self._remind, key)
            return ""
        for each in entries:
            if each.pod.uid in ledger.cluster.nominees:
                ledger.nominate(each.pod, "")
                ledger.queue.wake(each.pod.uid)
        # Pods that ran before the group was made were not bound for it, and may be at work.
        if any(
            pod.scheduled_at < gang.group.created_at
            or pod.spec.scheduler_name not in ledger.profiles
            for pod in gang.placed
        ):
            return ""
        ledger.clock.at(now + ledger.backoff.longest, self._remind, key)
        return self._cause(gang, entries)

    def _cause(self, gang: Gang, entries: Sequence[Entry]) -> str:
        group = gang.group
        if group.key not in self.causes and not gang.doomed:
            last = next((each.rejection.message for each in entries if each.rejection), "")
            self.causes[group.key] = cause = (
                f"PodGroup {group.key} timed out with {gang.standing} of {group.min_member} "
                "members bound, and must give their room back."
            ) + f" The others had been told: {last}" * bool(last)
            self._ledger.reports.append(Notice(group.reference, "GangTimedOut", cause))
        return self.causes.get(group.key, "")
