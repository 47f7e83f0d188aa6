from collections.abc import Iterator
from functools import partial

from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Remedy, UnschedulableError
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.storage import STORAGE_CLASSES
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES, Volume, VolumeClaim
from scheduler.plugins.volumes.claims import claim_of, concerned, waits_for_pod

# Each key, with the one that stands in for it on a node.
_KEYS = {
    f"{prefix}.kubernetes.io/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("failure-domain.beta", "topology")
    for name in ("zone", "region")
}


def _zoned(node: Node) -> bool:
    return not node.labels.keys().isdisjoint(_KEYS)


def _value(node: Node, key: str) -> str | None:
    return node.labels.get(key, node.labels.get(_KEYS[key]))


def _remedy(volume: Volume, key: str, node: Node) -> Remedy:
    where = f"{key} in ({volume.labels[key].replace('__', ',')})"
    return Remedy(f"PersistentVolume {volume.name} has {where}", f"to match {where}")


class VolumeZone(Filter):
    """For volumes that say where they are by labels, as they did before node affinity."""

    points = ("preFilter", "filter")
    reads = (VOLUME_CLAIMS, VOLUMES, STORAGE_CLASSES)

    def _volume(self, claim: VolumeClaim) -> Volume | None:
        if claim.volume_name:
            if volume := self.cluster.objects(VOLUMES).get(claim.volume_name):
                return volume
            raise UnschedulableError(self, f'persistentvolume "{claim.volume_name}" not found')
        if not waits_for_pod(self.cluster, claim):
            raise UnschedulableError(self, "PersistentVolume had no name")
        return None

    def filter(self, pod: Pod) -> NodeFilter | None:
        if not pod.volumes:
            return None
        named = (claim_of(self, each) for each in pod.volumes if each.claim and not each.template)
        limits = [
            (volume, key, zones)
            for volume in filter(None, map(self._volume, named))
            for key in _KEYS
            # A label with an empty part is ignored.
            if all(zones := volume.labels.get(key, "").split("__"))
        ]

        def check(nodes: View) -> Iterator[FilterFailure]:
            for volume, key, zones in limits:
                outside = nodes.flags(_zoned) & ~nodes.values(_value, key).among(zones)
                reason = "node(s) had no available volume zone"
                yield FilterFailure(reason, outside, True, remedy=partial(_remedy, volume, key))

        return check if limits else None

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if claim := event.of(VOLUME_CLAIMS):
            return concerned(claim, pending)
        if change := event if isinstance(event, NodeEvent) else event.of(VOLUMES):
            return bool(change.new and (not change.old or change.old.labels != change.new.labels))
        return event.concerns(STORAGE_CLASSES)
