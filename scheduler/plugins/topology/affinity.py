"""Pod affinity among a gang's own members, which says what the annotations do."""

from collections.abc import Sequence

import numpy as np

from scheduler.cluster.topology import Topology
from scheduler.framework.unit import Unit
from scheduler.objects.node import HOSTNAME
from scheduler.objects.pod import Pod
from scheduler.plugins.inter_pod_affinity.plugin import InterPodAffinity
from scheduler.plugins.inter_pod_affinity.terms import Term, owner, terms


def _terms(unit: Unit, pod: Pod) -> list[Term]:
    enabled = any(isinstance(each, InterPodAffinity) for each in unit.profile.filters)
    return list(terms(owner(pod))) if enabled else []


def required_terms(unit: Unit, pod: Pod, *, anti: bool) -> list[Term]:
    return [term for term in _terms(unit, pod) if term.weight is None and term.anti is anti]


def selects_all(unit: Unit, term: Term, pods: Sequence[Pod]) -> bool:
    return all(term.matches(unit.profile.cluster, pod) for pod in pods)


def forced_key(unit: Unit) -> str:
    """A topology key in one domain of which all members must be, if that is certain."""
    cluster, wishes = unit.profile.cluster, required_terms(unit, unit.pods[0], anti=False)
    if not wishes or any(pod.large for pod in unit.pods):
        return ""
    specs = {pod.spec for pod in unit.pods}
    if len({spec.affinity.pod_affinity.required for spec in specs}) > 1:
        return ""
    if not all(selects_all(unit, term, unit.pods) for term in wishes):
        return ""
    # Other pods that it selects could draw members to several domains.
    key, there = (
        wishes[0].spec.topology_key,
        cluster.rows_of(lambda x: wishes[0].matching(cluster, x)),
    )
    return key if len(np.unique(cluster.nodes.derived(Topology, key).domains[there])) < 2 else ""


def preferred_key(unit: Unit) -> str:
    """That of the weightiest term by which its members draw each other."""
    if any(pod.large for pod in unit.pods):
        return ""
    drawing = [term for term in _terms(unit, unit.pods[0]) if term.weight and not term.anti]
    drawing.sort(key=lambda term: -(term.weight or 0))
    own = (term for term in drawing if selects_all(unit, term, unit.pods))
    return next((term.spec.topology_key for term in own), "")


def shuns_own_node(unit: Unit, pod: Pod) -> bool:
    """Whether it would rather not share a node with other members."""
    far = (x for x in _terms(unit, pod) if x.anti and x.spec.topology_key == HOSTNAME)
    spreads = any(each.topology_key == HOSTNAME for each in pod.spec.spread)
    return spreads or any(term.matches(unit.profile.cluster, pod) for term in far)


def sharing_a_domain(unit: Unit, wish: Term) -> Unit:
    """The members that have this term, with those that they follow if that is not each other."""
    pods = [x for x in unit.pods if wish.spec in x.spec.affinity.pod_affinity.required]
    if not selects_all(unit, wish, pods):
        having = {pod.uid for pod in pods}
        cluster = unit.profile.cluster
        pods += [x for x in unit.pods if x.uid not in having and wish.matches(cluster, x)]
    return unit.part(pods)
