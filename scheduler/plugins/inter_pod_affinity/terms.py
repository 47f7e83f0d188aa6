"""Matching affinity terms: one term against all pods, and all pods' terms against one pod."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows, Table
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.placement import Affinity, PodAffinityTerm
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import selects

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


class TermIndex:
    """The distinct terms of a table's pods, filed under a label that each needs of a match."""

    def __init__(self, cluster: Cluster, pods: Table[Pod]) -> None:
        self._cluster, self._pods = cluster, pods
        self._owners: dict[Owner | None, int] = {}
        self._filed = 0
        self._terms: defaultdict[tuple[str, str] | None, list[Term]] = defaultdict(list)

    def matching(self, pod: Pod) -> list[Term]:
        """Some may be of pods that have gone, and so count for nothing."""
        # A column's distinct values only grow, until it starts afresh with another dict.
        owners = self._pods.all().values(owner).ids
        if owners is not self._owners:
            self._owners, self._filed = owners, 0
            self._terms.clear()
        if self._filed < len(owners):
            for found in islice(reversed(owners), len(owners) - self._filed):
                self._file(found)
            self._filed = len(owners)
        if not self._terms:
            return []
        near = (
            term for label in (None, *pod.labels.items()) for term in self._terms.get(label, ())
        )
        return [term for term in near if term.matches(self._cluster, pod)]

    def _file(self, found: Owner | None) -> None:
        for term in terms(found):
            selector = term.spec.label_selector
            options = [
                [(each.key, value) for value in dict.fromkeys(each.values)]
                for each in (selector.requirements if selector else ())
                if each.operator == "In"
            ]
            # Under the label with the fewest others, as many apps share one like tier=web.
            for label in min(options, key=self._crowd) if options else (None,):
                self._terms[label].append(term)

    def _crowd(self, labels: list[tuple[str, str]]) -> int:
        return sum(len(self._terms.get(label, ())) for label in labels)
