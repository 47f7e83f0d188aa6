"""tenure's own columns of a job table."""

import math
from functools import partial

from scheduler.objects.quantity import amount, nanos
from scheduler.simulation.replay.table.job import TableJob, TableRow
from scheduler.simulation.replay.table.numbers import LARGEST, number, seconds_in, whole

REQUIRED = ("submit_s",), ("duration_s",), ("gpus",)
COLUMNS = (
    *("submit_s", "duration_s", "gpus", "team", "name"),
    *("limit_s", "priority", "cpus", "memory", "nodes"),
)


def _memory(text: str) -> int:
    try:
        value = amount("memory", nanos("".join(text.split()).removesuffix("B")))
    except ValueError:
        value = -1
    # A bare 16 would be 16 bytes.
    if value and value < 10**6:
        raise ValueError("is not an amount of memory, such as 512Mi or 16Gi")
    return value


def job_in(row: TableRow) -> TableJob:
    seconds = partial(seconds_in, any_decimal_mark=row.any_decimal_mark)

    def count(text: str, least: int = 0) -> int:
        return whole(number(text, row.any_decimal_mark), least)

    def millicores(text: str) -> int:
        if not 0 <= (cpus := number(text, row.any_decimal_mark)) <= LARGEST:
            raise ValueError(f"must be from 0 to {LARGEST:,}")
        return math.ceil(round(cpus * 1000, 6))

    return TableJob(
        row.text("name"),
        row.text("team"),
        row.required("submit_s", seconds),
        row.required("duration_s", seconds),
        row.required("gpus", count),
        row.optional("cpus", millicores) or 0,
        row.optional("memory", _memory) or 0,
        row.optional("limit_s", lambda text: whole(seconds(text), 1)),
        row.optional("priority", lambda text: count(text, -LARGEST - 1)) or 0,
        row.optional("nodes", lambda text: count(text, 1)) or 1,
    )
