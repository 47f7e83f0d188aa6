"""Names in the log the objects that keep the other pods waiting."""

import math
import time
from typing import Any

import structlog

from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod

# In seconds, for one step of the engine or for taking one object in.
SLOW = 0.25
# In bytes. What such a pod costs falls on the next pod's cycle, which must not take all the blame.
_HUGE = 256 * 1024
# In each period an object is named once, and only so many are.
_PERIOD, _MOST_NAMED = 300, 20

log = structlog.get_logger()


class SlowLog:
    def __init__(self) -> None:
        self._named: set[tuple[str, ...]] = set()
        self._until = -math.inf

    def stepped(self, pod: Pod | None, seconds: float) -> None:
        if seconds < SLOW:
            return
        if pod:
            self._warn("slow pod", {"pod": pod.key}, seconds=round(seconds, 2))
        else:
            self._warn("slow step outside any pod's cycle", {}, seconds=round(seconds, 2))

    def observed(self, kind: Kind[Any], key: str, value: object, seconds: float) -> None:
        if isinstance(value, Pod):
            key = value.key
            if value.bulk > _HUGE:
                self._warn("pod has very long lists", {"pod": key}, bytes=value.bulk)
        if seconds >= SLOW:
            self._warn("slow object", {"kind": kind.name, "key": key}, seconds=round(seconds, 2))

    def _warn(self, event: str, names: dict[str, str], **figures: float) -> None:
        if (now := time.monotonic()) >= self._until:
            self._named, self._until = set(), now + _PERIOD
        if (line := (event, *names.values())) not in self._named and len(self._named) < _MOST_NAMED:
            self._named.add(line)
            log.warning(event, **names, **figures)
