"""The time as the engine was last told it, and what is to happen later."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from scheduler.cluster.journal import Journal
from scheduler.framework.keyed_heap import KeyedHeap

Action = Callable[..., None]
_Timer = tuple[Action, tuple[str, ...]]
# A time, and a place among the timers of that time, which a revert must give back too.
_Due = tuple[float, int]
_NEVER = math.inf, 0

# Up to this many pods, a unit is cheap to try again, and to tell of each new member.
SMALL_UNIT = 64


class Backoff(NamedTuple):
    initial: float = 1.0
    longest: float = 10.0
    per_member: float = 0.004
    # Holders that cannot start yet plan again at one member in so many seconds, all together.
    per_planned_member: float = 0.1
    for_large_pods: bool = True

    def after(self, errors: int) -> float:
        return min(self.initial * 2.0 ** min(errors - 1, 64), self.longest)

    def between_trials(self, members: int) -> float:
        """So that a large unit leaves time for others."""
        return max(0, members - SMALL_UNIT) * self.per_member


class Timers:
    def __init__(self, now: float, journal: Journal, backoff: Backoff) -> None:
        self.now, self.backoff, self._journal = now, backoff, journal
        self._timers: KeyedHeap[_Timer, _Due] = KeyedHeap()
        self._order = count()

    def at(self, time: float, action: Action, *args: str) -> None:
        """Call `action(*args)` then, instead of at any time set before. Infinity never comes."""
        self._put((action, args), (time, next(self._order)) if time < math.inf else None)

    def _put(self, timer: _Timer, due: _Due | None) -> None:
        if (old := self._timers.discard(timer)) or due:
            self._journal.record(self._put, timer, old)
        if due:
            self._timers.put(timer, due)

    def after(self, seconds: float, action: Action, *args: str) -> None:
        self.at(self.now + seconds, action, *args)

    def no_later_than(self, time: float, action: Action, *args: str) -> None:
        self.at(min(time, self._timers.get((action, args), _NEVER)[0]), action, *args)

    def cancel(self, action: Action, *args: str) -> None:
        self.at(math.inf, action, *args)

    def retry_at(self, errors: int, at_least: float = 0) -> float:
        """After so many errors in a row, and no sooner than the server has asked."""
        return self.now + max(at_least, self.backoff.after(errors))

    @property
    def deadline(self) -> float:
        first = self._timers.first()
        return first[1][0] if first else math.inf

    def pop_due(self) -> _Timer | None:
        first = self._timers.first()
        if not first or first[1][0] > self.now:
            return None
        action, args = first[0]
        self.cancel(action, *args)
        return action, args
