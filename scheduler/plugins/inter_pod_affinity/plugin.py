from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from operator import and_
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import View
from scheduler.framework.plugin import (
    MAX_SCORE,
    NOMINATIONS,
    Args,
    Change,
    Check,
    Filter,
    Misfit,
    Remedy,
    Scorer,
)
from scheduler.objects.node import NODES, Node
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.selectors import spelt
from scheduler.plugins.inter_pod_affinity.terms import Owner, Term, TermIndex, owner, terms

Counts = Callable[[Rows[Pod]], Mask]


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _Neighbours:
    """How many of certain pods share each node's domain."""

    def __init__(self, cluster: Cluster, key: str, counts: Counts, among: Rows[Pod]) -> None:
        """`among` holds all the standing pods that count."""
        self.topology, self._counts = cluster.nodes.derived(Topology, key), counts
        self._cluster, self._key = cluster, key
        self._rows = cluster.rows_of(counts, among)
        self._around = self.topology.around(self._rows)

    def _change(self, nodes: View) -> Ints | int:
        change = nodes.change(self._counts)
        return change if isinstance(change, int) else change * self.topology.labelled[nodes.index]

    def near(self, nodes: View) -> Mask:
        return self._around[nodes.index] > -self._change(nodes)

    def exist(self) -> bool:
        nominees = self._cluster.nominees
        return bool(self._rows.size or (len(nominees) and self._counts(nominees.all()).any()))

    @cached_property
    def _one_in_each(self) -> dict[int, Pod]:
        pods = self._cluster.pods.all()
        domains = self.topology.domains[self._rows].tolist()
        return dict(zip(domains, pods.only(self._counts(pods)), strict=True))

    def remedy(self, node: Node) -> Remedy:
        """For a node that has such neighbours, and must not."""
        row = self._cluster.nodes.row(node.name)
        pod, others = self._one_in_each.get(self.topology.domains[row]), self._around[row] - 1
        whom = (pod.key if pod else "a nominated pod") + f" and {others} more" * bool(others > 0)
        return Remedy(f"by {self._key}", f"{whom} to leave {node.labels.get(self._key)}")

    def anywhere(self, nodes: View) -> Ints | int:
        return int(np.count_nonzero(self.topology.labelled[self._rows])) + self._change(nodes)


def _company(wishes: list[Term], node: Node) -> Remedy:
    selectors = (term.spec.label_selector for term in wishes)
    whom = " and ".join(spelt(each.requirements) if each else "nothing" for each in selectors)
    keys = dict.fromkeys(term.spec.topology_key for term in wishes)
    by = " and ".join(keys)
    change = f"a pod that matches {whom} in the same {by}"
    if lacking := " and ".join(key for key in keys if key not in node.labels):
        return Remedy(f"{whom} by {by}", f"the label {lacking}, and {change}", 2)
    return Remedy(f"{whom} by {by}", change)


def _owned_by(owners: list[Owner], pods: Rows[Pod]) -> Mask:
    return pods.values(owner).among(owners)


def _grouped(found: list[tuple[Term, int]]) -> dict[str, dict[Owner, int]]:
    """By topology key, the summed weight of each owner's terms."""
    groups: dict[str, dict[Owner, int]] = {}
    for term, weight in found:
        weights = groups.setdefault(term.spec.topology_key, {})
        weights[term.owner] = weights.get(term.owner, 0) + weight
    return groups


class InterPodAffinity(Filter, Scorer):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = InterPodAffinityArgs
    args: InterPodAffinityArgs
    reads = (NAMESPACES,)
    node_local = False

    def __init__(self, args: InterPodAffinityArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._standing, self._nominated, self._parked = (TermIndex(cluster) for _ in range(3))

    def filter(self, pod: Pod) -> Check | None:
        cluster = self.cluster
        required = [term for term in terms(owner(pod)) if term.weight is None]
        theirs = self._standing.matching(cluster.pods.all(), pod)
        theirs += self._nominated.matching(cluster.nominees.all(), pod)
        against = [(term, 1) for term in theirs if term.anti and term.weight is None]
        if not required and not against:
            return None
        wishes = [term for term in required if not term.anti]

        def meets_all_wishes(pods: Rows[Pod]) -> Mask:
            return reduce(and_, (term.matching(cluster, pods) for term in wishes))

        wanted = [
            _Neighbours(cluster, term.spec.topology_key, meets_all_wishes, term.likely(cluster))
            for term in wishes
        ]
        may_be_first = all(term.matches(cluster, pod) for term in wishes)
        shunned = [
            _Neighbours(
                cluster,
                term.spec.topology_key,
                partial(term.matching, cluster),
                term.likely(cluster),
            )
            for term in required
            if term.anti
        ]
        shunning = [
            _Neighbours(cluster, key, partial(_owned_by, list(owners)), cluster.pods.all())
            for key, owners in _grouped(against).items()
        ]
        # The index keeps the terms of pods that have gone.
        if not required and not any(each.exist() for each in shunning):
            return None

        def check(nodes: View) -> Iterator[Misfit]:
            passing = nodes.occupied()
            if wanted:
                passing = reduce(and_, (each.near(nodes) for each in wanted))
                if may_be_first:
                    # Otherwise pods that want only each other could never start.
                    first = sum(each.anywhere(nodes) for each in wanted) == 0
                    keyed = reduce(and_, (each.topology.labelled[nodes.index] for each in wanted))
                    passing = passing | (first & keyed)
                reason = "node(s) didn't match pod affinity rules"
                yield Misfit(reason, ~passing, unresolvable=True, remedy=partial(_company, wishes))
            for reason, rules in (
                ("node(s) didn't match pod anti-affinity rules", shunned),
                ("node(s) didn't satisfy existing pods anti-affinity rules", shunning),
            ):
                for each in rules:
                    near = each.near(nodes)
                    yield Misfit(reason, passing & near, remedy=each.remedy)
                    passing = passing & ~near

        return check

    def _weight(self, term: Term) -> int:
        if term.weight is None:
            return 0 if term.anti else self.args.hard_pod_affinity_weight
        return -term.weight if term.anti else term.weight

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        cluster = self.cluster
        own = [term for term in terms(owner(pod)) if term.weight is not None]
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        standing = self._standing.matching(cluster.pods.all(), pod)
        theirs = [(term, w) for term in standing if (w := self._weight(term))]
        # By topology key: a weight, and the node row of each pod that has it.
        pulls: defaultdict[str, list[tuple[int, Ints]]] = defaultdict(list)
        for term in own:
            rows = cluster.rows_of(partial(term.matching, cluster), term.likely(cluster))
            if rows.size:
                pulls[term.spec.topology_key].append((self._weight(term), rows))
        for key, weights in _grouped(theirs).items():
            for weight in set(weights.values()):
                owners = [each for each in weights if weights[each] == weight]
                pulls[key].append((weight, cluster.rows_of(partial(_owned_by, owners))))
        if not pulls:
            return None
        raw = np.zeros(nodes.size)
        for key, found in pulls.items():
            topology = cluster.nodes.derived(Topology, key)
            totals = reduce(np.add, (weight * topology.totals(rows) for weight, rows in found))
            raw += totals.take(topology.domains[nodes.index])
        least, most = raw[raw.argmin()], raw[raw.argmax()]
        if least == most:
            return None
        raw -= least
        raw /= most - least
        raw *= MAX_SCORE
        scores: Ints = raw.astype(np.int64)
        return scores

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is NODES:
            return bool(old and not (new and new.labels == old.labels))
        if kind not in (PODS, NOMINATIONS):
            return kind is NAMESPACES
        if old and new and old.labels == new.labels:
            return False
        # A pod that is wanted also helps by going, if that leaves the waiting pod the first.
        owners = [
            term.owner
            for pod in filter(None, (old, new))
            for term in self._parked.matching(parked, pod)
            if term.weight is None and (pod is old or not term.anti)
        ]
        woken = bool(owners) and parked.values(owner).among(owners)
        for term in terms(None if new else owner(old)):
            if term.anti and term.weight is None:
                woken = woken | term.matching(self.cluster, parked)
        return woken
