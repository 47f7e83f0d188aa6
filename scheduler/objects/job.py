"""A Job, as far as it says how many pods run, until when, and whether evicted ones come back."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.groups import jobset
from scheduler.objects.groups.annotations import SIZE
from scheduler.objects.groups.membership import given
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.meta import Fields, Kind, ObjectMeta
from scheduler.objects.pod import Pod

HOW_TO_SURVIVE = (
    "Create the Job with restartPolicy: Never and a podFailurePolicy whose first rule is "
    "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}. "
    "On a Job that exists, only backoffLimit can be raised."
)
# How a container exits on SIGKILL and on SIGTERM.
_KILLED = 137, 143


class Job(Struct, frozen=True, gc=False):
    # Empty for one from a manifest, which stands for any Job of its name.
    uid: str
    # How many more of its pods can be evicted without failing it. None if there is no limit.
    evictions_left: int | None
    # Its own `activeDeadlineSeconds`, which is not that of its pods.
    has_deadline: bool = False
    # How many pods it runs at once.
    parallelism: int = 1
    # Whether the Job itself has the annotation, which is of use only on its pods.
    has_gang_size: bool = False
    # The namespace and name of its JobSet.
    job_set: tuple[str, str] | None = None

    def survives(self, evictions: int) -> bool:
        return self.evictions_left is None or evictions <= self.evictions_left


def job_key(pod: Pod) -> str:
    """The `namespace/name` of its Job, if it has one."""
    owner = pod.controller
    return f"{pod.namespace}/{owner.name}" if owner and owner.kind == "Job" else ""


def job_of(pod: Pod, jobs: Mapping[str, Job]) -> Job | None:
    job = jobs.get(job_key(pod))
    return job if job and pod.controller and job.uid in ("", pod.controller.uid) else None


def failed_by_one_eviction(
    pods: Iterable[Pod], jobs: Mapping[str, Job], groups: Mapping[str, GroupSpec]
) -> dict[str, int]:
    """Those of the pods' Jobs, by key, each with how many of its pods that eviction takes."""
    living = [x for x in pods if not (x.finished or x.terminating) and job_of(x, jobs)]
    placed = Counter((job_key(x), x.group) for x in living if x.node_name)
    found = {}
    for (key, group), size in Counter((job_key(x), x.group) for x in living).items():
        if group not in groups or not groups[group].min_member:
            size = 1
        elif placed[key, group] >= groups[group].min_member:
            # Otherwise the gang is judged as it will be once it has started.
            size = placed[key, group]
        if not jobs[key].survives(size):
            found[key] = size
    return found


class _OnCondition(Fields, frozen=True):
    type: str = ""
    status: str = "True"


class _OnExitCodes(Fields, frozen=True):
    operator: str = ""
    values: tuple[int, ...] = ()


class _Rule(Fields, frozen=True):
    action: str = ""
    on_pod_conditions: tuple[_OnCondition, ...] = ()
    on_exit_codes: _OnExitCodes | None = None

    def matches_a_victim(self, exit_code: int) -> bool:
        if codes := self.on_exit_codes:
            return (exit_code in codes.values) is (codes.operator == "In")
        return _OnCondition("DisruptionTarget") in self.on_pod_conditions


class _FailurePolicy(Fields, frozen=True):
    rules: tuple[_Rule, ...] = ()


class JobSpec(Fields, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()


class JobStatus(Fields, frozen=True):
    failed: int = 0


class _JobFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


def _evictions_left(spec: JobSpec, status: JobStatus) -> int | None:
    rules = spec.pod_failure_policy.rules
    actions = {next((x.action for x in rules if x.matches_a_victim(n)), "Count") for n in _KILLED}
    if actions == {"Ignore"}:
        return None
    # A failed index fails the Job in the end.
    if actions & {"FailJob", "FailIndex"} or spec.backoff_limit_per_index == 0:
        return 0
    if spec.backoff_limit is None and spec.backoff_limit_per_index is not None:
        return None
    return max(0, (6 if spec.backoff_limit is None else spec.backoff_limit) - status.failed)


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, Job]:
    fields = msgspec.json.decode(raw, type=_JobFields)
    meta, spec = fields.metadata, fields.spec
    left = _evictions_left(spec, fields.status)
    at_once = min(
        spec.parallelism, spec.parallelism if spec.completions is None else spec.completions
    )
    has_deadline = spec.active_deadline_seconds is not None
    job_set = (meta.namespace, meta.labels[jobset.NAME]) if jobset.NAME in meta.labels else None
    return meta, Job(meta.uid, left, has_deadline, at_once, bool(given(meta, SIZE)), job_set)


JOBS = Kind("Job", "batch/v1", "jobs", _JobFields, _parse)
