"""The nodes as a tree of domains, such as blocks and their racks, and a gang's share of it."""

from collections.abc import Iterator

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import VACANT, Ints, Mask, Rows
from scheduler.objects.node import Node


def _ranks(nodes: Rows[Node], label: str) -> Ints:
    """Of each node's value, so that nothing depends on the order in which nodes came."""
    values = nodes.values(columns.label, label)
    ranks = np.zeros(len(values.ids) + 1, np.int64)
    ranks[[values.ids[each] for each in sorted(filter(_given, values.ids), key=natural)]] = (
        np.arange(1, len(values.ids) + 1)
    )
    return ranks[values.codes]


def _given(value: str | None) -> bool:
    return value is not None


def natural(name: str | None) -> tuple[str, int, str]:
    """Sorts `node-9` before `node-10`."""
    name = name or ""
    return name.rstrip("0123456789"), len(name), name


class Tree:
    """Its columns cover every row of the cluster's nodes. Valid until one changes."""

    def __init__(self, nodes: Rows[Node], levels: tuple[str, ...]) -> None:
        self._nodes, self.levels = nodes, levels
        ranks = [_ranks(nodes, label) for label in levels]
        self.labelled: list[Mask] = [each != VACANT for each in ranks]
        # For each level, each node's domain, from 1 and in order. Rack names repeat across blocks,
        # so a domain is a whole path. A node that the path does not reach is a domain of its own.
        self.domains: list[Ints] = []
        above = np.zeros(nodes.size, np.int64)
        for depth, own in enumerate(ranks):
            reached = np.logical_or.reduce(self.labelled[depth:])
            own = np.where(reached, own, own.max(initial=0) + 1 + nodes.numbers)
            above = np.unique(above * (own.max(initial=0) + 1) + own, return_inverse=True)[1] + 1
            self.domains.append(above)

    def name(self, depth: int, row: int) -> str:
        node = self._nodes.table[row]
        path = (node.labels[x] or '""' for x in self.levels[: depth + 1] if x in node.labels)
        return "/".join(path) if self.labelled[depth][row] else f"node {node.name}"

    def share_out(self, slots: Ints, members: int, near: Ints, depth: int = 0) -> list[int]:
        """A node's row for each member, in the tree's order. `slots` must be enough.

        `near` counts the gang's members that each node has already.
        """
        return self._share_out(slots.nonzero()[0], slots, members, near, depth)

    def _share_out(
        self, rows: Ints, slots: Ints, members: int, near: Ints, depth: int
    ) -> list[int]:
        if depth == len(self.levels):
            rows = np.array(sorted(rows.tolist(), key=lambda x: natural(self._nodes.table[x].name)))
            shares = sorted(_shares(slots[rows], near[rows], members))
            return [int(rows[child]) for child, share in shares for _ in range(share)]
        domains = self.domains[depth]
        room = np.bincount(domains[rows], slots[rows]).astype(np.int64)
        return [
            row
            for child, share in sorted(_shares(room, np.bincount(domains, near), members))
            for row in self._share_out(rows[domains[rows] == child], slots, share, near, depth + 1)
        ]


def _shares(room: Ints, near: Ints, members: int) -> Iterator[tuple[int, int]]:
    """Of the fewest children: the roomiest are taken whole, until a tightest holds the rest."""
    room, near = room.copy(), near[: len(room)]
    for child in np.lexsort((-room, -near)).tolist():
        if (enough := room >= members).any() and (near[enough].any() or not near[child]):
            yield int(np.lexsort((room, -near, ~enough))[0]), members
            return
        if share := int(room[child]):
            yield child, share
        members, room[child] = members - share, 0


def domains_of(nodes: Rows[Node], levels: tuple[str, ...]) -> Ints:
    """Each node's at the last level, or 0 if it lacks that label. With no levels, all are one."""
    if not levels:
        return np.ones(nodes.size, np.int64)
    tree = nodes.table.derived(Tree, levels)
    return tree.domains[-1] * tree.labelled[-1]
