"""Tells a gang's PodGroup, or else its controller, why it waits and that it has started."""

import math

from scheduler.framework.decision import Decision, Rejection, Start
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.reports import Report
from scheduler.objects.groups.keys import group_title
from scheduler.objects.groups.spec import GroupWait
from scheduler.objects.meta import Reference
from scheduler.plugins.causes import cause_of
from scheduler.plugins.coscheduling.status import GroupStatuses

# Most gangs start within this, and the members of the others come in a burst.
_PAUSE = 2.0


class GroupEvent(Report, frozen=True):
    regarding: Reference
    scheduler_name: str
    started: bool
    message: str


class GroupEvents(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._statuses = handle.observer(GroupStatuses)
        # By a group's key, the UID of the member that was tried last.
        self._tried: dict[str, str] = {}

    def decided(self, decision: Decision) -> None:
        pod = decision.unit.pods[0]
        tried = pod.group and isinstance(decision, Rejection | Start) and not self.handle.dry_run
        if tried and (gang := self.cluster.groups.gang(pod.group)) and gang.lacking:
            self._tried[pod.group] = pod.uid
            self.timers.no_later_than(self.timers.now + _PAUSE, self._tell, pod.group)

    def _tell(self, key: str) -> None:
        uid, gang = self._tried.pop(key), self.cluster.groups.gang(key)
        if not (gang and self.handle.leading):
            return
        if not gang.lacking and gang.placed:
            self._statuses.waiting.pop(key, None)
            words = f"{group_title(key)} has started."
            name = gang.placed[0].spec.scheduler_name
            self.handle.reports.append(GroupEvent(gang.group.reference, name, True, words))
        elif (
            (queued := self.handle.queued.get(uid))
            and (last := queued.rejection)
            and queued.message
        ):
            promises = (last.diagnosis.promises or {}).values()
            starts_by = max((each.start for each in promises), default=math.inf)
            wait = GroupWait(cause_of(last).value, queued.message.text, starts_by)
            if last.diagnosis.reason and wait != self._statuses.waiting.get(key):
                self._statuses.waiting[key] = wait
                self._statuses.review(key)
                event = GroupEvent(gang.group.reference, queued.profile.name, False, wait.message)
                self.handle.reports.append(event)
