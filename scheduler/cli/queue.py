"""`tenure queue`."""

import json
import shutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from scheduler.cli.options import Context, Kubeconfig, Namespace, Now, Output, clock, ending_on
from scheduler.cli.terminal import complain, show_json

if TYPE_CHECKING:
    from scheduler.objects.pod import Pod
    from scheduler.queue.jobs import QueueListing

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
# The lines of a screen that are not jobs.
_MARGIN = 5


def queue(
    namespace: Namespace = None,
    everywhere: Annotated[
        bool, Option("--all-namespaces", "-A", help="The jobs of every namespace.")
    ] = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Show it again as it changes.")] = False,
    source: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE", help="A snapshot, in place of the cluster."),
    ] = None,
    scheduler_name: Annotated[
        str | None, Option(metavar="NAME", help="Only the pods with this schedulerName.")
    ] = None,
    output: Output = "text",
    now: Now = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the waiting jobs in order, with why each waits and when it starts."""
    if watch and (source or now):
        raise typer.BadParameter("--watch follows a cluster, so it takes neither --from nor --now")
    time = clock(now)
    import asyncio

    from scheduler.kube.credentials import CredentialsError, find_credentials
    from scheduler.queue import sources
    from scheduler.queue.jobs import listing
    from scheduler.queue.table import lines
    from scheduler.service.logs import configure_logs

    errors: list[str] = []
    scope = None if everywhere else namespace or None
    with ending_on(CredentialsError, sources.UnreadableError):
        if source:
            pods = sources.from_files(source, errors)
        else:
            credentials = find_credentials(kubeconfig, context)
            scope = None if everywhere else scope or credentials.namespace
            if watch:
                configure_logs("error", "auto")
                screen = _Screen(lambda x: listing(x, clock(None), scope, scheduler_name), output)
                return asyncio.run(sources.follow(credentials, scope, screen.show))
            pods = asyncio.run(sources.from_cluster(credentials, scope))
    complain("error", errors)
    found = listing(pods, time, scope, scheduler_name)
    if output == "json":
        show_json(found)
    elif found.jobs or not errors:
        typer.echo("\n".join(lines(found)))
    raise typer.Exit(bool(errors))


class _Screen:
    """A terminal is drawn over. A pipe gets the whole queue each time that a job has changed."""

    def __init__(self, listing: Callable[[Collection["Pod"]], "QueueListing"], output: str) -> None:
        self._listing, self._output, self._problem = listing, output, ""
        self._shown: object = None

    def show(self, pods: Collection["Pod"], changed: bool, problem: str) -> None:
        import msgspec

        from scheduler.queue.table import lines

        if self._output == "text" and sys.stdout.isatty():
            found, size = self._listing(pods), shutil.get_terminal_size()
            text = [found.time, *lines(found, max(1, size.lines - _MARGIN))]
            typer.echo(_CLEAR_SCREEN + "\n".join(text))
            complain("warning", [problem] * bool(problem))
            return
        complain("warning", [problem] * (problem not in ("", self._problem)))
        self._problem = problem
        if not changed:
            return
        found = self._listing(pods)
        jobs = [msgspec.structs.replace(job, waited_seconds=0) for job in found.jobs]
        if jobs != self._shown:
            self._shown = jobs
            if self._output == "json":
                typer.echo(json.dumps(msgspec.to_builtins(found)))
            else:
                typer.echo("\n".join([found.time, *lines(found), ""]))
