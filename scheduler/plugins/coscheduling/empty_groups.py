"""Reports a PodGroup that no pod joins, whose job would run pod by pod in silence."""

from scheduler.cluster.events import ClusterEvent
from scheduler.framework.handle import Observer
from scheduler.framework.reports import Notice
from scheduler.objects.groups.pod_group import HOW_TO_JOIN, POD_GROUPS
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.pod import Pod

# For a controller to make the pods.
_PATIENCE = 15.0


class EmptyGroups(Observer):
    def changed(self, event: ClusterEvent) -> None:
        change = event.of(POD_GROUPS)
        if (
            change
            and change.new
            and not (change.old and change.old.reference == change.new.reference)
        ):
            self._await_members(change.new)

    def started_leading(self) -> None:
        for group in self.cluster.objects(POD_GROUPS).values():
            self._await_members(group)

    def _await_members(self, group: GroupSpec) -> None:
        # One that has a phase has had members.
        if not group.status.phase and group.key not in self.cluster.groups.members:
            self.timers.after(_PATIENCE, self._report, group.key)

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        if pod and pod.group:
            self.timers.cancel(self._report, pod.group)

    def _report(self, key: str) -> None:
        if self.handle.leading and (group := self.cluster.objects(POD_GROUPS).get(key)):
            message = f"No pod has joined this PodGroup. {HOW_TO_JOIN}"
            self.handle.reports.append(Notice(group.reference, "NoMembers", message))
