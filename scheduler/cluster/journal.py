"""The undo log under every trial and every fork."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, ParamSpec, TypeVar

P = ParamSpec("P")
K = TypeVar("K")
V = TypeVar("V")


class Journal:
    """Whatever changes state records here the call that changes it back. Trials nest."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._marks: list[int] = []
        # How many trials are open. None is while one is being undone.
        self.depth = 0

    def record(self, undo: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        if self.depth:
            self._undo.append(partial(undo, *args, **kwargs))

    def begin(self) -> None:
        self._marks.append(len(self._undo))
        self.depth += 1

    def commit(self) -> None:
        """Keep what happened since `begin`, until an outer one is reverted."""
        self._marks.pop()
        self.depth -= 1
        if not self._marks:
            self._undo.clear()

    def revert(self) -> None:
        mark = self._marks.pop()
        # The undoing calls are ordinary changes, and must not be recorded in their turn.
        self.depth = 0
        while len(self._undo) > mark:
            self._undo.pop()()
        self.depth = len(self._marks)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, all that happened inside."""
        self.begin()
        try:
            yield
        finally:
            self.revert()


class Journaled(MutableMapping[K, V]):
    """A dict whose changes are undone with the rest."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._items: dict[K, V] = {}

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    if not TYPE_CHECKING:
        # The mixins' own take several calls, and an exception for a key that is missing.
        def get(self, key, default=None):
            return self._items.get(key, default)

        def items(self):
            return self._items.items()

        def values(self):
            return self._items.values()

        def pop(self, key, *default):
            return super().pop(key) if key in self._items or not default else default[0]

    def __setitem__(self, key: K, value: V) -> None:
        if not self._journal.depth:
            pass
        elif key in self._items:
            self._journal.record(self._items.__setitem__, key, self._items[key])
        else:
            self._journal.record(self._items.__delitem__, key)
        self._items[key] = value

    def __delitem__(self, key: K) -> None:
        self._journal.record(self._items.__setitem__, key, self._items.pop(key))

    def popitem(self) -> tuple[K, V]:
        key, value = self._items.popitem()
        self._journal.record(self._items.__setitem__, key, value)
        return key, value
