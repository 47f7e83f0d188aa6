"""How many of a gang's members each domain has room for, as its owner is told."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from scheduler.cluster.table import Floats
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import ReservationFilter, UnschedulableError
from scheduler.framework.unit import Unit
from scheduler.plugins.topology.capacity import Alike, DomainCapacity, shapes_of
from scheduler.plugins.topology.wish import wish_of


class DomainRoom(NamedTuple):
    label: str
    # With the names of the wider domains before it.
    name: str
    members: int
    needed: int


@contextmanager
def without_own_nominees(unit: Unit) -> Iterator[None]:
    """Its members would otherwise count as being in each other's way."""
    cluster = unit.profile.cluster
    with cluster.journal.trial():
        for pod in unit.pods:
            if pod.uid in cluster.nominees:
                cluster.put_nominee(pod.uid, None)
        yield


def _unpromised(unit: Unit, shapes: list[Alike], capacity: DomainCapacity) -> Floats:
    """By domain, the room that is not kept for others. Other filters may depend on its members."""
    cluster, slots = unit.profile.cluster, []
    if not (cluster.reservations or cluster.nominees):
        return capacity.room()
    with suppress(UnschedulableError), without_own_nominees(unit):
        for place, alike in enumerate(shapes):
            filtering, nodes = Filtering(unit.profile, alike.pod), View(cluster)
            slots.append(capacity.slots(filtering.with_nominees(nodes))[place])
            for plugin, check in filtering.checks.items():
                for failure in check(nodes) if isinstance(plugin, ReservationFilter) else ():
                    slots[place] = slots[place] * ~failure.nodes
        return capacity.room_in(slots)
    return capacity.room()


def rooms(unit: Unit, *, preferred: bool = False) -> Iterator[DomainRoom]:
    """At the required level, or else perhaps at the preferred one. The roomiest come first."""
    wish, part = wish_of(unit) or (None, unit)
    if not (wish and (wish.confined_by or preferred) and (shapes := shapes_of(part))):
        return
    levels = wish.confined_by or wish.levels[: (wish.preferred or 0) + 1]
    capacity, tree = DomainCapacity(part, shapes, levels), wish.tree(unit.profile.cluster)
    room = _unpromised(unit, shapes, capacity)
    domains, rows = np.unique(capacity.domains, return_index=True)
    for place in np.argsort(-room[domains], kind="stable").tolist():
        if domain := domains[place]:
            name = tree.name(len(levels) - 1, rows[place])
            yield DomainRoom(levels[-1], name, int(room[domain]), part.minimum)
