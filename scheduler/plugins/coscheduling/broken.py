"""Notes since when and why a gang that has run is below its minimum, and tells its owner."""

import math
from collections.abc import Sequence

from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.reports import Notice
from scheduler.objects.groups.keys import group_title
from scheduler.objects.groups.spec import Breakage, GroupSpec, Loss
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod, Stage
from scheduler.plugins.coscheduling.status import GroupStatuses

# When one member fails, its controller may be about to end the rest.
_REPORTED_AFTER = 5.0
# After these, only a replacement shows that the gang was not scaled down, and is not finishing.
_PERHAPS_MEANT = Loss.MEMBER_DELETED, Loss.MINIMUM_RAISED, Loss.UNKNOWN


def _failed(pod: Pod) -> bool:
    return pod.phase == "Failed" and not pod.terminating


class BrokenGangs(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._statuses = handle.observer(GroupStatuses)
        # Of every gang that is below its minimum, and of those whose owners have been told.
        self.breakages = Journaled[str, Breakage](handle.cluster.journal)
        self.reported = self._statuses.broken

    def _breakage(self, reason: Loss, cause: str) -> Breakage:
        return Breakage(math.floor(self.timers.now), cause, reason)

    def _loss_of(self, pod: Pod) -> Breakage:
        node, member = self.cluster.node(pod.node_name), f"Pod {pod.key} on node {pod.node_name}"
        if node is None:
            return self._breakage(Loss.NODE_LOST, f"{member} was lost with its node.")
        if pod.disruption:
            return self._breakage(Loss.MEMBER_EVICTED, f"{member} was evicted ({pod.disruption}).")
        if _failed(pod):
            return self._breakage(Loss.MEMBER_FAILED, f"{member} failed.")
        cordoned = " The node is cordoned." * node.unschedulable
        return self._breakage(Loss.MEMBER_DELETED, f"{member} was deleted.{cordoned}")

    def member_lost(self, member: Pod) -> None:
        if self.handle.leading and member.node_name and member.group not in self.breakages:
            self.breakages[member.group] = self._loss_of(member)

    def minimum_raised(self, old: GroupSpec, new: GroupSpec) -> None:
        if self.handle.leading:
            cause = f"Its minMember was raised from {old.min_member} to {new.min_member}."
            self.breakages.setdefault(new.key, self._breakage(Loss.MINIMUM_RAISED, cause))

    def _unwatched(self, gang: Gang) -> Breakage:
        key, stored = gang.group.key, gang.group.broken
        if stored and gang.started_at <= stored.since <= self.timers.now:
            return self.reported.setdefault(key, stored)
        for pod in self.cluster.groups.members[key].values():
            lost = _failed(pod) or pod.terminating
            if lost and pod.node_name and not gang.finished.get(pod.uid):
                return self._loss_of(pod)
        return self._breakage(Loss.UNKNOWN, "It lost members while tenure was not running.")

    def forget(self, key: str) -> None:
        self.breakages.pop(key, None)
        if self.reported.pop(key, None):
            self._statuses.review(key)

    def stopped_leading(self) -> None:
        self.breakages.clear()
        self.reported.clear()

    def notes(self, key: str) -> tuple[str, ...]:
        found = self.breakages.get(key)
        return (
            (f"{group_title(key)} has been broken since {rfc3339(found.since)}: {found.cause}",)
            if found
            else ()
        )

    def review(self, gang: Gang, replacements: Sequence[QueuedPod]) -> float:
        """Returns when to look again."""
        key = gang.group.key
        if not gang.broken:
            # A replacement's Binding may yet be refused.
            if not any(pod.stage is Stage.ASSUMED for pod in gang.placed):
                self.forget(key)
            return math.inf
        if key not in self.breakages:
            self.breakages[key] = self._unwatched(gang)
        breakage = self.breakages[key]
        due = math.inf if breakage.reason in _PERHAPS_MEANT else breakage.since + _REPORTED_AFTER
        if key in self.reported:
            return math.inf
        if self.timers.now < due and not any(each.message for each in replacements):
            return due
        self.reported[key] = breakage
        self._statuses.review(key)
        count = f"It has {gang.standing} of {gang.group.min_member} members."
        self.handle.reports.append(
            Notice(gang.group.reference, "GangBroken", f"{self.notes(key)[0]} {count}")
        )
        return math.inf
