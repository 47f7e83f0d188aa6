"""The domains into which a label, such as the zone, divides the nodes."""

from functools import cached_property

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import VACANT, Ints, Mask, Rows
from scheduler.objects.node import Node


class Topology:
    """Its columns cover every row of the cluster's nodes. Valid until one changes."""

    def __init__(self, nodes: Rows[Node], key: str) -> None:
        values = nodes.values(columns.label, key)
        self.domains = values.codes
        self._ids = values.ids

    @cached_property
    def labelled(self) -> Mask:
        return self.domains.astype(np.bool_)

    def totals(self, rows: Ints) -> Ints:
        """For each domain, how many of these node rows are in it."""
        totals = np.bincount(self.domains.take(rows), minlength=len(self._ids) + 1)
        totals[VACANT] = 0
        return totals

    def around(self, rows: Ints) -> Ints:
        """The same, as the total in each node's domain. It is 0 on a node without the label."""
        return self.totals(rows).take(self.domains)

    def among(self, nodes: Mask | Ints | slice) -> Mask:
        """Which domains have one of these nodes. Those without the label are one domain here."""
        found = np.zeros(len(self._ids) + 1, np.bool_)
        found[self.domains[nodes]] = True
        return found
