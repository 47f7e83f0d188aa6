"""Replays as one page, with what ran on each node drawn against time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from scheduler.simulation.capacity.findings import Findings
from scheduler.simulation.render.comparison import headline, sections
from scheduler.simulation.render.report import render
from scheduler.simulation.replay.record import Attempt, Replay
from scheduler.simulation.replay.timing import span

# A pod takes as many of a node's lanes as its largest share of it, and at least one.
_LANES = 16
# For each run. Browsers grow slow beyond that.
_MOST_DRAWN = 20_000
_TICKS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21600, 43200, *(86400 << n for n in range(16)))


class _Mark(NamedTuple):
    attempt: Attempt
    # In seconds, and within what is drawn.
    left: float
    width: float
    lane: int
    lanes: int

    @property
    def tooltip(self) -> str:
        each = self.attempt
        text = f"{each.pod}\n{span(self.left)} to {span(self.left + self.width)}"
        if waited := (each.started or 0) - each.queued:
            text += f", waited {span(waited)}"
        return text + f"\nevicted for {each.preemptor}, lost {span(each.lost)}" * bool(
            each.preemptor
        )


def page(runs: Sequence[Replay], warnings: list[str]) -> str:
    # What still runs at the end needs some room to be seen.
    unended = any(x.node and x.ended is None for run in runs for x in run.attempts)
    end = max(1, *(run.duration for run in runs)) * (1.05 if unended else 1)
    priorities = sorted({each.priority for run in runs for each in run.attempts})
    return render(
        "timeline.html.jinja",
        findings=Findings(runs[0].start, [], [], [], [], warnings=warnings),
        headline=headline(runs),
        sections=sections(runs),
        runs=[(run, list(_nodes(run, end))) for run in runs],
        end=end,
        ticks=range(0, math.ceil(end * 0.95), next(x for x in _TICKS if end / x <= 7)),
        shades={x: round(100 * i / max(1, len(priorities) - 1)) for i, x in enumerate(priorities)},
        span=span,
    )


def _nodes(run: Replay, end: float) -> Iterator[tuple[str, int, list[_Mark]]]:
    """Each with its number of lanes."""
    ran, drawn = defaultdict(list), 0
    for each in sorted(run.attempts, key=lambda x: x.started or 0):
        ran[each.node].append(each)
    for name, allocatable in run.nodes.items():
        if ran[name] and drawn < _MOST_DRAWN:
            marks = list(_marks(ran[name], allocatable, end))
            drawn += len(ran[name])
            yield name, max(_LANES, *(x.lane + x.lanes for x in marks)), marks


def _marks(attempts: list[Attempt], allocatable: dict[str, int], end: float) -> Iterator[_Mark]:
    free, opened = list[int](), 0
    busy: list[tuple[float, int]] = []
    for each in attempts:
        left, right = max(0, each.started or 0), end if each.ended is None else each.ended
        while busy and busy[0][0] <= left:
            heapq.heappush(free, heapq.heappop(busy)[1])
        shares = (each.requests.get(name, 0) / x for name, x in allocatable.items() if x)
        wanted = max(1, int(_LANES * min(1, max(shares, default=0))))
        lanes = [heapq.heappop(free) for _ in range(min(wanted, len(free)))]
        more = wanted - len(lanes)
        lanes += range(opened, opened + more)
        opened += more
        for lane in lanes:
            heapq.heappush(busy, (right, lane))
        # One mark for each stretch of neighbouring lanes.
        for _, group in groupby(enumerate(lanes), key=lambda x: x[1] - x[0]):
            stretch = [lane for _, lane in group]
            yield _Mark(each, left, right - left, stretch[0], len(stretch))
