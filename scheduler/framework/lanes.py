"""Among equals, pods go by their lane, such as a team. The lanes' order may change at any time."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any, Generic, TypeVar

from scheduler.cluster.journal import Journal
from scheduler.cluster.table import Follower, Table
from scheduler.framework.keyed_heap import KeyedHeap

R = TypeVar("R", bound=tuple[Any, ...])
Order = tuple[float, ...]


class Lanes:
    """The least order goes first. The pods of no lane go before all."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._orders: defaultdict[str | None, Order] = defaultdict(lambda: (0,), {None: ()})
        # The same, for those who follow the changes.
        self.table: Table[tuple[str, Order]] = Table()

    def order(self, lane: str | None) -> Order:
        return self._orders[lane]

    def put(self, lane: str, order: Order | None) -> None:
        if (old := self.table.get(lane)) != (new := order and (lane, order)):
            self._journal.record(self.put, lane, old and old[1])
            self.table.put(lane, new or None)
            self._orders.update({lane: order}) if order else self._orders.pop(lane)

    def first(self, lanes: Iterable[str | None]) -> list[str | None]:
        lanes = list(lanes)
        orders = list(map(self._orders.__getitem__, lanes))
        return list(compress(lanes, map(min(orders).__eq__, orders)))


class LaneHeap(Generic[R]):
    """A heap for each lane, so that a change of their order moves no pod."""

    def __init__(self, lanes: Lanes, leading: int) -> None:
        """So many `leading` fields of a rank count for more than the lane."""
        self._lanes, self._leading = lanes, leading
        self._follower = Follower(lambda: lanes.table)
        self._lane_of: dict[str, str | None] = {}
        self._heaps: dict[str | None, KeyedHeap[str, R]] = {}
        self._heads: KeyedHeap[str | None, tuple[object, ...]] = KeyedHeap()
        self._outdated: set[str | None] = set()

    def __len__(self) -> int:
        return len(self._lane_of)

    def put(self, key: str, rank: R, lane: str | None) -> None:
        if self._lane_of.get(key, lane) != lane:
            self.discard(key)
        self._lane_of[key] = lane
        (self._heaps.get(lane) or self._heaps.setdefault(lane, KeyedHeap())).put(key, rank)
        self._outdated.add(lane)

    def discard(self, key: str) -> None:
        if key in self._lane_of:
            heap = self._heaps[lane := self._lane_of.pop(key)]
            heap.discard(key)
            self._outdated.add(lane)
            if not heap:
                del self._heaps[lane]
                self._outdated.discard(lane)
                self._heads.discard(lane)

    def first(self) -> tuple[str, R] | None:
        if len(self._heaps) <= 1:
            return next(iter(self._heaps.values())).first() if self._heaps else None
        self._outdated.update(lane for (lane, _), _ in self._follower.changes())
        while self._outdated:
            if head := (heap := self._heaps.get(lane := self._outdated.pop())) and heap.first():
                order = head[1][: self._leading], self._lanes.order(lane), head[1]
                self._heads.put(lane, order)
            else:
                self._heads.discard(lane)
        first = self._heads.first()
        return first and self._heaps[first[0]].first()
