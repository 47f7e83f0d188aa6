"""One row of a job table, whichever format it came in."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from scheduler.config.errors import ConfigError, quoted

T = TypeVar("T")
# How spreadsheets, R, pandas and databases write an empty cell.
_BLANK = frozenset(("", "n/a", "N/A", "NA", "NaN", "nan", "NULL", "null"))


class TableJob(NamedTuple):
    name: str
    team: str
    # In seconds, from whatever time the table counts.
    submit: int
    duration: int
    # Of the whole job, with CPU in millicores and memory in bytes.
    gpus: int
    cpu: int = 0
    memory: int = 0
    limit: int | None = None
    priority: int = 0
    # The fewest pods that it runs in.
    nodes: int = 1


class TableRow(NamedTuple):
    # By the names that the format gives its columns.
    cells: dict[str, str]
    # Its file is not separated by commas, so it may be from a country that writes 1.234,5.
    any_decimal_mark: bool

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def optional(self, column: str, parse: Callable[[str], T]) -> T | None:
        """Raises ConfigError with the cause of a ValueError, which follows the quoted cell."""
        if (text := self.text(column)) in _BLANK:
            return None
        try:
            return parse(text)
        except ValueError as error:
            raise ConfigError(f"column {column}", f"{quoted(text)} {error}") from None

    def required(self, column: str, parse: Callable[[str], T]) -> T:
        if (value := self.optional(column, parse)) is None:
            raise ConfigError(f"column {column}", "is empty")
        return value
