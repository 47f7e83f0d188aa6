"""Kueue's groups of plain pods."""

from scheduler.objects.groups.membership import Membership, given, named_gang
from scheduler.objects.meta import ObjectMeta

_NAME, _SIZE, _FAST = KEYS = tuple(
    f"kueue.x-k8s.io/pod-group-{each}" for each in ("name", "total-count", "fast-admission")
)


def membership(meta: ObjectMeta) -> Membership | None:
    # Kueue then admits the group on its first pod, since the others may follow one by one.
    return None if given(meta, _FAST) == "true" else named_gang(meta, "kueue", _NAME, _SIZE)
