"""What claims have taken of the devices, now or in a what-if."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

from scheduler.cluster.table import Floats, Mask
from scheduler.objects.devices import qualified
from scheduler.objects.quantity import nanos
from scheduler.objects.resource_claims import DeviceId, ResourceClaim
from scheduler.plugins.dynamic_resources.inventory import (
    CounterSet,
    Inventory,
    Stock,
    grown,
    is_plain,
    is_shareable,
)

K = TypeVar("K", bound=Hashable)


def _add(counts: Counter[K], key: K, amount: int) -> None:
    counts[key] += amount
    if not counts[key]:
        del counts[key]


class Occupancy:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        # How many claims have each device, how many of those a share of it, and what they consume.
        self.holders, self.shares = Counter[DeviceId](), Counter[DeviceId]()
        self.consumed = Counter[tuple[DeviceId, str]]()
        # By the device's row: whether no claim can have any of it,
        self.taken: Mask = np.zeros(0, np.bool_)
        # which part of its card is free,
        self.free: Floats = np.zeros(0)
        # and, unless it is plain, a hash of all that it offers and has left.
        self.states = np.zeros(0, np.uint64)

    def count(self, claim: ResourceClaim, sign: int) -> list[DeviceId]:
        """Returns the devices to `update`."""
        for result in claim.results:
            if not result.admin_access:
                _add(self.holders, result.id, sign)
                if result.share_id:
                    _add(self.shares, result.id, sign)
                for name, amount in result.consumed_capacity.items():
                    key = result.id, qualified(name, result.driver)
                    _add(self.consumed, key, sign * nanos(amount))
        return claim.taken

    def supposing(
        self,
        plain_freed: Mask | None = None,
        freed: Iterable[ResourceClaim] = (),
        given: Iterable[ResourceClaim] = (),
    ) -> "Occupancy":
        other = copy.copy(self)
        other.taken = self.taken.copy() if plain_freed is None else self.taken & ~plain_freed
        if changes := [(x, -1) for x in freed] + [(x, 1) for x in given]:
            other.holders, other.shares = self.holders.copy(), self.shares.copy()
            other.consumed = self.consumed.copy()
            other.free, other.states = self.free.copy(), self.states.copy()
            other.update([device for each in changes for device in other.count(*each)])
        return other

    def counters_left(self, counter_set: CounterSet) -> Counter[str]:
        left = Counter(dict(counter_set.totals))
        for device, amounts in counter_set.consumers:
            if device in self.holders:
                left.subtract(dict(amounts))
        return left

    def capacity_left(self, stock: Stock) -> dict[str, int]:
        return {
            x.name: x.total - self.consumed[stock.id, qualified(x.name, stock.id[0])]
            for x in stock.device.capacity
        }

    def is_overused(self, stock: Stock) -> bool:
        """That is another scheduler's doing, or the driver's."""
        holders, shares = self.holders[stock.id], self.shares[stock.id]
        if holders > 1 and not (is_shareable(stock) and shares == holders):
            return True
        left = [self.counters_left(each)[x] for each, own in stock.counters for x, _ in own]
        return min([0, *left, *self.capacity_left(stock).values()]) < 0

    def update(self, devices: Iterable[DeviceId]) -> None:
        inventory, size = self._inventory, len(self._inventory.devices.items)
        self.taken, self.free = grown(self.taken, size), grown(self.free, size)
        self.states = grown(self.states, size)
        others: dict[DeviceId, None] = {}
        for stock in filter(None, map(inventory.get, devices)):
            if is_plain(stock):
                row, taken = inventory.row(stock.id), stock.id in self.holders
                self.taken[row], self.free[row], self.states[row] = taken, not taken, 0
            elif stock.id not in others:
                others[stock.id] = None
                others |= {x: None for each, _ in stock.counters for x, _ in each.consumers}
        known: dict[CounterSet, Counter[str]] = {}
        for stock in filter(None, map(inventory.get, others)):
            known |= {x: self.counters_left(x) for x, _ in stock.counters if x not in known}
            self._update(stock, known)

    def _update(self, stock: Stock, left: dict[CounterSet, Counter[str]]) -> None:
        row, holders = self._inventory.row(stock.id), self.holders[stock.id]
        counters = [(x, amount, left[each][x]) for each, own in stock.counters for x, amount in own]
        whole = holders > (self.shares[stock.id] if is_shareable(stock) else 0)
        self.taken[row] = whole or (not holders and any(x > room for _, x, room in counters))
        parts = [left[each][x] / n for each, _ in stock.counters for x, n in each.totals if n > 0]
        free, state = (
            sum(parts) / len(parts) if parts else float(not whole),
            list[object]([counters]),
        )
        if is_shareable(stock):
            room, capacity = self.capacity_left(stock), stock.device.capacity
            free = min([free, *(room[x.name] / x.total for x in capacity if x.total > 0)])
            state += stock.id[0], capacity, room, holders > 0
        # One that spans several cards can stand in for no other.
        own = stock.id if len(stock.counters) > 1 else None
        self.free[row], self.states[row] = free, hash(repr((state, own))) % 2**63 | 1
