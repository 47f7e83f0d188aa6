"""What a replay finds. Encoded as it stands, this is its JSON. Times count from its start."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from scheduler.simulation.load.gaps import Assumption, NotSimulated

# Jobs' sizes, by the fewest GPUs of each.
SIZES = {0: "0", 1: "1", 2: "2-7", 8: "8-15", 16: "16+"}


class _Part(Struct, rename="camel"):
    pass


class PromisedStart(_Part):
    at: float
    by: float
    # Why it was put off or withdrawn, if it was.
    slip: str | None = None


class Attempt(_Part):
    """One pod's way from the queue to its end. A pod that is evicted makes another."""

    pod: str
    priority: int
    requests: dict[str, int]
    queued: float
    node: str | None = None
    started: float | None = None
    ended: float | None = None
    preemptor: str | None = None
    # The seconds of its run that an eviction threw away.
    lost: float = 0
    promises: list[PromisedStart] = []
    # It was ended by its deadline, or by that of a member of its gang.
    expired: bool = False


class ReplayedJob(_Part):
    """A gang, or a pod that is in none."""

    name: str
    team: str
    gpus: int = 0
    pods: list[str] = []
    # As long as the pod that waited longest.
    waited: float = 0


class _Waits(_Part, kw_only=True):
    mean: float
    median: float
    p90: float
    p99: float
    longest: float


class WaitTimes(_Waits):
    """Of the pods of one priority, each with all the time that it was pending."""

    priority: int
    pods: int


class JobWaits(_Waits):
    """Of the jobs of one size or team."""

    name: str
    jobs: int


class Replay(_Part):
    """One run of a workload through time."""

    name: str
    start: str
    duration: float
    finished: int
    expired: int
    evictions: int
    lost_cpu_hours: float
    lost_gpu_hours: float
    utilization: dict[str, float]
    first_arrival: float
    last_arrival: float
    utilization_during_arrivals: dict[str, float]
    waits: list[WaitTimes]
    waits_by_size: list[JobWaits]
    waits_by_team: list[JobWaits]
    promised: int
    slips: dict[str, int]
    # Why each pod that was left pending waits.
    pending: dict[str, str]
    # What each can allocate.
    nodes: dict[str, dict[str, int]]
    jobs: list[ReplayedJob]
    attempts: list[Attempt]
    warnings: list[str]
    not_simulated: list[NotSimulated]
    assumptions: list[Assumption]


def percentile(ordered: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is a value that occurred."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def waited(attempts: Sequence[Attempt], end: float) -> dict[str, float]:
    """By pod."""
    total: defaultdict[str, float] = defaultdict(int)
    for each in attempts:
        left = each.ended if each.started is None else each.started
        total[each.pod] += (end if left is None else left) - each.queued
    return total


def _summary(group: list[float]) -> dict[str, float]:
    group.sort()
    ranks = {"median": 50, "p90": 90, "p99": 99, "longest": 100}
    mean = round(sum(group) / len(group), 1)
    return {"mean": mean} | {name: percentile(group, percent) for name, percent in ranks.items()}


def waits(attempts: Sequence[Attempt], end: float) -> Iterator[WaitTimes]:
    priorities, groups = {x.pod: x.priority for x in attempts}, defaultdict(list)
    for pod, seconds in waited(attempts, end).items():
        groups[priorities[pod]].append(seconds)
    for priority, group in sorted(groups.items(), reverse=True):
        yield WaitTimes(priority, len(group), **_summary(group))


def _job_waits(jobs: Iterable[ReplayedJob], name: Callable[[ReplayedJob], str]) -> list[JobWaits]:
    groups = defaultdict(list)
    for job in jobs:
        groups[name(job)].append(job.waited)
    return [JobWaits(each, len(group), **_summary(group)) for each, group in groups.items()]


def size_of(job: ReplayedJob) -> str:
    return next(name for least, name in reversed(SIZES.items()) if job.gpus >= least)


def waits_by_size(jobs: Iterable[ReplayedJob]) -> list[JobWaits]:
    return _job_waits(sorted(jobs, key=lambda job: job.gpus), size_of)


def waits_by_team(jobs: Iterable[ReplayedJob]) -> list[JobWaits]:
    return sorted(_job_waits(jobs, lambda job: job.team), key=lambda each: each.name)


def utilization(
    attempts: Sequence[Attempt], nodes: dict[str, dict[str, int]], end: float, begin: float = 0
) -> dict[str, float]:
    """The mean share of each resource that was requested, from `begin` until `end`."""
    used, offered = defaultdict[str, float](float), Counter[str]()
    for allocatable in nodes.values():
        offered.update(allocatable)
    for each in attempts:
        if each.started is not None and each.node in nodes:
            seconds = min(end, end if each.ended is None else each.ended) - max(begin, each.started)
            for name, amount in each.requests.items():
                used[name] += amount * max(0, seconds)
    names = dict.fromkeys(("cpu", "memory", *sorted(used.keys() - {"pods"})))
    length = end - begin
    return {x: round(used[x] / (offered[x] * length), 4) for x in names if offered[x] and length}
