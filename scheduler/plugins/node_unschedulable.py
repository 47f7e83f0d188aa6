from collections.abc import Iterator

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Remedy
from scheduler.objects.node import Node
from scheduler.objects.placement import Taint, Taints, tolerated
from scheduler.objects.pod import Pod

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_CORDONED = Taints((_CORDON,))


def _cordoned(node: Node) -> bool:
    return node.unschedulable


def _remedy(node: Node) -> Remedy:
    return Remedy("", "to be uncordoned")


def _check(nodes: View) -> Iterator[FilterFailure]:
    reason = "node(s) were unschedulable"
    yield FilterFailure(reason, nodes.flags(_cordoned), unresolvable=True, remedy=_remedy)


class NodeUnschedulable(Filter):
    points = ("filter",)
    static = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        return None if tolerated(_CORDON, pod.spec.tolerations) else _check

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        match event:
            case NodeEvent(old, new) if old and new:
                return old.unschedulable and not new.unschedulable
        return False

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask | bool:
        return not node.unschedulable or pending.values(columns.tolerations).where(
            lambda each: not each.repelled_by(_CORDONED)
        )
