"""What the API says of a manifest, beyond the fields that the scheduler's own structs declare."""

from collections.abc import Collection
from typing import Any

from scheduler.objects.devices import (
    DEVICE_CLASSES,
    RESOURCE_SLICES,
    TAINT_RULES,
    CounterValue,
    DeviceCapacity,
    DeviceFields,
    DeviceTaint,
    DeviceToleration,
    RequestPolicy,
    TaintRuleSpec,
    TaintSelector,
    ValidRange,
)
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.elastic_quota import QUOTAS
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.job import JOBS, JobSpec, JobStatus
from scheduler.objects.meta import Condition, Fields, Kind, ObjectMeta
from scheduler.objects.node import NODES
from scheduler.objects.owners import CONTROLLERS, NAMESPACES, SERVICES
from scheduler.objects.placement import (
    Affinity,
    HostPort,
    NodeAffinity,
    PodAffinity,
    PodAffinityTerm,
    Taint,
    Toleration,
    TopologySpreadConstraint,
    WeightedPodAffinityTerm,
)
from scheduler.objects.pod import PODS
from scheduler.objects.pod_fields import Container, PodSpec, Resources
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.resource_claims import (
    CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    Constraint,
    DeviceClaim,
    DeviceRequest,
    DeviceResult,
    Request,
)
from scheduler.objects.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PreferredSchedulingTerm,
    Requirement,
)
from scheduler.objects.storage import (
    ATTACHMENTS,
    CAPACITIES,
    CSI_DRIVERS,
    CSI_NODES,
    STORAGE_CLASSES,
    CapacityFields,
    ClassFields,
)
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES, ClaimSpec, ClaimTemplate, VolumeSpec

Manifest = dict[str, Any]
_Strings = dict[str, str]


class Template(Fields, frozen=True):
    metadata: ObjectMeta
    spec: PodSpec


class _Ordinals(Fields, frozen=True):
    start: int


class WorkloadSpec(JobSpec, frozen=True, kw_only=True):
    template: Template
    selector: LabelSelector
    replicas: int
    ordinals: _Ordinals
    volume_claim_templates: tuple[ClaimTemplate, ...]
    completion_mode: str
    suspend: bool
    manual_selector: bool


class _WorkloadStatus(JobStatus, frozen=True, kw_only=True):
    succeeded: int
    conditions: tuple[Condition, ...]


class _Workload(Fields, frozen=True):
    metadata: ObjectMeta
    spec: WorkloadSpec
    status: _WorkloadStatus


class _JobTemplate(Fields, frozen=True):
    spec: WorkloadSpec


class _CronSpec(Fields, frozen=True):
    job_template: _JobTemplate


class _CronJob(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _CronSpec


class _Target(Fields, frozen=True):
    kind: str
    name: str


class _AutoscalerSpec(Fields, frozen=True):
    scale_target_ref: _Target
    min_replicas: int
    max_replicas: int


class _Autoscaler(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _AutoscalerSpec


class _ReplicationSpec(Fields, frozen=True):
    template: Template
    selector: _Strings
    replicas: int


class _Replication(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _ReplicationSpec


class _Limit(Fields, frozen=True):
    type: str
    min: _Strings
    max: _Strings
    default: _Strings
    default_request: _Strings


class _Limits(Fields, frozen=True):
    limits: tuple[_Limit, ...]


class _LimitRange(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Limits


class _Overhead(Fields, frozen=True):
    pod_fixed: _Strings


class _Scheduling(Fields, frozen=True):
    node_selector: _Strings
    tolerations: tuple[Toleration, ...]


class _RuntimeClass(Fields, frozen=True):
    metadata: ObjectMeta
    handler: str
    overhead: _Overhead
    scheduling: _Scheduling


def _unwatched(
    name: str, api_version: str, fields: type[Fields], *, namespaced: bool = True
) -> Kind[Any]:
    plural = name.lower() + ("es" if name.endswith("s") else "s")
    return Kind(
        name, api_version, plural, fields, lambda raw: NotImplemented, namespaced=namespaced
    )


DAEMON_SETS = _unwatched("DaemonSet", "apps/v1", _Workload)
# These only shape other objects. The engine sees none of them.
TEMPLATES = (
    DAEMON_SETS,
    _unwatched("LimitRange", "v1", _LimitRange),
    _unwatched("RuntimeClass", "node.k8s.io/v1", _RuntimeClass, namespaced=False),
)
AUTOSCALERS = _unwatched("HorizontalPodAutoscaler", "autoscaling/v2", _Autoscaler)
_MAKERS = (
    _unwatched("Deployment", "apps/v1", _Workload),
    _unwatched("CronJob", "batch/v1", _CronJob),
    AUTOSCALERS,
)
WATCHED: tuple[Kind[Any], ...] = (
    NODES,
    PODS,
    NAMESPACES,
    PRIORITY_CLASSES,
    DISRUPTION_BUDGETS,
    *GROUP_KINDS,
    QUOTAS,
    JOBS,
    SERVICES,
    *CONTROLLERS,
    *(VOLUMES, VOLUME_CLAIMS, STORAGE_CLASSES, CSI_NODES, CSI_DRIVERS, CAPACITIES, ATTACHMENTS),
    *(DEVICE_CLASSES, RESOURCE_SLICES, RESOURCE_CLAIMS, CLAIM_TEMPLATES, TAINT_RULES),
)
EVERY_KIND = *WATCHED, *TEMPLATES, *_MAKERS
# Of those that share a name, the first.
KINDS = {kind.name: kind for kind in reversed(EVERY_KIND)}
_BY_GROUP = {(kind.name, kind.group): kind for kind in EVERY_KIND}


def kind_named(name: str, api_version: str) -> Kind[Any] | None:
    return _BY_GROUP.get((name, api_version.rpartition("/")[0])) or KINDS.get(name)


# The kinds that make pods, and what is read of them when they are to.
WORKLOADS: dict[str, type[Fields]] = {
    "ReplicationController": _Replication,
    "CronJob": _CronJob,
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"), _Workload),
}

# Fields that the API server acts on before the scheduler sees the object, or that it requires.
MORE_FIELDS: dict[type, dict[str, Any]] = {
    ObjectMeta: {"generateName": str},
    PodSpec: {"runtimeClassName": str},
    Resources: {"limits": _Strings, "claims": Any},
    HostPort: {"containerPort": int, "name": str},
    Toleration: {"tolerationSeconds": int},
    Taint: {"timeAdded": str},
    DeviceTaint: {"timeAdded": str},
    PodAffinityTerm: dict.fromkeys(("matchLabelKeys", "mismatchLabelKeys"), tuple[str, ...]),
}
# The maps whose values are quantities.
QUANTITIES = {
    *("requests", "limits", "overhead", "allocatedResources", "allocatable", "capacity"),
    *("minResources", "podFixed", "min", "max", "default", "defaultRequest"),
    "consumedCapacity",
}
QUANTITY_FIELDS = {
    *((DeviceCapacity, "value"), (CounterValue, "value"), (RequestPolicy, "default")),
    *((ValidRange, name) for name in ("min", "max", "step")),
    (CapacityFields, "capacity"),
    (CapacityFields, "maximumVolumeSize"),
}
# Every field of these bears on scheduling, so any unknown one is worth a warning.
CLOSED = {
    *(Affinity, NodeAffinity, PodAffinity, PodAffinityTerm, WeightedPodAffinityTerm),
    *(NodeSelector, NodeSelectorTerm, PreferredSchedulingTerm, LabelSelector, Requirement),
    *(Toleration, Taint, TopologySpreadConstraint, Resources, HostPort),
    *(DeviceClaim, Request, DeviceRequest, Constraint),
    *(DeviceTaint, DeviceToleration, TaintRuleSpec, TaintSelector),
}
# Real fields whose names are close to one that is read.
LOOKALIKES = {"allocatedResourcesStatus"}
# These have real fields with the names of a pod's.
LIKE_A_POD = (DeviceFields, DeviceResult)

SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_DEVICE_EFFECTS = ("None", "NoSchedule", "NoExecute")
_RESTARTS = ("Always", "OnFailure", "Never")
CHOICES: dict[type, dict[str, Collection[str]]] = {
    Requirement: {"operator": (*SET_OPERATORS, "Gt", "Lt")},
    Toleration: {"operator": ("Equal", "Exists", "Gt", "Lt"), "effect": _EFFECTS},
    Taint: {"effect": _EFFECTS},
    DeviceToleration: {"operator": ("Equal", "Exists"), "effect": _DEVICE_EFFECTS},
    DeviceTaint: {"effect": _DEVICE_EFFECTS},
    Container: {"restartPolicy": _RESTARTS},
    HostPort: {"protocol": ("TCP", "UDP", "SCTP")},
    PodSpec: {"preemptionPolicy": ("PreemptLowerPriority", "Never"), "restartPolicy": _RESTARTS},
    ClassFields: {"volumeBindingMode": ("Immediate", "WaitForFirstConsumer")},
    **{each: {"volumeMode": ("Filesystem", "Block")} for each in (ClaimSpec, VolumeSpec)},
    DeviceRequest: {"allocationMode": ("ExactCount", "All")},
    TopologySpreadConstraint: {
        "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
        "nodeAffinityPolicy": ("Honor", "Ignore"),
        "nodeTaintsPolicy": ("Honor", "Ignore"),
    },
}
REQUIRED: dict[type, tuple[str, ...]] = {
    PodSpec: ("containers",),
    Template: ("spec",),
    _CronJob: ("spec",),
    _CronSpec: ("jobTemplate",),
    _JobTemplate: ("spec",),
    ClassFields: ("provisioner",),
    DeviceRequest: ("deviceClassName",),
    Requirement: ("key", "operator"),
    NodeSelector: ("nodeSelectorTerms",),
    Taint: ("key", "effect"),
    DeviceTaint: ("key", "effect"),
    PodAffinityTerm: ("topologyKey",),
    WeightedPodAffinityTerm: ("weight", "podAffinityTerm"),
    PreferredSchedulingTerm: ("weight",),
    TopologySpreadConstraint: ("maxSkew", "topologyKey", "whenUnsatisfiable"),
}
_POSITIVE, _COUNT = range(1, 2**31), range(2**31)
RANGES = {
    "weight": range(1, 101),
    **dict.fromkeys(("hostPort", "containerPort"), range(2**16)),
    **dict.fromkeys(("minAvailable", "maxUnavailable", "succeeded", "minReplicas"), _COUNT),
    **dict.fromkeys(("maxSkew", "minDomains", "activeDeadlineSeconds"), _POSITIVE),
    **dict.fromkeys(("replicas", "parallelism", "completions", "minMember", "start"), _COUNT),
    **dict.fromkeys(("maxReplicas", "numOfHosts"), _COUNT),
    **dict.fromkeys(("priority", "value"), range(-(2**31), 2**31)),
}
