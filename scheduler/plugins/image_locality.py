import numpy as np

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework.points import MAX_SCORE, Score
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

# Below the one a pull takes no time worth saving. Above the other, per container, all are alike.
_LEAST = 23 * 2**20
_MOST = 1000 * 2**20


def _image_names(node: Node) -> list[str]:
    return [name for image in node.images for name in image.names or ()]


class ImageLocality(Score):
    """Prefers nodes that have the pod's images, the more so the more nodes have them."""

    points = ("score",)

    def is_default(self, pod: Pod) -> bool:
        return True

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        saved: Ints | int = 0
        most = _MOST * len(pod.spec.images)
        for image in pod.spec.images:
            name = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
            having = self.cluster.nodes.holding(_image_names, name)
            if having is not None:
                first = self.cluster.nodes[having.argmax()]
                size = next(each.size_bytes for each in first.images if name in (each.names or ()))
                # Weighted by that share, or all pods would pile onto the first node to pull it.
                share = np.count_nonzero(having) / self.cluster.node_count
                saved = saved + having[nodes.index] * max(-most, min(int(size * share), most))
        if isinstance(saved, int):
            return None
        scores: Ints = MAX_SCORE * (saved.clip(_LEAST, most) - _LEAST) // (most - _LEAST)
        return scores
