"""The time as the engine was last told it, and what is to happen later."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scheduler.cluster.journal import Journal
from scheduler.framework.keyed_heap import KeyedHeap

Action = Callable[..., None]

# Up to this many pods, a unit is cheap to try again, and to tell of each new member.
SMALL_UNIT = 64


class Backoff(NamedTuple):
    initial: float = 1.0
    longest: float = 10.0
    per_member: float = 0.004
    for_large_pods: bool = True

    def after(self, errors: int) -> float:
        return min(self.initial * 2.0 ** min(errors - 1, 64), self.longest)

    def between_trials(self, members: int) -> float:
        """So that a large unit leaves time for others."""
        return max(0, members - SMALL_UNIT) * self.per_member


class Timers:
    def __init__(self, now: float, journal: Journal, backoff: Backoff) -> None:
        self.now, self.backoff, self._journal = now, backoff, journal
        self._timers: KeyedHeap[tuple[Action, tuple[str, ...]], float] = KeyedHeap()

    def at(self, time: float, action: Action, *args: str) -> None:
        """Call `action(*args)` then, instead of at any time set before. Infinity never comes."""
        old = self._timers.discard((action, args))
        if old is not None or time < math.inf:
            self._journal.record(self.at, math.inf if old is None else old, action, *args)
        if time < math.inf:
            self._timers.put((action, args), time)

    def after(self, seconds: float, action: Action, *args: str) -> None:
        self.at(self.now + seconds, action, *args)

    def no_later_than(self, time: float, action: Action, *args: str) -> None:
        self.at(min(time, self._timers.get((action, args), math.inf)), action, *args)

    def cancel(self, action: Action, *args: str) -> None:
        self.at(math.inf, action, *args)

    def retry_at(self, errors: int, at_least: float = 0) -> float:
        """After so many errors in a row, and no sooner than the server has asked."""
        return self.now + max(at_least, self.backoff.after(errors))

    @property
    def deadline(self) -> float:
        first = self._timers.first()
        return first[1] if first else math.inf

    def pop_due(self) -> tuple[Action, tuple[str, ...]] | None:
        first = self._timers.first()
        if not first or first[1] > self.now:
            return None
        action, args = first[0]
        self.cancel(action, *args)
        return action, args
