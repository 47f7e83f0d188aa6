"""Matching affinity terms: one term against all pods, and all pods' terms against one pod."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.placement import Affinity, PodAffinityTerm
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Selector, selects

# A pod's terms, with the namespace in which they are read.
Owner = tuple[str, Affinity]


def owner(pod: Pod) -> Owner | None:
    affinity = pod.spec.affinity
    return (pod.namespace, affinity) if affinity.concerns_pods else None


class Term(NamedTuple):
    owner: Owner
    spec: PodAffinityTerm
    anti: bool
    # None if it is required.
    weight: int | None

    def _covers(self, cluster: Cluster, namespace: str) -> bool:
        names, selector = self.spec.namespaces, self.spec.namespace_selector
        if selector is None:
            return namespace in (names or self.owner[:1])
        labels = cluster.objects(NAMESPACES).get(namespace, {})
        return namespace in names or selects(selector.requirements, labels)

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
        namespaces = pods.values(columns.namespace)
        if self.spec.namespace_selector is None:
            covered = namespaces.among(self.spec.namespaces or self.owner[:1])
        else:
            covered = namespaces.where(lambda name: self._covers(cluster, name))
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


def _with_selectors(found: Owner | None) -> Iterator[tuple[Selector, Term]]:
    for term in terms(found):
        if selector := term.spec.label_selector:
            yield selector.requirements, term


class TermIndex(SelectorIndex[Owner | None, Term]):
    """The distinct terms of one table's pods."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(owner, _with_selectors)
        self._cluster = cluster

    def matching(self, carriers: Rows[Pod], pod: Pod) -> list[Term]:
        return [term for term in self.near(carriers, pod) if term.matches(self._cluster, pod)]
