from functools import cached_property

import numpy as np

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework.plugin import MAX_SCORE, Args, Scorer
from scheduler.objects.pod import Pod
from scheduler.plugins.node_resources.remembered import Remembered
from scheduler.plugins.node_resources.scoring import CPU_AND_MEMORY, ResourceSpec, counted


class NodeResourcesBalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceSpec, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("resources: a name is listed twice")
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("resources: every weight must be 1")


class NodeResourcesBalancedAllocation(Scorer):
    """Prefers the node on which all resources would be used to the same degree."""

    points = ("preScore", "score")
    args_type = NodeResourcesBalancedAllocationArgs
    args: NodeResourcesBalancedAllocationArgs

    @cached_property
    def _scores(self) -> Remembered:
        return Remembered(self._balance)

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        amounts = pod.requests.amounts
        asks = any(each.name in amounts for each in counted(amounts, self.args.resources))
        return self._scores(amounts, nodes) if asks else None

    def _balance(self, amounts: dict[str, int], nodes: View) -> Ints:
        names = [resource.name for resource in counted(amounts, self.args.resources)]
        offered, shares = [], []
        for name in names:
            allocatable = nodes.allocatable(name)
            used = np.minimum(nodes.requested(name) + amounts.get(name, 0), allocatable)
            offered.append(allocatable > 0)
            shares.append(used / np.maximum(allocatable, 1))
        if len(names) == 2:
            deviation = np.abs(shares[0] - shares[1]) / 2 * (offered[0] & offered[1])
        else:
            table, kept = np.array(shares), np.array(offered)
            count = kept.sum(axis=0)
            mean = table.sum(axis=0) / np.maximum(count, 1)
            variance = (((table - mean) * kept) ** 2).sum(axis=0) / np.maximum(count, 1)
            # For two shares this is the same number, but the last bit can differ, and so the score.
            half_gap = (table.max(axis=0) - np.where(kept, table, 1).min(axis=0)) / 2
            deviation = np.where(count == 2, half_gap, np.sqrt(variance))
        scores: Ints = ((1 - deviation) * MAX_SCORE).astype(np.int64)
        return scores
