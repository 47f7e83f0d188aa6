"""The trace's replays as Markdown tables and as a plot."""

import math
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from scheduler.simulation.replay.record import percentile
from scheduler.simulation.replay.timing import span
from tests.bench.page import table
from tests.bench.svg import label, picture

DEFAULT, TENURE = "DefaultPreemption", "tenure"
YOUNGEST, AT_ONCE = "victimOrder: StartTime", "maxWaitSeconds: 0"
COLOURS = {DEFAULT: "#a3aebd", YOUNGEST: "#e69f00", AT_ONCE: "#56b4e9", TENURE: "#14467f"}
CREDIT = "Alibaba Cluster Trace Program, cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023)"


class Case(NamedTuple):
    load: float
    variant: str
    seed: int
    seconds: int


class Figures(NamedTuple):
    case: Case
    # Of each pod, under "large", "small" or "low".
    waits: dict[str, list[float]]
    evictions: int
    lost: float
    in_use: float
    useful: float
    early: int
    promised: int
    late: list[str | None]


def _by(results, *fields):
    groups = defaultdict(list)
    for each in results:
        groups[tuple(getattr(each.case, field) for field in fields)].append(each)
    return groups


def _mean(runs, field):
    return fmean(getattr(run, field) for run in runs)


def _waits(runs, who):
    return sorted(wait for run in runs for wait in run.waits[who]) or [0]


def _change(new, old):
    return f"{new / old - 1:+.0%}" if old else "-"


def _table(title, columns, rows):
    return f"### {title}\n\n{table(columns, rows)}"


_COLUMNS = (
    *("evictions", "GPU-hours lost", "GPUs in use", "in useful work"),
    *("large high pods wait", "small high pods wait", "low pods wait"),
)


def _cells(runs):
    lost = [run.lost for run in runs]
    waits = (_waits(runs, who) for who in ("large", "small", "low"))
    return (
        f"{_mean(runs, 'evictions'):.0f}",
        f"{fmean(lost):.1f} ({min(lost):.1f} to {max(lost):.1f})",
        *(f"{_mean(runs, field):.1%}" for field in ("in_use", "useful")),
        *(f"{span(fmean(each))} / {span(percentile(each, 95))}" for each in waits),
    )


def _total(runs, field):
    return sum(getattr(run, field) for run in runs)


def _findings(results):
    default = [run for run in results if run.case.variant == DEFAULT]
    others = [run for run in results if run.case.variant != DEFAULT]
    early = [f"{_total(x, 'early'):,} of {_total(x, 'evictions'):,}" for x in (default, others)]
    late = [cause for run in results for cause in run.late]
    return (
        f"Of the evictions, {early[0]} hit a pod inside its protected time under {DEFAULT}, "
        f"and {early[1]} otherwise.\n"
        f"Of {_total(results, 'promised'):,} pods that were promised a start, {len(late)} started "
        f"later, {late.count('other') + late.count(None)} of them without a known cause.\n"
    )


def _overall(grid):
    runs = {variant: each for (variant,), each in _by(grid, "variant").items()}
    for variant, each in runs.items():
        evictions, _, *others = _cells(each)
        change = _change(_total(each, "lost"), _total(runs[DEFAULT], "lost"))
        yield variant, evictions, f"{_mean(each, 'lost'):.1f} ({change})", *others


def tables(results, seconds):
    grid = [each for each in results if each.case.seconds == seconds]
    loads = {each.case.load for each in results if each.case.seconds != seconds}
    swept = _by(
        [x for x in results if x.case.load in loads and x.case.variant == TENURE], "seconds"
    )
    pods, seeds = sum(map(len, results[0].waits.values())), len(_by(results, "seed"))
    parts = [
        f"Pods in a run: {pods:,}. Seeds: {seeds}. Waits are the mean / the 95th percentile.\n"
        f"Data: {CREDIT}.\n\n![Work lost, waits and useful work, by load](evidence.svg)\n",
        _table(f"With a toleration of {seconds} seconds", ("variant", *_COLUMNS), _overall(grid)),
        _findings(results),
        _table(
            "By load",
            ("load", "variant", *_COLUMNS),
            [
                (load, variant, *_cells(runs))
                for (load, variant), runs in _by(grid, "load", "variant").items()
                if variant in (DEFAULT, TENURE)
            ],
        ),
    ]
    for load in loads:
        rows = [(*key, *_cells(runs)) for key, runs in sorted(swept.items())]
        parts.append(_table(f"`toleration-seconds` at load {load}", ("seconds", *_COLUMNS), rows))
    return "\n".join(parts)


_PANELS = {
    "GPU-hours lost": lambda runs: _mean(runs, "lost"),
    "GPUs in useful work, %": lambda runs: 100 * _mean(runs, "useful"),
    "Mean wait of large high pods, minutes": lambda runs: fmean(_waits(runs, "large")) / 60,
    "Mean wait of small high pods, minutes": lambda runs: fmean(_waits(runs, "small")) / 60,
}


def _panel(title, groups, left, top):
    values = {key: _PANELS[title](runs) for key, runs in groups.items()}
    loads, most = sorted({load for load, _ in values}), max(values.values()) or math.inf
    base, step, middle = top + 135, 350 / len(loads), 'text-anchor="middle"'
    yield label(left, top, title, 'font-weight="600"')
    yield f'<path d="M{left} {base}h350" stroke="#5b6675"/>'
    for i, load in enumerate(loads):
        centre = left + step * (i + 0.5)
        yield label(centre, base + 16, f"load {load}", middle)
        for j, (variant, colour) in enumerate(COLOURS.items()):
            value, x = values[load, variant], centre + 25 * (j - 2)
            height = 110 * value / most
            yield f'<path d="M{x:.0f} {base}v{-height:.1f}h23V{base}z" fill="{colour}"/>'
            figure = f"{value:.{int(value < 10)}f}"
            yield label(x + 11, base - height - 4, figure, f'{middle} font-size="11"')


def plot(grid):
    parts = []
    for x, (variant, colour) in zip((20, 190, 400, 590), COLOURS.items(), strict=True):
        parts += [f'<path d="M{x} 14h14v14h-14z" fill="{colour}"/>', label(x + 20, 26, variant)]
    groups = _by(grid, "load", "variant")
    for i, title in enumerate(_PANELS):
        parts += _panel(title, groups, 20 + 390 * (i % 2), 62 + 185 * (i // 2))
    parts.append(label(20, 428, f"Data: {CREDIT}", 'font-size="11" fill="#5b6675"'))
    return picture(parts, 440)
