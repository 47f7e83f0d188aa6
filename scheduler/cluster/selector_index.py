"""Finds, among the many selectors that pods carry, the few that may select a given pod."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Generic, TypeVar

from scheduler.cluster.table import Rows
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Selector

V = TypeVar("V", bound=Hashable)
E = TypeVar("E")
_Label = tuple[str, str]


class SelectorIndex(Generic[V, E]):
    """The entries of a column's distinct values, each under a label that its selector needs."""

    def __init__(
        self, read: Callable[[Pod], V], entries: Callable[[V], Iterable[tuple[Selector, E]]]
    ) -> None:
        self._read, self._entries = read, entries
        self._values: dict[V, int] = {}
        self._filed = 0
        self._under: defaultdict[_Label | None, list[E]] = defaultdict(list)

    def near(self, carriers: Rows[Pod], pod: Pod) -> list[E]:
        """Those that may select the pod. Some may be of carriers that have gone."""
        # A column's distinct values only grow, until it starts afresh with another dict.
        values = carriers.values(self._read).ids
        if values is not self._values:
            self._values, self._filed = values, 0
            self._under.clear()
        if self._filed < len(values):
            for value in islice(reversed(values), len(values) - self._filed):
                for selector, entry in self._entries(value):
                    self._file(selector, entry)
            self._filed = len(values)
        if not self._under:
            return []
        return [x for label in (None, *pod.labels.items()) for x in self._under.get(label, ())]

    def _file(self, selector: Selector, entry: E) -> None:
        options = [
            [(each.key, value) for value in dict.fromkeys(each.values)]
            for each in selector
            if each.operator == "In"
        ]
        # Under the label with the fewest others, as many apps share one like tier=web.
        for label in min(options, key=self._crowd) if options else (None,):
            self._under[label].append(entry)

    def _crowd(self, labels: list[_Label]) -> int:
        return sum(len(self._under.get(label, ())) for label in labels)
