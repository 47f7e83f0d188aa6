"""Cards that several pods share, in thousandths of a card."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.objects.resource_claims import ResourceClaim
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.inventory import Stock, is_local, is_shareable
from scheduler.plugins.dynamic_resources.pod_claims import count_of
from scheduler.plugins.fragmentation.stranding import Stranding

WHOLE = 1000


def _shareable(devices: Devices, class_name: str) -> Ints:
    rows = devices.refreshed().inventory.devices.derived(_all_shareable)
    return rows[devices.members(class_name)[rows]] if rows.size else rows


def _all_shareable(devices: Rows[Stock]) -> Ints:
    return np.flatnonzero(devices.flags(is_shareable))


def share_asked(devices: Devices, class_name: str, claims: Iterable[ResourceClaim]) -> int | None:
    """Measured on one card of the class. None if none can be shared."""
    if not (rows := _shareable(devices, class_name)).size:
        return None
    card, total = devices.inventory.devices[rows[0]].device, 0
    for asked in (each.exactly for claim in claims for each in claim.spec.requests or ()):
        if asked and asked.device_class_name == class_name and not asked.admin_access:
            taken = dict(card.consumed(asked.amounts) or ())
            parts = (
                -(-WHOLE * taken.get(x.name, x.total) // (x.total or 1)) for x in card.capacity
            )
            total += max(parts, default=WHOLE) * count_of(asked)
    return total


class SharedCards(NamedTuple):
    """Of one class: for each card, the row of its node and what is free of it."""

    homes: Ints
    free: Ints
    node_count: int

    @classmethod
    def of(cls, devices: Devices, class_name: str) -> "SharedCards | None":
        if not _shareable(devices, class_name).size:
            return None
        inventory, now = devices.inventory, devices.usage.now
        rows = np.flatnonzero(devices.members(class_name) & inventory.devices.all().flags(is_local))
        rows = rows[inventory.homes(rows) >= 0]
        free = (now.free[rows].clip(0) * ~now.taken[rows] * WHOLE + 1e-6).astype(np.int64)
        return cls(inventory.homes(rows), free, len(devices.cluster.nodes.items))

    def per_node(self, amounts: Ints | Floats) -> Floats:
        return np.bincount(self.homes, amounts, self.node_count).astype(np.float64)

    def after(self, share: int) -> "SharedCards":
        """With that taken on every node: whole cards, and the rest of the fullest that fits."""
        free, (whole, part) = self.free.copy(), divmod(share, WHOLE)
        for count, amount in ((whole, WHOLE), (bool(part), part)):
            fitting = np.flatnonzero(free >= amount) if count else np.zeros(0, np.int64)
            fitting = fitting[np.lexsort((free[fitting], self.homes[fitting]))]
            homes = self.homes[fitting]
            free[fitting[np.arange(len(homes)) - homes.searchsorted(homes) < count]] -= amount
        return self._replace(free=free)

    def stranded(self, stranding: Stranding, cpu: Ints, memory: Ints) -> Floats:
        """For all nodes. A pod can use all whole cards of a node, but only one that is begun."""
        whole = self.free == WHOLE
        together = self.per_node(self.free * whole).astype(np.int64)
        homes, free = self.homes[~whole], self.free[~whole]
        begun = np.bincount(
            homes, stranding(homes, free, cpu[homes], memory[homes]), self.node_count
        )
        found: Floats = stranding(np.arange(self.node_count), together, cpu, memory) + begun
        return found
