"""Carries decisions out: starts the operations, and hands their writes and answers around."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.cluster.cache import Cache
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.observers import Observers
from scheduler.engine.operations.binding_cycle import BindingCycles
from scheduler.engine.operations.evict import Evictions
from scheduler.engine.operations.victim_marks import VictimMarks
from scheduler.framework import commands
from scheduler.framework.commands import Call, Command, Result, WriteOutcome
from scheduler.framework.decision import Decision, Defer, Gate, Hold, Preempt, Rejection, Start
from scheduler.framework.handle import Discretionary, Observer
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import Message, State
from scheduler.framework.reports import Fault, Reports
from scheduler.framework.timers import Timers
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod
from scheduler.scheduling import messages


class Executor:
    dry_run = False

    def __init__(
        self,
        lifecycle: Lifecycle,
        cache: Cache,
        timers: Timers,
        reports: Reports,
        observers: Observers,
        profiles: Mapping[str, Profile],
    ) -> None:
        self.lifecycle, self.reports = lifecycle, reports
        self._observers, self._profiles = observers, profiles
        self.binding_cycles = BindingCycles(lifecycle, cache, timers, reports)
        self._bindings = self.binding_cycles.bindings
        self._evictions = Evictions(lifecycle, cache, timers, reports)
        self._marks = VictimMarks(lifecycle.queued, cache, timers, self._evictions, profiles)

    def execute(self, decision: Decision) -> None:
        if isinstance(decision, Rejection):
            self.nominate(decision)
        for observer in self._observers.of[Observer.decided]:
            observer.decided(decision)
        match decision:
            case Start():
                self.start(decision)
            case Gate(unit):
                self.lifecycle.gate(unit.pods)
            case Defer(unit, until):
                self.lifecycle.defer(unit.pods, until)
            case _:
                self.reject(decision)

    def start(self, start: Start) -> None:
        self.binding_cycles.start(start)

    def nominate(self, rejection: Rejection) -> None:
        diagnosis = rejection.diagnosis
        planned = isinstance(rejection, Preempt | Hold)
        pods = diagnosis.nominees + (() if planned else diagnosis.saving_up)
        nodes = {pod.uid: pod.node_name for pod in pods}
        for pod in rejection.unit.pods:
            self.lifecycle.nominate(pod.uid, nodes.get(pod.uid, ""))

    def reject(self, rejection: Rejection) -> None:
        victims = rejection.plan.victims if isinstance(rejection, Preempt) else ()
        # A victim that is not bound yet has nothing to lose. The cycle is then run again.
        recall, recall_whole = self.binding_cycles.recall, self._bindings.recall_whole
        if sum(recall(pod.uid) or recall_whole(pod.uid) for pod in victims):
            return
        self.lifecycle.reject(rejection, messages.render(rejection))
        self.binding_cycles.claims.give_back(rejection.diagnosis.give_back)
        if isinstance(rejection, Preempt) and rejection.plan.running_victims:
            self._evictions.start(rejection.unit, rejection.plan)

    def evict(self, pods: Sequence[Pod], cause: str, terms: Discretionary | None = None) -> None:
        profile = self._profiles[pods[0].spec.scheduler_name]
        self._evictions.evict(profile, pods, cause, terms)

    def recall(self, uid: str) -> bool:
        """Send a placed pod back to the queue, if no Binding of it can have reached the server."""
        return self.binding_cycles.recall(uid) or self._bindings.recall(uid)

    def fail(self, uids: Sequence[str], error: Exception) -> None:
        """Have these pods back off, however far an exception has let them get."""
        lifecycle, unreported = self.lifecycle, [error]
        for uid in filter(lifecycle.queued.__contains__, uids):
            self.reports.checked(self.recall, uid)
            self.reports.checked(self._evictions.forget, uid)
            queued = lifecycle.queued[uid]
            # A Binding that may land keeps its room.
            if uid not in self._bindings and queued.state not in (State.BACKOFF, State.GATED):
                self.reports.checked(lifecycle.release, uid)
                blamed = unreported.pop() if unreported else None
                lifecycle.back_off(queued.pod, Message(messages.failure(error)), blamed)
        self.reports.extend(map(Fault, unreported))

    def object_observed(self, kind: Kind[Any], key: str, value: Any) -> None:
        self.binding_cycles.claims.observed(kind, key, value)
        if kind is DISRUPTION_BUDGETS:
            self._evictions.chosen.budget_observed(key)

    def pod_changed(self, uid: str) -> None:
        """The watch has shown a new version of a queued pod."""
        self.lifecycle.statuses.review(uid)
        self._evictions.proceed(uid)
        self.binding_cycles.changed(uid)

    def forget(self, uid: str, bound_to: str) -> None:
        """The pod is no longer pending."""
        self.binding_cycles.recall(uid)
        self._bindings.forget(uid, bound_to)
        self._evictions.forget(uid)

    def stop(self) -> None:
        """Drop all that has not been sent."""
        self._evictions.stop()
        self.binding_cycles.claims.stop()
        for uid in list(self.lifecycle.queued):
            self.recall(uid)

    def next_command(self, *, urgent: bool) -> Command | None:
        if urgent:
            # Claims first, since a pod whose claims are ready makes a Binding due.
            return (
                self.binding_cycles.next_patch()
                or self._bindings.next()
                or self._evictions.next()
                or self.lifecycle.statuses.next(urgent=True)
            )
        command: Command | None = self._marks.next() or self.lifecycle.statuses.next(urgent=False)
        for observer in self._observers.of[Observer.next_command]:
            command = command or observer.next_command()
        return command

    def settle(self, command: Command | Call, result: Result) -> None:
        match command:
            case commands.Bind():
                self._bindings.settle(command, result)
            case commands.DryRunBind():
                self._bindings.settle(command, result)
                self._evictions.settle_dry_run(command, result)
            case commands.MarkVictim() | commands.DeleteVictim():
                self._evictions.settle(command, result)
            case commands.UnmarkVictim():
                self._marks.settle(command, result)
            case commands.SetStatus():
                self.lifecycle.statuses.settle(command, result)
                if result.outcome is WriteOutcome.REFUSED:
                    self._evictions.nomination_refused(command.pod, result.message)
            case commands.Patch():
                self.binding_cycles.settle_patch(command, result)
            case Call():
                self.binding_cycles.settle_call(command, result)
            case _:
                for observer in self._observers.of[Observer.settle]:
                    observer.settle(command, result)

    def validate(self) -> None:
        for part in (self.binding_cycles, self._evictions, self.lifecycle.statuses):
            part.validate()
