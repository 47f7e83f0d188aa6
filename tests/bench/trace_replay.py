"""Replays Alibaba's GPU trace under four ways to preempt, and writes the figures into docs/."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

from scheduler import replay
from scheduler.simulation.replay.record import utilization, waited
from tests.bench.page import DOCS, rewrite
from tests.bench.trace import GPU, LOW, STRETCH, workload
from tests.bench.trace_checks import early_evictions, late_starts
from tests.bench.trace_figures import (
    AT_ONCE,
    DEFAULT,
    TENURE,
    YOUNGEST,
    Case,
    Figures,
    plot,
    tables,
)

LOADS, SEEDS = (0.7, 0.9, 1.1), (1, 2, 3)
SECONDS, SWEEP = 600, (120, 1800, 3600)
# As many as let the whole grid run in five minutes on two cores.
PODS = 1200
LARGE = 4


def _tolerating(**args):
    return {"pluginConfig": [{"name": "PreemptionToleration", "args": args}]}


PROFILES = {
    DEFAULT: {"plugins": {"postFilter": {"enabled": [{"name": "DefaultPreemption"}]}}},
    YOUNGEST: _tolerating(victimOrder="StartTime"),
    AT_ONCE: _tolerating(maxWaitSeconds=0),
    TENURE: {},
}


def measure(folder, pods, case):
    objects, window = workload(
        folder, seed=case.seed, load=case.load, seconds=case.seconds, pods=pods
    )
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    run = replay(*objects, config=header | {"profiles": [PROFILES[case.variant]]})
    assert run.finished == sum(each["kind"] == "Pod" for each in objects), (case, run.pending)
    waits, by_name = {"large": [], "small": [], "low": []}, {x.pod: x for x in run.attempts}
    for name, seconds in waited(run.attempts, run.duration).items():
        size = "large" if by_name[name].requests.get(GPU, 0) >= LARGE else "small"
        waits["low" if by_name[name].priority == LOW else size].append(seconds)
    kept = [each for each in run.attempts if not each.preemptor]
    return Figures(
        case,
        waits,
        run.evictions,
        run.lost_gpu_hours,
        *(utilization(each, run.nodes, window)[GPU] for each in (run.attempts, kept)),
        early_evictions(run.attempts, case.seconds),
        sum(bool(each.promises) for each in run.attempts),
        list(late_starts(run.attempts)),
    )


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.bench.trace_replay", description=__doc__)
    parser.add_argument("folder", type=Path, help="that of the trace's openb_*.csv")
    parser.add_argument("--pods", type=int, default=PODS, help="in each seed's window")
    parser.add_argument("--loads", type=float, nargs="+", default=LOADS)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, choices=SEEDS)
    parser.add_argument("--sweep", type=int, nargs="*", default=SWEEP, metavar="SECONDS")
    parser.add_argument("--out", type=Path, default=DOCS, help="for the page and its plot")
    args = parser.parse_args(argv)
    if not (args.folder / "openb_pod_list_default.csv").is_file():
        parser.error(f"{args.folder} has no openb_pod_list_default.csv; see docs/performance.md")
    if not 2 <= args.pods <= STRETCH or min(args.loads) <= 0:
        parser.error(f"--pods must be from 2 to {STRETCH}, and --loads above 0")
    loads = sorted(args.loads)
    cases = [Case(*each, SECONDS) for each in product(loads, PROFILES, args.seeds)]
    swept = product(sorted({*args.sweep} - {SECONDS}), args.seeds)
    cases += [Case(loads[len(loads) // 2], TENURE, seed, seconds) for seconds, seed in swept]
    results, started = [], time.monotonic()
    with ProcessPoolExecutor(2) as pool:
        for each in pool.map(partial(measure, args.folder, args.pods), cases):
            results.append(each)
            took = time.monotonic() - started
            print(f"{took:.0f}s: {len(results)} of {len(cases)}: {each.case}", file=sys.stderr)
    rewrite("trace", tables(results, SECONDS), args.out)
    (args.out / "evidence.svg").write_text(plot([x for x in results if x.case.seconds == SECONDS]))
    protected = (each for each in results if each.case.variant != DEFAULT)
    return int(any(each.early or None in each.late for each in protected))


if __name__ == "__main__":
    sys.exit(main())
