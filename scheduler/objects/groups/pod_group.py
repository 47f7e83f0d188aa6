"""A PodGroup of scheduler-plugins' API: pods that start together or not at all."""

import math
from datetime import datetime

import msgspec
from msgspec import Raw

from scheduler.objects.groups.membership import Membership
from scheduler.objects.groups.spec import GroupApi, GroupSpec, GroupStatus, StatusPatch
from scheduler.objects.groups.status_annotations import annotations_of, breakage_in, wait_in
from scheduler.objects.groups.topology import requested
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, rfc3339, seconds
from scheduler.objects.quantity import amount, nanos

LABEL = "scheduling.x-k8s.io/pod-group"
KEYS = (LABEL,)
HOW_TO_JOIN = (
    f"Pods join it with the label {LABEL}, which belongs in a Job's pod template and not on the "
    "Job itself."
)


def membership(meta: ObjectMeta) -> Membership | None:
    return Membership(f"{meta.namespace}/{name}") if (name := meta.labels.get(LABEL)) else None


class _Spec(Fields, frozen=True):
    min_member: int = 1
    min_resources: dict[str, str | int] = {}
    schedule_timeout_seconds: int = 0


class _Status(Fields, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: datetime | None = None


class _GroupFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, GroupSpec]:
    fields = msgspec.json.decode(raw, type=_GroupFields)
    meta, spec, status = fields.metadata, fields.spec, fields.status
    started_at = seconds(status.schedule_start_time) or math.inf
    counts = status.running, status.succeeded, status.failed
    notes = breakage_in(meta.annotations), wait_in(meta.annotations)
    return meta, GroupSpec(
        meta.key,
        Reference(POD_GROUPS.api_version, POD_GROUPS.name, meta.name, meta.uid, meta.namespace),
        max(1, spec.min_member),
        {name: amount(name, nanos(str(text))) for name, text in spec.min_resources.items()},
        max(0, spec.schedule_timeout_seconds) or None,
        GroupStatus(status.phase, *counts, started_at, *notes),
        seconds(meta.creation_timestamp) or 0.0,
        requested(meta.annotations),
    )


def _stored(group: GroupSpec, status: GroupStatus) -> StatusPatch:
    fields: dict[str, object] = {
        "phase": status.phase,
        "running": status.running,
        "succeeded": status.succeeded,
        "failed": status.failed,
        "scheduleStartTime": rfc3339(status.started_at) if status.started_at < math.inf else None,
    }
    return StatusPatch(fields, annotations_of(status))


POD_GROUPS: Kind[GroupSpec] = Kind(
    "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", _GroupFields, _parse, optional=True
)
API = GroupApi(POD_GROUPS, _stored, keeps_start=True)
