"""Replays side by side in words and tables, for a terminal and for a page alike."""

from collections.abc import Iterator, Sequence

from scheduler.simulation.load.gaps import caveats, gap_sections
from scheduler.simulation.render.sections import Section, counted
from scheduler.simulation.replay.record import Replay
from scheduler.simulation.replay.timing import span


def headline(runs: Sequence[Replay]) -> str:
    pods = max(len({each.pod for each in run.attempts}) for run in runs)
    nodes = max(len(run.nodes) for run in runs)
    ways = f", in {len(runs)} ways" * (len(runs) > 1)
    counts = f"{counted(pods, 'pod')} replayed on {counted(nodes, 'node')}{ways}."
    return " ".join((counts, *caveats(*runs)))


def sections(runs: Sequence[Replay]) -> list[Section]:
    """Those with something to show."""
    waits = sorted(((x, run.name) for run in runs for x in run.waits), key=lambda x: -x[0].priority)
    every = (
        *gap_sections(*runs),
        Section("Outcome", (), ("", *(run.name for run in runs)), list(_outcome(runs))),
        Section(
            "Waits",
            (),
            ("priority", "run", "pods", "mean", "median", "90%", "99%", "longest"),
            [
                (
                    *(str(x.priority), name, f"{x.pods:,}"),
                    *map(span, (x.mean, x.median, x.p90, x.p99, x.longest)),
                )
                for x, name in waits
            ],
        ),
        Section(
            "Pending",
            (),
            ("run", "pod", "why"),
            [(run.name, *each) for run in runs for each in run.pending.items()],
        ),
    )
    return [each for each in every if each.rows]


def _outcome(runs: Sequence[Replay]) -> Iterator[tuple[str, ...]]:
    yield "ends after", *(span(run.duration) for run in runs)
    yield "pods finished", *(f"{run.finished:,}" for run in runs)
    yield "left Pending", *(f"{len(run.pending):,}" for run in runs)
    yield "evictions", *(f"{run.evictions:,}" for run in runs)
    yield "CPU hours lost", *(f"{run.lost_cpu_hours:,.1f}" for run in runs)
    yield "GPU hours lost", *(f"{run.lost_gpu_hours:,.1f}" for run in runs)
    for name in dict.fromkeys(name for run in runs for name in run.utilization):
        yield f"{name} in use", *(f"{run.utilization.get(name, 0):.1%}" for run in runs)
    yield "promises made", *(f"{run.promised:,}" for run in runs)
    yield "slips", *(f"{sum(run.slips.values()):,}" for run in runs)
    for cause in sorted({cause for run in runs for cause in run.slips}):
        yield f"slips: {cause}", *(f"{run.slips.get(cause, 0):,}" for run in runs)
