"""`tenure run`."""

from typing import Annotated, Literal

import typer
from typer import Option

from scheduler.cli.options import ConfigFile, Context, Kubeconfig, SchedulerName, ending_on


def _address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise typer.BadParameter(
            f"{text!r} is not HOST:PORT, such as 127.0.0.1:10251", param_hint="--listen"
        )
    return host.strip("[]"), int(port)


def run(
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    scheduler_name: SchedulerName = None,
    shadow: Annotated[
        bool,
        Option("--shadow", help="Write nothing: log what it would do, and judge others' Bindings."),
    ] = False,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")
    ] = "127.0.0.1:10251",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(case_sensitive=False)
    ] = "info",
    log_format: Annotated[
        Literal["auto", "json", "console"],
        Option(case_sensitive=False, help="auto is console on a terminal, and else JSON."),
    ] = "auto",
) -> None:
    """Schedule the pods that name this scheduler."""
    host, port = _address(listen)
    # Imported here so that --help need not wait for numpy and the network stack.
    import structlog
    import uvloop

    from scheduler.cli.releases import refuse_if_served
    from scheduler.config.errors import ConfigError
    from scheduler.config.load import load_config
    from scheduler.framework.points import PluginError
    from scheduler.kube.credentials import CredentialsError, find_credentials
    from scheduler.service.endpoints import ListenError
    from scheduler.service.logs import configure_logs
    from scheduler.service.service import Service

    configure_logs(log_level, log_format)
    with ending_on(ConfigError, CredentialsError, ListenError, PluginError):
        loaded = load_config(config, scheduler_name=scheduler_name)
        if loaded.refusal and not shadow:
            raise ConfigError(loaded.refusal)
        credentials = find_credentials(kubeconfig or loaded.kubeconfig, context)
        for note in loaded.notes:
            structlog.get_logger().info("a setting has no effect", note=note)

        async def serve() -> None:
            if not (shadow or loaded.locates_lease):
                await refuse_if_served(loaded, credentials)
            await Service(loaded, credentials, shadow=shadow).run(host, port)

        uvloop.run(serve())
