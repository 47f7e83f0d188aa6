"""A heap whose entries can be moved and removed by key."""

import heapq
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")


class KeyedHeap(Generic[K, R]):
    def __init__(self) -> None:
        self._live: dict[K, tuple[R, int, K]] = {}
        self._heap: list[tuple[R, int, K]] = []
        self._order = count()

    def __len__(self) -> int:
        return len(self._live)

    def put(self, key: K, rank: R) -> None:
        # Entries that were moved or removed stay behind until they surface, or outnumber the rest.
        if len(self._heap) > 2 * len(self._live) + 64:
            self._heap = sorted(self._live.values())
        entry = self._live[key] = rank, next(self._order), key
        heapq.heappush(self._heap, entry)

    def get(self, key: K, default: R) -> R:
        return entry[0] if (entry := self._live.get(key)) else default

    def discard(self, key: K) -> R | None:
        entry = self._live.pop(key, None)
        return entry[0] if entry else None

    def first(self) -> tuple[K, R] | None:
        while self._heap:
            rank, _, key = entry = self._heap[0]
            if self._live.get(key) is entry:
                return key, rank
            heapq.heappop(self._heap)
        return None
