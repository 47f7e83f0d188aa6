"""Bounds the harm that a pod can do without starting: its evictions, and the room held for it.

A preemption is in vain if its pod has to look for other victims afterwards, as when the first are
stuck, another scheduler refills their room, or its Binding is refused.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Ledger
from scheduler.framework import messages
from scheduler.framework.cycle import Rejection
from scheduler.framework.eviction import Eviction
from scheduler.framework.plugin import Change
from scheduler.framework.victims import overdue_at
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import PODS, Pod

# After so many preemptions in vain it pauses, twice as long each time, and at last for good.
_TOLERATED = 2
_PAUSE = 300
_MOST = 4
_STUCK_NAMED = 3
_LOOK_AGAIN = 60


class _Record(NamedTuple):
    # The UIDs of the victims of its latest preemption, until that is known to have been in vain.
    victims: frozenset[str] = frozenset()
    # Since then: whether a victim has been evicted, whether a pod of ours that outranks it has
    # come to its node, and whether it has had the room or lost it to another scheduler.
    evicted: bool = False
    displaced: bool = False
    inexcusable: bool = False
    paused_until: float = -math.inf
    # The victims of its preemptions before that.
    earlier: frozenset[str] = frozenset()


class Pause(NamedTuple):
    """Why a pod may not preempt for now."""

    words: str
    retry_at: float
    stuck: Sequence[Pod] = ()

    def told(self, rejection: Rejection, pod: Pod) -> Rejection:
        for each in self.stuck:
            rejection = rejection.naming(partial(messages.stuck, each), pod)
        return rejection._replace(retry_at=min(rejection.retry_at, self.retry_at))


class PreemptionThrottle:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._cluster = ledger, ledger.cluster
        self._records = Journaled[str, _Record](ledger.cluster.journal)
        ledger.listeners.append(self._changed)

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if not (self._records and isinstance(pod := new or old, Pod)):
            return
        ours = pod.uid in self._ledger.queue.entries
        if kind is PODS and not old and (own := self._records.get(pod.uid)):
            self._records[pod.uid] = own._replace(inexcusable=True)
        load = self._cluster.loads.get(pod.node_name)
        for uid, nominee in load.nominees.items() if load else ():
            record = self._records.get(uid)
            if not record or uid == pod.uid or (pod.group and pod.group == nominee.group):
                continue
            if old:
                if pod.preempted and pod.uid in record.victims and (not new or new.terminating):
                    self._records[uid] = record._replace(evicted=True)
            elif ours and pod.priority >= nominee.priority:
                self._records[uid] = record._replace(displaced=True)
            elif kind is PODS and not ours:
                self._records[uid] = record._replace(inexcusable=True)

    def forget(self, uid: str) -> None:
        self._records.pop(uid, None)

    def evicting(self, entries: Sequence[Entry], eviction: Eviction) -> None:
        victims = frozenset(victim.uid for victim in eviction.victims)
        record = _Record(victims, earlier=self._record(entries, 0).earlier)
        self._records.update((each.pod.uid, record) for each in entries)

    def _record(self, entries: Sequence[Entry], in_vain: int) -> _Record:
        known = [x for entry in entries if (x := self._records.get(entry.pod.uid))]
        if known:
            return _Record(
                frozenset().union(*{each.victims for each in known}),
                any(each.evicted for each in known),
                any(each.displaced for each in known),
                any(each.inexcusable for each in known),
                max(each.paused_until for each in known),
                frozenset().union(*{each.earlier for each in known}),
            )
        # What an earlier leader did shows on the pods.
        nominees = (self._cluster.nominees.get(each.pod.uid) for each in entries)
        nodes = {pod.node_name for pod in nominees if pod}
        marked = [pod for x in nodes for pod in self._cluster.pods_on(x) if pod.preempted]
        # Whose the older victims were does not show, so any of this scheduler's may be its own.
        name, every = entries[0].profile.name, self._cluster.pods if in_vain else ()
        return _Record(
            frozenset(pod.uid for pod in marked),
            any(pod.terminating for pod in marked),
            paused_until=self._end_of_pause(in_vain),
            earlier=frozenset(pod.uid for pod in every if pod.preempted_by == name),
        )

    def _end_of_pause(self, in_vain: int) -> float:
        if in_vain < _TOLERATED:
            return -math.inf
        if in_vain >= _MOST:
            return math.inf
        return math.ceil(self._ledger.clock.now) + (_PAUSE << (in_vain - _TOLERATED))

    def _was_in_vain(self, record: _Record) -> bool:
        victims, now = [self._cluster.pods.get(x) for x in record.victims], self._ledger.clock.now
        stuck = any(victim and overdue_at(victim) <= now for victim in victims)
        # A pod that outranks it would have had to make that room itself.
        return record.evicted and (stuck or record.inexcusable or not record.displaced)

    def review(self, entries: Sequence[Entry], rejection: Rejection) -> Pause | None:
        """Count the last preemption if this verdict gives up on it, and say if it must pause."""
        in_vain = max(max(x.preemptions_in_vain, x.pod.preemptions_in_vain) for x in entries)
        record, eviction = self._record(entries, in_vain), rejection.eviction
        running = {x.uid for x in eviction.victims if not x.terminating} if eviction else set()
        if not (record.victims or in_vain) or (eviction and running <= record.victims):
            return None
        if self._was_in_vain(record):
            in_vain += 1
            record = record._replace(paused_until=self._end_of_pause(in_vain))
        earlier = frozenset(x for x in record.earlier | record.victims if x in self._cluster.pods)
        record = _Record(paused_until=record.paused_until, earlier=earlier)
        for each in entries:
            self._records[each.pod.uid] = record
            self._ledger.queue.note(each.pod.uid, preemptions_in_vain=in_vain)
        if in_vain < _TOLERATED or not (running or rejection.hold):
            return None
        return self._pause(in_vain, record)

    def _pause(self, in_vain: int, record: _Record) -> Pause | None:
        now, until = self._ledger.clock.now, record.paused_until
        stuck = [x for x in self._cluster.pods.rows(record.earlier) if overdue_at(x) <= now]
        stuck = sorted(stuck, key=lambda each: (each.deleted_at, each.key))[-_STUCK_NAMED:]
        words = f"It has evicted pods {in_vain} times without starting, so it evicts nobody"
        if until == math.inf:
            return Pause(f"{words} else. To try again, create it anew.", until, stuck)
        if stuck:
            return Pause(f"{words} while victims are stuck.", now + _LOOK_AGAIN, stuck)
        return Pause(f"{words} until {rfc3339(until)}.", until) if now < until else None

    def without_hold(self, entries: Sequence[Entry], rejection: Rejection) -> Rejection:
        """A pod whose Binding has been refused for some time holds no room for as long again."""
        refusals = [each.refused for each in entries if each.refused] if rejection.hold else []
        until = max((x.last + max(_LOOK_AGAIN, x.last - x.first) for x in refusals), default=0)
        if until <= self._ledger.clock.now:
            return rejection
        return rejection._replace(hold=None, retry_at=min(rejection.retry_at, until))
