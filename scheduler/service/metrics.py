"""Prometheus metrics. Those named `scheduler_*` mean what they do in kube-scheduler."""

import collections
import platform
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.metadata import version
from typing import TypeVar, cast

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.engine.engine import Engine
from scheduler.engine.host import Host
from scheduler.framework.decision import Blocked, Hold
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.objects.groups.keys import name_of_group
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.coscheduling.broken import BrokenGangs
from scheduler.plugins.coscheduling.tracker import GangTracker
from scheduler.plugins.fragmentation.plugin import Fragmentation, GpuUsage
from scheduler.plugins.give_way.harm import Harm
from scheduler.plugins.give_way.plugin import Contention
from scheduler.plugins.holds.slips import Slip
from scheduler.plugins.quota.tracker import QuotaTracker
from scheduler.service.quota_gauges import quota_gauges
from scheduler.service.waits import SIZES, IdleForHolds, JobStarts

_MOST_BROKEN = 100
_MOST_RESOURCES = 16
_WAITS = (1, 10, 60, 300, 900, *(3600 * hours for hours in (1, 2, 4, 8, 16, 24, 48, 96, 168, 336)))
_QUEUES = {
    State.ACTIVE: "active",
    State.BACKOFF: "backoff",
    State.GATED: "gated",
    State.UNSCHEDULABLE: "unschedulable",
    State.PREEMPTING: "unschedulable",
}


M = TypeVar("M", Counter, Histogram)


def labelled(metric: M, *values: str | int) -> M:
    """For what is counted for every pod, since `labels` checks its arguments and takes a lock."""
    return cast(M, _child(metric, values))


@lru_cache(maxsize=1024)
def _child(metric: Counter | Histogram, values: tuple[str | int, ...]) -> object:
    return metric.labels(*values)


class Metrics:
    def __init__(self, engine: Engine, leading: Callable[[], bool], lease_name: str) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_EngineGauges(engine, leading))

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, registry=registry)

        def histogram(name: str, text: str, first: float, count: int, *labels: str) -> Histogram:
            buckets = [first * 2**step for step in range(count)]
            return Histogram(name, text, labels, buckets=buckets, registry=registry)

        self.attempts = counter(
            "scheduler_schedule_attempts_total", "Attempts to schedule a pod.", "profile", "result"
        )
        self.attempt_duration = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time of one attempt, its Binding included.",
            *(0.001, 15, "profile", "result"),
        )
        self.algorithm_duration = histogram(
            "scheduler_scheduling_algorithm_duration_seconds", "Time of one decision.", 0.001, 15
        )
        self.pod_duration = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from entering the queue to being bound.",
            *(0.01, 20, "attempts"),
        )
        self.pod_attempts = histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", 1, 5
        )
        self.preemption_attempts = counter(
            "scheduler_preemption_attempts_total", "Attempts that went on to preemption."
        )
        self.preemption_victims = histogram(
            "scheduler_preemption_victims", "Victims chosen in one preemption.", 1, 7
        )
        self.lost_cpu = counter(
            "tenure_preemption_lost_cpu_seconds_total", "Victims' CPUs times their unsaved time."
        )
        self.lost_gpu = counter(
            "tenure_preemption_lost_gpu_seconds_total", "Victims' GPUs times their unsaved time."
        )
        self.slips = counter(
            "tenure_hold_slips_total", "Promised start times that moved later.", "cause"
        )
        self.reclaimed = counter(
            "tenure_quota_reclaimed_pods_total", "Borrowers evicted for another team's guarantee."
        )
        self.job_wait = Histogram(
            "tenure_job_wait_seconds",
            "Time from the creation of a gang, or of a pod outside any, to its start.",
            ["gpus"],
            buckets=_WAITS,
            registry=registry,
        )
        engine.observers.require(JobStarts, Host(engine, next(iter(engine.profiles))))
        idle = counter(
            "tenure_hold_idle_gpu_seconds_total", "GPU-time that stood idle for pods with a hold."
        )
        self.idle_for_holds = IdleForHolds(engine, idle.inc)
        self.gave_way = counter(
            "tenure_gave_way_total",
            "Placements that another scheduler's pod delayed or moved.",
            "result",
        )
        self.conflicts = counter(
            "tenure_conflicts_total", "Harm that came of sharing the cluster.", "reason"
        )
        self.permit_wait = histogram(
            "scheduler_permit_wait_duration_seconds", "Time waited at Permit.", 0.001, 15, "result"
        )
        self.plugin_errors = counter(
            "tenure_plugin_errors_total", "Calls of a plugin that failed.", "plugin", "method"
        )
        self.api_requests = counter(
            "tenure_api_requests_total",
            "Requests to the API server. Code 0 is no answer.",
            *("verb", "code"),
        )
        self.watch_restarts = counter(
            "tenure_watch_restarts_total", "Watches that broke off.", "resource", "reason"
        )
        self.events_dropped = counter("tenure_events_dropped_total", "Events that were lost.")
        self.ready = Gauge("tenure_ready", "Whether /readyz succeeds.", registry=registry)
        Gauge(
            "leader_election_master_status",
            "1 on the leader, 0 on a standby.",
            ["name"],
            registry=registry,
        ).labels(lease_name).set_function(leading)
        build = Gauge("tenure_build_info", "Always 1.", ["version", "python"], registry=registry)
        build.labels(version("tenure-scheduler"), platform.python_version()).set(1)
        # A series that starts at zero lets rate() see its first increase.
        for contention in Contention:
            self.gave_way.labels(contention)
        for harm in Harm:
            self.conflicts.labels(harm)
        for size in SIZES.values():
            self.job_wait.labels(size)
        for cause in Slip:
            self.slips.labels(cause)
        for profile in engine.profiles:
            for result in ("scheduled", "unschedulable", "error"):
                self.attempts.labels(profile, result)


def _in_line(entry: QueuedPod) -> bool:
    place = entry.rejection and entry.rejection.diagnosis.place
    return isinstance(entry.rejection, Hold) or bool(place and place.nodes)


class _EngineGauges(Collector):
    """Read off the engine at each scrape, so that they cannot drift from it."""

    def __init__(self, engine: Engine, leading: Callable[[], bool]) -> None:
        self._engine, self._leading = engine, leading
        self._gpu_usage: list[GpuUsage] = []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._engine.cluster
        sizes = GaugeMetricFamily("scheduler_cache_size", "Objects in the cache.", labels=["type"])
        sizes.add_metric(["nodes"], cluster.node_count)
        sizes.add_metric(["pods"], len(cluster.pods))
        yield sizes
        if self._leading():
            yield from self._queue()
            yield from self._gangs()
            yield from self._broken_gangs()
            yield from self._gpus()
            yield from quota_gauges(self._engine.observers.get(QuotaTracker))
            held = sum(not hold.nominated for hold in cluster.reservations.values())
            yield GaugeMetricFamily("tenure_holds", "Pods for which room is held.", held)
            yield GaugeMetricFamily(
                "tenure_invalid_toleration_policies",
                "PriorityClasses whose toleration policy is invalid or protects against nobody.",
                sum(bool(each.problems) for each in cluster.objects(PRIORITY_CLASSES).values()),
            )

    def _gpus(self) -> Iterator[GaugeMetricFamily]:
        # A large gang's cycle pauses with its members placed on trial, so the last figures stand.
        if not self._engine.in_cycle:
            packers = (x for profile in self._engine.profiles.values() for x in profile.packers)
            plugin = next((x for x in packers if isinstance(x, Fragmentation)), None)
            self._gpu_usage = plugin.usage()[:_MOST_RESOURCES] if plugin else []
        idle, stranded, free_nodes = families = [
            GaugeMetricFamily(name, text, labels=["resource"])
            for name, text in {
                "tenure_idle_gpus": "GPUs that no pod has, on nodes that are not cordoned.",
                "tenure_stranded_gpus": "Those of them that the cluster's pods could not use.",
                "tenure_free_gpu_nodes": "Nodes whose GPUs are all idle.",
            }.items()
        ]
        for each in self._gpu_usage:
            idle.add_metric([each.resource], each.idle)
            stranded.add_metric([each.resource], each.stranded)
            free_nodes.add_metric([each.resource], each.free_nodes)
        yield from families

    def _gangs(self) -> Iterator[GaugeMetricFamily]:
        now, tracker = time.time(), self._engine.observers.get(GangTracker)
        gangs = tracker.unstarted.values() if tracker else ()
        waiting, half_bound, age, permits = families = [
            GaugeMetricFamily(name, text, labels=["profile"])
            for name, text in {
                "tenure_pending_gangs": "Gangs that have not reached their minimum.",
                "tenure_half_bound_gangs": "Those of them that have members bound.",
                "tenure_oldest_pending_gang_age_seconds": "Age of the oldest of them.",
                "tenure_waiting_pods": "Pods that hold room at Permit or pre-bind.",
            }.items()
        ]
        entries = self._engine.queue.pods.values()
        held = collections.Counter(
            each.profile.name for each in entries if each.state is State.WAITING
        )
        for profile in self._engine.profiles:
            own = [gang for gang in gangs if gang.profile == profile]
            waiting.add_metric([profile], len(own))
            half_bound.add_metric([profile], sum(gang.half_bound for gang in own))
            age.add_metric([profile], max([0, *(now - gang.since for gang in own)]))
            permits.add_metric([profile], held[profile])
        yield from families

    def _broken_gangs(self) -> Iterator[GaugeMetricFamily]:
        gangs = self._engine.observers.get(BrokenGangs)
        broken = sorted(gangs.reported.items(), key=lambda each: each[1].since) if gangs else []
        yield GaugeMetricFamily(
            "tenure_broken_gangs", "Gangs that have run and are below their minimum.", len(broken)
        )
        since = GaugeMetricFamily(
            "tenure_broken_gang_since_timestamp_seconds",
            f"When each broke, for the {_MOST_BROKEN} that broke first.",
            labels=["pod_group", "reason"],
        )
        for key, breakage in broken[:_MOST_BROKEN]:
            since.add_metric([name_of_group(key), breakage.reason], breakage.since)
        yield since

    def _queue(self) -> Iterator[GaugeMetricFamily]:
        now = time.time()
        queues = dict.fromkeys(_QUEUES.values(), 0)
        rejected = collections.Counter(
            {
                (plugin.name, name): 0
                for name, profile in self._engine.profiles.items()
                for plugin in (*profile.filters, *profile.reservation_filters)
            }
        )
        blocked = dict.fromkeys(self._engine.profiles, 0)
        oldest, stalled = (dict.fromkeys(self._engine.profiles, now) for _ in range(2))
        for entry in (x for x in self._engine.queue.pods.values() if not x.pod.placeholder):
            profile, queue = entry.profile.name, _QUEUES.get(entry.state)
            if queue:
                queues[queue] += 1
            if queue != "gated":
                oldest[profile] = min(oldest[profile], entry.pod.created_at)
                if entry.pod.created_at < stalled[profile] and not _in_line(entry):
                    stalled[profile] = entry.pod.created_at
            if queue == "unschedulable" and entry.rejection:
                diagnosis = entry.rejection.diagnosis
                cause = diagnosis.blocker and diagnosis.blocker.cause
                blocked[profile] += cause is Blocked.PROTECTED
                rejected.update((plugin.name, profile) for plugin in diagnosis.rejected_by)

        pending = GaugeMetricFamily("scheduler_pending_pods", "Pending pods.", labels=["queue"])
        for queue, count in queues.items():
            pending.add_metric([queue], count)
        unschedulable = GaugeMetricFamily(
            "scheduler_unschedulable_pods",
            "Unschedulable pods, by each plugin that rejected them.",
            labels=["plugin", "profile"],
        )
        for labels, count in rejected.items():
            unschedulable.add_metric(labels, count)
        held_up = GaugeMetricFamily(
            "tenure_toleration_blocked_pods",
            "Pods that could preempt but for a toleration.",
            labels=["profile"],
        )
        age = GaugeMetricFamily(
            "tenure_oldest_pending_pod_age_seconds",
            "Age of the oldest pod that is neither bound nor gated.",
            labels=["profile"],
        )
        stalled_age = GaugeMetricFamily(
            "tenure_oldest_stalled_pod_age_seconds",
            "The same, of the pods that neither hold room nor are in line for it.",
            labels=["profile"],
        )
        for profile in self._engine.profiles:
            stalled_age.add_metric([profile], now - stalled[profile])
            held_up.add_metric([profile], blocked[profile])
            age.add_metric([profile], now - oldest[profile])
        yield from (pending, unschedulable, held_up, age, stalled_age)
