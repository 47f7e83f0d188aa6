"""Finds a volume for each claim that waits for its pod, on all nodes at once."""

from collections.abc import Sequence

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints
from scheduler.objects.storage import CAPACITIES, CSI_DRIVERS, Capacity, StorageClass
from scheduler.objects.volumes import VOLUMES, Demand, Volume, VolumeClaim
from scheduler.plugins.volumes.reach import NONE, within_reach


def _offer(volume: Volume) -> Demand:
    return volume.offer


def _size(volume: Volume) -> int:
    return volume.offer.size


def _unclaimed(volume: Volume) -> bool:
    return volume.available and not (volume.claim_ref or volume.deleting)


def _claim_hash(volume: Volume) -> int:
    return hash(volume.claim_ref and volume.claim_ref.key)


def _suits(offer: Demand, demand: Demand) -> bool:
    return offer.size >= demand.size and all(
        getattr(offer, name) == getattr(demand, name)
        for name in ("class_name", "volume_mode", "attributes_class")
    )


def choosing(cluster: Cluster, claims: Sequence[VolumeClaim]) -> int:
    """How many of the claims have free volumes of their class to choose from."""
    volumes = cluster.store.table(VOLUMES).all()
    classes = {each.offer.class_name for each in volumes.only(volumes.flags(_unclaimed))}
    return sum(claim.demand.class_name in classes for claim in claims)


def match(cluster: Cluster, claims: Sequence[VolumeClaim]) -> list[Ints]:
    """For each claim in turn, the row of the smallest volume that is left on each node, or NONE."""
    volumes, nodes = cluster.store.table(VOLUMES).all(), cluster.nodes.all()
    chosen: list[Ints] = []
    for claim in claims:
        demand, best = claim.demand, np.full(nodes.size, NONE)
        for volume in volumes.only(volumes.ints(_claim_hash) == hash(claim.key)):
            kept = volume.claim_ref and volume.claim_ref.names(claim)
            if kept and not volume.deleting and _suits(volume.offer, demand):
                best[columns.allowed_by(nodes, volume.nodes)] = volumes.table.row(volume.name)
                break
        else:
            if (free := volumes.only(volumes.flags(_unclaimed))).size:
                suiting = free.values(_offer).where(
                    lambda offer, asked=demand: (  # type: ignore[misc]
                        _suits(offer, asked) and offer.access_modes >= asked.access_modes
                    )
                )
                free = free.only(suiting & columns.selected(free, demand.selector))
                free = free.only(np.argsort(free.ints(_size), kind="stable"))
                # NONE indexes the last, which is larger than any.
                sizes = np.append(volumes.ints(_size), 2**62)
                taken = [earlier for earlier in chosen if earlier.max(initial=NONE) != NONE]
                for rows in within_reach(free, nodes, len(taken) + 1):
                    better = sizes[rows] < sizes[best]
                    for earlier in taken:
                        better &= rows != earlier
                    best = np.where(better, rows, best)
        chosen.append(best)
    return chosen


def _class_name(capacity: Capacity) -> str:
    return capacity.class_name


def _largest(capacity: Capacity) -> int:
    return capacity.size


def _total(capacity: Capacity) -> int:
    return capacity.total


def free_storage(cluster: Cluster, storage_class: StorageClass, size: int) -> Ints | None:
    """For each node what is free, or NONE if no such volume can be made. None if nobody says."""
    driver = cluster.objects(CSI_DRIVERS).get(storage_class.provisioner)
    if not (driver and driver.storage_capacity):
        return None
    every, nodes = cluster.store.table(CAPACITIES).all(), cluster.nodes.all()
    enough = every.values(_class_name).among([storage_class.name]) & (every.ints(_largest) >= size)
    usable, totals = every.only(enough), np.append(every.ints(_total), NONE)
    found = np.full(nodes.size, NONE)
    for rows in within_reach(usable.only(np.argsort(-usable.ints(_total))), nodes, 1):
        found = np.maximum(found, totals[rows])
    return found


def sizes_of(cluster: Cluster, rows: Ints) -> Ints:
    """Of the volumes that `match` has found, or 0."""
    return np.append(cluster.store.table(VOLUMES).all().ints(_size), 0)[rows]
