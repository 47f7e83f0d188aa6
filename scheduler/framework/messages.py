"""The plain words that follow kube-scheduler's counts in a pending pod's message."""

import math

from scheduler.framework.preemption import Cause, Eviction, Obstacle
from scheduler.objects.meta import rfc3339

NEVER_PREEMPTS = "It evicts nobody, since its preemptionPolicy is Never."
NO_VICTIMS = "Evicting pods of lower priority would not make room."
_MOST_NAMED = 5


def waiting_for(eviction: Eviction) -> str:
    names = sorted(victim.key for victim in eviction.victims)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (
        f"Waiting for {', '.join(names[:_MOST_NAMED])}{more} to terminate "
        f"on node {eviction.node_name}."
    )


def in_the_way(obstacle: Obstacle) -> str:
    pod, until, cause = obstacle
    subject = f"Pod {pod.key} on node {pod.node_name}"
    if cause is Cause.STUCK:
        return f"{subject} should have terminated by {rfc3339(pod.deleted_at)}, but is still there."
    if cause is Cause.REFUSED:
        return f"{subject} is passed over until {rfc3339(until)}: its deletion was refused."
    span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it runs"
    return f"{subject} is protected by PriorityClass {pod.spec.priority_class_name} {span}."
