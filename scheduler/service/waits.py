"""How long jobs wait, and how much GPU-time stands idle so that the large ones get their turn."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn

from scheduler.engine.engine import Engine
from scheduler.framework.decision import Decision, Start
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import State
from scheduler.framework.reports import Report
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_gpu
from scheduler.preemption.cost import gpus

# By the fewest GPUs in each.
SIZES = {16: "16+", 8: "8-15", 2: "2-7", 1: "1", 0: "0"}
_SAMPLE_EVERY = 1


class JobStarted(Report, frozen=True):
    """A gang, or a pod outside any."""

    size: str
    waited: float


class JobStarts(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # By group, the members that begin a run, until the first of them is bound.
        self._starting: dict[str, Sequence[Pod]] = {}

    def decided(self, decision: Decision) -> None:
        if isinstance(decision, Start) and decision.unit.group and not decision.unit.standing:
            self._starting[decision.unit.group] = decision.plan.assignments

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        queued = self.handle.queued.get(uid) if pod and pod.node_name else None
        if not (pod and queued and queued.state is State.ASSUMED):
            return
        if pods := self._starting.pop(pod.group, ()) if pod.group else [pod]:
            count, since = sum(map(gpus, pods)), min(each.created_at for each in pods)
            size = next(name for least, name in SIZES.items() if count >= least)
            self.handle.reports.append(JobStarted(size, max(0, pod.scheduled_at - since)))

    def dequeued(self, uid: str) -> None:
        if self._starting:
            self._starting.pop(self.handle.queued[uid].pod.group, None)


class IdleForHolds:
    """It is sampled, so that it costs a pod nothing, and misses nothing between two scrapes."""

    def __init__(self, engine: Engine, add: Callable[[float], object]) -> None:
        self._engine, self._add = engine, add
        self._idle, self._since = 0, 0.0

    def _count(self) -> int:
        cluster, wanted = self._engine.cluster, Counter[tuple[str, str]]()
        for hold in cluster.reservations.values():
            for resource, amount in hold.pod.requests.amounts.items():
                if is_gpu(resource):
                    wanted[hold.pod.node_name, resource] += amount
        idle = 0
        for (name, resource), amount in wanted.items():
            if load := cluster.loads.get(name):
                free = load.allocatable.get(resource, 0) - load.requested.get(resource, 0)
                idle += max(0, min(amount, free))
        return idle

    def sample(self, now: float, *, leading: bool) -> None:
        self._add(self._idle * (now - self._since))
        self._since = now
        # A large gang's cycle pauses with its members placed on trial, so the last figure stands.
        if not self._engine.in_cycle:
            self._idle = self._count() if leading else 0

    async def run(self, leading: Callable[[], bool]) -> NoReturn:
        while True:
            self.sample(asyncio.get_running_loop().time(), leading=leading())
            await asyncio.sleep(_SAMPLE_EVERY)
