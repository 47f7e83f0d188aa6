"""Finding a pod's PersistentVolumeClaims."""

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ObjectEvent
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows
from scheduler.framework.points import Plugin, UnschedulableError
from scheduler.objects.pod import Pod, PodVolume
from scheduler.objects.storage import STORAGE_CLASSES, StorageClass
from scheduler.objects.volumes import VOLUME_CLAIMS, VolumeClaim

_FEW_KEYS = 32


def claim_of(plugin: Plugin, volume: PodVolume) -> VolumeClaim:
    if claim := plugin.cluster.objects(VOLUME_CLAIMS).get(volume.claim):
        return claim
    what = f'persistentvolumeclaim "{volume.claim.partition("/")[2]}"'
    if volume.template:
        message = f"waiting for ephemeral volume controller to create the {what}"
        raise UnschedulableError(plugin, message, transient=True)
    raise UnschedulableError(plugin, f"{what} not found")


def class_of(cluster: Cluster, claim: VolumeClaim) -> StorageClass | None:
    return cluster.objects(STORAGE_CLASSES).get(claim.demand.class_name or "")


def waits_for_pod(cluster: Cluster, claim: VolumeClaim) -> bool:
    found = class_of(cluster, claim)
    return found is not None and found.waits_for_pod


def _keys(pod: Pod) -> list[str]:
    return [volume.claim for volume in pod.volumes if volume.claim]


def mounting(pods: Rows[Pod], key: str) -> Mask:
    """Perhaps a few more."""
    return columns.listing(pods, _keys, key)


def mounting_any(keys: set[str], pods: Rows[Pod]) -> Mask:
    found: Mask = pods.flags(columns.mounts).copy()
    if len(keys) <= _FEW_KEYS:
        found &= np.logical_or.reduce([mounting(pods, key) for key in keys])
    found[found] = [not keys.isdisjoint(_keys(pod)) for pod in pods.only(found)]
    return found


def concerned(event: ObjectEvent[VolumeClaim], pending: Rows[Pod]) -> Mask:
    """The pods whose claim it is that has changed."""
    return mounting(pending, event.latest.key)
