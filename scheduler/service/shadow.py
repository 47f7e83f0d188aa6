"""Turns a shadow's reports into log lines and a metric, and none into an Event."""

from collections.abc import Collection

import structlog
from prometheus_client import Counter

from scheduler.engine.dry_run import WouldDo
from scheduler.engine.judgement import Grade
from scheduler.engine.shadow import Judged
from scheduler.framework.reports import Report
from scheduler.service.metrics import Metrics
from scheduler.service.reporter import Reporter

log = structlog.get_logger()


class ShadowReporter(Reporter):
    def __init__(self, metrics: Metrics, profiles: Collection[str]) -> None:
        super().__init__(metrics, lambda *_, **__: None, "")
        self._bindings = Counter(
            "tenure_shadow_bindings_total",
            "Bindings that others made, by what tenure makes of the node.",
            ["profile", "grade"],
            registry=metrics.registry,
        )
        for profile in profiles:
            for grade in Grade:
                self._bindings.labels(profile, grade)

    def tell(self, report: Report, took: float) -> None:
        match report:
            case WouldDo(pod, node_name, message=""):
                log.info("would bind", pod=pod.key, node=node_name)
            case WouldDo(pod, "", message=message):
                log.info("would leave pending", pod=pod.key, message=message)
            case WouldDo(pod, node_name, victims):
                names = sorted(victim.key for victim in victims)
                log.info("would preempt", pod=pod.key, node=node_name, victims=names)
            case Judged():
                self._judged(report)
            case _:
                super().tell(report, took)

    def _judged(self, report: Judged) -> None:
        grade, reasons, compared = report.judgement
        self._bindings.labels(report.pod.spec.scheduler_name, grade).inc()
        about = {"pod": report.pod.key, "node": report.node_name}
        if grade is Grade.INFEASIBLE:
            log.warning("bound to an infeasible node", **about, reasons=reasons)
        elif grade is Grade.UNJUDGED:
            log.debug("bound unjudged", **about, reasons=reasons)
        elif grade is Grade.WORSE:
            chosen, best = compared
            log.info(
                "bound to a worse node",
                **about,
                score=sum(chosen.scores.values()),
                best_node=best.node_name,
                best_score=sum(best.scores.values()),
                differences={
                    plugin: [score, best.scores[plugin]]
                    for plugin, score in chosen.scores.items()
                    if score != best.scores[plugin]
                },
            )
