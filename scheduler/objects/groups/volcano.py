"""Volcano's PodGroup."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.objects.groups.keys import group_key
from scheduler.objects.groups.membership import GangTerms, Membership, given, name_in
from scheduler.objects.groups.spec import GroupApi, GroupSpec, GroupStatus, StatusPatch
from scheduler.objects.groups.status_annotations import annotations_of, breakage_in, wait_in
from scheduler.objects.groups.topology import requested
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, seconds
from scheduler.objects.quantity import amount, nanos

_NAMES = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"
_TASK = "volcano.sh/task-spec"
KEYS = *_NAMES, _TASK
# Some operators make no pod before this phase, nor after it has gone back to Pending.
INQUEUE = "Inqueue"
_PHASES = {
    "Pending": INQUEUE,
    "Scheduling": "Running",
    "Finished": "Completed",
    "Failed": "Completed",
}
# Its controller lists these in `minResources` too, for ResourceQuotas.
_QUOTA_NAMES = "requests.", "limits.", "count/"


def _key(namespace: str, name: str) -> str:
    return group_key(namespace, name, "PodGroup", "volcano")


def describes(key: str) -> bool:
    return key.endswith(_key("", "")[1:])


def membership(meta: ObjectMeta) -> Membership | None:
    name = name_in(meta, _NAMES[0]) or name_in(meta, _NAMES[1])
    return (
        Membership(_key(meta.namespace, name), GangTerms(role=given(meta, _TASK))) if name else None
    )


class _NetworkTopology(Fields, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class _Spec(Fields, frozen=True):
    min_member: int = 1
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, str | int] = {}
    queue: str = ""
    priority_class_name: str = ""
    network_topology: _NetworkTopology | None = None
    sub_group_policy: tuple[Any, ...] = ()


class _Status(Fields, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class _GroupFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _unsupported(spec: _Spec) -> Iterator[str]:
    if spec.queue not in ("", "default"):
        yield "spec.queue; remove it, and give the namespace an ElasticQuota"
    if spec.network_topology and spec.network_topology.mode != "soft":
        yield "spec.networkTopology; use the annotation tenure/topology-required"
    if spec.sub_group_policy:
        yield "spec.subGroupPolicy"


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, GroupSpec]:
    fields = msgspec.json.decode(raw, type=_GroupFields)
    meta, spec, status = fields.metadata, fields.spec, fields.status
    roles = {name: least for name, least in spec.min_task_member.items() if least > 0}
    if sum(roles.values()) > spec.min_member:
        # Volcano then goes by minMember alone.
        roles = {}
    resources = (x for x in spec.min_resources.items() if not x[0].startswith(_QUOTA_NAMES))
    # Its CRD's default, which says no more than none does.
    phase = "" if status.phase == "Pending" else status.phase
    counts = status.running, status.succeeded, status.failed
    notes = breakage_in(meta.annotations), wait_in(meta.annotations)
    return meta, GroupSpec(
        _key(meta.namespace, meta.name),
        Reference(KIND.api_version, KIND.name, meta.name, meta.uid, meta.namespace),
        max(1, spec.min_member),
        {name: amount(name, nanos(str(text))) for name, text in resources},
        status=GroupStatus(phase, *counts, math.inf, *notes),
        created_at=seconds(meta.creation_timestamp) or 0.0,
        topology=requested(meta.annotations),
        role_minimums=roles,
        # A spare member could be the only one of its task.
        goes_whole=bool(roles),
        priority_class_name=spec.priority_class_name,
        problem=next((f"tenure does not support its {x}" for x in _unsupported(spec)), ""),
    )


def _stored(group: GroupSpec, status: GroupStatus) -> StatusPatch:
    counts = {"running": status.running, "succeeded": status.succeeded, "failed": status.failed}
    phase = _PHASES.get(status.phase, status.phase)
    return StatusPatch({"phase": phase, **counts}, annotations_of(status))


KIND: Kind[GroupSpec] = Kind(
    "PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", _GroupFields, _parse, optional=True
)
API = GroupApi(KIND, _stored)
