"""The time as the engine was last told it, and what is to happen later."""

import math
from collections.abc import Callable

from scheduler.cluster.journal import Journal
from scheduler.engine.agenda import Agenda

Action = Callable[[str], None]


class Clock:
    def __init__(self, now: float, journal: Journal) -> None:
        self.now, self._journal = now, journal
        self._timers: Agenda[tuple[Action, str], float] = Agenda()

    def at(self, time: float, action: Action, uid: str) -> None:
        """Call `action(uid)` then, instead of at any time set before. Infinity cancels."""
        old = self._timers.discard((action, uid))
        if old is not None or time < math.inf:
            self._journal.record(self.at, math.inf if old is None else old, action, uid)
        if time < math.inf:
            self._timers.put((action, uid), time)

    @property
    def deadline(self) -> float:
        first = self._timers.first()
        return first[1] if first else math.inf

    def pop_due(self) -> tuple[Action, str] | None:
        first = self._timers.first()
        if not first or first[1] > self.now:
            return None
        self.at(math.inf, *first[0])
        return first[0]
