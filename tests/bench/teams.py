"""What 1,000 quotas cost with 20,000 pods waiting: `quotas` on a server, and `teams` offline.

As a program it measures the latter once.
"""

import json
import random
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

from tests.bench.library import afresh
from tests.bench.workloads import Batch, Workload
from tests.builders import batch, node, pod, quota
from tests.rig.chart import quota_crd
from tests.world import World

TEAMS, GPUS, WAITING, ENDS = 1000, 8, 20_000, 1000
# The two clusters take turns with so many pods, so that a slow minute of the machine hits both.
BATCH = 250


def _node(number):
    return node(f"n{number}", cpu=64, gpu=GPUS)


def _quota(number):
    return quota(f"t{number}", GPUS, 50 * GPUS)


def _pod(number):
    """A tenth of the teams is idle, so the others borrow."""
    return pod(f"p{number}", gpu=1, cpu=4, namespace=f"t{number % (TEAMS * 9 // 10)}", **batch())


def _namespace(number):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"t{number}"}}


WORKLOAD = Workload(
    [
        Batch(1, lambda _: quota_crd()),
        *(Batch(TEAMS, each) for each in (_node, _namespace, _quota)),
        Batch(WAITING, lambda number: _pod(TEAMS * GPUS + number)),
    ],
    Batch(TEAMS * GPUS, _pod),
)


@dataclass(frozen=True)
class Figures:
    arrival_ratio: float
    end_ratio: float


def contenders(scale, report):
    return nullcontext({"tenure": lambda report: Figures(*afresh(__name__))})


def measure():
    worlds, took, count = {x: World(checked=False) for x in (True, False)}, Counter(), TEAMS * GPUS
    for quotas, world in worlds.items():
        world.add(*map(_node, range(TEAMS)), *map(_quota, range(TEAMS * quotas)))

    def timed(phase, work):
        # The second finds the manifests' parts in the caches.
        for quotas, world in list(worlds.items())[:: -1 if first // BATCH % 2 else 1]:
            begun = time.process_time()
            work(world)
            took[phase, quotas] += time.process_time() - begun

    def arrive(world):
        world.add(*map(_pod, range(first, first + BATCH)))
        world.advance(1)

    def end(world):
        running = sorted(each.name for each in world.cluster.pods)
        for name in random.Random(first).sample(running, BATCH):
            world.delete(name)
            world.advance(0.1)
        assert (len(world.cluster.pods), world.evicted) == (count, [])

    for first in range(0, count + WAITING + ENDS, BATCH):  # noqa: B007
        timed("arrival", arrive)
    for first in range(0, ENDS, BATCH):  # noqa: B007
        timed("end", end)
    return [took[phase, True] / took[phase, False] for phase in ("arrival", "end")]


if __name__ == "__main__":
    print(json.dumps(measure()))
