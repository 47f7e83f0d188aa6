"""Replays side by side in words and tables, for a terminal and for a page alike."""

from collections.abc import Callable, Iterator, Sequence

from scheduler.simulation.load.gaps import caveats, gap_sections
from scheduler.simulation.render.sections import Section, counted
from scheduler.simulation.replay.record import JobWaits, Replay, WaitTimes
from scheduler.simulation.replay.timing import span

_TIMES = ("mean", "median", "90%", "99%", "longest")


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
            "In use",
            (),
            ("resource", "run", "first to last arrival", "start to end"),
            list(_in_use(runs)),
        ),
        Section(
            "Waits",
            (),
            ("priority", "run", "pods", *_TIMES),
            [(str(x.priority), name, f"{x.pods:,}", *_times(x)) for x, name in waits],
        ),
        _job_waits("Waits by job size", "GPUs", runs, lambda run: run.waits_by_size, "0"),
        _job_waits("Waits by team", "team", runs, lambda run: run.waits_by_team, "default"),
        Section(
            "Pending",
            (),
            ("run", "pod", "why"),
            [(run.name, *each) for run in runs for each in run.pending.items()],
        ),
    )
    return [each for each in every if each.rows]


def _in_use(runs: Sequence[Replay]) -> Iterator[tuple[str, ...]]:
    for name in dict.fromkeys(x for run in runs for x, share in run.utilization.items() if share):
        for run in runs:
            shares = run.utilization_during_arrivals.get(name), run.utilization.get(name)
            yield name, run.name, *("-" if x is None else f"{x:.1%}" for x in shares)


def _times(waits: WaitTimes | JobWaits) -> Iterator[str]:
    return map(span, (waits.mean, waits.median, waits.p90, waits.p99, waits.longest))


def _job_waits(
    title: str,
    column: str,
    runs: Sequence[Replay],
    of: Callable[[Replay], list[JobWaits]],
    usual: str,
) -> Section:
    """It has no rows if all jobs are in the `usual` group."""
    groups: dict[str, list[tuple[str, ...]]] = {}
    for run in runs:
        for x in of(run):
            groups.setdefault(x.name, []).append((x.name, run.name, f"{x.jobs:,}", *_times(x)))
    rows = [] if list(groups) == [usual] else [row for each in groups.values() for row in each]
    return Section(title, (), (column, "run", "jobs", *_TIMES), rows)


def _outcome(runs: Sequence[Replay]) -> Iterator[tuple[str, ...]]:
    yield "ends after", *(span(run.duration) for run in runs)
    yield "pods finished", *(f"{run.finished:,}" for run in runs)
    if any(run.expired for run in runs):
        yield "ended at a deadline", *(f"{run.expired:,}" for run in runs)
    yield "left Pending", *(f"{len(run.pending):,}" for run in runs)
    yield "evictions", *(f"{run.evictions:,}" for run in runs)
    yield "CPU hours lost", *(f"{run.lost_cpu_hours:,.1f}" for run in runs)
    yield "GPU hours lost", *(f"{run.lost_gpu_hours:,.1f}" for run in runs)
    yield "promises made", *(f"{run.promised:,}" for run in runs)
    yield "slips", *(f"{sum(run.slips.values()):,}" for run in runs)
    for cause in sorted({cause for run in runs for cause in run.slips}):
        yield f"slips: {cause}", *(f"{run.slips.get(cause, 0):,}" for run in runs)
