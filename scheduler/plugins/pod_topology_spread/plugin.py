import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, NominationEvent, PodEvent
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.topology import Topology
from scheduler.cluster.view import Counted, View
from scheduler.framework.points import (
    MAX_SCORE,
    Filter,
    FilterFailure,
    NodeFilter,
    Remedy,
    Score,
)
from scheduler.objects.node import HOSTNAME, Node
from scheduler.objects.owners import CONTROLLERS, SERVICES
from scheduler.objects.placement import Toleration, TopologySpreadConstraint
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Requirement, Selector, selects, spelt
from scheduler.plugins.node_affinity import Demands, demands, meeting
from scheduler.plugins.pod_topology_spread.constraints import (
    HARD,
    SOFT,
    PodTopologySpreadArgs,
    SpreadConstraint,
    constraints,
)

_REASON = "node(s) didn't match pod topology spread constraints"


def _living_in(pod: Pod) -> str | None:
    return None if pod.terminating else pod.namespace


def _counted(namespace: str, selector: Selector | None, pods: Rows[Pod]) -> Mask:
    # An empty selector matches the pod itself, yet kube-scheduler counts no others for it.
    if not selector:
        return np.zeros(pods.size, np.bool_)
    return pods.values(_living_in).among([namespace]) & columns.selected(pods, selector)


def _peers(cluster: Cluster, namespace: str, selector: Selector | None) -> Counted:
    likely = columns.likely(cluster.pods.all(), selector or ())
    return Counted(cluster, partial(_counted, namespace, selector), likely)


def _with_keys(nodes: Rows[Node], keys: tuple[str, ...]) -> Mask:
    every = tuple(Requirement(key, "Exists") for key in keys)
    return nodes.flags(columns.present) & columns.selected(nodes, every)


class _Eligible(NamedTuple):
    """The nodes whose pods count for a constraint, and their domains."""

    nodes: Mask
    # One that is derived later may number its domains differently.
    topology: Topology
    domains: Ints


def _find_eligible(
    nodes: Rows[Node],
    key: str,
    keys: tuple[str, ...],
    demanded: Demands,
    tolerations: tuple[Toleration, ...] | None,
) -> _Eligible:
    derived = nodes.table.derived
    mask = derived(_with_keys, keys) & derived(meeting, *demanded)
    if tolerations is not None:
        mask &= ~derived(columns.repelling, tolerations)
    topology = Topology(nodes, key)
    return _Eligible(mask, topology, np.flatnonzero(topology.among(mask)))


def _eligible(
    cluster: Cluster, pod: Pod, spec: TopologySpreadConstraint, keys: tuple[str, ...]
) -> _Eligible:
    demanded = demands(pod) if spec.node_affinity_policy == "Honor" else ((), None)
    tolerations = pod.spec.tolerations if spec.node_taints_policy == "Honor" else None
    return cluster.nodes.derived(_find_eligible, spec.topology_key, keys, demanded, tolerations)


def _keys(wanted: list[SpreadConstraint]) -> tuple[str, ...]:
    return tuple(each.spec.topology_key for each in wanted)


class _Skew:
    """One hard constraint, with the counts of the cluster as it stands."""

    def __init__(
        self, cluster: Cluster, pod: Pod, constraint: SpreadConstraint, keys: tuple[str, ...]
    ) -> None:
        spec, selector = self._constraint = constraint
        self._cluster = cluster
        self._counts = _peers(cluster, pod.namespace, selector)
        self._eligible, self.topology, domains = _eligible(cluster, pod, spec, keys)
        rows = self._counts.rows
        self._totals = self.topology.totals(rows.compress(self._eligible.take(rows)))
        self._allowed = spec.max_skew - (selector is not None and selects(selector, pod.labels))
        # A what-if changes one domain, so each is compared with the least of the others.
        self._least_other = np.zeros(len(self._totals), np.int64)
        if len(domains) >= max(1, spec.min_domains):
            totals = self._totals[domains]
            least = totals.argmin()
            self._least_other[:] = totals[least]
            totals[least] = 2**31
            self._least_other[domains[least]] = totals[totals.argmin()]

    def exceeded(self, nodes: View) -> Mask:
        ahead, domains = self._totals - self._least_other, self.topology.domains[nodes.index]
        change = nodes.change(self._counts)
        if isinstance(change, int):
            return (ahead > self._allowed).take(domains)
        return ahead.take(domains) + change * self._eligible[nodes.index] > self._allowed

    def remedy(self, node: Node) -> Remedy:
        spec, selector = self._constraint
        key = spec.topology_key
        if key not in node.labels:
            return Remedy(key, f"the label {key}")
        domain = self.topology.domains[self._cluster.nodes.row(node.name)]
        count, least = self._totals[domain], self._least_other[domain]
        excess = max(1, int(count - least - self._allowed))
        return Remedy(
            f"pods {spelt(selector or ())} by {key}, maxSkew {spec.max_skew}",
            f"{excess} fewer of those pods in {node.labels[key]} (it has {count}, and the "
            f"emptiest counts as {least})",
            excess / (excess + 1),
        )


_Spread = tuple[str, tuple[TopologySpreadConstraint, ...]]


def _spread(pod: Pod) -> _Spread:
    return pod.namespace, pod.spec.spread


def _counting(spread: _Spread) -> list[Selector]:
    """Default constraints might count any pod."""
    own = [spec.label_selector.requirements for spec in spread[1] if spec.label_selector]
    return own if spread[1] else [()]


_CountingIndex = partial(SelectorIndex, _counting)


class PodTopologySpread(Filter, Score):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = PodTopologySpreadArgs
    args: PodTopologySpreadArgs
    reads = (SERVICES, *CONTROLLERS)
    node_local = False
    reads_labels = True

    def filter(self, pod: Pod) -> NodeFilter | None:
        hard = constraints(self.cluster, self.args, pod, HARD)
        if not hard:
            return None
        keys = _keys(hard)
        skews = [_Skew(self.cluster, pod, each, keys) for each in hard]

        def check(nodes: View) -> Iterator[FilterFailure]:
            passing = nodes.occupied()
            for skew in skews:
                labelled = passing & skew.topology.labelled[nodes.index]
                reason = f"{_REASON} (missing required label)"
                yield FilterFailure(reason, passing ^ labelled, True, remedy=skew.remedy)
                if skew is not skews[-1] and not labelled.any():
                    return
                exceeded = labelled & skew.exceeded(nodes)
                yield FilterFailure(_REASON, exceeded, remedy=skew.remedy)
                passing = labelled ^ exceeded

        return check

    def is_default(self, pod: Pod) -> bool:
        return not pod.spec.spread and self.args.defaulting_type == "System"

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        cluster = self.cluster
        soft = constraints(cluster, self.args, pod, SOFT)
        if not soft:
            return None
        # The system's defaults are a best effort, which a node may meet with only some labels.
        lenient = self.is_default(pod)
        keys = () if lenient else _keys(soft)
        keyed = cluster.nodes.derived(_with_keys, keys)
        judged = keyed[nodes.index]
        if not judged.any():
            return None
        crowding = np.zeros(nodes.size)
        for spec, selector in soft:
            topology = cluster.nodes.derived(Topology, spec.topology_key)
            rows = _peers(cluster, pod.namespace, selector).rows
            if spec.topology_key == HOSTNAME:
                counts, size = np.bincount(rows, minlength=len(keyed)), np.count_nonzero(judged)
            else:
                counts = topology.around(rows[_eligible(cluster, pod, spec, keys).nodes[rows]])
                size = np.count_nonzero(topology.among(nodes.only(judged).index))
            weighted = counts[nodes.index] * math.log(size + 2) + (spec.max_skew - 1)
            crowding += weighted * topology.labelled[nodes.index]
        raw = (crowding + 0.5).astype(np.int64)
        least, most = raw[judged].min(), raw[judged].max()
        scores: Ints = judged * (MAX_SCORE * (most + least - raw) // most if most else MAX_SCORE)
        return scores

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, NodeEvent):
            was, now = event.old, event.new
            return not (was and now) or (was.labels, was.taints) != (now.labels, now.taints)
        if not isinstance(event, PodEvent | NominationEvent):
            return event.concerns(*self.reads) and pending.values(_spread).where(lambda x: not x[1])
        old, new = event.old, event.new
        if old and new and (old.labels, old.terminating) == (new.labels, new.terminating):
            return False
        index, pod = pending.indexed(_spread, _CountingIndex), event.latest
        codes = [x for each in filter(None, (old, new)) for x in index.selecting(each.labels)]
        return bool(codes) and (
            pending.values(_spread).coded(codes)
            & pending.values(columns.namespace).among([pod.namespace])
        )
