"""Offers a gang one domain after the other: to evict in, or if its members cannot be counted."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.cluster.table import Mask
from scheduler.framework.plan import Plan
from scheduler.framework.points import NodeSet
from scheduler.framework.unit import Unit
from scheduler.plugins.topology.affinity import required_terms, sharing_a_domain
from scheduler.plugins.topology.capacity import DomainCapacity, shapes_of, victims_for
from scheduler.plugins.topology.tree import domains_of
from scheduler.plugins.topology.wish import placed_members, wish_of

# So many domains are tried or, for a small unit, as many as cost so many placements.
_MOST_DOMAINS, _MOST_PLACEMENTS = 16, 128
# The victims in at least so many are found, and compared.
_COMPARED = 3


def most_domains(members: int) -> int:
    return max(_MOST_DOMAINS, _MOST_PLACEMENTS // members)


def _compared(unit: Unit) -> int:
    return _COMPARED if unit.weighs_alternatives else 1


class _Search(NamedTuple):
    unit: Unit
    # The members that are to share a domain, at the last of these levels.
    part: Unit
    levels: tuple[str, ...]
    tried: Sequence[Plan]
    evicts_at: float | None

    def _picked(self, node_set: NodeSet) -> Mask:
        """The domain that the last trial tried or, if it placed nobody there, all of the set."""
        cluster = self.unit.profile.cluster
        domains = cluster.nodes.derived(domains_of, self.levels)
        first = next((x for x in self.tried[-1].assignments if x.uid in node_set.members), None)
        return domains == domains[cluster.row_of(first)] if first else node_set.nodes

    def sufficient(self, *, forced: bool) -> Iterator[NodeSet]:
        """The soonest first. The first member picks one by its scores, and the others follow it.

        A unit that evicts is given them one by one, by a guess at what their victims cost.
        """
        unit, part, levels, _, evicts_at = self
        if not (part.minimum > 0 and (alike := shapes_of(part))):
            return
        count, members = DomainCapacity(part, alike, levels), {pod.uid for pod in part.pods}
        left, victims = (
            np.ones(len(count.domains), np.bool_),
            None if evicts_at is None else victims_for(unit),
        )
        now = evicts_at or unit.profile.cluster.now()
        times = [now, *np.unique(victims.evictable_from.clip(now)).tolist()] if victims else [now]

        def usable(time: float) -> Mask:
            return left & count.sufficient(victims.until(time) if victims else None)

        for turn in range(most_domains(unit.minimum)):
            times = times[bisect_left(times, True, key=lambda time: bool(usable(time).any())) :]
            if not times:
                break
            nodes = usable(times[0])
            if victims:
                nodes = count.cheapest(nodes, victims.until(times[0]), times[0])
            compared = bool(victims) and turn < max(_compared(unit), _MOST_DOMAINS // unit.minimum)
            yield (node_set := NodeSet(nodes, members, times[0] if forced else now, compared))
            left &= ~self._picked(node_set)

    def everywhere(self) -> NodeSet:
        cluster, members = self.unit.profile.cluster, {pod.uid for pod in self.unit.pods}
        return NodeSet(np.ones(len(cluster.nodes.items), np.bool_), members, cluster.now())

    def uncounted(self) -> Iterator[NodeSet]:
        node_set = self.everywhere()
        for _ in range(_MOST_DOMAINS):
            yield node_set
            node_set = node_set._replace(nodes=node_set.nodes & ~self._picked(node_set))
            if not node_set.nodes.any():
                return


def node_sets(unit: Unit, tried: Sequence[Plan], evicts_at: float | None) -> Iterator[NodeSet]:
    wish, part = wish_of(unit) or (None, unit)
    if wish and any(placed_members(unit.profile.cluster, wish, unit.pods[0])):
        # They have chosen the domain.
        return
    if wish and wish.confined_by:
        search, shapes = _Search(unit, part, wish.confined_by, tried, evicts_at), shapes_of(part)
        if not (shapes and part.minimum > 0):
            yield from search.uncounted()
        elif evicts_at is not None or len(shapes) > 1:
            yield from search.sufficient(forced=True)
        return
    kinds = {pod.spec: pod for pod in unit.pods}.values()
    if term := next((x for pod in kinds for x in required_terms(unit, pod, anti=False)), None):
        # Unless all must share one domain, the counts are only a guess.
        levels = (term.spec.topology_key,)
        search = _Search(unit, sharing_a_domain(unit, term), levels, tried, evicts_at)
        yield from search.sufficient(forced=False)
        yield from search.uncounted()
    elif wish and wish.preferred is not None and evicts_at is not None:
        search = _Search(unit, part, wish.levels[: wish.preferred + 1], tried, evicts_at)
        yield from islice(search.sufficient(forced=False), _compared(unit))
        # A preference never evicts more than no preference would.
        yield search.everywhere()._replace(may_be_cheaper=True)
