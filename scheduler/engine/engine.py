"""The scheduler without its I/O.

Whoever drives it tells it the time (`advance`) and the cluster's objects (`observe`), lets it
work (`step`), takes the writes that it wants (`next_command`) and says how each ended (`settle`).
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from scheduler.engine.bindings import Bindings
from scheduler.engine.commands import Bind, Command, Outcome, Result, SetStatus
from scheduler.engine.entry import Entry, State
from scheduler.engine.ledger import Backoff, Ledger
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.reports import Fault, Rejected
from scheduler.engine.statuses import Statuses
from scheduler.framework.cycle import Placement, Rejection, decide
from scheduler.framework.plugin import Change
from scheduler.framework.profile import ProfileConfig, kinds_read
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod


class Engine:
    def __init__(self, profiles: Sequence[ProfileConfig], backoff: Backoff, now: float) -> None:
        ledger = self._ledger = Ledger(profiles, backoff, now)
        self.cluster, self.profiles = ledger.cluster, ledger.profiles
        self.clock, self.queue, self.reports = ledger.clock, ledger.queue, ledger.reports
        self._statuses = Statuses(ledger)
        self._bindings = Bindings(ledger, self._statuses)
        self._preemptions = Preemptions(ledger, self._statuses)
        self._plugins = [each for one in self.profiles.values() for each in one.plugins.values()]
        self._leading = True
        # The kinds of object that it must be told of.
        self.kinds = kinds_read(profiles)

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        if kind is PODS:
            return {*self.cluster.pods.keys(), *self.queue.entries}
        return list(self.cluster.node_names() if kind is NODES else self.cluster.objects(kind))

    def stand_by(self) -> None:
        """Drop every plan: another replica decides now, and the pods' status will say what."""
        self._leading = False
        for uid, entry in list(self.queue.entries.items()):
            self._preemptions.forget(uid)
            self._statuses.forget(uid)
            if entry.state is State.ASSUMED:
                self._bindings.recall(uid)
            elif entry.state is not State.GATED:
                self.queue.move(uid, State.ACTIVE, rejection=None)
        for entry in self.queue.entries.values():
            if entry.state is not State.ASSUMED:
                self._ledger.nominate(entry.pod, entry.pod.nominated_node_name)

    def lead(self) -> None:
        # Writes that were in flight when it last stood down have ended since.
        self.stand_by()
        self._leading = True
        for kind in self.kinds:
            nodes = filter(None, map(self.cluster.node, self.cluster.node_names()))
            for value in nodes if kind is NODES else self.cluster.objects(kind).values():
                self._notify(Change(kind, None, value))

    @property
    def in_doubt(self) -> bool:
        """Whether a Binding that got no answer may yet land."""
        return self._bindings.in_doubt

    def advance(self, now: float) -> None:
        self.clock.advance(now)

    def observe(self, kind: Kind[Any], key: str, value: Any) -> None:
        """Take in an object as the API server has it or, with None, that it has gone."""
        if kind is PODS:
            self._observe_pod(key, value)
            return
        old = self.cluster.node(key) if kind is NODES else self.cluster.objects(kind).get(key)
        if old == value:
            return
        if kind is NODES:
            self.cluster.put_node(key, value)
        else:
            self.cluster.put(kind, key, value)
        change = Change(kind, old, value)
        self._ledger.changed(change)
        if self._leading:
            self._notify(change)

    def _notify(self, change: Change) -> None:
        notices = (notice for plugin in self._plugins for notice in plugin.notices(change))
        self.reports.extend(dict.fromkeys(notices))

    def _observe_pod(self, uid: str, pod: Pod | None) -> None:
        ledger = self._ledger
        entry, old = self.queue.entries.get(uid), self.cluster.pods.get(uid)
        profile = self.profiles.get(pod.spec.scheduler_name) if pod else None
        if pod and profile and not pod.node_name and not pod.terminating:
            self.queue.offer(pod, profile)
            if entry is None or not (entry.rejection or old):
                ledger.nominate(pod, pod.nominated_node_name)
            elif nominee := self.cluster.nominees.get(uid):
                # Once it has decided about a pod, the engine is ahead of the pod's status.
                ledger.nominate(pod, nominee.node_name)
            if old:
                ledger.place(uid, replace(pod, node_name=old.node_name) if entry else None)
            self._statuses.review(uid)
            self._preemptions.proceed(uid)
            return
        placed = pod if pod and pod.node_name else None
        if entry:
            self._bindings.forget(uid, bound_to=placed.node_name if placed else "")
            self._preemptions.forget(uid)
            self._statuses.forget(uid)
            ledger.nominate(entry.pod, "")
            self.queue.remove(uid)
        ledger.place(uid, placed)

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do."""
        return self.queue.busy

    def step(self) -> bool:
        """Do a small piece of work, and say whether it was a scheduling cycle."""
        try:
            entry = self.queue.step()
        except Exception as error:
            self.reports.append(Fault(error))
            self.queue.wake_all()
            return False
        if entry:
            self._attempt(entry)
        return entry is not None

    def _attempt(self, entry: Entry) -> None:
        try:
            plan = decide(entry.profile, entry.pod, self.clock.now, self._preemptions.passed_over)
        except Exception as error:
            # One pod that trips a fault must not stop the rest.
            self._statuses.back_off(entry.pod, f"Internal error: {error!r}", error)
            return
        if isinstance(plan, Placement):
            self._bindings.assume(entry.pod, plan.node_name, entry.attempts + 1)
        else:
            self._reject(entry, plan)

    def _reject(self, entry: Entry, rejection: Rejection) -> None:
        pod, eviction = entry.pod, rejection.eviction
        node_name, victims = eviction or ("", ())
        self._ledger.nominate(pod, node_name)
        # A victim whose Binding was never sent has nothing to lose, and goes back to the queue.
        if sum(self._bindings.recall(victim.uid) for victim in victims):
            return
        running = sum(not victim.terminating for victim in victims)
        repeated = entry.rejection is not None and entry.rejection.message == rejection.message
        self.reports.append(Rejected(pod, rejection, running, repeated))
        attempt: dict[str, Any] = {"attempts": entry.attempts + 1, "rejection": rejection}
        if eviction and running:
            self.queue.move(pod.uid, State.PREEMPTING, **attempt)
            # A copy, by which the answers to this preemption's writes are told from another's.
            self._preemptions.start(replace(pod), eviction, rejection.message)
        else:
            self.queue.move(pod.uid, State.PARKED, rejection.retry_at, errors=0, **attempt)
            self._statuses.set(pod.uid, "Unschedulable", rejection.message, node_name)

    def next_command(self, *, urgent: bool) -> Command | None:
        """The next write, checked as of now: a Binding or part of a preemption, else a status."""
        if not urgent:
            return self._statuses.next(urgent=False)
        return self._bindings.next() or self._preemptions.next() or self._statuses.next(urgent=True)

    def settle(self, command: Command, result: Result) -> None:
        if isinstance(command, Bind):
            self._bindings.settle(command, result)
        elif isinstance(command, SetStatus):
            self._statuses.settle(command, result)
            if result.outcome is Outcome.REFUSED:
                self._preemptions.nomination_refused(command.pod, result.message)
        else:
            self._preemptions.settle(command, result)
