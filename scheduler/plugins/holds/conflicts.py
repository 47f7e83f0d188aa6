"""How a pod can be in a holder's way other than by its resources, also from another node."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import UnschedulableError
from scheduler.objects.placement import PodAffinityTerm, TopologySpreadConstraint
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests
from scheduler.objects.selectors import Selector, selects
from scheduler.plugins.holds.forecast import Forecast

_Terms = tuple[PodAffinityTerm | TopologySpreadConstraint, ...]


def without_requests(pod: Pod) -> Pod:
    return replace(pod, requests=Requests({}, {}, {}), assumed_objects=())


def _hard_spread(spec: Spec) -> _Terms:
    return tuple(each for each in spec.spread if each.when_unsatisfiable == "DoNotSchedule")


def _terms(pod: Pod) -> _Terms:
    return *pod.spec.affinity.pod_anti_affinity.required, *_hard_spread(pod.spec)


def _selectors(terms: _Terms) -> list[Selector]:
    return [term.label_selector.requirements for term in terms if term.label_selector]


_TermsIndex = partial(SelectorIndex, _selectors)


def has_topology_terms(pod: Pod) -> bool:
    return bool(_terms(pod))


def _keys(terms: _Terms, other: Pod) -> list[str]:
    return [
        term.topology_key
        for term in terms
        if term.label_selector and selects(term.label_selector.requirements, other.labels)
    ]


def spreads_over(holder: Pod, other: Pod) -> bool:
    return bool(_keys(_hard_spread(holder.spec), other))


def selected_by(pod: Pod, others: Rows[Pod]) -> Mask:
    """Those that its anti-affinity or spread may count."""
    found = np.zeros(others.size, np.bool_)
    for selector in _selectors(_terms(pod)):
        found |= columns.selected(others, selector)
    return found


def _has_ports(pod: Pod) -> bool:
    return bool(pod.spec.host_ports)


def topology_conflicts(holders: Rows[Pod], pod: Pod) -> Mask:
    """Those with which it may conflict over anti-affinity or spread."""
    found = holders.values(_terms).coded(holders.indexed(_terms, _TermsIndex).selecting(pod.labels))
    for selector in _selectors(pod.spec.affinity.pod_anti_affinity.required):
        found |= columns.selected(holders, selector)
    return found & holders.occupied()


def conflicting(holders: Rows[Pod], pod: Pod) -> Mask:
    """Also those with which it may conflict over ports or volumes."""
    found = topology_conflicts(holders, pod)
    for uses in (_has_ports, columns.mounts):
        if uses(pod):
            found |= holders.flags(uses)
    return found


def blocking_nodes(
    cluster: Cluster, pod: Pod, forecast: Forecast, *, backfill: bool, trying: bool
) -> Mask:
    """The nodes from which it would keep the holder off its own. One speaks for a domain.

    Unless `trying`, the worst is assumed. So it is if either pod is too large to try often.
    """
    holder = forecast.hold.pod
    found, home = np.zeros(len(cluster.nodes.items), np.bool_), cluster.row_of(holder)

    def holder_fits(row: int | None) -> bool:
        if not trying or holder.large or pod.large:
            return row is None
        with cluster.journal.trial():
            for uid in forecast.evictable | forecast.ended:
                cluster.put_pod(uid, None)
            cluster.put_nominee(pod.uid, None)
            if row is not None:
                placed = without_requests(pod).assumed_on(cluster.nodes[row].name)
                cluster.put_pod(pod.uid, placed)
            try:
                filtering = Filtering(forecast.profile, holder, None, again=True)
            except UnschedulableError:
                return False
            return bool(filtering.feasible(View.of(cluster, holder.node_name))[0])

    # A gang's member may fit only beside the others, and then this tells nothing.
    if not holder_fits(None):
        return found
    for key in {*_keys(_terms(holder), pod), *_keys(_terms(pod), holder)}:
        if (value := cluster.nodes[home].labels.get(key)) is not None:
            domain = cluster.nodes.all().values(columns.label, key).among([value])
            domain[home] = False
            if domain.any() and not holder_fits(int(domain.argmax())):
                found |= domain
    found[home] = not (backfill or holder_fits(home))
    return found
