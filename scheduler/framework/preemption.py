"""Finds whom to evict so that a pod fits, or from when somebody can be.

The choice is kube-scheduler's: on each node suppose every evictable pod gone, put back as many as
still leave room, most important first, and take the node whose victims matter least. Here all
nodes go in step: round k puts back the k-th pod of each, and is one pass of the filters.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.budgets import over_budget, places
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import EvictionRule, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod

# A kubelet needs some time past the grace period to kill a pod and say so.
OVERSTAY = 30.0


class Eviction(NamedTuple):
    """The pod fits on this node once these have gone. Some may be terminating already."""

    node_name: str
    victims: tuple[Pod, ...]


class Cause(Enum):
    PROTECTED = auto()
    STUCK = auto()
    REFUSED = auto()


class Obstacle(NamedTuple):
    """The last pod to stand in the way, on the node that frees first."""

    pod: Pod
    until: float
    cause: Cause


def _started_at(pod: Pod) -> float:
    return pod.started_at


def _leaving(pod: Pod) -> bool:
    return pod.terminating or pod.preempted


def makes_room(profile: Profile, pod: Pod, node_name: str, gone: Iterable[Pod]) -> bool:
    """Whether the pod fits on the node with these pods really taken out of the cluster."""
    cluster = profile.cluster
    if cluster.node(node_name) is None:
        return False
    with cluster.journal.trial():
        for other in list(gone):
            cluster.put_pod(other.uid, None)
        try:
            return bool(Filtering(profile, pod).feasible(View.of(cluster, node_name))[0])
        except UnschedulableError:
            return False


def still_holds(profile: Profile, pod: Pod, eviction: Eviction, now: float) -> bool:
    """Whether the victims that still run are allowed, enough, and every one of them needed."""
    cluster, rule = profile.cluster, profile.eviction_rule
    chosen = {victim.uid for victim in eviction.victims}
    there = [other for other in cluster.pods_on(eviction.node_name) if other.uid in chosen]
    if not rule or not there or not makes_room(profile, pod, eviction.node_name, there):
        return False
    victims = Rows(cluster.pods, np.array([cluster.pods.row(other.uid) for other in there]))
    filtering, home = Filtering(profile, pod), View.of(cluster, eviction.node_name)
    return not (
        (rule.evictable_from(victims, pod, now) > now).any()
        or filtering.feasible(View(cluster)).any()
        or any(
            filtering.feasible(home.without(victims.only(victims.numbers != spared)))[0]
            for spared in victims.numbers
            if not cluster.pods[spared].terminating
        )
    )


class Search:
    """One pod's search for victims on `nodes`, where it does not fit as things stand."""

    def __init__(
        self,
        profile: Profile,
        rule: EvictionRule,
        pod: Pod,
        filtering: Filtering,
        nodes: View,
        now: float,
        passed_over: Mapping[str, float],
    ) -> None:
        self._profile, self._cluster, self._pod = profile, profile.cluster, pod
        self._filtering, self._nodes, self._now = filtering, nodes, now
        self._passed_over = passed_over
        self._wanted = max(
            1,
            nodes.size * rule.args.min_candidate_nodes_percentage // 100,
            rule.args.min_candidate_nodes_absolute,
        )
        pods = self._cluster.pods.all()
        self.lower = pods.only(pods.occupied() & (pods.ints(columns.priority) < pod.priority))
        self.lower = self.lower.only(self._on(nodes, self.lower))
        self._evictable_from = self._times(rule) if self.lower.size else np.zeros(0)

    def _times(self, rule: EvictionRule) -> Floats:
        times = rule.evictable_from(self.lower, self._pod, self._now)
        pods = self._cluster.pods
        for uid, until in self._passed_over.items():
            if (pod := pods.get(uid)) and not pod.terminating:
                times[(self.lower.numbers == pods.row(uid)) & (times < until)] = until
        times[self.lower.floats(columns.deleted_at) + OVERSTAY <= self._now] = math.inf
        return times

    def _on(self, nodes: View, pods: Rows[Pod]) -> Mask:
        chosen = np.zeros(len(self._cluster.nodes.items), np.bool_)
        chosen[nodes.index] = True
        return chosen[pods.ints(self._cluster.row_of)]

    def _with_room(self, nodes: View, gone: Rows[Pod]) -> View:
        return nodes.only(self._filtering.feasible(nodes.without(gone)))

    def _evictable(self, at: float) -> Rows[Pod]:
        return self.lower.only(self._evictable_from <= at)

    def eviction(self) -> Eviction | None:
        evictable = self._evictable(self._now)
        if nominee := self._cluster.nominees.get(self._pod.uid):
            # While the victims that it has taken can still make room, it takes no others.
            home = self._nodes.only(self._nodes.numbers == self._cluster.row_of(nominee))
            there = evictable.only(self._on(home, evictable))
            for going in (there.floats(columns.deleted_at) < math.inf, there.flags(_leaving)):
                if eviction := self._best(home, there.only(going)):
                    return eviction
        return self._best(self._nodes, evictable)

    def _best(self, nodes: View, evictable: Rows[Pod]) -> Eviction | None:
        if not evictable.size:
            return None
        best: tuple[tuple[float, ...], Eviction] | None = None
        for batch in self._batches(self._with_room(nodes, evictable), evictable):
            for cost, eviction in self._cheapest_first(*self._reprieve(batch, evictable)):
                if best and best[0] <= cost:
                    break
                # Sums in columns are saturated, so the last word is with the exact ones.
                if makes_room(self._profile, self._pod, *eviction):
                    best = cost, eviction
                    break
            if best and not best[0][0]:
                break
        return best[1] if best else None

    def _batches(self, candidates: View, evictable: Rows[Pod]) -> Iterator[View]:
        """kube-scheduler weighs a random sample. These start with the likeliest nodes."""
        lowest = np.full(len(self._cluster.nodes.items), self._pod.priority)
        np.minimum.at(
            lowest, evictable.ints(self._cluster.row_of), evictable.ints(columns.priority)
        )
        order = np.argsort(lowest[candidates.index], kind="stable")
        for start in range(0, len(order), self._wanted):
            yield candidates.only(order[start : start + self._wanted])

    def _reprieve(self, nodes: View, evictable: Rows[Pod]) -> tuple[Rows[Pod], Mask]:
        """Each node's victims, sorted by node and importance, and which of them break a budget."""
        pods = evictable.only(self._on(nodes, evictable))
        priority, rows = pods.ints(columns.priority), pods.ints(self._cluster.row_of)
        order = np.lexsort((pods.floats(_started_at), -priority, rows))
        pods, rows = pods.only(order), rows[order]
        violating = over_budget(self._cluster, pods)
        turn: Ints = np.empty(pods.size, np.int64)
        turn[np.lexsort((~violating, rows))] = places(rows)
        gone = np.ones(pods.size, np.bool_)
        for current in range(turn.max() + 1):
            back = turn == current
            roomy = self._with_room(nodes, pods.only(gone & ~back))
            gone &= ~(back & self._on(roomy, pods))
        return pods.only(gone), violating[gone]

    def _cheapest_first(
        self, victims: Rows[Pod], violating: Mask
    ) -> Iterator[tuple[tuple[float, ...], Eviction]]:
        priority = victims.ints(columns.priority)
        first = np.flatnonzero(places(victims.ints(self._cluster.row_of)) == 0)
        count = np.diff(first, append=victims.size)
        costs = (
            np.add.reduceat(violating.astype(np.int64), first),
            priority[first],
            np.add.reduceat(priority + 2**31, first),
            count,
            -victims.floats(_started_at)[first],
        )
        for node in np.lexsort(costs[::-1]):
            chosen = tuple(victims.only(first[node] + np.arange(count[node])))
            yield tuple(cost[node] for cost in costs), Eviction(chosen[0].node_name, chosen)

    def obstacle(self) -> Obstacle | None:
        """For when there is no eviction: who prevents one, if anybody does."""
        later = self._evictable_from > self._now
        if not later.any() or not (nodes := self._with_room(self._nodes, self.lower)).size:
            return None
        times = np.unique(self._evictable_from[later]).tolist()

        def with_room_at(time: float) -> View:
            return self._with_room(nodes, self._evictable(time))

        until = times[bisect_left(times, True, key=lambda time: with_room_at(time).size > 0)]
        first = with_room_at(until).only(np.array([0]))
        victims, _ = self._reprieve(first, self._evictable(until))
        waits = self._evictable_from[np.searchsorted(self.lower.numbers, victims.numbers)]
        pod = victims.table[victims.numbers[waits.argmax()]]
        if pod.terminating:
            return Obstacle(pod, until, Cause.STUCK)
        refused = self._passed_over.get(pod.uid) == until
        return Obstacle(pod, until, Cause.REFUSED if refused else Cause.PROTECTED)
