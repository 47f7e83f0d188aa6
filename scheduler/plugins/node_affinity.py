from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.filtering import not_named
from scheduler.framework.points import (
    Args,
    Filter,
    FilterFailure,
    NodeFilter,
    Remedy,
    Score,
    UnschedulableError,
    normalized,
)
from scheduler.framework.profile import Profile
from scheduler.objects import placement
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import NodeSelector, Selector, selects, spelt


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: placement.NodeAffinity = placement.NodeAffinity()

    def __post_init__(self) -> None:
        required, preferred = self.added_affinity.required, self.added_affinity.preferred
        terms = (required and required.node_selector_terms) or ()
        for term in (*terms, *(each.preference for each in preferred)):
            if term.fault:
                raise ValueError(f"addedAffinity: {term.fault}")


Demands = tuple[Selector, NodeSelector | None]


def demands(pod: Pod) -> Demands:
    """Its nodeSelector and its required node affinity."""
    return pod.spec.node_selector, pod.spec.affinity.node_affinity.required


def quick_demands(pod: Pod) -> Demands:
    """Those of a large pod take too long to try at every change."""
    return ((), None) if pod.large else demands(pod)


def meeting(nodes: Rows[Node], selector: Selector, required: NodeSelector | None) -> Mask:
    mask = columns.selected(nodes, selector)
    return mask & columns.matching_any(nodes, required) if required else mask


def named_nodes(required: NodeSelector | None) -> set[str] | None:
    """The only nodes possible, if every term names its own, as a DaemonSet's pods do."""
    if not required or not required.node_selector_terms:
        return None
    names: set[str] = set()
    for term in required.node_selector_terms:
        named = [set(field.values) for field in term.match_fields if field.operator == "In"]
        if not named:
            return None
        names |= set.intersection(*named)
    return names


def _allows(selector: NodeSelector | None, node: Node) -> bool:
    return selector is None or any(
        not term.fault
        and selects(term.match_expressions, node.labels)
        and selects(term.match_fields, {"metadata.name": node.name})
        for term in selector.node_selector_terms or ()
    )


def unmatched(selector: Selector, required: NodeSelector | None, node: Node) -> Remedy:
    """What the node lacks of the selector, and of the term that it comes nearest to."""

    def unmet(wanted: Selector, labels: dict[str, str]) -> Selector:
        return tuple(each for each in wanted if not each.accepts(labels.get(each.key)))

    lacking = unmet(selector, node.labels)
    if required:
        options = [
            unmet(term.match_expressions, node.labels)
            + unmet(term.match_fields, {"metadata.name": node.name})
            for term in required.node_selector_terms or ()
            if not term.fault and (term.match_expressions or term.match_fields)
        ]
        if not options:
            return Remedy("no term is valid", "a valid term in the node affinity", 3)
        lacking += min(options, key=len)
    return Remedy(spelt(lacking), f"to match {spelt(lacking)}", len(lacking))


def in_pool(profile: Profile, nodes: Rows[Node]) -> Mask:
    """Those that the profile's `addedAffinity` allows."""
    given = (x.args for x in profile.filters if isinstance(x.args, NodeAffinityArgs))
    return meeting(nodes, (), next((args.added_affinity.required for args in given), None))


class NodeAffinity(Filter, Score):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = NodeAffinityArgs
    args: NodeAffinityArgs
    static = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        added = self.args.added_affinity.required
        required = pod.spec.affinity.node_affinity.required
        if not (added or required or pod.spec.node_selector):
            return None
        names = named_nodes(required)
        if names == set():
            raise UnschedulableError(self, "pod affinity terms conflict")

        def check(nodes: View) -> Iterator[FilterFailure]:
            remedy = partial(unmatched, pod.spec.node_selector, required)
            if names:
                # kube-scheduler tries a nominated node in any case, and keeps that verdict.
                others = ~nodes.values(columns.name).among({*names, pod.nominated_node_name})
                yield FilterFailure(
                    not_named(), others, unresolvable=True, early=True, remedy=remedy
                )
            unwanted = ~nodes.table.derived(meeting, *demands(pod))[nodes.index]
            if added:
                allowed = columns.matching_any(nodes, added)
                reason = "node(s) didn't match scheduler-enforced node affinity"
                yield FilterFailure(reason, ~allowed, True, remedy=partial(unmatched, (), added))
                unwanted &= allowed
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield FilterFailure(reason, unwanted, unresolvable=True, remedy=remedy)

        return check

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        terms = pod.spec.affinity.node_affinity.preferred + self.args.added_affinity.preferred
        if not terms:
            return None
        raw = np.zeros(nodes.size, np.int64)
        for term in terms:
            raw += term.weight * columns.matching_term(nodes, term.preference)
        return normalized(raw)

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        return isinstance(event, NodeEvent) and event.relabelled

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask | bool:
        if not _allows(self.args.added_affinity.required, node):
            return False
        return pending.values(quick_demands).where(
            lambda each: selects(each[0], node.labels) and _allows(each[1], node)
        )
