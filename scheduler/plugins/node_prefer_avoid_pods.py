from collections.abc import Iterator

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework.plugin import MAX_SCORE, Change, Notice, Scorer
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod


def _avoided(node: Node) -> tuple[tuple[str, str], ...]:
    return node.avoids.controllers


class NodePreferAvoidPods(Scorer):
    """Keeps a controller's pods off the nodes that name it, unless they fit nowhere else."""

    points = ("score",)

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        if pod.controller is None:
            return None
        avoiding = self.cluster.nodes.holding(_avoided, (pod.controller.kind, pod.controller.uid))
        return None if avoiding is None else MAX_SCORE * ~avoiding[nodes.index]

    def notices(self, change: Change) -> Iterator[Notice]:
        kind, old, new = change
        if kind is NODES and new and new.avoids.problem and not (old and old.avoids == new.avoids):
            yield Notice(new.reference, "InvalidPreferAvoidPods", new.avoids.problem)
