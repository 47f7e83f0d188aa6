"""What tenure cannot judge. A pod that needs it stays Pending, and is told which field is why."""

from typing import Any

from scheduler.cluster.table import Rows
from scheduler.framework.plugin import Args, Change, Filter, Plugin, UnschedulableError
from scheduler.objects.placement import PodAffinity, PodAffinityTerm
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.selectors import selects
from scheduler.plugins.node_resources.scoring import ShapePoint

_POD_GROUP = "scheduling.x-k8s.io/pod-group"


def _anti_affinity(pod: Pod) -> tuple[str, tuple[PodAffinityTerm, ...]] | None:
    terms = pod.spec.affinity.pod_anti_affinity.required
    return (pod.namespace, terms) if terms else None


class Unsupported(Filter):
    points = ("filter",)
    node_local = False

    def filter(self, pod: Pod) -> None:
        fields = list(pod.spec.unsupported)
        if pod.spec.spread:
            fields.append("spec.topologySpreadConstraints")
        if pod.spec.affinity.pod_affinity != PodAffinity():
            fields.append("spec.affinity.podAffinity")
        if pod.spec.affinity.pod_anti_affinity != PodAffinity():
            fields.append("spec.affinity.podAntiAffinity")
        if _POD_GROUP in pod.labels:
            fields.append(f"the label {_POD_GROUP}")
        if self._shunned(pod):
            fields.append("the required podAntiAffinity of a running pod that selects this one")
        if fields:
            raise UnschedulableError(self, f"tenure does not support {', '.join(fields)}")

    def _shunned(self, pod: Pod) -> bool:
        standing = self.cluster.pods.all().values(_anti_affinity)
        shunning = [
            each
            for each in filter(None, standing.ids)
            for term in each[1]
            if term.label_selector
            and (term.namespace_selector or pod.namespace in (term.namespaces or each[:1]))
            and selects(term.label_selector.requirements, pod.labels)
        ]
        return bool(shunning and standing.among(shunning).any())

    def wakes(self, change: Change, parked: Rows[Pod]) -> bool:
        kind, old, new = change
        return bool(kind is PODS and old and not new and _anti_affinity(old))


class Absent(Plugin):
    """A default plugin of kube-scheduler that does nothing here, but that a file may name."""


class VolumeRestrictions(Absent):
    points = ("preFilter", "filter")


class NodeVolumeLimits(Absent):
    points = ("preFilter", "filter")


class VolumeZone(Absent):
    points = ("preFilter", "filter")


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600
    shape: tuple[ShapePoint, ...] = ()


class VolumeBinding(Absent):
    points = ("preFilter", "filter", "preScore", "score", "reserve", "preBind")
    args_type = VolumeBindingArgs


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


class DynamicResources(Absent):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind")
    args_type = DynamicResourcesArgs


class PodTopologySpreadArgs(Args, frozen=True):
    defaulting_type: str = "System"
    default_constraints: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if self.default_constraints:
            raise ValueError("defaultConstraints: is not supported")


class PodTopologySpread(Absent):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = PodTopologySpreadArgs


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Absent):
    points = ("preFilter", "filter", "preScore", "score")
    args_type = InterPodAffinityArgs


class ImageLocality(Absent):
    points = ("score",)
