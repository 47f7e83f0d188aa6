"""Matching affinity terms: one term against all pods, and all pods' terms against one pod."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.selector_index import Selectors, ints
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import KeyIndex, Mask, Rows, Table
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.placement import Affinity, PodAffinityTerm
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Requirement, Selector, selects

# A pod's terms, with the namespace in which they are read.
Owner = tuple[str, Affinity]


def owner(pod: Pod) -> Owner | None:
    affinity = pod.spec.affinity
    return (pod.namespace, affinity) if affinity.concerns_pods else None


class _Namespace(NamedTuple):
    name: str
    labels: dict[str, str]


def _table(namespaces: dict[str, dict[str, str]]) -> Table[_Namespace]:
    table: Table[_Namespace] = Table()
    for name, labels in namespaces.items():
        table.put(name, _Namespace(name, labels))
    return table


def _in_namespaces(cluster: Cluster, selector: Selector, pods: Rows[Pod]) -> Mask:
    known = cluster.store.derived(NAMESPACES, _table).all()
    # One that has not been seen has no labels. So these are the exceptions to that verdict.
    unseen = selects(selector, {})
    names = known.objects(columns.name)[columns.selected(known, selector) != unseen]  # type: ignore[arg-type]
    return pods.occupied() & (pods.values(columns.namespace).among(names) != unseen)  # type: ignore[no-any-return]


class Term(NamedTuple):
    owner: Owner
    spec: PodAffinityTerm
    anti: bool
    # None if it is required.
    weight: int | None

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Those that it covers by name."""
        return self.spec.namespaces or (() if self.spec.namespace_selector else self.owner[:1])

    def _covers(self, cluster: Cluster, namespace: str) -> bool:
        if namespace in self.namespaces:
            return True
        selector, labels = self.spec.namespace_selector, cluster.objects(NAMESPACES).get(namespace)
        return selector is not None and selects(selector.requirements, labels or {})

    def matches(self, cluster: Cluster, pod: Pod) -> bool:
        selector = self.spec.label_selector
        return (
            selector is not None
            and selects(selector.requirements, pod.labels)
            and self._covers(cluster, pod.namespace)
        )

    def matching(self, cluster: Cluster, pods: Rows[Pod]) -> Mask:
        if self.spec.label_selector is None:
            return np.zeros(pods.size, np.bool_)
        covered = pods.values(columns.namespace).among(self.namespaces)
        if selector := self.spec.namespace_selector:
            covered |= _in_namespaces(cluster, selector.requirements, pods)
        return covered & columns.selected(pods, self.spec.label_selector.requirements)

    def likely(self, cluster: Cluster) -> Rows[Pod]:
        """The standing pods that match, and perhaps more."""
        selector = self.spec.label_selector
        return columns.likely(cluster.pods.all(), selector.requirements if selector else ())


def terms(found: Owner | None) -> Iterator[Term]:
    if found:
        for anti, rules in ((False, found[1].pod_affinity), (True, found[1].pod_anti_affinity)):
            for spec in rules.required:
                yield Term(found, spec, anti, None)
            for each in rules.preferred:
                yield Term(found, each.pod_affinity_term, anti, each.weight)


class Rule(NamedTuple):
    """One owner's terms of one kind on one topology key."""

    owner: Owner
    key: str
    anti: bool
    required: bool


class _TermIndex:
    """The distinct terms of one table's pods, each with the number of its rule."""

    def __init__(self) -> None:
        self._labels, self._names, self._namespace_labels = Selectors(), Selectors(), Selectors()
        self._rules: list[Rule] = []
        self._numbers, self._weights = array("q"), array("q")
        # For each rule, whether its topology key is among the nodes' keys, which only grow.
        self._on_nodes = bytearray()
        self._node_keys: tuple[object, int] = None, 0
        # A pod is asked about several times, and is often followed by its like.
        self._last: tuple[object, list[tuple[Rule, int]]] = None, []

    def add(self, found: Owner | None, code: int) -> None:
        numbers: dict[tuple[str, bool, bool], int] = {}
        for term in terms(found):
            if selector := term.spec.label_selector:
                kind = term.spec.topology_key, term.anti, term.weight is None
                if kind not in numbers:
                    numbers[kind] = len(self._rules)
                    self._rules.append(Rule(term.owner, *kind))
                self._numbers.append(numbers[kind])
                self._weights.append(1 if term.weight is None else term.weight)
                self._labels.append(selector.requirements)
                self._names.append((Requirement("name", "In", term.namespaces),))
                wider = term.spec.namespace_selector
                self._namespace_labels.append(wider.requirements if wider else None)

    def matching(self, cluster: Cluster, pod: Pod) -> list[tuple[Rule, int]]:
        if not self._rules:
            return []
        namespace = cluster.objects(NAMESPACES).get(pod.namespace)
        question = pod.labels, pod.namespace, namespace, len(self._rules), cluster.nodes.version
        if question != self._last[0]:
            self._last = question, self._matching(cluster, pod, namespace or {})
        return self._last[1]

    def _matching(
        self, cluster: Cluster, pod: Pod, namespace: dict[str, str]
    ) -> list[tuple[Rule, int]]:
        if (selecting := self._labels.selecting(pod.labels)) is None:
            return []
        covering = self._names.selecting({"name": pod.namespace})
        if (wider := self._namespace_labels.selecting(namespace)) is not None:
            covering = wider if covering is None else covering | wider
        if covering is None:
            return []
        selecting &= covering
        weights = np.bincount(
            ints(self._numbers)[selecting], ints(self._weights)[selecting], len(self._rules)
        )
        numbers = np.logical_and(weights, self._usable(cluster)).nonzero()[0].tolist()
        return [(self._rules[number], int(weights[number])) for number in numbers]

    def _usable(self, cluster: Cluster) -> Mask:
        keys = cluster.nodes.all().indexed(columns.label_keys, KeyIndex)
        if self._node_keys != (keys, len(keys.codes)):
            self._node_keys, self._on_nodes = (keys, len(keys.codes)), bytearray()
        self._on_nodes.extend(x.key in keys.codes for x in self._rules[len(self._on_nodes) :])
        return np.frombuffer(self._on_nodes, np.bool_)


def rules_for(cluster: Cluster, carriers: Rows[Pod], pod: Pod) -> list[tuple[Rule, int]]:
    """The carriers' rules that match the pod, with the weight, or number, of the terms that do.

    Some may be of carriers that have gone. Those on a key that no node has are left out.
    """
    return carriers.indexed(owner, _TermIndex).matching(cluster, pod) if carriers.size else []
