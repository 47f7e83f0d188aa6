from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent
from scheduler.cluster.state import Load
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.handle import Handle
from scheduler.framework.points import Args, Filter, FilterFailure, NodeFilter, Remedy
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, PodVolume
from scheduler.objects.storage import (
    ATTACHMENTS,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CLASSES,
    Attachment,
)
from scheduler.objects.volume_sources import VolumeHandle
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES
from scheduler.plugins.volumes.claims import class_of, concerned, mounting_any

T = TypeVar("T")

_UNLIMITED = 2**31


class NodeVolumeLimits(Filter):
    """A node attaches only so many of a driver's volumes.

    How many more it can take is a column of the loads. That depends on other objects too, so the
    rows that their changes concern are touched.
    """

    points = ("preFilter", "filter")
    reads = (VOLUME_CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES, ATTACHMENTS, CSI_DRIVERS)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._followers = {kind: self.cluster.store.follower(kind) for kind in self.reads}
        # By node.
        self._attachments: dict[str, list[Attachment]] = {}
        # By the volume's name: the nodes that it is attached to, and the keys of its claims.
        self._dependents: dict[str, list[str]] = {}

    def _handle(self, volume: PodVolume) -> VolumeHandle | None:
        objects = self.cluster.objects
        if not (claim := objects(VOLUME_CLAIMS).get(volume.claim)):
            return volume.handle
        if bound := objects(VOLUMES).get(claim.volume_name):
            return bound.handle
        found = class_of(self.cluster, claim)
        return (found.driver, claim.key) if found else None

    def _handles(self, pods: Iterable[Pod], driver: str) -> set[VolumeHandle]:
        every = (self._handle(volume) for pod in pods for volume in pod.volumes)
        return {handle for handle in every if handle and handle[0] == driver}

    def _spare(
        self, node_name: str, pods: Iterable[Pod], driver: str, wanted: set[VolumeHandle]
    ) -> int:
        """How many more the node could take after these. Never negative if none of them is new."""
        found = self.cluster.objects(CSI_NODES).get(node_name)
        if found is None or driver not in found.limits:
            return _UNLIMITED
        used = self._handles(pods, driver)
        new = wanted - used
        if wanted and not new:
            return 0
        for each in self._attachments.get(node_name, ()):
            volume = self.cluster.objects(VOLUMES).get(each.volume_name)
            if each.driver == driver and volume and volume.handle and not volume.in_tree:
                used.add((driver, volume.handle[1]))
        return found.limits[driver] - len(used) - len(new)

    def _room(self, load: Load, driver: str) -> int:
        return self._spare(load.name, load.pods.values(), driver, set())

    def _held(self, load: Load) -> set[VolumeHandle | None]:
        return {self._handle(volume) for pod in load.pods.values() for volume in pod.volumes}

    def _catch_up(self) -> None:
        cluster, followers = self.cluster, self._followers
        # Names of nodes, and keys of claims.
        touched = {each.name for each, _ in followers[CSI_NODES].changes()}
        for claim, sign in followers[VOLUME_CLAIMS].changes():
            touched.add(claim.key)
            _file(self._dependents, claim.volume_name, claim.key, sign)
        for each, sign in followers[ATTACHMENTS].changes():
            touched.add(each.node_name)
            _file(self._attachments, each.node_name, each, sign)
            _file(self._dependents, each.volume_name, each.node_name, sign)
        for volume, _ in followers[VOLUMES].changes():
            touched.update(self._dependents.get(volume.name, ()))
        if followers[STORAGE_CLASSES].changes():
            touched.update(cluster.users)
        users = (pod for key in touched for pod in cluster.users.get(key, {}).values())
        for name in {pod.node_name for pod in users} | touched:
            if load := cluster.loads.get(name):
                cluster.loads.put(name, load)

    def filter(self, pod: Pod) -> NodeFilter | None:
        known = self.cluster.objects(CSI_DRIVERS)
        if not pod.volumes or not (self.cluster.objects(CSI_NODES) or known):
            return None
        drivers = dict.fromkeys(handle[0] for handle in map(self._handle, pod.volumes) if handle)
        if not drivers:
            return None
        self._catch_up()
        wanted = {driver: self._handles([pod], driver) for driver in drivers}

        required = (x for x in drivers if x in known and known[x].prevent_pod_scheduling_if_missing)
        missing = list(map(self._missing, required))

        def check(nodes: View) -> Iterator[FilterFailure]:
            yield from FilterFailure.among(missing, nodes)
            for driver, handles in wanted.items():
                full = self._full(nodes, driver, handles)
                remedy = partial(self._remedy, driver, handles)
                yield FilterFailure("node(s) exceed max volume count", full, remedy=remedy)

        return check

    def _installed(self, load: Load, driver: str) -> bool:
        found = self.cluster.objects(CSI_NODES).get(load.name)
        return found is not None and driver in found.topology_keys

    def _missing(self, driver: str) -> FilterFailure:
        nodes = ~self.cluster.loads.all().flags(self._installed, driver)
        remedy = Remedy(driver, f"the driver {driver} in its CSINode")
        reason = f"{driver} CSI driver is not installed on the node"
        return FilterFailure(reason, nodes, True, remedy=lambda node: remedy)

    def _full(self, nodes: View, driver: str, wanted: set[VolumeHandle]) -> Mask:
        loads = nodes.loads
        room = loads.ints(self._room, driver)
        changes = nodes.supposed(columns.mounts)
        full = loads.occupied() & (room < len(wanted))
        # Only where pods come or go, or one has such a volume already, does it matter which.
        doubtful = loads.values(columns.name).among(changes) & (room < _UNLIMITED)
        if full.any():
            held = loads.only(full).objects(self._held)
            doubtful[full] |= np.array([not wanted.isdisjoint(each) for each in held])
        full[doubtful] = [
            self._spare(
                load.name,
                filter(None, (load.pods | changes.get(load.name, {})).values()),
                driver,
                wanted,
            )
            < 0
            for load in loads.only(doubtful)
        ]
        return full

    def _remedy(self, driver: str, wanted: set[VolumeHandle], node: Node) -> Remedy:
        over = max(1, -self._spare(node.name, self.cluster.pods_on(node.name), driver, wanted))
        return Remedy(driver, f"{over} fewer of the volumes of {driver}", over / (over + 1))

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, PodEvent | NominationEvent):
            if not event.new:
                return bool(event.latest.volumes) and pending.flags(columns.mounts)
            # One that comes may bring a volume that the two then share.
            keys = {volume.claim for volume in event.new.volumes} if not event.old else set()
            return bool(keys) and mounting_any(keys, pending)
        if claim := event.of(VOLUME_CLAIMS):
            lost = not claim.new and claim.latest.key in self.cluster.users
            return lost or concerned(claim, pending)
        if volume := event.of(VOLUMES):
            return volume.old is not None and volume.old.handle != (
                volume.new and volume.new.handle
            )
        if attachment := event.of(ATTACHMENTS):
            return attachment.old is not None
        return event.concerns(*self.reads)


def _file(index: dict[str, list[T]], key: str, value: T, sign: int) -> None:
    if not key:
        return
    if sign > 0:
        index.setdefault(key, []).append(value)
    else:
        index[key].remove(value)
        if not index[key]:
            del index[key]
