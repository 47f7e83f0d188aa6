"""PyTorchJob, MPIJob and their like, under an operator that has gang scheduling on."""

from scheduler.manifests.expansion.parts import Role, of_one_controller, required
from scheduler.manifests.shapes import Manifest, Template
from scheduler.objects.meta import Fields, ObjectMeta

# By kind, the field that has the roles.
ROLES = {"PyTorchJob": "pytorchReplicaSpecs", "MPIJob": "mpiReplicaSpecs"}


class _Replicas(Fields, frozen=True):
    replicas: int
    restart_policy: str
    template: Template


class _SchedulingPolicy(Fields, frozen=True):
    min_available: int
    min_resources: dict[str, str]


class _RunPolicy(Fields, frozen=True):
    scheduling_policy: _SchedulingPolicy


class _Spec(Fields, frozen=True):
    pytorch_replica_specs: dict[str, _Replicas]
    mpi_replica_specs: dict[str, _Replicas]
    run_policy: _RunPolicy


class TrainingJob(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec


def children(kind: str, meta: Manifest, spec: Manifest) -> list[Manifest]:
    roles = []
    for role, each in required(spec, ROLES[kind], "spec").items():
        template = required(each, "template", f"spec.{ROLES[kind]}.{role}")
        policy = each.get("restartPolicy", "OnFailure")
        template["spec"]["restartPolicy"] = "Never" if policy == "ExitCode" else policy
        usual = 0 if (kind, role) == ("MPIJob", "Worker") else 1
        roles.append(Role(f"{meta['name']}-{role.lower()}", each.get("replicas", usual), template))
    policy = spec.get("runPolicy", {}).get("schedulingPolicy", {})
    names = {"minAvailable": "minMember", "minResources": "minResources"}
    return of_one_controller(meta["name"], roles, {names[x]: policy[x] for x in policy})
