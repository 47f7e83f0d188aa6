"""Finds whom to evict so that a pod fits, or from when somebody can be.

The choice is kube-scheduler's: on each node suppose every evictable pod gone, put back as many as
still leave room, most important first, and take the node whose victims matter least. Here all
nodes go in step: round k puts back the k-th pod of each, and is one pass of the filters.

Breaking a budget, or waiting out a long grace period, is a last resort. A preemptor rather waits
for a toleration that is about to end.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Blocked, Blocker, LastResort
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod, Stage
from scheduler.preemption.budgets import over_budget, positions
from scheduler.preemption.candidates import (
    VictimCandidates,
    in_gangs,
    is_slow,
    slow,
    with_their_gangs,
)
from scheduler.preemption.cost import unsaved_since, work_lost
from scheduler.preemption.verify import fits, trimmed

# Among equally important pods, those with the least of this are spared first.
_Order = Callable[[Rows[Pod]], Floats]

# How long a preemptor waits to avoid a last resort, in seconds.
_SOON = 300


class _Victims(NamedTuple):
    """Those of many nodes, sorted by node and then by importance."""

    pods: Rows[Pod]
    # The node for whose sake each goes. A gang's members can be elsewhere.
    rows: Ints
    over_budget: Mask


def _started_at(pod: Pod) -> float:
    return pod.started_at


def _oldest(pods: Rows[Pod]) -> Floats:
    return pods.floats(_started_at)


def _leaving(pod: Pod) -> bool:
    return pod.terminating or pod.preempted


class VictimSearch:
    """One pod's search for victims on `nodes`, where it does not fit as things stand."""

    def __init__(self, profile: Profile, pod: Pod, filtering: Filtering, nodes: View) -> None:
        args = profile.preemption
        assert args is not None
        self._profile, self._cluster, self._pod = profile, profile.cluster, pod
        self._filtering, self._nodes = filtering, nodes
        self._importance = profile.precedence.importance
        share = nodes.size * args.min_candidate_nodes_percentage // 100
        self._wanted = max(1, share, args.min_candidate_nodes_absolute)
        self._strict = args.strict_budgets
        self._least_work_lost = args.victim_order == "LeastWorkLost"
        if self._least_work_lost:
            self._wanted = max(1, nodes.size)
        # Whether a strict budget has ruled a choice out.
        self.over_budget = False
        self._candidates = VictimCandidates(profile, pod, nodes.index, self._cluster.passed_over)
        # Without a hold, or where a plugin names the times, "soon" could be renewed for ever.
        reliable = args.holds and len(profile.victim_rules) == 1
        self._waits_until = math.inf if reliable else pod.created_at + _SOON

    def _on(self, nodes: View, pods: Rows[Pod]) -> Mask:
        chosen = np.zeros(len(self._cluster.nodes.items), np.bool_)
        chosen[nodes.index] = True
        return chosen[pods.ints(self._cluster.row_of)]

    def _with_room(self, nodes: View, gone: Rows[Pod]) -> View:
        return nodes.only(self._filtering.feasible(nodes.without(gone)))

    def _at_home(self, pods: Rows[Pod], node_name: str) -> tuple[View, Rows[Pod]]:
        home = self._nodes.only(self._nodes.values(columns.name).among([node_name]))
        return home, pods.only(self._on(home, pods))

    def resumed(self, at: float, node_name: str) -> Plan | None:
        """While the victims taken on its node can still make room, a pod takes no others."""
        if not node_name:
            return None
        home, there = self._at_home(self._candidates.until(at), node_name)
        terminating = there.only(there.floats(columns.deleted_at) < math.inf)
        leaving = there.only(there.flags(_leaving))
        found = self._best(home, terminating, at) or self._best(home, leaving, at)
        if found and any(is_slow(victim, at) for victim in found.victims):
            return self._milder(found, self._best(self._nodes, self._candidates.until(at), at), at)
        return found

    def plan(self, at: float, held: str = "") -> Plan | None:
        """None also if it is better to wait a little. `blocker` then says until when."""
        found = self._cheapest(self._candidates.until(at), at, held)
        return None if found and self._milder_soon(found, at, held) else found

    def _cheapest(self, evictable: Rows[Pod], at: float, held: str) -> Plan | None:
        """On the node that is `held` for it, if that will do: others may be held for other pods."""
        found = self._best(*self._at_home(evictable, held), at) if held else None
        if found and not any(self._last_resort(found, at)):
            return found
        other = self._best(self._nodes, evictable, at)
        return self._milder(found, other, at) if found else other

    def _last_resort(self, plan: Plan, at: float) -> LastResort:
        running = (x for x in plan.victims if not x.terminating and x.stage is not Stage.WAITING)
        pods = self._cluster.pods.rows(pod.uid for pod in running)
        together = np.zeros(pods.size, np.int64)
        return LastResort(
            pods.size > 0
            and over_budget(self._cluster, pods, together, strict=self._strict).any().item(),
            any(is_slow(victim, at) for victim in plan.victims),
        )

    def _milder(self, first: Plan, other: Plan | None, at: float) -> Plan:
        return min(filter(None, (first, other)), key=lambda each: self._last_resort(each, at))

    def _milder_soon(self, found: Plan, at: float, held: str) -> tuple[float, Plan] | None:
        """The first time at which it would need less of a last resort, and whom it would evict."""
        if not any(resort := self._last_resort(found, at)):
            return None
        times = self._candidates.evictable_from
        # A deletion that was refused is likely to be refused again.
        times = np.where(
            (times > at) & np.isin(times, [*self._cluster.passed_over.values()]), np.inf, times
        )
        soon = np.unique(
            times[(times > at) & (times <= min(at + _SOON, self._waits_until))]
        ).tolist()

        @cache
        def outcome(time: float) -> tuple[LastResort, Plan]:
            plan = self._cheapest(self._candidates.pods.only(times <= time), time, held) or found
            return self._last_resort(plan, at), plan

        if not soon or (mildest := outcome(soon[-1])[0]) >= resort:
            return None
        until = soon[bisect_left(soon, True, key=lambda time: outcome(time)[0] <= mildest)]
        return until, outcome(until)[1]

    def roomy(self, at: float) -> View:
        """The nodes on which evictions would make room."""
        return self._with_room(self._nodes, self._candidates.until(at))

    def _orders(self, at: float) -> Iterator[_Order]:
        if not self._least_work_lost:
            yield _oldest
            return
        # The cheapest set is a knapsack. Sparing the dearest pods first, and sparing those that
        # are dearest for their size, each find it where the other fails.
        yield lambda pods: -work_lost(self._cluster, pods, at)
        yield lambda pods: pods.floats(unsaved_since)

    def _best(self, nodes: View, evictable: Rows[Pod], at: float) -> Plan | None:
        if not evictable.size:
            return None
        best: tuple[tuple[float, ...], Plan] | None = None
        for batch in self._batches(self._with_room(nodes, evictable), evictable):
            for order in self._orders(at):
                victims = self._with_gangs(self._reprieve(batch, evictable, order, at))
                for cost, plan in self._cheapest_first(victims, at):
                    if best and best[0] <= cost:
                        break
                    if self._strict and cost[0]:
                        self.over_budget = True
                        break
                    # Sums in columns are saturated, so the last word is with the exact ones.
                    if fits(self._profile, *plan):
                        best = cost, plan
                        break
            if best and not any(best[0][:2]):
                break
        if best and any(victim.group for victim in best[1].victims):
            return trimmed(self._profile, best[1])
        return best[1] if best else None

    def _batches(self, candidates: View, evictable: Rows[Pod]) -> Iterator[View]:
        """kube-scheduler weighs a random sample. These start with the likeliest nodes."""
        cluster = self._cluster
        lowest = np.full(len(cluster.nodes.items), 2**62)
        price = 2 * self._importance(evictable) + in_gangs(cluster, evictable)
        np.minimum.at(lowest, evictable.ints(cluster.row_of), price)
        order = np.argsort(lowest[candidates.index], kind="stable")
        for start in range(0, len(order), self._wanted):
            yield candidates.only(order[start : start + self._wanted])

    def _sorted(self, pods: Rows[Pod], rows: Ints, among_equals: _Order = _oldest) -> _Victims:
        cluster = self._cluster
        # Among equals a gang's member is spared first, since it may take the others with it.
        keys = among_equals(pods), ~in_gangs(cluster, pods), -self._importance(pods), rows
        order = np.lexsort(keys)
        pods, rows = pods.only(order), rows[order]
        return _Victims(pods, rows, over_budget(cluster, pods, rows, strict=self._strict))

    def _reprieve(self, nodes: View, evictable: Rows[Pod], order: _Order, at: float) -> _Victims:
        pods = evictable.only(self._on(nodes, evictable))
        pods, rows, violating = self._sorted(pods, pods.ints(self._cluster.row_of), order)
        turn: Ints = np.empty(pods.size, np.int64)
        turn[np.lexsort((~slow(pods, at), ~violating, rows))] = positions(rows)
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

    def _cheapest_first(
        self, victims: _Victims, at: float
    ) -> Iterator[tuple[tuple[float, ...], Plan]]:
        pods, rows, violating = victims
        if not pods.size:
            return
        if self._strict:
            # The pods that are spared spend nothing.
            violating = over_budget(self._cluster, pods, rows, strict=True)
        priority = self._importance(pods)
        first = np.flatnonzero(positions(rows) == 0)
        count = np.diff(first, append=pods.size)
        costs = (
            np.add.reduceat(violating.astype(np.int64), first),
            np.maximum.reduceat(slow(pods, at).astype(np.int64), first),
            priority[first],
            *(
                [np.add.reduceat(work_lost(self._cluster, pods, at), first)]
                if self._least_work_lost
                else []
            ),
            np.add.reduceat(priority + 2**31, first),
            count,
            -pods.floats(_started_at)[first],
        )
        for node in np.lexsort(costs[::-1]):
            chosen = tuple(pods.only(first[node] + np.arange(count[node])))
            place = self._pod.assumed_on(self._cluster.nodes[rows[first[node]]].name)
            yield tuple(cost[node] for cost in costs), Plan((place,), chosen)

    def _earliest(self, at: float, held: str) -> tuple[float, Plan] | None:
        """The first eviction that is possible from that time on."""
        later = self._candidates.evictable_from > at
        if (
            not later.any()
            or not (nodes := self._with_room(self._nodes, self._candidates.pods)).size
        ):
            return None
        times = [at, *np.unique(self._candidates.evictable_from[later]).tolist()]

        def works_at(time: float) -> bool:
            if self._strict:
                return self._cheapest(self._candidates.until(time), time, "") is not None
            return self._with_room(nodes, self._candidates.until(time)).size > 0

        first = bisect_left(times, True, key=works_at)
        # The columns' sums can show room at once where the exact ones do not.
        for time in times[first : first + 1 + (first == 0)]:
            if plan := self._cheapest(self._candidates.until(time), time, held):
                return time, plan
        return None

    def blocker(self, at: float, held: str = "") -> Blocker | None:
        """For when there is no eviction at that time: who prevents one, if anybody does."""
        if not (earliest := self._earliest(at, held)):
            return None
        (until, plan), avoids = earliest, LastResort()
        if milder := self._milder_soon(plan, until, held):
            avoids = self._last_resort(plan, until)
            until, plan = milder
        elif until == at:
            return None
        victims = self._cluster.pods.rows(each.uid for each in plan.victims)
        pod = victims.table[victims.numbers[self._candidates.times_of(victims).argmax()]]
        if pod.terminating:
            return Blocker(pod, until, Blocked.STUCK, plan)
        for other in with_their_gangs(self._cluster, [pod]):
            if self._cluster.passed_over.get(other.uid) == until:
                return Blocker(other, until, Blocked.REFUSED, plan)
        pod, rule = self._candidates.protector(with_their_gangs(self._cluster, [pod]), pod)
        return Blocker(pod, until, Blocked.PROTECTED, plan, rule, avoids)
