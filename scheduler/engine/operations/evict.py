"""Carries out the evictions that a cycle chose, in an order that is safe to stop at any point."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property

from msgspec.structs import replace

from scheduler.cluster.cache import Cache
from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.cluster.journal import Journaled
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.operations.chosen_victims import ChosenVictims
from scheduler.framework.commands import DeleteVictim, DryRunBind, MarkVictim, Result, WriteOutcome
from scheduler.framework.decision import Reason
from scheduler.framework.handle import Discretionary
from scheduler.framework.plan import Plan
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import Message, State
from scheduler.framework.reports import Preempted, Reports
from scheduler.framework.timers import Timers
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import goes_with_others
from scheduler.preemption.cost import unsaved_since
from scheduler.scheduling import messages
from scheduler.scheduling.victims import still_right

# How long a victim whose deletion was refused is left alone.
PASSED_OVER_FOR = 60
# A preemption that makes no progress for this long is given up, and decided anew.
PATIENCE = 60.0


class Step(IntEnum):
    START = auto()
    DRY_RUN = auto()  # of each deletion and Binding, so that no pod dies for a refused start
    NOMINATE = auto()  # so that a successor knows whose the room is
    MARK = auto()  # so that it knows who was chosen, and a Job why its pod ended
    DELETE = auto()
    OBSERVE = auto()  # so that the next cycle sees the victims going, and takes no others


@dataclass(eq=False)
class _Preemption:
    unit: Unit
    plan: Plan
    version: int
    # The nodes of the preemptors that are still pending, and those of the victims, by UID.
    members: dict[str, str]
    victims: dict[str, str]
    step: Step = Step.START
    unanswered: set[str] = field(default_factory=set)
    # Why the victims go, if that is not for the preemptor's sake.
    cause: str = ""
    terms: Discretionary | None = None
    # It has begun to delete a unit of several, which is of no use to anybody in part.
    committed: bool = False
    # A large unit is dear to check, so within one step a check stands until this time.
    checked: tuple[Step, float] = (Step.START, 0.0)
    # By UID. A gang no longer shows that once its members begin to go.
    unsaved_since: dict[str, float] = field(default_factory=dict)

    @property
    def preemptor(self) -> Pod:
        """This very object is in its commands, which tells their answers from another's."""
        return self.plan.assignments[0]

    @cached_property
    def gang_sizes(self) -> Counter[str]:
        """How many of each group go, with those that an earlier attempt has deleted."""
        sizes = Counter(pod.group for pod in self.plan.running_victims if pod.group)
        for pod in self.plan.running_victims:
            sizes[pod.group] = max(sizes[pod.group], pod.preempted_members * self.committed)
        return sizes

    @cached_property
    def dry_runs(self) -> dict[str, DryRunBind]:
        return {pod.uid: DryRunBind(pod, pod.node_name) for pod in self.plan.assignments}


class Evictions:
    def __init__(
        self, lifecycle: Lifecycle, cache: Cache, timers: Timers, reports: Reports
    ) -> None:
        self._lifecycle, self._cache, self._cluster = lifecycle, cache, cache.cluster
        self._timers, self._reports = timers, reports
        # By the UID of the first preemptor, and by that of each.
        self._running: dict[str, _Preemption] = {}
        self._by_member: dict[str, _Preemption] = {}
        self._due: deque[tuple[_Preemption, str]] = deque()
        # Deletions that got no answer, by victim. The watch may yet show that they worked.
        self._in_doubt: dict[str, DeleteVictim] = {}
        self.chosen = ChosenVictims(cache, timers)
        # Two preemptors may delete the same victim, which is reported once.
        self._reported = Journaled[str, None](cache.cluster.journal)
        cache.subscribe(self._changed)

    def start(self, unit: Unit, plan: Plan) -> None:
        members, victims = ({pod.uid: pod.node_name for pod in pods} for pods in plan)
        self._begin(_Preemption(unit, plan, self._cache.version, members, victims))

    def evict(
        self, profile: Profile, pods: Sequence[Pod], cause: str, terms: Discretionary | None
    ) -> None:
        """For no preemptor, as when a unit has timed out or its eviction was cut short."""
        victims = {x.uid: x.node_name for x in pods if x.uid not in self._cluster.passed_over}
        if victims and self._cluster.chosen.keys().isdisjoint(victims):
            # The first victim stands in for the preemptor.
            plan = Plan((replace(pods[0]),), tuple(pods))
            preemption = _Preemption(Unit(profile, plan.assignments), plan, 0, {}, victims)
            preemption.cause, preemption.terms = cause, terms
            if not terms:
                preemption.step, preemption.committed = Step.NOMINATE, True
            self._begin(preemption)

    def _begin(self, preemption: _Preemption) -> None:
        self._running[preemption.preemptor.uid] = preemption
        self._by_member |= dict.fromkeys(preemption.members, preemption)
        victims = preemption.plan.running_victims
        since = unsaved_since(self._cluster, self._cluster.pods.rows(x.uid for x in victims))
        preemption.unsaved_since = dict(zip((x.uid for x in victims), since.tolist(), strict=True))
        self.chosen.add(victims)
        # That is no reason to think again.
        preemption.version = self._cache.version
        self._proceed(preemption)

    def may_delete(self, uid: str) -> bool:
        return uid in self._in_doubt or uid in self._cluster.chosen

    def stop(self) -> None:
        for preemption in list(self._running.values()):
            self._end(preemption)

    def forget(self, uid: str) -> None:
        """A preemptor is no longer pending."""
        if preemption := self._by_member.pop(uid, None):
            del preemption.members[uid]
            if not preemption.committed:
                self._end(preemption)

    def _close(self, preemption: _Preemption) -> None:
        del self._running[preemption.preemptor.uid]
        self._timers.cancel(self._give_up, preemption.preemptor.uid)
        for uid in preemption.members:
            del self._by_member[uid]
        self.chosen.remove(preemption.plan.running_victims)

    def _end(self, preemption: _Preemption) -> None:
        self._close(preemption)
        for uid in preemption.members:
            self._lifecycle.requeue(uid)

    def _give_up(
        self,
        uid: str,
        cause: str = "the API server did not take it in time",
        at_least: float = 0,
        details: str = "",
    ) -> None:
        preemption = self._running[uid]
        self._close(preemption)
        for member, node_name in preemption.members.items():
            pod = self._lifecycle.queued[member].pod
            message = f"Preemption on node {node_name} failed: {cause}"
            self._lifecycle.back_off(pod, Message(message, details), at_least=at_least)

    def nomination_refused(self, pod: Pod, cause: str) -> None:
        preemption = self._by_member.get(pod.uid)
        if preemption and preemption.step is Step.NOMINATE:
            for member in preemption.plan.assignments:
                self._cache.nominate(member, "")
            self._give_up(preemption.preemptor.uid, cause)

    def _running_victim(self, preemption: _Preemption, uid: str) -> Pod | None:
        """As it is now, if it is still there and not terminating."""
        pod = self._cluster.pods.get(uid)
        there = pod and pod.node_name == preemption.victims[uid] and not pod.terminating
        return pod if there else None

    def _changed(self, event: ClusterEvent) -> None:
        if not isinstance(event, PodEvent) or not (old := event.old):
            return
        if event.new and not event.new.terminating:
            return
        if not event.new:
            self._reported.pop(old.uid, None)
        if deletion := self._in_doubt.pop(old.uid, None):
            self._deleted(deletion)
        for preemption in [each for each in self._running.values() if old.uid in each.victims]:
            if preemption.committed:
                self._announce(preemption)
            # That a victim goes is no reason to think again.
            preemption.version += preemption.version == self._cache.version - 1
            self._proceed(preemption)

    def _announce(self, preemption: _Preemption) -> None:
        if preemption.terms:
            self._reports.append(preemption.terms.notice)
            preemption.terms = None

    def proceed(self, uid: str) -> None:
        if preemption := self._by_member.get(uid):
            self._proceed(preemption)

    def _proceed(self, preemption: _Preemption) -> None:
        """Go on to the next step for as long as the present one is complete."""
        members = preemption.members
        while not preemption.unanswered:
            if not any(self._running_victim(preemption, uid) for uid in preemption.victims):
                self._end(preemption)
                return
            queued = self._lifecycle.queued
            if preemption.step is Step.OBSERVE or (
                preemption.step is Step.NOMINATE
                and any(queued[uid].pod.nominated_node_name != members[uid] for uid in members)
            ):
                return
            preemption.step = Step(preemption.step + 1)
            self._timers.after(PATIENCE, self._give_up, preemption.preemptor.uid)
            remaining = [uid for uid in preemption.victims if self._running_victim(preemption, uid)]
            if preemption.step is Step.NOMINATE:
                for uid, node_name in members.items():
                    text = message.text if (message := queued[uid].message) else ""
                    statuses = self._lifecycle.statuses
                    statuses.set(uid, Reason.UNSCHEDULABLE, text, node_name, urgent=True)
            elif preemption.step is not Step.OBSERVE:
                asked = [*members, *remaining] if preemption.step is Step.DRY_RUN else remaining
                preemption.unanswered = set(asked)
                self._due.extend((preemption, uid) for uid in asked)

    def next(self) -> DryRunBind | MarkVictim | DeleteVictim | None:
        while self._due:
            preemption, subject = self._due.popleft()
            preemptor, step = preemption.preemptor, preemption.step
            if self._running.get(preemptor.uid) is not preemption:
                continue
            if subject in preemption.members:
                return preemption.dry_runs[subject]
            victim = self._running_victim(preemption, subject)
            if not self._reports.checked(self._still_right, preemption):
                self._end(preemption)
            elif victim is None:
                preemption.unanswered.discard(subject)
                self._proceed(preemption)
            elif step is Step.MARK:
                members = preemption.gang_sizes[victim.group]
                return MarkVictim(victim, preemptor, preemption.cause, members)
            else:
                if step is Step.DELETE:
                    whole = goes_with_others(self._cluster, victim)
                    preemption.committed |= whole or preemption.terms is not None
                    self.chosen.deletion_sent(victim.uid)
                dry_run, strict = step is Step.DRY_RUN, preemption.unit.profile.strict_budgets
                since = preemption.unsaved_since.get(subject, math.inf)
                grounds = preemption.unit.profile.precedence.grounds(preemptor, victim)
                why = preemption.cause, grounds * (not preemption.cause)
                return DeleteVictim(victim, preemptor, dry_run, strict, *why, since)
        return None

    def _still_right(self, preemption: _Preemption) -> bool:
        plan, step = preemption.plan, preemption.step
        if preemption.terms and step is not Step.DRY_RUN and preemption.checked[0] is not step:
            preemption.checked = step, math.inf
            return preemption.terms.still_wanted()
        if preemption.version == self._cache.version or preemption.step is Step.DRY_RUN:
            return True
        if preemption.checked[0] is preemption.step and self._timers.now < preemption.checked[1]:
            return True
        preemption.version = self._cache.version
        rest = self._timers.backoff.between_trials(len(plan.assignments))
        preemption.checked = preemption.step, self._timers.now + rest
        return preemption.committed or (
            all(
                self._lifecycle.queued[pod.uid].pod.requests == pod.requests
                for pod in plan.assignments
            )
            and still_right(preemption.unit, plan)
        )

    def settle_dry_run(self, command: DryRunBind, result: Result) -> None:
        pod = command.pod
        preemption = self._by_member.get(pod.uid)
        if preemption is None or preemption.dry_runs[pod.uid] is not command:
            return
        if result.outcome is WriteOutcome.DONE:
            preemption.unanswered.discard(pod.uid)
            self._proceed(preemption)
            return
        if result.outcome is WriteOutcome.REFUSED:
            self._lifecycle.note_refusal(pod.uid)
            for member in preemption.plan.assignments:
                self._cache.give_up_room(member)
        cause = messages.dry_run_failed(pod, result.message)
        self._give_up(preemption.preemptor.uid, cause, result.retry_after)

    def settle(self, command: MarkVictim | DeleteVictim, result: Result) -> None:
        victim, uid = command.pod, command.preemptor.uid
        now = self._timers.now
        if isinstance(command, DeleteVictim) and not command.dry_run:
            current = self._cluster.pods.get(victim.uid)
            if result.outcome is WriteOutcome.UNKNOWN and current and not current.terminating:
                self._in_doubt[victim.uid] = command
                self._timers.at(now + PATIENCE, self._doubt_ends, victim.uid)
            elif result.outcome in (WriteOutcome.DONE, WriteOutcome.UNKNOWN):
                self._deleted(command)
            elif result.outcome is not WriteOutcome.STALE:
                self.chosen.deletion_void(victim.uid)
        if result.outcome is WriteOutcome.REFUSED:
            until = self._cluster.passed_over[victim.uid] = math.ceil(now) + PASSED_OVER_FOR
            self._timers.at(until, self._reconsider, victim.uid)
        preemption = self._running.get(uid)
        if preemption is None or preemption.preemptor is not command.preemptor:
            return
        if result.outcome in (WriteOutcome.DONE, WriteOutcome.STALE):
            preemption.unanswered.discard(victim.uid)
            self._proceed(preemption)
        elif preemption.committed and result.outcome is not WriteOutcome.REFUSED:
            delay = max(result.retry_after, self._timers.backoff.initial)
            self._timers.at(now + delay, self._resend, uid, victim.uid)
        else:
            cause = f"pod {victim.key}: {result.message}"
            if victim.namespace == command.preemptor.namespace:
                self._give_up(uid, cause, result.retry_after)
            else:
                # The server's words name the pod too.
                hidden = "a pod of another namespace could not be evicted"
                self._give_up(uid, hidden, result.retry_after, cause)

    def _resend(self, uid: str, subject: str) -> None:
        if (preemption := self._running.get(uid)) and subject in preemption.unanswered:
            self._due.append((preemption, subject))

    def _deleted(self, deletion: DeleteVictim) -> None:
        self._doubt_ends(deletion.pod.uid)
        victim, now = deletion.pod, self._timers.now
        if victim.uid in self._reported:
            return
        if victim.uid in self._cluster.pods:
            self._reported[victim.uid] = None
        ran_for, lost = (max(0.0, now - x) for x in (victim.scheduled_at, deletion.unsaved_since))
        why = deletion.cause, deletion.grounds
        self._reports.append(Preempted(victim, deletion.preemptor, ran_for, lost, *why))

    def _doubt_ends(self, uid: str) -> None:
        self._in_doubt.pop(uid, None)

    def _reconsider(self, uid: str) -> None:
        del self._cluster.passed_over[uid]

    def validate(self) -> None:
        queued = self._lifecycle.queued.items()
        assert self._by_member.keys() == {uid for uid, x in queued if x.state is State.PREEMPTING}
