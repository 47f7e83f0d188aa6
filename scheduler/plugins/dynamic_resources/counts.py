"""Devices in round numbers, by their class alone. No selector of a request is looked at."""

from collections import Counter

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.dynamic_resources.allocator import Devices
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.inventory import is_local
from scheduler.plugins.dynamic_resources.verdicts import SelectorResult


def claims_of(cluster: Cluster, pod: Pod) -> list[ResourceClaim]:
    every = cluster.objects(RESOURCE_CLAIMS)
    keys = dict.fromkeys(f"{pod.namespace}/{each.name}" for each in pod.resource_claims)
    return [claim for key in keys if (claim := every.get(key))]


def devices_asked(claims: list[ResourceClaim]) -> Counter[str]:
    """The least that they take of each class."""
    asked = Counter[str]()
    for request in (each.exactly for claim in claims for each in claim.spec.requests or ()):
        if request and not request.admin_access:
            asked[request.device_class_name] += max(1, request.count)
    return asked


class DeviceCounts:
    def __init__(self, devices: Devices) -> None:
        self._devices, self._cluster = devices, devices.cluster
        self._stamp: object = None
        self._known: dict[tuple[str, bool], tuple[Ints, Ints]] = {}

    def of(self, class_name: str, *, shared: bool = True) -> tuple[Ints, Ints]:
        """For each node, at most how many it can reach: those that are free, and all.

        The `shared` ones, which several nodes reach, count for each.
        """
        cluster, inventory = self._cluster, self._devices.inventory
        inventory.refresh()
        claims, classes = cluster.store.table(RESOURCE_CLAIMS), cluster.store.table(DEVICE_CLASSES)
        stamp = cluster.nodes.version, inventory.devices.version, claims.version, classes.version
        if stamp != self._stamp:
            self._stamp, self._known = stamp, {}
        if (key := (class_name, shared)) not in self._known:
            rows = self._rows(class_name)
            rows = rows if shared else rows[inventory.devices.all().flags(is_local)[rows]]
            free, every = map(inventory.per_node, (rows[~inventory.taken[rows]], rows))
            self._known[key] = free.astype(np.int64), every.astype(np.int64)
        return self._known[key]

    def _rows(self, class_name: str) -> Ints:
        """Those that there was no time to judge count as members."""
        devices, device_class = self._devices, self._cluster.objects(DEVICE_CLASSES).get(class_name)
        members, budget = devices.inventory.devices.all().occupied(), devices.budget()
        if device_class is None:
            return np.zeros(0, np.int64)
        for selector in device_class.selectors:
            try:
                if verdicts := devices.verdicts.get(selector.cel.expression, budget):
                    members = members & (
                        verdicts.by_row(members, budget) != SelectorResult.NO.value
                    )
            except SelectorError:
                continue
        return np.flatnonzero(members)
