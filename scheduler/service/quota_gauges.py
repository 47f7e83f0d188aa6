"""Each quota's figures, as gauges."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from scheduler.plugins.quota.summary import summaries
from scheduler.plugins.quota.tracker import QuotaTracker

_AMOUNTS = {
    "min": "What a quota guarantees.",
    "max": "Its limit.",
    "used": "What its pods request, with those of the quotas below it.",
    "borrowed": "How much of that is above its guarantee.",
    "lent": "How much of its guarantee others use.",
}


def quota_gauges(tracker: QuotaTracker | None) -> Iterator[GaugeMetricFamily]:
    found = summaries(tracker) if tracker else []
    for field, text in _AMOUNTS.items():
        family = GaugeMetricFamily(f"tenure_quota_{field}", text, labels=["quota", "resource"])
        for each in found:
            for name, amount in getattr(each, field).items():
                family.add_metric([each.key, name], amount / (1000 if name == "cpu" else 1))
        yield family
    waiting = GaugeMetricFamily(
        "tenure_quota_waiting_jobs", "Its jobs that wait.", labels=["quota"]
    )
    for each in found:
        waiting.add_metric([each.key], each.waiting_jobs)
    yield waiting
    invalid = sum(bool(each.problems) for each in found)
    yield GaugeMetricFamily("tenure_invalid_quotas", "ElasticQuotas with a mistake.", invalid)
