"""Findings in words and tables."""

from collections.abc import Iterator

from scheduler.objects.quantity import format_amount
from scheduler.simulation.capacity.findings import Drain, Findings, ScaleDown, ScaleUp, Usage
from scheduler.simulation.load.gaps import caveats, gap_sections
from scheduler.simulation.render.quota_text import quota_section
from scheduler.simulation.render.sections import Section, counted


def headline(findings: Findings) -> str:
    placed = sum(pod.node is not None for pod in findings.pods)
    counts = (
        f"{counted(placed, 'pod')} placed, {len(findings.evictions):,} evicted, "
        f"{len(findings.pods) - placed:,} left Pending."
    )
    return " ".join((counts, *caveats(findings)))


def sections(findings: Findings) -> list[Section]:
    """Those with something to show."""
    return [each for each in _sections(findings) if each.sentences or each.rows]


def _sections(findings: Findings) -> Iterator[Section]:
    yield from gap_sections(findings)
    yield from map(_drain, findings.drains)
    if findings.scale_up:
        yield _scale_up(findings.scale_up)
    if findings.scale_down:
        yield from _scale_down(findings.scale_down)
    moved = any(pod.source for pod in findings.pods)
    yield Section(
        "Placed",
        columns=("pod", *["from"] * moved, "node"),
        rows=[
            (f"{pod.namespace}/{pod.name}", *[pod.source or ""] * moved, pod.node)
            for pod in findings.pods
            if pod.node
        ],
    )
    yield Section(
        "Evicted",
        columns=("pod", "node", "for"),
        rows=[(f"{x.namespace}/{x.name}", x.node, x.preemptor) for x in findings.evictions],
    )
    yield Section(
        "Pending",
        columns=("pod", "why"),
        rows=[(f"{x.namespace}/{x.name}", x.message) for x in findings.pods if not x.node],
    )
    yield Section(
        "Utilization",
        columns=("resource", "before", "after"),
        rows=[
            (each.resource, _usage(each.resource, each.before), _usage(each.resource, each.after))
            for each in findings.utilization
        ],
    )
    yield Section(
        "GPUs",
        columns=("resource", "when", "idle", "stranded", "whole free nodes"),
        rows=[
            (each.resource, when, f"{x.idle:,}", f"{x.stranded:,.1f}", f"{x.free_nodes:,}")
            for each in findings.gpus
            for when, x in (("before", each.before), ("after", each.after))
        ],
    )
    yield quota_section(findings.quotas)
    yield Section(
        "Skipped",
        columns=("kind", "objects"),
        rows=[(kind, f"{number:,}") for kind, number in findings.skipped.items()],
    )


def _usage(resource: str, usage: Usage) -> str:
    share = f"{usage.requested / usage.allocatable:.0%}" if usage.allocatable else "-"
    amounts = (format_amount(resource, each) for each in (usage.requested, usage.allocatable))
    return f"{share} ({' of '.join(amounts)})"


def _drain(drain: Drain) -> Section:
    answer = "All its pods fit elsewhere."
    if drain.stranded:
        answer = f"No room elsewhere for {counted(len(drain.stranded), 'pod')}: see Pending."
    objections = drain.objections or ["No PodDisruptionBudget or toleration in the input objects."]
    return Section(f"Drain {drain.node}", (answer, *objections, *drain.notes))


def _scale_up(scale_up: ScaleUp) -> Section:
    number = counted(scale_up.node_count, "node") if scale_up.node_count else "no node"
    sentences = [f"Add {number} like {scale_up.template}."]
    if scale_up.daemon_sets and scale_up.node_count:
        sentences.append(f"Each also runs a pod of {', '.join(scale_up.daemon_sets)}.")
    if scale_up.unhelped:
        sentences.append(f"No such node would help {counted(len(scale_up.unhelped), 'pod')}.")
    rows = [(f"{x.namespace}/{x.name}", ", ".join(x.reasons)) for x in scale_up.unhelped]
    return Section("Scale up", sentences + scale_up.notes, ("pod", "on a new node"), rows)


def _scale_down(scale_down: ScaleDown) -> Iterator[Section]:
    number = len(scale_down.nodes)
    answer = f"{counted(number, 'node')} can be emptied{' together' * (number > 1)}."
    yield Section(
        "Scale down",
        (answer if number else "No node can be emptied.", *scale_down.notes),
        ("node",),
        [(name,) for name in scale_down.nodes],
    )
    yield Section(
        "Moved",
        columns=("pod", "from", "node"),
        rows=[(f"{x.namespace}/{x.name}", x.source, x.node) for x in scale_down.moves],
    )
    yield Section(
        "Kept", columns=("node", "why"), rows=[(x.name, x.reason) for x in scale_down.kept]
    )
