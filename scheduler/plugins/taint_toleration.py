from functools import partial

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import (
    MAX_SCORE,
    Filter,
    FilterFailure,
    NodeFilter,
    Remedy,
    Score,
    normalized,
)
from scheduler.objects.node import Node
from scheduler.objects.placement import Taints, Toleration, Tolerations
from scheduler.objects.pod import Pod

_CORDON = "node.kubernetes.io/unschedulable:NoSchedule"


def _remedy(pod: Pod, node: Node) -> Remedy:
    borne = columns.tolerations(pod)
    taints = [
        f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
        for taint in node.taints
        if borne.repelled_by(Taints((taint,)))
    ]
    # This one comes and goes with the cordon.
    lasting = [each for each in taints if not (node.unschedulable and each == _CORDON)]
    change = f"a toleration of {', '.join(lasting)}" if lasting else "to be uncordoned"
    return Remedy(", ".join(taints), change)


def _repelling(nodes: Rows[Node], tolerations: tuple[Toleration, ...]) -> Mask | None:
    mask = columns.repelling(nodes, tolerations)
    return mask if mask.any() else None


def _discouraging(nodes: Rows[Node], tolerations: tuple[Toleration, ...]) -> Ints | None:
    count = partial(Tolerations(tolerations).untolerated, effect="PreferNoSchedule")
    counts = nodes.values(columns.taints).map(count, np.int64)
    return counts if counts.any() else None


class TaintToleration(Filter, Score):
    points = ("filter", "preScore", "score")
    static = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        repelling = self.cluster.nodes.derived(_repelling, pod.spec.tolerations)
        if repelling is None:
            return None
        reason = "node(s) had untolerated taint(s)"
        return partial(
            FilterFailure.among,
            [FilterFailure(reason, repelling, True, remedy=partial(_remedy, pod))],
        )

    def score(self, pod: Pod, nodes: View) -> Ints | int:
        counts = nodes.table.derived(_discouraging, pod.spec.tolerations)
        return MAX_SCORE if counts is None else MAX_SCORE - normalized(counts[nodes.index])

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        match event:
            case NodeEvent(old, new) if old and new:
                return old.taints != new.taints
        return False

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask | bool:
        if not node.taints:
            return True
        nodes = View.of(self.cluster, node.name)
        taints = nodes.objects(columns.taints)[0]
        return pending.values(columns.tolerations).where(lambda each: not each.repelled_by(taints))
