"""Counts how many members each domain could take, which is far quicker than placing them.

The counts are upper bounds: they know resources, static filters and "one to a node", and no more.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.table import VACANT, Ints, Mask, Rows
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import View
from scheduler.framework.decision import Decision, Hold, Unschedulable
from scheduler.framework.plan import Plan
from scheduler.framework.points import NodeSet, UnschedulableError
from scheduler.framework.unit import Unit
from scheduler.objects.placement import Affinity
from scheduler.objects.pod import Pod
from scheduler.plugins.inter_pod_affinity.plugin import InterPodAffinity
from scheduler.plugins.inter_pod_affinity.terms import Term, owner, terms
from scheduler.plugins.node_resources.fit import NodeResourcesFit
from scheduler.plugins.preemption.plugin import Preemption
from scheduler.preemption.candidates import VictimCandidates, going
from scheduler.preemption.cost import NOBODY, work_lost

# A unit with more shapes than this is not counted.
_MOST_SHAPES = 16
# So many domains are tried or, for a small unit, as many as cost so many placements.
_MOST_DOMAINS, _MOST_PLACEMENTS = 16, 128
# The victims in at least so many are found, and compared.
_COMPARED = 3


class _Shape(NamedTuple):
    pod: Pod
    members: int
    # The topology keys on which its members repel each other.
    apart_by: tuple[str, ...]


def _required(unit: Unit, pod: Pod, *, anti: bool) -> list[Term]:
    enabled = any(isinstance(each, InterPodAffinity) for each in unit.profile.filters)
    every = terms(owner(pod)) if enabled else ()
    return [term for term in every if term.weight is None and term.anti is anti]


def _selects_all(unit: Unit, term: Term, pods: Sequence[Pod]) -> bool:
    return all(term.matches(unit.profile.cluster, pod) for pod in pods)


def _shapes(unit: Unit) -> list[_Shape] | None:
    alike: dict[object, list[Pod]] = {}
    for pod in unit.pods:
        asked = pod.namespace, pod.spec, tuple(pod.requests.amounts.items())
        alike.setdefault(asked, []).append(pod)
    if len(alike) > _MOST_SHAPES or any(pod.large for pod in unit.pods):
        return None
    found = []
    for pods in alike.values():
        apart = (x for x in _required(unit, pods[0], anti=True) if _selects_all(unit, x, pods))
        found.append(_Shape(pods[0], len(pods), tuple(x.spec.topology_key for x in apart)))
    return found


def _forced_key(unit: Unit, shapes: Sequence[_Shape]) -> str | None:
    """A topology key in one domain of which all members must be, if that is certain."""
    cluster, wishes = unit.profile.cluster, _required(unit, shapes[0].pod, anti=False)
    if not wishes or len({each.pod.spec.affinity.pod_affinity.required for each in shapes}) > 1:
        return None
    if not all(_selects_all(unit, term, unit.pods) for term in wishes):
        return None
    # Other pods that it selects could draw members to several domains.
    key, there = (
        wishes[0].spec.topology_key,
        cluster.rows_of(lambda x: wishes[0].matching(cluster, x)),
    )
    return key if len(np.unique(cluster.nodes.derived(Topology, key).domains[there])) < 2 else None


class _Count:
    """For one unit and one topology key. Without a key, all nodes are one domain."""

    def __init__(self, unit: Unit, shapes: Sequence[_Shape], key: str | None) -> None:
        self._unit, self._shapes, self._nodes = unit, shapes, View(unit.profile.cluster)
        nodes = unit.profile.cluster.nodes
        self.domains: Ints = np.ones(self._nodes.size, np.int64)
        if key is not None:
            self.domains = nodes.derived(Topology, key).domains.copy()
        fit = next((x for x in unit.profile.filters if isinstance(x, NodeResourcesFit)), None)
        self._needs = [list(fit.needs(each.pod)) if fit else [] for each in shapes]
        self._limits = [self._limit(each) for each in shapes]

    def _limit(self, alike: _Shape) -> Ints:
        """How many each node could take, whatever else is on it."""
        nodes = self._nodes
        limit: Ints = nodes.flags(columns.present) * alike.members
        try:
            checks = [each.filter(alike.pod) for each in self._unit.profile.filters if each.static]
        except UnschedulableError:
            return limit * 0
        for failure in (failure for check in checks if check for failure in check(nodes)):
            limit[failure.nodes] = 0
        for key in alike.apart_by:
            labelled = nodes.table.derived(Topology, key).labelled
            limit[labelled] = limit[labelled].clip(max=1)
        return limit

    def _copies(self, free: Callable[[str], Ints]) -> Iterator[Ints]:
        """For each shape, how many each node could take."""
        for needs, copies in zip(self._needs, self._limits, strict=True):
            for name, amount in needs:
                copies = np.minimum(copies, free(name) // amount) if amount else copies
            yield copies

    def _free(self, gone: Rows[Pod] | None) -> Callable[[str], Ints]:
        nodes = self._nodes if gone is None else self._nodes.without(gone)
        return cache(lambda name: nodes.free(name).clip(0))

    def cheapest(self, usable: Mask, victims: Rows[Pod], at: float) -> Mask:
        """The domain in which it has begun to evict, or else the one that looks cheapest."""
        cluster, profile = self._nodes.cluster, self._unit.profile
        nominees = filter(None, (cluster.nominees.get(pod.uid) for pod in self._unit.pods))
        if begun := [row for row in map(cluster.row_of, nominees) if usable[row]]:
            return self._domain_of(begun[0])
        importance = np.where(
            going(cluster, victims), NOBODY, profile.precedence.importance(victims)
        )
        levels = np.unique(np.append(importance, NOBODY)).tolist()

        def enough(level: int) -> Mask:
            return usable & self.sufficient(victims.only(importance <= level))

        level = levels[bisect_left(levels, True, key=lambda level: bool(enough(level).any()))]
        free, gone = victims.only(importance == NOBODY), victims.only(importance <= level)
        before, after = (np.sum(list(self._copies(self._free(x))), axis=0) for x in (free, gone))
        work = np.bincount(gone.ints(cluster.row_of), work_lost(cluster, gone, at), len(usable))
        # Each domain buys the places that it lacks, on its cheapest nodes.
        price = work / (after - before).clip(1)
        order = np.lexsort((price, self.domains))
        domains, places = self.domains[order], (after - before)[order]
        earlier = places.cumsum() - places
        earlier -= earlier[np.searchsorted(domains, domains)]
        lacking = self._unit.minimum - np.bincount(self.domains, before)
        bought = (lacking[domains] - earlier).clip(0, places)
        costs = np.bincount(domains, bought * (price[order] + 1e-9))[self.domains]
        return self._domain_of(int(np.where(enough(level), costs, math.inf).argmin()))

    def _domain_of(self, row: int) -> Mask:
        found: Mask = self.domains == self.domains[row]
        return found

    def sufficient(self, gone: Rows[Pod] | None = None) -> Mask:
        """The nodes of the domains that could take the unit, were those pods gone."""
        unit, free, total = self._unit, self._free(gone), np.zeros(self.domains.max(initial=0) + 1)
        asked = Counter[str]()
        for alike, needs, copies in zip(self._shapes, self._needs, self._copies(free), strict=True):
            asked.update({name: amount * alike.members for name, amount in needs})
            total += np.bincount(self.domains, copies, len(total)).clip(max=alike.members)
        enough = total >= unit.minimum
        if len(self._shapes) > 1 and unit.minimum == sum(each.members for each in self._shapes):
            # Each shape was counted as if it had the nodes to itself. Floats may lose a little.
            for name, amount in asked.items():
                enough &= np.bincount(self.domains, free(name), len(total)) >= amount * (1 - 1e-9)
        enough[VACANT] = False
        found: Mask = enough[self.domains]
        return found


def _candidates(unit: Unit) -> VictimCandidates:
    """Other packages' rules only spare more, and may tell apart pods that are alike here."""
    rules = [each for each in unit.profile.victim_rules if isinstance(each, Preemption)]
    return VictimCandidates(unit.profile, unit.pods[0], slice(None), {}, rules=rules)


def may_fit(unit: Unit, *, evicting: bool) -> bool:
    if (shapes := _shapes(unit)) is None:
        return True
    count = _Count(unit, shapes, _forced_key(unit, shapes))
    return bool(count.sufficient(_candidates(unit).pods if evicting else None).any())


def node_sets(unit: Unit, tried: Sequence[Plan], evicts_at: float | None) -> Iterator[NodeSet]:
    """For members that want to be near each other: the domains that suffice, the soonest first.

    The first member picks one by its scores, and the others follow it. A unit that evicts is given
    them one by one, by a guess at what their victims cost.
    """
    cluster, shapes = unit.profile.cluster, _shapes(unit)
    wishes = (term for pod in unit.pods for term in _required(unit, pod, anti=False))
    if (wish := next(wishes, None)) is None:
        return
    domains = cluster.nodes.derived(Topology, wish.spec.topology_key).domains.copy()

    def picked(node_set: NodeSet) -> Mask:
        """The domain that the last trial tried or, if it placed nobody there, all of the set."""
        first = next((x for x in tried[-1].assignments if x.uid in node_set.members), None)
        return domains == domains[cluster.row_of(first)] if first else node_set.nodes

    forced, part = shapes and _forced_key(unit, shapes), _sharing_a_domain(unit, wish)
    if part.minimum > 0 and (alike := _shapes(part)):
        count, left = _Count(part, alike, wish.spec.topology_key), np.ones(len(domains), np.bool_)
        victims, now = None if evicts_at is None else _candidates(unit), evicts_at or cluster.now()
        times = [now, *np.unique(victims.evictable_from.clip(now)).tolist()] if victims else [now]

        def usable(time: float) -> Mask:
            return left & count.sufficient(victims.until(time) if victims else None)

        for turn in range(max(_MOST_DOMAINS, _MOST_PLACEMENTS // unit.minimum)):
            times = times[bisect_left(times, True, key=lambda time: bool(usable(time).any())) :]
            if not times:
                break
            nodes, members = usable(times[0]), {pod.uid for pod in part.pods}
            if victims:
                nodes = count.cheapest(nodes, victims.until(times[0]), times[0])
            compared = bool(victims) and turn < max(_COMPARED, _MOST_DOMAINS // unit.minimum)
            yield (node_set := NodeSet(nodes, members, times[0] if forced else now, compared))
            left &= ~picked(node_set)
    # Unless all must share one domain, the counts are only a guess.
    node_set = NodeSet(np.ones(len(domains), np.bool_), {x.uid for x in unit.pods}, cluster.now())
    for _ in range(0 if forced else _MOST_DOMAINS):
        yield node_set
        node_set = node_set._replace(nodes=node_set.nodes & ~picked(node_set))
        if not node_set.nodes.any():
            return


def _sharing_a_domain(unit: Unit, wish: Term) -> Unit:
    """The members that have this term, with those that they follow if that is not each other."""
    pods = [x for x in unit.pods if wish.spec in x.spec.affinity.pod_affinity.required]
    if not _selects_all(unit, wish, pods):
        having = {pod.uid for pod in pods}
        cluster = unit.profile.cluster
        pods += [x for x in unit.pods if x.uid not in having and wish.matches(cluster, x)]
    return replace(unit, pods=tuple(pods), minimum=unit.minimum - len(unit.pods) + len(pods))


@dataclass(frozen=True)
class GangDemand:
    """What a waiting unit needs. Units that need the same compare equal, and are counted once."""

    summary: object
    topology_key: str | None
    # Only pods that may be evicted before then count as gone.
    before: float
    unit: Unit = field(compare=False)
    shapes: Sequence[_Shape] = field(compare=False)

    def met(self) -> bool:
        preempts = self.unit.profile.preemption and self.unit.pods[0].spec.may_preempt
        victims = _candidates(self.unit) if preempts else None
        gone = victims.pods.only(victims.evictable_from < self.before) if victims else None
        return bool(_Count(self.unit, self.shapes, self.topology_key).sufficient(gone).any())


def demand_of(decision: Decision) -> GangDemand | None:
    """None where even a little room matters, as to a gang that saves it up."""
    unit = decision.unit
    if not isinstance(decision, Unschedulable | Hold) or unit.placed or len(unit.pods) == 1:
        return None
    if (shapes := _shapes(unit)) is None or any(pod.resource_claims for pod in unit.pods):
        return None
    asked = tuple(
        (_without_pod_terms(pod), tuple(pod.requests.amounts.items()), members, apart_by)
        for pod, members, apart_by in shapes
    )
    summary = unit.profile, unit.minimum, unit.profile.precedence.key(unit.pods[0]), asked
    before = decision.blocker.until if isinstance(decision, Hold) else math.inf
    unit = replace(unit, pods=(replace(unit.pods[0], group=""),))
    return GangDemand(summary, _forced_key(decision.unit, shapes), before, unit, shapes)


def _without_pod_terms(pod: Pod) -> object:
    """Each gang's terms select that gang, which would make all demands differ."""
    affinity = Affinity(node_affinity=pod.spec.affinity.node_affinity)
    return replace(pod.spec, affinity=affinity, spread=())
