"""What no PodGroup's status has a field for: that it is broken, and why and until when it waits."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from scheduler.objects.groups.spec import Breakage, GroupStatus, GroupWait, Loss
from scheduler.objects.meta import Fields, Rfc3339, rfc3339

KEYS = "tenure/broken", "tenure/cause", "tenure/message", "tenure/starts-by"
BROKEN, _CAUSE, _MESSAGE, _STARTS_BY = KEYS


class _StoredBreakage(Fields, frozen=True):
    since: Rfc3339
    cause: Annotated[str, msgspec.Meta(max_length=2000)]
    reason: Loss = Loss.UNKNOWN


def annotations_of(status: GroupStatus) -> dict[str, str | None]:
    found: dict[str, str | None] = dict.fromkeys(KEYS)
    if broken := status.broken:
        stored = _StoredBreakage(rfc3339(broken.since), broken.cause, broken.reason)
        found[BROKEN] = msgspec.json.encode(stored).decode()
    if wait := status.waiting:
        found |= {_CAUSE: wait.cause, _MESSAGE: wait.message}
        found[_STARTS_BY] = rfc3339(wait.starts_by) if wait.starts_by < math.inf else None
    return found


def moment(text: str | None) -> float:
    """Infinite unless it is a time as tenure writes it."""
    with suppress(ValueError):
        return datetime.fromisoformat(msgspec.convert(text, Rfc3339)).timestamp()
    return math.inf


def breakage_in(annotations: Mapping[str, str]) -> Breakage | None:
    with suppress(ValueError, RecursionError):
        stored = msgspec.json.decode(annotations.get(BROKEN, ""), type=_StoredBreakage)
        return Breakage(
            datetime.fromisoformat(stored.since).timestamp(), stored.cause, stored.reason
        )
    return None


def wait_in(annotations: Mapping[str, str]) -> GroupWait | None:
    if _CAUSE not in annotations:
        return None
    starts_by = moment(annotations.get(_STARTS_BY))
    return GroupWait(annotations[_CAUSE], annotations.get(_MESSAGE, ""), starts_by)
