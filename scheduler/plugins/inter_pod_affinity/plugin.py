from collections import defaultdict
from collections.abc import Iterator, KeysView
from functools import cached_property, partial, reduce
from operator import and_, or_
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, NominationEvent, PodEvent
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import Counted, View
from scheduler.framework.points import (
    MAX_SCORE,
    Args,
    Filter,
    FilterFailure,
    NodeFilter,
    Remedy,
    Score,
)
from scheduler.objects.node import Node
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import spelt
from scheduler.plugins.inter_pod_affinity.terms import Owner, Term, owner, rules_for, terms

# A pod with more terms than this wakes, by going, all that this plugin has rejected.
_MOST_TERMS = 32


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _Neighbours:
    """How many of certain pods share each node's domain."""

    def __init__(self, cluster: Cluster, key: str, counts: Counted) -> None:
        self.topology, self._counts = Topology(cluster.nodes.all(), key), counts
        self._cluster, self._key, self._rows = cluster, key, counts.rows
        self._around = self.topology.around(self._rows)

    def _change(self, nodes: View) -> Ints | int:
        change = self._counts.change(nodes)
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


def _keys(nodes: Rows[Node]) -> KeysView[str]:
    return nodes.keys(columns.label_keys)


def _owned_by(owners: tuple[Owner, ...], pods: Rows[Pod]) -> Mask:
    return pods.values(owner).among(owners)


class _Owned(dict[tuple[Owner, ...], Counted]):
    """The pods of some owners, found once however many topology keys their terms have."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __missing__(self, owners: tuple[Owner, ...]) -> Counted:
        return self.setdefault(owners, Counted(self._cluster, partial(_owned_by, owners)))


def _meeting_all(cluster: Cluster, wishes: list[Term]) -> Counted:
    def counts(pods: Rows[Pod]) -> Mask:
        return reduce(and_, (term.matching(cluster, pods) for term in wishes))

    return Counted(cluster, counts, wishes[0].likely(cluster))


def _meeting_any(cluster: Cluster, alike: list[Term]) -> Counted:
    def counts(pods: Rows[Pod]) -> Mask:
        return reduce(or_, (term.matching(cluster, pods) for term in alike))

    return Counted(cluster, counts, alike[0].likely(cluster) if len(alike) == 1 else None)


class InterPodAffinity(Filter, Score):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = InterPodAffinityArgs
    args: InterPodAffinityArgs
    reads = (NAMESPACES,)
    node_local = False
    reads_labels = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        cluster = self.cluster
        required = [term for term in terms(owner(pod)) if term.weight is None]
        theirs: dict[str, dict[Owner, None]] = {}
        for carriers in (cluster.pods, cluster.nominees):
            for rule, _ in rules_for(cluster, carriers.all(), pod):
                if rule.anti and rule.required:
                    theirs.setdefault(rule.key, {})[rule.owner] = None
        if not required and not theirs:
            return None
        wishes: list[Term] = []
        own: defaultdict[str, list[Term]] = defaultdict(list)
        for term in required:
            (own[term.spec.topology_key] if term.anti else wishes).append(term)
        wanted = []
        if wishes:
            company = _meeting_all(cluster, wishes)
            keys = dict.fromkeys(term.spec.topology_key for term in wishes)
            wanted = [_Neighbours(cluster, key, company) for key in keys]
        may_be_first = all(term.matches(cluster, pod) for term in wishes)
        shunned = [
            _Neighbours(cluster, key, _meeting_any(cluster, alike))
            for key, alike in own.items()
            if key in cluster.nodes.derived(_keys)
        ]
        owned = _Owned(cluster)
        shunning = [_Neighbours(cluster, key, owned[tuple(theirs[key])]) for key in theirs]
        # The index keeps the terms of pods that have gone.
        if not required and not any(each.exist() for each in shunning):
            return None

        def check(nodes: View) -> Iterator[FilterFailure]:
            passing = nodes.occupied()
            if wanted:
                passing = reduce(and_, (each.near(nodes) for each in wanted))
                if may_be_first:
                    # Otherwise pods that want only each other could never start.
                    first = sum(each.anywhere(nodes) for each in wanted) == 0
                    keyed = reduce(and_, (each.topology.labelled[nodes.index] for each in wanted))
                    passing = passing | (first & keyed)
                reason = "node(s) didn't match pod affinity rules"
                yield FilterFailure(
                    reason, ~passing, unresolvable=True, remedy=partial(_company, wishes)
                )
            for reason, rules in (
                ("node(s) didn't match pod anti-affinity rules", shunned),
                ("node(s) didn't satisfy existing pods anti-affinity rules", shunning),
            ):
                for each in rules:
                    near = each.near(nodes)
                    yield FilterFailure(reason, passing & near, remedy=each.remedy)
                    passing = passing & ~near

        return check

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        cluster = self.cluster
        own = [(term, term.weight) for term in terms(owner(pod)) if term.weight is not None]
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return None
        # By topology key: a weight, and the node row of each pod that has it.
        pulls: defaultdict[str, list[tuple[int, Ints]]] = defaultdict(list)
        for term, weight in own:
            if (key := term.spec.topology_key) in cluster.nodes.derived(_keys):
                rows = cluster.rows_of(partial(term.matching, cluster), term.likely(cluster))
                if rows.size:
                    pulls[key].append((-weight if term.anti else weight, rows))
        summed: defaultdict[tuple[str, Owner], int] = defaultdict(int)
        for rule, weight in rules_for(cluster, cluster.pods.all(), pod):
            hard = 0 if rule.anti else self.args.hard_pod_affinity_weight
            if pull := weight * (hard if rule.required else -1 if rule.anti else 1):
                summed[rule.key, rule.owner] += pull
        theirs: dict[tuple[str, int], list[Owner]] = {}
        for (key, whose), pull in summed.items():
            theirs.setdefault((key, pull), []).append(whose)
        owned = _Owned(cluster)
        for (key, pull), owners in theirs.items():
            pulls[key].append((pull, owned[tuple(owners)].rows))
        if not pulls:
            return None
        raw = np.zeros(nodes.size)
        for key, found in pulls.items():
            topology = Topology(cluster.nodes.all(), key)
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

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, NodeEvent):
            return event.relabelled or not event.new
        if not isinstance(event, PodEvent | NominationEvent):
            return event.concerns(NAMESPACES)
        old, new = event.old, event.new
        if old and new and old.labels == new.labels:
            return False
        # A pod that is wanted also helps by going, if that leaves the waiting pod the first.
        owners = [
            rule.owner
            for pod in filter(None, (old, new))
            for rule, _ in rules_for(self.cluster, pending, pod)
            if rule.required and (pod is old or not rule.anti)
        ]
        woken = bool(owners) and pending.values(owner).among(owners)
        if new or not old or not columns.has_required_anti_affinity(old):
            return woken
        if len(old.spec.affinity.pod_anti_affinity.required) > _MOST_TERMS:
            return True
        for term in terms(owner(old)):
            if term.anti and term.weight is None:
                woken = woken | term.matching(self.cluster, pending)
        return woken
