import math
from collections.abc import Iterator

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Floats, Mask, Rows
from scheduler.framework.plugin import Change, Notice, Preemption
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES, Policy


def _tolerates_for(policy: Policy | None, preemptor_priority: int) -> float:
    """For how many seconds a pod under this policy withstands such a preemptor."""
    if policy is None or preemptor_priority >= policy.minimum_preemptable_priority:
        return 0
    return policy.seconds if policy.seconds >= 0 else math.inf


def _class_name(pod: Pod) -> str:
    return pod.spec.priority_class_name


class PreemptionToleration(Preemption):
    """A pod is safe for a while from lesser preemptors, if its PriorityClass says so."""

    points = ("preEnqueue", "postFilter")
    reads = (DISRUPTION_BUDGETS, PRIORITY_CLASSES)

    def _policy(self, class_name: str) -> Policy | None:
        found = self.cluster.objects(PRIORITY_CLASSES).get(class_name)
        return found.policy if found else None

    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        seconds = victims.values(_class_name).map(
            lambda name: _tolerates_for(self._policy(name), preemptor.priority), np.float64
        )
        return np.where(seconds > 0, since + seconds, -np.inf)

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is PRIORITY_CLASSES:
            return bool((old and old.policy) != (new and new.policy))
        if kind is not PODS or not old or not new:
            return super().wakes(change, parked)
        policy = self._policy(_class_name(new))
        earlier = new.scheduled_at < old.scheduled_at < math.inf
        if policy and (earlier or new.terminating > old.terminating):
            priority = parked.ints(columns.priority)
            held_up: Mask = (priority > new.priority) & (
                priority < policy.minimum_preemptable_priority
            )
            return held_up
        return False

    def notices(self, change: Change) -> Iterator[Notice]:
        if change.kind is PRIORITY_CLASSES and change.new:
            for problem in change.new.problems:
                yield Notice(change.new.reference, "InvalidTolerationPolicy", problem)
