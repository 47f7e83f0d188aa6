"""Devices in round numbers, as resources of nodes and pods. Selectors of requests do not count.

So holds, backfill, the cost of an eviction and the queue's hints treat devices as they treat any
resource. The numbers may show room that is not there, but never hide any. The allocator has the
last word.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.journal import Journaled
from scheduler.cluster.state import Load
from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.devices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import SATURATED
from scheduler.objects.requests import DEVICES, is_device_count
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.extended import IMPLICIT, backed, by_resource
from scheduler.plugins.dynamic_resources.inventory import is_local, is_plain, is_shareable
from scheduler.plugins.dynamic_resources.pod_claims import claims_of, devices_asked

# A device that can be shared counts as so many, which is more than a node has pods.
_SHARES = 1000


def _counted(node: Node, resource: str) -> bool:
    return resource in node.counted


def _any_will_do(claim: ResourceClaim) -> bool:
    requests = (each.exactly for each in claim.spec.requests or ())
    return not claim.spec.constraints and all(
        x and x.allocation_mode != "All" and not (x.selectors or x.amounts) for x in requests
    )


class DeviceCounts(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self.devices = handle.observer(Devices)
        # By a resource that pods have asked for, its class. The others are not worth counting.
        self._asked = Journaled[str, str](self.cluster.journal)
        self._counted_at: object = None

    @property
    def _classes(self) -> dict[str, str]:
        """By each resource that nodes are given."""
        return self.cluster.store.derived(DEVICE_CLASSES, by_resource) | dict(self._asked)

    def amend_pod(self, pod: Pod) -> Pod:
        for resource, name in backed(self.cluster, pod).items() if pod.spec.extended else ():
            if resource.startswith(IMPLICIT):
                self._asked[resource] = name
        if not pod.resource_claims:
            return pod
        # Whose a shared claim's devices are, no number can say.
        own = devices_asked(x for x in claims_of(self.cluster, pod) if x.owner == pod.uid)
        counts = {name + DEVICES: count for name, count in own.items()}
        if counts.items() <= pod.requests.amounts.items():
            return pod
        for name in own.keys() & self.cluster.objects(DEVICE_CLASSES).keys():
            self._asked[name + DEVICES] = name
        return replace(pod, requests=replace(pod.requests, amounts=pod.requests.amounts | counts))

    def amend_node(self, node: Node) -> Node:
        old = self.cluster.node(node.name)
        if not (node.counted or (old and old.counted)):
            return node
        return _with_counts(node, {x: old.allocatable[x] for x in old.counted} if old else {})

    def object_observed(self, event: ClusterEvent) -> None:
        if (claim := event.of(RESOURCE_CLAIMS)) and not claim.old and claim.latest.owner:
            self.handle.amend_again(claim.latest.owner)
        elif (change := event.of(DEVICE_CLASSES)) and not (change.old and change.new):
            classes = self.cluster.objects(DEVICE_CLASSES)
            waiting = (x for each in self.handle.queued.values() for x in each.pod.requests.amounts)
            for resource in {*self._asked, *waiting, *self.cluster.pods.all().keys(columns.asked)}:
                name = resource.removesuffix(DEVICES).removeprefix(IMPLICIT)
                if name in classes and name != resource:
                    self._asked[resource] = name
                else:
                    self._asked.pop(resource, None)

    def _stamp(self) -> object:
        cluster, table = self.cluster, self.cluster.store.table
        if not (cluster.objects(DEVICE_CLASSES) and self._classes):
            return None
        versions = table(RESOURCE_SLICES).version, table(DEVICE_CLASSES).version
        return cluster.nodes.version, *versions, len(self._asked)

    @property
    def busy(self) -> bool:
        return self._stamp() != self._counted_at

    def before_preview(self) -> None:
        if self.busy:
            self.step()

    def step(self) -> None:
        nodes, classes, counts = View(self.cluster), self._classes, {}
        changed = nodes.values(counted_on).where(lambda names: not classes.keys() >= {*names})
        for resource, name in classes.items():
            own = nodes.flags(_counted, resource)
            given, was = ~own & (nodes.allocatable(resource) > 0), nodes.allocatable(resource) * own
            # A pod may still have a device that its driver has withdrawn.
            free, asked = self.free(name), nodes.loads.ints(_requested, resource)
            total = np.maximum(self._total(name), (free + asked) * (free > 0))
            counts[resource] = total = total.clip(max=SATURATED - 1) * ~given
            changed |= total != was
        for row in np.flatnonzero(changed & nodes.flags(columns.present)).tolist():
            node = self.cluster.nodes[row]
            own_counts = {name: int(each[row]) for name, each in counts.items() if each[row]}
            self.handle.cache.put(NODES, node.name, _with_counts(node, own_counts))
        self._counted_at = self._stamp()

    def _sum(self, devices: Mask) -> Ints:
        inventory, rows = self.devices.inventory, np.flatnonzero(devices)
        weights = np.where(inventory.devices.all().flags(is_shareable)[rows], _SHARES, 1)
        return inventory.per_node(rows, weights.astype(np.uint64)).astype(np.int64)

    def _total(self, class_name: str) -> Ints:
        return self._sum(self.devices.refreshed().members(class_name))

    def free(self, class_name: str, nodes: View | None = None) -> Ints:
        """For all nodes, at most how many each has free once the view's pods have gone."""
        devices = self.devices.refreshed()
        taken = devices.usage.without(nodes.going if nodes else ()).taken
        return self._sum(devices.members(class_name) & ~taken)

    def free_on(self, node: Node, class_name: str) -> int:
        devices = self.devices.refreshed()
        near = devices.inventory.near(self.cluster.nodes.row(node.name))
        free = (
            x for x in near if devices.members(class_name)[x] and not devices.usage.now.taken[x]
        )
        return sum(_SHARES if is_shareable(devices.inventory.devices[x]) else 1 for x in free)

    def own(self, class_name: str) -> tuple[Ints, Ints]:
        """For all nodes, those that no other reaches: how many are free, and how many there are."""
        devices = self.devices.refreshed()
        inventory = devices.inventory
        rows = np.flatnonzero(devices.members(class_name) & inventory.devices.all().flags(is_local))
        free, every = map(inventory.per_node, (rows[~devices.usage.now.taken[rows]], rows))
        return free.astype(np.int64), every.astype(np.int64)

    def concern(self, pod: Pod) -> bool:
        return bool(pod.resource_claims or backed(self.cluster, pod))

    def suffice(self, pods: Iterable[Pod], node: Node) -> bool:
        """Whether the numbers alone say rightly if these pods get their devices on the node."""
        devices, resources = self.devices.refreshed(), set[str]()
        for pod in pods:
            claims = claims_of(self.cluster, pod)
            if not all(each.owner == pod.uid and _any_will_do(each) for each in claims):
                return False
            amounts = pod.requests.amounts
            resources.update(x for x in amounts if is_device_count(x) or x in node.counted)
        row, classes, every = self.cluster.nodes.row(node.name), self._classes, devices.inventory
        near, seen = np.array(every.near(row), np.int64), set[int]()
        barred = devices.taints.barred((), devices.budget())
        for resource in resources:
            own = near[devices.members(classes.get(resource, ""))[near]]
            stocks = [every.devices[each] for each in own]
            free = np.count_nonzero(~devices.usage.now.taken[own])
            if (
                not all(is_plain(x) and is_local(x) and not x.device.unsupported for x in stocks)
                or barred is None
                or barred[own].any()
                or not seen.isdisjoint(own)
                or free != columns.free(self.cluster.loads[row], resource)
            ):
                return False
            seen.update(own)
        return True


def counted_on(node: Node) -> tuple[str, ...]:
    return node.counted


def _requested(load: Load, resource: str) -> int:
    return min(SATURATED, load.requested.get(resource, 0))


def _with_counts(node: Node, counts: dict[str, int]) -> Node:
    """What the kubelet offers goes first."""
    own = {name: amount for name, amount in node.allocatable.items() if name not in node.counted}
    counts = {name: amount for name, amount in counts.items() if not own.get(name)}
    return replace(node, allocatable=own | counts, counted=tuple(counts))
