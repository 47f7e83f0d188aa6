import math
from collections.abc import Iterator

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.cluster.table import Floats, Mask, Rows
from scheduler.framework.reports import Notice
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES, Policy, PriorityClass
from scheduler.plugins.preemption.plugin import Preemption


def _tolerates_for(policy: Policy | None, preemptor_priority: int) -> float:
    """For how many seconds a pod under this policy withstands such a preemptor."""
    if policy is None or preemptor_priority >= policy.minimum_preemptable_priority:
        return 0
    return policy.seconds if policy.seconds >= 0 else math.inf


def _class_name(pod: Pod) -> str:
    return pod.spec.priority_class_name


def _any_policy(classes: dict[str, PriorityClass]) -> bool:
    return any(each.policy for each in classes.values())


class PreemptionToleration(Preemption):
    """A pod is safe for a while from lesser preemptors, if its PriorityClass says so."""

    def _policy(self, class_name: str) -> Policy | None:
        found = self.cluster.objects(PRIORITY_CLASSES).get(class_name)
        return found.policy if found else None

    def tolerates_for(self, victims: Rows[Pod], preemptor: Pod) -> Floats:
        return victims.values(_class_name).map(
            lambda name: _tolerates_for(self._policy(name), preemptor.priority), np.float64
        )

    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        seconds = self.tolerates_for(victims, preemptor)
        return np.where(seconds > 0, since + seconds, -np.inf)

    @property
    def in_use(self) -> bool:
        return self.cluster.store.derived(PRIORITY_CLASSES, _any_policy)

    def exempts(self, victims: Rows[Pod], preemptor: Pod) -> bool:
        def exempt(name: str) -> bool:
            policy = self._policy(name)
            return policy is not None and preemptor.priority >= policy.minimum_preemptable_priority

        return bool(victims.values(_class_name).where(exempt).any())

    def protection(self, pod: Pod, span: str) -> str:
        if (policy := self._policy(_class_name(pod))) and policy.unreadable:
            span = "until that class is mended, since its toleration policy cannot be read"
        return f"PriorityClass {_class_name(pod)} {span}"

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if policy_changed(event):
            return True
        if not (isinstance(event, PodEvent) and (old := event.old) and (new := event.new)):
            return super().queueing_hint(event, pending)
        policy = self._policy(_class_name(new))
        earlier = new.scheduled_at < old.scheduled_at < math.inf
        if not (policy and (earlier or new.terminating > old.terminating)):
            return False
        withstood = pending.ints(columns.priority) < policy.minimum_preemptable_priority
        return withstood & self.handle.precedence.above(new, pending)

    def notices(self, event: ClusterEvent) -> Iterator[Notice]:
        if (change := event.of(PRIORITY_CLASSES)) and change.new:
            for problem in change.new.problems:
                yield Notice(change.new.reference, "InvalidTolerationPolicy", problem)


def policy_changed(event: ClusterEvent) -> bool:
    if not (change := event.of(PRIORITY_CLASSES)):
        return False
    return (change.old and change.old.policy) != (change.new and change.new.policy)
