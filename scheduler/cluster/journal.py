"""The undo log under every trial."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec

P = ParamSpec("P")


class Journal:
    """Whatever changes state records here the call that changes it back. Trials nest."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._marks: list[int] = []

    def record(self, undo: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        if self._marks:
            self._undo.append(partial(undo, *args, **kwargs))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, all that happened inside."""
        self._marks.append(len(self._undo))
        try:
            yield
        finally:
            mark = self._marks.pop()
            # The undoing calls are ordinary changes, and must not be recorded in their turn.
            outer, self._marks = self._marks, []
            while len(self._undo) > mark:
                self._undo.pop()()
            self._marks = outer
