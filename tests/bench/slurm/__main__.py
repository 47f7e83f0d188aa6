"""Plays pieces of the Philly trace on Slurm and on tenure, and writes the figures into docs/.

Slurm listens on loopback without authentication. While it runs, any user of this machine can run
commands as you.
"""

import argparse
import hashlib
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from threading import Event

from tests.bench import philly
from tests.bench.page import DOCS, rewrite, table
from tests.bench.queueing_plot import LIMITS, SLURM, WITHOUT, row
from tests.bench.slurm import cluster
from tests.bench.slurm.packages import unpacked
from tests.bench.slurm.pieces import JOBS, NODES, pieces

# In seconds of the fast clock, as a mean over the jobs. Beyond this the machine was too busy.
MOST_OVERRUN = 60
PEERS = (SLURM, LIMITS, WITHOUT)


def _file(cache, jobs):
    digest = hashlib.sha256(json.dumps([jobs, cluster.SETTINGS, cluster.SPEED]).encode())
    return cache / f"{jobs[0].name}-{digest.hexdigest()[:12]}.json"


def _overrun(jobs, times):
    return fmean(times[x.name][2] - times[x.name][1] - x.duration_s for x in jobs)


def _record(usr, cache, jobs, stop):
    times = cluster.play(usr, jobs, stop)
    overrun = _overrun(jobs, times)
    print(f"Slurm has played {jobs[0].name}, adding {overrun:.0f} s to a job.", file=sys.stderr)
    if overrun <= MOST_OVERRUN:
        _file(cache, jobs).write_text(json.dumps(times))


def recorded(cache, every, at_once):
    """Slurm's times for each piece. It plays those that the cache lacks."""
    if lacking := [jobs for jobs in every if not _file(cache, jobs).exists()]:
        print(__doc__.partition("\n\n")[2], file=sys.stderr)
        usr, stop = unpacked(cache), Event()
        with ThreadPoolExecutor(at_once) as pool:
            try:
                list(pool.map(lambda jobs: _record(usr, cache, jobs, stop), lacking))
            finally:
                stop.set()
    if not all(_file(cache, jobs).exists() for jobs in every):
        sys.exit("Slurm could not keep up with its clock. Run this again with a lower --at-once.")
    return [json.loads(_file(cache, jobs).read_text()) for jobs in every]


def waits(jobs, times):
    """By peer, each job's GPUs and minutes of waiting.

    tenure gets the times that Slurm recorded, since sbatch lags and the fast clock lengthens jobs.
    """
    found = {SLURM: [(x.gpus, (times[x.name][1] - times[x.name][0]) / 60) for x in jobs]}
    same = [
        job._replace(submit_s=submit, duration_s=end - start)
        for job in jobs
        for submit, start, end in [times[job.name]]
    ]
    for peer, profile in ((LIMITS, {}), (WITHOUT, philly.without("Backfill"))):
        found[peer] = [(x.gpus, x.waited / 60) for x in philly.play(same, profile, NODES).jobs]
    return found


def _means(piece, least):
    return {x: fmean([wait for gpus, wait in piece[x] if gpus >= least] or [0]) for x in PEERS}


def publish(results, overrun, out):
    every = {peer: [x for _, piece in results for x in piece[peer]] for peer in PEERS}
    named = [*((f"#{n}, day {day}", x) for n, (day, x) in enumerate(results, 1)), ("all", every)]
    rows = [
        (
            name,
            f"{len(piece[SLURM]):,} / {sum(gpus >= 16 for gpus, _ in piece[SLURM])}",
            *(f"{_means(piece, 0)[x]:,.1f} / {_means(piece, 16)[x]:,.0f}" for x in PEERS),
        )
        for name, piece in named
    ]
    text = table(("piece", "jobs", "Slurm", "tenure", "tenure without Backfill"), rows)
    rewrite("slurm", f"{text}\nThe fast clock added {overrun:.0f} s to the mean job.\n", out)
    panels = {
        f"Mean wait of {who}, {unit}": {
            name.partition(",")[0]: {peer: x / minutes for peer, x in _means(piece, least).items()}
            for name, piece in named
        }
        for who, least, unit, minutes in (
            ("jobs of 16 GPUs and more", 16, "hours", 60),
            ("all jobs", 0, "minutes", 1),
        )
    }
    rewrite("slurm", row("Pieces of it, beside the real Slurm", panels, 245), out, "queueing.svg")


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.slurm", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of philly_jobs.csv")
    parser.add_argument("--pieces", type=int, default=6)
    parser.add_argument("--jobs", type=int, default=JOBS, help="play only so many of each piece")
    parser.add_argument("--at-once", type=int, default=3, help="pieces that Slurm plays together")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/tenure/slurm")
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page and its plot")
    args = parser.parse_args(argv)
    if not (args.folder / "philly_jobs.csv").is_file():
        parser.error(f"{args.folder} has no philly_jobs.csv; see docs/performance.md")
    if not (chosen := pieces(args.folder, args.pieces)):
        parser.error("no piece of this trace meets the rule in docs/performance.md")
    days, every = [day for day, _ in chosen], [jobs[: args.jobs] for _, jobs in chosen]
    times = recorded(args.cache.absolute(), every, args.at_once)
    results = list(zip(days, map(waits, every, times), strict=True))
    publish(results, fmean(map(_overrun, every, times)), args.out)


if __name__ == "__main__":
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
