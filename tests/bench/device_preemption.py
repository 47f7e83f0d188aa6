"""`preempt` with GPUs, offline: as devices, and as an extended resource.

As a program it measures once.
"""

import json
import time
from contextlib import nullcontext
from dataclasses import dataclass

from tests.bench.library import afresh
from tests.builders import device_class, node, pod
from tests.devices.cluster import machine, own
from tests.engine.claims import ClaimsWorld

NODES, PREEMPTORS = 1000, 200


@dataclass(frozen=True)
class Figures:
    cpu_ms_per_pod: float
    over_a_resource: float


def contenders(scale, report):
    return nullcontext({"tenure": lambda report: Figures(*afresh(__name__))})


def _milliseconds(devices):
    """Each node has four pods of two GPUs, and each preemptor needs six."""

    def asking(name, gpus, **fields):
        return (
            own(name, gpus, cpu=1, **fields) if devices else [pod(name, cpu=1, gpu=gpus, **fields)]
        )

    world = ClaimsWorld(checked=False)
    world.add(device_class())
    for name in (f"n{number}" for number in range(NODES)):
        world.add(*machine(name) if devices else [node(name, cpu=64, gpu=8)])
    world.add(*(x for number in range(4 * NODES) for x in asking(f"low-{number}", 2)))
    begun = time.process_time()
    world.add(*(x for n in range(PREEMPTORS) for x in asking(f"high-{n}", 6, priority=9)))
    world.reconcile()
    took = time.process_time() - begun
    assert all(world.node_of(f"high-{number}") for number in range(PREEMPTORS))
    assert len(world.evicted) <= 3 * PREEMPTORS
    return 1000 * took / PREEMPTORS


if __name__ == "__main__":
    print(json.dumps([took := _milliseconds(True), took / _milliseconds(False)]))
