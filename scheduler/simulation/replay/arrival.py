"""A pod of a replay, with what the scheduler is not told of it."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.pod import Pod
from scheduler.simulation.replay.timing import Timing


class Arrival(NamedTuple):
    pod: Pod
    timing: Timing
    # The names of its Job's later completions. Its siblings draw on the same.
    successors: Iterator[str] = iter(())
    # From a table: the PodGroup that comes and goes with it, and its names as they were written.
    group: GroupSpec | None = None
    job: str = ""
    team: str = ""
