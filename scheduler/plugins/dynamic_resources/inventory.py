"""Every device as a row: where it is, whether it is taken, and which selectors it matches."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Table
from scheduler.objects.devices import RESOURCE_SLICES, Device, ResourceSlice, Traits
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, DeviceId
from scheduler.objects.selectors import NodeSelector
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError, compiled

# A node's name, or the nodes that a network device can serve, where None is all.
Place = str | NodeSelector | None
_Pool = tuple[str, str]

_MOST_EXPRESSIONS = 256


class Stock(NamedTuple):
    id: DeviceId
    slice: ResourceSlice
    position: int
    device: Device


class Verdict(IntEnum):
    UNJUDGED = 0
    NO = 1
    YES = 2
    FAILED = 3


def _place_of(given: ResourceSlice) -> Place:
    return given.node_name or given.nodes


def _place(stock: Stock) -> Place:
    return _place_of(stock.slice)


def _key(device: DeviceId) -> str:
    return " ".join(device)


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    return array if len(array) == size else np.pad(array, (0, size - len(array)))


class _Verdicts:
    def __init__(self) -> None:
        self.version = -1
        self.by_row = np.zeros(0, np.int8)
        # A device whose row is new, or differs only in what the selector cannot see, is not judged.
        self.by_traits: dict[Traits, Verdict] = {}
        self.error = ""


class Inventory:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._slices = cluster.store.follower(RESOURCE_SLICES)
        self._claims = cluster.store.follower(RESOURCE_CLAIMS)
        self.devices: Table[Stock] = Table()
        self.taken: Mask = np.zeros(0, np.bool_)
        # How many claims have each device. Two is another scheduler's doing.
        self.holders: Counter[DeviceId] = Counter()
        self._pools: dict[_Pool, dict[str, ResourceSlice]] = {}
        self._stocked: dict[_Pool, list[Stock]] = {}
        self._at: dict[Place, dict[int, None]] = {}
        # The pools of which a slice is missing or a device repeats, and where they are.
        self._unsettled: dict[_Pool, set[Place]] = {}
        self._verdicts: OrderedDict[str, _Verdicts] = OrderedDict()
        self._versions = -1, -1
        self._node_rows = np.zeros(0, np.int64)
        self._networks: dict[Place, tuple[int, Mask]] = {}

    def __contains__(self, device: DeviceId) -> bool:
        return _key(device) in self.devices

    def refresh(self) -> None:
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
        for claim, sign in self._claims.changes():
            for device in claim.taken:
                self.holders[device] += sign
                changed.append(device)
        self.taken = _grown(self.taken, len(self.devices.items))
        for device in changed:
            if device in self:
                self.taken[self.devices.row(_key(device))] = self.holders[device] > 0
            if not self.holders[device]:
                del self.holders[device]

    def _restock(self, pool: _Pool) -> list[DeviceId]:
        """Only a pool's latest generation counts."""
        for stock in reversed(self._stocked.pop(pool, [])):
            del self._at[_place(stock)][self.devices.row(_key(stock.id))]
            if not self._at[_place(stock)]:
                del self._at[_place(stock)]
            self.devices.put(_key(stock.id), None)
        self._unsettled.pop(pool, None)
        if not (every := self._pools[pool].values()):
            del self._pools[pool]
            return []
        latest = max(each.generation for each in every)
        slices = [each for each in every if each.generation == latest]
        found = [
            Stock((*pool, device.name), each, position, device)
            for each in slices
            for position, device in enumerate(each.devices)
        ]
        valid = len({stock.id for stock in found}) == len(found)
        if not valid or any(each.count != len(slices) for each in slices):
            self._unsettled[pool] = set(map(_place_of, slices))
        self._stocked[pool] = found = found if valid else []
        for stock in found:
            self.devices.put(_key(stock.id), stock)
            self._at.setdefault(_place(stock), {})[self.devices.row(_key(stock.id))] = None
        return [stock.id for stock in found]

    def _locate(self) -> None:
        nodes, node = self._cluster.nodes, self._cluster.node
        if self._versions != (nodes.version, self.devices.version):
            self._versions = nodes.version, self.devices.version
            ids = self.devices.all().values(_place).ids
            # A node that has gone keeps its row while it has pods, but reaches no device.
            rows = (nodes.row(x) if isinstance(x, str) and node(x) else -1 for x in ids)
            self._node_rows = np.array([-1, *rows])
            self._networks = {
                place: (code, columns.allowed_by(nodes.all(), place).copy())
                for place, code in ids.items()
                if not isinstance(place, str) and place in self._at
            }

    def per_node(
        self, rows: NDArray[np.int64], amounts: NDArray[np.uint64] | int = 1
    ) -> NDArray[np.uint64]:
        """For each node, the sum over those of these devices that it can reach."""
        self._locate()
        sums = np.zeros(len(self._node_rows), np.uint64)
        np.add.at(sums, self.devices.all().values(_place).codes[rows], amounts)
        # The last is for devices on no known node.
        totals = np.zeros(len(self._cluster.nodes.items) + 1, np.uint64)
        totals[self._node_rows] = sums
        for code, reached in self._networks.values():
            if sums[code]:
                totals[:-1][reached] += sums[code]
        return totals[:-1]

    def near(self, node_row: int) -> list[int]:
        """The rows of the devices that a node can reach: its own first, in their slices' order."""
        self._locate()
        places: list[Place] = [self._cluster.nodes[node_row].name]
        places += (place for place, (_, reached) in self._networks.items() if reached[node_row])

        def order(row: int) -> tuple[bool, str, str, str, int]:
            (driver, pool, _), given, position, _ = self.devices[row]
            return not given.node_name, driver, pool, given.name, position

        return sorted((row for place in places for row in self._at.get(place, ())), key=order)

    def unsettled(self) -> Mask:
        """The nodes on which nobody can say what all devices are."""
        nodes = self._cluster.nodes.all()
        places = {place for places in self._unsettled.values() for place in places}
        found = nodes.values(columns.name).among(x for x in places if isinstance(x, str))
        for place in places:
            if not isinstance(place, str):
                found |= columns.allowed_by(nodes, place)
        return found

    def judge(
        self, expression: str, wanted: Mask, afford: Callable[[int], bool]
    ) -> NDArray[np.int8]:
        """Each device's Verdict. Those wanted are judged, for as long as that can be afforded."""
        known = self._verdicts.setdefault(expression, _Verdicts())
        self._verdicts.move_to_end(expression)
        if len(self._verdicts) > _MOST_EXPRESSIONS:
            self._verdicts.popitem(last=False)
        if known.version != self.devices.version:
            known.by_row = _grown(known.by_row, len(self.devices.items))
            known.by_row[list(self.devices.changed_since(known.version))] = Verdict.UNJUDGED
            known.version = self.devices.version
            if len(known.by_traits) > 2 * len(self.devices):
                known.by_traits.clear()
        for row in np.flatnonzero(wanted & (known.by_row == Verdict.UNJUDGED)).tolist():
            selector = compiled(expression)
            traits = selector.relevant(self.devices[row].device.traits)
            if traits not in known.by_traits:
                if not afford(selector.cost):
                    break
                try:
                    verdict = Verdict.YES if selector.matches(traits) else Verdict.NO
                except SelectorError as error:
                    verdict, known.error = Verdict.FAILED, str(error)
                known.by_traits[traits] = verdict
            known.by_row[row] = known.by_traits[traits]
        return known.by_row

    def error_of(self, expression: str) -> str:
        return self._verdicts[expression].error
