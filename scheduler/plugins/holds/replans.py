"""Paces the holders that would plan again only to bring their time forward.

In a large cluster room frees all the time, and those plans would leave no time for the jobs that
can start. A holder that can start or preempt now is woken as ever, and so is one that is displaced.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, RankEvent, only_frees_room
from scheduler.cluster.journal import Journaled
from scheduler.cluster.table import Ints, Rows
from scheduler.framework.decision import Decision, Hold
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import Admit, Args, Starts
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.forecast import may_evict
from scheduler.plugins.topology.capacity import DomainCapacity, victims_for
from scheduler.plugins.topology.demand import GangDemand, demand_of
from scheduler.preemption.candidates import VictimCandidates
from scheduler.preemption.verify import fits

# In members: what a plan costs besides its own, and how many may plan at once after a quiet time.
_OVERHEAD, _BURST = 4, 256
# For one event, victims are counted for so many gangs. The others are judged by free room.
_MOST_EVICTING = 4


class _Holder(NamedTuple):
    # The UID of its first member, and how many it has.
    uid: str
    size: int
    # Whether it would take victims that may go now. One that waits for cheaper ones would not.
    evicts: bool
    # Of a gang, with the number of members by which its last plan showed the count too high.
    demand: GangDemand | None
    overcount: float = 0


def _room_now(demand: GangDemand, *, evicting: bool) -> tuple[float, bool]:
    """For how many members, and whether that counts on victims."""
    unit, now = demand.unit, demand.unit.profile.cluster.now()
    gone = victims_for(unit).until(now) if evicting else None
    gone = gone if gone and gone.size else None
    capacity = DomainCapacity(unit, demand.shapes, demand.levels)
    if not capacity.sufficient(gone).any():
        return 0, False
    capacity.leave_reserved_room()
    if len(demand.shapes) > 1:
        return unit.minimum * bool(capacity.sufficient(gone).any()), False
    return capacity.most_slots(gone), gone is not None


class Replans(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._paused_until = -math.inf
        # By each member's UID.
        self.holders = Journaled[str, _Holder](handle.cluster.journal)
        # By a holder's UID, in the order in which they were put off.
        self._put_off = Journaled[str, None](handle.cluster.journal)

    @property
    def paused(self) -> bool:
        return self._paused_until > self.timers.now or bool(self._put_off)

    def _seconds(self, members: int) -> float:
        return (members + _OVERHEAD) * self.timers.backoff.per_planned_member

    def decided(self, decision: Decision) -> None:
        unit, now, burst = decision.unit, self.timers.now, self._seconds(_BURST)
        for pod in unit.pods if self.holders else ():
            self.dequeued(pod.uid)
        if not (isinstance(decision, Hold) and burst):
            return
        self.cluster.journal.record(setattr, self, "_paused_until", self._paused_until)
        until = max(self._paused_until, now - burst) + self._seconds(len(unit.pods))
        self._paused_until = min(until, now + burst)
        evicts = may_evict(unit.profile, unit.pods[0]) and not decision.blocker.saves_work
        holder = _Holder(unit.pods[0].uid, len(unit.pods), evicts, demand_of(decision))
        if holder.demand and self.paused:
            room, with_victims = _room_now(holder.demand, evicting=evicts)
            fitted = unit.minimum - 1 if with_victims else (decision.diagnosis.shortfall or [0])[0]
            holder = holder._replace(overcount=max(0, room - fitted))
        if holder.demand or holder.size == 1:
            self.holders.update((pod.uid, holder) for pod in unit.pods)

    def dequeued(self, uid: str) -> None:
        if self.holders.pop(uid, None):
            self._put_off.pop(uid, None)

    def stopped_leading(self) -> None:
        self.holders.clear()
        self._put_off.clear()

    def wake(self, uid: str) -> None:
        """Now or, if it holds room, in its turn."""
        if not (self.paused and (holder := self.holders.get(uid))):
            self.handle.wake(uid)
        elif holder.uid in self.holders and holder.uid not in self._put_off:
            self._put_off[holder.uid] = None
            if len(self._put_off) == 1:
                self.timers.after(self._seconds(holder.size), self._resume)

    def _resume(self) -> None:
        """At a pace of its own, however many new jobs plan meanwhile."""
        if uid := next(iter(self._put_off), None):
            del self._put_off[uid]
            self.handle.wake(uid)
        if uid := next(iter(self._put_off), None):
            self.timers.after(self._seconds(self.holders[uid].size), self._resume)


class PaceReplans(Admit):
    """It only has a say in who is woken."""

    points = ("permit",)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._replans = handle.observer(Replans)

    def admit(self, unit: Unit) -> Unit:
        return unit

    def _likeness(self, pod: Pod) -> object:
        """This can be a column, since a pod has a turn whenever its hold changes."""
        if not (holder := self._replans.holders.get(pod.uid)):
            return None
        if holder.demand:
            return holder.uid
        rank = self.handle.precedence.queue_priority(pod)
        return pod.spec, tuple(pod.requests.amounts.items()), rank, holder.evicts

    def unit_hint(
        self, events: Sequence[ClusterEvent], woken: Rows[Pod], first: Callable[[Ints], int]
    ) -> Rows[Pod]:
        load = self.cluster.loads.get(events[0].node_name)
        # A pod that loses its guarantee only frees room for those that may now evict it.
        frees = (only_frees_room(each) or isinstance(each, RankEvent) for each in events)
        if not (load and self._replans.paused and all(frees)):
            return woken
        table, gangs = woken.table, 0
        left = woken.only(~woken.values(self._likeness).among([None]))
        # On its own node a holder is bound by fewer holds than others like it.
        at_home = [table.row(uid) for uid in load.reservations if uid in table]
        later = np.zeros(len(table.items), np.bool_)
        while left.size:
            pod = table[row := first(left.numbers)]
            if (holder := self._replans.holders.get(pod.uid)) is None:
                break
            gangs += holder.demand is not None
            if self._can_act(pod, holder, load.name, evicting=gangs <= _MOST_EVICTING):
                break
            alike = left.values(self._likeness).among([self._likeness(pod)])
            alike &= bool(holder.demand) | ~np.isin(left.numbers, at_home)
            alike |= left.numbers == row
            later[left.numbers[alike]] = True
            left = left.only(~alike)
        for pod in woken.only(later[woken.index]):
            self._replans.wake(pod.uid)
        return woken.only(~later[woken.index])

    def _can_act(self, pod: Pod, holder: _Holder, node_name: str, *, evicting: bool) -> bool:
        cluster, profile = self.cluster, self.handle.queued[pod.uid].profile
        if demand := holder.demand:
            room = _room_now(demand, evicting=holder.evicts and evicting)[0]
            enough = room - holder.overcount >= demand.unit.minimum
            return enough or (room > 0 and self._held_room_is_free(demand))
        load, gone = cluster.loads[cluster.loads.row(node_name)], list[Pod]()
        if holder.evicts:
            gone += VictimCandidates.on(profile, pod, load).until(cluster.now())
        return fits(profile, [pod.assumed_on(node_name)], gone, Starts.NOW)

    def _held_room_is_free(self, demand: GangDemand) -> bool:
        wanted, loads = Counter[tuple[str, str]](), self.cluster.loads
        uids = (pod.uid for alike in demand.shapes for pod in alike.members)
        for hold in filter(None, map(self.cluster.reservations.get, uids)):
            amounts = hold.pod.requests.amounts
            wanted.update({(hold.pod.node_name, name): x for name, x in amounts.items()})
        return all(
            amount <= columns.free(loads[loads.row(node)], name)
            for (node, name), amount in wanted.items()
        )
