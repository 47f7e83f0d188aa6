"""Finds whom to evict so that a pod fits, or from when somebody can be.

The choice is kube-scheduler's: on each node suppose every evictable pod gone, put back as many as
still leave room, most important first, and take the node whose victims matter least. Here all
nodes go in step: round k puts back the k-th pod of each, and is one pass of the filters.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.budgets import over_budget, places
from scheduler.framework.eviction import Eviction, makes_room, on_node, trimmed
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.framework.victims import Lower, importance, in_gangs, with_their_gangs
from scheduler.objects.pod import Pod


class Cause(Enum):
    PROTECTED = auto()
    STUCK = auto()
    REFUSED = auto()


class Obstacle(NamedTuple):
    """The last pod to stand in the way, on the node that frees first."""

    pod: Pod
    until: float
    cause: Cause
    # The rule that protects it, if one does.
    rule: Plugin | None = None

    def retry_at(self, now: float) -> float:
        # While its Binding is in flight, a pod's toleration has no certain start.
        return now + 1 if self.pod.scheduled_at == math.inf else self.until


class _Victims(NamedTuple):
    """Those of many nodes, sorted by node and then by importance."""

    pods: Rows[Pod]
    # The node for whose sake each goes. A gang's members can be elsewhere.
    rows: Ints
    over_budget: Mask


def _started_at(pod: Pod) -> float:
    return pod.started_at


def _leaving(pod: Pod) -> bool:
    return pod.terminating or pod.preempted


class Search:
    """One pod's search for victims on `nodes`, where it does not fit as things stand."""

    def __init__(
        self,
        profile: Profile,
        pod: Pod,
        filtering: Filtering,
        nodes: View,
        now: float,
        passed_over: Mapping[str, float],
    ) -> None:
        assert profile.preemption is not None
        self._profile, self._cluster, self._pod = profile, profile.cluster, pod
        self._filtering, self._nodes, self._passed_over = filtering, nodes, passed_over
        args = profile.preemption.args
        share = nodes.size * args.min_candidate_nodes_percentage // 100
        self._wanted = max(1, share, args.min_candidate_nodes_absolute)
        self.lower = Lower(profile, pod, nodes.index, now, passed_over)

    def _on(self, nodes: View, pods: Rows[Pod]) -> Mask:
        chosen = np.zeros(len(self._cluster.nodes.items), np.bool_)
        chosen[nodes.index] = True
        return chosen[pods.ints(self._cluster.row_of)]

    def _with_room(self, nodes: View, gone: Rows[Pod]) -> View:
        return nodes.only(self._filtering.feasible(nodes.without(gone)))

    def _evictable(self, at: float) -> Rows[Pod]:
        return self.lower.pods.only(self.lower.evictable_from <= at)

    def resumed(self, at: float, node_name: str) -> Eviction | None:
        """While the victims taken on its node can still make room, a pod takes no others."""
        if self._cluster.node(node_name) is None:
            return None
        home = self._nodes.only(self._nodes.numbers == self._cluster.nodes.row(node_name))
        there = self._evictable(at)
        there = there.only(self._on(home, there))
        terminating = there.only(there.floats(columns.deleted_at) < math.inf)
        return self._best(home, terminating) or self._best(home, there.only(there.flags(_leaving)))

    def eviction(self, at: float) -> Eviction | None:
        return self._best(self._nodes, self._evictable(at))

    def _best(self, nodes: View, evictable: Rows[Pod]) -> Eviction | None:
        if not evictable.size:
            return None
        best: tuple[tuple[float, ...], Eviction] | None = None
        for batch in self._batches(self._with_room(nodes, evictable), evictable):
            victims = self._with_gangs(self._reprieve(batch, evictable))
            for cost, eviction in self._cheapest_first(victims):
                if best and best[0] <= cost:
                    break
                # Sums in columns are saturated, so the last word is with the exact ones.
                if makes_room(self._profile, *eviction):
                    best = cost, eviction
                    break
            if best and not best[0][0]:
                break
        if best and any(victim.group for victim in best[1].victims):
            return trimmed(self._profile, best[1])
        return best[1] if best else None

    def _batches(self, candidates: View, evictable: Rows[Pod]) -> Iterator[View]:
        """kube-scheduler weighs a random sample. These start with the likeliest nodes."""
        cluster = self._cluster
        lowest = np.full(len(cluster.nodes.items), 2 * self._pod.priority + 2)
        price = 2 * importance(cluster, evictable) + in_gangs(cluster, evictable)
        np.minimum.at(lowest, evictable.ints(cluster.row_of), price)
        order = np.argsort(lowest[candidates.index], kind="stable")
        for start in range(0, len(order), self._wanted):
            yield candidates.only(order[start : start + self._wanted])

    def _sorted(self, pods: Rows[Pod], rows: Ints) -> _Victims:
        cluster = self._cluster
        # Among equals a gang's member is spared first, since it may take the others with it.
        keys = pods.floats(_started_at), ~in_gangs(cluster, pods), -importance(cluster, pods), rows
        order = np.lexsort(keys)
        pods, rows = pods.only(order), rows[order]
        return _Victims(pods, rows, over_budget(cluster, pods, rows))

    def _reprieve(self, nodes: View, evictable: Rows[Pod]) -> _Victims:
        pods = evictable.only(self._on(nodes, evictable))
        pods, rows, violating = self._sorted(pods, pods.ints(self._cluster.row_of))
        turn: Ints = np.empty(pods.size, np.int64)
        turn[np.lexsort((~violating, rows))] = places(rows)
        gone = np.ones(pods.size, np.bool_)
        for current in range(turn.max() + 1):
            back = turn == current
            roomy = self._with_room(nodes, pods.only(gone & ~back))
            gone &= ~(back & self._on(roomy, pods))
        return _Victims(pods.only(gone), rows[gone], violating[gone])

    def _with_gangs(self, victims: _Victims) -> _Victims:
        cluster = self._cluster
        ganged = np.unique(victims.rows[in_gangs(cluster, victims.pods)])
        if not ganged.size:
            return victims
        parts = []
        for row in np.unique(victims.rows):
            here = victims.rows == row
            part = _Victims(victims.pods.only(here), victims.rows[here], victims.over_budget[here])
            if row in ganged and len(whole := with_their_gangs(cluster, part.pods)) > len(
                part.rows
            ):
                pods = cluster.pods.rows(pod.uid for pod in whole)
                part = self._sorted(pods, np.full(pods.size, row))
            parts.append((part.pods.numbers, part.rows, part.over_budget))
        numbers, rows, violating = map(np.concatenate, zip(*parts, strict=True))
        return _Victims(Rows(cluster.pods, numbers), rows, violating)

    def _cheapest_first(self, victims: _Victims) -> Iterator[tuple[tuple[float, ...], Eviction]]:
        pods, rows, violating = victims
        priority = importance(self._cluster, pods)
        first = np.flatnonzero(places(rows) == 0)
        count = np.diff(first, append=pods.size)
        costs = (
            np.add.reduceat(violating.astype(np.int64), first),
            priority[first],
            np.add.reduceat(priority + 2**31, first),
            count,
            -pods.floats(_started_at)[first],
        )
        for node in np.lexsort(costs[::-1]):
            chosen = tuple(pods.only(first[node] + np.arange(count[node])))
            place = on_node(self._pod, self._cluster.nodes[rows[first[node]]].name)
            yield tuple(cost[node] for cost in costs), Eviction((place,), chosen)

    def obstacle(self, at: float) -> Obstacle | None:
        """For when there is no eviction at that time: who prevents one, if anybody does."""
        later = self.lower.evictable_from > at
        if not later.any() or not (nodes := self._with_room(self._nodes, self.lower.pods)).size:
            return None
        times = np.unique(self.lower.evictable_from[later]).tolist()

        def with_room_at(time: float) -> View:
            return self._with_room(nodes, self._evictable(time))

        until = times[bisect_left(times, True, key=lambda time: with_room_at(time).size > 0)]
        first = with_room_at(until).only(np.array([0]))
        victims = self._reprieve(first, self._evictable(until)).pods
        pod = victims.table[victims.numbers[self.lower.times_of(victims).argmax()]]
        if pod.terminating:
            return Obstacle(pod, until, Cause.STUCK)
        for other in with_their_gangs(self._cluster, [pod]):
            if self._passed_over.get(other.uid) == until:
                return Obstacle(other, until, Cause.REFUSED)
        pod, rule = self.lower.protector(with_their_gangs(self._cluster, [pod]), pod)
        return Obstacle(pod, until, Cause.PROTECTED, rule)
