"""A pod as the API server sends it. `pod.Pod` is what is kept of it."""

from datetime import datetime

from scheduler.objects.meta import Condition, Fields, ObjectMeta
from scheduler.objects.placement import Affinity, HostPort, Toleration, TopologySpreadConstraint
from scheduler.objects.volume_sources import VolumeSource
from scheduler.objects.volumes import ClaimTemplate

DEFAULT_GRACE = 30


class Resources(Fields, frozen=True):
    requests: dict[str, str] = {}


class _RestartRule(Fields, frozen=True):
    action: str = ""


class _VolumeMount(Fields, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[HostPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[_RestartRule, ...] = ()
    volume_mounts: tuple[_VolumeMount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, str] = {}


class Named(Fields, frozen=True):
    name: str = ""


class _SchedulingGroup(Fields, frozen=True):
    pod_group_name: str = ""


class _ClaimName(Fields, frozen=True):
    claim_name: str = ""


class _Ephemeral(Fields, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class VolumeFields(VolumeSource, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimName | None = None
    ephemeral: _Ephemeral | None = None


class ClaimEntry(Fields, frozen=True):
    """In a pod's spec or, once the claim has been made from its template, in its status."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Fields, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, str] = {}
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    termination_grace_period_seconds: int = DEFAULT_GRACE
    active_deadline_seconds: int | None = None
    restart_policy: str = "Always"
    scheduling_gates: tuple[Named, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[VolumeFields, ...] = ()
    resource_claims: tuple[ClaimEntry, ...] = ()
    host_network: bool = False
    host_users: bool = True
    workload_ref: Named | None = None
    scheduling_group: _SchedulingGroup | None = None


class PodStatus(Fields, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[ClaimEntry, ...] = ()
    extended_resource_claim_status: ClaimEntry = ClaimEntry()
    resources: Resources | None = None
    allocated_resources: dict[str, str] = {}

    def condition(self, name: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == name:
                return condition
        return None


class PodFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: PodSpec
    status: PodStatus = PodStatus()
