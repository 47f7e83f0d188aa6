"""What an API server's defaulting and admission add to an object. Each changes it in place."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec

from scheduler.config.errors import ConfigError, quoted, unknown
from scheduler.manifests.shapes import Manifest
from scheduler.objects.placement import PREFERRED, REQUIRED, Taint, Toleration, tolerated
from scheduler.objects.pod_fields import PodSpec, PodStatus
from scheduler.objects.requests import pod_requests
from scheduler.objects.volumes import BIND_COMPLETED

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_BRIEFLY_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def default_node(node: Manifest) -> None:
    status = node.setdefault("status", {})
    status["allocatable"] = status.get("allocatable") or status.get("capacity", {})


def settle_volume(volume: Manifest) -> None:
    """As its controller would, within moments."""
    if "claimRef" not in volume.get("spec", {}):
        volume.setdefault("status", {}).setdefault("phase", "Available")


def settle_volume_claim(claim: Manifest) -> None:
    if claim.get("spec", {}).get("volumeName"):
        claim["metadata"].setdefault("annotations", {}).setdefault(BIND_COMPLETED, "yes")


def default_namespace(namespace: Manifest) -> None:
    meta = namespace["metadata"]
    meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]


class Admission:
    """`known` has the manifests of PriorityClasses, RuntimeClasses and LimitRanges, by kind."""

    def __init__(self, known: Mapping[str, Mapping[str, Manifest]]) -> None:
        self.known = known
        # The PriorityClasses that are not known, and whose pods were taken to preempt.
        self.guessed: set[str] = set()

    def admit(self, pod: Manifest, path: str = "spec") -> None:
        """Raises ConfigError where the server would refuse it."""
        meta, spec = pod["metadata"], pod["spec"]
        containers = [*spec["containers"], *spec.get("initContainers", ())]
        for container in containers:
            resources = container.setdefault("resources", {})
            resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
            for port in container.get("ports", ()):
                port["protocol"] = port.get("protocol") or "TCP"
                if spec.get("hostNetwork") and not port.get("hostPort"):
                    port["hostPort"] = port.get("containerPort", 0)
        _default_pod_level(spec, containers)
        if ranged := self._ranged_requests.get(meta["namespace"]):
            for container in containers:
                container["resources"]["requests"] = ranged | container["resources"]["requests"]
        spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
        _tolerate_lost_nodes(spec.setdefault("tolerations", []))
        self._rank(spec, path)
        self._apply_runtime_class(spec, path)
        for term in _selecting_terms(spec):
            _merge_label_keys(term, meta.get("labels", {}))

    @cached_property
    def _ranged_requests(self) -> dict[str, dict[str, str]]:
        """By namespace, what a container asks for where it says nothing."""
        found: dict[str, dict[str, str]] = {}
        for limit_range in self.known["LimitRange"].values():
            requests = found.setdefault(limit_range["metadata"]["namespace"], {})
            # Within one LimitRange, the last entry wins.
            for limit in reversed(limit_range.get("spec", {}).get("limits", ())):
                if limit.get("type") == "Container":
                    for field in ("defaultRequest", "default", "max", "min"):
                        requests.update(limit.get(field, {}) | requests)
        return found

    @cached_property
    def _default_class(self) -> str:
        classes = self.known["PriorityClass"]
        defaults = (name for name, each in classes.items() if each.get("globalDefault"))
        return min(defaults, key=lambda name: classes[name].get("value", 0), default="")

    def _rank(self, spec: Manifest, path: str) -> None:
        name, classes = spec.get("priorityClassName"), self.known["PriorityClass"]
        # A server refuses a priority without its class. Here it is a short way to say one.
        name = name or ("" if "priority" in spec else self._default_class)
        found = classes.get(name) or (name in _SYSTEM_CLASSES and {"value": _SYSTEM_CLASSES[name]})
        if not found:
            if name and "priority" not in spec:
                cause = unknown("PriorityClass", name, classes, advice="add it to the input")
                raise ConfigError(f"{path}.priorityClassName", cause)
            if name and "preemptionPolicy" not in spec:
                self.guessed.add(name)
            return
        value = found.get("value", 0)
        if spec.setdefault("priority", value) != value:
            raise ConfigError(f"{path}.priority", f"differs from its class's, which is {value}")
        spec["priorityClassName"] = name
        spec.setdefault("preemptionPolicy", found.get("preemptionPolicy", "PreemptLowerPriority"))

    def _apply_runtime_class(self, spec: Manifest, path: str) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        if (found := self.known["RuntimeClass"].get(name)) is None:
            cause = f"unknown RuntimeClass {quoted(name)}; add it to the input"
            raise ConfigError(f"{path}.runtimeClassName", cause)
        spec.setdefault("overhead", found.get("overhead", {}).get("podFixed", {}))
        scheduling = found.get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                cause = f"conflicts with RuntimeClass {name}, which wants {quoted(value)}"
                raise ConfigError(f"{path}.nodeSelector.{key}", cause)
        more = scheduling.get("tolerations", ())
        spec["tolerations"] += [each for each in more if each not in spec["tolerations"]]


def _default_pod_level(spec: Manifest, containers: list[Manifest]) -> None:
    if not (limits := spec.get("resources", {}).get("limits")):
        return
    parts = {name: spec.get(name, ()) for name in ("containers", "initContainers")}
    amounts = pod_requests(msgspec.convert(parts, PodSpec), PodStatus()).amounts
    summed = {
        name: f"{amounts.get(name, 0)}{unit}"
        for name, unit in (("cpu", "m"), ("memory", ""))
        if any(name in each["resources"]["requests"] for each in containers)
    }
    spec["resources"]["requests"] = limits | summed | spec["resources"].get("requests", {})


def _tolerate_lost_nodes(tolerations: list[Manifest]) -> None:
    # The server looks at key and effect alone.
    given = tuple(
        Toleration(x.get("key", ""), "Exists", "", x.get("effect", "")) for x in tolerations
    )
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute"}
        for key in _BRIEFLY_TOLERATED
        if not tolerated(Taint(key, effect="NoExecute"), given)
    ]


def _selecting_terms(spec: Manifest) -> Iterator[Manifest]:
    yield from spec.get("topologySpreadConstraints", ())
    for name in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(name, {})
        yield from rules.get(REQUIRED, ())
        yield from (each["podAffinityTerm"] for each in rules.get(PREFERRED, ()))


def _merge_label_keys(term: Manifest, labels: Mapping[str, str]) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.get(field, ()):
            if key in labels and "labelSelector" in term:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(requirement)
