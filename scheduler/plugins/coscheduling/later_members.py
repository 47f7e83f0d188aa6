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
from scheduler.objects.job import JOBS, job_of
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import args_in
from scheduler.plugins.coscheduling.placeholder import placeholder_for
from scheduler.plugins.coscheduling.vacancies import Vacancies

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
        self._groups, self._vacancies = handle.cluster.groups, handle.observer(Vacancies)
        self._stale = Journaled[str, None](handle.cluster.journal)

    def review(self, key: str) -> None:
        first = next(iter(self._groups.members.get(key, {}).values()), None)
        if first and may_come_in_stages(first):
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
        # Those on one node go together, so that a member which is larger than each finds room.
        there.sort(key=lambda pod: pod.node_name)
        needless = [
            pod for pod in there if not wanted.get(_kind(pod)) or not wanted[_kind(pod)].pop()
        ]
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

    def _release(self, needless: Sequence[Pod], pending: Sequence[Pod]) -> None:
        """Their room passes to the members that have come."""
        placed = [pod for each in needless if (pod := self.cluster.pods.get(each.uid))]
        for pod in needless:
            self.handle.put_placeholder(pod.uid, None)
        if not (placed and pending and (gang := self._groups.gang(pending[0].group))):
            return
        if gang.lacking > len(pending):
            for pod in placed:
                self._vacancies.keep(gang, pod)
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
        living, now = [pod for pod in real if not pod.finished], self.timers.now
        profile = self.handle.profiles.get(living[0].spec.scheduler_name) if living else None
        if not (profile and (args := args_in(profile)) and self.handle.leading):
            return {}
        patience, labels = args.later_members_timeout_seconds, real[0].labels
        if spark.LABEL in labels:
            # The driver is whole by itself, and would start at once.
            settled, until = -math.inf, real[0].scheduled_at + patience
        else:
            settled = real[-1].created_at + _SETTLING
            until = max(pod.scheduled_at for pod in living) + patience
        self.timers.at(
            settled if now < settled else until if now < until else math.inf, self.review, key
        )
        if not settled <= now < until:
            return {}
        so_far = GangSoFar(self.cluster.objects(GROUPS)[key], real, self._parallelism)
        later = [
            x for label, find in LATER_MEMBERS.items() if label in labels for x in find(so_far)
        ]
        if sum(each.number for each in later) > _MOST_PLACEHOLDERS:
            return {}
        wanted: dict[object, list[Pod]] = {}
        for each in later:
            pod = placeholder_for(profile, each, patience)
            wanted.setdefault(_kind(pod), []).extend([pod] * each.number)
        return wanted

    def _parallelism(self, pod: Pod) -> int:
        return job.parallelism if (job := job_of(pod, self.cluster.objects(JOBS))) else 0


def _kind(pod: Pod) -> object:
    return pod.spec, *pod.requests.amounts.items()
