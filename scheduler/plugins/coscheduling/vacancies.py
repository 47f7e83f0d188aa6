"""Keeps a failed member's room until the replacement has been made.

In a busy cluster, a pod that waits would take it first.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import args_in


class Vacancies(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # By group, the nominees that stand in for replacements.
        self._kept = Journaled[str, tuple[Pod, ...]](handle.cluster.journal)

    def pod_uids(self) -> Iterable[str]:
        return (pod.uid for pods in self._kept.values() for pod in pods)

    def changed(self, event: ClusterEvent) -> None:
        if not (isinstance(event, PodEvent) and event.old and event.old.group and not event.new):
            return
        pod, handle = self.cluster.groups.by_uid.get(event.old.uid), self.handle
        # The kubelet also reports the end of a pod that is deleted. A victim's room is spoken for.
        ended = pod and pod.finished and (pod.phase == "Failed" or pod.terminating)
        if not (pod and ended and pod.controller) or pod.preempted or handle.dry_run:
            return
        if handle.leading and (gang := self.cluster.groups.gang(pod.group)) and gang.broken:
            self._keep(gang, pod)

    def _keep(self, gang: Gang, pod: Pod) -> None:
        profile = self.handle.profiles.get(pod.spec.scheduler_name)
        if profile and (args := args_in(profile)):
            stand_in = replace(self.handle.precedence.in_unit(pod), uid=f"{pod.uid}/replacement")
            self._kept[pod.group] = (*self._kept.get(pod.group, ()), stand_in)
            self.handle.cache.nominate(stand_in, pod.node_name)
            self.timers.after(args.timeout(gang.group), self.forget, pod.group)

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    def review(self, gang: Gang, replacements: Sequence[QueuedPod]) -> None:
        """Once the replacements are there, they are first in line."""
        if not gang.incomplete or len(replacements) >= gang.lacking:
            self.forget(gang.group.key)

    def forget(self, key: str) -> None:
        self.timers.cancel(self.forget, key)
        for pod in self._kept.pop(key, ()):
            self.handle.cache.nominate(pod, "")

    def stopped_leading(self) -> None:
        for key in list(self._kept):
            self.forget(key)
