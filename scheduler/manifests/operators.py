"""Objects of the kinds that tenure does not read, and whether an operator makes pods of them."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from scheduler.manifests.shapes import Manifest
from scheduler.manifests.sources import Item
from scheduler.manifests.workloads import Identity
from scheduler.objects.pod import Pod

# By API group, the kinds that make pods even where they show no container.
_MAKERS = {
    "jobset.x-k8s.io": ("JobSet",),
    "leaderworkerset.x-k8s.io": ("LeaderWorkerSet",),
    "kubeflow.org": ("MPIJob", "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob"),
    "trainer.kubeflow.org": ("TrainJob",),
    "ray.io": ("RayCluster", "RayJob", "RayService"),
    "sparkoperator.k8s.io": ("SparkApplication", "ScheduledSparkApplication"),
    "flink.apache.org": ("FlinkDeployment",),
    "argoproj.io": ("Workflow", "CronWorkflow", "Rollout"),
    "tekton.dev": ("TaskRun", "PipelineRun"),
    "serving.kserve.io": ("InferenceService",),
    "kubevirt.io": ("VirtualMachineInstance",),
}
# These make pods through objects that do not name them as their owner, or only when switched on.
_INSTALLERS = {
    "argoproj.io": ("Application", "ApplicationSet"),
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
    "helm.cattle.io": ("HelmChart",),
    "kubevirt.io": ("VirtualMachine",),
}
# These may describe containers, and make none. In the groups without a list, no kind does.
_INERT = {
    "": ("ConfigMap", "Secret", "Event", "PodTemplate"),
    "apps": ("ControllerRevision",),
    "kubeflow.org": ("PodDefault",),
    "trainer.kubeflow.org": ("TrainingRuntime", "ClusterTrainingRuntime"),
    "argoproj.io": ("WorkflowTemplate", "ClusterWorkflowTemplate", "AnalysisTemplate"),
    "tekton.dev": ("Task", "Pipeline", "StepAction"),
    "serving.kserve.io": ("ServingRuntime", "ClusterServingRuntime", "ClusterStorageContainer"),
}
_INERT_GROUPS = (
    *("apiextensions.k8s.io", "metrics.k8s.io", "kueue.x-k8s.io", "kustomize.config.k8s.io"),
    *("kyverno.io", "constraints.gatekeeper.sh", "mutations.gatekeeper.sh"),
)
_ENDS = ("complete", "completed", "succeeded", "failed", "finished")
_END_TIMES = ("completionTime", "endTime", "finishedAt")
_STATES = ("phase", "state", "terminalState", "jobDeploymentStatus")


class CustomWorkload(NamedTuple):
    identity: Identity
    # Why its pods are not simulated, unless the input has them. Empty if it is to make none.
    cause: str
    # It is from a cluster, where its operator may have made them.
    running: bool = False
    owners: tuple[Identity, ...] = ()


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(value: Any) -> str:
    return value[:300] if isinstance(value, str) else ""


def _mappings(value: Any) -> list[Manifest]:
    return [x for x in value if isinstance(x, dict)] if isinstance(value, list) else []


def _parts(manifest: Manifest) -> Iterator[tuple[Manifest, bool]]:
    """Each mapping that it declares, and whether that is under no `replicas: 0`."""
    declared = {key: x for key, x in manifest.items() if key not in ("metadata", "status")}
    stack: list[tuple[Any, bool]] = [(declared, True)]
    while stack:
        value, wanted = stack.pop()
        if isinstance(value, dict):
            wanted &= value.get("replicas") != 0 or bool(value.get("minReplicas"))
            yield value, wanted
            stack += ((each, wanted) for each in value.values())
        elif isinstance(value, list):
            stack += ((each, wanted) for each in value)


def _is_pod_spec(part: Manifest) -> bool:
    return bool(_mappings(part.get("containers")))


def _is_like_a_container(part: Manifest) -> bool:
    amounts = (_at(part, "resources", name) for name in ("requests", "limits"))
    sized = any(isinstance(x, dict) and x.keys() - {"storage"} for x in amounts)
    return sized or bool(_text(part.get("image")) or _text(part.get("imageName")))


def _has_ended(status: Any) -> bool:
    conditions = _mappings(_at(status, "conditions"))
    states = [_at(status, name) for name in _STATES]
    states += [_at(status, "state", "phase"), _at(status, "applicationState", "state")]
    states += [each.get("type") for each in conditions if each.get("status") == "True"]
    return any(_text(x).lower() in _ENDS for x in states) or any(_at(status, x) for x in _END_TIMES)


def _makes_pods(manifest: Manifest, group: str, kind: str, *, stored: bool) -> bool:
    spec = manifest.get("spec")
    if stored and any(_at(spec, name) for name in ("schedule", "schedules", "triggers")):
        # Between its runs it has no pods.
        return False
    if _at(manifest, "metadata", "deletionTimestamp") or _has_ended(manifest.get("status")):
        return False
    # A guess is worth an alarm only for an object that someone asks about.
    guessing = "." in group and not stored
    signs = [
        wanted
        for part, wanted in _parts(manifest)
        if _is_pod_spec(part) or (guessing and _is_like_a_container(part))
    ]
    known = kind in _MAKERS.get(group, ()) or (guessing and kind in _INSTALLERS.get(group, ()))
    return any(signs) if signs else known and _at(spec, "replicas") != 0


def custom_workload(item: Item, namespace: str) -> CustomWorkload | None:
    """None if its kind makes no pods. `namespace` is for one that names none."""
    group = item.api_version.rpartition("/")[0]
    if not item.raw or group in _INERT_GROUPS or item.kind in _INERT.get(group, ()):
        return None
    manifest = msgspec.json.decode(item.raw)
    meta, spec = manifest.get("metadata"), manifest.get("spec")
    stored, cause = bool(_at(meta, "uid")), ""
    suspended = any(_at(part, "suspend") is True for part in (spec, _at(spec, "runPolicy")))
    if _makes_pods(manifest, group, item.kind, stored=stored):
        cause = f"tenure does not make the pods of this kind ({item.api_version[:300]})."
        if stored:
            state = "It is suspended in its cluster" if suspended else "It has no pod in the input"
            cause = f"{state}, and {cause}"
    # A server gives a namespace to every object that can have one.
    namespace = _text(_at(meta, "namespace")) or ("" if stored else namespace)
    name = _text(_at(meta, "name")) or _text(_at(meta, "generateName"))
    owners = _mappings(_at(meta, "ownerReferences"))
    return CustomWorkload(
        (item.kind[:300], namespace, name),
        cause,
        stored and not suspended,
        tuple((_text(x.get("kind")), namespace, _text(x.get("name"))) for x in owners),
    )


class Dependents:
    """Which objects own something in the input. What they own is judged in their place."""

    def __init__(
        self, pods: Iterable[Pod], owners: Iterable[Identity], given: Container[Identity]
    ) -> None:
        """`owners` are those of the workloads, and `given` the workloads themselves."""
        self._pods, self._owners, self._given = pods, owners, given

    @cached_property
    def _found(self) -> set[Identity]:
        found = set(self._owners)
        for pod in self._pods:
            if owner := pod.controller:
                found.add(identity := (owner.kind, pod.namespace, owner.name))
                if identity not in self._given:
                    # A dump may skip a link, such as a JobSet's Jobs. Labels and names bridge it.
                    names = (x for x in pod.labels.values() if f"{owner.name}-".startswith(f"{x}-"))
                    found.update(("", pod.namespace, name) for name in names)
        return found | {(kind, "", name) for kind, _, name in found if kind}

    def exist(self, identity: Identity) -> bool:
        return identity in self._found or ("", *identity[1:]) in self._found
