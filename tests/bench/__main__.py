"""`make bench`: runs the schedulers in turn on each workload, and prints medians and ranges."""

import json
import os
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.progress import Progress

from tests.bench import gang, library
from tests.bench.report import ROWS, table
from tests.bench.run import SCHEDULERS, run
from tests.bench.workloads import BESIDE, WORKLOADS
from tests.rig.binaries import VERSION

NAMES = [*WORKLOADS, "gang", "beside", "library"]

console = Console(highlight=False)


def contenders(workload, only, scale, profile):
    """What is compared: by name, a function that measures once."""
    if workload == "library":
        return {"tenure": partial(library.run, scale)}
    if workload == "beside":
        alone = partial(run, BESIDE, "tenure", scale, None)
        return {"giving way": alone, "not giving way": partial(alone, disabled=["GiveWay"])}
    if workload == "gang":
        return {name: partial(gang.run, name, scale) for name in gang.BACKLOGS}
    return {
        name: partial(run, WORKLOADS[workload], name, scale, profile if name == "tenure" else None)
        for name in ([only] if only else SCHEDULERS)
    }


def measure(workload, contenders, runs):
    figures = {name: [] for name in contenders}
    # Drawing takes CPU from what is measured, so draw seldom.
    with Progress(console=console, transient=True, refresh_per_second=1) as progress:
        for number, name in product(range(1, runs + 1), contenders):
            title = f"{workload}, run {number} of {runs}, {name}"
            task = progress.add_task(title)

            def report(stage, done, total, task=task, title=title):
                progress.update(task, description=f"{title}: {stage}", completed=done, total=total)

            result = asdict(contenders[name](report))
            figures[name].append(result)
            progress.remove_task(task)
            field, value = next(iter(result.items()))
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
        Literal["tenure", "kube-scheduler"] | None, typer.Option(help="Leave the other out.")
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(help="Profile tenure's last run: .svg, .json (speedscope), or else stacks."),
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Save every figure.")] = None,
):
    """Measure tenure against kube-scheduler, each run on a fresh control plane.

    `gang` and `library` measure tenure against itself, and ignore --only and --profile.
    """
    if unknown := set(workloads or ()) - set(NAMES):
        raise typer.BadParameter(f"no workload {min(unknown)}; there are: {', '.join(NAMES)}")
    results, cores = {}, len(os.sched_getaffinity(0))
    for name in workloads or NAMES:
        results[name] = measure(name, contenders(name, only, scale, profile), runs)
        console.print("", table(name if scale == 1 else f"{name} at scale {scale}", results[name]))
        if json_file:
            document = {"kubernetes": VERSION, "cores": cores, "scale": scale, "workloads": results}
            json_file.write_text(json.dumps(document, indent=2) + "\n")
    if results.keys() == {"library"}:
        return
    console.print(
        f"Kubernetes {VERSION}. Each scheduler shared {cores} cores with the API server and etcd; "
        "CPU per pod is the figure that carries over to other machines."
    )


if __name__ == "__main__":
    typer.run(main)
