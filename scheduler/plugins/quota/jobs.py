"""Puts pods together as quotas count them: a gang's minimum is one job, and so is any other pod."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple

from scheduler.cluster.groups import Gang
from scheduler.framework.handle import Handle
from scheduler.objects.elastic_quota import Amounts
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.requests import DEVICES, is_device_count
from scheduler.plugins.dynamic_resources.pod_claims import claims_of
from scheduler.plugins.preemption.toleration import PreemptionToleration
from scheduler.plugins.quota.args import args_in
from scheduler.plugins.quota.precedence import CRITICAL
from scheduler.plugins.quota.teams import Team, Teams

# The most devices that a claim can be given.
_ALL = 32


class TeamJob(NamedTuple):
    # A pod's UID or a group's key. A gang on the nodes of several quotas is a job in each.
    id: str
    # Its quota's. That of a job without any node is settled when it gets one.
    path: tuple[str, ...]
    # A pending one names its node if room is kept for it there.
    placed: tuple[Pod, ...]
    pending: tuple[Pod, ...]
    # Of the resources that any quota lists: what it has, and what it is yet to get.
    running: Amounts
    coming: Amounts
    priority: int
    # Whether no other team can take its room back, at least not soon. Such jobs are marked first.
    fixed: bool
    # Whether that is for its toleration, so that it may not borrow.
    protected: bool
    # For a member above the minimum, the job that is its gang.
    gang: str
    # When it began to count towards its quota, and to hold room without running.
    since: float = math.inf
    held_since: float = math.inf
    # Whether it is one of several parts of a gang.
    split: bool = False

    @property
    def counts(self) -> bool:
        return self.since < math.inf

    @property
    def has_room(self) -> bool:
        """It runs, or room is kept for it. Other jobs that count are in line for a limit."""
        return bool(self.placed) or self.held_since < math.inf

    @property
    def first(self) -> Pod:
        return (self.pending or self.placed)[0]

    @property
    def leaving(self) -> bool:
        return self.first.terminating

    @property
    def amounts(self) -> Amounts:
        if self.running and self.coming:
            return Counter(self.running) + Counter(self.coming)
        return self.running or self.coming


class JobReader:
    def __init__(self, handle: Handle, teams: Teams) -> None:
        self._handle, self._cluster, self._teams = handle, handle.cluster, teams
        self._args = {name: args_in(profile) for name, profile in handle.profiles.items()}

    def pod(self, uid: str) -> Pod | None:
        """Placed or queued."""
        cluster, queued = self._cluster, self._handle.queued.get(uid)
        if (placed := cluster.pods.get(uid)) or not queued:
            return placed
        if queued.pod.spec.scheduling_gates or not self._args[queued.profile.name]:
            return None
        hold = cluster.reservations.get(uid)
        there = cluster.nominees.get(uid) or (hold and hold.pod)
        return queued.pod.nominated_to(there.node_name) if there else queued.pod

    def unit_of(self, pod: Pod) -> str:
        gang = self._cluster.groups.gang(pod.group) if pod.group else None
        return pod.group if gang and not pod.terminating else pod.uid

    def node_bits(self, pod: Pod) -> int:
        node = self._cluster.node(pod.node_name) if self._teams.selectors else None
        return self._teams.bits_of(node.labels) if node else 1

    def _team(self, pod: Pod) -> Team:
        options = self._teams.of(pod.namespace)
        bits = self.node_bits(pod) if len(options) > 1 else 1
        return next(team for team in options if team.nodes & bits)

    def jobs(self, unit: str) -> Iterator[TeamJob]:
        if gang := self._cluster.groups.gang(unit):
            yield from self._of_gang(gang)
        elif (pod := self.pod(unit)) and self.unit_of(pod) == unit:
            yield self._job(unit, [pod])

    def _of_gang(self, gang: Gang) -> Iterator[TeamJob]:
        key, members = gang.group.key, self._cluster.groups.members.get(gang.group.key, {})
        size = gang.group.min_member - gang.succeeded
        if len(members) < size and not gang.placed:
            return
        pods = [x for uid in members if (x := self.pod(uid)) and not x.terminating]
        placed = [pod for pod in pods if pod.uid in self._cluster.pods]
        placed.sort(key=lambda pod: (-pod.priority, pod.scheduled_at, pod.created_at, pod.uid))
        pending = [pod for pod in pods if pod.uid not in self._cluster.pods]
        lacking = max(0, size - len(placed))
        core, surplus = placed[: max(0, size)], placed[max(0, size) :]
        # Until it is whole, any of its pending members may be among those that start.
        (core if lacking else surplus).extend(pending)
        parts: dict[str, list[Pod]] = defaultdict(list)
        for pod in sorted(core, key=lambda pod: not pod.node_name):
            located = pod.node_name or not parts
            parts[self._team(pod).key if located else next(iter(parts))].append(pod)
        jobs = [
            self._job(f"{key} {team}" if place else key, each, lacking)
            for place, (team, each) in enumerate(parts.items())
        ]
        yield from (job._replace(split=len(jobs) > 1) for job in jobs)
        for job in (self._job(pod.uid, [pod]) for pod in surplus):
            lowest = min([job.priority, *(each.priority for each in jobs)])
            whole = next((each.id for each in jobs if each.path == job.path), "")
            yield job._replace(priority=lowest, gang=whole or (key if jobs else ""))

    def _job(self, name: str, pods: Sequence[Pod], lacking: int = 1) -> TeamJob:
        placed = tuple(pod for pod in pods if pod.uid in self._cluster.pods)
        pending = tuple(pod for pod in pods if pod.uid not in self._cluster.pods)
        coming = self.amounts(pending)
        if len(pending) > lacking:
            # A limit must hold whichever of them start.
            sizes = [self.amounts([pod]) for pod in pending]
            coming = {x: sum(nlargest(lacking, (each.get(x, 0) for each in sizes))) for x in coming}
        kinds = {pod.spec: pod for pod in pods}.values()
        protected = any(map(self._is_protected, kinds))
        return TeamJob(
            name,
            self._team(pods[0]).path,
            placed,
            pending,
            self.amounts(placed),
            coming,
            min(pod.priority for pod in kinds),
            protected or not all(map(self.is_reclaimable, kinds)),
            protected,
            "",
        )

    def is_reclaimable(self, pod: Pod) -> bool:
        queued = self._handle.queued.get(pod.uid)
        profile_name = queued.profile.name if queued else pod.spec.scheduler_name
        return self._args.get(profile_name) is not None and pod.priority < CRITICAL

    def _is_protected(self, pod: Pod) -> bool:
        found = self._cluster.objects(PRIORITY_CLASSES).get(pod.spec.priority_class_name)
        profile = self._handle.profiles.get(pod.spec.scheduler_name)
        if not (found and found.policy and profile and (args := self._args[profile.name])):
            return False
        tolerates = any(isinstance(x, PreemptionToleration) for x in profile.victim_rules)
        short = 0 <= found.policy.seconds <= args.max_borrower_toleration_seconds
        return tolerates and not short and pod.priority < CRITICAL

    def amounts(self, pods: Iterable[Pod]) -> Amounts:
        found: Amounts = {}
        paid: set[str] = set()
        for pod in pods:
            asked: Iterable[tuple[str, int]] = pod.requests.amounts.items()
            if pod.resource_claims:
                others = [each for each in asked if not is_device_count(each[0])]
                asked = *others, *self._devices(pod, paid)
            for name, amount in asked:
                if name in self._teams.listed:
                    found[name] = found.get(name, 0) + amount
        return found

    def _devices(self, pod: Pod, paid: set[str]) -> Iterator[tuple[str, int]]:
        """As a ResourceQuota counts them. A shared claim counts for the first pod that uses it."""
        for claim in claims_of(self._cluster, pod):
            users = (each.uid for each in claim.reserved_for if each.uid in self._cluster.pods)
            if claim.key in paid or next(users, pod.uid) != pod.uid:
                continue
            paid.add(claim.key)
            given = Counter(each.request for each in claim.results)
            for request in claim.spec.requests or ():
                most = Counter[str]()
                for name, each in request.options.items():
                    asked = _ALL if each.allocation_mode == "All" else max(1, each.count)
                    count = (given[name] if given else asked) * (not each.admin_access)
                    most |= {each.device_class_name + DEVICES: count}
                yield from most.items()
