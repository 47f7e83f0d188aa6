"""Follows the quotas and the pods, and gives each pod its standing."""

import math
from collections.abc import Iterable
from itertools import chain, islice

from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    NominationEvent,
    ObjectEvent,
    PodEvent,
    ReservationEvent,
)
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Decision
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.unit import Unit
from scheduler.objects.elastic_quota import QUOTAS, encoded_team
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.pod import TEAM, Pod
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.preemption.toleration import policy_changed
from scheduler.plugins.quota.args import args_in
from scheduler.plugins.quota.fair_share import FairShare
from scheduler.plugins.quota.jobs import JobReader, TeamJob
from scheduler.plugins.quota.precedence import CRITICAL, OWN, QuotaPrecedence, Standing
from scheduler.plugins.quota.teams import NO_TEAM, Teams
from scheduler.plugins.quota.usage import QuotaUsage
from scheduler.plugins.quota.waiting import WaitingJobs

# So many pods are read in one step, and so many jobs get their standings.
_BATCH = 256


def _terms(pod: Pod | None) -> object:
    return pod and (pod.spec, pod.requests, pod.group, pod.resource_claims, pod.terminating)


class QuotaTracker(Observer):
    """Events only note what is outdated. Without a quota they do not even do that."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        journal, precedence = handle.cluster.journal, handle.precedence
        # Tests may have put another in its place.
        self.precedence = (
            precedence if isinstance(precedence, QuotaPrecedence) else QuotaPrecedence(self.cluster)
        )
        self.usage = QuotaUsage(journal)
        self.reader = JobReader(handle, self.usage.teams)
        self.waiting = WaitingJobs(handle, self.usage, self._give_standings)
        self.fair_share = FairShare(self.cluster, self.usage, precedence.lanes, self._half_life)
        self._quotas_changed = self._nodes_changed = False
        # The quotas whose status may be out of date.
        self.unreported: set[str] = set()
        self._outdated = Journaled[str, None](journal)
        # By a pod's UID, its unit and its job; and by a unit, its jobs.
        self._places = Journaled[str, tuple[str, str]](journal)
        self._units = Journaled[str, tuple[str, ...]](journal)
        # By a job's id, the quota in which it keeps its place while it waits for the limit.
        self._in_line = Journaled[str, str](journal)
        # The jobs that have been read, and get their standings once all are.
        self._without_standing = Journaled[str, None](journal)

    def _half_life(self) -> float:
        return next(filter(None, map(args_in, self.handle.profiles.values()))).half_life_seconds

    @property
    def active(self) -> bool:
        return bool(self.usage.teams.specs)

    def job_of(self, uid: str) -> TeamJob | None:
        return self.usage.jobs[self._places[uid][1]] if uid in self._places else None

    def keep_place(self, job: TeamJob, quota: str | None) -> None:
        """What frees of that quota's limit is then kept for it."""
        if self._in_line.get(job.id) != quota:
            self._outdated[job.first.uid] = None
            self._in_line.pop(job.id, None)
            self._in_line.update({} if quota is None else {job.id: quota})

    def _flag(self, name: str, value: bool) -> None:
        self.cluster.journal.record(setattr, self, name, getattr(self, name))
        setattr(self, name, value)

    def _outdate(self, uids: Iterable[str]) -> None:
        self._outdated.update(dict.fromkeys(uids))

    def _pods(self) -> Iterable[Pod]:
        return chain(self.cluster.pods, (each.pod for each in self.handle.queued.values()))

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        if self.active and pod and not pod.node_name:
            queued = self.handle.queued.get(uid)
            if not queued or _terms(queued.pod) != _terms(pod):
                self._outdated[uid] = None

    def dequeued(self, uid: str) -> None:
        if self.active and uid not in self.cluster.pods:
            self._outdated[uid] = None

    def changed(self, event: ClusterEvent) -> None:
        if change := event.of(QUOTAS):
            if (change.old and change.old.spec) != (change.new and change.new.spec):
                self._flag("_quotas_changed", True)
        elif not self.active:
            return
        elif isinstance(event, PodEvent | NominationEvent | ReservationEvent):
            if _terms(event.old) != _terms(event.new):
                self._outdated[event.latest.uid] = None
                if event.old and event.latest.preempted and not event.old.terminating:
                    self.precedence.evicted(event.latest)
        elif isinstance(event, NodeEvent):
            same = event.old and event.new and event.old.for_filters == event.new.for_filters
            if self.usage.teams.selectors and not same:
                self._outdate(pod.uid for pod in self.cluster.pods_on(event.node_name))
                self._flag("_nodes_changed", True)
        elif claim := event.of(RESOURCE_CLAIMS):
            self._claim_changed(claim)
        elif group := event.of(GROUPS):
            if (group.old and group.old.min_member) != (group.new and group.new.min_member):
                self._outdate(self.cluster.groups.members.get(group.latest.key, ()))
        elif policy_changed(event):
            self._outdate(pod.uid for pod in self._pods())

    def _claim_changed(self, event: ObjectEvent[ResourceClaim]) -> None:
        versions = list(filter(None, (event.old, event.new)))
        self._outdate(user.uid for claim in versions for user in claim.reserved_for)
        if owner := event.latest.owner:
            self._outdated[owner] = None
        else:
            self._outdate(x.pod.uid for x in self.handle.queued.values() if x.pod.resource_claims)

    def started_leading(self) -> None:
        self.handle.reports.extend(self.usage.teams.notices(Teams(())))

    def decided(self, decision: Decision) -> None:
        self.failed(decision.unit)

    def failed(self, unit: Unit) -> None:
        if job := self.job_of(unit.pods[0].uid):
            self.waiting.had_turn(job.id)

    @property
    def _behind(self) -> bool:
        unread = self._outdated or self._without_standing
        return self._quotas_changed or self._nodes_changed or bool(unread)

    @property
    def busy(self) -> bool:
        return self._behind or bool(self.waiting.outdated)

    def step(self) -> None:
        self._read_some() if self._behind else self.waiting.step()

    def follow(self) -> bool:
        if self._behind:
            self._read_some()
        return self._behind

    def catch_up(self) -> None:
        while self._behind:
            self._read_some()

    def judge_all(self) -> None:
        """For a question about the queue as it stands, in which nobody gets a turn."""
        self.catch_up()
        for job in [job for job in self.usage.jobs.values() if job.pending]:
            self.waiting.renew(job)

    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        standing = self.precedence.standings.get(queued.pod.uid)
        if not (standing and standing.path[-1]):
            return {TEAM: None}
        uid, cluster, since = queued.pod.uid, self.cluster, math.inf
        if uid in cluster.reservations or uid in cluster.nominees:
            job = self.usage.jobs.get(self._places[uid][1])
            since = min(job.since if job else math.inf, self.timers.now)
        return {TEAM: encoded_team(standing.path[-1], since, entitled=bool(standing.marks & OWN))}

    def _read_some(self) -> None:
        if self._quotas_changed:
            self._read_quotas()
        teams = self.usage.teams
        if self._nodes_changed:
            self._flag("_nodes_changed", False)
            pods = (each.pod for each in self.handle.queued.values())
            self._outdate(pod.uid for pod in pods if len(teams.of(pod.namespace)) > 1)
        reader, units = self.reader, dict[str, None]()
        for _ in range(min(_BATCH, len(self._outdated))):
            uid = self._outdated.popitem()[0]
            units.update({self._places[uid][0]: None} if uid in self._places else {})
            units.update({reader.unit_of(pod): None} if (pod := reader.pod(uid)) else {})
        self._read_units({unit: list(reader.jobs(unit)) if self.active else [] for unit in units})
        if not self._outdated:
            self._mark()

    def _read_quotas(self) -> None:
        self._flag("_quotas_changed", False)
        usage, old = self.usage, self.usage.teams
        self.cluster.journal.record(setattr, usage, "teams", old)
        new = usage.teams = Teams((x.spec for x in self.cluster.objects(QUOTAS).values()), old)
        self.cluster.journal.record(setattr, self, "reader", self.reader)
        self.reader = JobReader(self.handle, new)
        self.handle.reports.extend(new.notices(old) if self.handle.leading else ())
        basis = [(bool(x.specs), list(x.guaranteed), x.listed, x.selectors) for x in (old, new)]
        everywhere = basis[0] != basis[1]
        names = {*old.by_namespace, *new.by_namespace}
        moved = {name for name in names if old.of(name) != new.of(name)}
        self._outdate(x.uid for x in self._pods() if everywhere or x.namespace in moved)
        for key in {*old.by_key, *new.by_key}:
            versions = old.by_key.get(key), new.by_key.get(key)
            if everywhere or versions[0] != versions[1] or old.guaranteed != new.guaranteed:
                usage.outdated.update((x, None) for team in versions if team for x in team.path)
        # Their messages name what has changed.
        edited = {key for key, team in new.by_key.items() if old.by_key.get(key, team) != team}
        for job in usage.jobs.values() if edited else ():
            verdict = self.waiting.verdict(job.id)
            if (
                verdict
                and verdict.refusal
                and edited & {*old.by_key.get(verdict.quota, NO_TEAM).path}
            ):
                self.handle.wake(job.first.uid)

    def _read_units(self, units: dict[str, list[TeamJob]]) -> None:
        """A pod may go from one of them to another, as when it begins to terminate."""
        usage, left = self.usage, dict[str, TeamJob]()
        for name in [name for unit in units for name in self._units.pop(unit, ())]:
            left[name] = usage.jobs[name]
        earlier = {pod.uid: job for job in left.values() for pod in (*job.placed, *job.pending)}
        for uid in earlier:
            del self._places[uid]
        jobs = []
        for unit, found in units.items():
            if kept := [self._timed(x, earlier.get(x.first.uid)) for x in found if _matters(x)]:
                self._units[unit] = tuple(job.id for job in kept)
            for job in kept:
                self._places.update((x.uid, (unit, job.id)) for x in (*job.placed, *job.pending))
                jobs.append(job)
        for name, new in (dict.fromkeys(left) | {job.id: job for job in jobs}).items():
            usage.put(name, new)
            self.waiting.put(name, new)
            if not (new and new.pending):
                self._in_line.pop(name, None)
        for uid in earlier:
            self._outdated.pop(uid, None) if uid in self._places else self._put(uid, None)
        self._without_standing.update((job.id, None) for job in jobs)

    def _timed(self, job: TeamJob, old: TeamJob | None) -> TeamJob:
        """The server's times are in whole seconds, so the engine's own go first."""
        now = self.timers.now
        if not old:
            # An earlier leader may have kept room for it.
            now = min([now, *(pod.counted_since for pod in job.placed or job.pending)])
        if job.placed:
            gang = self.cluster.groups.gang(job.id)
            began = gang.started_at if gang else max(pod.scheduled_at for pod in job.placed)
            # It has counted since it got its hold, and later holders must not pass it now.
            since = old.since if old and old.has_room else min(began, now)
            whole = self.usage.jobs.get(job.gang)
            return job._replace(since=max(since, whole.since) if whole and whole.counts else since)
        since, held_since = (old.since, old.held_since) if old and not old.placed else (now, now)
        if job.first.node_name:
            return job._replace(since=min(since, now), held_since=min(held_since, now))
        team = (
            self.usage.teams.by_key.get(self._in_line[job.id]) if job.id in self._in_line else None
        )
        return job._replace(path=team.path, since=min(since, now)) if team else job

    def _mark(self) -> None:
        usage = self.usage
        quotas = list(usage.outdated)
        self._without_standing.update(dict.fromkeys(sorted(usage.mark())))
        for name in list(islice(self._without_standing, _BATCH)):
            del self._without_standing[name]
            if job := usage.jobs.get(name):
                self._give_standings(job)
        self.fair_share.update(quotas)
        self.unreported.update(quotas)
        for quota in quotas:
            self.waiting.use_changed(quota)

    def _give_standings(self, job: TeamJob) -> None:
        teams, verdict = self.usage.teams, self.waiting.verdict(job.id)
        reader, gang = self.reader, self.cluster.groups.gang(job.first.group)
        shares = not teams.guaranteed.keys().isdisjoint(job.amounts)
        if job.placed:
            least = (
                gang.highest.priority if gang and gang.highest and not job.leaving else -math.inf
            )
            common = Standing(job.path, self.usage.marks(job), priority=least)
            common = common._replace(essential=job.id != job.first.uid)
            for pod in job.placed:
                lent = shares and reader.is_reclaimable(pod)
                self._put(pod.uid, common._replace(reclaimable=lent, node=reader.node_bits(pod)))
        if job.pending:
            team = teams.by_key.get(verdict.quota if verdict else job.path[-1], teams.by_key[""])
            options, marks = teams.of(job.first.namespace), verdict.marks if verdict else 0
            if job.split and (first := self.waiting.verdict(job.first.group)):
                # Members of different ranks would swap their holds at each turn.
                marks &= first.marks
            before = options[: options.index(team)] if team in options else ()
            borrows = shares and not marks & OWN
            common = Standing(
                team.path,
                marks,
                shares and job.priority < CRITICAL,
                selector=team.nodes,
                shadowed=sum(each.nodes for each in before),
                lane=team.key if borrows and job.held_since == math.inf else None,
                held_since=job.held_since if borrows else math.inf,
            )
            for pod in job.pending:
                self._put(
                    pod.uid,
                    common._replace(node=reader.node_bits(pod) | team.nodes * (not pod.node_name)),
                    split=job.split,
                )

    def _put(self, uid: str, new: Standing | None, *, split: bool = False) -> None:
        if (old := self.precedence.standings.get(uid)) == new:
            return
        self._store(uid, new)
        self.handle.reranked(uid)
        if old and new and new.held_since < old.held_since and not split:
            # Its hold is to be made again, with its new rank. That would join a gang's parts.
            self.handle.wake(uid)
        if old and (before := old.marks) != (after := new.marks if new else 0):
            cluster = self.cluster
            if (
                pod := cluster.pods.get(uid)
                or cluster.nominees.get(uid)
                or cluster.reserved.get(uid)
            ):
                self.handle.cache.rank_changed(pod, raised=after > before)

    def suppose_borrowing(self, pods: Iterable[Pod]) -> None:
        """Inside a trial."""
        for pod in pods:
            self._store(pod.uid, self.precedence.standings[pod.uid]._replace(marks=0))
            self.cluster.put_again(pod.uid)

    def _store(self, uid: str, new: Standing | None) -> None:
        standings = self.precedence.standings
        self.cluster.journal.record(self._store, uid, standings.pop(uid, None))
        standings.update({uid: new} if new else {})


def _matters(job: TeamJob) -> bool:
    """A critical pod needs a standing to go ahead of the entitled ones."""
    return bool(job.running or job.coming) or job.priority >= CRITICAL
