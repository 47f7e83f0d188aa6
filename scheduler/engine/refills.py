"""Stops a preemptor from evicting without end, where other schedulers refill its room."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Ledger
from scheduler.framework import messages
from scheduler.framework.cycle import Rejection
from scheduler.framework.plugin import Change
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import PODS

# After so many times it pauses, first for this long and then twice as long each time.
_TOLERATED = 2
_PAUSE = 300
_LONGEST_PAUSE = 86_400


class _Record(NamedTuple):
    times: int = 0
    # The scheduler whose pod has come to its node since it last evicted.
    taker: str = ""
    paused_until: float = -math.inf


class Refills:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._records = Journaled[str, _Record](ledger.cluster.journal)
        ledger.listeners.append(self._changed)

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        cluster = self._ledger.cluster
        # Our own pods are assumed before they are bound.
        if cluster.nominees and kind is PODS and not old and math.isfinite(new.scheduled_at):
            for uid in cluster.loads[cluster.row_of(new)].nominees:
                if uid in self._ledger.queue.entries and uid != new.uid:
                    record = self._records.get(uid, _Record())
                    self._records[uid] = record._replace(taker=new.spec.scheduler_name)

    def forget(self, uid: str) -> None:
        if uid in self._records:
            del self._records[uid]

    def restrain(self, entries: Sequence[Entry], rejection: Rejection) -> Rejection:
        eviction, now = rejection.eviction, self._ledger.clock.now
        if not (self._records and eviction) or all(x.terminating for x in eviction.victims):
            return rejection
        known = [x for entry in entries if (x := self._records.get(entry.pod.uid))]
        times = max((each.times for each in known), default=0)
        until = max((each.paused_until for each in known), default=-math.inf)
        if any(each.taker for each in known):
            times += 1
            if times >= _TOLERATED:
                until = math.ceil(now) + min(_LONGEST_PAUSE, _PAUSE << (times - _TOLERATED))
            self._records.update({x.pod.uid: _Record(times, "", until) for x in entries})
        if now >= until:
            return rejection
        return rejection._replace(
            message=rejection.message.removesuffix(
                messages.waiting_for(eviction, entries[0].pod.namespace)
            )
            + f"Pods of another scheduler have taken the room that it made {times} times, so it "
            f"evicts nobody until {rfc3339(until)}.",
            retry_at=until,
            eviction=None,
            nominees=(),
        )
