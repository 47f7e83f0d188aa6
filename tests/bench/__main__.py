"""`make bench`: runs the schedulers in turn on each workload, and prints medians and ranges."""

import compileall
import json
import os
import sys
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from tests.bench import (
    device_preemption,
    gang,
    growth,
    large,
    library,
    noise,
    racks,
    size,
    teams,
    topology,
    trickle,
)
from tests.bench.batch import live, offline
from tests.bench.report import ROWS, table
from tests.bench.run import SCHEDULERS, run, saved
from tests.bench.workloads import BESIDE, WORKLOADS, traced
from tests.rig.binaries import VERSION
from tests.rig.schedulers import Tenure

console = Console(highlight=False)


@contextmanager
def backlog(workload, profile, scale, report):
    """Like each of the others, it gives by contender a function that measures once."""
    with saved([*workload.cluster, workload.backlog], scale, report) as etcd:
        yield {
            name: partial(run, workload, etcd, scale, name, profile=profile.get(name))
            for name in SCHEDULERS
            if name != "limit" or workload.only_binds
        }


@contextmanager
def with_and_without(plugin, workload, scale, report):
    with backlog(workload, {}, scale, report) as all_of_them:
        tenure = all_of_them["tenure"]
        yield {f"with {plugin}": tenure, "without": partial(tenure, disabled=[plugin])}


OTHERS = {
    "batch": live.contenders,
    "depth": offline.depth,
    "holders": offline.holders,
    "size": size.contenders,
    "trickle": trickle.contenders,
    "noise": noise.contenders,
    "growth": growth.contenders,
    "beside": partial(with_and_without, "GiveWay", BESIDE),
    "preempt-devices": device_preemption.contenders,
    "gang": gang.contenders,
    "racks": racks.racks,
    "quotas": partial(with_and_without, "ElasticQuota", teams.WORKLOAD),
    "teams": teams.contenders,
    "topology": topology.contenders,
    "waiting": racks.waiting,
    "large": large.contenders,
    "library": library.contenders,
}
NAMES = [*WORKLOADS, "trace", "packing", *OTHERS]


def measure(workload, contenders, runs, only):
    # Drawing takes CPU from what is measured, so draw seldom.
    with Progress(console=console, transient=True, refresh_per_second=1) as progress:
        task = progress.add_task(workload)

        def report(title, stage, done=0, total=None):
            progress.update(task, description=f"{title}: {stage}", completed=done, total=total or 1)

        with contenders(partial(report, workload)) as functions:
            figures = {name: [] for name in functions if name in only} or {x: [] for x in functions}
            for number, name in product(range(1, runs + 1), figures):
                title = f"{workload}, run {number} of {runs}, {name}"
                figures[name].append(asdict(functions[name](partial(report, title))))
                field, value = next(iter(figures[name][-1].items()))
                label, form = ROWS[field]
                console.print(f"{title}: {label} {value:{form}}", style="dim")
    return figures


def main(
    workloads: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(NAMES)}; by default all.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="Runs of each scheduler.")] = 3,
    scale: Annotated[float, typer.Option(min=0.01, help="A factor on all counts.")] = 1,
    only: Annotated[
        list[str] | None, typer.Option(help=f"Leave the others out: {', '.join(SCHEDULERS)}.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="The GPU trace's folder; see docs/performance.md.")
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(help="Profile tenure's last run: .svg, .json (speedscope), or else stacks."),
    ] = None,
    release: Annotated[
        Path | None, typer.Option(help="Another installation's `tenure`, to run as `release`.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Save every figure.")] = None,
):
    """Measure tenure, each run on a fresh control plane. docs/performance.md has the method."""
    if unknown := set(workloads or ()) - set(NAMES):
        raise typer.BadParameter(f"no workload {min(unknown)}; there are: {', '.join(NAMES)}")
    if {"trace", "packing"} & set(workloads or ()) and not trace:
        raise typer.BadParameter("the workloads trace and packing need --trace")
    if release:
        SCHEDULERS["release"] = partial(Tenure, program=release)
    backlogs = WORKLOADS | ({"trace": traced(trace)} if trace else {})
    known = {x: partial(backlog, backlogs[x], {"tenure": profile}) for x in backlogs} | OTHERS
    if trace:
        known["packing"] = partial(with_and_without, "Fragmentation", backlogs["trace"])
    # As an installation does. Otherwise a start may include compiling.
    compileall.compile_dir(Path(__file__).parents[2] / "scheduler", quiet=1)
    results, cores = {}, len(os.sched_getaffinity(0))
    for name in workloads or known:
        results[name] = measure(name, partial(known[name], scale), runs, only or ())
        console.print("", table(name if scale == 1 else f"{name} at scale {scale}", results[name]))
        if json_file:
            document = {"kubernetes": VERSION, "python": sys.version, "cores": cores}
            document |= {"scale": scale, "workloads": results}
            json_file.write_text(json.dumps(document, indent=2) + "\n")
    if results.keys() <= {
        "depth",
        "holders",
        "library",
        "growth",
        "preempt-devices",
        "racks",
        "teams",
        "topology",
        "waiting",
    }:
        return
    console.print(
        f"Kubernetes {VERSION}. Each scheduler shared {cores} cores with the API server and etcd; "
        "CPU per pod is the figure that carries over to other machines."
    )


if __name__ == "__main__":
    typer.run(main)
