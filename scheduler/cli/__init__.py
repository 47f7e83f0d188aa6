"""The `tenure` command."""

import gc
import os
from importlib.metadata import version
from typing import Annotated

import typer

from scheduler.cli.avoid import avoid
from scheduler.cli.doctor import doctor
from scheduler.cli.explain import explain
from scheduler.cli.queue import queue
from scheduler.cli.quota import quota
from scheduler.cli.run import run
from scheduler.cli.simulate import simulate
from scheduler.cli.snapshot import snapshot

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command()(queue)
app.command()(quota)
app.command()(explain)
app.command()(simulate)
app.command()(snapshot)
app.command()(doctor)
app.command()(avoid)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tenure {version('tenure-scheduler')}")
        raise typer.Exit


@app.callback()
def _tenure(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A Kubernetes secondary scheduler that promises run time to batch and GPU work."""


def main(name: str = "tenure") -> None:
    # numpy would start a thread for each of the host's cores, and none would have any work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # By default the collector would go over the libraries again and again while they load.
    gc.set_threshold(20_000)
    app(prog_name=name)


def kubectl_plugin() -> None:
    main("kubectl tenure")
