"""Quotas as a table."""

from collections.abc import Iterator, Sequence

from scheduler.objects.quantity import format_amount
from scheduler.plugins.quota.summary import QuotaSummary
from scheduler.simulation.render.sections import Section

_COLUMNS = "quota", "resource", "min", "max", "used", "borrowed", "lent", "waiting jobs"


def quota_section(quotas: Sequence[QuotaSummary]) -> Section:
    return Section("Quotas", (), _COLUMNS, [row for each in quotas for row in _rows(each)])


def _rows(quota: QuotaSummary) -> Iterator[tuple[str, ...]]:
    under = f", under {quota.parent}" * bool(quota.parent)
    title = quota.key + under + f", on {quota.node_selector}" * bool(quota.node_selector)
    for place, name in enumerate(quota.used or ["-"]):
        figures = quota.min, quota.max, quota.used, quota.borrowed, quota.lent
        amounts = (format_amount(name, x[name]) if name in x else "-" for x in figures)
        yield title * (not place), name, *amounts, f"{quota.waiting_jobs:,}" * (not place)
