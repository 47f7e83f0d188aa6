"""Cuts the trace into pieces for a small cluster, by a rule that looks at no outcome."""

from tests.bench import philly
from tests.bench.philly import DAY, GPUS, HOUR

NODES, LOAD = 8, 0.95
JOBS, HOURS = 600, (45, 75)
# A few longer or larger ones would fill so small a cluster for good.
LONGEST, LARGEST = 12 * HOUR, NODES * GPUS // 2
FEWEST_LARGE = 3


def _length(jobs):
    return sum(job.gpus * job.duration_s for job in jobs) / (LOAD * NODES * GPUS)


def _stretched(jobs):
    first = jobs[0].submit_s
    factor = _length(jobs) / max(1, jobs[-1].submit_s - first)
    return [philly.limited(x._replace(submit_s=round((x.submit_s - first) * factor))) for x in jobs]


def pieces(folder, count):
    """Each with the day on which it begins. They are spread evenly over those that qualify."""
    after = philly.TUNING[1]
    every = [
        job._replace(duration_s=min(job.duration_s, LONGEST))
        for job in philly.jobs(folder, None, (after, 36500))
        if job.gpus <= LARGEST
    ]
    blocks = (every[first : first + JOBS] for first in range(0, len(every) - JOBS + 1, JOBS))
    fit = [
        block
        for block in blocks
        if HOURS[0] <= _length(block) / HOUR <= HOURS[1]
        and sum(job.gpus >= 16 for job in block) >= FEWEST_LARGE
    ]
    chosen = (fit[n] for n in sorted({n * len(fit) // count for n in range(count)}) if fit)
    return [(after + block[0].submit_s // DAY, _stretched(block)) for block in chosen]
