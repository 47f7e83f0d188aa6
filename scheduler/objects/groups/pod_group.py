"""A PodGroup of scheduler-plugins' API: pods that start together or not at all."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Raw

from scheduler.objects.groups.spec import Breakage, GroupSpec, GroupStatus, Loss
from scheduler.objects.groups.topology import requested
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, Rfc3339, rfc3339, seconds
from scheduler.objects.quantity import amount, nanos

LABEL = "scheduling.x-k8s.io/pod-group"
# The status of scheduler-plugins' CRD has no field for this.
BROKEN = "tenure/broken"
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


class _StoredBreakage(Fields, frozen=True):
    since: Rfc3339
    cause: Annotated[str, msgspec.Meta(max_length=2000)]
    reason: Loss = Loss.UNKNOWN


def encoded(breakage: Breakage) -> str:
    stored = _StoredBreakage(rfc3339(breakage.since), breakage.cause, breakage.reason)
    return msgspec.json.encode(stored).decode()


def _breakage(text: str) -> Breakage | None:
    with suppress(ValueError, RecursionError):
        stored = msgspec.json.decode(text, type=_StoredBreakage)
        return Breakage(
            datetime.fromisoformat(stored.since).timestamp(), stored.cause, stored.reason
        )
    return None


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, GroupSpec]:
    fields = msgspec.json.decode(raw, type=_GroupFields)
    meta, spec, status = fields.metadata, fields.spec, fields.status
    started_at = seconds(status.schedule_start_time) or math.inf
    counts = status.running, status.succeeded, status.failed
    return meta, GroupSpec(
        Reference(POD_GROUPS.api_version, POD_GROUPS.name, meta.name, meta.uid, meta.namespace),
        max(1, spec.min_member),
        {name: amount(name, nanos(str(text))) for name, text in spec.min_resources.items()},
        max(0, spec.schedule_timeout_seconds) or None,
        GroupStatus(status.phase, *counts, started_at, _breakage(meta.annotations.get(BROKEN, ""))),
        seconds(meta.creation_timestamp) or 0.0,
        requested(meta.annotations),
    )


POD_GROUPS: Kind[GroupSpec] = Kind(
    "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", _GroupFields, _parse, optional=True
)
