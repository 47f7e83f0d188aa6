"""How many of a gang's members each domain has room for, as its owner is told."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.framework.unit import Unit
from scheduler.plugins.topology.capacity import DomainCapacity, shapes_of
from scheduler.plugins.topology.wish import wish_of


class DomainRoom(NamedTuple):
    label: str
    # With the names of the wider domains before it.
    name: str
    members: int
    needed: int


def rooms(unit: Unit, *, preferred: bool = False) -> Iterator[DomainRoom]:
    """At the required level, or else perhaps at the preferred one. The roomiest come first."""
    wish, part = wish_of(unit) or (None, unit)
    if not (wish and (wish.confined_by or preferred) and (shapes := shapes_of(part))):
        return
    levels = wish.confined_by or wish.levels[: (wish.preferred or 0) + 1]
    capacity, tree = DomainCapacity(part, shapes, levels), wish.tree(unit.profile.cluster)
    room, (domains, rows) = capacity.room(), np.unique(capacity.domains, return_index=True)
    for place in np.argsort(-room[domains], kind="stable").tolist():
        if domain := domains[place]:
            name = tree.name(len(levels) - 1, rows[place])
            yield DomainRoom(levels[-1], name, int(room[domain]), part.minimum)
