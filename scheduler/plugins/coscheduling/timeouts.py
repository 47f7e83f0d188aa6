"""Gives a half-bound gang its timeout to be completed. After that it must give its room back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Preempt
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.reports import Notice
from scheduler.objects.groups.keys import group_title
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import args_in
from scheduler.plugins.coscheduling.later_members import awaits_later_stage

_LOOK_AGAIN = 1.0


class TimeoutReview(NamedTuple):
    look_again_at: float = math.inf
    # Why its bound members are to be evicted now, if they are.
    cause: str = ""


def under_way(queued: QueuedPod) -> bool:
    """Its next turn, its Binding or the end of its victims may complete the gang."""
    if queued.state in (State.UNSCHEDULABLE, State.BACKOFF):
        return isinstance(queued.rejection, Preempt)
    return queued.state is not State.GATED


def give_up_saved_room(handle: Handle, members: Sequence[QueuedPod]) -> None:
    for each in members:
        if each.pod.uid in handle.cluster.nominees:
            handle.cache.nominate(each.pod, "")
            handle.wake(each.pod.uid)


class GangTimeouts(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # By when each half-bound gang must be complete.
        self.deadlines = Journaled[str, float](handle.cluster.journal)
        # Why each gang timed out, until it has started.
        self.causes = Journaled[str, str](handle.cluster.journal)

    def started_leading(self) -> None:
        self.deadlines.clear()

    def forget(self, key: str) -> None:
        self.deadlines.pop(key, None)
        self.causes.pop(key, None)

    def keeps_room(self, pod: Pod) -> bool:
        """A half-bound gang is useless until the rest come, so room is saved for a time."""
        gang, deadline = (
            self.cluster.groups.gang(pod.group),
            self.deadlines.get(pod.group, math.inf),
        )
        return bool(gang and gang.half_bound and self.timers.now < deadline)

    def concerns(self, gang: Gang) -> bool:
        return gang.half_bound or gang.group.key in self.deadlines or gang.group.key in self.causes

    def review(self, gang: Gang, members: Sequence[QueuedPod]) -> TimeoutReview:
        key, now = gang.group.key, self.timers.now
        if gang.started_at < math.inf:
            self.forget(key)
        elif not gang.placed or awaits_later_stage(gang, [each.pod for each in members]):
            self.deadlines.pop(key, None)
        elif gang.half_bound and members and (args := args_in(members[0].profile)):
            # Without a pending member it may only be finishing.
            self.deadlines.setdefault(key, now + args.timeout(gang.group))
        if (deadline := self.deadlines.get(key)) is None:
            return TimeoutReview()
        if now < deadline or not gang.half_bound or any(map(under_way, members)):
            return TimeoutReview(deadline if now < deadline else now + _LOOK_AGAIN)
        give_up_saved_room(self.handle, members)
        # Pods that ran before the group was made were not bound for it, and may be at work.
        if any(
            pod.scheduled_at < gang.group.created_at
            or pod.spec.scheduler_name not in self.handle.profiles
            for pod in gang.placed
        ):
            return TimeoutReview()
        return TimeoutReview(now + self.timers.backoff.longest, self._cause(gang, members))

    def _cause(self, gang: Gang, members: Sequence[QueuedPod]) -> str:
        group = gang.group
        if group.key not in self.causes and not gang.doomed:
            last = next((each.message.text for each in members if each.message), "")
            self.causes[group.key] = cause = (
                f"{group_title(group.key)} timed out with {gang.standing} of {group.min_member} "
                "members bound, and must give their room back."
            ) + f" The others had been told: {last}" * bool(last)
            self.handle.reports.append(Notice(group.reference, "GangTimedOut", cause))
        return self.causes.get(group.key, "")
