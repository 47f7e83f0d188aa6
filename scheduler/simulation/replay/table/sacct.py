"""The columns that Slurm's `sacct --parsable2` prints."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from scheduler.config.errors import ConfigError
from scheduler.simulation.replay.table.job import TableJob, TableRow
from scheduler.simulation.replay.table.numbers import seconds_in, whole

# One of each.
REQUIRED = (
    ("Submit",),
    ("JobID", "JobIDRaw"),
    ("Elapsed", "ElapsedRaw", "End"),
    ("AllocTRES", "ReqTRES"),
)
COLUMNS = (
    *(name for names in REQUIRED for name in names),
    *("Start", "Account", "User", "Timelimit", "TimelimitRaw", "NNodes", "AllocGRES"),
)
_NOTHING = ("", "none", "unknown", "(null)", "n/a")
_NO_LIMIT = (*_NOTHING, "unlimited", "partition_limit", "invalid")
_AMOUNT = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)([KMGTP]?)")


def _time(text: str) -> int | None:
    """sacct prints no time zone. With SLURM_TIME_FORMAT=%s it prints Unix seconds."""
    if text.lower() in _NOTHING:
        return None
    if text.isdigit():
        return seconds_in(text, True)
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(text)
        return int(given.replace(tzinfo=given.tzinfo or UTC).timestamp())
    raise ValueError("is not a time like 2030-01-31T12:00:00")


def _span(text: str) -> int:
    # Slurm's short form is minutes and seconds.
    return seconds_in("0:" * (text.count(":") == 1) + text, True)


def _limit(text: str) -> int | None:
    """A bare number is minutes."""
    if text.lower() in _NO_LIMIT:
        return None
    return whole(_span(text) * (1 if ":" in text else 60)) or None


def _amount(text: str, unit: str = "") -> int:
    if not (found := _AMOUNT.fullmatch(text)):
        raise ValueError("has an amount that is not like 8 or 62.50G")
    return round(float(found[1]) * (1 << 10 * " KMGTP".index(found[2] or unit or " ")))


@lru_cache(maxsize=1024)
def _resources(text: str) -> tuple[int, int, int, int] | None:
    """GPUs, millicores, bytes of memory and nodes."""
    if text.lower() in _NOTHING:
        return None
    if not all("=" in each for each in text.split(",")):
        raise ValueError("is not like cpu=8,gres/gpu=1,mem=64G,node=1")
    given = dict(each.strip().split("=", 1) for each in text.split(","))
    # The GPUs are listed by type, in all, or both.
    typed = sum(_amount(x) for name, x in given.items() if name.startswith("gres/gpu:"))
    gpus, cpus, nodes = (_amount(given.get(name, "0")) for name in ("gres/gpu", "cpu", "node"))
    return whole(gpus or typed), whole(cpus) * 1000, _amount(given.get("mem", "0"), "M"), nodes


def _gpus(text: str) -> int:
    """Older versions, and clusters that do not account for GPUs, list them only as gpu:v100:8."""
    parts = (each.partition("(")[0].split(":") for each in text.split(","))
    return whole(sum(_amount(x[-1]) if x[-1][:1].isdigit() else 1 for x in parts if x[0] == "gpu"))


def job_in(row: TableRow, notes: Counter[str]) -> TableJob | None:
    """None for a job's step, and for a job whose run time is unknown."""
    name = row.text("JobID") or row.text("JobIDRaw")
    if "." in name:
        return None
    start, end = row.optional("Start", _time), row.optional("End", _time)
    if elapsed := next((x for x in ("ElapsedRaw", "Elapsed") if x in row.cells), ""):
        duration = row.required(elapsed, _span)
    elif "Start" not in row.cells:
        raise ConfigError("column End", "needs the column Start beside it")
    elif start and end and end < start:
        raise ConfigError("column End", "is before Start")
    else:
        duration = end - start if start and end else 0
    allocated = row.optional("AllocTRES", _resources)
    running = start and "End" in row.cells and not end
    if running and not elapsed:
        notes["left out, since they still ran and there is no column Elapsed"] += 1
        return None
    # One that was cancelled in the queue may have that time as its start.
    if ("Start" in row.cells and not start) or not (duration or allocated):
        notes["left out, since they never started"] += 1
        return None
    if running:
        notes["that still ran, and count with their time so far"] += 1
    if not (resources := allocated or row.optional("ReqTRES", _resources)):
        raise ConfigError(
            f"column {'ReqTRES' if 'ReqTRES' in row.cells else 'AllocTRES'}", "is empty"
        )
    if (submit := row.optional("Submit", _time)) is None:
        raise ConfigError("column Submit", "has no time")
    gpus, cpu, memory, nodes = resources
    return TableJob(
        name,
        row.text("Account") or row.text("User"),
        submit,
        duration,
        gpus or row.optional("AllocGRES", _gpus) or 0,
        cpu,
        memory,
        row.optional("Timelimit", _limit) or row.optional("TimelimitRaw", _limit),
        nodes=nodes or row.optional("NNodes", _amount) or 1,
    )
