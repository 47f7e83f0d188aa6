"""How many of a node's idle GPUs are stranded: the more of the pods cannot use them, the more.

The measure is that of Weng et al., USENIX ATC 2023. Here the shapes are summed into a table once,
so that the cost for a node does not grow with their number.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.objects.node import Node
from scheduler.plugins.node_affinity import Demands, meeting

# The table tells apart so many amounts of each resource, choices of nodes, and kinds of node.
_MOST_STEPS, _MOST_DEMANDS, _MOST_KINDS = 48, 24, 16


class PodShape(NamedTuple):
    gpus: int
    cpu: int
    memory: int
    nodes: Demands


def _steps(amounts: Ints) -> Ints:
    """If there are too many, some are rounded up to the next."""
    distinct = np.unique(amounts)
    return distinct[::-1][:: -(-len(distinct) // _MOST_STEPS)][::-1].copy()


class Stranding:
    """For one resource. Valid until a node changes."""

    def __init__(self, shapes: Counter[PodShape], nodes: Rows[Node]) -> None:
        amounts = np.array([each[:3] for each in shapes], np.int64).T
        self._steps = list(map(_steps, amounts))
        self._kinds, allowed = _kinds_of_node(shapes, nodes)
        shares = np.array(list(shapes.values()), np.float32) / shapes.total()
        # By kind of node, and by the steps that it has room for: the share of pods that fit.
        table = np.zeros((len(allowed), *(len(each) + 1 for each in self._steps)), np.float32)
        places = [x.searchsorted(y) + 1 for x, y in zip(self._steps, amounts, strict=True)]
        for kind, usable in zip(table, allowed, strict=True):
            np.add.at(kind, tuple(places), usable * shares)
        for axis in (1, 2, 3):
            table.cumsum(axis, out=table)
        self._unable = (1 - table).clip(0)

    def __call__(self, rows: Ints, gpus: Ints, cpu: Ints, memory: Ints) -> Floats:
        """On nodes that have this much free."""
        free = zip(self._steps, (gpus, cpu, memory), strict=True)
        places = (steps.searchsorted(amounts, "right") for steps, amounts in free)
        stranded: Floats = gpus * self._unable[(self._kinds[rows], *places)]
        return stranded


def _kinds_of_node(shapes: Counter[PodShape], nodes: Rows[Node]) -> tuple[Ints, Floats]:
    """The kind of each node and, for each kind, the shapes that may use it, as by its GPU model."""
    wanted = Counter[Demands]()
    for shape, count in shapes.items():
        wanted[shape.nodes] += count * any(shape.nodes)
    bits, marks = dict[Demands, int](), np.zeros(nodes.size, np.int64)
    for place, (demands, _) in enumerate((+wanted).most_common(_MOST_DEMANDS)):
        finer = marks | ~nodes.table.derived(meeting, *demands) * (1 << place)
        if len(np.unique(finer)) <= _MOST_KINDS:
            bits[demands], marks = 1 << place, finer
    refusing, kinds = np.unique(marks, return_inverse=True)
    own = np.array([bits.get(each.nodes, 0) for each in shapes])
    return kinds, (refusing[:, None] & own == 0).astype(np.float64)
