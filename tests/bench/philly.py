"""Job tables made from Microsoft's Philly trace. docs/performance.md has the method and credit."""

import csv
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from scheduler import replay
from scheduler.simulation.replay.record import utilization
from tests.bench.trace import GPU, rows_of
from tests.builders import node

HOUR, DAY = 3600, 86400
NODES, GPUS, RACK = 64, 8, 16
# The four weeks that are reported first. Defaults are tuned on those before.
REPORTED, TUNING = (49, 77), (21, 49)
CREDIT = "Microsoft's Philly trace (Jeon et al., USENIX ATC 2019), CC BY 4.0"
LIMITS = (900, HOUR, 4 * HOUR, 12 * HOUR, *(days * DAY for days in (1, 3, 7, 30, 90)))
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


class Job(NamedTuple):
    """A row of a job table."""

    name: str
    team: str
    gpus: int
    submit_s: int
    duration_s: int
    limit_s: int | None = None


def jobs(folder, seed, days=REPORTED):
    """With a seed, each arrives up to a minute late."""
    dice, (first, last) = random.Random(seed), (each * DAY for each in days)
    return [
        Job(
            f"j{number}",
            row["team"],
            int(row["gpus"]),
            int(row["submit_s"]) - first + (0 if seed is None else dice.randrange(60)),
            int(row["duration_s"]),
        )
        for number, row in enumerate(rows_of(folder / "philly_jobs.csv"))
        if first <= int(row["submit_s"]) < last
    ]


def limited(job):
    """With the next round limit, as a user might declare it."""
    return job._replace(limit_s=next(each for each in LIMITS if each >= job.duration_s))


def without(*plugins):
    return {"plugins": {"multiPoint": {"disabled": [{"name": name} for name in plugins]}}}


def play(every, profile, nodes=NODES, objects=()):
    cluster = (
        node(f"n{n}", cpu=64, gpu=GPUS, labels={"rack": f"r{n // RACK}"}) for n in range(nodes)
    )
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "jobs.csv")
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([(*Job._fields, "cpus"), *((*x, 4 * x.gpus) for x in every)])
        run = replay(table, *cluster, *objects, config=HEADER | {"profiles": [profile]})
    assert not run.pending, run.pending
    return run


def busy(run, every, days):
    """The share of GPUs in use over these days. The replay's clock starts with its first job."""
    begin = -min(job.submit_s for job in every)
    return utilization(run.attempts, run.nodes, begin + (days[1] - days[0]) * DAY, begin)[GPU]
