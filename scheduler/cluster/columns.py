"""The columns that several plugins share, each as the function that reads it off one object."""

from collections.abc import Callable, Sequence

import numpy as np

from scheduler.cluster.state import ABSENT, Load
from scheduler.cluster.table import Mask, Rows, T
from scheduler.objects.node import Node
from scheduler.objects.placement import Taint, Toleration, repels
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import NodeSelector, NodeSelectorTerm, Selector

# Sums stop here. It leaves room in int64 to add what is nominated and asked for.
_LARGEST_SUM = 2**61
_MOST_KEYS = 8
# Picking rows out pays if it leaves under one in so many.
_FEW = 8


def name(item: Node | Pod | Load) -> str:
    return item.name


def label(item: Node | Pod, key: str) -> str | None:
    return item.labels.get(key)


def labelled(node: Node, key: str) -> bool:
    return key in node.labels


def present(node: Node) -> bool:
    return node is not ABSENT


def taints(node: Node) -> tuple[Taint, ...]:
    return node.taints


def allocatable(node: Node, resource: str) -> int:
    return node.allocatable.get(resource, 0)


def free(load: Load, resource: str) -> int:
    return load.allocatable.get(resource, 0) - min(load.requested.get(resource, 0), _LARGEST_SUM)


def request(pod: Pod, resource: str) -> int:
    return pod.requests.amounts.get(resource, 0)


def priority(pod: Pod) -> int:
    return pod.spec.priority


def namespace(pod: Pod) -> str:
    return pod.namespace


def tolerations(pod: Pod) -> tuple[Toleration, ...]:
    return pod.spec.tolerations


def group(pod: Pod) -> str:
    return pod.group


def mounts(pod: Pod) -> bool:
    return bool(pod.volumes)


def shuns(pod: Pod) -> bool:
    return bool(pod.spec.affinity.pod_anti_affinity.required)


def deleted_at(pod: Pod) -> float:
    return pod.deleted_at


def selected(rows: Rows[T], selector: Selector) -> Mask:
    """Which nodes or pods have labels that meet a valid selector."""
    mask = rows.occupied()
    for requirement in selector:
        values = rows.values(label, requirement.key)
        # Only Gt and Lt look at each value, of which a key such as the hostname has thousands.
        match requirement.operator:
            case "In":
                mask = mask & values.among(requirement.values)
            case "NotIn":
                mask = mask & ~values.among(requirement.values)
            case "Exists":
                mask = mask & ~values.among([None])
            case "DoesNotExist":
                mask = mask & values.among([None])
            case _:
                mask = mask & values.where(requirement.accepts)
    return mask


def likely(rows: Rows[T], selector: Selector) -> Rows[T]:
    """All that meet the selector and perhaps more: few, if one of its labels is rare."""
    for each in selector:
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
    mask = np.zeros(nodes.size, np.bool_)
    for term in selector.node_selector_terms or ():
        mask |= matching_term(nodes, term)
    return mask


def allowed_by(nodes: Rows[Node], selector: NodeSelector | None) -> Mask:
    """Without a selector, all are."""
    return nodes.occupied() if selector is None else matching_any(nodes, selector)


def repelling(nodes: Rows[Node], borne: tuple[Toleration, ...]) -> Mask:
    """The nodes whose taints keep off a pod with these tolerations."""
    return nodes.values(taints).where(lambda each: repels(each, borne))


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
