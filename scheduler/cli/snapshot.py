"""`tenure snapshot`."""

import sys
from contextlib import suppress
from typing import Annotated, Literal

import typer
from typer import Option

from scheduler.cli.options import Context, Kubeconfig, ending_on
from scheduler.cli.terminal import complain, progress


def snapshot(
    output: Annotated[Literal["json", "yaml"], Option("--output", "-o")] = "json",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print what scheduling needs of a cluster, as a List that simulate reads."""
    from scheduler.manifests.snapshot import as_json, as_yaml
    from scheduler.simulation.load.live import read_cluster

    with ending_on(OSError), progress() as tell:
        tell("listing the cluster")
        found, errors = read_cluster(kubeconfig, context), list[str]()
    complain("warning", found.warnings)
    write = as_json if output == "json" else as_yaml
    with ending_on(OSError):
        try:
            sys.stdout.buffer.writelines(write(found.items, errors))
            sys.stdout.buffer.flush()
        except OSError as error:
            # Or Python would try the rest again as it exits, and complain.
            with suppress(OSError):
                sys.stdout.close()
            # A reader such as head has had enough.
            if not isinstance(error, BrokenPipeError):
                raise
    complain("error", errors)
    if errors:
        raise typer.Exit(1)
