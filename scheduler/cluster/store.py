"""The objects other than nodes and pods, and what placed pods have been given of them.

An assumed object is one as it will be once tenure's write has landed, such as a volume with
its claim. It hides the object that the API server has, so that no later pod is given the same.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from scheduler.cluster.table import Follower, Table
from scheduler.objects.meta import AssumedObject, Kind

T = TypeVar("T")
D = TypeVar("D")


class Store:
    """It records nothing in the journal: the cluster does."""

    def __init__(self) -> None:
        self.objects: defaultdict[Kind[Any], dict[str, Any]] = defaultdict(dict)
        self._derived: defaultdict[Kind[Any], dict[object, Any]] = defaultdict(dict)
        self._tables: dict[Kind[Any], Table[Any]] = {}
        self.by_owner: dict[str, tuple[AssumedObject, ...]] = {}
        self._assumed: dict[tuple[Kind[Any], str], dict[str, Any]] = {}
        self._hidden: dict[tuple[Kind[Any], str], Any] = {}

    def seen(self, kind: Kind[T], key: str) -> T | None:
        """As the API server has it, whatever is assumed."""
        return cast(T | None, self._hidden.get((kind, key), self.objects[kind].get(key)))

    def owners(self, kind: Kind[Any], key: str) -> Collection[str]:
        return self._assumed.get((kind, key), ())

    def table(self, kind: Kind[T]) -> Table[T]:
        if kind not in self._tables:
            table = self._tables[kind] = Table()
            for key, value in self.objects[kind].items():
                table.put(key, value)
        return self._tables[kind]

    def follower(self, kind: Kind[T]) -> Follower[T]:
        return Follower(lambda: self.table(kind))

    def derived(self, kind: Kind[T], derive: Callable[[dict[str, T]], D]) -> D:
        """A function of all objects of a kind, such as an index. It is kept until one changes."""
        kept = self._derived[kind]
        if derive not in kept:
            kept[derive] = derive(self.objects[kind])
        return cast(D, kept[derive])

    def put(self, kind: Kind[T], key: str, value: T | None) -> None:
        if (kind, key) in self._hidden:
            self._hidden[kind, key] = value
        else:
            self._show(kind, key, value)

    def assume(self, owner: str, assumed: tuple[AssumedObject, ...]) -> tuple[AssumedObject, ...]:
        """Replace all that it holds, and return that."""
        old = self.by_owner.pop(owner, ())
        for kind, key, _ in old:
            self._assumed[kind, key].pop(owner, None)
        if assumed:
            self.by_owner[owner] = assumed
        for kind, key, value in assumed:
            self._hidden[kind, key] = self.seen(kind, key)
            self._assumed.setdefault((kind, key), {})[owner] = value
        for kind, key in dict.fromkeys(each[:2] for each in (*old, *assumed)):
            if held := self._assumed[kind, key]:
                # Those who share a claim assume the same.
                self._show(kind, key, next(reversed(held.values())))
            else:
                del self._assumed[kind, key]
                self._show(kind, key, self._hidden.pop((kind, key)))
        return old

    def _show(self, kind: Kind[T], key: str, value: T | None) -> None:
        self._derived[kind].clear()
        if kind in self._tables:
            self._tables[kind].put(key, value)
        if value is None:
            self.objects[kind].pop(key, None)
        else:
            self.objects[kind][key] = value

    def validate(self) -> None:
        held = {each[:2] for objects in self.by_owner.values() for each in objects}
        assert self._assumed.keys() == self._hidden.keys() == held
