"""Gives Volcano's PodGroups the phase without which some operators make no pod.

A group without pods does not say whose it is, so this must be asked for.
"""

from scheduler.cluster.events import ClusterEvent
from scheduler.framework.handle import Observer
from scheduler.objects.groups import volcano
from scheduler.objects.groups.spec import GroupSpec
from scheduler.plugins.coscheduling.status import GroupStatuses


class VolcanoQueue(Observer):
    def changed(self, event: ClusterEvent) -> None:
        if (change := event.of(volcano.KIND)) and change.new:
            self._enqueue(change.new)

    def _enqueue(self, group: GroupSpec) -> None:
        if not group.status.phase:
            self.handle.observer(GroupStatuses).enqueue(group.key)
