"""`growth`: a decision's time and the cluster's memory, offline, on 50,000 nodes and on 5,000.

As a program it measures on a number of nodes.
"""

import json
import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median

from tests.bench.library import afresh, peak_mib
from tests.bench.workloads import standing_pod, varied_pod, zoned_node

DECISIONS = 1000


@dataclass(frozen=True)
class Figures:
    decision_ms: float
    added_mib: float


def contenders(scale, report):
    sizes = (round(50_000 * scale), round(5000 * scale))
    return nullcontext({f"{nodes:,} nodes": partial(_run, nodes) for nodes in sizes})


def _run(nodes, report):
    report("measuring")
    return Figures(*afresh(__name__, nodes))


def _measure(nodes):
    from scheduler import Simulation

    simulation = Simulation()
    before, times = peak_mib(), []
    for number in range(nodes):
        simulation.add(zoned_node(number), *map(standing_pod, range(10 * number, 10 * number + 10)))
    for pod in map(varied_pod, range(DECISIONS)):
        begun = time.perf_counter()
        assert simulation.schedule(pod).placed
        times.append(time.perf_counter() - begun)
    return 1000 * median(times), peak_mib() - before


if __name__ == "__main__":
    print(json.dumps(_measure(int(sys.argv[1]))))
