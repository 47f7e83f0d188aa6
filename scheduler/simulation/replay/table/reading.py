"""Finds a job table's header and rows, and names those that are wrong."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from scheduler.config.errors import ConfigError, line, quoted, unknown
from scheduler.simulation.load.loader import MOST_REPLICAS
from scheduler.simulation.replay.table import plain, sacct
from scheduler.simulation.replay.table.job import TableJob, TableRow

MOST_MEBIBYTES = 512
# A title or a note may stand above the header.
_HEADER_WITHIN = 20
_MOST_ERRORS = 100
# In the last row, these are no job's name.
_TOTALS = ("total", "totals", "grand total", "sum")


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_PLAIN, _SACCT = ({_folded(x): x for x in each.COLUMNS} for each in (plain, sacct))


def _text(data: bytes) -> str:
    if len(data) > MOST_MEBIBYTES << 20:
        raise ConfigError(f"is larger than {MOST_MEBIBYTES} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        number = len(data[: error.start + 1].splitlines())
        raise ConfigError(f"line {number}", "is not UTF-8; save the file as CSV UTF-8") from None


def _header(lines: Iterator[str]) -> tuple[int, str, str, list[str]]:
    """The number, text, delimiter and cells of the first line that names two columns."""
    for number, text in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([text[:100_000].replace("\0", "")], delimiter=delimiter))
            if len({_folded(x) for x in cells} & {*_PLAIN, *_SACCT}) > 1:
                return number, text, delimiter, [each.strip() for each in cells]
    raise ConfigError(
        f"has no header in its first {_HEADER_WITHIN} lines; it needs the columns submit_s, "
        "duration_s and gpus, or those of sacct --parsable2"
    )


def _check(columns: Sequence[str], required: Sequence[Sequence[str]]) -> None:
    for name, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise ConfigError(f"has the column {name} twice")
    if lacking := [" or ".join(x) for x in required if not set(x) & set(columns)]:
        raise ConfigError(f"lacks the column {', and the column '.join(lacking)}")


def _rows(
    lines: Iterator[str], above: int, delimiter: str, bare: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its first line."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
    )
    number = above + 1
    try:
        for cells in reader:
            yield number, [each.strip() for each in cells]
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(f"line {number}", f"is not CSV ({error}); check its quotes") from None


def _jobs(data: bytes, source: str, errors: list[str], warnings: list[str]) -> Iterator[TableJob]:
    lines = io.StringIO(_text(data), newline="")
    above, text, delimiter, header = _header(lines)
    folded = [_folded(each) for each in header]
    slurm = "submits" not in folded and len(_SACCT.keys() & folded) > len(_PLAIN.keys() & folded)
    columns = [(_SACCT if slurm else _PLAIN).get(each, "") for each in folded]
    if not slurm:
        ignored = (x for x, column in zip(header, columns, strict=True) if x and not column)
        warnings += [
            line(source, unknown("column", x, plain.COLUMNS, advice="it is ignored"))
            for x in islice(ignored, _MOST_ERRORS)
        ]
    _check(columns, sacct.REQUIRED if slurm else plain.REQUIRED)
    notes, known, totals = Counter[str](), len(errors), 0
    # sacct quotes nothing, so a quote in a job's name is only a character.
    bare = delimiter == "|" and '"' not in text
    for number, cells in _rows(lines, above, delimiter, bare):
        if not any(cells) or cells == header:
            continue
        totals = number * (next(filter(None, cells)).lower().rstrip(":") in _TOTALS)
        try:
            if any(cells[len(header) :]) or (bare and len(cells) != len(header)):
                cause = f"has {len(cells)} cells between {quoted(delimiter)}"
                raise ConfigError(f"{cause}, and the header has {len(header)}")
            row = TableRow(dict(zip(columns, cells, strict=False)), delimiter != ",")
            if job := sacct.job_in(row, notes) if slurm else plain.job_in(row):
                yield job if job.name else job._replace(name=f"line-{number}")
        except ConfigError as error:
            errors.append(line(source, f"line {number}", *error.args))
            if len(errors) - known >= _MOST_ERRORS:
                raise ConfigError(f"is not read beyond line {number}") from None
    if totals:
        raise ConfigError(f"line {totals}", "looks like a row of totals; remove it")
    warnings += [line(source, f"jobs {note}", f"{count:,}") for note, count in notes.items()]


def read_table(data: bytes, source: str, errors: list[str], warnings: list[str]) -> list[TableJob]:
    try:
        jobs = list(islice(_jobs(data, source, errors, warnings), MOST_REPLICAS + 1))
        if len(jobs) > MOST_REPLICAS:
            raise ConfigError(f"has more than {MOST_REPLICAS:,} jobs")
        if not (jobs or errors):
            warnings.append(line(source, "has no jobs"))
        elif jobs and not any(job.gpus for job in jobs):
            warnings.append(line(source, "has no job that asks for a GPU"))
    except ConfigError as error:
        errors.append(line(source, *error.args))
        return []
    return jobs
