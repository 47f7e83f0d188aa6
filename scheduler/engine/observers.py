"""The plugins' observers: one of each kind, which all profiles share."""

from collections.abc import Iterator
from typing import cast

from scheduler.framework.handle import Handle, Observer, ObserverT


class Observers:
    def __init__(self) -> None:
        self._by_kind: dict[type[Observer], Observer] = {}

    def __iter__(self) -> Iterator[Observer]:
        return iter(self._by_kind.values())

    def get(self, kind: type[ObserverT]) -> ObserverT | None:
        return cast(ObserverT | None, self._by_kind.get(kind))

    def require(self, kind: type[ObserverT], handle: Handle) -> ObserverT:
        if (observer := self.get(kind)) is None:
            observer = self._by_kind[kind] = kind(handle)
            handle.cache.subscribe(observer.changed)
        return observer
