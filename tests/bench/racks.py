"""`racks` and `waiting`: what gangs that cannot start yet cost, offline.

As a program it runs one of the measurements.
"""

import json
import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import mean

from tests.bench.library import afresh
from tests.builders import affinity, gang, node, pod, priority_class, term

NODES, RACK, MEMBERS, ENDS = 960, 48, 64, 40
SAME_RACK = affinity(near=[term("rack", {"scheduling.x-k8s.io/pod-group": "g"})])
# The GPUs that each member asks for, its priority, and the standing pods' toleration.
GANGS = {"too large": (8, 10, 0), "waits its turn": (4, 0, 0), "has a hold": (4, 10, 3600)}


@dataclass(frozen=True)
class RackFigures:
    pod_end_ms: float
    first_decision_ms: float


@dataclass(frozen=True)
class WaitingFigures:
    ms_per_gang: float


def _run(figures, *args):
    def run(report):
        report("measuring")
        return figures(*afresh(__name__, *args))

    return run


def racks(scale, report):
    return nullcontext({name: _run(RackFigures, name) for name in GANGS})


def waiting(scale, report):
    counts = (max(1, round(each * scale)) for each in (1000, 100, 10))
    return nullcontext({f"{count:,} gangs": _run(WaitingFigures, count) for count in counts})


def _timed(work):
    begun = time.process_time()
    work()
    return 1000 * (time.process_time() - begun)


def _beside_a_rack_gang(name):
    from scheduler import Simulation

    gpus, priority, seconds = GANGS[name]
    simulation = Simulation([priority_class("batch", 0, minimum=100, seconds=seconds)])
    for n in range(NODES):
        simulation.add(node(f"n{n}", gpu=8, labels={"rack": str(n // RACK)}))
        simulation.add(pod(f"p{n}", gpu=8, node=f"n{n}", priority_class="batch"))
    simulation.add(*gang("g", MEMBERS, gpu=gpus, priority=priority, affinity=SAME_RACK))
    first = _timed(simulation.schedule)

    def end(number):
        simulation.remove_pod(f"p{number * (NODES // ENDS)}")
        assert len(simulation.schedule().pending) == MEMBERS

    return mean(_timed(partial(end, number)) for number in range(ENDS)), first


def _replay_of_gangs(count):
    from scheduler import replay

    objects = [node(f"n{n}", gpu=8) for n in range(12)]
    for n in range(count):
        objects += gang(f"g{n}", 8, gpu=8, annotations={"tenure/duration": str(600 + n % 7)})
    finished = []
    took = _timed(lambda: finished.append(replay(*objects).finished))
    assert finished == [8 * count]
    return (took / count,)


if __name__ == "__main__":
    what = sys.argv[1]
    print(json.dumps(_beside_a_rack_gang(what) if what in GANGS else _replay_of_gangs(int(what))))
