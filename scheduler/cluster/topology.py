"""The domains into which a label, such as the zone, divides the nodes."""

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask


class Topology:
    """Its columns cover every row of the cluster's nodes."""

    def __init__(self, cluster: Cluster, key: str) -> None:
        nodes = cluster.nodes.all()
        values = nodes.values(columns.label, key)
        self.domains = values.codes
        self.labelled: Mask = nodes.flags(columns.labelled, key)
        self._ids = values.ids

    def totals(self, rows: Ints, weights: Ints | None = None) -> Ints:
        """For each domain, the number or weight of those that stand on these node rows."""
        totals = np.bincount(self.domains[rows], weights, minlength=len(self._ids) + 1)
        totals[self._ids.get(None, 0)] = 0
        return totals.astype(np.int64, copy=False)

    def around(self, rows: Ints, weights: Ints | None = None) -> Ints:
        """The same, as the total in each node's domain. It is 0 on a node without the label."""
        return self.totals(rows, weights).take(self.domains)

    def among(self, nodes: Mask | Ints | slice) -> Mask:
        """Which domains have one of these nodes. Those without the label are one domain here."""
        found = np.zeros(len(self._ids) + 1, np.bool_)
        found[self.domains[nodes]] = True
        return found
