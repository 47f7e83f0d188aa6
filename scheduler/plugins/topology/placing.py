"""Chooses a node for each member by counting: the tightest domain, and the fewest within it.

The counts are estimates, which a trial confirms.
"""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import NodeSet, UnschedulableError
from scheduler.framework.scoring import preferences
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.capacity import Alike, DomainCapacity, shapes_of
from scheduler.plugins.topology.domains import most_domains
from scheduler.plugins.topology.ranks import rank
from scheduler.plugins.topology.wish import Wish, placed_members, wish_of
from scheduler.preemption.cost import share_of

# Of the members' own scores, so many of the best are tried before all nodes.
_PREFERENCES = 2


def _dominant(unit: Unit, shapes: list[Alike] | None) -> Alike:
    """Members that are too many kinds to count are all taken for the largest."""
    cluster = unit.profile.cluster
    if shapes is None:
        return Alike(max(unit.pods, key=lambda x: share_of(cluster, x)), list(unit.pods), ())
    if len(shapes) == 1:
        return shapes[0]
    return max(
        shapes,
        key=lambda x: (bool(x.pod.resource_claims), len(x.members) * share_of(cluster, x.pod)),
    )


class _Placement:
    """Making one may raise UnschedulableError."""

    def __init__(self, unit: Unit, wish: Wish, part: Unit) -> None:
        self._wish, self._part, self._shapes = wish, part, shapes_of(part)
        self._cluster = cluster = unit.profile.cluster
        self._tree, self._members = wish.tree(cluster), {pod.uid for pod in part.pods}
        self._alike = _dominant(part, self._shapes)
        self._ranked = sorted(self._alike.members, key=rank)
        self._near = self._per_node(placed_members(cluster, wish, self._ranked[0]))
        self._nominated = self._per_node(
            filter(None, (cluster.nominees.get(x.uid) for x in self._ranked))
        )
        with cluster.journal.trial():
            for pod in unit.pods:
                if pod.uid in cluster.nominees:
                    cluster.put_nominee(pod.uid, None)
            self._slots, self._reachable = self._count(unit, self._alike.pod)

    def _per_node(self, pods: Iterator[Pod]) -> Ints:
        rows = np.fromiter(map(self._cluster.row_of, pods), np.int64)
        return np.bincount(rows, minlength=len(self._cluster.nodes.items))

    def _count(self, unit: Unit, pod: Pod) -> tuple[Ints, Mask]:
        """Each node's slots, and the nodes that will do for this one member."""
        nodes, extra = View(self._cluster), unit.extra_filter
        filtering = Filtering(unit.profile, pod, extra=extra)
        usable = feasible = filtering.feasible(nodes)
        if len({each.volumes for each in self._ranked}) > 1 and not all(
            x.template for x in pod.volumes
        ):
            # Where its own volumes are says nothing of the others'.
            usable = Filtering(unit.profile, replace(pod, volumes=()), extra=extra).feasible(nodes)
        slots = DomainCapacity(self._part, [self._alike], ()).slots(filtering.with_nominees(nodes))[
            0
        ]
        return slots * usable, feasible

    def _liked(self) -> Iterator[Ints]:
        """The slots on the nodes that the members like best, then on more and more."""
        nodes = View(self._cluster).only(self._slots > 0)
        scores = np.zeros(len(self._slots), np.int64)
        scores[nodes.index] = preferences(self._part.profile, self._alike.pod, nodes)
        for least in np.unique(scores[nodes.index])[:0:-1][:_PREFERENCES]:
            yield self._slots * (scores >= least)
        yield self._slots

    def _domains(self, depth: int, slots: Ints, members: int) -> Iterator[Mask]:
        """Those at a depth that have so many slots, the tightest first. Depth -1 is the cluster."""
        levels = self._wish.levels[: depth + 1]
        domains = self._tree.domains[depth] if levels else np.ones(len(slots), np.int64)
        room = np.bincount(domains, slots)
        enough = (room >= members) & (np.bincount(domains, self._reachable) > 0)
        if self._near.any():
            near = np.bincount(domains, self._near)
            enough &= near == near.max()
        if self._shapes and len(self._shapes) > 1:
            enough &= (
                np.bincount(domains, DomainCapacity(self._part, self._shapes, levels).sufficient())
                > 0
            )
        # Of equals, the one in the fullest parent, which keeps the others whole.
        parents = np.zeros(len(room))
        if depth > 0:
            parents[domains] = np.bincount(above := self._tree.domains[depth - 1], slots)[above]
        order = np.lexsort((parents, room))
        return (domains == each for each in order[enough[order]])

    def _node_set(self, nodes: Mask, slots: Ints, members: int) -> NodeSet:
        rows = self._tree.share_out(slots * nodes, members, self._near)
        chosen = {
            x.uid: self._cluster.nodes[row].name for x, row in zip(self._ranked, rows, strict=False)
        }
        return NodeSet(nodes, self._members, self._cluster.now(), chosen=chosen)

    def node_sets(self) -> Iterator[NodeSet]:
        wish, every = self._wish, len(self._ranked)
        least = max(1, every - (len(self._part.pods) - self._part.minimum))
        if (nominated := int(self._nominated.sum())) >= least:
            # Victims have gone for these very nodes.
            nodes = np.ones(len(self._slots), np.bool_)
            yield (ranked := self._node_set(nodes, self._nominated, nominated))
            yield ranked._replace(chosen={})
        if not self._slots.any():
            return
        widest = -1 if wish.required is None else wish.required
        narrowest, liked = widest if wish.preferred is None else wish.preferred, list(self._liked())
        for members, depth in product(
            dict.fromkeys((every, least)), range(narrowest, widest - 1, -1)
        ):
            found = (
                self._node_set(nodes, slots, members)
                for slots in liked
                for nodes in self._domains(depth, slots, members)
            )
            yield from islice(found, most_domains(members))


def node_sets(unit: Unit) -> Iterator[NodeSet]:
    if found := wish_of(unit):
        try:
            placement = _Placement(unit, *found)
        except UnschedulableError:
            return
        yield from placement.node_sets()
