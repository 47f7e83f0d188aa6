"""Finds, among the many selectors that pods carry, those that select given labels.

Each label is filed with the requirements that it meets (In, Exists) or breaks (NotIn,
DoesNotExist). A selector selects if it needs as many as are met and none is broken. So the work in
Python grows with the labels, and not with the selectors.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from scheduler.cluster.table import Ints, Mask
from scheduler.objects.selectors import Selector

# By key, and then by value or by None for any: the numbers of selectors.
_Filed = defaultdict[str, defaultdict[str | None, "array[int]"]]
_numbers = partial(array, "q")


def ints(numbers: "array[int] | bytes") -> Ints:
    """An array cannot grow while this view of it lives."""
    return np.frombuffer(numbers, np.int64)


def _under(filed: _Filed, labels: Mapping[str, str]) -> bytes:
    keys = filed.keys() & labels.keys()
    return b"".join([filed[key].get(value, b"") for key in keys for value in (labels[key], None)])


class Selectors:
    """A list of label selectors that only grows."""

    def __init__(self) -> None:
        self._needs = _numbers()
        self._meeting: _Filed = defaultdict(partial(defaultdict, _numbers))
        self._breaking: _Filed = defaultdict(partial(defaultdict, _numbers))
        # Whether one of them needs no label at all.
        self._open = False

    def append(self, selector: Selector | None) -> None:
        """None selects nothing."""
        needs = 1 if selector is None else 0
        for each in selector or ():
            needed = each.operator not in ("NotIn", "DoesNotExist")
            filed = (self._meeting if needed else self._breaking)[each.key]
            for value in [None] if "Exist" in each.operator else set(each.values):
                filed[value].append(len(self._needs))
            needs += needed
        self._needs.append(needs)
        self._open |= not needs

    def selecting(self, labels: Mapping[str, str]) -> Mask | None:
        """None if it is plain that none does."""
        met = _under(self._meeting, labels)
        if not (met or self._open):
            return None
        found: Mask = np.bincount(ints(met), minlength=len(self._needs)) == ints(self._needs)
        if self._breaking:
            found[ints(_under(self._breaking, labels))] = False
        return found


class SelectorIndex:
    """For `Rows.indexed`: the selectors in a column's values."""

    def __init__(self, selectors_in: Callable[[Any], Iterable[Selector]]) -> None:
        self._selectors_in = selectors_in
        self._selectors, self._codes = Selectors(), _numbers()

    def add(self, value: Any, code: int) -> None:
        for selector in self._selectors_in(value):
            self._selectors.append(selector)
            self._codes.append(code)

    def selecting(self, labels: Mapping[str, str]) -> list[int]:
        """The code of the value of each selector that does."""
        found = self._selectors.selecting(labels)
        return [] if found is None else ints(self._codes)[found].tolist()
