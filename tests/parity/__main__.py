"""`make parity`: plays seed after seed, and prints the tally or the first case that differs."""

import multiprocessing
import os
from collections import Counter
from contextlib import ExitStack
from functools import cache
from itertools import count, islice
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from tests.parity.dice import has_claims
from tests.parity.judge import EXPECTED, DifferenceError
from tests.parity.sequence import DECISIONS, play
from tests.parity.store import control_plane

console = Console(stderr=True, highlight=False)
_until_exit = ExitStack()


@cache
def _plane():
    """One for each worker. The rig's guards remove it when the worker ends."""
    # With a worker on every core, Go's own parallelism and thrift only cost time.
    os.environ.update(GOMAXPROCS="1", GOGC="400")
    return _until_exit.enter_context(control_plane())


def _play(seed):
    return play(_plane(), seed)


def main(
    decisions: Annotated[int, typer.Option(min=1, help=f"Each seed makes {DECISIONS}.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    jobs: Annotated[int, typer.Option(min=1, help="Control planes side by side.")] = 2,
    claims: Annotated[bool, typer.Option(help="Only seeds with volumes or devices.")] = False,
):
    """Compare tenure's decisions with the real kube-scheduler's."""
    every = filter(has_claims, count(seed)) if claims else count(seed)
    seeds, tally = list(islice(every, -(-decisions // DECISIONS))), Counter()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        multiprocessing.Pool(jobs) as pool,
        Progress(*columns, console=console, refresh_per_second=1) as progress,
    ):
        task = progress.add_task("decisions", total=len(seeds) * DECISIONS)
        try:
            for played in pool.imap_unordered(_play, seeds):
                tally += played
                progress.advance(task, DECISIONS)
        except DifferenceError as case:
            progress.stop()
            print(case)
            raise typer.Exit(1) from None
    table = Table("", Column("decisions", justify="right"), title="No difference", box=None)
    for name in dict.fromkeys([*EXPECTED, *tally]):
        table.add_row(name, f"{tally[name]:,}")
    console.print(table)
    if missing := [name for name in EXPECTED if not tally[name]]:
        console.print(f"Too few decisions to mean much. There was none of: {', '.join(missing)}.")
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
