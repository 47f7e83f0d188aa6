"""The two orders of victims: who is spared first on a node, and which node's victims go."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.profile import Profile
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod
from scheduler.preemption.budgets import over_budget, positions
from scheduler.preemption.candidates import going, in_gangs, slow, surpluses
from scheduler.preemption.cost import NOBODY, share_of, shares, work_lost

Keys = tuple[NDArray[Any], ...]


class Victims(NamedTuple):
    """Those of many nodes, sorted by node and then by importance."""

    pods: Rows[Pod]
    # The node for whose sake each goes. A gang's members can be elsewhere.
    rows: Ints
    over_budget: Mask


def _started_at(pod: Pod) -> float:
    return pod.started_at


class StartTime:
    """kube-scheduler's: the least important go first, and of those the youngest."""

    def __init__(self, profile: Profile, at: float) -> None:
        self._cluster, self._precedence, self._at = profile.cluster, profile.precedence, at
        self._strict = profile.strict_budgets

    def _importance(self, pods: Rows[Pod]) -> Ints:
        return self._precedence.importance(pods)

    def _lowest(self, pods: Rows[Pod], values: NDArray[Any]) -> Floats:
        """On each node."""
        lowest = np.full(len(self._cluster.nodes.items), math.inf)
        np.minimum.at(lowest, pods.ints(self._cluster.row_of), values.astype(np.float64))
        return lowest

    def likeliest(self, nodes: View, pods: Rows[Pod]) -> Ints:
        """The places of the nodes, by a guess at what their victims would cost."""
        price = 2 * self._importance(pods) + in_gangs(self._cluster, pods)
        return np.argsort(self._lowest(pods, price)[nodes.index], kind="stable")

    def sorted(self, pods: Rows[Pod], rows: Ints) -> Victims:
        # Among equals a gang's member is spared first, since it may take the others with it.
        ganged = in_gangs(self._cluster, pods)
        own = -pods.ints(self._precedence.queue_priority)
        order = np.lexsort((pods.floats(_started_at), own, ~ganged, -self._importance(pods), rows))
        pods, rows = pods.only(order), rows[order]
        return Victims(pods, rows, over_budget(self._cluster, pods, rows, strict=self._strict))

    def turns(self, candidates: Victims) -> Iterator[Ints]:
        """For each way of going about it, the round in which each pod is offered its place back."""
        pods, rows, violating = candidates
        turn: Ints = np.empty(pods.size, np.int64)
        turn[np.lexsort((~slow(pods, self._at), ~violating, rows))] = positions(rows)
        yield turn

    def costs(self, victims: Victims, first: Ints) -> Keys:
        """For the nodes whose victims begin at `first`. The two last resorts lead."""
        pods, rows, violating = victims
        if self._strict:
            # The pods that are spared spend nothing.
            violating = over_budget(self._cluster, pods, rows, strict=True)
        importance = self._importance(pods)
        return (
            np.add.reduceat(violating.astype(np.int64), first),
            np.maximum.reduceat(slow(pods, self._at).astype(np.int64), first),
            importance[first],
            np.add.reduceat(importance + 2**31, first),
            np.diff(first, append=pods.size),
            -pods.floats(_started_at)[first],
        )


class LeastWorkLost(StartTime):
    """Among the least important, those that lose the least. Pods that are going are free."""

    def __init__(
        self, profile: Profile, at: float, preemptor: Pod, gone_by: float, copies: int
    ) -> None:
        """It would rather not wait past `gone_by`. Room counts for up to so many `copies` of it."""
        super().__init__(profile, at)
        self._preemptor, self._gone_by, self._copies = preemptor, gone_by, copies
        every = self._cluster.pods.all()
        # By a pod's row.
        self._going = going(self._cluster, every)
        self._shares, self._work = shares(self._cluster, every), work_lost(profile, every, at)

    @cached_property
    def _gang_work(self) -> Floats:
        """By a pod's row, that of its whole gang."""
        codes = self._cluster.groups.of(self._cluster.pods.all()).numbers
        return np.bincount(codes, self._work)[codes].astype(np.float64)

    def _importance(self, pods: Rows[Pod]) -> Ints:
        return np.where(self._going[pods.index], NOBODY, self._precedence.importance(pods))

    def _priority(self, pods: Rows[Pod]) -> Ints:
        return np.where(self._going[pods.index], NOBODY, pods.ints(self._precedence.queue_priority))

    def _lingering(self, pods: Rows[Pod]) -> Mask:
        gone_at = pods.floats(columns.deleted_at)
        return (self._gone_by < gone_at) & (gone_at < math.inf)

    def _ganged(self, pods: Rows[Pod]) -> Mask:
        return in_gangs(self._cluster, pods) & ~self._going[pods.index]

    def _over_budget(self, pods: Rows[Pod], rows: Ints) -> Mask:
        """The cheapest spend the budgets first, so the others are the ones to be spared."""
        found = np.zeros(pods.size, np.bool_)
        if not self._cluster.objects(DISRUPTION_BUDGETS):
            return found
        order = np.lexsort((self._work[pods.index], self._importance(pods), rows))
        order = order[~self._going[pods.index][order]]
        if order.size:
            found[order] = over_budget(
                self._cluster, pods.only(order), rows[order], strict=self._strict
            )
        return found

    def likeliest(self, nodes: View, pods: Rows[Pod]) -> Ints:
        """The more of a node is needed, the less the cheapest of its pods say about its cost."""
        work, share = self._work[pods.index], self._shares[pods.index].clip(1e-18)
        if self._copies == 1 and (ganged := self._ganged(pods)).any():
            work = np.where(
                ganged & (surpluses(self._cluster, pods) == 0), self._gang_work[pods.index], work
            )
        rows, size = pods.ints(self._cluster.row_of), len(self._cluster.nodes.items)
        all_work, all_shares = (np.bincount(rows, x, size)[nodes.index] for x in (work, share))
        asked = self._preemptor.requests.amounts.items()
        lacking = np.max([1 - nodes.free(name) / amount for name, amount in asked], axis=0).clip(
            0, 1
        )
        needed = lacking * share_of(self._cluster, self._preemptor)
        part = (needed / all_shares.clip(1e-18)).clip(max=1)
        rate = self._lowest(pods, work / share)[nodes.index].clip(max=1e300)
        guess = all_work * part**2 + needed * rate * (1 - part)
        guess = np.maximum(guess, self._lowest(pods, work)[nodes.index])
        return np.lexsort((guess, self._lowest(pods, self._importance(pods))[nodes.index]))

    def sorted(self, pods: Rows[Pod], rows: Ints) -> Victims:
        keys = pods.floats(_started_at), -self._work[pods.index], -self._priority(pods)
        order = np.lexsort((*keys, -self._importance(pods), rows))
        pods, rows = pods.only(order), rows[order]
        return Victims(pods, rows, self._over_budget(pods, rows))

    def _wholes(self, pods: Rows[Pod], rows: Ints) -> Iterator[Mask]:
        """Ways to say which pods take their gang with them. An elastic gang leaves a choice."""
        ganged = self._ganged(pods)
        yield ganged
        if (
            ganged.any()
            and (elastic := ganged & ((spare := surpluses(self._cluster, pods)) > 0)).any()
        ):
            yield ganged & ~elastic
            # All but its cheapest members on the node.
            part = rows * (2**31) + self._cluster.groups.of(pods).numbers
            order = np.lexsort((-np.arange(pods.size), part))
            from_cheapest = np.empty(pods.size, np.int64)
            from_cheapest[order] = positions(part[order])
            yield ganged & (from_cheapest >= spare)

    def turns(self, candidates: Victims) -> Iterator[Ints]:
        pods, rows, violating = candidates
        resort = 4 * violating + 2 * slow(pods, self._at) + self._lingering(pods)
        for whole in self._wholes(pods, rows):
            # A gang's members on one node are spared together, or not at all.
            names, work = -1 - np.arange(pods.size), self._work[pods.index]
            if whole.any():
                names = np.where(
                    whole, rows * (2**31) + self._cluster.groups.of(pods).numbers, names
                )
                work = np.where(whole, self._gang_work[pods.index], work)
            _, first, item = np.unique(names, return_index=True, return_inverse=True)
            worst = np.zeros(len(first), np.int64)
            np.maximum.at(worst, item, resort)
            importance = self._importance(pods)
            priority = np.where(whole, importance, self._priority(pods))
            keys = -priority[first], -importance[first], -worst, rows[first]
            # The cheapest set is a knapsack. Sparing the dearest first, and sparing those that are
            # dearest for their size, each find it where the other fails.
            size = np.bincount(item, self._shares[pods.index]).clip(1e-18)
            for price in (work[first], work[first] / size):
                order, turn = np.lexsort((first, -price, *keys)), np.empty(len(first), np.int64)
                turn[order] = positions(rows[first][order])
                yield turn[item]

    def costs(self, victims: Victims, first: Ints) -> Keys:
        pods, rows, _ = victims
        work = np.add.reduceat(self._work[pods.index], first)
        if self._copies > 1:
            asked = self._preemptor.requests.amounts.items()
            amounts = (
                (pods.ints(columns.request, x), amount) for x, amount in asked if x != "pods"
            )
            room = [np.add.reduceat(each / amount, first) for each, amount in amounts]
            work /= np.min(room, axis=0).clip(1, self._copies) if room else 1
        return (
            np.add.reduceat(self._over_budget(pods, rows).astype(np.int64), first),
            np.maximum.reduceat(slow(pods, self._at).astype(np.int64), first),
            np.maximum.reduceat(self._lingering(pods).astype(np.int64), first),
            np.maximum.reduceat(self._importance(pods), first),
            np.maximum.reduceat(self._priority(pods), first),
            work,
            np.add.reduceat((~self._going[pods.index]).astype(np.int64), first),
            -pods.floats(_started_at)[first],
        )
