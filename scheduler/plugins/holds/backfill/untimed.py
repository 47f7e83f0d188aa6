"""The nodes that are nearest to free, where the pods in the way have declared no end.

Near means that few pods have to end. That number only falls on a held node, so a hold that moves
only to where it is lower comes to an end.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Floats, Ints
from scheduler.cluster.view import View
from scheduler.framework.decision import Steps
from scheduler.framework.plan import Plan
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_extended
from scheduler.plugins.holds.backfill.room import FutureRoom, attempts, outside
from scheduler.plugins.holds.backfill.way import in_the_way
from scheduler.plugins.holds.ends import ends_by_itself, ends_of, has_end
from scheduler.preemption.budgets import positions


class Nearest(NamedTuple):
    plan: Plan
    # For each of its nodes, the pods that have to end.
    ways: list[list[Pod]]

    @property
    def awaited(self) -> list[Pod]:
        return [pod for way in self.ways for pod in way]


def scarce_resource(unit: Unit) -> str:
    return next((x for pod in unit.pods for x in pod.requests.amounts if is_extended(x)), "cpu")


class UntimedSearch:
    def __init__(
        self,
        unit: Unit,
        evictable_from: Floats,
        others: Sequence[Reservation],
        passed_over: Collection[str],
    ) -> None:
        self._unit, self._room, cluster = unit, FutureRoom(unit), unit.profile.cluster
        self._cluster, every = cluster, cluster.pods.all()
        stuck = every.flags(has_end) & (ends_of(every, cluster.now()) == math.inf)
        ending = every.flags(ends_by_itself) & ~stuck & outside(unit, every)
        ending[cluster.pods.rows(filter(cluster.pods.__contains__, passed_over)).numbers] = False
        evictable = evictable_from < math.inf
        pods = every.only(ending | evictable)
        # On each node the largest count first. Those that it may evict, or hardly needs, are free.
        sizes = pods.ints(columns.request, scarce_resource(unit)) * ~evictable[pods.numbers]
        order = np.lexsort((-sizes, pods.ints(cluster.row_of)))
        self._pods = pods.only(order)
        self._levels = (positions(self._pods.ints(cluster.row_of)) + 1) * (sizes[order] > 0)
        self._evictable_from = evictable_from[self._pods.numbers]
        # A holder that will end is as good as a pod that will.
        passing = {hold.pod.uid for hold in others if hold.timed and ends_by_itself(hold.pod)}
        self._passing, self._staying = (
            passing,
            [x.pod.uid for x in others if x.pod.uid not in passing],
        )

    def nearest(self) -> Steps[Nearest | None]:
        """It stays where it is, unless fewer pods are in the way elsewhere."""
        kept, room = None, self._room
        if room.holds:
            kept = yield from self._tried(math.inf, room.held_rows(), pinned=True)
        levels = list(range(self._levels.max(initial=0) + 1))
        for place, wide in attempts(room.lowest(levels, self._view), len(levels)):
            gone = self._pods.only((self._levels > 0) & (self._levels <= place))
            costs = np.bincount(
                gone.ints(self._cluster.row_of), None, len(self._cluster.nodes.items)
            )
            rows = room.nodes(self._view(place), costs.astype(np.float64), wide=wide)
            if kept and (wide or set(rows) == set(room.held_rows())):
                break
            if rows.size and (found := (yield from self._tried(place, rows, pinned=False))):
                return found if not kept or len(found.awaited) < len(kept.awaited) else kept
        return kept

    def _view(self, level: float) -> View:
        nodes = View(self._cluster).without(self._pods.only(self._levels <= level))
        return nodes.adding(self._cluster.reserved.rows(self._staying)) if self._staying else nodes

    def _tried(self, level: float, rows: Ints, *, pinned: bool) -> Steps[Nearest | None]:
        cluster, here = self._cluster, self._room.on(rows, self._pods) & (self._levels <= level)
        evictable = here & (self._evictable_from < math.inf)
        gone, free = list(self._pods.only(here)), {x.uid for x in self._pods.only(evictable)}
        if not (plan := (yield from self._room.plan(gone, self._passing, None, pinned=pinned))):
            return None
        ways = []
        for name in dict.fromkeys(plan.nodes.values()):
            load = cluster.loads[cluster.loads.row(name)]
            coming = (pod for pod in plan.assignments if pod.node_name == name)
            there = [pod for pod in gone if pod.node_name == name]
            way = in_the_way(load, coming, there) or []
            ways.append([pod for pod in way if pod.uid not in free])
        # Without a lack of resources, it is a port, a volume or an affinity that it waits for.
        nodes = set(plan.nodes.values())
        others = [pod for pod in gone if pod.node_name in nodes and pod.uid not in free]
        return Nearest(plan, ways if any(ways) else [others])
