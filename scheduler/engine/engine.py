"""The scheduler without its I/O.

Whoever drives it tells it the time (`advance`) and the cluster's objects (`observe`), lets it
work (`step`), takes the writes that it wants (`next_command`) and says how each ended (`settle`).

A gang's cycle takes many steps, with a trial open. What the engine is told meanwhile is put off
until that cycle ends, so that it is still true that nothing changes in the middle of one.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.gang import Gang
from scheduler.cluster.table import Table
from scheduler.engine.bindings import Bindings
from scheduler.engine.commands import (
    Bind,
    Call,
    Command,
    DryRunBind,
    Outcome,
    Result,
    SetGroupStatus,
    SetStatus,
    UnmarkVictim,
)
from scheduler.engine.conflicts import Conflicts
from scheduler.engine.cycles import Cycles
from scheduler.engine.empty_groups import EmptyGroups
from scheduler.engine.entry import State
from scheduler.engine.gangs import Gangs
from scheduler.engine.host import Host, Inbox
from scheduler.engine.launches import Launches
from scheduler.engine.ledger import Backoff, Ledger
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.promises import Promises
from scheduler.engine.reports import Fault
from scheduler.engine.statuses import Statuses
from scheduler.engine.victim_marks import VictimMarks
from scheduler.framework.booking import Patch
from scheduler.framework.contention import Rival
from scheduler.framework.cycle import Placement, Rejection
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile, ProfileConfig, kinds_read
from scheduler.framework.stages import Stages
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.resource_claims import RESOURCE_CLAIMS


class Engine:
    def __init__(self, profiles: Sequence[ProfileConfig], backoff: Backoff, now: float) -> None:
        """Raises PluginError if a plugin cannot start."""
        ledger = self._ledger = Ledger(profiles, backoff, now)
        self.cluster, self.profiles = ledger.cluster, ledger.profiles
        self.clock, self.queue, self.reports = ledger.clock, ledger.queue, ledger.reports
        # The kinds of object that it must be told of.
        self.kinds = kinds_read(profiles)
        self.inbox, self.gangs = Inbox(), Gangs(ledger)
        statuses = self._statuses = Statuses(ledger)
        self._bindings = Bindings(ledger, statuses)
        self._launches = Launches(ledger, statuses, self._bindings)
        self.preparations = self._launches.preparations
        self._preemptions = Preemptions(ledger, statuses)
        self._promises = Promises(ledger, self._preemptions.passed_over)
        self._cycles = Cycles(
            ledger,
            statuses,
            self._bindings,
            self._launches,
            self._preemptions,
            self.gangs,
            self._promises,
        )
        self._conflicts = Conflicts(ledger, self._rivals)
        self._marks = VictimMarks(ledger, self._preemptions)
        self._empty_groups = EmptyGroups(ledger, lambda: self._leading)
        self._cycle: Generator[None, None, None] | None = None
        # The pod whose cycle the last step worked on, if on any.
        self.deciding: Pod | None = None
        self._put_off: deque[tuple[Kind[Any] | None, Callable[[], None]]] = deque()
        self._leading = True
        # If set, it decides for the pods of every other scheduler.
        self.stand_in: Profile | None = None
        self._plugins = [each for one in self.profiles.values() for each in one.plugins.values()]
        self._keeps_annotations = any(isinstance(each, Stages) for each in self._plugins)
        for profile in self.profiles.values():
            for plugin in profile.plugins.values():
                if isinstance(plugin, Stages):
                    plugin.attach(Host(profile, ledger, self._launches, self.inbox))

    @property
    def _rivals(self) -> Table[Rival]:
        return self._cycles.giving_way.rivals.table

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        # Only where a cycle makes the answer wrong: a kind that is not installed is asked often.
        if kind is PODS or any(each is kind for each, _ in self._put_off):
            self.interrupt()
        if kind is PODS:
            members = (uid for group in self.cluster.members.values() for uid in group)
            return {*self.cluster.pods.keys(), *self.queue.entries, *members, *self._rivals.keys()}
        return list(self.cluster.node_names() if kind is NODES else self.cluster.objects(kind))

    def stand_by(self) -> None:
        """Drop every plan: another replica decides now, and the pods' status will say what."""
        self.interrupt()
        self._leading = False
        self._preemptions.stop()
        self.preparations.stop()
        for uid in list(self.queue.entries):
            self._cycles.recall(uid)
        for uid, entry in list(self.queue.entries.items()):
            self._statuses.forget(uid)
            if entry.state not in (State.ASSUMED, State.GATED):
                self._cycles.giving_way.forget(uid)
                self.queue.move(uid, State.ACTIVE, rejection=None)
                self._ledger.nominate(entry.pod, entry.pod.nominated_node_name)
                self._promises.restore(entry.pod, entry.profile)

    def lead(self) -> None:
        # Writes that were in flight when it last stood down have ended since.
        self.stand_by()
        self._leading = True
        # The last leader has told of these.
        self._conflicts.suspects.clear()
        self.gangs.reset()
        self._empty_groups.reset()
        for kind in self.kinds:
            nodes = filter(None, map(self.cluster.node, self.cluster.node_names()))
            for value in nodes if kind is NODES else self.cluster.objects(kind).values():
                self._notify(Change(kind, None, value))

    def fork(self) -> None:
        """Begin what `revert` undoes, or the journal's `commit` keeps. No write may be under way.

        A plugin's own state is out of reach, so pods that wait at Permit go back to the queue.
        """
        self._launches.recall_all()
        journal = self.cluster.journal
        journal.begin()
        journal.record(setattr, self.clock, "now", self.clock.now)
        journal.record(self.queue.restorer())

    def revert(self) -> None:
        self._launches.recall_all()
        self.cluster.journal.revert()

    def preview(self, uid: str, now: float) -> Placement | Rejection:
        """What a queued pod's turn would bring at that time, as the cluster stands."""
        with self.cluster.journal.trial():
            cycle = self._cycles.decide(self.gangs.muster(self.queue.entries[uid]), now)
            while True:
                try:
                    next(cycle)
                except StopIteration as stop:
                    plan: Placement | Rejection = stop.value
                    return plan

    def foresee(self, uid: str) -> None:
        """Hold what a queued pod's turn would, and do no more."""
        plan, entries = self.preview(uid, self.clock.now), self.queue.entries
        if isinstance(plan, Rejection) and plan.hold:
            self._promises.decided([entries[pod.uid] for pod in plan.hold.places], plan)

    @property
    def in_doubt(self) -> bool:
        """Whether a Binding that got no answer may yet land."""
        return self._bindings.in_doubt

    def advance(self, now: float) -> None:
        if not self._cycle:
            # First, so that an answer which came in time is not beaten by its time-out.
            self.clock.now = now
            self._guarded("", self.inbox.serve)
            while timer := self.clock.pop_due():
                action, subject = timer
                self._guarded(subject.partition(" ")[0], action, subject)

    def _guarded(self, uid: str, work: Callable[..., None], *args: object) -> None:
        """An exception costs the pod that the work was for a retry, and the others nothing."""
        try:
            work(*args)
        except Exception as error:
            self._cycles.fail([uid], error)

    def observe(self, kind: Kind[Any], key: str, value: Any) -> None:
        """Take in an object as the API server has it or, with None, that it has gone."""
        if self._cycle:
            self._put_off.append((kind, partial(self.observe, kind, key, value)))
            return
        if kind in (PODS, NODES) and value and value.annotations and not self._keeps_annotations:
            value = replace(value, annotations=None)
        if kind is PODS:
            self._observe_pod(key, value)
            return
        old = self.cluster.node(key) if kind is NODES else self.cluster.store.seen(kind, key)
        if old == value:
            return
        if kind is NODES:
            self.cluster.put_node(key, value)
        else:
            self.cluster.put(kind, key, value)
        change = Change(kind, old, value)
        self._ledger.changed(change)
        self.preparations.changed(key, change)
        if kind is RESOURCE_CLAIMS and not self.stand_in:
            self._conflicts.claim_changed(change.old, change.new)
        if self._leading:
            self._notify(change)

    def _notify(self, change: Change) -> None:
        notices = (notice for plugin in self._plugins for notice in plugin.notices(change))
        self.reports.extend(dict.fromkeys(notices))

    def _observe_pod(self, uid: str, pod: Pod | None) -> None:
        self.gangs.observe(uid, pod)
        if pod and pod.group:
            self._empty_groups.joined(pod.group)
        if not self.stand_in:
            self._observe_others(uid, pod)
        if pod and pod.finished:
            # It holds no room, though it may have been bound unseen.
            self._leave_queue(uid, pod.node_name)
            self._ledger.place(uid, None)
        elif pod and pod.node_name:
            self._leave_queue(uid, pod.node_name)
            self._ledger.place(uid, pod)
        elif pod and not pod.terminating and (profile := self.profile_of(pod)):
            self._observe_pending(pod, profile)
        else:
            self._leave_queue(uid, "")
            self._ledger.place(uid, None)

    def _observe_others(self, uid: str, pod: Pod | None) -> None:
        """What a pod shows of other schedulers."""
        giving_way = self._cycles.giving_way
        if pod and pod.node_name and not pod.finished:
            giving_way.bound(uid)
            if self._leading:
                self._ledger.checked(self._conflicts.bound, pod)
        if pod and self._is_rival(pod):
            giving_way.observe(uid, pod)
        elif uid in self._rivals:
            giving_way.observe(uid, None)

    def _is_rival(self, pod: Pod) -> bool:
        """Whether another scheduler may be about to place it."""
        out = pod.node_name or pod.terminating or pod.finished or pod.spec.scheduling_gates
        return not (out or self.profile_of(pod))

    def profile_of(self, pod: Pod) -> Profile | None:
        return self.profiles.get(pod.spec.scheduler_name, self.stand_in)

    def _observe_pending(self, pod: Pod, profile: Profile) -> None:
        ledger, uid = self._ledger, pod.uid
        entry = self.queue.entries.get(uid)
        if entry and entry.pod.group != pod.group:
            self._cycles.recall(uid)
        self.queue.offer(pod, profile)
        if placed := self.cluster.pods.get(uid):
            moved = replace(pod, node_name=placed.node_name, scheduled_at=placed.scheduled_at)
            ledger.place(uid, replace(moved, bookings=placed.bookings) if entry else None)
        elif self.queue.entries[uid].state is State.GATED:
            pass
        elif entry is None or not entry.rejection:
            ledger.nominate(pod, pod.nominated_node_name)
            self._promises.restore(pod, profile)
        elif nominee := self.cluster.nominees.get(uid):
            # Once it has decided about a pod, the engine is ahead of the pod's status.
            ledger.nominate(pod, nominee.node_name)
        self._statuses.review(uid)
        self._preemptions.proceed(uid)
        self._launches.changed(uid)

    def _leave_queue(self, uid: str, bound_to: str) -> None:
        if entry := self.queue.entries.get(uid):
            self._launches.recall(uid)
            self._bindings.forget(uid, bound_to)
            self._preemptions.forget(uid)
            self._statuses.forget(uid)
            self._promises.forget(uid)
            self._cycles.giving_way.forget(uid)
            self._cycles.throttle.forget(uid)
            self._ledger.nominate(entry.pod, "")
            self.queue.remove(uid)

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do."""
        return bool(
            self._cycle
            or self.inbox.requests
            or self._conflicts.suspects
            or self.gangs.stale
            or self.queue.busy
        )

    @property
    def in_cycle(self) -> bool:
        return self._cycle is not None

    def step(self) -> bool:
        """Do a small piece of work, and say whether it has ended a scheduling cycle."""
        if self._cycle is None:
            self.deciding = None
            self._guarded("", self._begin)
        if self._cycle is None or next(self._cycle, True) is None:
            return False
        self.interrupt()
        return True

    def _begin(self) -> None:
        if self.inbox.requests:
            self.inbox.serve()
        elif self._conflicts.suspects:
            self._conflicts.review()
        elif self.gangs.stale:
            if doomed := self.gangs.review():
                self._evict(*doomed)
        else:
            try:
                entry = self.queue.step()
            except Exception as error:
                self.reports.append(Fault(error))
                self.queue.wake_all()
            else:
                if entry:
                    self._cycle, self.deciding = self._cycles.run(entry), entry.pod

    def _evict(self, gang: Gang, cause: str) -> None:
        self._preemptions.evict(gang, cause)

    def interrupt(self) -> None:
        """Undo the cycle in progress, if any, and catch up with what was put off."""
        if self._cycle:
            self._cycle.close()
            self._cycle = None
            while self._put_off:
                self._ledger.checked(self._put_off.popleft()[1])

    def next_command(self, *, urgent: bool) -> Command | None:
        """The next write, checked as of now: a Binding or part of a preemption, else a status."""
        if self._cycle:
            return None
        try:
            return self._next_command(urgent)
        except Exception as error:
            # Whose write was lost is not known. One that is not sent can be decided anew.
            self.reports.append(Fault(error))
            for uid in list(self.queue.entries):
                self._ledger.checked(self._cycles.recall, uid)
            return None

    def _next_command(self, urgent: bool) -> Command | None:
        if not urgent:
            statuses = self._marks.next() or self._statuses.next(urgent=False)
            return statuses or self.gangs.statuses.next()
        # Preparations first, since one that ends makes a Binding due.
        return (
            self.preparations.next()
            or self._bindings.next()
            or self._preemptions.next()
            or self._statuses.next(urgent=True)
        )

    def next_call(self) -> Call | None:
        """A plugin's method to run off the engine's thread."""
        return self._launches.next_call()

    def settle(self, command: Command | Call, result: Result) -> None:
        if self._cycle:
            self._put_off.append((None, partial(self.settle, command, result)))
        else:
            uid = "" if isinstance(command, Patch | SetGroupStatus) else command.pod.uid
            self._guarded(uid, self._settle, command, result)

    def _settle(self, command: Command | Call, result: Result) -> None:
        if isinstance(command, Bind):
            self._bindings.settle(command, result)
        elif isinstance(command, DryRunBind):
            self._bindings.settle(command, result)
            self._preemptions.settle_dry_run(command, result)
        elif isinstance(command, UnmarkVictim):
            self._marks.settle(command, result)
        elif isinstance(command, SetStatus):
            self._statuses.settle(command, result)
            if result.outcome is Outcome.REFUSED:
                self._preemptions.nomination_refused(command.pod, result.message)
        elif isinstance(command, SetGroupStatus):
            self.gangs.statuses.settle(command, result)
        elif isinstance(command, Patch):
            self.preparations.settle(command, result)
        elif isinstance(command, Call):
            self._launches.settle(command, result)
        else:
            self._preemptions.settle(command, result)
