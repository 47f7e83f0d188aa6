"""The nodes that a filter is asked about, each in a what-if of its own.

Nominations ask "and if those pods were there too?", preemption "and if these were gone?". Both
ask it of many nodes at once, and of each node alone: what is supposed on one node says nothing of
the next. Filters judge sums over a node's pods, so a what-if is a column of changes to such sums.
"""

from collections.abc import Callable

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster, Load
from scheduler.cluster.table import Ints, Mask, Rows, Table
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

# What each pod adds to a sum: an amount, or whether it counts.
Weights = Callable[[Rows[Pod]], Ints | Mask]


class Counted:
    """The pods that count for a check, which may be made many times while nothing changes."""

    def __init__(
        self, cluster: Cluster, counts: Callable[[Rows[Pod]], Mask], among: Rows[Pod] | None = None
    ) -> None:
        """`among` holds all the standing pods that count."""
        self._counts = counts
        self._known: dict[Table[Pod], tuple[int, Mask]] = {}
        self._last: tuple[View | None, Ints | int] = None, 0
        # The node row of each standing one.
        self.rows = cluster.rows_of(counts, among)

    def __call__(self, pods: Rows[Pod]) -> Mask:
        table = pods.table
        if table not in self._known or self._known[table][0] != table.version:
            self._known[table] = table.version, self._counts(table.all())
        return self._known[table][1][pods.index]

    def change(self, nodes: "View") -> Ints | int:
        """`nodes.change`, for checks that ask once for each topology key."""
        if self._last[0] is not nodes:
            self._last = nodes, nodes.change(self)
        return self._last[1]


class View(Rows[Node]):
    __slots__ = ("_supposed", "cluster")

    def __init__(
        self,
        cluster: Cluster,
        index: slice | Ints | None = None,
        supposed: tuple[tuple[Rows[Pod], int], ...] = (),
    ) -> None:
        super().__init__(cluster.nodes, slice(len(cluster.nodes.items)) if index is None else index)
        self.cluster = cluster
        self._supposed = supposed

    @classmethod
    def of(cls, cluster: Cluster, node_name: str) -> "View":
        return cls(cluster, np.array([cluster.nodes.row(node_name)]))

    def only(self, chosen: Mask | Ints) -> "View":
        return View(self.cluster, super().only(chosen).index, self._supposed)

    def adding(self, pods: Rows[Pod]) -> "View":
        return View(self.cluster, self.index, (*self._supposed, (pods, 1)))

    def without(self, pods: Rows[Pod]) -> "View":
        return View(self.cluster, self.index, (*self._supposed, (pods, -1)))

    def allocatable(self, resource: str) -> Ints:
        return self.ints(columns.allocatable, resource)

    @property
    def loads(self) -> Rows[Load]:
        """As they stand, whatever is supposed."""
        return Rows(self.cluster.loads, self.index)

    def free(self, resource: str) -> Ints:
        """Below zero on a node that is overcommitted."""
        free = self.loads.ints(columns.free, resource)
        if not self._supposed:
            return free
        change = self.change(lambda pods: pods.ints(columns.request, resource))
        # A node that does not offer it gains none by losing pods that ask for it.
        left: Ints = np.minimum(free - change, self.allocatable(resource))
        return left

    def change(self, weights: Weights) -> Ints | int:
        """What the supposed comings and goings add to a sum, on each node."""
        if not self._supposed:
            return 0
        change = np.zeros(len(self.table.items), np.int64)
        for pods, sign in self._supposed:
            np.add.at(change, pods.ints(self.cluster.row_of), sign * weights(pods))
        return change[self.index]

    @property
    def coming(self) -> list[Rows[Pod]]:
        return [pods for pods, sign in self._supposed if sign > 0]

    @property
    def going(self) -> list[Rows[Pod]]:
        return [pods for pods, sign in self._supposed if sign < 0]

    def supposed(self, matters: Callable[[Pod], bool]) -> dict[str, dict[str, Pod | None]]:
        """For what is no sum: by node and UID, the pods that come, and None for those that go."""
        found: dict[str, dict[str, Pod | None]] = {}
        for pods, sign in self._supposed:
            for pod in pods.only(pods.flags(matters)):
                found.setdefault(pod.node_name, {})[pod.uid] = pod if sign > 0 else None
        return found
