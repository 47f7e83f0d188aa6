"""The queue as lines of text."""

from scheduler.config.errors import printable
from scheduler.objects.quantity import format_amount
from scheduler.queue.jobs import QueueListing, WaitingJob

_COLUMNS = (
    *("POSITION", "NAMESPACE", "JOB", "PODS", "GPUS", "CPU", "MEMORY"),
    *("PRIORITY", "WAITED", "CAUSE", "STARTS BY", "QUOTA"),
)
# One long name must not push a whole column aside.
_WIDEST = 80


def _age(seconds: int) -> str:
    for large, small, size, step in (("d", "h", 86400, 3600), ("h", "m", 3600, 60)):
        if seconds >= size:
            return f"{seconds // size}{large}{seconds % size // step}{small}"
    return f"{seconds // 60}m" if seconds >= 60 else f"{seconds}s"


def _cells(job: WaitingJob) -> list[str]:
    amounts = (format_amount(name, job.requests.get(name, 0)) for name in ("cpu", "memory"))
    cells = (
        *(job.position or "-", job.namespace, job.name, job.pods, job.gpus, *amounts),
        *(job.priority, _age(job.waited_seconds), job.cause or "-", job.starts_by or "-"),
    )
    quota = f"{job.quota or '-'}{' (entitled)' * job.entitled}"
    return [printable(str(cell)) for cell in (*cells, quota)]


def lines(queue: QueueListing, most: int | None = None) -> list[str]:
    """Of at most so many jobs."""
    where = f" in the namespace {printable(queue.namespace)}" if queue.namespace else ""
    if not queue.jobs:
        return [f"No jobs wait{where}."]
    rows = [list(_COLUMNS), *map(_cells, queue.jobs[:most])]
    if not any(job.quota for job in queue.jobs):
        rows = [row[:-1] for row in rows]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*rows, strict=True)]
    found = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if more := len(queue.jobs) - len(rows) + 1:
        found.append(f"and {more:,} more")
    if where:
        found.append(f"Positions count only the jobs{where}. Those of others may be ahead.")
    return found
