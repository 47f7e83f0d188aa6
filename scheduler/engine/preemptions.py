"""Carries out the evictions that a cycle chose, in an order that is safe to stop at any point."""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property

from msgspec.structs import replace

from scheduler.cluster.gang import Gang
from scheduler.engine.commands import DeleteVictim, DryRunBind, MarkVictim, Outcome, Result
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Preempted
from scheduler.engine.statuses import Statuses
from scheduler.framework import messages
from scheduler.framework.cycle import Reason
from scheduler.framework.eviction import Eviction, still_holds
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile
from scheduler.framework.work import unsaved_since
from scheduler.objects.pod import PODS, Pod

# How long a victim whose deletion was refused is left alone.
PASSED_OVER_FOR = 60
# A preemption that makes no progress for this long is given up, and decided anew.
PATIENCE = 60.0


class Step(IntEnum):
    START = auto()
    DRY_RUN = (
        auto()
    )  # of each deletion and Binding, so that no pod dies for a start that is refused
    NOMINATE = auto()  # so that a successor knows whose the room is
    MARK = auto()  # so that it knows who was chosen, and a Job why its pod ended
    DELETE = auto()
    OBSERVE = auto()  # so that the next cycle sees the victims going, and takes no others


@dataclass(eq=False)
class _Preemption:
    profile: Profile
    eviction: Eviction
    message: str
    version: int
    # The nodes of the preemptors that are still pending, and those of the victims, by UID.
    members: dict[str, str]
    victims: dict[str, str]
    step: Step = Step.START
    unanswered: set[str] = field(default_factory=set)
    # Why the victims go, if that is not for the preemptor's sake.
    cause: str = ""
    # It has begun to delete a gang, which is of no use to anybody in part.
    committed: bool = False
    # A large gang is dear to check, so within one step a check stands until this time.
    checked: tuple[Step, float] = (Step.START, 0.0)

    @property
    def preemptor(self) -> Pod:
        """This very object is in its commands, which tells their answers from another's."""
        return self.eviction.places[0]

    @cached_property
    def dry_runs(self) -> dict[str, DryRunBind]:
        return {pod.uid: DryRunBind(pod, pod.node_name) for pod in self.eviction.places}


class Preemptions:
    def __init__(self, ledger: Ledger, statuses: Statuses) -> None:
        self._ledger, self._statuses = ledger, statuses
        # By the UID of the first preemptor, and by that of each.
        self._running: dict[str, _Preemption] = {}
        self._by_member: dict[str, _Preemption] = {}
        self._due: deque[tuple[_Preemption, str]] = deque()
        self.passed_over: dict[str, float] = {}
        # Deletions that got no answer, by victim. The watch may yet show that they worked.
        self._in_doubt: dict[str, DeleteVictim] = {}
        ledger.listeners.append(self._changed)

    def start(self, profile: Profile, eviction: Eviction, message: str) -> None:
        members, victims = ({pod.uid: pod.node_name for pod in pods} for pods in eviction)
        preemption = _Preemption(profile, eviction, message, self._ledger.version, members, victims)
        self._running[preemption.preemptor.uid] = preemption
        self._by_member |= dict.fromkeys(members, preemption)
        self._proceed(preemption)

    def evict(self, gang: Gang, cause: str) -> None:
        """A gang that has timed out, or the rest of one whose eviction was cut short."""
        victims = {pod.uid: pod.node_name for pod in gang.placed if pod.uid not in self.passed_over}
        if victims and all(
            each.victims.keys().isdisjoint(victims) for each in self._running.values()
        ):
            # The first victim stands in for the preemptor, which is not known.
            eviction = Eviction((replace(gang.placed[0]),), gang.placed)
            profile = self._ledger.profiles[gang.placed[0].spec.scheduler_name]
            done = Step.MARK if gang.doomed else Step.NOMINATE
            preemption = _Preemption(
                profile, eviction, "", -1, {}, victims, done, cause=cause, committed=True
            )
            self._running[preemption.preemptor.uid] = preemption
            self._proceed(preemption)

    def may_delete(self, uid: str) -> bool:
        return uid in self._in_doubt or any(uid in each.victims for each in self._running.values())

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
        self._ledger.clock.at(math.inf, self._give_up, preemption.preemptor.uid)
        for uid in preemption.members:
            del self._by_member[uid]

    def _end(self, preemption: _Preemption) -> None:
        self._close(preemption)
        for uid in preemption.members:
            self._ledger.queue.move(uid, State.ACTIVE)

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
            pod = self._ledger.queue.entries[member].pod
            message = f"Preemption on node {node_name} failed: {cause}"
            self._statuses.back_off(pod, message, at_least=at_least, details=details)

    def nomination_refused(self, pod: Pod, cause: str) -> None:
        preemption = self._by_member.get(pod.uid)
        if preemption and preemption.step is Step.NOMINATE:
            for member in preemption.eviction.places:
                self._ledger.nominate(member, "")
            self._give_up(preemption.preemptor.uid, cause)

    def _running_victim(self, preemption: _Preemption, uid: str) -> Pod | None:
        """As it is now, if it is still there and not terminating."""
        pod = self._ledger.cluster.pods.get(uid)
        there = pod and pod.node_name == preemption.victims[uid] and not pod.terminating
        return pod if there else None

    def _changed(self, change: Change) -> None:
        kind, old, new = change
        if kind is not PODS or not old or (new and not new.terminating):
            return
        if deletion := self._in_doubt.pop(old.uid, None):
            self._deleted(deletion)
        for preemption in [each for each in self._running.values() if old.uid in each.victims]:
            # That a victim goes is no reason to think again.
            preemption.version += preemption.version == self._ledger.version - 1
            self._proceed(preemption)

    def proceed(self, uid: str) -> None:
        if preemption := self._by_member.get(uid):
            self._proceed(preemption)

    def _proceed(self, preemption: _Preemption) -> None:
        """Go on to the next step for as long as the present one is complete."""
        ledger, members = self._ledger, preemption.members
        while not preemption.unanswered:
            if not any(self._running_victim(preemption, uid) for uid in preemption.victims):
                self._end(preemption)
                return
            entries = ledger.queue.entries
            if preemption.step is Step.OBSERVE or (
                preemption.step is Step.NOMINATE
                and any(entries[uid].pod.nominated_node_name != members[uid] for uid in members)
            ):
                return
            preemption.step = Step(preemption.step + 1)
            ledger.clock.at(ledger.clock.now + PATIENCE, self._give_up, preemption.preemptor.uid)
            remaining = [uid for uid in preemption.victims if self._running_victim(preemption, uid)]
            if preemption.step is Step.NOMINATE:
                for uid, node_name in members.items():
                    self._statuses.set(
                        uid, Reason.UNSCHEDULABLE, preemption.message, node_name, urgent=True
                    )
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
            if not self._ledger.checked(self._still_right, preemption):
                self._end(preemption)
            elif victim is None:
                preemption.unanswered.discard(subject)
                self._proceed(preemption)
            elif step is Step.MARK:
                return MarkVictim(victim, preemptor, preemption.cause)
            else:
                if step is Step.DELETE and self._ledger.cluster.gang(victim.group):
                    preemption.committed = True
                dry_run, strict = step is Step.DRY_RUN, preemption.profile.strict_budgets
                return DeleteVictim(victim, preemptor, dry_run, strict, preemption.cause)
        return None

    def _still_right(self, preemption: _Preemption) -> bool:
        ledger, eviction = self._ledger, preemption.eviction
        if preemption.version == ledger.version or preemption.step is Step.DRY_RUN:
            return True
        if preemption.checked[0] is preemption.step and ledger.clock.now < preemption.checked[1]:
            return True
        preemption.version = ledger.version
        rest = ledger.backoff.between_trials(len(eviction.places))
        preemption.checked = preemption.step, ledger.clock.now + rest
        return preemption.committed or (
            all(
                ledger.queue.entries[pod.uid].pod.requests == pod.requests
                for pod in eviction.places
            )
            and still_holds(preemption.profile, eviction, ledger.clock.now, self.passed_over)
        )

    def settle_dry_run(self, command: DryRunBind, result: Result) -> None:
        ledger, pod = self._ledger, command.pod
        preemption = self._by_member.get(pod.uid)
        if preemption is None or preemption.dry_runs[pod.uid] is not command:
            return
        if result.outcome is Outcome.DONE:
            preemption.unanswered.discard(pod.uid)
            self._proceed(preemption)
            return
        if result.outcome is Outcome.REFUSED:
            ledger.queue.note_refusal(pod.uid)
            for member in preemption.eviction.places:
                ledger.give_up_room(member)
        cause = messages.dry_run_failed(pod, result.message)
        self._give_up(preemption.preemptor.uid, cause, result.retry_after)

    def settle(self, command: MarkVictim | DeleteVictim, result: Result) -> None:
        ledger, victim, uid = self._ledger, command.pod, command.preemptor.uid
        now = ledger.clock.now
        if isinstance(command, DeleteVictim) and not command.dry_run:
            current = ledger.cluster.pods.get(victim.uid)
            if result.outcome is Outcome.UNKNOWN and current and not current.terminating:
                self._in_doubt[victim.uid] = command
                ledger.clock.at(now + PATIENCE, self._doubt_ends, victim.uid)
            elif result.outcome in (Outcome.DONE, Outcome.UNKNOWN):
                self._deleted(command)
        if result.outcome is Outcome.REFUSED:
            until = self.passed_over[victim.uid] = math.ceil(now) + PASSED_OVER_FOR
            ledger.clock.at(until, self._reconsider, victim.uid)
        preemption = self._running.get(uid)
        if preemption is None or preemption.preemptor is not command.preemptor:
            return
        if result.outcome in (Outcome.DONE, Outcome.STALE):
            preemption.unanswered.discard(victim.uid)
            self._proceed(preemption)
        elif preemption.committed and result.outcome is not Outcome.REFUSED:
            delay = max(result.retry_after, ledger.backoff.initial)
            ledger.clock.at(now + delay, self._resend, f"{uid} {victim.uid}")
        else:
            cause = f"pod {victim.key}: {result.message}"
            if victim.namespace == command.preemptor.namespace:
                self._give_up(uid, cause, result.retry_after)
            else:
                # The server's words name the pod too.
                hidden = "a pod of another namespace could not be evicted"
                self._give_up(uid, hidden, result.retry_after, cause)

    def _resend(self, uids: str) -> None:
        uid, subject = uids.split(" ")
        if (preemption := self._running.get(uid)) and subject in preemption.unanswered:
            self._due.append((preemption, subject))

    def _deleted(self, deletion: DeleteVictim) -> None:
        self._doubt_ends(deletion.pod.uid)
        victim, now = deletion.pod, self._ledger.clock.now
        ran_for, lost = (max(0.0, now - x) for x in (victim.scheduled_at, unsaved_since(victim)))
        self._ledger.reports.append(
            Preempted(victim, deletion.preemptor, ran_for, lost, deletion.cause)
        )

    def _doubt_ends(self, uid: str) -> None:
        self._in_doubt.pop(uid, None)

    def _reconsider(self, uid: str) -> None:
        del self.passed_over[uid]
