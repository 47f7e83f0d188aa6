"""The plugins' observers: one of each kind, which all profiles share."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

from scheduler.framework.handle import Handle, Observer, ObserverT


class Observers:
    def __init__(self) -> None:
        self._by_kind: dict[type[Observer], Observer] = {}
        # By a method of Observer, those that override it. Most are called for every pod.
        self.of: defaultdict[Callable[..., Any], list[Observer]] = defaultdict(list)

    def get(self, kind: type[ObserverT]) -> ObserverT | None:
        return cast(ObserverT | None, self._by_kind.get(kind))

    def require(self, kind: type[ObserverT], handle: Handle) -> ObserverT:
        if (observer := self.get(kind)) is None:
            observer = self._by_kind[kind] = kind(handle)
            for name, method in vars(Observer).items():
                if callable(method) and getattr(kind, name) is not method:
                    self.of[method].append(observer)
            if observer in self.of[Observer.changed]:
                handle.cache.subscribe(observer.changed)
        return observer
