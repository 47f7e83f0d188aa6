"""Counts how many members each domain could take, which is far quicker than placing them.

The counts are upper bounds: they know resources, numbers of devices, static filters and "one to a
node", and no more.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import VACANT, Floats, Ints, Mask, Rows
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import View
from scheduler.framework.points import Starts, UnschedulableError
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.dynamic_resources.plugin import dynamic_resources
from scheduler.plugins.dynamic_resources.pod_claims import claims_of, devices_asked
from scheduler.plugins.node_ports import NodePorts
from scheduler.plugins.node_resources.fit import NodeResourcesFit
from scheduler.plugins.preemption.plugin import Preemption
from scheduler.plugins.topology.affinity import required_terms, selects_all
from scheduler.plugins.topology.tree import domains_of
from scheduler.plugins.topology.wish import wish_of
from scheduler.preemption.candidates import VictimCandidates, going
from scheduler.preemption.cost import NOBODY, work_lost

# A unit with more shapes than this is not counted.
_MOST_SHAPES = 16
_PLENTY = 2**20


class Alike(NamedTuple):
    pod: Pod
    members: list[Pod]
    # The topology keys on which they repel each other.
    apart_by: tuple[str, ...]


def shapes_of(unit: Unit) -> list[Alike] | None:
    alike: dict[object, list[Pod]] = {}
    for pod in unit.pods:
        claims = pod.resource_claims
        templates = tuple(each.template for each in claims) if claims else ()
        asked = pod.spec, tuple(pod.requests.amounts.items()), templates
        alike.setdefault(asked, []).append(pod)
    if len(alike) > _MOST_SHAPES or any(pod.bulk for pod in unit.pods):
        return None
    found = []
    for pods in alike.values():
        apart = (x for x in required_terms(unit, pods[0], anti=True) if selects_all(unit, x, pods))
        found.append(Alike(pods[0], pods, tuple(x.spec.topology_key for x in apart)))
    return found


def _devices_needed(unit: Unit, shapes: Sequence[Alike], alike: Alike) -> list[tuple[str, int]]:
    """The least that a member's own claims ask for, unless one has been given devices already."""
    if not (alike.pod.resource_claims and dynamic_resources(unit.profile)):
        return []
    pods = *unit.pods, *(pod for each in shapes for pod in each.members)
    claims = {pod.uid: claims_of(unit.profile.cluster, pod) for pod in pods}
    if any(claim.allocation for pod in alike.members for claim in claims[pod.uid]):
        return []
    users = Counter(id(claim) for each in claims.values() for claim in each)
    own = ([x for x in claims[pod.uid] if users[id(x)] == 1] for pod in alike.members)
    return list(reduce(and_, map(devices_asked, own)).items())


class DomainCapacity:
    """For one unit, of the domains at the last of some levels."""

    def __init__(self, unit: Unit, shapes: Sequence[Alike], levels: tuple[str, ...]) -> None:
        self._unit, self._shapes, self._nodes = unit, shapes, View(unit.profile.cluster)
        self.domains = self._nodes.table.derived(domains_of, levels)
        fit = next((x for x in unit.profile.filters if isinstance(x, NodeResourcesFit)), None)
        devices = [_devices_needed(unit, shapes, each) for each in shapes]
        self._classes = {name for each in devices for name, _ in each}
        self._needs = [
            (fit.needs(alike.pod) if fit else []) + own
            for alike, own in zip(shapes, devices, strict=True)
        ]
        self._limits = [self._limit(each) for each in shapes]

    def _limit(self, alike: Alike) -> Ints:
        """How many each node could take, whatever else is on it."""
        nodes, filters = self._nodes, self._unit.profile.filters
        one_each = alike.pod.spec.host_ports and any(isinstance(x, NodePorts) for x in filters)
        limit: Ints = nodes.flags(columns.present) * (1 if one_each else _PLENTY)
        try:
            checks = [each.filter(alike.pod) for each in filters if each.static]
        except UnschedulableError:
            return limit * 0
        for failure in (failure for check in checks if check for failure in check(nodes)):
            limit[failure.nodes] = 0
        for key in alike.apart_by:
            labelled = nodes.table.derived(Topology, key).labelled
            limit[labelled] = limit[labelled].clip(max=1)
        return limit

    def leave_reserved_room(self) -> None:
        """From now on, count no node on which others' reservations would refuse a member."""
        cluster = self._nodes.cluster
        for alike, limit in zip(self._shapes, self._limits, strict=True):
            # On its own nodes another member's verdict may be better.
            holds = filter(None, (cluster.reservations.get(pod.uid) for pod in alike.members))
            own = [cluster.row_of(hold.pod) for hold in holds]
            kept = limit[own]
            for plugin in self._unit.profile.reservation_filters:
                check = plugin.filter(alike.pod, Starts.NOW)
                for failure in check(self._nodes) if check else ():
                    limit[failure.nodes] = 0
            limit[own] = kept

    def _copies(self, free: Callable[[str], Ints]) -> Iterator[Ints]:
        """For each shape, how many each node could take."""
        for needs, copies in zip(self._needs, self._limits, strict=True):
            for name, amount in needs:
                copies = np.minimum(copies, free(name) // amount) if amount else copies
            yield copies

    def _free(self, gone: Rows[Pod] | None, nodes: View | None = None) -> Callable[[str], Ints]:
        nodes, devices = nodes or self._nodes, dynamic_resources(self._unit.profile)
        nodes = nodes if gone is None else nodes.without(gone)

        @cache
        def free(name: str) -> Ints:
            return (
                devices.counts.free(name, nodes)
                if devices and name in self._classes
                else np.maximum(nodes.free(name), 0)
            )

        return free

    def slots(self, nodes: View | None = None) -> list[Ints]:
        """For each shape, how many each node could take if it had them to itself."""
        return list(self._copies(self._free(None, nodes)))

    def room_in(self, slots: Iterable[Ints]) -> Floats:
        """By domain, for how many of the members, with these slots for each shape."""
        total = np.zeros(self.domains.max(initial=0) + 1)
        for alike, copies in zip(self._shapes, slots, strict=True):
            total += np.minimum(np.bincount(self.domains, copies, len(total)), len(alike.members))
        total[VACANT] = 0
        return total

    def room(self) -> Floats:
        """By domain, for how many of the members."""
        return self.room_in(self.slots())

    def most_slots(self, gone: Rows[Pod] | None = None) -> float:
        """In any one domain, for the first shape."""
        slots = next(self._copies(self._free(gone)))
        return float(np.bincount(self.domains, slots)[1:].max(initial=0))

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
        work = np.bincount(gone.ints(cluster.row_of), work_lost(profile, gone, at), len(usable))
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
        unit, free = self._unit, self._free(gone)
        enough = self.room_in(self._copies(free)) >= unit.minimum
        if len(self._shapes) > 1 and unit.minimum == sum(len(x.members) for x in self._shapes):
            # Each shape was counted as if it had the nodes to itself. Floats may lose a little.
            asked = Counter[str]()
            for alike, needs in zip(self._shapes, self._needs, strict=True):
                asked.update({name: amount * len(alike.members) for name, amount in needs})
            for name, amount in asked.items():
                enough &= np.bincount(self.domains, free(name), len(enough)) >= amount * (1 - 1e-9)
        enough[VACANT] = False
        found: Mask = enough[self.domains]
        return found


def victims_for(unit: Unit) -> VictimCandidates:
    """Other packages' rules only spare more, and may tell apart pods that are alike here."""
    rules = [each for each in unit.profile.victim_rules if isinstance(each, Preemption)]
    return VictimCandidates(unit.profile, unit.pods[0], slice(None), {}, rules=rules)


def may_fit(unit: Unit, *, evicting: bool) -> bool:
    wish, part = wish_of(unit) or (None, unit)
    checks = [(part, wish.confined_by if wish else ())] + [(unit, ())] * (part is not unit)
    gone = victims_for(unit).pods if evicting else None
    return all(
        DomainCapacity(some, shapes, levels).sufficient(gone).any()
        for some, levels in checks
        if some.minimum > 0 and (shapes := shapes_of(some))
    )
