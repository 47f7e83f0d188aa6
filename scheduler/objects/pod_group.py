"""A PodGroup of scheduler-plugins' API: pods that start together or not at all."""

import math
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, seconds
from scheduler.objects.quantity import amount, nanos

LABEL = "scheduling.x-k8s.io/pod-group"
# The labels and annotations by which projects put a pod in a gang.
MARKS = frozenset(
    {
        LABEL,
        "scheduling.k8s.io/group-name",
        "scheduling.volcano.sh/group-name",
        "kueue.x-k8s.io/pod-group-name",
        "gang.scheduling.koordinator.sh/name",
        "pod-group.scheduling.sigs.k8s.io",
        "pod-group.scheduling.sigs.k8s.io/name",
        "yunikorn.apache.org/task-group-name",
        "pod-group-name",
    }
)


HOW_TO_JOIN = (
    f"Pods join it with the label {LABEL}, which belongs in a Job's pod template and not on the "
    "Job itself."
)


def foreign_mark(meta: ObjectMeta) -> str:
    """What puts a pod in a gang, unless it has the one label that tenure reads."""
    for what, given in (("label", meta.labels), ("annotation", meta.annotations)):
        if not (MARKS.isdisjoint(given) or meta.labels.get(LABEL)):
            for key in sorted(filter(given.get, MARKS)):
                return f"the {what} {key}"
    return ""


class GroupStatus(Struct, frozen=True, gc=False):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    # When it reached its minimum, kept in `scheduleStartTime`. Infinite until then.
    started_at: float = math.inf


class PodGroup(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    min_member: int = 1
    min_resources: dict[str, int] = {}
    # 0 if the group does not say.
    timeout: int = 0
    status: GroupStatus = GroupStatus()
    created_at: float = 0.0

    @property
    def reference(self) -> Reference:
        return Reference(POD_GROUPS.api_version, "PodGroup", self.name, self.uid, self.namespace)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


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


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, PodGroup]:
    fields = msgspec.json.decode(raw, type=_GroupFields)
    meta, spec, status = fields.metadata, fields.spec, fields.status
    started_at = seconds(status.schedule_start_time) or math.inf
    return meta, PodGroup(
        meta.namespace,
        meta.name,
        meta.uid,
        max(1, spec.min_member),
        {name: amount(name, nanos(str(text))) for name, text in spec.min_resources.items()},
        max(0, spec.schedule_timeout_seconds),
        GroupStatus(status.phase, status.running, status.succeeded, status.failed, started_at),
        seconds(meta.creation_timestamp) or 0.0,
    )


POD_GROUPS = Kind(
    "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", _GroupFields, _parse, optional=True
)
