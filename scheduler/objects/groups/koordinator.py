"""Koordinator's gangs."""

import re

from msgspec.structs import replace

from scheduler.objects import duration
from scheduler.objects.groups.membership import Membership, given, named_gang
from scheduler.objects.meta import ObjectMeta

_NAME, _SIZE, _WAIT, _GROUPS, _POLICY = KEYS = tuple(
    f"gang.scheduling.koordinator.sh/{each}"
    for each in ("name", "min-available", "waiting-time", "groups", "match-policy")
)


def membership(meta: ObjectMeta) -> Membership | None:
    if not ((found := named_gang(meta, "koordinator", _NAME, _SIZE)) and found.terms):
        return None
    own = f"{meta.namespace}/{given(meta, _NAME)}"
    if set(re.findall(r"[\w./-]+", given(meta, _GROUPS))) - {own}:
        raise ValueError(f"tenure does not support the annotation {_GROUPS}")
    if given(meta, _POLICY) == "only-waiting":
        raise ValueError(f"tenure does not support the annotation {_POLICY}: only-waiting")
    wait = duration.whole_seconds(given(meta, _WAIT)[: duration.LONGEST]) or 0
    return found._replace(terms=replace(found.terms, timeout=wait if 0 < wait < 2**31 else None))
