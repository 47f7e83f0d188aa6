"""Evicts a broken gang whose replacements have waited too long, so that it is started afresh.

That destroys work, so it is done only if the gang or another job could then start.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Decision, Hold, Rejection, finish
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import Starts
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.reports import Notice
from scheduler.framework.unit import Unit, shape
from scheduler.objects.job import JOBS, job_of
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.plugins.coscheduling.args import CoschedulingArgs, args_in
from scheduler.plugins.coscheduling.broken import BrokenGangs
from scheduler.plugins.coscheduling.timeouts import give_up_saved_room, under_way
from scheduler.preemption.candidates import is_slow, overdue_at
from scheduler.preemption.cost import work_lost
from scheduler.scheduling.assign import arrange
from scheduler.scheduling.messages import pod_name
from scheduler.scheduling.trial import Terms
from scheduler.scheduling.victims import assign_evicting

# Whether an eviction would help is asked only after a change, and at most this often.
_LOOK_AGAIN = 10.0
# One outage breaks gangs some seconds apart, which should not decide who gives way.
_SAME_OUTAGE = 30.0
# So many different jobs are tried on a gang's room, from the front of the queue.
_MOST_TRIED = 32


class GangRestarts(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        journal, self._broken = handle.cluster.journal, handle.observer(BrokenGangs)
        # The gangs whose replacements have waited too long, each with the time of its next look.
        self._overdue = Journaled[str, float](journal)
        self._due = Journaled[str, None](journal)
        self._deadlines = Journaled[str, float](journal)
        # What to tell the owner of a gang once its eviction has begun.
        self._notices = Journaled[str, Notice](journal)

    def keeps_room(self, pod: Pod) -> bool:
        return pod.group in self._broken.breakages and pod.group not in self._overdue

    def review(
        self, gang: Gang, replacements: Sequence[QueuedPod], args: CoschedulingArgs
    ) -> float:
        """Returns when to look again."""
        key, breakage = gang.group.key, self._broken.breakages.get(gang.group.key)
        if breakage is None or not (replacements or not gang.broken):
            self.forget(key)
        if breakage is None or not replacements or key in self._overdue:
            return math.inf
        since = max(breakage.since, min(each.pod.created_at for each in replacements))
        deadline = self._deadlines[key] = since + args.broken_gang_timeout_seconds
        if self.timers.now < deadline:
            return deadline
        self._overdue[key] = deadline
        self._look_again()
        if not any(map(under_way, replacements)):
            give_up_saved_room(self.handle, replacements)
        return math.inf

    def forget(self, key: str) -> None:
        for known in (self._deadlines, self._overdue, self._due, self._notices):
            known.pop(key, None)
        self.timers.cancel(self._look, key)

    def stopped_leading(self) -> None:
        for key in list(self._deadlines):
            self.forget(key)

    def changed(self, event: ClusterEvent) -> None:
        if self._notices and isinstance(event, PodEvent) and event.latest.preempted:
            self.handle.reports.extend(filter(None, [self._notices.pop(event.latest.group, None)]))
        self._look_again()

    def decided(self, decision: Decision) -> None:
        self._look_again()

    def _look_again(self) -> None:
        for key in self._overdue:
            if self._overdue[key] <= self.timers.now:
                self._look(key)
            else:
                self.timers.at(self._overdue[key], self._look, key)

    def _look(self, key: str) -> None:
        self._due[key] = None

    @property
    def busy(self) -> bool:
        return bool(self._due)

    def step(self) -> None:
        key = min(self._due, key=self._price)
        del self._due[key]
        gang, queued = self.cluster.groups.gang(key), self.handle.queued
        members = filter(None, map(queued.get, self.cluster.groups.members.get(key, ())))
        waiting = [each for each in members if each.state is not State.GATED]
        if any(each.state is State.ACTIVE for each in waiting):
            # Its turn comes first.
            return
        if others := self._cheaper_and_not_yet_looked_at(key):
            self.timers.at(max(*others, self.timers.now) + 1, self._look, key)
            return
        self._overdue[key] = self.timers.now + _LOOK_AGAIN
        if not (gang and gang.broken and waiting) or any(map(under_way, waiting)):
            return
        if refused := [x for pod in gang.placed if (x := self.cluster.passed_over.get(pod.uid))]:
            self.timers.at(max(refused) + 1, self._look, key)
        elif self._made_again(gang) and (gain := self._gain(gang, waiting)):
            cause = (
                f"{self._broken.notes(key)[0]} Its replacements have waited too long, so the rest "
                f"of it is evicted, which lets {gain}."
            )
            self._notices[key] = Notice(gang.group.reference, "BrokenGangEvicted", cause)
            self.timers.after(_LOOK_AGAIN, self._look, key)
            self.handle.evict(gang.placed, cause, dry_run=True)

    def _cheaper_and_not_yet_looked_at(self, key: str) -> list[float]:
        """Their deadlines."""
        latest, deadlines = self._deadlines[key] + _SAME_OUTAGE, self._deadlines.items()
        near = [x for x, at in deadlines if self._overdue.get(x, at) <= at <= latest]
        return [self._deadlines[x] for x in near if self._price(x) < self._price(key)]

    def _price(self, key: str) -> tuple[float, float]:
        """Of gangs that are in each other's way, the one that matters least gives way."""
        gang = self.cluster.groups.gang(key)
        if not (gang and gang.highest):
            return -math.inf, 0
        pods = self.cluster.pods.rows(pod.uid for pod in gang.placed)
        lost = float(work_lost(self.cluster, pods, self.timers.now).sum())
        return self.handle.precedence.queue_priority(gang.highest), lost

    def _made_again(self, gang: Gang) -> bool:
        profiles, chosen = self.handle.profiles, self.cluster.chosen
        for pod in gang.placed:
            if not pod.controller or pod.spec.scheduler_name not in profiles or pod.uid in chosen:
                return False
        jobs = Counter(job_of(pod, self.cluster.objects(JOBS)) for pod in gang.placed)
        return all(job.survives(count) for job, count in jobs.items() if job)

    def _gain(self, gang: Gang, waiting: Sequence[QueuedPod]) -> str:
        """What its eviction would let happen that would not otherwise, if anything."""
        cluster, now, profile = self.cluster, self.timers.now, waiting[0].profile
        pending = tuple(self.handle.precedence.in_unit(each.pod) for each in waiting)
        mending = Unit(profile, pending, gang.lacking, group=gang.group.key)
        args, last = args_in(profile), waiting[0].rejection
        soon = now + (args.broken_gang_timeout_seconds if args else 0)
        if isinstance(last, Hold) and last.blocker.until <= soon:
            return ""
        with cluster.journal.trial():
            every = cluster.pods.all()
            terminating = every.only(
                every.occupied() & (every.floats(columns.deleted_at) < math.inf)
            )
            going = [x for x in terminating if overdue_at(x) > now and not is_slow(x, now)]
            self._remove(
                [*going, *cluster.pods.rows(filter(cluster.pods.__contains__, cluster.chosen))]
            )
            # Replacements that have room and still back off are being refused.
            if (has_room := _starts(mending)) and all(
                x.state is not State.BACKOFF for x in waiting
            ):
                return ""
            with cluster.journal.trial():
                self._remove(gang.placed)
                afresh = (*pending, *(_remade(x, pending[0].priority) for x in gang.placed))
                minimum = gang.lacking + len(gang.placed)
                if not has_room and _starts(replace(mending, pods=afresh, minimum=minimum)):
                    return "it start afresh"
                others = list(filter(_starts, islice(self._waiting_units(gang), _MOST_TRIED)))
            other = next((unit.pods[0] for unit in others if not _starts(unit)), None)
        return f"{pod_name(other, pending[0].namespace)} start" if other else ""

    def _remove(self, pods: Sequence[Pod]) -> None:
        """With the devices that were claimed for them alone."""
        cluster = self.cluster
        for pod in pods:
            cluster.put_pod(pod.uid, None)
            for key in (f"{pod.namespace}/{each.name}" for each in pod.resource_claims):
                claim = cluster.objects(RESOURCE_CLAIMS).get(key)
                if claim and not (users := [x for x in claim.reserved_for if x.uid != pod.uid]):
                    claim = replace(claim, allocation=None)
                if claim:
                    cluster.put(RESOURCE_CLAIMS, key, replace(claim, reserved_for=tuple(users)))

    def _waiting_units(self, gang: Gang) -> Iterator[Unit]:
        """Those that lack room, and one of each kind."""
        seen, queued = set(), self.handle.queued
        for each in sorted(queued.values(), key=lambda each: each.key):
            last: Rejection | None = each.rejection
            if last and last.diagnosis.rejected_by and each.pod.group != gang.group.key:
                unit = last.unit
                kind = unit.group if unit.placed else (shape(unit.pods[0]), unit.minimum)
                if kind not in seen and not unit.turned_back:
                    seen.add(kind)
                    yield replace(unit, pods=tuple(x for x in unit.pods if x.uid in queued))


def _remade(pod: Pod, priority: int) -> Pod:
    """As its controller would make it. An ephemeral volume is made anew, wherever it goes."""
    volumes = tuple(each for each in pod.volumes if not each.template)
    return replace(pod.with_priority(priority), node_name="", stage=Stage.PENDING, volumes=volumes)


def _starts(unit: Unit) -> bool:
    """Now, if need be by evicting."""
    if len(unit.pods) < unit.minimum:
        return False
    if finish(arrange(unit, Terms())).complete:
        return True
    if not (unit.profile.preemption and all(pod.spec.may_preempt for pod in unit.pods)):
        return False
    trial = finish(assign_evicting(unit, Starts.AFTER_VICTIMS))
    return trial.complete and not trial.blocker
