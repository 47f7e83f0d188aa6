"""Chooses a node for each member by counting: the tightest domain, and the fewest within it.

The counts are estimates, which a trial confirms.
"""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.table import Floats, Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import NodeSet, UnschedulableError
from scheduler.framework.scoring import best_packed, preferences
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_extended
from scheduler.plugins.fragmentation.shapes import asks_for_gpus
from scheduler.plugins.topology.affinity import shuns_own_node
from scheduler.plugins.topology.capacity import Alike, DomainCapacity, shapes_of
from scheduler.plugins.topology.domains import most_domains
from scheduler.plugins.topology.ranks import rank
from scheduler.plugins.topology.room import without_own_nominees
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


def _role(pod: Pod) -> object:
    gpus = {name: amount for name, amount in pod.requests.amounts.items() if is_extended(name)}
    return replace(pod.spec, images=()), gpus


def _with_peers(alike: Alike, shapes: list[Alike] | None) -> list[Pod]:
    """A master that takes a worker's GPUs takes a worker's slot, whatever its image or CPU."""
    if not (shapes and any(map(is_extended, alike.pod.requests.amounts))):
        return alike.members
    return [x for each in shapes if _role(each.pod) == _role(alike.pod) for x in each.members]


class _Placement:
    """Making one may raise UnschedulableError."""

    def __init__(self, unit: Unit, wish: Wish, part: Unit) -> None:
        self._wish, self._part, self._shapes = wish, part, shapes_of(part)
        self._cluster = cluster = unit.profile.cluster
        self._tree, self._members = wish.tree(cluster), {pod.uid for pod in part.pods}
        self._alike = _dominant(part, self._shapes)
        self._ranked = sorted(_with_peers(self._alike, self._shapes), key=rank)
        self._near = self._per_node(placed_members(cluster, wish, self._ranked[0]))
        self._nominated = self._per_node(
            filter(None, (cluster.nominees.get(x.uid) for x in self._ranked))
        )
        with without_own_nominees(unit):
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
        capacity = DomainCapacity(self._part, [self._alike], ())
        (slots,) = capacity.slots(filtering.with_nominees(nodes))
        return slots * usable, feasible

    def _liked(self) -> Iterator[Ints]:
        """The slots on the nodes that the members like best, then on more and more."""
        profile, pod = self._part.profile, self._alike.pod
        nodes = View(self._cluster).only(self._slots > 0)
        scores = np.zeros(len(self._slots), np.int64)
        scores[nodes.index] = 2 * preferences(profile, pod, nodes)
        if not asks_for_gpus(pod):
            # The tightest domain may be one whose GPUs it would strand.
            scores[nodes.index] += best_packed(profile, pod, nodes)
        for least in np.unique(scores[nodes.index])[:0:-1][:_PREFERENCES]:
            yield self._slots * (scores >= least)
        yield self._slots

    def _thinned(self, slots: Ints) -> Iterator[Ints]:
        """For members that would rather be apart, first one to a node, then two, four and so on."""
        most = min(int(slots.max()), len(self._ranked))
        if shuns_own_node(self._part, self._alike.pod):
            for power in range((most - 1).bit_length()):
                yield slots.clip(max=2**power)
        yield slots

    def _room(self, depth: int, slots: Ints) -> tuple[Ints, Floats]:
        """Each node's domain, and each domain's slots. Depth -1 is the cluster."""
        domains = self._tree.domains[depth] if depth >= 0 else np.ones(len(slots), np.int64)
        return domains, np.bincount(domains, slots).astype(np.float64)

    def _domains(self, depth: int, slots: Ints, members: int) -> Iterator[Mask]:
        """Those at a depth that have so many slots, the tightest first."""
        levels, (domains, room) = self._wish.levels[: depth + 1], self._room(depth, slots)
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
        # Once several have failed, the count is too high, and the roomiest is the best hope.
        tight, rest = np.split(order[enough[order]], [most_domains(members) // 2])
        return (domains == each for each in np.append(tight, rest[::-1]))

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
        narrowest = widest if wish.preferred is None else wish.preferred
        liked = [thin for slots in self._liked() for thin in self._thinned(slots)]
        # Members beyond the minimum must follow later, so room for as many as can be comes first.
        most = int(np.clip(self._room(widest, self._slots)[1].max(), least, every))
        for members, depth in product(
            dict.fromkeys((most, least)), range(narrowest, widest - 1, -1)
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
