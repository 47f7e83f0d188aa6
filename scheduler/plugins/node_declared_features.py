from functools import partial

from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Rows
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Remedy
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod


def _declared(node: Node) -> tuple[str, ...]:
    return node.declared_features


class NodeDeclaredFeatures(Filter):
    points = ("preFilter", "filter")
    static = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        if not pod.spec.node_features:
            return None
        needed = set(pod.spec.node_features)

        def remedy(node: Node) -> Remedy:
            lacking = ", ".join(sorted(needed.difference(node.declared_features)))
            return Remedy(lacking, f"a kubelet that declares {lacking}")

        able = self.cluster.nodes.all().values(_declared).where(needed.issubset)
        reason = "node(s) didn't match Pod's required features"
        return partial(FilterFailure.among, [FilterFailure(reason, ~able, True, remedy=remedy)])

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        match event:
            case NodeEvent(old, new) if old and new:
                return old.declared_features != new.declared_features
        return False
