"""What both preemption plugins share. They differ only in whom they spare."""

import math

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.framework.decision import (
    Decision,
    Diagnosis,
    Preempt,
    Rejection,
    Start,
    Steps,
    Unschedulable,
)
from scheduler.framework.plan import Plan
from scheduler.framework.points import PostFilter, PreemptionArgs, Starts, VictimRule
from scheduler.framework.unit import Unit
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.preemption.candidates import is_slow, overdue_at
from scheduler.scheduling.victims import assign_evicting

_NEVER = "It evicts nobody, since its preemptionPolicy is Never."
_TURNED_BACK = "It evicts nobody until it changes, since a plugin turned it back after placing it."
_NO_VICTIMS = "Evicting pods of lower priority would not make room."
_OVER_BUDGET = "Making room would violate a PodDisruptionBudget."
# A preemptor whose victims may take long looks for others this often, in seconds.
_QUICKER_VICTIMS = 30


class Preemption(PostFilter, VictimRule):
    points = ("preEnqueue", "postFilter")
    reads = (DISRUPTION_BUDGETS, PRIORITY_CLASSES)
    args_type = PreemptionArgs
    args: PreemptionArgs

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        unit, diagnosis = rejection.unit, replace(rejection.diagnosis, tried_preemption=True)
        profile, cluster = unit.profile, self.cluster

        def unschedulable(why: str) -> Unschedulable:
            return Unschedulable(unit, replace(diagnosis, no_preemption=why))

        if not diagnosis.resolvable:
            return unschedulable("")
        if not all(pod.spec.may_preempt for pod in unit.pods):
            return unschedulable(_NEVER)
        if unit.turned_back:
            return unschedulable(_TURNED_BACK)
        anybody = profile.precedence.may_evict(unit.pods[0], cluster.pods.all()).any()
        if anybody or cluster.groups.members or cluster.reservations:
            listeners = diagnosis.also_woken_by.union(profile.victim_rules, profile.admitters)
            diagnosis = replace(diagnosis, also_woken_by=listeners)
        if not anybody:
            return unschedulable(_NO_VICTIMS)

        trial = yield from assign_evicting(unit, Starts.AFTER_VICTIMS)
        diagnosis = replace(
            diagnosis,
            searched_for_victims=True,
            also_woken_by=diagnosis.also_woken_by | trial.consulted,
            # Even if it is not complete: greedy choices may do better then.
            retry_at=trial.blocker.retry_at(cluster.now()) if trial.blocker else math.inf,
        )
        if not trial.complete:
            return unschedulable(_OVER_BUDGET if trial.over_budget else _NO_VICTIMS)
        if trial.blocker:
            blocker = trial.blocker._replace(plan=trial.plan)
            return Unschedulable(unit, replace(diagnosis, blocker=blocker))
        if not trial.victims:
            return Start(unit, trial.plan)
        return self._preempt(unit, diagnosis, trial.plan)

    def _preempt(self, unit: Unit, diagnosis: Diagnosis, plan: Plan) -> Preempt:
        now, retry_at = self.cluster.now(), min(map(overdue_at, plan.victims))
        if any(is_slow(victim, now) for victim in plan.victims):
            retry_at = min(retry_at, now + _QUICKER_VICTIMS)
        diagnosis = replace(
            diagnosis, retry_at=retry_at, nominees=plan.assignments, kept_out_by=None
        )
        return Preempt(unit, diagnosis, plan)

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if not event.of(DISRUPTION_BUDGETS):
            return False
        # A pod with a reservation may be waiting only to keep a budget.
        reserving = pending.values(columns.uid).among(self.cluster.reservations)
        return self.args.strict_budgets or reserving
