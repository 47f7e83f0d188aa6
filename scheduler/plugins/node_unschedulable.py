from collections.abc import Iterator

from scheduler.cluster import columns
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.plugin import Change, Check, Filter, Misfit, Remedy
from scheduler.objects.node import NODES, Node
from scheduler.objects.placement import Taint, Taints, tolerated
from scheduler.objects.pod import Pod

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_CORDONED = Taints((_CORDON,))


def _cordoned(node: Node) -> bool:
    return node.unschedulable


def _remedy(node: Node) -> Remedy:
    return Remedy("", "to be uncordoned")


def _check(nodes: View) -> Iterator[Misfit]:
    reason = "node(s) were unschedulable"
    yield Misfit(reason, nodes.flags(_cordoned), unresolvable=True, remedy=_remedy)


class NodeUnschedulable(Filter):
    points = ("filter",)

    def filter(self, pod: Pod) -> Check | None:
        return None if tolerated(_CORDON, pod.spec.tolerations) else _check

    def wakes(self, change: Change, parked: Rows[Pod]) -> bool:
        kind, old, new = change
        return kind is NODES and bool(new and old and old.unschedulable and not new.unschedulable)

    def could_use(self, node: Node, parked: Rows[Pod]) -> Mask | bool:
        return not node.unschedulable or parked.values(columns.tolerations).where(
            lambda each: not each.repelled_by(_CORDONED)
        )
