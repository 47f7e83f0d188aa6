"""Workloads made from Microsoft's Philly trace. docs/performance.md has the method and credit."""

import random
from typing import NamedTuple

from tests.bench.trace import rows_of
from tests.builders import member, node, pod, pod_group

DAY = 86400
NODES, GPUS, RACK = 64, 8, 16
# The four weeks that are reported. Defaults are tuned on those before.
REPORTED = (49, 77)
CREDIT = "Microsoft's Philly trace (Jeon et al., USENIX ATC 2019), CC BY 4.0"


class Job(NamedTuple):
    name: str
    team: str
    gpus: int
    arrival: int
    duration: int


def jobs(folder, seed, days=REPORTED):
    """Each arrives up to a minute late, by the seed."""
    dice, (first, last) = random.Random(seed), (each * DAY for each in days)
    return [
        Job(
            f"j{number}",
            row["team"],
            int(row["gpus"]),
            int(row["submit_s"]) - first + dice.randrange(60),
            int(row["duration_s"]),
        )
        for number, row in enumerate(rows_of(folder / "philly_jobs.csv"))
        if first <= int(row["submit_s"]) < last
    ]


def manifests(job):
    """One pod or, if no node is that large, a gang."""
    times = {"tenure/arrival": str(job.arrival), "tenure/duration": str(job.duration)}
    if job.gpus <= GPUS:
        return [pod(job.name, gpu=job.gpus, cpu=4 * job.gpus, annotations=times)]
    sizes = [min(GPUS, left) for left in range(job.gpus, 0, -GPUS)]
    members = (
        member(job.name, n, gpu=x, cpu=4 * x, annotations=times) for n, x in enumerate(sizes)
    )
    return [pod_group(job.name, len(sizes)), *members]


def workload(every, nodes=NODES):
    cluster = (
        node(f"n{n}", cpu=64, gpu=GPUS, labels={"rack": f"r{n // RACK}"}) for n in range(nodes)
    )
    return [*cluster, *(each for job in every for each in manifests(job))]
