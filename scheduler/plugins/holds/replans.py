"""Paces the jobs that plan again because some room has freed, though too little to start them.

Such a plan can only bring a promised time forward, or find victims. In a large cluster room frees
all the time, and those plans would leave no time for the jobs that can start.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from scheduler.cluster.events import ClusterEvent, only_frees_room
from scheduler.cluster.journal import Journaled
from scheduler.cluster.table import Ints, Rows
from scheduler.framework.decision import Decision, Hold, Unschedulable
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import Admit, Args, Starts
from scheduler.framework.queued_pod import State
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.preemption.verify import fits

# In members: what a plan costs besides its own, and how many may plan at once after a quiet time.
_OVERHEAD, _BURST = 4, 256


def _key(pod: Pod) -> str:
    return pod.group or pod.uid


def _asked(pod: Pod) -> object:
    return pod.spec, tuple(pod.requests.amounts.items())


class Replans(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._paused_until = -math.inf
        # Gangs' keys and lone pods' UIDs, in the order in which they were put off.
        self._put_off = Journaled[str, None](handle.cluster.journal)

    @property
    def paused(self) -> bool:
        return self._paused_until > self.timers.now or bool(self._put_off)

    def decided(self, decision: Decision) -> None:
        unit, now, each = decision.unit, self.timers.now, self.timers.backoff.per_planned_member
        searched = isinstance(decision, Unschedulable) and decision.diagnosis.searched_for_victims
        if isinstance(decision, Hold) or (searched and unit.group):
            self.cluster.journal.record(setattr, self, "_paused_until", self._paused_until)
            since = max(self._paused_until, now - _BURST * each)
            self._paused_until = min(
                since + (len(unit.pods) + _OVERHEAD) * each, now + _BURST * each
            )
        self._put_off.pop(_key(unit.pods[0]), None)

    def put_off(self, pods: Rows[Pod]) -> None:
        for pod in pods.only(np.unique(pods.values(_key).codes, return_index=True)[1]):
            self.wake(pod)

    def wake(self, pod: Pod) -> None:
        """Now, or in its turn."""
        if not self.paused:
            self.handle.wake(pod.uid)
        elif _key(pod) not in self._put_off:
            if not self._put_off:
                self.timers.at(self._paused_until, self._resume)
            self._put_off[_key(pod)] = None

    def _resume(self) -> None:
        if self._put_off and self._paused_until <= self.timers.now:
            del self._put_off[key := next(iter(self._put_off))]
            for each in map(self.handle.queued.get, self.cluster.groups.members.get(key, [key])):
                if each and each.state is State.UNSCHEDULABLE:
                    self.handle.wake(each.pod.uid)
                    break
        if self._put_off:
            # By then its turn has moved the end of the pause.
            soon = self.timers.now + self.timers.backoff.per_planned_member
            self.timers.at(max(self._paused_until, soon), self._resume)


class PaceReplans(Admit):
    """For lone holders. Whether a gang could start at once is for Coscheduling to count."""

    points = ("permit",)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._replans = handle.observer(Replans)

    def admit(self, unit: Unit) -> Unit:
        return unit

    def _holds_alone(self, pod: Pod) -> bool:
        """This can be a column, since a pod has a turn whenever its hold changes."""
        hold = self.cluster.reservations.get(pod.uid)
        return bool(hold and not (hold.nominated or pod.group))

    def unit_hint(
        self, events: Sequence[ClusterEvent], woken: Rows[Pod], first: Callable[[Ints], int]
    ) -> Rows[Pod]:
        if not (self._replans.paused and all(map(only_frees_room, events))):
            return woken
        holders, name = woken.flags(self._holds_alone), events[0].node_name
        left, later = woken.only(holders), np.zeros(len(woken.table.items), np.bool_)
        while left.size:
            pod = left.table[first(left.numbers)]
            profile = self.handle.queued[pod.uid].profile
            if fits(profile, [pod.assumed_on(name)], (), Starts.NOW):
                break
            # Those that come after it are bound by no fewer holds.
            alike = left.values(_asked).among([_asked(pod)])
            later[left.numbers[alike]] = True
            left = left.only(~alike)
        self._replans.put_off(woken.only(later[woken.index]))
        return woken.only(~later[woken.index])
