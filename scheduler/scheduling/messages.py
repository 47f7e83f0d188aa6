"""Puts decisions into words: kube-scheduler's counts, and plain sentences after them.

Whoever may read a pod need not be allowed to read other namespaces. So a sentence about other pods
takes its `reader`: the namespace in which it is written, or None for the log and `tenure explain`.
"""

import math
from collections.abc import Collection, Iterator

from scheduler.cluster.reservations import Reservation
from scheduler.framework.decision import Blocked, Blocker, Preempt, Promise, Rejection
from scheduler.framework.plan import Plan
from scheduler.framework.points import PluginError, VictimRule
from scheduler.framework.queued_pod import Message
from scheduler.objects.groups.keys import group_title
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import overdue_at

SPARE = "It gets its turn once its gang has started."
# These name no job and no time, so that thousands of messages need not change with each.
_HELD_FOR_OTHERS = (
    "Room is held for other jobs. A pod may use it if its activeDeadlineSeconds end before a "
    "start that is promised there."
)
_BEHIND = "Other jobs are ahead of it in the queue."
_PLUS_GRACE = ", plus its victims' grace period"
_MOST_NAMED = 5


def render(rejection: Rejection) -> dict[str, Message]:
    """For each pod, by UID."""
    pods, promises = rejection.unit.pods, rejection.diagnosis.promises or {}
    shown, full = (list(_sentences(rejection, reader)) for reader in (pods[0].namespace, None))
    details = " ".join(each for each, said in zip(full, shown, strict=True) if each != said)
    text = " ".join(shown)
    return {
        pod.uid: Message(
            f"{text} {_promised(x)}" if (x := promises.get(pod.uid)) else text, details
        )
        for pod in pods
    }


def _sentences(rejection: Rejection, reader: str | None) -> Iterator[str]:
    diagnosis = rejection.diagnosis
    if diagnosis.summary is None:
        yield "no nodes available to schedule pods"
        return
    yield f"0/{diagnosis.node_count} nodes are available: {diagnosis.summary}."
    yield from filter(None, (shortfall(rejection), *diagnosis.notes))
    if isinstance(hold := diagnosis.kept_out_by, Reservation):
        yield _HELD_FOR_OTHERS if hold.awaits_ends else held(hold, reader)
    if diagnosis.place and diagnosis.place.behind and not diagnosis.promises:
        yield _BEHIND
    if diagnosis.give_back:
        yield "The devices that it was given before are being deallocated."
    if diagnosis.no_preemption:
        yield diagnosis.no_preemption
    yield from (stuck(pod, reader) for pod in diagnosis.stuck)
    if isinstance(rejection, Preempt):
        yield _waiting_for(rejection.plan, reader)
    elif diagnosis.blocker:
        yield in_the_way(diagnosis.blocker, reader)
    if isinstance(diagnosis.kept_out_by, Pod):
        yield _nominated(diagnosis.kept_out_by, reader)


def shortfall(rejection: Rejection) -> str:
    unit = rejection.unit
    if rejection.diagnosis.shortfall is None:
        return ""
    fitting, reasons = rejection.diagnosis.shortfall
    return f"{group_title(unit.group)}: {fitting} of {unit.standing + unit.minimum} fit: {reasons}."


def _promised(promise: Promise) -> str:
    if promise.start == math.inf:
        return f"Node {promise.node_name} is held for it."
    when = f"by {rfc3339(promise.start)} on {promise.node_name}"
    return f"It starts {when}{'' if promise.awaits_ends else _PLUS_GRACE}."


def failure(error: Exception) -> str:
    """An exception's text can hold anything, such as another namespace's pod. The log has it."""
    if not isinstance(error, PluginError):
        return f"Internal error: {type(error).__name__}. The scheduler's log has the cause."
    if error.method == "exempt_until":
        return f"Plugin {error.plugin_name} failed in {error.method}."
    return str(error)


def dry_run_failed(pod: Pod, answer: str) -> str:
    return f"a dry run of binding pod {pod.key} to node {pod.node_name} was answered: {answer}"


def cannot_start(pod: Pod, answer: str) -> str:
    return f"Its gang cannot start: {dry_run_failed(pod, answer)}"


def pod_name(pod: Pod, reader: str | None) -> str:
    return f"pod {pod.key}" if reader in (None, pod.namespace) else "a pod of another namespace"


def _subject(pod: Pod, reader: str | None) -> str:
    name = pod_name(pod, reader)
    return f"{name[0].upper()}{name[1:]} on node {pod.node_name}"


def _listed(pods: Collection[Pod], reader: str | None) -> str:
    names = sorted(pod.key for pod in pods if reader in (None, pod.namespace))[:_MOST_NAMED]
    if not names and len(pods) == 1:
        return pod_name(next(iter(pods)), reader)
    if not names:
        return f"{len(pods)} pods of other namespaces"
    return ", ".join(names) + f" and {len(pods) - len(names)} more" * (len(pods) > len(names))


def _waiting_for(plan: Plan, reader: str | None) -> str:
    nodes = {victim.node_name for victim in plan.victims}
    where = f"node {nodes.pop()}" if len(nodes) == 1 else f"{len(nodes)} nodes"
    return f"Waiting for {_listed(plan.victims, reader)} to terminate on {where}."


def in_the_way(blocker: Blocker, reader: str | None) -> str:
    pod, until = blocker.pod, blocker.until
    if blocker.cause is Blocked.STUCK:
        return stuck(pod, reader)
    if blocker.cause is Blocked.RUNNING and until == math.inf:
        return "It waits for pods that have no activeDeadlineSeconds, so no time is promised."
    if blocker.cause is Blocked.RUNNING:
        evicts = ", and may then evict others" * bool(blocker.plan.victims)
        return f"It waits for pods to reach their deadlines{evicts}."
    if blocker.cause is Blocked.REFUSED:
        subject = _subject(pod, reader)
        return f"{subject} is passed over until {rfc3339(until)}: its deletion was refused."
    if blocker.cause is Blocked.COSTLY:
        return f"{_subject(pod, reader)} would lose much work, so this waits for other pods to end."
    words = protected(pod, until, blocker.rule, reader)
    if blocker.avoids.breaks_budget:
        return f"{words} Evicting sooner would violate a PodDisruptionBudget."
    if blocker.saves_work:
        return f"{words} The pods that could be evicted sooner would lose more work."
    if blocker.avoids.slow:
        return f"{words} The pods that could be evicted sooner have long grace periods."
    return words


def protected(pod: Pod, until: float, rule: VictimRule | None, reader: str | None) -> str:
    assert rule is not None
    span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it runs"
    return f"{_subject(pod, reader)} is protected by {rule.protection(pod, span)}."


def stuck(pod: Pod, reader: str | None) -> str:
    subject, end = _subject(pod, reader), rfc3339(pod.deleted_at)
    if overdue_at(pod) < pod.deleted_at:
        return f"{subject} is still terminating, and its grace period lasts until {end}."
    return f"{subject} should have terminated by {end}, but is still there."


def held(reservation: Reservation, reader: str | None) -> str:
    pod, timed = reservation.pod, reservation.timed and not reservation.nominated
    end = rfc3339(reservation.start) if timed else "it starts"
    return f"Node {pod.node_name} is held for {pod_name(pod, reader)} until {end}."


def _nominated(pod: Pod, reader: str | None) -> str:
    whom = pod_name(pod, reader)
    if pod.finished:
        return f"The free room on node {pod.node_name} is kept for the replacement of {whom}."
    return f"The free room on node {pod.node_name} is kept for {whom}, which is nominated there."
