"""`make bench`: runs the schedulers in turn on each workload, and prints medians and ranges."""

import json
import os
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.progress import Progress

from tests.bench.report import table
from tests.bench.run import SCHEDULERS, run
from tests.bench.workloads import WORKLOADS
from tests.rig.binaries import VERSION

console = Console(highlight=False)


def measure(workload, schedulers, runs, scale, profile):
    figures = {scheduler: [] for scheduler in schedulers}
    # Drawing takes CPU from what is measured, so draw seldom.
    with Progress(console=console, transient=True, refresh_per_second=1) as progress:
        for number, scheduler in product(range(1, runs + 1), schedulers):
            title = f"{workload}, run {number} of {runs}, {scheduler}"
            task = progress.add_task(title)

            def report(stage, done, total, task=task, title=title):
                progress.update(task, description=f"{title}: {stage}", completed=done, total=total)

            profile_file = profile if scheduler == "tenure" else None
            result = run(WORKLOADS[workload], scheduler, scale, profile_file, report)
            figures[scheduler].append(asdict(result))
            progress.remove_task(task)
            console.print(f"{title}: {result.pods_per_second:.0f} pods/s", style="dim")
    return figures


def main(
    workloads: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(WORKLOADS)}; by default all.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="Runs of each scheduler.")] = 3,
    scale: Annotated[float, typer.Option(min=0.01, help="A factor on all counts.")] = 1,
    only: Annotated[
        Literal["tenure", "kube-scheduler"] | None, typer.Option(help="Leave the other out.")
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(help="Profile tenure's last run: .svg, .json (speedscope), or else stacks."),
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Save every figure.")] = None,
):
    """Measure tenure against kube-scheduler, each run on a fresh control plane."""
    if unknown := set(workloads or ()) - WORKLOADS.keys():
        raise typer.BadParameter(f"no workload {min(unknown)}; there are: {', '.join(WORKLOADS)}")
    results, cores = {}, len(os.sched_getaffinity(0))
    for name in workloads or WORKLOADS:
        results[name] = measure(name, [only] if only else SCHEDULERS, runs, scale, profile)
        console.print("", table(name if scale == 1 else f"{name} at scale {scale}", results[name]))
        if json_file:
            document = {"kubernetes": VERSION, "cores": cores, "scale": scale, "workloads": results}
            json_file.write_text(json.dumps(document, indent=2) + "\n")
    console.print(
        f"Kubernetes {VERSION}. Each scheduler shared {cores} cores with the API server and etcd; "
        "CPU per pod is the figure that carries over to other machines."
    )


if __name__ == "__main__":
    typer.run(main)
