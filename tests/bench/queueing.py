"""Measures how long jobs wait with and without Backfill, and writes the figures into docs/."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scheduler.simulation.replay.record import SIZES, size_of
from tests.bench import philly
from tests.bench.page import DOCS, rewrite, table
from tests.bench.philly import DAY, GPUS, HOUR
from tests.bench.queueing_plot import LIMITS, NO_LIMITS, WITHOUT, row

STRETCHES = (philly.REPORTED, (0, 21), (77, 105))
VARIANTS = (WITHOUT, LIMITS, NO_LIMITS)
LOAD = 0.9
SMALL, LARGE = SIZES[1], SIZES[16]


class Figures(NamedTuple):
    busy: float
    # In hours, by size and by job.
    waits: dict[str, dict[str, float]]
    made: int
    kept: int


def cluster_for(folder, days):
    """The nodes that give the load, and how many jobs are too large for them."""
    every = philly.jobs(folder, None, days)
    work = sum(job.gpus * job.duration_s for job in every)
    nodes = max(1, round(work / (LOAD * GPUS * (days[1] - days[0]) * DAY)))
    return nodes, sum(job.gpus > nodes * GPUS for job in every)


def promises(run):
    """How many jobs were promised a start, and for how many every promised time held."""
    told = {}
    job_of = {pod: job.name for job in run.jobs for pod in job.pods}
    for each in run.attempts:
        for promise in each.promises:
            kept = not promise.slip and each.started is not None and each.started <= promise.by
            told[job_of[each.pod]] = told.get(job_of[each.pod], True) and kept
    return len(told), sum(told.values())


def measure(folder, nodes, case):
    days, variant, seed = case
    every = [job for job in philly.jobs(folder, seed, days) if job.gpus <= nodes[days] * GPUS]
    every = list(map(philly.limited, every)) if variant == LIMITS else every
    run = philly.play(every, philly.without("Backfill") if variant == WITHOUT else {}, nodes[days])
    waits = {}
    for job in sorted(run.jobs, key=lambda job: job.gpus):
        waits.setdefault(size_of(job), {})[job.name] = job.waited / HOUR
    return Figures(philly.busy(run, every, days), waits, *promises(run))


def _means(runs, size):
    return [fmean(run.waits[size].values()) for run in runs if size in run.waits]


def _hours(values):
    return f"{fmean(values):.1f} h ({min(values):.1f} to {max(values):.1f})" if values else "-"


def _outcome(runs):
    longest = [max(max(each.values()) for each in run.waits.values()) for run in runs]
    made, kept = sum(run.made for run in runs), sum(run.kept for run in runs)
    return (
        f"{fmean(run.busy for run in runs):.1%}",
        *map(_hours, (_means(runs, LARGE), longest, _means(runs, SMALL))),
        f"{kept:,} of {made:,}" if made else "none made",
    )


def _changes(runs, before, size):
    """Each job is compared with itself under the same seed."""
    if size not in runs[0].waits:
        return "-"
    pairs = zip(runs, before, strict=True)
    more = [x - old.waits[size][job] for new, old in pairs for job, x in new.waits[size].items()]
    signs = Counter((x > 1) - (x < -1) for x in more)
    return f"{fmean(more):+.1f} h; {signs[1] / len(more):.0%} / {signs[-1] / len(more):.0%}"


def _name(days):
    return f"{days[0]} to {days[1]}"


def tables(results, clusters):
    sizes = [each for least, each in SIZES.items() if least]
    stretches = [
        (_name(days), nodes, f"{sum(map(len, waits.values())):,}", len(waits.get(LARGE, ())), out)
        for days, (nodes, out) in clusters.items()
        for waits in [results[days, WITHOUT][0].waits]
    ]
    outcomes = [(_name(days), variant, *_outcome(x)) for (days, variant), x in results.items()]
    changes = [
        (_name(days), variant, *(_changes(runs, results[days, WITHOUT], x) for x in sizes))
        for (days, variant), runs in results.items()
        if variant != WITHOUT
    ]
    waits = "mean wait, 16+ GPUs", "longest wait", "mean wait, 1 GPU"
    parts = (
        table(("days", "tenure", "busy", *waits, "promises kept"), outcomes),
        "Who waits longer than without Backfill, by GPUs: the change in the mean wait, and the\n"
        "shares of jobs that wait over an hour longer / over an hour less.\n",
        table(("days", "tenure", *sizes), changes),
        table(("days", "nodes", "jobs", "of 16+ GPUs", "left out as too large"), stretches),
        f"Seeds: {len(next(iter(results.values())))}.\n",
    )
    return "\n".join(parts)


def plot(results, stretches):
    panels = {
        f"Mean wait of jobs of {name}, hours": {
            f"days {_name(days)}": {
                x: fmean(_means(results[days, x], size) or [0]) for x in VARIANTS
            }
            for days in stretches
        }
        for size, name in ((LARGE, "16 GPUs and more"), (SMALL, "1 GPU"))
    }
    return row("Weeks of the Philly trace", panels, 0)


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.queueing", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of philly_jobs.csv")
    parser.add_argument("--seeds", type=int, nargs="+", default=(1, 2, 3))
    parser.add_argument("--days", type=int, nargs=2, action="append", help="may be repeated")
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page and its plot")
    args = parser.parse_args(argv)
    if not (args.folder / "philly_jobs.csv").is_file():
        parser.error(f"{args.folder} has no philly_jobs.csv; see docs/performance.md")
    stretches = list(map(tuple, args.days or STRETCHES))
    if args.out == DOCS and any(
        a < philly.TUNING[1] and b > philly.TUNING[0] for a, b in stretches
    ):
        parser.error(f"days {_name(philly.TUNING)} are for tuning and are not reported; give --out")
    clusters = {days: cluster_for(args.folder, days) for days in stretches}
    nodes = {days: count for days, (count, _) in clusters.items()}
    cases, results = list(product(stretches, VARIANTS, args.seeds)), {}
    started = time.monotonic()
    with ProcessPoolExecutor(2) as pool:
        measured = pool.map(partial(measure, args.folder, nodes), cases)
        for case, figures in zip(cases, measured, strict=True):
            results.setdefault(case[:2], []).append(figures)
            print(
                f"{time.monotonic() - started:.0f}s:", *case, *_outcome([figures]), file=sys.stderr
            )
    rewrite("queueing", tables(results, clusters), args.out)
    rewrite("queueing", plot(results, stretches), args.out, "queueing.svg")


if __name__ == "__main__":
    main()
