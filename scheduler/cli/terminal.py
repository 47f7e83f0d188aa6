"""What commands print. Whatever a cluster or a file says stays text."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread
from typing import TYPE_CHECKING

import typer

from scheduler.config.errors import printable

if TYPE_CHECKING:
    from scheduler.simulation.render.sections import Section

_MOST_COMPLAINTS = 100
# One long name must not push a whole column aside.
_WIDEST = 120
_CLEAR = "\r\x1b[K"


def show(opening: Iterable[str], sections: Iterable["Section"]) -> None:
    """No line is wrapped, so that each can be found with grep."""
    lines = [printable(each) for each in opening]
    for title, sentences, columns, rows in sections:
        lines += ["", typer.style(printable(title), bold=True)]
        lines += [f"  {printable(each)}" for each in sentences]
        table = [[printable(cell) for cell in row] for row in (columns, *rows) if rows]
        widths = [min(_WIDEST, max(map(len, column))) for column in zip(*table, strict=True)]
        for i, row in enumerate(table):
            text = "  ".join(map(str.ljust, row, widths)).rstrip()
            lines.append(f"  {text if i else typer.style(text, dim=True)}")
    typer.echo("\n".join(lines))


def show_json(value: object) -> None:
    import json

    import msgspec

    # In ASCII, since some characters beyond it also act on a terminal.
    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def complain(label: str, lines: Sequence[str]) -> None:
    more = len(lines) - _MOST_COMPLAINTS
    # A line of progress may be showing.
    label = _CLEAR * sys.stderr.isatty() + label
    for each in [*lines[:_MOST_COMPLAINTS], *[f"and {more:,} more"] * (more > 0)]:
        typer.echo(f"{label}: {printable(each)}", err=True)


@contextmanager
def progress() -> Iterator[Callable[[str], object]]:
    """Shows the latest status on standard error: in place on a terminal, and else now and then."""
    status, done, started, live = ["starting"], Event(), time.monotonic(), sys.stderr.isatty()

    def tick() -> None:
        while not done.wait(0.5 if live else 5):
            text = f"{time.monotonic() - started:.0f}s: {status[0]}"
            typer.echo(_CLEAR * live + text, err=True, nl=not live)
        if live:
            typer.echo(_CLEAR, err=True, nl=False)

    ticker = Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield lambda text: status.__setitem__(0, text)
    finally:
        done.set()
        ticker.join()
