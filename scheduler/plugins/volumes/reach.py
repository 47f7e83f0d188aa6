"""Which volumes, or capacities, each node can reach.

Local volumes number thousands, each with a selector for its own node. Such selectors are not
judged one by one, but joined with the nodes on a hash of the labels' values.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Ints, Rows
from scheduler.objects.node import Node
from scheduler.objects.selectors import NodeSelector
from scheduler.objects.storage import Capacity
from scheduler.objects.volumes import Volume

T = TypeVar("T", Volume, Capacity)

NONE = -1
_MOST_PINS = 8


def _selector(item: Volume | Capacity) -> NodeSelector | None:
    return item.nodes


def _pin(item: Volume | Capacity) -> tuple[tuple[str, str], ...]:
    """The keys and values, if the selector says no more than that some labels have one value."""
    match item.nodes and item.nodes.node_selector_terms:
        case (term,) if not term.fault:
            wanted = term.match_expressions
            if len(wanted) <= _MOST_PINS and all(
                each.operator == "In" and len(each.values) == 1 for each in wanted
            ):
                return tuple((each.key, each.values[0]) for each in wanted)
    return ()


def _pin_keys(item: Volume | Capacity) -> tuple[str, ...]:
    return tuple(key for key, _ in _pin(item))


def _pin_hash(item: Volume | Capacity) -> int:
    return hash(_pin(item))


def _label_hash(node: Node, *keys: str) -> int:
    return hash(tuple((key, node.labels.get(key)) for key in keys))


def within_reach(items: Rows[T], nodes: Rows[Node], depth: int) -> Iterator[Ints]:
    """Columns of an item's row, or NONE, for each node.

    Among them are the first `depth` items that a node can reach.
    """
    if not items.size:
        return
    keys = items.values(_pin_keys)
    for key, code in list(keys.ids.items()):
        group = items.only(keys.codes == code)
        if key and group.size:
            pins = group.ints(_pin_hash)
            order = np.argsort(pins, kind="stable")
            pins, rows, labels = pins[order], group.numbers[order], nodes.ints(_label_hash, *key)
            first = np.searchsorted(pins, labels)
            for place in range(depth):
                at = np.minimum(first + place, len(pins) - 1)
                yield np.where(pins[at] == labels, rows[at], NONE)
        elif group.size:
            selectors = group.values(_selector).codes
            for each in np.unique(selectors):
                rows = group.numbers[selectors == each][:depth]
                reached = columns.allowed_by(nodes, items.table[rows[0]].nodes)
                yield from (np.where(reached, row, NONE) for row in rows)
