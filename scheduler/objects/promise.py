"""The sentence that promises a pod its start. Holds are restored from it, so it must not change."""

import re
from contextlib import suppress
from datetime import datetime

from scheduler.objects.meta import rfc3339

# Anybody may have written a status. Only such times are sure to survive `rfc3339` again.
_TIME = r"[1-9]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_PROMISE = re.compile(rf"It starts by ({_TIME}) on (\S+), plus its victims' grace period\.$")


def promise(time: float, node_name: str) -> str:
    return f"It starts by {rfc3339(time)} on {node_name}, plus its victims' grace period."


def promise_in(message: str) -> tuple[float, str] | None:
    if found := _PROMISE.search(message[-500:]):
        with suppress(ValueError):
            return datetime.fromisoformat(found[1]).timestamp(), found[2]
    return None
