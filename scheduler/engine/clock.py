"""The time as the engine was last told it, and what is to happen later."""

import math
from collections.abc import Callable

from scheduler.engine.agenda import Agenda

Action = Callable[[str], None]


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        self._timers: Agenda[tuple[Action, str], float] = Agenda()

    def at(self, time: float, action: Action, uid: str) -> None:
        """Call `action(uid)` then, instead of at any time set before. Infinity cancels."""
        if time < math.inf:
            self._timers.put((action, uid), time)
        else:
            self._timers.discard((action, uid))

    @property
    def deadline(self) -> float:
        first = self._timers.first()
        return first[1] if first else math.inf

    def advance(self, now: float) -> None:
        self.now = now
        while (first := self._timers.first()) and first[1] <= now:
            action, uid = first[0]
            self._timers.discard(first[0])
            action(uid)
