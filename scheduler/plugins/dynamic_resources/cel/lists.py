"""Kubernetes' list functions, and the step of transformMap that the library lacks."""

from itertools import pairwise
from typing import Any

from scheduler.plugins.dynamic_resources.cel.values import Functions, int64


def _sum(items: list[Any]) -> Any:
    if not all(type(each) in (int, float) for each in items):
        raise NotImplementedError("tenure sums only numbers")
    total = sum(items)
    return int64(total) if isinstance(total, int) else total


def _places(items: list[Any], wanted: Any) -> list[int]:
    # Python holds True and 1 equal.
    flag = isinstance(wanted, bool)
    found = [
        at for at, each in enumerate(items) if each == wanted and isinstance(each, bool) == flag
    ]
    return found or [-1]


def _insert(into: dict[Any, Any], entries: dict[Any, Any]) -> dict[Any, Any]:
    if into.keys() & entries:
        raise ValueError("transformMapEntry gave a key twice")
    return into | entries


FUNCTIONS: Functions = {
    "isSorted(list)": lambda items: all(a <= b for a, b in pairwise(items)),
    "sum(list)": _sum,
    "min(list)": min,
    "max(list)": max,
    "indexOf(list, ...)": lambda items, wanted: _places(items, wanted)[0],
    "lastIndexOf(list, ...)": lambda items, wanted: _places(items, wanted)[-1],
    "cel.@mapInsert(map, ...)": lambda into, *new: _insert(
        into, dict([new]) if new[1:] else new[0]
    ),
}
