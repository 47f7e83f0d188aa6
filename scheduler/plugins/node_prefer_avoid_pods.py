from collections.abc import Iterator

from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework.points import MAX_SCORE, Score
from scheduler.framework.reports import Notice
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod


def _avoided(node: Node) -> tuple[tuple[str, str], ...]:
    return node.avoids.controllers


class NodePreferAvoidPods(Score):
    """Keeps a controller's pods off the nodes that name it, unless they fit nowhere else."""

    points = ("score",)

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        if pod.controller is None:
            return None
        avoiding = self.cluster.nodes.holding(_avoided, (pod.controller.kind, pod.controller.uid))
        return None if avoiding is None else MAX_SCORE * ~avoiding[nodes.index]

    def notices(self, event: ClusterEvent) -> Iterator[Notice]:
        match event:
            case NodeEvent(old, new) if new and not (old and old.avoids == new.avoids):
                if new.avoids.problem:
                    yield Notice(new.reference, "InvalidPreferAvoidPods", new.avoids.problem)
