"""`tenure doctor`."""

import typer

from scheduler.cli.options import ConfigFile, Context, Kubeconfig, SchedulerName, ending_on
from scheduler.config.errors import ConfigError, printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "unknown": "yellow"}


def doctor(
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    scheduler_name: SchedulerName = None,
) -> None:
    """Check a cluster, and say how to mend what is wrong.

    It checks each installed tenure or, with --config or --scheduler-name, that one run with your
    credentials. It exits with 1 if a check finds a problem or cannot be made.
    """
    import asyncio

    from scheduler.config.load import load_config
    from scheduler.doctor.checks import Doctor
    from scheduler.doctor.findings import Severity
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import CredentialsError, find_credentials

    async def examine() -> bool:
        loaded = load_config(config, scheduler_name=scheduler_name)
        credentials = find_credentials(kubeconfig or loaded.kubeconfig, context)
        healthy = True
        async with Client(credentials) as client:
            reply = await client.request("GET", "/version")
            if not reply.ok:
                raise CredentialsError(f"cannot use {credentials.server}: {reply.message}")
            findings = Doctor(client, loaded if config or scheduler_name else None).examine()
            async for verdict, text, mend in findings:
                healthy &= verdict in (Severity.OK, Severity.WARNING)
                label = typer.style(f"{verdict.value:8}", fg=_COLOURS[verdict.value])
                typer.echo(f"{label} {printable(text)}")
                if mend:
                    typer.echo(f"{'':8} {printable(mend)}")
        return healthy

    with ending_on(ConfigError, CredentialsError):
        if not asyncio.run(examine()):
            raise typer.Exit(1)
