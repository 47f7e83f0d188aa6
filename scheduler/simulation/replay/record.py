"""What a replay finds. Encoded as it stands, this is its JSON. Times count from its start."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from scheduler.simulation.load.gaps import Assumption, NotSimulated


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


class WaitTimes(_Part):
    """Of the pods of one priority, each with all the time that it was pending."""

    priority: int
    pods: int
    mean: float
    median: float
    p90: float
    p99: float
    longest: float


class Replay(_Part):
    """One run of a workload through time."""

    name: str
    start: str
    duration: float
    finished: int
    evictions: int
    lost_cpu_hours: float
    lost_gpu_hours: float
    utilization: dict[str, float]
    waits: list[WaitTimes]
    promised: int
    slips: dict[str, int]
    # Why each pod that was left pending waits.
    pending: dict[str, str]
    # What each can allocate.
    nodes: dict[str, dict[str, int]]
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
        total[each.pod] += (end if each.started is None else each.started) - each.queued
    return total


def waits(attempts: Sequence[Attempt], end: float) -> Iterator[WaitTimes]:
    priorities, groups = {x.pod: x.priority for x in attempts}, defaultdict(list)
    for pod, seconds in waited(attempts, end).items():
        groups[priorities[pod]].append(seconds)
    for priority, group in sorted(groups.items(), reverse=True):
        group.sort()
        ranks = (percentile(group, percent) for percent in (50, 90, 99, 100))
        yield WaitTimes(priority, len(group), round(sum(group) / len(group), 1), *ranks)


def utilization(
    attempts: Sequence[Attempt], nodes: dict[str, dict[str, int]], end: float
) -> dict[str, float]:
    """The mean share of each resource that was requested, from the start until `end`."""
    used, offered = defaultdict[str, float](float), Counter[str]()
    for allocatable in nodes.values():
        offered.update(allocatable)
    for each in attempts:
        if each.started is not None and each.node in nodes:
            seconds = min(end, end if each.ended is None else each.ended) - max(0, each.started)
            for name, amount in each.requests.items():
                used[name] += amount * max(0, seconds)
    names = dict.fromkeys(("cpu", "memory", *sorted(used.keys() - {"pods"})))
    return {x: round(used[x] / (offered[x] * end), 4) for x in names if offered[x] and end}
