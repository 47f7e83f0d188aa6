"""Resource scores of every node, kept for the requests that were seen last."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View

_KEPT = 16


class Remembered:
    """A Job's pods ask alike, and between two of them one node has changed. Only that is scored."""

    def __init__(self, score: Callable[[dict[str, int], View], Ints]) -> None:
        self._score = score
        self._kept: OrderedDict[object, tuple[int, Ints | None]] = OrderedDict()

    def __call__(self, asked: dict[str, int], nodes: View) -> Ints:
        # The loads' log has the nodes' own changes too.
        key, cluster, loads = tuple(asked.items()), nodes.cluster, nodes.cluster.loads
        known = self._kept.pop(key, None)
        if len(self._kept) >= _KEPT:
            self._kept.popitem(last=False)
        if known is None:
            self._kept[key] = 0, None
            return self._score(asked, nodes)
        version, scores = known
        if scores is None or len(scores) != len(loads.items):
            scores = self._score(asked, View(cluster))
        elif version != loads.version:
            changed = np.array(loads.changed_since(version))
            scores[changed] = self._score(asked, View(cluster, changed))
        self._kept[key] = loads.version, scores
        return scores[nodes.index]
