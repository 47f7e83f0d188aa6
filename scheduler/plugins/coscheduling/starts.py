"""Records on its members when a gang started, where no object of the gang can keep that."""

import math
from collections import OrderedDict

from scheduler.framework.commands import Command, RecordGangStart, Result, WriteOutcome
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.groups.adapters import api_of
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.pod import Stage


class GangStarts(Observer):
    """Every member gets it, since any of them may be the last that is left."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._due: OrderedDict[str, None] = OrderedDict()
        self._writes: OrderedDict[str, RecordGangStart] = OrderedDict()
        # By a group's key, the UIDs of the members that have been sent it.
        self._sent: dict[str, set[str]] = {}

    def review(self, key: str) -> None:
        group = self.cluster.objects(GROUPS).get(key)
        if group and key in self.cluster.groups.members:
            if self.handle.leading and not ((api := api_of(group)) and api.keeps_start):
                self._due[key] = None
        else:
            self._due.pop(key, None)
            self._sent.pop(key, None)

    def started_leading(self) -> None:
        for key in self.cluster.groups.members:
            self.review(key)

    def stopped_leading(self) -> None:
        for known in (self._due, self._writes, self._sent):
            known.clear()

    def next_command(self) -> RecordGangStart | None:
        # A large gang is gone through once for all its writes, and not after each.
        while self._due and not self._writes:
            gang = self.cluster.groups.gang(key := self._due.popitem(last=False)[0])
            if gang and (began := gang.progress.started_at) < math.inf:
                sent, self._sent[key] = (
                    self._sent.get(key, set()),
                    {x.uid for x in gang.placed if x.stage is Stage.BOUND},
                )
                for pod in gang.placed:
                    ours = pod.spec.scheduler_name in self.handle.profiles
                    new = pod.uid in self._sent[key] and pod.uid not in sent
                    if ours and new and pod.gang_started_at > began:
                        self._writes[pod.uid] = RecordGangStart(pod, began)
        return self._writes.popitem(last=False)[1] if self._writes else None

    def settle(self, command: Command, result: Result) -> None:
        passing = result.outcome in (WriteOutcome.DEFERRED, WriteOutcome.UNKNOWN)
        if isinstance(command, RecordGangStart) and passing:
            self._sent.get(command.pod.group, set()).discard(command.pod.uid)
            self.timers.after(self.timers.backoff.longest, self.review, command.pod.group)
