"""A pod as the API server sends it. `pod.Pod` is what is kept of it."""

from datetime import datetime

from msgspec import Raw

from scheduler.objects.meta import Condition, Fields, ObjectMeta
from scheduler.objects.placement import Affinity, HostPort, Toleration, TopologySpreadConstraint


class Resources(Fields, frozen=True):
    requests: dict[str, str] = {}


class Container(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[HostPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, str] = {}


class Named(Fields, frozen=True):
    name: str = ""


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
    scheduling_gates: tuple[Named, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[dict[str, Raw], ...] = ()
    resource_claims: tuple[Named, ...] = ()
    workload_ref: Named | None = None
    scheduling_group: Named | None = None


class PodStatus(Fields, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    def condition(self, name: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == name:
                return condition
        return None


class PodFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: PodSpec
    status: PodStatus = PodStatus()
