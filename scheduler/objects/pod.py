"""A pod as the scheduler keeps it: small, immutable, and sharing what repeats."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Annotated

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from scheduler.objects.caches import note_bulk
from scheduler.objects.elastic_quota import stored_team
from scheduler.objects.groups.adapters import membership_of
from scheduler.objects.groups.annotations import STARTED_AT
from scheduler.objects.groups.membership import GangTerms, Membership
from scheduler.objects.groups.status_annotations import moment
from scheduler.objects.groups.topology import TopologyRequest, requested
from scheduler.objects.limits import unusual
from scheduler.objects.meta import (
    AssumedObject,
    Condition,
    Fields,
    Kind,
    ObjectMeta,
    OwnerReference,
    Reference,
    seconds,
    shared,
    shared_dict,
)
from scheduler.objects.node_features import features_needed
from scheduler.objects.placement import Affinity, HostPort, Toleration, TopologySpreadConstraint
from scheduler.objects.pod_fields import DEFAULT_GRACE, PodFields, PodSpec, PodStatus
from scheduler.objects.requests import (
    WHOLE_NODE,
    ExtendedRequest,
    Requests,
    extended_requests,
    is_scalar,
    pod_requests,
)
from scheduler.objects.selectors import Selector, equalities
from scheduler.objects.volume_sources import Disk, VolumeHandle
from scheduler.objects.volumes import Demand

# One object for all pods.
_NEVER = -math.inf
_FINISHED = "Succeeded", "Failed"
PREEMPTION = "PreemptionByScheduler"
# A condition that marks a gang's victims beside `DisruptionTarget`, which Kubernetes clears.
GANG_EVICTION = "tenure/GangEviction"
# In bytes. The lists of a shorter bound pod are not worth counting.
_LONG = 32 * 1024
CHECKPOINT = "tenure/checkpoint-time"
# What the scheduler stores on a pending pod for its successor, and for `tenure queue`.
HOLD, DRAIN, IN_VAIN = "tenure/hold", "tenure/hold-progress", "tenure/preemptions-in-vain"
CAUSE, TEAM = "tenure/cause", "tenure/quota"
SCHEDULER_ANNOTATIONS = HOLD, DRAIN, IN_VAIN, CAUSE, TEAM


class Stage(Enum):
    PENDING = auto()
    WAITING = auto()  # it holds room, but has not passed Permit and pre-bind
    ASSUMED = auto()  # it holds room, and its Binding may be on its way
    BOUND = auto()


class PodVolume(Struct, frozen=True, gc=False):
    """A volume that limits where its pod can run."""

    # The `namespace/name` of its PersistentVolumeClaim, unless it is inline.
    claim: str = ""
    # For an ephemeral volume, what its claim is made from.
    template: Demand | None = None
    handle: VolumeHandle | None = None
    disks: tuple[Disk, ...] = ()


class PodClaim(Struct, frozen=True, gc=False):
    # Of the ResourceClaim. Empty until that has been made from the template.
    name: str
    template: str = ""


class GangEviction(Fields, frozen=True):
    """The message of that condition, in JSON."""

    scheduler: Annotated[str, msgspec.Meta(max_length=253)] = ""
    members: Annotated[int, msgspec.Meta(ge=0)] = 0


_NOT_A_VICTIM = GangEviction()


class Spec(Struct, frozen=True, gc=False, cache_hash=True):
    """What the pods of one controller have in common."""

    scheduler_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    may_preempt: bool = True
    # Once it is terminating, that of its deletion.
    grace_seconds: int = DEFAULT_GRACE
    # Its `activeDeadlineSeconds`, and whether its restart policy lets it end by itself.
    deadline_seconds: int | None = None
    completes: bool = False
    scheduling_gates: tuple[str, ...] = ()
    node_selector: Selector = ()
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    spread: tuple[TopologySpreadConstraint, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    node_features: tuple[str, ...] = ()
    extended: tuple[ExtendedRequest, ...] = ()
    # The fields in use that no plugin can judge.
    unsupported: tuple[str, ...] = ()
    gang: GangTerms | None = None
    # Why its gang cannot be told.
    gang_problem: str = ""
    topology: TopologyRequest | None = None


class Pod(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    spec: Spec
    requests: Requests
    labels: dict[str, str] = {}
    # Kept only while a plugin from another package might read them.
    annotations: dict[str, str] | None = None
    controller: OwnerReference | None = None
    # The key of its group.
    group: str = ""
    volumes: tuple[PodVolume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    # The name of the claim that was made for its extended resources.
    extended_claim: str = ""
    # From its placement until its Binding is due.
    assumed_objects: tuple[AssumedObject, ...] = ()
    phase: str = ""
    stage: Stage = Stage.PENDING
    node_name: str = ""
    created_at: float = 0.0
    # Infinite until known, which sorts such a pod as the youngest.
    scheduled_at: float = math.inf
    started_at: float = math.inf
    finished_at: float = _NEVER
    # When it last saved its work, by its own account.
    checkpointed_at: float = _NEVER
    # When its gang reached its minimum, if that is recorded on the members.
    gang_started_at: float = math.inf
    # When its job began to count towards a quota, if room was kept for it before it started.
    counted_since: float = math.inf
    # When its grace period ends, once it is terminating.
    deleted_at: float = math.inf
    # The reason of its condition `DisruptionTarget`, while that is true.
    disruption: str = ""
    # The scheduler that has marked it as a victim and, in a gang, how many members that was for.
    preempted_by: str = ""
    preempted_members: int = 0
    # Of a pending pod, and of a victim.
    resource_version: str = ""
    # The rest is kept only until the pod is bound.
    generation: int = 0
    nominated_node_name: str = ""
    scheduled_condition: Condition | None = None
    scheduler_annotations: dict[str, str] | None = None
    # The bytes of its manifest if it is `large`.
    bulk: int = 0
    # It exists only in the engine, where it keeps room for a member that is yet to be made.
    placeholder: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def role(self) -> str:
        """In its gang."""
        return self.spec.gang.role if self.spec.gang else ""

    @property
    def claim_keys(self) -> list[str]:
        """Of the ResourceClaims that have been made for it, or that it names."""
        names = dict.fromkeys([*(each.name for each in self.resource_claims), self.extended_claim])
        return [f"{self.namespace}/{name}" for name in names if name]

    @property
    def large(self) -> bool:
        """Whether its lists are so long that judging it keeps other pods waiting."""
        return self.bulk > 0

    @property
    def terminating(self) -> bool:
        return self.deleted_at < math.inf

    @property
    def preempted(self) -> bool:
        return self.disruption == PREEMPTION or self.preempted_members > 0

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Pod", self.name, self.uid, self.namespace)

    def assumed_on(self, node_name: str) -> "Pod":
        return replace(self, stage=Stage.ASSUMED, node_name=node_name)

    def nominated_to(self, node_name: str) -> "Pod":
        return replace(self, node_name=node_name)

    def bound_to(self, node_name: str, time: float) -> "Pod":
        return replace(
            self, stage=Stage.BOUND, node_name=node_name, scheduled_at=time, started_at=time
        )

    def with_priority(self, priority: int) -> "Pod":
        if priority == self.priority:
            return self
        return replace(self, spec=replace(self.spec, priority=priority))


def _spec(meta: ObjectMeta, spec: PodSpec, membership: Membership) -> Spec:
    running = spec.containers + tuple(each for each in spec.init_containers if each.is_sidecar)
    grace = meta.deletion_grace_period_seconds
    return Spec(
        scheduler_name=spec.scheduler_name,
        priority=spec.priority,
        priority_class_name=spec.priority_class_name,
        may_preempt=spec.preemption_policy != "Never",
        grace_seconds=spec.termination_grace_period_seconds if grace is None else grace,
        deadline_seconds=spec.active_deadline_seconds,
        completes=spec.restart_policy in ("Never", "OnFailure"),
        scheduling_gates=tuple(gate.name for gate in spec.scheduling_gates),
        node_selector=equalities(spec.node_selector) if spec.node_selector else (),
        affinity=spec.affinity,
        tolerations=shared(spec.tolerations),
        spread=spec.topology_spread_constraints,
        host_ports=tuple(port for each in running for port in each.ports if port.host_port > 0),
        images=tuple(each.image for each in spec.init_containers + spec.containers),
        node_features=tuple(dict.fromkeys(features_needed(spec))),
        extended=extended_requests(spec),
        unsupported=() if spec.workload_ref is None else ("spec.workloadRef",),
        gang=membership.terms,
        gang_problem=membership.problem,
        topology=requested(meta.annotations) if meta.annotations else None,
    )


def _volumes(meta: ObjectMeta, spec: PodSpec) -> Iterator[PodVolume]:
    for each in spec.volumes:
        if each.persistent_volume_claim:
            yield PodVolume(f"{meta.namespace}/{each.persistent_volume_claim.claim_name}")
        elif each.ephemeral:
            yield PodVolume(f"{meta.key}-{each.name}", each.ephemeral.volume_claim_template.demand)
        elif each.handle or each.disks:
            yield PodVolume(handle=each.handle, disks=each.disks)


def _resource_claims(spec: PodSpec, status: PodStatus) -> Iterator[PodClaim]:
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses}
    for each in spec.resource_claims:
        # A status without a name says that no claim is needed.
        if each.resource_claim_name or made.get(each.name) != "":
            name = each.resource_claim_name or made.get(each.name, "")
            yield PodClaim(name, each.resource_claim_template_name)


def _counted_since(text: str, created_at: float) -> float:
    """A time before its creation came with a copy of another pod's manifest."""
    since = moment(team.since) if (team := stored_team(text)) else math.inf
    return since if since >= created_at else math.inf


def _checkpoint(text: str | None) -> float:
    """A pod whose annotation is malformed is taken never to have saved anything."""
    if text:
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text.strip())
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return _NEVER


def _gang_eviction(status: PodStatus) -> GangEviction:
    if (mark := status.condition(GANG_EVICTION)) and mark.status == "True":
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(mark.message, type=GangEviction)
    return _NOT_A_VICTIM


def _finished_at(status: PodStatus) -> float:
    """The kubelet's last change to its conditions is that it is no longer ready."""
    times = (seconds(each.last_transition_time) for each in status.conditions)
    return max(filter(None, times), default=_NEVER)


def _within_limits(pod: Pod, size: int) -> Pod:
    """A pod that is refused loses its long lists, so that they cost nothing while it waits."""
    if not (found := unusual(pod)):
        return pod
    note_bulk(size)
    beyond = [f"more than {x.most:,} {x.what} (it has {n:,})" for x, n in found if n > x.most]
    if pod.node_name or not beyond:
        return replace(pod, bulk=size)
    spec = replace(pod.spec, node_selector=(), affinity=Affinity(), spread=(), extended=())
    spec = replace(spec, unsupported=(*spec.unsupported, *beyond))
    amounts = {name: amount for name, amount in pod.requests.amounts.items() if not is_scalar(name)}
    requests = replace(pod.requests, amounts=amounts)
    return replace(pod, spec=spec, requests=requests, volumes=(), bulk=size)


_decode = msgspec.json.Decoder(PodFields).decode


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, Pod]:
    fields = _decode(raw)
    meta, spec, status = fields.metadata, fields.spec, fields.status
    membership, pending = membership_of(meta, spec), not spec.node_name
    group = membership.key
    scheduled = status.condition("PodScheduled")
    target = status.condition("DisruptionTarget")
    disruption = shared(target.reason[:253]) if target and target.status == "True" else ""
    eviction = _gang_eviction(status) if group else _NOT_A_VICTIM
    if target and disruption == PREEMPTION:
        eviction = replace(eviction, scheduler=target.message.partition(":")[0][:253])
    created_at = seconds(meta.creation_timestamp) or 0.0
    started_at = seconds(status.start_time)
    bound_at = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
    # Taken out, so that writing them does not pass for a change of the pod.
    stored = {x: meta.annotations.pop(x) for x in SCHEDULER_ANNOTATIONS if x in meta.annotations}
    began = meta.annotations.pop(STARTED_AT, "") if group and not pending else ""
    pod = Pod(
        uid=meta.uid,
        namespace=shared(meta.namespace),
        name=meta.name,
        spec=shared(_spec(meta, spec, membership)),
        requests=pod_requests(spec, status),
        labels=shared_dict(meta.labels),
        annotations=meta.kept_annotations,
        group=shared(group) if group else "",
        volumes=tuple(_volumes(meta, spec)) if spec.volumes else (),
        resource_claims=tuple(_resource_claims(spec, status)) if spec.resource_claims else (),
        extended_claim=status.extended_resource_claim_status.resource_claim_name,
        phase=shared(status.phase),
        controller=shared(meta.controller),
        stage=Stage.PENDING if pending else Stage.BOUND,
        node_name=shared(spec.node_name),
        created_at=created_at,
        scheduled_at=math.inf if pending else seconds(bound_at) or started_at or created_at,
        started_at=started_at or math.inf,
        finished_at=_finished_at(status) if status.phase in _FINISHED else _NEVER,
        checkpointed_at=_checkpoint(meta.annotations.get(CHECKPOINT)),
        gang_started_at=moment(began) if began else math.inf,
        counted_since=_counted_since(stored[TEAM], created_at) if TEAM in stored else math.inf,
        deleted_at=seconds(meta.deletion_timestamp) or math.inf,
        disruption=disruption,
        preempted_by=eviction.scheduler,
        preempted_members=eviction.members,
        resource_version=meta.resource_version if pending or eviction.scheduler else "",
        generation=meta.generation if pending else 0,
        nominated_node_name=status.nominated_node_name if pending else "",
        scheduled_condition=scheduled if pending else None,
        scheduler_annotations=stored if stored and pending else None,
    )
    return meta, _within_limits(pod, len(raw)) if pending or len(raw) > _LONG else pod


class _BareSpec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _BareStatus(Fields, frozen=True):
    phase: str = ""


class _BarePod(Fields, frozen=True):
    spec: _BareSpec = _BareSpec()
    status: _BareStatus = _BareStatus()


def _salvage(raw: bytes | Raw, meta: ObjectMeta, error: str) -> Pod:
    """A pod of unknown size and rank fills its node and is nobody's victim."""
    bare = msgspec.json.decode(raw, type=_BarePod)
    return Pod(
        meta.uid,
        meta.namespace,
        meta.name,
        Spec(bare.spec.scheduler_name, priority=2**31, unsupported=(f"its manifest ({error})",)),
        WHOLE_NODE,
        phase=bare.status.phase,
        stage=Stage.BOUND if bare.spec.node_name else Stage.PENDING,
        node_name=bare.spec.node_name,
        resource_version=meta.resource_version,
    )


# Finished pods are watched too: a gang must tell one that succeeded from one that was deleted.
PODS = Kind("Pod", "v1", "pods", PodFields, _parse, _salvage, keyed_by_uid=True)
