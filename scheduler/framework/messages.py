"""The plain words that follow kube-scheduler's counts in a pending pod's message."""

import math
import re

from scheduler.cluster.hold import Hold
from scheduler.framework.eviction import Eviction
from scheduler.framework.plugin import Plugin, Preemption
from scheduler.framework.preemption import Cause, Obstacle
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod

NO_NODES = "no nodes available to schedule pods"
NEVER_PREEMPTS = "It evicts nobody, since its preemptionPolicy is Never."
BARRED = "It evicts nobody until it changes, since a plugin turned it back after placing it."
NO_VICTIMS = "Evicting pods of lower priority would not make room."
OVER_BUDGET = "Making room would violate a PodDisruptionBudget."
GIVING_BACK = "The devices that it was given before are being deallocated."
_MOST_NAMED = 5


def waiting_for(eviction: Eviction) -> str:
    names = sorted(victim.key for victim in eviction.victims)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    nodes = {victim.node_name for victim in eviction.victims}
    where = f"node {nodes.pop()}" if len(nodes) == 1 else f"{len(nodes)} nodes"
    return f"Waiting for {', '.join(names[:_MOST_NAMED])}{more} to terminate on {where}."


def in_the_way(obstacle: Obstacle) -> str:
    pod, until, cause, _, rule = obstacle
    subject = f"Pod {pod.key} on node {pod.node_name}"
    if cause is Cause.STUCK:
        return f"{subject} should have terminated by {rfc3339(pod.deleted_at)}, but is still there."
    if cause is Cause.REFUSED:
        return f"{subject} is passed over until {rfc3339(until)}: its deletion was refused."
    return protected(pod, until, rule)


def protected(pod: Pod, until: float, rule: Plugin | None) -> str:
    span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it runs"
    protector = f"PriorityClass {pod.spec.priority_class_name}"
    if rule and not isinstance(rule, Preemption):
        protector = f"plugin {rule.name}"
    return f"Pod {pod.key} on node {pod.node_name} is protected by {protector} {span}."


def held(hold: Hold) -> str:
    pod = hold.pod
    end = rfc3339(hold.until) if pod.requests.amounts else "it starts"
    return f"Node {pod.node_name} is held for pod {pod.key} until {end}."


def holder_in(message: str) -> str:
    found = re.search(r" is held for pod (\S+) until ", message)
    return found[1] if found else ""
