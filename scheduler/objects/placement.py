"""The parts of a pod's spec that say where it may run."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct, field

from scheduler.objects.meta import Fields
from scheduler.objects.selectors import (
    LabelSelector,
    NodeSelector,
    PreferredSchedulingTerm,
    integer,
)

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


def _accepts(toleration: Toleration, value: str) -> bool:
    if toleration.operator not in ("Gt", "Lt"):
        equal = toleration.operator in ("", "Equal") and toleration.value == value
        return equal or toleration.operator == "Exists"
    number, bound = integer(value), integer(toleration.value)
    # Kubernetes reads no number here that has a plus or a leading zero.
    if number is None or bound is None or (str(number), str(bound)) != (value, toleration.value):
        return False
    return number > bound if toleration.operator == "Gt" else number < bound


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and _accepts(each, taint.value)
        for each in tolerations
    )


class Taints(Struct, frozen=True, dict=True):
    every: tuple[Taint, ...]

    @cached_property
    def values(self) -> dict[str, dict[str, str]]:
        """By effect and key, which the API server keeps unique."""
        found: dict[str, dict[str, str]] = {}
        for taint in self.every:
            found.setdefault(taint.effect, {})[taint.key] = taint.value
        return found


class Tolerations(Struct, frozen=True, dict=True):
    """Judges a node's taints at a cost that the shorter of the two lists bounds."""

    every: tuple[Toleration, ...]

    @cached_property
    def _by_key(self) -> dict[str, set[tuple[str, str | None]]]:
        """Each effect and value. None is any value."""
        found: dict[str, set[tuple[str, str | None]]] = {}
        for each in self.every:
            ways = found.setdefault(each.key, set())
            if each.operator in ("", "Equal", "Exists"):
                ways.add((each.effect, None if each.operator == "Exists" else each.value))
        return found

    @cached_property
    def _comparing(self) -> dict[str, list[Toleration]]:
        found: dict[str, list[Toleration]] = {}
        for each in self.every:
            if each.operator in ("Gt", "Lt"):
                found.setdefault(each.key, []).append(each)
        return found

    def _cover(self, key: str, effect: str, value: str | None) -> bool:
        ways = (effect, value), (effect, None), ("", value), ("", None)
        if key in self._by_key and not self._by_key[key].isdisjoint(ways):
            return True
        return bool(value and tolerated(Taint(key, value, effect), self._comparing.get(key, ())))

    def untolerated(self, taints: Taints, effect: str) -> int:
        values = taints.values.get(effect)
        # The API server lets a toleration without a key have only the operator Exists.
        if not values or self._cover("", effect, None):
            return 0
        shared = values.keys() & self._by_key.keys()
        return len(values) - sum(self._cover(key, effect, values[key]) for key in shared)

    def repelled_by(self, taints: Taints) -> bool:
        return any(self.untolerated(taints, effect) for effect in ("NoSchedule", "NoExecute"))


def repels(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> bool:
    return Tolerations(tolerations).repelled_by(Taints(taints))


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
