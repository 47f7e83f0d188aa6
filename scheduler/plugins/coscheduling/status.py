"""Keeps the status of this scheduler's PodGroups current."""

from collections import Counter, OrderedDict
from collections.abc import Collection

from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.commands import Command, Result, WriteOutcome
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.groups.spec import Breakage, GroupSpec, GroupStatus
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import args_in

# A large gang's members change by the thousand. Its status follows this much later for each.
_DELAY_PER_MEMBER = 0.001
_PROMPT_UP_TO = 64


class SetGroupStatus(Command, frozen=True):
    group: GroupSpec
    status: GroupStatus
    # Whether `broken` has changed, which takes a second request.
    annotates: bool


def _status(gang: Gang, members: Collection[Pod], broken: Breakage | None) -> GroupStatus:
    phases = Counter(
        pod.phase for pod in members if not (pod.terminating or gang.finished.get(pod.uid))
    )
    running, succeeded, failed = phases["Running"], gang.succeeded, phases["Failed"]
    if gang.incomplete:
        # Upstream's word for a group that runs in part.
        phase = "Unknown"
    elif succeeded >= gang.group.min_member:
        phase = "Finished"
    elif failed and phases["Succeeded"] + failed == phases.total():
        phase = "Failed"
    elif gang.lacking:
        phase = "Pending"
    else:
        phase = "Running" if running + succeeded >= gang.group.min_member else "Scheduling"
    return GroupStatus(phase, running, succeeded, failed, gang.started_at, broken)


class GroupStatuses(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._due: OrderedDict[str, None] = OrderedDict()
        # Whoever then changes it, such as upstream's controller, is not fought with.
        self._written = Journaled[str, GroupStatus](self.cluster.journal)
        # Those with a write in flight or a timer set. They are looked at again afterwards.
        self._pending = Journaled[str, None](self.cluster.journal)
        # The gangs that are said to be broken.
        self.broken = Journaled[str, Breakage](self.cluster.journal)

    def review(self, key: str) -> None:
        if key in self._pending or not (key in self.cluster.groups.members or key in self._written):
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
        if key in self.cluster.groups.members or key in self._written:
            self._due[key] = None

    def forget(self, key: str) -> None:
        self._written.pop(key, None)

    def started_leading(self) -> None:
        for key in list(self._written):
            self.forget(key)
        for key in self.cluster.groups.members:
            self.review(key)

    def _ours(self, members: Collection[Pod]) -> bool:
        profiles = (self.handle.profiles.get(pod.spec.scheduler_name) for pod in members)
        return any(profile and args_in(profile) for profile in profiles)

    def next_command(self) -> SetGroupStatus | None:
        cluster = self.cluster
        while self._due:
            key, _ = self._due.popitem(last=False)
            gang, members = cluster.groups.gang(key), cluster.groups.members.get(key, {}).values()
            if (
                key in self._pending
                or not gang
                or not (key in self._written or self._ours(members))
            ):
                continue
            status = _status(gang, members, self.broken.get(key))
            if status != (written := self._written.setdefault(key, gang.group.status)):
                self._pending[key] = None
                return SetGroupStatus(gang.group, status, status.broken != written.broken)
        return None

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
