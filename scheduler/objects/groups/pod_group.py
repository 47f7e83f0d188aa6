"""A PodGroup of scheduler-plugins' API: pods that start together or not at all."""

import math
from datetime import datetime

import msgspec
from msgspec import Raw

from scheduler.objects.groups.spec import GroupSpec, GroupStatus
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, seconds
from scheduler.objects.quantity import amount, nanos

LABEL = "scheduling.x-k8s.io/pod-group"
HOW_TO_JOIN = (
    f"Pods join it with the label {LABEL}, which belongs in a Job's pod template and not on the "
    "Job itself."
)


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
    return meta, GroupSpec(
        Reference(POD_GROUPS.api_version, POD_GROUPS.name, meta.name, meta.uid, meta.namespace),
        max(1, spec.min_member),
        {name: amount(name, nanos(str(text))) for name, text in spec.min_resources.items()},
        max(0, spec.schedule_timeout_seconds) or None,
        GroupStatus(status.phase, status.running, status.succeeded, status.failed, started_at),
        seconds(meta.creation_timestamp) or 0.0,
    )


POD_GROUPS: Kind[GroupSpec] = Kind(
    "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", _GroupFields, _parse, optional=True
)
