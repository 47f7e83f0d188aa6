"""Turns the engine's reports into log lines, metrics and Events."""

import time
from collections.abc import Callable
from typing import Any

import structlog

from scheduler.framework.points import PluginError
from scheduler.framework.reports import (
    Failed,
    Fault,
    Notice,
    Preempted,
    Rejected,
    Report,
    Scheduled,
    Waited,
)
from scheduler.objects.meta import Reference, rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.group_events import GroupEvent
from scheduler.plugins.give_way.harm import Conflict
from scheduler.plugins.give_way.plugin import GaveWay
from scheduler.plugins.holds.slips import Slipped
from scheduler.preemption.cost import gpus
from scheduler.scheduling.messages import pod_name
from scheduler.service.metrics import Metrics, labelled
from scheduler.service.waits import JobStarted

log = structlog.get_logger()


def _duration(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}h" * bool(hours) + f"{minute}m" * bool(minutes) + f"{second}s"


def _story(message: str, details: str) -> dict[str, str]:
    return {"message": message, "details": details} if details else {"message": message}


class Reporter:
    def __init__(self, metrics: Metrics, record: Callable[..., None], scheduler_name: str) -> None:
        """`record` makes an Event."""
        self._metrics, self._record, self._scheduler_name = metrics, record, scheduler_name

    def tell(self, report: Report, took: float) -> None:
        """`took` is the time of the engine's step that made the report, if a step did."""
        match report:
            case Scheduled():
                self._scheduled(report)
            case Rejected(pod, message, diagnosis, victims, repeated):
                self._attempt(pod, "unschedulable", took)
                if not repeated:
                    log.info("pod is unschedulable", pod=pod.key, **_story(*message))
                    self._failed(pod, message.text)
                self._metrics.preemption_attempts.inc(
                    bool(diagnosis and diagnosis.tried_preemption)
                )
                if running := sum(not victim.terminating for victim in victims):
                    self._metrics.preemption_victims.observe(running)
            case Failed(pod, message, error):
                log.warning("attempt failed", pod=pod.key, **_story(*message), **self._blame(error))
                self._attempt(pod, "error", took)
                self._failed(pod, message.text)
            case Fault(error):
                log.error("unexpected error", **self._blame(error))
            case Waited(seconds, allowed):
                result = "Success" if allowed else "Unschedulable"
                self._metrics.permit_wait.labels(result).observe(seconds)
            case JobStarted(size, waited):
                labelled(self._metrics.job_wait, size).observe(waited)
            case Preempted():
                self._preempted(report)
            case Slipped(pod, promised, cause):
                self._metrics.slips.labels(cause).inc()
                log.warning(
                    "start slipped", pod=pod.key, promised=rfc3339(promised), cause=str(cause)
                )
            case GaveWay(pod, result):
                self._metrics.gave_way.labels(result).inc()
                log.debug("gave way", pod=pod.key, result=str(result))
            case Conflict(harm, regarding, message, details):
                self._metrics.conflicts.labels(harm).inc()
                self._warn(regarding, str(harm), message, details)
            case GroupEvent(regarding, scheduler_name, started, message):
                self._record(
                    regarding,
                    controller=scheduler_name,
                    type="Normal" if started else "Warning",
                    reason="Scheduled" if started else "FailedScheduling",
                    action="Scheduling",
                    note=message,
                )
            case Notice(regarding, reason, message):
                self._warn(regarding, reason, message, "")

    def _warn(self, regarding: Reference, reason: str, message: str, details: str) -> None:
        name = f"{regarding.namespace}/{regarding.name}".removeprefix("/")
        log.warning(reason, kind=regarding.kind, name=name, **_story(message, details))
        self._record(
            regarding,
            controller=self._scheduler_name,
            type="Warning",
            reason=reason,
            action="Scheduling",
            note=message,
        )

    def _blame(self, error: Exception | None) -> dict[str, Any]:
        if not isinstance(error, PluginError):
            return {"exc_info": error}
        self._metrics.plugin_errors.labels(error.plugin_name, error.method).inc()
        return {"exc_info": error, "plugin": error.plugin_name}

    def _attempt(self, pod: Pod, result: str, took: float) -> None:
        labelled(self._metrics.attempts, pod.spec.scheduler_name, result).inc()
        labelled(self._metrics.attempt_duration, pod.spec.scheduler_name, result).observe(took)

    def _scheduled(self, report: Scheduled) -> None:
        pod, now = report.pod, time.time()
        log.info("bound pod", pod=pod.key, node=report.node_name)
        self._attempt(pod, "scheduled", now - report.decided_at)
        attempts = str(report.attempts) if report.attempts < 15 else "15+"
        labelled(self._metrics.pod_duration, attempts).observe(now - report.queued_at)
        self._metrics.pod_attempts.observe(report.attempts)
        self._record(
            pod.reference,
            controller=pod.spec.scheduler_name,
            type="Normal",
            reason="Scheduled",
            action="Binding",
            note=f"Successfully assigned {pod.key} to {report.node_name}",
        )

    def _failed(self, pod: Pod, message: str) -> None:
        self._record(
            pod.reference,
            controller=pod.spec.scheduler_name,
            type="Warning",
            reason="FailedScheduling",
            action="Scheduling",
            note=message,
        )

    def _preempted(self, report: Preempted) -> None:
        victim, preemptor = report.victim, report.preemptor
        cause = f"by {pod_name(preemptor, victim.namespace)} (priority {preemptor.priority})"
        if victim.group and victim.group == preemptor.group:
            cause = "with the rest of its gang"
        self._metrics.lost_cpu.inc(report.lost * victim.requests.amounts.get("cpu", 0) / 1000)
        self._metrics.reclaimed.inc(bool(report.grounds))
        self._metrics.lost_gpu.inc(report.lost * gpus(victim))
        log.info("preempted pod", pod=victim.key, node=victim.node_name, preemptor=preemptor.key)
        self._record(
            victim.reference,
            related=preemptor.reference if preemptor.namespace == victim.namespace else None,
            controller=preemptor.spec.scheduler_name,
            type="Normal",
            reason="Preempted",
            action="Preempting",
            note=f"Preempted {cause} on node "
            f"{victim.node_name}. This pod has priority {victim.priority} and ran for "
            f"{_duration(report.ran_for)}. {report.cause or report.grounds}".rstrip(),
        )
