"""Finds whom to evict so that a pod fits, or from when somebody can be.

The choice is kube-scheduler's: on each node suppose every evictable pod gone, put back as many as
still leave room, most important first, and take the node whose victims matter least. Here all
nodes go in step: round k puts back the k-th pod of each, and is one pass of the filters.

Breaking a budget, or waiting out a long grace period, is a last resort. A preemptor rather waits
for a toleration that is about to end.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.groups import evicted_with
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Blocker, LastResort
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.pod_fields import DEFAULT_GRACE
from scheduler.preemption.budgets import over_budget, positions
from scheduler.preemption.candidates import (
    VictimCandidates,
    in_gangs,
    is_slow,
    with_their_gangs,
)
from scheduler.preemption.cost import cost_of
from scheduler.preemption.order import LeastWorkLost, StartTime, Victims
from scheduler.preemption.verify import fits, trimmed

# How long a preemptor waits to avoid a last resort, in seconds.
_SOON = 300


def _leaving(pod: Pod) -> bool:
    return pod.terminating or pod.preempted


def _grace(pod: Pod) -> int:
    return pod.spec.grace_seconds


class VictimSearch:
    """One pod's search for victims on `nodes`, where it does not fit as things stand."""

    def __init__(
        self, profile: Profile, pod: Pod, filtering: Filtering, nodes: View, copies: int = 1
    ) -> None:
        """If so many `copies` of it need room, victims that make room for more count as cheaper."""
        args = profile.preemption
        assert args is not None
        self._profile, self._cluster, self._pod, self._args = profile, profile.cluster, pod, args
        self._filtering, self._nodes, self._copies = filtering, nodes, copies
        share = nodes.size * args.min_candidate_nodes_percentage // 100
        self._wanted = max(1, share, args.min_candidate_nodes_absolute)
        self._strict, self._least_work_lost = args.strict_budgets, profile.least_work_lost
        # Whether a strict budget has ruled a choice out.
        self.over_budget = False
        self._candidates = VictimCandidates(profile, pod, nodes.index, self._cluster.passed_over)
        # Without a hold, or where a plugin names the times, "soon" could be renewed for ever.
        reliable = args.holds and len(profile.victim_rules) == 1
        self._waits_until = math.inf if reliable else pod.created_at + _SOON
        self._orders: dict[float, StartTime] = {}

    def _order(self, at: float) -> StartTime:
        if at not in self._orders:
            self._orders[at] = (
                LeastWorkLost(self._profile, at, self._pod, self._gone_by(at), self._copies)
                if self._least_work_lost
                else StartTime(self._profile, at)
            )
        return self._orders[at]

    def _gone_by(self, at: float) -> float:
        """Until when it waits for terminating pods. New victims would take some time too."""
        pods, rules = self._candidates.pods, self._profile.victim_rules
        exempt = any(rule.exempts(pods, self._pod) for rule in rules)
        running = pods.only(pods.floats(columns.deleted_at) == math.inf)
        graces = running.ints(_grace)
        tolerations = np.max([rule.tolerates_for(running, self._pod) for rule in rules], axis=0)
        longest = tolerations[tolerations > 0].min(initial=self._args.max_wait_seconds)
        patience = 0 if exempt else float(longest)
        grace = max(DEFAULT_GRACE, int(graces.min()) if graces.size else 0)
        return max(at, self._cluster.now() + patience) + grace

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
            if not self._least_work_lost:
                return found
            unheld = self._nodes.only(~self._nodes.loads.flags(columns.reserved))
            plans = filter(None, (found, self._best(unheld, evictable, at)))
            return min(plans, key=lambda each: cost_of(self._profile, each, at))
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

    def _best(self, nodes: View, evictable: Rows[Pod], at: float) -> Plan | None:
        if not (evictable.size and (roomy := self._with_room(nodes, evictable)).size):
            return None
        best: tuple[tuple[float, ...], Plan] | None = None
        order = self._order(at)
        # kube-scheduler weighs a random sample. These start with the likeliest nodes.
        places = (
            order.likeliest(roomy, evictable)
            if roomy.size > self._wanted
            else np.arange(roomy.size)
        )
        for start in range(0, roomy.size, self._wanted):
            batch = roomy.only(places[start : start + self._wanted])
            for victims in self._reprieve(batch, evictable, order):
                for cost, plan in self._cheapest_first(self._with_gangs(victims, order), order):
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
        if best and self._may_be_too_many(best[1].victims):
            return trimmed(self._profile, best[1], self._filtering.starts)
        return best[1] if best else None

    def _may_be_too_many(self, victims: tuple[Pod, ...]) -> bool:
        """A gang that goes whole may leave room for victims that were chosen before it."""
        keys = set(map(evicted_with, victims))
        gang = self._cluster.groups.gang(keys.pop()) if len(keys) == 1 else None
        return any(victim.group for victim in victims) and not (gang and not gang.spare)

    def _reprieve(self, nodes: View, evictable: Rows[Pod], order: StartTime) -> Iterator[Victims]:
        pods = evictable.only(self._on(nodes, evictable))
        candidates = pods, rows, violating = order.sorted(pods, pods.ints(self._cluster.row_of))
        tried: list[Ints] = []
        for turn in order.turns(candidates):
            if any(np.array_equal(turn, each) for each in tried):
                continue
            tried.append(turn)
            gone = np.ones(pods.size, np.bool_)
            for current in range(turn.max(initial=-1) + 1):
                back = turn == current
                roomy = self._with_room(nodes, pods.only(gone & ~back))
                gone &= ~(back & self._on(roomy, pods))
            yield Victims(pods.only(gone), rows[gone], violating[gone])

    def _with_gangs(self, victims: Victims, order: StartTime) -> Victims:
        cluster = self._cluster
        if not in_gangs(cluster, victims.pods).any():
            return victims
        # A gang without spare members goes whole for any node.
        gangs, wholes = cluster.groups.of(victims.pods), dict[int, Ints]()
        parts = [(victims.pods.numbers, victims.rows)]
        for row, place in {*zip(victims.rows.tolist(), gangs.numbers.tolist(), strict=True)}:
            gang = gangs.table[place]
            if gang.spare or place not in wholes:
                here = victims.pods.only((victims.rows == row) & (gangs.numbers == place))
                going = with_their_gangs(cluster, here) if gang.spare else gang.placed
                wholes[place] = cluster.pods.rows(pod.uid for pod in going).numbers
            parts.append((wholes[place], np.full(len(wholes[place]), row)))
        numbers, rows = map(np.concatenate, zip(*parts, strict=True))
        rows, numbers = np.divmod(np.unique(rows * 2**31 + numbers), 2**31)
        return order.sorted(Rows(cluster.pods, numbers), rows)

    def _cheapest_first(
        self, victims: Victims, order: StartTime
    ) -> Iterator[tuple[tuple[float, ...], Plan]]:
        pods, rows, _ = victims
        if not pods.size:
            return
        first = np.flatnonzero(positions(rows) == 0)
        costs, count = order.costs(victims, first), np.diff(first, append=pods.size)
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
        return self._candidates.blocker(plan, until, avoids)
