"""What a pod says of its group, in whichever project's words."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from scheduler.objects import duration
from scheduler.objects.groups.keys import group_key
from scheduler.objects.meta import ObjectMeta

_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,252}")
_LARGEST = 1_000_000


class GangTerms(Struct, frozen=True, gc=False, cache_hash=True):
    """It names no gang, so that the pods of many share it."""

    # Where the size is given, if the gang has no object. A member may leave it at 0.
    size_field: str = ""
    size: int = 0
    timeout: int | None = None
    role: str = ""
    # The pod has not asked for a gang, so it may do without.
    implied: bool = False


class Membership(NamedTuple):
    key: str = ""
    terms: GangTerms | None = None
    # Why the pod cannot be placed.
    problem: str = ""


def given(meta: ObjectMeta, key: str) -> str:
    """People mix labels and annotations up, and so do some operators."""
    return (meta.annotations.get(key) or meta.labels.get(key, "")).strip()


def size_in(meta: ObjectMeta, key: str) -> int:
    """0 if it is not given. Raises ValueError."""
    if not (text := given(meta, key)):
        return 0
    size = float(text) if len(text) <= duration.LONGEST and duration.NUMBER.fullmatch(text) else 0
    if not 1 <= size <= _LARGEST or size % 1:
        raise ValueError(f"{key} is {text[:40]!r}; set it to a number of pods, such as '8'")
    return int(size)


def name_in(meta: ObjectMeta, key: str) -> str:
    """Raises ValueError."""
    if (name := given(meta, key)) and not _NAME.fullmatch(name):
        raise ValueError(f"{key} is {name[:40]!r}; set it to a name of letters, digits and dashes")
    return name


def named_gang(meta: ObjectMeta, scope: str, name_key: str, size_key: str) -> Membership | None:
    """For a gang whose pods give its name and size. Raises ValueError."""
    if not (name := name_in(meta, name_key)):
        return None
    terms = GangTerms(size_key, size_in(meta, size_key))
    return Membership(group_key(meta.namespace, name, "Gang", scope), terms)


def count_in(labels: Mapping[str, str], key: str) -> int:
    """Of a label that an operator writes. 0 if it is not there."""
    return int(text) if re.fullmatch("[0-9]{1,9}", text := labels.get(key, "")) else 0
