"""Keeps track of gangs: who is a member, since when each has run, and which need another look."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, ObjectEvent, PodEvent
from scheduler.cluster.groups import Gang, Progress
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import (
    Decision,
    Hold,
    Preempt,
    Reason,
    Rejection,
    Start,
    Unschedulable,
)
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.objects.groups.spec import GROUPS, GroupSpec, GroupStatus
from scheduler.objects.pod import Pod, Stage
from scheduler.plugins.coscheduling.args import CoschedulingArgs, args_in
from scheduler.plugins.coscheduling.broken import BrokenGangs
from scheduler.plugins.coscheduling.later_members import LaterStages, awaits_later_stage
from scheduler.plugins.coscheduling.restart_gain import replacements_of
from scheduler.plugins.coscheduling.restarts import GangRestarts
from scheduler.plugins.coscheduling.sources import GroupSources
from scheduler.plugins.coscheduling.starts import GangStarts
from scheduler.plugins.coscheduling.status import GroupStatuses
from scheduler.plugins.coscheduling.timeouts import GangTimeouts
from scheduler.plugins.coscheduling.vacancies import Vacancies
from scheduler.plugins.topology.demand import GangDemand, demand_of

# With these reasons there was no trial.
NOT_ADMITTED = Reason.WAITING_FOR_GROUP, Reason.WAITING_FOR_MEMBERS


class Unstarted(NamedTuple):
    profile: str
    since: float
    half_bound: bool


class LastTrial(NamedTuple):
    """What follows from a trial that failed."""

    not_before: float
    # What the cluster must have room for before another is worth it, if that is known.
    demand: GangDemand | None


def _waits(placed: Pod | None) -> bool | None:
    return placed.stage is Stage.WAITING if placed else None


class GangTracker(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._groups, journal = handle.cluster.groups, handle.cluster.journal
        self._statuses, self._timeouts = (
            handle.observer(GroupStatuses),
            handle.observer(GangTimeouts),
        )
        self._broken, self._vacancies = handle.observer(BrokenGangs), handle.observer(Vacancies)
        self._restarts, self._sources = handle.observer(GangRestarts), handle.observer(GroupSources)
        self._stages, self._starts = handle.observer(LaterStages), handle.observer(GangStarts)
        # The gangs that have pods in the queue and lack members.
        self.unstarted = Journaled[str, Unstarted](journal)
        self.last_trials = Journaled[str, LastTrial](journal)
        # Those to look at before the next cycle, and whether to wake them then.
        self._stale = Journaled[str, bool](journal)

    def pod_uids(self) -> Iterable[str]:
        return self._groups.by_uid

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        groups, old, new = (
            self._groups,
            self._groups.by_uid.get(uid),
            pod if pod and pod.group else None,
        )
        if not (old or new):
            return
        leaves = old and (
            not new or new.terminating or new.phase == "Failed" or new.group != old.group
        )
        ends = old and new and new.finished > old.finished
        if old and (leaves or ends) and not old.placeholder and (gang := groups.gang(old.group)):
            # Its replacement must not move the time from which the gang has run.
            succeeds = not leaves and new is not None and new.phase == "Succeeded"
            progress = gang.progress._replace(succeeded=gang.succeeded + succeeds)
            groups.put_progress(old.group, progress)
            if leaves and not gang.lacking:
                self._broken.member_lost(new or old)
        groups.put_member(uid, new)
        if old and leaves and (gang := groups.gang(old.group)) and not gang.standing:
            groups.put_progress(old.group, Progress())
        for member in filter(None, (old, new)):
            self._sources.member_changed(member)
            self._statuses.review(member.group)
            self._starts.review(member.group)
            same = old and new and (old.node_name, old.spec) == (new.node_name, new.spec)
            if leaves or ends or not same:
                self._stages.review(member.group)
            if leaves or not old:
                self._mark(member.group, wake=bool(leaves) or member.phase == "Succeeded")

    def changed(self, event: ClusterEvent) -> None:
        if isinstance(event, PodEvent):
            if (key := event.latest.group) and _waits(event.old) != _waits(event.new):
                self._statuses.review(key)
                self._mark(key, wake=True)
            elif key in self._broken.breakages and event.new and event.new.stage is Stage.BOUND:
                self.remind(key)
        elif change := event.of(GROUPS):
            self._group_changed(change)

    def _group_changed(self, change: ObjectEvent[GroupSpec]) -> None:
        old, new, key, blank = change.old, change.new, change.latest.key, GroupStatus()
        if not (old and new and old.reference == new.reference):
            self._groups.put_progress(key, None)
            self._statuses.forget(key)
            self._forget(key)
        elif old.min_member < new.min_member:
            # A gang that runs does not become half bound by that.
            self._groups.put_progress(key, self._groups.gang_under(old).progress)
            self._broken.minimum_raised(old, new)
        if not (old and new and replace(old, status=blank) == replace(new, status=blank)):
            self._statuses.review(key)
            self._stages.review(key)
            self._mark(key, wake=True)

    def _mark(self, key: str, *, wake: bool) -> None:
        if key in self._groups.members:
            self._stale[key] = wake or self._stale.get(key, False)
        else:
            for known in (self._stale, self.unstarted, self.last_trials):
                known.pop(key, None)
            self._forget(key)

    def _forget(self, key: str) -> None:
        for each in (self._timeouts, self._broken, self._restarts, self._vacancies):
            each.forget(key)

    def remind(self, key: str) -> None:
        self._mark(key, wake=False)

    def started_leading(self) -> None:
        self.last_trials.clear()
        for key in self._groups.members:
            self.remind(key)

    def queued(self, key: str) -> list[QueuedPod]:
        found = filter(None, map(self.handle.queued.get, self._groups.members.get(key, ())))
        return sorted(found, key=lambda each: each.arrival)

    def decided(self, decision: Decision) -> None:
        unit, now = decision.unit, self.timers.now
        # After a dry run that fits, each member that another scheduler binds wakes the rest.
        fruitless = isinstance(decision, Rejection) or (
            isinstance(decision, Start) and self.handle.dry_run
        )
        if not (fruitless and unit.group):
            if unit.group and isinstance(decision, Start):
                self.last_trials.pop(unit.group, None)
            return
        if isinstance(decision, Unschedulable) and decision.diagnosis.reason in NOT_ADMITTED:
            if (gang := self._groups.gang(unit.group)) and gang.broken:
                self.remind(unit.group)
            return
        rest, args = self.timers.backoff.between_trials(len(unit.pods)), args_in(unit.profile)
        if args and not isinstance(decision, Preempt):
            rest = max(rest, args.pod_group_backoff_seconds)
        promised = decision.blocker.until if isinstance(decision, Hold) else math.inf
        # A half-bound gang has a last trial before it times out.
        deadline = self._timeouts.deadlines.get(unit.group, now)
        not_before = min(now + rest, promised, deadline if deadline > now else math.inf)
        self.last_trials[unit.group] = LastTrial(not_before, demand_of(decision))

    @property
    def busy(self) -> bool:
        return bool(self._stale)

    def step(self) -> None:
        """Look at one gang that has changed."""
        key, wake = self._stale.popitem()
        gang, cause = self._groups.gang(key), ""
        if gang and gang.placed and (last := self.last_trials.get(key)):
            # Members have been bound since, perhaps by another leader.
            self.last_trials[key] = last._replace(demand=None)
        if gang and self._timeouts.concerns(gang):
            look_again_at, cause = self._timeouts.review(gang, self.queued(key))
            self.timers.at(look_again_at, self.remind, key)
        if gang and (gang.broken or key in self._broken.breakages):
            self._review_broken(gang)
        elif gang and key in self._vacancies:
            self._vacancies.review(gang, self.queued(key))
        elif gang and (gang.half_bound or key in self._restarts):
            self._review_staged(gang)
        if wake or key not in self.unstarted or (gang and gang.standing):
            self._update(key, gang, wake)
        # An eviction that was cut short is finished.
        doomed = gang and gang.doomed and gang.placed[0].spec.scheduler_name in self.handle.profiles
        if gang and (doomed or cause):
            self.timers.after(self.timers.backoff.longest, self.remind, key)
            self.handle.evict(gang.placed, cause)

    def _review_broken(self, gang: Gang) -> None:
        key, profiles = gang.group.key, self.handle.profiles
        profile = profiles.get(gang.placed[0].spec.scheduler_name) if gang.placed else None
        if not (args := profile and args_in(profile)):
            for each in (self._broken, self._restarts, self._vacancies):
                each.forget(key)
            return
        waiting = [each for each in self.queued(key) if each.state is not State.GATED]
        self._vacancies.review(gang, waiting)
        times = self._broken.review(gang, waiting), self._review_restart(gang, waiting, args)
        if min(times) < math.inf:
            self.timers.at(min(times), self.remind, key)

    def _review_restart(
        self, gang: Gang, waiting: list[QueuedPod], args: CoschedulingArgs
    ) -> float:
        breakage = self._broken.breakages.get(gang.group.key)
        if breakage is None or (gang.broken and not waiting):
            self._restarts.forget(gang.group.key)
        return self._restarts.review(gang, waiting, breakage.since, args) if breakage else math.inf

    def _review_staged(self, gang: Gang) -> None:
        """A first stage that waits for the next is as useless as a broken gang."""
        key, waiting = gang.group.key, replacements_of(self.handle, gang.group.key)
        args = args_in(waiting[0].profile) if waiting else None
        if args and awaits_later_stage(gang, [each.pod for each in waiting]):
            self.timers.at(self._restarts.review(gang, waiting, -math.inf, args), self.remind, key)
        else:
            self._restarts.forget(key)

    def _update(self, key: str, gang: Gang | None, wake: bool) -> None:
        members, half_bound = self.queued(key), gang is not None and gang.half_bound
        pending = [each for each in members if each.state is not State.GATED]
        if (pending or (members and half_bound)) and (
            gang is None or (gang.lacking and not gang.broken)
        ):
            since = min(each.pod.created_at for each in members)
            self.unstarted[key] = Unstarted(members[0].profile.name, since, half_bound)
        elif half_bound and gang and gang.placed[0].spec.scheduler_name in self.handle.profiles:
            first = gang.placed[0]
            self.unstarted[key] = Unstarted(first.spec.scheduler_name, first.created_at, True)
        else:
            self.unstarted.pop(key, None)
        for each in pending:
            if each.state in (State.ACTIVE, State.UNSCHEDULABLE, State.BACKOFF):
                self.handle.reorder(each.pod.uid)
        asleep = [each for each in members if each.state is State.UNSCHEDULABLE and wake]
        if gang and gang.lacking:
            # One is enough, since it brings the others along.
            asleep = asleep[:1]
        elif gang:
            asleep = [each for each in asleep if each.rejection and each.rejection.unit.group]
        for each in asleep:
            self.handle.wake(each.pod.uid)
