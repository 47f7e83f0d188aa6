"""How long the lists of a pending pod may be.

Each entry of some lists costs a pass over the nodes or the pods in every cycle, and all other pods
wait meanwhile. A bound pod has no cycle, and no limits.
"""

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from scheduler.objects.placement import Affinity
from scheduler.objects.selectors import Selector

if TYPE_CHECKING:
    from scheduler.objects.pod import Pod


class Limit(NamedTuple):
    what: str
    # With more, the pod is large: it is judged in full, but seldom.
    usual: int
    # With more, it is refused.
    most: float = inf


_NO_AFFINITY = Affinity()
_SELECTING = "spec.affinity and spec.topologySpreadConstraints"
_NODE_REQUIREMENTS = Limit(
    "requirements in spec.nodeSelector and spec.affinity.nodeAffinity", 100, 10_000
)
_TERMS = Limit(f"terms about other pods in {_SELECTING}", 20, 500)
_POD_REQUIREMENTS = Limit(f"requirements on other pods in {_SELECTING}", 100, 2000)
_VALUES = Limit(f"values and namespaces in {_SELECTING}", 10_000, 100_000)
_VOLUMES = Limit("claims and disks in spec.volumes", 32, 256)
_RESOURCES = Limit("resource names in the containers' requests", 32, 1000)
_ENTRIES = Limit("labels, tolerations, host ports and containers", 1000)


def _lengths(pod: "Pod") -> Iterator[tuple[Limit, int]]:
    spec, affinity = pod.spec, pod.spec.affinity
    yield _ENTRIES, sum(map(len, (pod.labels, spec.tolerations, spec.host_ports, spec.images)))
    yield _RESOURCES, len(pod.requests.amounts) - 1
    yield _VOLUMES, sum(len(each.disks) or 1 for each in pod.volumes)
    if not (spec.node_selector or spec.spread) and affinity == _NO_AFFINITY:
        return

    required, preferred = affinity.node_affinity.required, affinity.node_affinity.preferred
    terms = [
        *((required and required.node_selector_terms) or ()),
        *(x.preference for x in preferred),
    ]
    on_nodes: list[Selector] = [term.match_expressions + term.match_fields for term in terms]
    yield _NODE_REQUIREMENTS, len(spec.node_selector) + sum(len(x) or 1 for x in on_nodes)

    about_pods = [
        term
        for rules in (affinity.pod_affinity, affinity.pod_anti_affinity)
        for term in (*rules.required, *(each.pod_affinity_term for each in rules.preferred))
    ]
    yield _TERMS, len(about_pods) + len(spec.spread)

    given = [x for term in about_pods for x in (term.label_selector, term.namespace_selector)]
    given += [each.label_selector for each in spec.spread]
    on_pods = [each.match_expressions for each in given if each]
    labels = sum(len(each.match_labels) for each in given if each)
    keys = sum(len(each.match_label_keys) for each in spec.spread)
    yield _POD_REQUIREMENTS, labels + keys + sum(map(len, on_pods))

    values = sum(len(each.values) for selector in (*on_nodes, *on_pods) for each in selector)
    yield _VALUES, values + sum(len(term.namespaces) for term in about_pods)


def unusual(pod: "Pod") -> list[tuple[Limit, int]]:
    """The limits by which a pod is large, each with the pod's count."""
    return [(limit, count) for limit, count in _lengths(pod) if count > limit.usual]
