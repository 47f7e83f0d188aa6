"""Measures how many GPUs each way to score puts to use, and writes the figures into docs/."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

from scheduler import Simulation
from tests.bench import philly
from tests.bench.page import DOCS, rewrite, table
from tests.bench.trace import GPU, filling

# Backfill is off throughout, so that the figures show packing alone.
_OFF = philly.without("Fragmentation", "Backfill")
_MOST = {"type": "MostAllocated", "resources": [{"name": x} for x in ("cpu", "memory", GPU)]}
PROFILES = {
    "kube-scheduler's defaults": _OFF,
    "MostAllocated": _OFF
    | {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": _MOST}}]},
    "tenure": philly.without("Backfill"),
}
# A pod that is dropped before this share of the GPUs has been asked for is dropped early.
EARLY = 0.95


def _gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0))


def fill(folder, pod_list, variant, seed):
    """The share of GPUs allocated, and how many 8-GPU pods were dropped early."""
    nodes, pods = filling(folder, pod_list, seed)
    simulation = Simulation(nodes, config=philly.HEADER | {"profiles": [PROFILES[variant]]})
    capacity = sum(int(each["status"]["allocatable"][GPU]) for each in nodes)
    asked = allocated = early = 0
    for pod in pods:
        asked += _gpus(pod)
        if simulation.schedule(pod).placed:
            allocated += _gpus(pod)
        else:
            simulation.remove_pod(pod["metadata"]["name"])
            early += _gpus(pod) == 8 and asked < EARLY * capacity
    return allocated / capacity, early


def busy(folder, days, variant, seed):
    every = philly.jobs(folder, seed, days)
    return philly.busy(philly.play(every, PROFILES[variant]), every, days)


def _shares(values):
    return f"{fmean(values):.1%} ({min(values):.1%} to {max(values):.1%})"


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.packing", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of the traces' files")
    parser.add_argument("--seeds", type=int, nargs="+", default=(1, 2, 3))
    parser.add_argument("--days", type=int, nargs=2, default=philly.REPORTED)
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page")
    args = parser.parse_args(argv)
    runs = (fill, "default"), (fill, "gpuspec33"), (busy, args.days)
    with ProcessPoolExecutor(2) as pool:
        futures = {
            (variant, place): [pool.submit(run, args.folder, x, variant, n) for n in args.seeds]
            for variant, (place, (run, x)) in product(PROFILES, enumerate(runs))
        }
    rows = []
    for variant in PROFILES:
        plain, models, slices = ([x.result() for x in futures[variant, n]] for n in range(3))
        (shares, early), (by_model, _) = (zip(*each, strict=True) for each in (plain, models))
        rows.append(
            (variant, _shares(shares), f"{fmean(early):.0f}", *map(_shares, (by_model, slices)))
        )
    columns = "score", "allocated", "8-GPU pods dropped early", "with GPU models", "Philly, busy"
    rewrite("packing", table(columns, rows), args.out)


if __name__ == "__main__":
    main()
