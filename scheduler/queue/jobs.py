"""Puts pending pods together as jobs, in the order of the queue."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from scheduler.framework.decision import Reason
from scheduler.objects.elastic_quota import stored_team
from scheduler.objects.groups.keys import kind_of_group, name_of_group
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import CAUSE, TEAM, Pod
from scheduler.plugins.holds.stored import stored_promise
from scheduler.preemption.cost import gpus

_USUAL_SCHEDULER = "tenure"
_UNTRIED, _GATED = "Untried", "Gated"


class WaitingJob(Struct, rename="camel"):
    # None while gates keep it out of the queue.
    position: int | None
    namespace: str
    name: str
    # Of its pending pods.
    pods: int
    gpus: int
    requests: dict[str, int]
    priority: int
    created_at: str
    waited_seconds: int
    cause: str
    starts_by: str | None
    held_nodes: list[str]
    # Its ElasticQuota, and whether it is within that one's guarantee.
    quota: str | None
    entitled: bool


class QueueListing(Struct, rename="camel"):
    time: str
    # With one, the positions count only its jobs.
    namespace: str | None
    jobs: list[WaitingJob]


def job_name(pod: Pod) -> str:
    """As kubectl and `tenure explain` take it."""
    if pod.group:
        return f"{kind_of_group(pod.group).lower()}/{name_of_group(pod.group).partition('/')[2]}"
    owner = pod.controller
    return f"{owner.kind.lower()}/{owner.name}" if owner else f"pod/{pod.name}"


def _stored_cause(pod: Pod) -> str:
    return (pod.scheduler_annotations or {}).get(CAUSE, "")


def _tried(pod: Pod) -> bool:
    """Until then, an annotation can only have come with a copy of another pod's manifest."""
    condition = pod.scheduled_condition
    return condition is not None and condition.reason != "SchedulingGated"


def _ours(pods: list[Pod], scheduler_name: str | None) -> list[Pod]:
    """Whoever may see only one namespace cannot read the profiles, so the pods must show them."""
    if scheduler_name:
        return [pod for pod in pods if pod.spec.scheduler_name == scheduler_name]
    names = {pod.spec.scheduler_name for pod in pods if _tried(pod) and _stored_cause(pod)}
    return [
        pod
        for pod in pods
        if pod.spec.scheduler_name == _USUAL_SCHEDULER
        or (_stored_cause(pod) if _tried(pod) else pod.spec.scheduler_name in names)
    ]


def _cause(pod: Pod) -> str:
    if pod.spec.scheduling_gates:
        return _GATED
    if not (pod.scheduled_condition and _tried(pod)):
        return _UNTRIED
    reason = pod.scheduled_condition.reason
    return (_stored_cause(pod) if reason == Reason.UNSCHEDULABLE else "") or reason


def _job(
    pods: list[Pod], now: float
) -> tuple[tuple[bool, bool, int, bool, float, str], WaitingJob]:
    """With its place in the order. The pod that will start first speaks for all."""
    promises = {pod.uid: promise for pod in pods if (promise := stored_promise(pod))}

    def order(pod: Pod) -> tuple[object, ...]:
        start = (0, promises[pod.uid].start) if pod.uid in promises else (1, 0)
        gated = bool(pod.spec.scheduling_gates)
        return gated, start, not _tried(pod), -pod.priority, pod.created_at, pod.uid

    first, oldest = min(pods, key=order), min(pods, key=lambda pod: (pod.created_at, pod.uid))
    # A gang counts as its lowest member.
    priority = (min if first.group else max)(pod.priority for pod in pods)
    start = promises[first.uid].bound_by if first.uid in promises else math.inf
    requests, since = Counter[str](), oldest.created_at or now
    for pod in pods:
        requests.update(pod.requests.amounts)
    del requests["pods"]
    team = stored_team((first.scheduler_annotations or {}).get(TEAM, "")) if _tried(first) else None
    job = WaitingJob(
        None,
        first.namespace,
        job_name(first),
        len(pods),
        sum(map(gpus, pods)),
        dict(requests),
        priority,
        rfc3339(since),
        max(0, int(now - since)),
        _cause(first),
        rfc3339(start) if start < math.inf else None,
        sorted({promise.node_name for promise in promises.values()}),
        team.name if team else None,
        bool(team and team.entitled),
    )
    # The teams' order decides which borrowers hold room. Of the others it is not known here.
    behind = bool(team and not (job.entitled or promises))
    gated = bool(first.spec.scheduling_gates)
    return (gated, not job.entitled, -priority, behind, since, oldest.uid), job


def listing(
    pods: Iterable[Pod], now: float, namespace: str | None, scheduler_name: str | None
) -> QueueListing:
    pending = [x for x in pods if not (x.node_name or x.terminating or x.finished)]
    by_job: dict[tuple[str, str], list[Pod]] = {}
    for pod in _ours(pending, scheduler_name):
        if namespace in (None, pod.namespace):
            by_job.setdefault((pod.namespace, job_name(pod)), []).append(pod)
    ranked = sorted((_job(each, now) for each in by_job.values()), key=lambda each: each[0])
    for position, ((gated, *_), job) in enumerate(ranked, 1):
        job.position = None if gated else position
    return QueueListing(rfc3339(now), namespace, [job for _, job in ranked])
