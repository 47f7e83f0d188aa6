"""Keeps the status of this scheduler's PodGroups current."""

from collections import Counter, OrderedDict
from collections.abc import Collection

from msgspec.structs import replace

from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.commands import Command, Result, WriteOutcome
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.groups.adapters import api_of
from scheduler.objects.groups.spec import (
    GROUPS,
    Breakage,
    GroupApi,
    GroupSpec,
    GroupStatus,
    GroupWait,
    StatusPatch,
)
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import args_in

# A large gang's members change by the thousand. Its status follows this much later for each.
_DELAY_PER_MEMBER = 0.001
_PROMPT_UP_TO = 64


class SetGroupStatus(Command, frozen=True):
    api: GroupApi
    group: GroupSpec
    status: GroupStatus
    # Each part is empty if it has not changed.
    patch: StatusPatch


def _status(gang: Gang, members: Collection[Pod]) -> GroupStatus:
    phases = Counter(
        pod.phase for pod in members if not (pod.terminating or gang.finished.get(pod.uid))
    )
    running, succeeded, failed = phases["Running"], gang.succeeded, phases["Failed"]
    if gang.incomplete:
        # Upstream's word for a group that runs in part.
        phase = "Unknown"
    elif succeeded >= gang.group.min_member and not gang.placed:
        phase = "Finished"
    elif failed and phases["Succeeded"] + failed == phases.total():
        phase = "Failed"
    elif gang.lacking:
        phase = "Pending"
    else:
        phase = "Running" if running + succeeded >= gang.group.min_member else "Scheduling"
    return GroupStatus(phase, running, succeeded, failed, gang.progress.started_at)


class GroupStatuses(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._due: OrderedDict[str, None] = OrderedDict()
        # Whoever then changes it, such as upstream's controller, is not fought with.
        self._written = Journaled[str, GroupStatus](self.cluster.journal)
        # Those with a write in flight or a timer set. They are looked at again afterwards.
        self._pending = Journaled[str, None](self.cluster.journal)
        self._enqueued = Journaled[str, None](self.cluster.journal)
        # The gangs that are said to be broken.
        self.broken = Journaled[str, Breakage](self.cluster.journal)
        # What the pending members of each have been told.
        self.waiting = Journaled[str, GroupWait](self.cluster.journal)

    def _concerns(self, key: str) -> bool:
        return key in self.cluster.groups.members or key in self._written or key in self._enqueued

    def enqueue(self, key: str) -> None:
        """Give it a phase although it has no pods."""
        self._enqueued[key] = None
        self.review(key)

    def review(self, key: str) -> None:
        if key in self._pending or not self._concerns(key):
            self._due.pop(key, None)
        elif (size := len(self.cluster.groups.members.get(key, ()))) > _PROMPT_UP_TO:
            self._later(key, size * _DELAY_PER_MEMBER)
        else:
            self._due[key] = None

    def _later(self, key: str, delay: float) -> None:
        self._pending[key] = None
        self.timers.after(delay, self._resume, key)

    def _resume(self, key: str) -> None:
        self._pending.pop(key, None)
        if self._concerns(key):
            self._due[key] = None

    def forget(self, key: str) -> None:
        for known in (self._written, self._enqueued, self.waiting):
            known.pop(key, None)

    def started_leading(self) -> None:
        self._written.clear()
        for key in self.cluster.groups.members:
            self.review(key)

    def _ours(self, members: Collection[Pod]) -> bool:
        profiles = (self.handle.profiles.get(pod.spec.scheduler_name) for pod in members)
        return any(profile and args_in(profile) for profile in profiles)

    def next_command(self) -> SetGroupStatus | None:
        while self._due:
            key, _ = self._due.popitem(last=False)
            if key not in self._pending and (command := self._command(key)):
                self._pending[key] = None
                return command
        return None

    def _command(self, key: str) -> SetGroupStatus | None:
        group = self.cluster.objects(GROUPS).get(key)
        if not (group and (api := api_of(group)) and (gang := self.cluster.groups.gang(key))):
            return None
        members = self.cluster.groups.members.get(key, {}).values()
        if not (self._ours(members) if members else key in self._written or key in self._enqueued):
            return None
        written = self._written.setdefault(key, group.status)
        # Until a new leader has tried it, what the last one said stands.
        waits = gang.lacking and any(pod.uid in self.handle.queued for pod in members)
        waiting = self.waiting.get(key, written.waiting) if waits else None
        status = replace(_status(gang, members), broken=self.broken.get(key), waiting=waiting)
        old, new = api.stored(group, written), api.stored(group, status)
        patch = StatusPatch(
            new.status if new.status != old.status else {},
            {name: text for name, text in new.annotations.items() if text != old.annotations[name]},
        )
        return SetGroupStatus(api, group, status, patch) if any(patch) else None

    def settle(self, command: Command, result: Result) -> None:
        if not isinstance(command, SetGroupStatus):
            return
        key = command.group.key
        if result.outcome is WriteOutcome.DONE:
            if key in self._written:
                self._written[key] = command.status
            self._pending.pop(key, None)
            self.review(key)
        else:
            self._later(key, max(result.retry_after, self.timers.backoff.longest))
