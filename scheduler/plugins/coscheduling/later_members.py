"""Lets the first stage of a gang start, with placeholders for the members that come later."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.groups import Gang, counting
from scheduler.cluster.journal import Journaled
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import UnschedulableError
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.groups import spark
from scheduler.objects.groups.adapters import LATER_MEMBERS
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.groups.stages import GangSoFar
from scheduler.objects.job import JOBS
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import CoschedulingArgs, args_in
from scheduler.plugins.coscheduling.placeholder import placeholder_for

# For a controller to make the members that come at once.
_SETTLING = 5.0
_MOST_PLACEHOLDERS = 10_000


def may_come_in_stages(pod: Pod) -> bool:
    return not LATER_MEMBERS.keys().isdisjoint(pod.labels)


def awaits_later_stage(gang: Gang, pending: Sequence[Pod]) -> bool:
    """Whether it is half bound because its pending members were made after the others started."""
    if not (gang.half_bound and pending and may_come_in_stages(pending[0])):
        return False
    began = math.floor(min(pod.scheduled_at for pod in gang.placed))
    return all(pod.placeholder or pod.created_at >= began for pod in pending)


class LaterStages(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._groups = handle.cluster.groups
        self._stale = Journaled[str, None](handle.cluster.journal)
        # The gangs whose next stage is there in part. The placeholders stay until it is whole.
        self.gathering = Journaled[str, None](handle.cluster.journal)

    def review(self, key: str) -> None:
        first = next(iter(self._groups.members.get(key, {}).values()), None)
        if key in self.gathering or (first and (first.placeholder or may_come_in_stages(first))):
            self._stale[key] = None

    def started_leading(self) -> None:
        for key in self._groups.members:
            self.review(key)

    def stopped_leading(self) -> None:
        for uid in [uid for uid, pod in self._groups.by_uid.items() if pod.placeholder]:
            self.handle.put_placeholder(uid, None)

    @property
    def busy(self) -> bool:
        return bool(self._stale)

    def step(self) -> None:
        key = self._stale.popitem()[0]
        members, gang = list(self._groups.members.get(key, {}).values()), self._groups.gang(key)
        there = [pod for pod in members if pod.placeholder]
        real = counting((x for x in members if not x.placeholder), gang.finished if gang else {})
        real.sort(key=lambda pod: (pod.created_at, pod.uid))
        # A gang that is whole without them gets no more.
        may_add = bool(gang and gang.lacking and gang.progress.started_at == math.inf)
        wanted = self._wanted(key, real) if gang and (there or may_add) else {}
        if not wanted and self._gathers(key, real, there):
            self.gathering[key] = None
            return
        if key in self.gathering:
            del self.gathering[key]
            for pod in filter(lambda pod: pod.uid in self.handle.queued, real):
                self.handle.wake(pod.uid)
        needless = []
        # Those on one node go together, so that a member which is larger than each finds room.
        for pod in sorted(there, key=lambda pod: pod.node_name):
            alike = wanted.get(_kind(pod))
            # Which nodes it is meant for is a guess, which stands once it has been placed.
            if alike and (pod.uid in self.cluster.pods or pod.spec == alike[-1].spec):
                alike.pop()
            else:
                needless.append(pod)
        self._release(needless, [pod for pod in real if not pod.node_name])
        free = (
            x
            for n in range(2 * _MOST_PLACEHOLDERS)
            if (x := f"{key}/{n}") not in self._groups.by_uid
        )
        for pod in (pod for pods in wanted.values() for pod in pods) if may_add else ():
            uid = next(free)
            name = f"{pod.name}-placeholder-{uid.rpartition('/')[2]}"
            self.handle.put_placeholder(uid, replace(pod, uid=uid, name=name))
        self._stale.pop(key, None)

    def _gathers(self, key: str, real: list[Pod], placeholders: list[Pod]) -> bool:
        group, bound = self.cluster.objects(GROUPS).get(key), [x for x in real if x.node_name]
        if not (group and 0 < len(bound) < len(real) < group.min_member):
            return False
        if not any(x.node_name for x in placeholders) or not (args := self._args(real)):
            return False
        until = max(pod.scheduled_at for pod in bound) + args.later_members_timeout_seconds
        if gathers := self.timers.now < until:
            self.timers.no_later_than(until, self.review, key)
        return gathers

    def _args(self, real: list[Pod]) -> CoschedulingArgs | None:
        profile = self.handle.profiles.get(real[0].spec.scheduler_name) if real else None
        return args_in(profile) if profile and self.handle.leading else None

    def _release(self, needless: Sequence[Pod], pending: Sequence[Pod]) -> None:
        """Their room passes to the members that have come."""
        placed = [pod for each in needless if (pod := self.cluster.pods.get(each.uid))]
        for pod in needless:
            self.handle.put_placeholder(pod.uid, None)
        gang = self._groups.gang(pending[0].group) if placed and pending else None
        if gang is None or gang.lacking > len(pending):
            return
        names = filter(self.cluster.node, dict.fromkeys(pod.node_name for pod in placed))
        rows = np.array(list(map(self.cluster.nodes.row, names)), np.int64)
        for heir in filter(None, (self.handle.queued.get(pod.uid) for pod in pending)):
            if not (heir.pod.uid in self.cluster.pods or heir.pod.uid in self.cluster.nominees):
                self._hand_over(heir, View(self.cluster, rows))

    def _hand_over(self, heir: QueuedPod, nodes: View) -> None:
        pod = self.handle.precedence.in_unit(heir.pod)
        with suppress(UnschedulableError):
            if node := next(iter(nodes.only(Filtering(heir.profile, pod).feasible(nodes))), None):
                self.handle.cache.nominate(pod, node.name)
                self.handle.wake(pod.uid)

    def _wanted(self, key: str, real: list[Pod]) -> dict[object, list[Pod]]:
        # Whoever lifts a gate may also say where the pod is to run.
        if not (args := self._args(real)) or any(pod.spec.scheduling_gates for pod in real):
            return {}
        profile, now = self.handle.profiles[real[0].spec.scheduler_name], self.timers.now
        patience, labels = args.later_members_timeout_seconds, real[0].labels
        if spark.LABEL in labels:
            # The driver is whole by itself, and would start at once.
            settled, until = -math.inf, real[0].scheduled_at + patience
        else:
            settled = real[-1].created_at + _SETTLING
            until = max(pod.scheduled_at for pod in real) + patience
        self.timers.at(
            settled if now < settled else until if now < until else math.inf, self.review, key
        )
        if not settled <= now < until:
            return {}
        so_far = GangSoFar(self.cluster.objects(GROUPS)[key], real, self.cluster.objects(JOBS))
        later = [
            x for label, find in LATER_MEMBERS.items() if label in labels for x in find(so_far)
        ]
        if sum(each.number for each in later) > _MOST_PLACEHOLDERS:
            return {}
        wanted: dict[object, list[Pod]] = {}
        for each in later:
            pod = placeholder_for(profile, each, real, patience)
            wanted.setdefault(_kind(pod), []).extend([pod] * each.number)
        return wanted


def _kind(pod: Pod) -> object:
    return pod.controller, pod.spec.images, *pod.requests.amounts.items()
