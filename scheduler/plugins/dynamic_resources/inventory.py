"""Every device as a row: where it is, and which counters it draws on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Table
from scheduler.objects.devices import RESOURCE_SLICES, Amounts, Device, ResourceSlice
from scheduler.objects.meta import shared
from scheduler.objects.resource_claims import DeviceId
from scheduler.objects.selectors import NodeSelector


class Network(Struct, frozen=True, cache_hash=True):
    """The nodes that a network device can serve, where None is all. It may be slow to hash."""

    nodes: NodeSelector | None


# A string is a node's name.
Place = str | Network
_Pool = tuple[str, str]


@dataclass(eq=False, slots=True)
class CounterSet:
    """What the partitions of one card share."""

    totals: Amounts
    consumers: list[tuple[DeviceId, Amounts]] = field(default_factory=list)


class Stock(NamedTuple):
    id: DeviceId
    slice: ResourceSlice
    position: int
    device: Device
    place: Place
    counters: tuple[tuple[CounterSet, Amounts], ...] = ()


def is_plain(stock: Stock) -> bool:
    """Whether it is simply free or taken, whatever becomes of other devices."""
    return not (stock.counters or stock.device.traits.shareable)


def is_shareable(stock: Stock) -> bool:
    return stock.device.traits.shareable


def is_partition(stock: Stock) -> bool:
    return bool(stock.counters)


def card_of(stock: Stock) -> object:
    return stock.counters[0][0] if stock.counters else stock.id


def _place_of(where: Device | ResourceSlice) -> Place:
    return where.node_name or shared(Network(where.nodes))


def _stocks(pool: _Pool, slices: list[ResourceSlice], *, complete: bool) -> list[Stock]:
    """Without all slices nobody knows what is left of a counter, so then nothing is."""
    sets = [{k: CounterSet(v * complete) for k, v in x.counter_sets.items()} for x in slices]
    anywhere, found = {name: each for own in sets for name, each in own.items()}, []
    for each, own in zip(slices, sets, strict=True):
        for position, device in enumerate(each.devices):
            counters = tuple(
                (own.get(name) or anywhere.setdefault(name, CounterSet(())), amounts)
                for name, amounts in device.counters
            )
            stock = Stock((*pool, device.name), each, position, device, _place_of(device), counters)
            for counter_set, amounts in counters:
                counter_set.consumers.append((stock.id, amounts))
            found.append(stock)
    return found


def _place(stock: Stock) -> Place:
    return stock.place


def is_local(stock: Stock) -> bool:
    return isinstance(stock.place, str)


def _key(device: DeviceId) -> str:
    return " ".join(device)


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    return array if len(array) == size else np.pad(array, (0, size - len(array)))


class Inventory:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._slices = cluster.store.follower(RESOURCE_SLICES)
        self.devices: Table[Stock] = Table()
        self._pools: dict[_Pool, dict[str, ResourceSlice]] = {}
        self._stocked: dict[_Pool, list[Stock]] = {}
        self._at: dict[Place, dict[int, None]] = {}
        # The pools of which a slice is missing or a device repeats, and where they are.
        self._unsettled: dict[_Pool, set[Place]] = {}
        self._versions = -1, -1
        self._node_rows = np.zeros(0, np.int64)
        self._networks: dict[Network, tuple[int, Mask]] = {}
        # The nodes' names and labels, from which those masks follow.
        self._labels: list[object] = []

    def get(self, device: DeviceId) -> Stock | None:
        return self.devices.get(_key(device))

    def row(self, device: DeviceId) -> int:
        return self.devices.row(_key(device))

    def refresh(self) -> list[DeviceId]:
        """Returns the devices that have been stocked anew."""
        pools, changed = {}, []
        for each, sign in self._slices.changes():
            pools[each.driver, each.pool] = members = self._pools.setdefault(
                (each.driver, each.pool), {}
            )
            if sign > 0:
                members[each.name] = each
            else:
                del members[each.name]
        for pool in pools:
            changed += self._restock(pool)
        return changed

    def _restock(self, pool: _Pool) -> list[DeviceId]:
        """Only a pool's latest generation counts."""
        for stock in reversed(self._stocked.pop(pool, [])):
            del self._at[stock.place][self.devices.row(_key(stock.id))]
            if not self._at[stock.place]:
                del self._at[stock.place]
            self.devices.put(_key(stock.id), None)
        self._unsettled.pop(pool, None)
        if not (every := self._pools[pool].values()):
            del self._pools[pool]
            return []
        latest = max(each.generation for each in every)
        slices = [each for each in every if each.generation == latest]
        complete = all(each.count == len(slices) for each in slices)
        found = _stocks(pool, slices, complete=complete)
        valid = len({stock.id for stock in found}) == len(found)
        if not (valid and complete):
            self._unsettled[pool] = set(map(_place_of, slices))
        self._stocked[pool] = found = found if valid else []
        for stock in found:
            self.devices.put(_key(stock.id), stock)
            self._at.setdefault(stock.place, {})[self.devices.row(_key(stock.id))] = None
        return [stock.id for stock in found]

    def _locate(self) -> None:
        nodes, node = self._cluster.nodes, self._cluster.node
        if self._versions != (nodes.version, self.devices.version):
            self._versions = nodes.version, self.devices.version
            ids = self.devices.all().values(_place).ids
            # A node that has gone keeps its row while it has pods, but reaches no device.
            rows = (nodes.row(x) if isinstance(x, str) and node(x) else -1 for x in ids)
            self._node_rows = np.array([-1, *rows])
            labels: list[object] = [each and (each.name, each.labels) for each in nodes.items]
            if labels != self._labels:
                self._labels, self._networks = labels, {}
            self._networks = {
                place: (code, self._reached(place))
                for place, code in ids.items()
                if isinstance(place, Network) and place in self._at
            }

    def _reached(self, network: Network) -> Mask:
        if network in self._networks:
            return self._networks[network][1]
        return columns.allowed_by(self._cluster.nodes.all(), network.nodes).copy()

    def per_node(
        self, rows: NDArray[np.int64], amounts: NDArray[np.uint64] | None = None
    ) -> NDArray[np.uint64]:
        """For each node, the sum over those of these devices that it can reach."""
        self._locate()
        sums = np.zeros(len(self._node_rows), np.uint64)
        # With a plain 1, numpy takes a far slower path.
        amounts = np.ones(len(rows), np.uint64) if amounts is None else amounts
        np.add.at(sums, self.devices.all().values(_place).codes[rows], amounts)
        # The last is for devices on no known node.
        totals = np.zeros(len(self._cluster.nodes.items) + 1, np.uint64)
        totals[self._node_rows] = sums
        for code, reached in self._networks.values():
            if sums[code]:
                totals[:-1][reached] += sums[code]
        return totals[:-1]

    def homes(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The row of each device's one node, or else -1."""
        self._locate()
        return self._node_rows[self.devices.all().values(_place).codes[rows]]

    def near(self, node_row: int) -> list[int]:
        """The rows of the devices that a node can reach: its own first, in their slices' order."""
        self._locate()
        places: list[Place] = [self._cluster.nodes[node_row].name]
        places += (place for place, (_, reached) in self._networks.items() if reached[node_row])

        def order(row: int) -> tuple[bool, str, str, str, int]:
            stock = self.devices[row]
            return not is_local(stock), *stock.id[:2], stock.slice.name, stock.position

        return sorted((row for place in places for row in self._at.get(place, ())), key=order)

    def unsettled(self) -> Mask:
        """The nodes on which nobody can say what all devices are."""
        self._locate()
        nodes = self._cluster.nodes.all()
        places = {place for places in self._unsettled.values() for place in places}
        found = nodes.values(columns.name).among(x for x in places if isinstance(x, str))
        for place in places:
            if isinstance(place, Network):
                found |= self._reached(place)
        return found
