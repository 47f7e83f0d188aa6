"""The parts of a pod's spec that say where it may run."""

from msgspec import field

from scheduler.objects.meta import Fields
from scheduler.objects.selectors import LabelSelector, NodeSelector, PreferredSchedulingTerm

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Taint(Fields, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


def tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (
            toleration.operator == "Exists"
            or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
        )
        for toleration in tolerations
    )


def repels(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> bool:
    return any(
        taint.effect in ("NoSchedule", "NoExecute") and not tolerated(taint, tolerations)
        for taint in taints
    )


class HostPort(Fields, frozen=True):
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredSchedulingTerm, ...] = field(default=(), name=PREFERRED)


class PodAffinityTerm(Fields, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class WeightedPodAffinityTerm(Fields, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Fields, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] = field(default=(), name=PREFERRED)


class Affinity(Fields, frozen=True, cache_hash=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    @property
    def concerns_pods(self) -> bool:
        near, far = self.pod_affinity, self.pod_anti_affinity
        return bool(near.required or near.preferred or far.required or far.preferred)


class TopologySpreadConstraint(Fields, frozen=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()
