"""The options that several commands take, and how a command ends on bad input."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from scheduler.config.errors import ConfigError, printable

ConfigFile = Annotated[
    Path | None, Option(metavar="FILE", help="A KubeSchedulerConfiguration, YAML or JSON.")
]
Kubeconfig = Annotated[
    Path | None, Option(metavar="FILE", help="The kubeconfig to use, before any other.")
]
Context = Annotated[str | None, Option(metavar="NAME", help="The kubeconfig's context.")]
Namespace = Annotated[
    str | None, Option("--namespace", "-n", metavar="NAME", help="If not the context's.")
]
SchedulerName = Annotated[
    str | None, Option(metavar="NAME", help="The schedulerName to serve, if not tenure.")
]
Output = Annotated[Literal["text", "json"], Option("--output", "-o")]
Now = Annotated[
    str | None, Option(metavar="TIME", help="The clock, such as 2030-01-31T12:00:00Z, if not now.")
]


def clock(now: str | None) -> int:
    if now is None:
        return int(time.time())
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(now)
        if 1970 < given.year < 5000:
            return int(given.replace(tzinfo=given.tzinfo or UTC).timestamp())
    raise typer.BadParameter(f"{now!r} is not a time like 2030-01-31T12:00:00Z", param_hint="--now")


@contextmanager
def ending_on(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        for each in error.lines if isinstance(error, ConfigError) else [str(error)]:
            typer.echo(f"tenure: {printable(each)}", err=True)
        raise typer.Exit(1) from error
