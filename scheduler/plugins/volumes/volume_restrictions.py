from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import Counted, View
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Remedy
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.volume_sources import Disk
from scheduler.objects.volumes import VOLUME_CLAIMS
from scheduler.plugins.volumes.claims import claim_of, concerned, mounting_any

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already "
    "in-use by another pod"
)


def _disks(pod: Pod) -> tuple[Disk, ...]:
    return tuple(disk for volume in pod.volumes for disk in volume.disks)


def _clashing(wanted: tuple[Disk, ...], pods: Rows[Pod]) -> Mask:
    writers = [Disk(each.name) for each in wanted]
    readers = [Disk(each.name, read_only=True) for each in wanted if not each.read_only]
    return pods.having(_disks, {*writers, *readers})


class VolumeRestrictions(Filter):
    """Keeps apart the pods that cannot share a disk, or a claim that is for one pod only."""

    points = ("preFilter", "filter")
    reads = (VOLUME_CLAIMS,)
    node_local = False

    def filter(self, pod: Pod) -> NodeFilter | None:
        if not pod.volumes:
            return None
        cluster, disks = self.cluster, _disks(pod)
        named = [claim_of(self, each) for each in pod.volumes if each.claim and not each.template]
        exclusive = {x.key for x in named if "ReadWriteOncePod" in x.demand.access_modes}
        if not (disks or exclusive):
            return None
        every = (user for key in exclusive for user in cluster.users.get(key, {}).values())
        users = {user.uid: user for user in every if cluster.node(user.node_name)}
        clashing = Counted(cluster, partial(_clashing, disks)) if disks else None
        rows = clashing.rows if clashing else np.zeros(0, np.int64)
        standing = np.bincount(rows, minlength=len(cluster.nodes.items))

        def in_use(node: Node) -> Remedy:
            who = ", ".join(sorted(user.key for user in users.values())) or "a nominated pod"
            return Remedy(who, f"{who} to end")

        def check(nodes: View) -> Iterator[FilterFailure]:
            taken = np.zeros(nodes.size, np.bool_)
            if clashing:
                taken = standing[nodes.index] + nodes.change(clashing) > 0
                remedy = Remedy("", "the pod that has the same disk to leave")
                yield FilterFailure(
                    "node(s) had no available disk", taken, remedy=lambda node: remedy
                )
            if exclusive:
                used = len(users) + nodes.change(partial(mounting_any, exclusive)) > 0
                yield FilterFailure(_IN_USE, ~taken & used, remedy=in_use)

        return check

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        match event:
            case PodEvent(old, None) | NominationEvent(old, None) if old and old.volumes:
                keys = {volume.claim for volume in old.volumes}
                return _clashing(_disks(old), pending) | mounting_any(keys, pending)
        claim = event.of(VOLUME_CLAIMS)
        return concerned(claim, pending) if claim else False
