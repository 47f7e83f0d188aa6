"""RayCluster and RayJob."""

from collections.abc import Iterator

from scheduler.manifests.expansion.parts import Role, of_one_controller, pods_of, required
from scheduler.manifests.shapes import Manifest, Template
from scheduler.objects.meta import Fields, ObjectMeta
from scheduler.objects.pod_fields import Resources

_GANG = "ray.io/gang-scheduling-enabled"
# What KubeRay gives its own containers.
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}},
}


class _Head(Fields, frozen=True):
    template: Template


class _Workers(Fields, frozen=True):
    group_name: str
    replicas: int
    min_replicas: int
    max_replicas: int
    num_of_hosts: int
    suspend: bool
    template: Template


class _AutoscalerOptions(Fields, frozen=True):
    resources: Resources


class _ClusterSpec(Fields, frozen=True):
    head_group_spec: _Head
    worker_group_specs: tuple[_Workers, ...]
    enable_in_tree_autoscaling: bool
    autoscaler_options: _AutoscalerOptions


class RayCluster(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _ClusterSpec


class _JobSpec(Fields, frozen=True):
    ray_cluster_spec: _ClusterSpec
    cluster_selector: dict[str, str]
    submission_mode: str
    submitter_pod_template: Template


class RayJob(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _JobSpec


def of_cluster(meta: Manifest, spec: Manifest, path: str = "spec") -> list[Manifest]:
    head = required(required(spec, "headGroupSpec", path), "template", f"{path}.headGroupSpec")
    if spec.get("enableInTreeAutoscaling"):
        resources = spec.get("autoscalerOptions", {}).get("resources", _AUTOSCALER)
        head["spec"]["containers"].append({"name": "autoscaler", "resources": resources})
    roles = [Role(f"{meta['name']}-head", 1, head)]
    for place, each in enumerate(spec.get("workerGroupSpecs", ())):
        where = f"{path}.workerGroupSpecs[{place}]"
        replicas = max(each.get("replicas", 0), each.get("minReplicas", 0))
        replicas = min(replicas, each.get("maxReplicas", replicas)) * (not each.get("suspend"))
        name = f"{meta['name']}-{required(each, 'groupName', where)}-worker"
        roles.append(
            Role(name, replicas * each.get("numOfHosts", 1), required(each, "template", where))
        )
    return of_one_controller(meta["name"], roles, {} if _GANG in meta.get("labels", {}) else None)


def of_job(meta: Manifest, spec: Manifest) -> Iterator[Manifest]:
    if not spec.get("clusterSelector"):
        yield from of_cluster(meta, required(spec, "rayClusterSpec", "spec"), "spec.rayClusterSpec")
    if spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
        usual = {"spec": {"containers": [_SUBMITTER], "restartPolicy": "Never"}}
        yield pods_of(Role(meta["name"], 1, spec.get("submitterPodTemplate", usual)))
