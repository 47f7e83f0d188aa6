"""tenure's own marks, which need no object."""

from scheduler.objects.groups import jobset, leader_worker_set
from scheduler.objects.groups.keys import group_key
from scheduler.objects.groups.membership import GangTerms, Membership, named_gang, size_in
from scheduler.objects.meta import ObjectMeta

NAME, SIZE = "tenure/gang", "tenure/gang-size"
# Written by tenure, on the members of a gang whose object cannot keep it.
STARTED_AT = "tenure/gang-started-at"
KEYS = NAME, SIZE, STARTED_AT


def misspelt(key: str) -> bool:
    return key[:11].lower() == NAME and key not in KEYS


def membership(meta: ObjectMeta) -> Membership | None:
    if key := next(filter(misspelt, meta.annotations), ""):
        raise ValueError(f"the annotation {key[:80]!r} is unknown (is {SIZE} or {NAME} meant?)")
    if named := named_gang(meta, "tenure", NAME, SIZE):
        return named
    if (size := size_in(meta, SIZE)) <= 1:
        return Membership() if size else None
    key = jobset.key_of(meta) or leader_worker_set.key_of(meta)
    if not key and (owner := meta.controller):
        key = group_key(meta.namespace, owner.name, owner.kind, owner.uid)
    if not key:
        raise ValueError(f"it has {SIZE} and no controller; name its gang with {NAME}")
    return Membership(key, GangTerms(SIZE, size))
