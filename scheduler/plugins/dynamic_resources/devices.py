"""What is known of the cluster's devices. All profiles share it, from one pod to the next."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

import numpy as np

from scheduler.cluster.table import Mask, Rows
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.devices import DEVICE_CLASSES, qualified
from scheduler.objects.quantity import nanos
from scheduler.objects.resource_claims import DeviceId, DeviceResult
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.inventory import Inventory, Stock, is_local
from scheduler.plugins.dynamic_resources.taints import DeviceTaints
from scheduler.plugins.dynamic_resources.usage import ClaimUsage
from scheduler.plugins.dynamic_resources.verdicts import (
    ROW_COST,
    Budget,
    SelectorResult,
    VerdictCache,
)

# The work of one attempt. What it has found out is kept for the next.
BUDGET = 400_000
_MOST_FAILURES = 1024


def _any_networked(devices: Rows[Stock]) -> bool:
    return bool((devices.occupied() & ~devices.flags(is_local)).any())


class Devices(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        store = self.cluster.store
        self.inventory = Inventory(self.cluster)
        self.usage = ClaimUsage(self.cluster, self.inventory)
        self.verdicts = VerdictCache(store, self.inventory.devices)
        self.taints = DeviceTaints(store, self.inventory, self.verdicts)
        # By a pod's requests and a node's sum.
        self.answers: OrderedDict[tuple[int, int], int] = OrderedDict()
        # When each last failed its binding conditions.
        self.failed_at: OrderedDict[DeviceId, float] = OrderedDict()
        self._members: dict[str, Mask] = {}
        self._versions = -1, -1

    def refreshed(self) -> "Devices":
        self.usage.refresh()
        return self

    @property
    def networked(self) -> bool:
        """Whether any device can be reached from several nodes."""
        return self.inventory.devices.derived(_any_networked)

    def note_failure(self, devices: Iterable[DeviceId]) -> None:
        for device in devices:
            self.failed_at.pop(device, None)
            self.failed_at[device] = self.cluster.now()
            if len(self.failed_at) > _MOST_FAILURES:
                self.failed_at.popitem(last=False)

    def budget(self) -> Budget:
        """However many devices there are, it does for a new class and a new selector."""
        return Budget(max(BUDGET, BUDGET // 8 + 2 * ROW_COST * len(self.inventory.devices)))

    def members(self, class_name: str) -> Mask:
        """Those that there was no time to judge count as members."""
        devices, classes = self.inventory.devices, self.cluster.store.table(DEVICE_CLASSES)
        if self._versions != (devices.version, classes.version):
            self._versions, self._members = (devices.version, classes.version), {}
        if (found := classes.get(class_name)) is None:
            return np.zeros(len(devices.items), np.bool_)
        if class_name not in self._members:
            members, budget = devices.all().occupied().copy(), self.budget()
            for selector in found.selectors:
                try:
                    if verdicts := self.verdicts.get(selector.cel.expression, budget):
                        members &= verdicts.by_row(members, budget) != SelectorResult.NO.value
                except SelectorError:
                    continue
            self._members[class_name] = members
        return self._members[class_name]

    def can_share(self, device: DeviceId, shares: Iterable[DeviceResult]) -> bool:
        """Whether it has the capacity for all of them, as far as is known."""
        stock, used = self.refreshed().inventory.get(device), Counter[str]()
        for each in shares:
            used.update(
                {qualified(k, device[0]): nanos(v) for k, v in each.consumed_capacity.items()}
            )
        capacity = stock.device.capacity if stock else ()
        return all(used[qualified(each.name, device[0])] <= each.total for each in capacity)
