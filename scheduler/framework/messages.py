"""The plain words that follow kube-scheduler's counts in a pending pod's message.

Whoever may read a pod need not be allowed to read other namespaces. So a sentence about other pods
takes its `reader`: the namespace in which it is written, or None for the log and `tenure explain`.
"""

import math
from collections.abc import Collection

from scheduler.cluster.hold import Hold
from scheduler.framework.eviction import Eviction
from scheduler.framework.plugin import Plugin, PluginError, Preemption
from scheduler.framework.preemption import Cause, Obstacle
from scheduler.framework.victims import overdue_at
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES

NO_NODES = "no nodes available to schedule pods"
NEVER_PREEMPTS = "It evicts nobody, since its preemptionPolicy is Never."
BARRED = "It evicts nobody until it changes, since a plugin turned it back after placing it."
NO_VICTIMS = "Evicting pods of lower priority would not make room."
OVER_BUDGET = "Making room would violate a PodDisruptionBudget."
GIVING_BACK = "The devices that it was given before are being deallocated."
_MOST_NAMED = 5


def failure(error: Exception) -> str:
    """An exception's text can hold anything, such as another namespace's pod. The log has it."""
    if not isinstance(error, PluginError):
        return f"Internal error: {type(error).__name__}. The scheduler's log has the cause."
    if error.method == "exempt_until":
        return f"Plugin {error.plugin_name} failed in {error.method}."
    return str(error)


def dry_run_failed(pod: Pod, answer: str) -> str:
    return f"a dry run of binding pod {pod.key} to node {pod.node_name} was answered: {answer}"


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


def waiting_for(eviction: Eviction, reader: str | None) -> str:
    nodes = {victim.node_name for victim in eviction.victims}
    where = f"node {nodes.pop()}" if len(nodes) == 1 else f"{len(nodes)} nodes"
    return f"Waiting for {_listed(eviction.victims, reader)} to terminate on {where}."


def in_the_way(obstacle: Obstacle, reader: str | None) -> str:
    pod, until = obstacle.pod, obstacle.until
    if obstacle.cause is Cause.STUCK:
        return stuck(pod, reader)
    if obstacle.cause is Cause.REFUSED:
        subject = _subject(pod, reader)
        return f"{subject} is passed over until {rfc3339(until)}: its deletion was refused."
    words = protected(pod, until, obstacle.rule, reader)
    if obstacle.avoids.breaks_budget:
        return f"{words} Evicting sooner would violate a PodDisruptionBudget."
    if obstacle.avoids.slow:
        return f"{words} The pods that could be evicted sooner have long grace periods."
    return words


def protected(pod: Pod, until: float, rule: Plugin | None, reader: str | None) -> str:
    return f"{_subject(pod, reader)} is protected by {_protection(pod, until, rule)}."


def stuck(pod: Pod, reader: str | None) -> str:
    subject, end = _subject(pod, reader), rfc3339(pod.deleted_at)
    if overdue_at(pod) < pod.deleted_at:
        return f"{subject} is still terminating, and its grace period lasts until {end}."
    return f"{subject} should have terminated by {end}, but is still there."


def _protection(pod: Pod, until: float, rule: Plugin | None) -> str:
    span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it runs"
    if rule and not isinstance(rule, Preemption):
        return f"plugin {rule.name} {span}"
    name = pod.spec.priority_class_name
    found = rule.cluster.objects(PRIORITY_CLASSES).get(name) if rule else None
    if found and found.policy and found.policy.unreadable:
        span = "until that class is mended, since its toleration policy cannot be read"
    return f"PriorityClass {name} {span}"


def held(hold: Hold, reader: str | None) -> str:
    end = "it starts" if hold.nominated else rfc3339(hold.until)
    return f"Node {hold.pod.node_name} is held for {pod_name(hold.pod, reader)} until {end}."


def nominated(pod: Pod, reader: str | None) -> str:
    whom = pod_name(pod, reader)
    return f"The free room on node {pod.node_name} is kept for {whom}, which is nominated there."
