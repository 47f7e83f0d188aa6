"""The first job that waits for a limit keeps its place, and may evict lesser jobs under that limit.

Otherwise small jobs would take each piece of the limit as it frees.
"""

import math
from bisect import bisect_left
from collections import Counter
from functools import partial

import numpy as np

from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Decision, Reason, Rejection, finish
from scheduler.framework.handle import Discretionary, Handle, Observer
from scheduler.framework.points import Starts
from scheduler.framework.reports import Notice
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.ends import ends_by_itself
from scheduler.plugins.holds.forecast import may_evict
from scheduler.plugins.quota.admission import QuotaVerdict, Refusal
from scheduler.plugins.quota.jobs import TeamJob
from scheduler.plugins.quota.precedence import OWN
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.preemption.budgets import over_budget
from scheduler.preemption.candidates import VictimCandidates, going, with_their_gangs
from scheduler.preemption.verify import victim_units
from scheduler.scheduling.assign import assign
from scheduler.scheduling.trial import evict
from scheduler.scheduling.usable import usable_nodes
from scheduler.scheduling.victims import assign_evicting

# In seconds. Its victims may be refused, or what is in its way may have changed.
_LOOK_AGAIN = 60
# So many of the chosen victims are looked at again, the dearest first.
_MOST_SPARED = 32


class AtMax(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._tracker = handle.observer(QuotaTracker)
        self._usage = self._tracker.usage
        # The UIDs of the pods that had the limit to themselves, and then found no node.
        self._hopeless = Journaled[str, None](handle.cluster.journal)

    def dequeued(self, uid: str) -> None:
        if self._tracker.active:
            self._hopeless.pop(uid, None)
            self.timers.cancel(self._wake, uid)

    def _wake(self, uid: str) -> None:
        if uid in self.handle.queued:
            self.handle.wake(uid)

    def decided(self, decision: Decision) -> None:
        tracker, uid = self._tracker, decision.unit.pods[0].uid
        if not (isinstance(decision, Rejection) and (job := tracker.job_of(uid))):
            return
        verdict, diagnosis = tracker.waiting.verdict(job.id), decision.diagnosis
        if diagnosis.reason is not Reason.WAITING_FOR_QUOTA:
            if not (diagnosis.resolvable and diagnosis.place):
                self._hopeless.update({uid: None} if job.counts else {})
                tracker.keep_place(job, None)
        elif verdict and verdict.refusal is Refusal.AT_MAX and not self.handle.dry_run:
            hopeful = uid not in self._hopeless and self._gets_there(decision.unit, job, verdict)
            tracker.keep_place(job, verdict.quota if hopeful else None)
        else:
            tracker.keep_place(job, None)

    def _gets_there(self, unit: Unit, job: TeamJob, verdict: QuotaVerdict) -> bool:
        """Whether enough of the limit will free, by ends or by its evictions."""
        if not usable_nodes(unit.profile, unit.pods).any():
            return False
        pods, times = self._evictable(unit, job, verdict)
        now, ending = (
            self.timers.now,
            [x for x in self._in_the_way(job, verdict) if ends_by_itself(x)],
        )
        if self._suffices(
            job, verdict, [x for x, time in zip(pods, times, strict=True) if time <= now]
        ):
            self._make_room(unit, job, verdict)
        if self._suffices(job, verdict, pods):
            later = min((time for time in times if time > now), default=now + _LOOK_AGAIN)
            self.timers.at(later, self._wake, unit.pods[0].uid)
        return self._suffices(job, verdict, [*pods, *ending])

    def _in_the_way(self, job: TeamJob, verdict: QuotaVerdict) -> list[Pod]:
        excesses = self._usage.excesses(self._usage.teams.by_key[verdict.quota], job, verdict.marks)
        jobs = {x.id: x for each in excesses for x in self._usage.of(each.quota).jobs.values()}
        return [
            pod for each in jobs.values() for pod in each.placed if pod.uid in self.cluster.pods
        ]

    def _evictable(
        self, unit: Unit, job: TeamJob, verdict: QuotaVerdict
    ) -> tuple[list[Pod], list[float]]:
        """Its own team's pods and, for its guarantee, the borrowers in its department."""
        if not all(may_evict(unit.profile, pod) for pod in unit.pods):
            return [], []
        cluster, job_of = self.cluster, self._tracker.job_of
        pods = [
            pod
            for pod in self._in_the_way(job, verdict)
            if verdict.marks & OWN or ((x := job_of(pod.uid)) and x.path[-1] == verdict.quota)
        ]
        lower = VictimCandidates(unit.profile, unit.pods[0], slice(None), cluster.passed_over)
        rows = cluster.pods.rows(pod.uid for pod in pods)
        times = np.where(going(cluster, rows), -math.inf, lower.times_of(rows))
        return list(rows.only(times < math.inf)), times[times < math.inf].tolist()

    def _suffices(self, job: TeamJob, verdict: QuotaVerdict, gone: list[Pod]) -> bool:
        usage, freed = self._usage, Counter[tuple[str, str]]()
        for pod in {pod.uid: pod for pod in gone}.values():
            if other := self._tracker.job_of(pod.uid):
                amounts = self._tracker.reader.amounts([pod]).items()
                freed.update({(x, name): amount for x in other.path for name, amount in amounts})
        return all(
            used + job.coming[name] - freed[quota, name] <= usage.teams.by_key[quota].max[name]
            for quota, name, used, *_ in usage.excesses(
                usage.teams.by_key[verdict.quota], job, verdict.marks
            )
        )

    def _victims(self, unit: Unit, job: TeamJob, verdict: QuotaVerdict) -> list[Pod]:
        """The cheapest that free enough, if the unit can then start."""
        cluster, (pods, times) = self.cluster, self._evictable(unit, job, verdict)
        rows = cluster.pods.rows(
            x.uid for x, at in zip(pods, times, strict=True) if at <= self.timers.now
        )
        leaving, rows = list(rows.only(going(cluster, rows))), rows.only(~going(cluster, rows))
        alone, strict = np.arange(rows.size), unit.profile.strict_budgets
        guarded = {x.uid for x in rows.only(over_budget(cluster, rows, alone, strict=strict))}
        units = victim_units(unit.profile, list(rows))[::-1]
        units.sort(key=lambda pods: any(pod.uid in guarded for pod in pods))

        def victims(units: list[list[Pod]]) -> list[Pod]:
            return with_their_gangs(cluster, (pod for pods in units for pod in pods))

        def works(units: list[list[Pod]]) -> bool:
            gone = {pod.uid: pod for pod in (*leaving, *victims(units))}.values()
            if not self._suffices(job, verdict, list(gone)):
                return False
            with cluster.journal.trial():
                evict(unit, tuple(gone))
                if finish(assign(unit)).complete:
                    return True
                # Once it is under the limit, it preempts as any job does.
                trial = finish(assign_evicting(unit, Starts.AFTER_VICTIMS))
                return trial.complete and not trial.blocker

        count = bisect_left(range(len(units) + 1), True, key=lambda n: works(units[:n]))
        chosen = units[:count] if count <= len(units) else []
        for each in chosen[::-1][:_MOST_SPARED]:
            if works(fewer := [x for x in chosen if x is not each]):
                chosen = fewer
        return victims(chosen)

    def _make_room(self, unit: Unit, job: TeamJob, verdict: QuotaVerdict) -> None:
        if not (victims := self._victims(unit, job, verdict)):
            return
        cause = f"A job that goes before it is at the max of ElasticQuota {verdict.quota}."
        notice = Notice(self._usage.teams.specs[verdict.quota].reference, "EvictedAtMax", cause)
        wanted = partial(self._still_wanted, unit, victims)
        self.handle.evict(victims, cause, Discretionary(wanted, notice))

    def _still_wanted(self, unit: Unit, victims: list[Pod]) -> bool:
        cluster, job = self.cluster, self._tracker.job_of(unit.pods[0].uid)
        if not (job and job.pending and self._tracker.waiting.renew(job).refusal is Refusal.AT_MAX):
            return False
        there = cluster.pods.rows(x.uid for x in victims if x.uid in cluster.pods)
        lower = VictimCandidates(unit.profile, unit.pods[0], slice(None), cluster.passed_over)
        return bool((lower.times_of(there) <= self.timers.now).all())
