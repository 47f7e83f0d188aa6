"""The columns that several plugins share, each as the function that reads it off one object."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scheduler.cluster.state import ABSENT, Load
from scheduler.cluster.table import VACANT, Mask, Rows, T, keyed
from scheduler.objects.node import Node
from scheduler.objects.placement import Taints, Toleration, Tolerations
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import NodeSelector, NodeSelectorTerm, Selector, integer, matcher

# Sums stop here. It leaves room in int64 to add what is nominated and asked for.
_LARGEST_SUM = 2**61
_MOST_KEYS = 8
# Picking rows out pays if it leaves under one in so many.
_FEW = 8
# A selector with no more requirements or terms needs no special care.
_SHORT = 8
# A requirement on a column costs about as much as judging so many rows one by one.
_ROWS_PER_REQUIREMENT = 16


def name(item: Node | Pod | Load) -> str:
    return item.name


def label_keys(item: Node | Pod) -> tuple[str, ...]:
    return tuple(item.labels)


@keyed(label_keys)
def label(item: Node | Pod, key: str) -> str | None:
    return item.labels.get(key)


@keyed(label_keys)
def _is_number(node: Node, key: str) -> bool:
    return integer(node.labels.get(key, "")) is not None


@keyed(label_keys)
def _number(node: Node, key: str) -> int:
    return integer(node.labels.get(key, "")) or 0


def _labels(item: Any) -> object:
    return item.labels


def present(node: Node) -> bool:
    return node is not ABSENT


def taints(node: Node) -> Taints:
    return Taints(node.taints)


def offered(item: Node | Load) -> tuple[str, ...]:
    return tuple(item.allocatable)


@keyed(offered)
def allocatable(node: Node, resource: str) -> int:
    return node.allocatable.get(resource, 0)


@keyed(offered)
def free(load: Load, resource: str) -> int:
    if resource not in load.allocatable:
        return 0
    return load.allocatable[resource] - min(load.requested.get(resource, 0), _LARGEST_SUM)


def reserved(load: Load) -> bool:
    return bool(load.reservations)


def asked(pod: Pod) -> tuple[str, ...]:
    return tuple(pod.requests.amounts)


@keyed(asked)
def request(pod: Pod, resource: str) -> int:
    return pod.requests.amounts.get(resource, 0)


def priority(pod: Pod) -> int:
    return pod.spec.priority


def uid(pod: Pod) -> str:
    return pod.uid


def namespace(pod: Pod) -> str:
    return pod.namespace


def tolerations(pod: Pod) -> Tolerations:
    return Tolerations(pod.spec.tolerations)


def group(pod: Pod) -> str:
    return pod.group


def mounts(pod: Pod) -> bool:
    return bool(pod.volumes)


def has_required_anti_affinity(pod: Pod) -> bool:
    return bool(pod.spec.affinity.pod_anti_affinity.required)


def deleted_at(pod: Pod) -> float:
    return pod.deleted_at


def selected(rows: Rows[T], selector: Selector) -> Mask:
    """Which nodes or pods have labels that meet a valid selector."""
    mask = rows.occupied()
    if len(selector) > _SHORT + rows.size // _ROWS_PER_REQUIREMENT:
        mask = mask.copy()
        mask[mask] = list(map(matcher(selector), rows.objects(_labels)[mask]))
        return mask
    for requirement in selector:
        key, operator = requirement.key, requirement.operator
        values = rows.values(label, key)
        if not values.ids:
            if not requirement.accepts(None):
                return np.zeros(rows.size, np.bool_)
        elif operator == "In":
            mask = mask & values.among(requirement.values)
        elif operator == "NotIn":
            mask = mask & ~values.among(requirement.values)
        elif operator in ("Exists", "DoesNotExist"):
            mask = mask & ((values.codes == VACANT) ^ (operator == "Exists"))
        else:
            numbers, bound = rows.ints(_number, key), int(requirement.values[0])
            beyond = numbers > bound if operator == "Gt" else numbers < bound
            mask = mask & rows.flags(_is_number, key) & beyond
    return mask


def likely(rows: Rows[T], selector: Selector) -> Rows[T]:
    """All that meet the selector and perhaps more: few, if one of its labels is rare."""
    for each in selector[:_SHORT]:
        if each.operator == "In":
            meeting = rows.values(label, each.key).among(each.values)
            if np.count_nonzero(meeting) * _FEW < rows.size:
                return rows.only(meeting)
    return rows


def matching_term(nodes: Rows[Node], term: NodeSelectorTerm) -> Mask:
    if term.fault or not (term.match_expressions or term.match_fields):
        return np.zeros(nodes.size, np.bool_)
    mask = selected(nodes, term.match_expressions)
    for field in term.match_fields:
        named = nodes.values(name).among(field.values)
        mask = mask & (named if field.operator == "In" else ~named)
    return mask


def matching_any(nodes: Rows[Node], selector: NodeSelector) -> Mask:
    if len(selector.node_selector_terms or ()) > _SHORT:
        return nodes.table.derived(_matching_any, selector)[nodes.index]
    return _matching_any(nodes, selector)


def _matching_any(nodes: Rows[Node], selector: NodeSelector) -> Mask:
    mask = np.zeros(nodes.size, np.bool_)
    for term in selector.node_selector_terms or ():
        mask |= matching_term(nodes, term)
    return mask


def allowed_by(nodes: Rows[Node], selector: NodeSelector | None) -> Mask:
    """Without a selector, all are."""
    return nodes.occupied() if selector is None else matching_any(nodes, selector)


def repelling(nodes: Rows[Node], borne: tuple[Toleration, ...]) -> Mask:
    """The nodes whose taints keep off a pod with these tolerations."""
    return nodes.values(taints).where(Tolerations(borne).repelled_by)


def _length(item: T, read: Callable[[T], Sequence[str]]) -> int:
    return len(read(item))


def _hash_at(item: T, read: Callable[[T], Sequence[str]], place: int) -> int:
    return hash(keys[place]) if place < len(keys := read(item)) else 0


def listing(rows: Rows[T], read: Callable[[T], Sequence[str]], key: str) -> Mask:
    """The rows among whose few keys this one is, and those with too many keys to look at."""
    lengths = rows.ints(_length, read)
    found = lengths > _MOST_KEYS
    for place in range(min(_MOST_KEYS, lengths.max(initial=0))):
        found |= rows.ints(_hash_at, read, place) == hash(key)
    return found
