from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.plugin import (
    MAX_SCORE,
    Change,
    Check,
    Filter,
    Misfit,
    Remedy,
    Scorer,
    normalized,
)
from scheduler.objects.node import NODES, Node
from scheduler.objects.placement import Taint, repels, tolerated
from scheduler.objects.pod import Pod

_CORDON = "node.kubernetes.io/unschedulable:NoSchedule"


def _remedy(pod: Pod, node: Node) -> Remedy:
    taints = [
        f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
        for taint in node.taints
        if repels((taint,), pod.spec.tolerations)
    ]
    # This one comes and goes with the cordon.
    lasting = [each for each in taints if not (node.unschedulable and each == _CORDON)]
    change = f"a toleration of {', '.join(lasting)}" if lasting else "to be uncordoned"
    return Remedy(", ".join(taints), change)


class TaintToleration(Filter, Scorer):
    points = ("filter", "preScore", "score")

    def filter(self, pod: Pod) -> Check:
        def check(nodes: View) -> Iterator[Misfit]:
            taints = nodes.values(columns.taints)
            if any(taints.ids):
                repelled = taints.where(lambda each: repels(each, pod.spec.tolerations))
                reason = "node(s) had untolerated taint(s)"
                yield Misfit(reason, repelled, unresolvable=True, remedy=partial(_remedy, pod))

        return check

    def score(self, pod: Pod, nodes: View) -> Ints | int:
        def discouraging(taints: tuple[Taint, ...]) -> int:
            return sum(
                taint.effect == "PreferNoSchedule" and not tolerated(taint, pod.spec.tolerations)
                for taint in taints
            )

        taints = nodes.values(columns.taints)
        if not any(map(discouraging, taints.ids)):
            return MAX_SCORE
        return MAX_SCORE - normalized(taints.map(discouraging, np.int64))

    def wakes(self, change: Change, parked: Rows[Pod]) -> bool:
        kind, old, new = change
        return bool(kind is NODES and old and new and old.taints != new.taints)

    def could_use(self, node: Node, parked: Rows[Pod]) -> Mask:
        return parked.values(columns.tolerations).where(lambda each: not repels(node.taints, each))
