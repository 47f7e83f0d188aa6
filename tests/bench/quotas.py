"""Replays the Philly trace's teams with and without quotas, and writes the figures into docs/."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tests.bench import philly
from tests.bench.page import DOCS, rewrite, table
from tests.bench.philly import DAY, GPUS, HOUR, NODES
from tests.bench.trace import GPU
from tests.builders import priority_class, quota

TOLERATION = 1800
STATIC, NONE, QUOTAS = VARIANTS = "static shares", "no quotas", "quotas"


class Figures(NamedTuple):
    useful: float
    delay: float
    lost: float
    evictions: int
    most_evictions: int
    # Of the jobs that are within their quota: those below a node, and the whole-node ones.
    small: list[float]
    whole: list[float]


def shares(every):
    """Each team's part of the GPUs, by its part of the GPU time. They sum to the cluster."""
    work = Counter()
    for job in every:
        work[job.team] += job.gpus * job.duration_s
    exact = {team: NODES * GPUS * each / work.total() for team, each in work.items()}
    found = {team: int(each) for team, each in exact.items()}
    for team in sorted(exact, key=lambda x: found[x] - exact[x])[
        : NODES * GPUS - sum(found.values())
    ]:
        found[team] += 1
    return found


def within_quota(every, ends, least):
    """The jobs that, on arrival, fit in their team's min with all its unfinished jobs."""
    events = [(job.submit_s, 1, job) for job in every] + [
        (ends[job.name], -1, job) for job in every
    ]
    used = Counter()
    for _, sign, job in sorted(events):
        used[job.team] += sign * job.gpus
        if sign > 0 and used[job.team] <= least[job.team]:
            yield job


def measure(folder, days, case):
    variant, seed = case
    every = [job._replace(team=f"t{job.team}".lower()) for job in philly.jobs(folder, seed, days)]
    least, largest = shares(every), defaultdict(int)
    for job in every:
        largest[job.team] = max(largest[job.team], job.gpus)
    # A static share that is below a team's largest job is raised to that, or it would never run.
    most = {x: max(least[x], largest[x]) if variant == STATIC else None for x in least}
    objects = [quota(team, least[team], most[team]) for team in least if variant != NONE]
    objects.append(priority_class("batch", 0, minimum=1000, seconds=TOLERATION))
    run = philly.play(every, {}, objects=objects)

    begin, attempts = min(job.submit_s for job in every), defaultdict(list)
    for each in run.attempts:
        attempts[each.pod] += [each] * (each.started is not None)
    first_pods = {job.name: attempts[job.pods[0]] for job in run.jobs}
    ends = {name: begin + each[-1].ended for name, each in first_pods.items()}
    last, lost, useful = (days[1] - days[0]) * DAY - begin, 0, 0
    for *evicted, final in attempts.values():
        lost += sum((x.ended - x.started) * x.requests[GPU] for x in evicted)
        useful += max(0, min(final.ended, last) - final.started) * final.requests[GPU]
    waits = {
        job: begin + first_pods[job.name][0].started - job.submit_s
        for job in within_quota(every, ends, least)
    }
    return Figures(
        useful / (NODES * GPUS * (days[1] - days[0]) * DAY),
        fmean(ends[job.name] - job.submit_s - job.duration_s for job in every) / HOUR,
        lost / HOUR,
        sum(len(each) - 1 for each in first_pods.values()),
        max(len(each) - 1 for each in first_pods.values()),
        [wait for job, wait in waits.items() if job.gpus < GPUS],
        [wait for job, wait in waits.items() if job.gpus >= GPUS],
    )


def _waits(waits):
    minutes, in_time = np.array(waits) / 60, fmean(x <= TOLERATION + 60 for x in waits)
    return f"{minutes.mean():,.1f} / {np.percentile(minutes, 99):,.0f} min; {in_time:.1%}"


def _row(runs):
    lost = [run.lost for run in runs]
    small, whole = [x for run in runs for x in run.small], [x for run in runs for x in run.whole]
    return (
        f"{fmean(run.useful for run in runs):.1%}",
        f"{fmean(run.delay for run in runs):.1f} h",
        _waits(small + whole),
        _waits(whole),
        f"{fmean(lost):,.0f} ({min(lost):,.0f} to {max(lost):,.0f})",
        f"{fmean(run.evictions for run in runs):,.0f} / {max(run.most_evictions for run in runs)}",
    )


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.quotas", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of philly_jobs.csv")
    parser.add_argument("--seeds", type=int, nargs="+", default=(1, 2, 3))
    parser.add_argument("--days", type=int, nargs=2, default=philly.REPORTED)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page")
    args = parser.parse_args(argv)
    if not (args.folder / "philly_jobs.csv").is_file():
        parser.error(f"{args.folder} has no philly_jobs.csv; see docs/performance.md")
    if args.out == DOCS and tuple(args.days) != philly.REPORTED:
        parser.error("other days are for tuning and are not reported; give --out")
    cases, results = list(product(args.variants, args.seeds)), defaultdict(list)
    with ProcessPoolExecutor(2) as pool:
        measured = pool.map(partial(measure, args.folder, args.days), cases)
        for case, figures in zip(cases, measured, strict=True):
            results[case[0]].append(figures)
            print(*case, *_row([figures]), sep=" | ", file=sys.stderr)
    head = "", "useful", "mean delay", "within quota", "of those, 8+ GPUs", "GPU-hours lost"
    rows = [(variant, *_row(runs)) for variant, runs in results.items()]
    rewrite("quotas", table((*head, "evictions / of one job"), rows), args.out)


if __name__ == "__main__":
    main()
