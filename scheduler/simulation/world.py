"""The pretend server with a simulation's controllers, and tenure as every scheduler."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.journal import Journaled
from scheduler.config.load import Config
from scheduler.engine.engine import Engine
from scheduler.framework.commands import Call
from scheduler.framework.profile import Profile, ProfileConfig
from scheduler.framework.queued_pod import State
from scheduler.framework.reports import Fault, Preempted, Rejected, Report
from scheduler.framework.timers import Backoff
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.elastic_quota import QUOTAS
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod
from scheduler.objects.pod_fields import DEFAULT_GRACE
from scheduler.objects.resource_claims import CLAIM_TEMPLATES
from scheduler.objects.storage import STORAGE_CLASSES
from scheduler.objects.volumes import VOLUME_CLAIMS
from scheduler.plugins.give_way.plugin import GiveWay
from scheduler.plugins.quota.summary import QuotaSummary, summaries
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.preemption.budgets import spent
from scheduler.simulation.controllers import Controllers
from scheduler.simulation.server import DONE, PretendServer

Listener = Callable[[Report], object]


def gated(pod: Pod) -> str:
    if gates := ", ".join(pod.spec.scheduling_gates):
        return f"Scheduling is blocked due to non-empty scheduling gates: {gates}."
    return "A plugin's pre_enqueue keeps it out."


def _alone(profile: ProfileConfig) -> ProfileConfig:
    """There is no other scheduler to follow or give way to."""
    points = {k: tuple(x for x in v if x is not GiveWay) for k, v in profile.points.items()}
    return dataclasses.replace(profile, points=points, observers=())


class SimulatedCluster(PretendServer):
    def __init__(
        self,
        config: Config,
        now: float,
        listener: Listener = lambda report: None,
        *,
        instant_grace: float = DEFAULT_GRACE,
        makes_calls: bool = False,
        keeps_deadlines: bool = False,
    ) -> None:
        """A plugin's pre-bind may act on the real world, so it is passed over unless asked for."""
        # Nobody waits for the engine here, so a large gang need not rest between trials.
        backoff = Backoff(
            config.initial_backoff,
            config.max_backoff,
            per_member=0,
            per_planned_member=0,
            for_large_pods=False,
        )
        engine = Engine(list(map(_alone, config.profiles)), backoff, now, schedules_all=True)
        super().__init__(engine, instant_grace=instant_grace)
        self.profile = next(iter(engine.profiles.values()))
        self._listeners, self._makes_calls = [listener], makes_calls
        self._keeps_deadlines = keeps_deadlines
        self.controllers = Controllers(self.cluster, self.put)
        # The pods that have come, changed or gone, for whoever clears this once it is switched on.
        self.moved, self.notes_moves = Journaled[int, Pod](self.cluster.journal), False
        self._evicted: list[Pod] = []

    @contextmanager
    def reporting_to(self, listener: Listener) -> Iterator[None]:
        """Meanwhile, to nobody else."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.pop()

    @contextmanager
    def what_if(self) -> Iterator[None]:
        self.engine.fork()
        try:
            yield
        finally:
            self.engine.revert()

    def pending(self) -> list[Pod]:
        queued = sorted(self.engine.queue.pods.values(), key=lambda each: each.arrival)
        return [each.pod for each in queued if not each.pod.placeholder]

    def quotas(self) -> list[QuotaSummary]:
        """It also gives every pod its standing, which otherwise comes with its turn."""
        if not (
            (tracker := self.engine.observers.get(QuotaTracker)) and self.cluster.objects(QUOTAS)
        ):
            return []
        tracker.judge_all()
        return summaries(tracker)

    def profile_of(self, pod: Pod) -> Profile:
        return self.engine.profile_of(pod) or self.profile

    def message(self, pod: Pod) -> str:
        """Why it is pending."""
        queued = self.engine.queue.pods[pod.uid]
        if queued.state is State.GATED:
            return gated(pod)
        if queued.state is State.WAITING:
            return "It waits at Permit."
        return queued.message.text if queued.message else ""

    def put(self, kind: Kind[Any], key: str, value: Any) -> None:
        if kind is VOLUME_CLAIMS and value:
            value = self.controllers.with_class(value)
        super().put(kind, key, value)
        # Those that came earlier may have waited for it.
        if kind is STORAGE_CLASSES and value and value.default_since is not None:
            for each in list(self.cluster.objects(VOLUME_CLAIMS)):
                self.put(VOLUME_CLAIMS, each, self.cluster.store.seen(VOLUME_CLAIMS, each))
        elif kind is CLAIM_TEMPLATES:
            for pod in self.pending():
                self.put_pod(pod)

    def put_pod(self, pod: Pod) -> None:
        if (old := self.pod(pod.key)) and old.uid != pod.uid:
            # First, since its claims go with it.
            self.remove_pod(old)
        if (pod.volumes or pod.resource_claims) and not pod.node_name:
            pod = self.controllers.provide(pod)
        super().put_pod(pod)
        self._note(pod)
        if pod.finished and not pod.group:
            super().remove_pod(pod)
        elif self._keeps_deadlines and pod.node_name and pod.spec.deadline_seconds is not None:
            began = pod.started_at if pod.started_at < math.inf else pod.scheduled_at
            end = began + pod.spec.deadline_seconds
            self.timers.at(end if end > self.timers.now else math.inf, self._end, pod.uid)

    def _end(self, uid: str) -> None:
        """As a kubelet does at its deadline."""
        if (pod := self.by_uid(uid)) and pod.node_name and not pod.finished:
            self.put_pod(replace(pod, phase="Failed", finished_at=self.timers.now))

    def remove_pod(self, pod: Pod) -> None:
        if found := self.by_uid(pod.uid):
            super().remove_pod(found)
            self._note(found)
            self.controllers.clean_up(found)

    def _note(self, pod: Pod) -> None:
        if self.notes_moves:
            # Pods with equal labels share them.
            self.moved[hash((pod.namespace, id(pod.labels)))] = pod

    def remove_node(self, name: str) -> None:
        """With its pods."""
        self.put(NODES, name, None)
        # A revert changes their order, which must not decide the rows that later pods get.
        for pod in sorted(self.cluster.pods_on(name), key=lambda pod: pod.key):
            if pod.uid not in self.engine.queue.pods:
                self.remove_pod(pod)

    def run_controllers(self) -> bool:
        if self._evicted:
            for key in list(self.cluster.objects(DISRUPTION_BUDGETS)):
                if budget := self.cluster.store.seen(DISRUPTION_BUDGETS, key):
                    left = replace(
                        spent(budget, self._evicted), disrupted_pods=budget.disrupted_pods
                    )
                    self.put(DISRUPTION_BUDGETS, key, left)
            self._evicted.clear()
        waiting = self.engine.executor.binding_cycles.claims.pods
        return self.controllers.bind(waiting) or self.controllers.attach(waiting)

    def call(self, call: Call) -> None:
        self.engine.settle(call, call.run() if self._makes_calls else DONE)

    def hear(self, report: Report) -> None:
        self._listeners[-1](report)
        match report:
            case Fault(error):
                raise error
            case Preempted(victim):
                self._evicted.append(victim)
            case Rejected(victims=victims):
                for victim in victims:
                    if victim.terminating and self.stops_at_once(victim):
                        self.remove_pod(victim)
