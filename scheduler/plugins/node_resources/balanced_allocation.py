import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Load
from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import MAX_SCORE, Args, Score
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.plugins.node_resources.scoring import CPU_AND_MEMORY, ResourceSpec, counted, divisors


def _requested(load: Load, resource: str) -> int:
    return load.requested.get(resource, 0)


def _half_if_both(nodes: Rows[Node], one: str, other: str) -> Floats:
    both = np.minimum(nodes.ints(columns.allocatable, one), nodes.ints(columns.allocatable, other))
    return np.where(both > 0, 0.5, 0.0)


class NodeResourcesBalancedAllocationArgs(Args, frozen=True):
    resources: tuple[ResourceSpec, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("resources: a name is listed twice")
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("resources: every weight must be 1")


class NodeResourcesBalancedAllocation(Score):
    """Prefers the node on which all resources would be used to the same degree."""

    points = ("preScore", "score")
    relative = False
    args_type = NodeResourcesBalancedAllocationArgs
    args: NodeResourcesBalancedAllocationArgs

    def is_default(self, pod: Pod) -> bool:
        return self.args.resources == CPU_AND_MEMORY

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        amounts, loads = pod.requests.amounts, nodes.loads
        names = [resource.name for resource in counted(amounts, self.args.resources)]
        if amounts.keys().isdisjoint(names):
            return None
        shares = []
        for name in names:
            share = loads.floats(_requested, name) + float(amounts.get(name, 0))
            share /= nodes.table.derived(divisors, name)[nodes.index]
            shares.append(np.minimum(share, 1.0, out=share))
        if len(names) == 2:
            deviation = np.abs(shares[0] - shares[1])
            deviation *= nodes.table.derived(_half_if_both, *names)[nodes.index]
        else:
            table, kept = np.array(shares), np.array([nodes.allocatable(x) > 0 for x in names])
            count = kept.sum(axis=0)
            mean = table.sum(axis=0) / np.maximum(count, 1)
            variance = (((table - mean) * kept) ** 2).sum(axis=0) / np.maximum(count, 1)
            # For two shares this is the same number, but the last bit can differ, and so the score.
            half_gap = (table.max(axis=0) - np.where(kept, table, 1).min(axis=0)) / 2
            deviation = np.where(count == 2, half_gap, np.sqrt(variance))
        scores: Ints = ((1.0 - deviation) * float(MAX_SCORE)).astype(np.int64)
        return scores
