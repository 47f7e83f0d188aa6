from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, RankEvent
from scheduler.cluster.table import Rows
from scheduler.framework.decision import (
    Decision,
    Diagnosis,
    Preempt,
    Reason,
    Rejection,
    Start,
    Steps,
    Unschedulable,
    Veto,
)
from scheduler.framework.handle import Handle
from scheduler.framework.points import Admit, Filter, FilterFailure, NodeFilter, PostFilter
from scheduler.framework.unit import Unit
from scheduler.objects.elastic_quota import QUOTAS
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.quantity import format_amount
from scheduler.plugins.quota.admission import QuotaVerdict, Refusal, nodes_of
from scheduler.plugins.quota.args import ElasticQuotaArgs
from scheduler.plugins.quota.at_max import AtMax
from scheduler.plugins.quota.jobs import TeamJob
from scheduler.plugins.quota.precedence import OWN, QuotaPrecedence
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.scheduling.assign import assign

_CLOSED = "node(s) were beyond the team's quota"
_ENTITLED = "It is within its team's guarantee."
_NO_PLACE = (
    " But that is an amount and not a place, and evicting borrowers would free no node for it."
)


class ElasticQuota(Admit, Filter, PostFilter):
    """It keeps jobs to their limits. Its Precedence does the rest, through the usual preemption."""

    points = ("filter", "postFilter")
    args_type = ElasticQuotaArgs
    args: ElasticQuotaArgs
    reads = (QUOTAS, PRIORITY_CLASSES)
    precedence = QuotaPrecedence
    rechecks = False

    def __init__(self, args: ElasticQuotaArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._tracker = handle.observer(QuotaTracker)
        handle.observer(AtMax)

    def admit(self, unit: Unit) -> Unit | Unschedulable:
        self._tracker.catch_up()
        if not ((job := self._tracker.job_of(unit.pods[0].uid)) and job.pending):
            return unit
        if not (verdict := self._tracker.waiting.renew(job)).refusal:
            wait = self.args.max_reclaim_wait_seconds
            return replace(unit, max_wait=wait) if verdict.marks else unit
        diagnosis = Diagnosis(
            self._refused(job, verdict),
            self.cluster.node_count,
            Reason.WAITING_FOR_QUOTA,
            rejected_by=frozenset([self]),
            veto=Veto(-1, self.cluster.nodes_added),
        )
        return Unschedulable(unit, diagnosis)

    def _refused(self, job: TeamJob, verdict: QuotaVerdict) -> str:
        usage = self._tracker.usage
        above = [usage.teams.by_key[key] for key in usage.teams.by_key[verdict.quota].path][::-1]
        if verdict.refusal is Refusal.MAY_NOT_BORROW:
            short = next(x.key for x in above if not verdict.marks >> len(x.path) - 1 & 1)
            whose = f"the min of ElasticQuota {short}" if short else "any guarantee"
            return (
                f"it is beyond {whose}, and may not borrow, since its PriorityClass protects it "
                f"for more than {self.args.max_borrower_toleration_seconds} seconds"
            )
        for team in above:
            if team.unreadable:
                return f"ElasticQuota {team.key} cannot be read: mend its {team.unreadable}"
        for team, name in [(each, name) for each in above for name in each.max]:
            if job.amounts.get(name, 0) > team.max[name]:
                asked, most = (format_amount(name, x[name]) for x in (job.amounts, team.max))
                limit = f"the max of ElasticQuota {team.key} is {most}"
                return f"it can never start, since it asks for {asked} {name} and {limit}"
        quota, name, used, *_ = next(usage.excesses(above[0], job, verdict.marks))
        running, words = usage.of(quota).running[name], partial(format_amount, name)
        return (
            f"it asks for {words(job.coming[name])} {name}, and ElasticQuota {quota} uses "
            f"{words(running)} of its max of {words(usage.teams.by_key[quota].max[name])}"
        ) + f", and keeps {words(used - running)} for jobs ahead of it" * (used > running)

    def _verdict(self, pod: Pod) -> QuotaVerdict | None:
        job = self._tracker.job_of(pod.uid)
        return job and self._tracker.waiting.verdict(job.id)

    def filter(self, pod: Pod) -> NodeFilter | None:
        teams = self._tracker.usage.teams
        if not (teams.selectors and (verdict := self._verdict(pod))):
            return None
        covered = nodes_of(self.cluster.nodes.all(), teams, pod.namespace)
        # Its rights hold only on its quota's nodes. Were it tried on others with them, it could
        # take room as an owner and then run there as a borrower.
        entitled = self._tracker.precedence.standings[pod.uid].marks
        # One that its best quota refuses is only tried out, as if it had made room there.
        if not (others := set(covered if entitled else verdict.closed) - {verdict.quota}):
            return None
        closed = np.zeros(len(self.cluster.nodes.items), np.bool_)
        for quota in covered.keys() & others:
            closed |= covered[quota]
        failures = [FilterFailure(_CLOSED, closed, unresolvable=True)]
        return lambda nodes: FilterFailure.among(failures, nodes)

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        unit, diagnosis = rejection.unit, rejection.diagnosis
        verdict, teams = self._verdict(unit.pods[0]), self._tracker.usage.teams
        has_others = len(teams.of(unit.pods[0].namespace)) > 1
        if verdict and verdict.marks and has_others and not isinstance(rejection, Preempt):
            # Idle room under its other quotas is better than waiting.
            with self.cluster.journal.trial():
                self._tracker.suppose_borrowing(unit.pods)
                trial = yield from assign(unit)
            if trial.complete:
                return Start(unit, trial.plan)
        if not (verdict and verdict.marks & OWN and diagnosis.resolvable):
            return rejection
        evicts = isinstance(rejection, Preempt) or diagnosis.blocker
        tried = diagnosis.tried_preemption and rejection.unit.pods[0].spec.may_preempt
        notes = *diagnosis.notes, _ENTITLED + _NO_PLACE * (tried and not evicts)
        return replace(rejection, diagnosis=replace(diagnosis, notes=notes))

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        """A pod that has lost its guarantee may be evicted."""
        return isinstance(event, RankEvent) and not event.raised
