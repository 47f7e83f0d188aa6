"""Which constraints apply to a pod: its own, or the profile's defaults."""

from collections import defaultdict
from typing import Literal, NamedTuple

from scheduler.cluster.state import Cluster
from scheduler.framework.points import Args
from scheduler.objects.node import HOSTNAME, ZONE
from scheduler.objects.owners import CONTROLLERS, SERVICES
from scheduler.objects.placement import TopologySpreadConstraint
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Requirement, Selector, equalities, fault, selects

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, SOFT),
    TopologySpreadConstraint(5, ZONE, SOFT),
)
_CONTROLLERS = {(kind.api_version, kind.name): kind for kind in CONTROLLERS}


def _fault(default: TopologySpreadConstraint) -> str:
    if default.max_skew < 1:
        return "maxSkew: must be at least 1"
    if wrong := fault(Requirement(default.topology_key, "Exists")):
        return f"topologyKey: {wrong}"
    if default.when_unsatisfiable not in (HARD, SOFT):
        return f"whenUnsatisfiable: must be {HARD} or {SOFT}"
    if default.label_selector is not None:
        return "labelSelector: cannot be set, since it comes from each pod's owners"
    if default.node_affinity_policy not in ("Honor", "Ignore"):
        return "nodeAffinityPolicy: must be Honor or Ignore"
    if default.node_taints_policy not in ("Honor", "Ignore"):
        return "nodeTaintsPolicy: must be Honor or Ignore"
    return ""


class PodTopologySpreadArgs(Args, frozen=True):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError('defaultingType: must be "List" if there are defaultConstraints')
        seen = set()
        for index, each in enumerate(self.default_constraints):
            identity = each.topology_key, each.when_unsatisfiable
            if found := "topologyKey: is listed twice" if identity in seen else _fault(each):
                raise ValueError(f"defaultConstraints[{index}].{found}")
            seen.add(identity)

    @property
    def defaults(self) -> tuple[TopologySpreadConstraint, ...]:
        return _SYSTEM_DEFAULTS if self.defaulting_type == "System" else self.default_constraints


class SpreadConstraint(NamedTuple):
    spec: TopologySpreadConstraint
    # None matches nothing.
    selector: Selector | None


def constraints(
    cluster: Cluster, args: PodTopologySpreadArgs, pod: Pod, when: str
) -> list[SpreadConstraint]:
    specs = [each for each in pod.spec.spread or args.defaults if each.when_unsatisfiable == when]
    if pod.spec.spread:
        return [SpreadConstraint(spec, _own_selector(pod, spec)) for spec in specs]
    selector = _owners_selector(cluster, pod) if specs else ()
    return [SpreadConstraint(spec, selector) for spec in specs if selector]


def _own_selector(pod: Pod, spec: TopologySpreadConstraint) -> Selector | None:
    if spec.label_selector is None:
        return None
    own = {key: pod.labels[key] for key in spec.match_label_keys if key in pod.labels}
    return spec.label_selector.requirements + equalities(own)


def _by_first_label(services: dict[str, Selector]) -> dict[tuple[str, str, str], list[Selector]]:
    index = defaultdict(list)
    for key, selector in services.items():
        if selector:
            index[key.partition("/")[0], selector[0].key, selector[0].values[0]].append(selector)
    return index


def _owners_selector(cluster: Cluster, pod: Pod) -> Selector:
    """What the pod's Services and its controller all select."""
    services = cluster.store.derived(SERVICES, _by_first_label)
    selectors = [
        selector
        for key, value in pod.labels.items()
        for selector in services.get((pod.namespace, key, value), ())
        if selects(selector, pod.labels)
    ]
    owner = pod.controller
    if owner and (kind := _CONTROLLERS.get((owner.api_version, owner.kind))):
        own = cluster.objects(kind).get(f"{pod.namespace}/{owner.name}", ())
        if kind.name == "ReplicationController":
            # kube-scheduler merges this one as a map, so its values replace those of Services.
            keys = {each.key for each in own}
            selectors = [tuple(r for r in each if r.key not in keys) for each in selectors]
        selectors.append(own)
    return tuple(dict.fromkeys(requirement for selector in selectors for requirement in selector))
