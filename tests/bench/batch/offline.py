"""`depth` and `holders`: what a pod's end costs the engine alone.

As a program it runs one of the measurements.
"""

import json
import random
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from scheduler.engine.engine import Engine
from scheduler.framework.reports import Fault
from scheduler.framework.timers import Backoff
from scheduler.manifests.shapes import kind_named
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import PODS
from scheduler.simulation.server import PretendServer
from tests.bench.batch import cluster
from tests.bench.library import afresh
from tests.builders import batch, gang, node, pod, priority_class
from tests.world import START, configured

ENDS, ENDS_PER_SECOND = 2000, 40


@dataclass(frozen=True)
class Figures:
    pod_end_ms: float
    longest_step_ms: float


class _Server(PretendServer):
    def __init__(self):
        super().__init__(Engine(configured().profiles, Backoff(), START))
        self.longest_step = 0

    def create(self, *manifests):
        for manifest in manifests:
            meta = manifest["metadata"]
            meta |= {"uid": meta["name"], "creationTimestamp": rfc3339(self.timers.now)}
            kind = kind_named(manifest["kind"], manifest["apiVersion"])
            found = kind.decode(json.dumps(manifest).encode())
            self.put_pod(found.value) if kind is PODS else self.put(kind, found.key, found.value)

    def step(self):
        begun = time.process_time()
        more = super().step()
        self.longest_step = max(self.longest_step, time.process_time() - begun)
        return more

    def hear(self, report):
        if isinstance(report, Fault):
            raise report.error

    def measure(self, ends):
        """`ends` yields the pods that end together."""
        self.advance(60)
        self.longest_step, begun, ended = 0, time.process_time(), 0
        for pods in ends:
            for each in pods:
                self.put_pod(replace(each, phase="Succeeded", finished_at=self.timers.now))
            self.advance(len(pods) / ENDS_PER_SECOND)
            ended += len(pods)
        return 1000 * (time.process_time() - begun) / ended, 1000 * self.longest_step


def _deep_queue(waiting, protected=False, count=ENDS):
    server, dice = _Server(), random.Random(0)
    server.create(*cluster.objects(cluster.NODES))
    for number, job in enumerate(
        cluster.jobs(cluster.NODES * cluster.GPUS + waiting + count, protected)
    ):
        server.create(*job)
        if number % 50 == 0:
            server.advance(1)

    def ends(left):
        running = defaultdict(list)
        for each in server.cluster.pods:
            running[cluster.job_of(each.name)].append(each.uid)
        for name in dice.sample(sorted(running), len(running)):
            if left > 0 and (pods := list(filter(None, map(server.by_uid, running[name])))):
                left -= len(pods)
                yield pods

    return server.measure(ends(count))


def _held(holders, members):
    """Whole-node pods wait for protected ones, on 1,000 full nodes, of which a few then free."""
    server, urgent = _Server(), {"gpu": 8, "priority": 10, **batch(3600)}
    server.create(priority_class("batch", 0, minimum=100, seconds=3600))
    for n in range(1000):
        running = pod(f"p{n}", gpu=8, node=f"n{n}", priority_class="batch", **batch())
        server.create(node(f"n{n}", gpu=8), running)
    for n in range(holders):
        server.create(
            *gang(f"g{n}", members, **urgent) if members > 1 else [pod(f"u{n}", **urgent)]
        )
    server.advance(60)
    assert len(server.cluster.reservations) == holders * members

    def ends():
        for n in range(0, 1000, 100):
            yield [server.pod(f"default/p{n}")]
            server.advance(10)

    return server.measure(ends())


HOLDERS = {
    "200 pods": partial(_held, 200, 1),
    "a gang of 1,000": partial(_held, 1, 1000),
    "teams take their share back": partial(_deep_queue, 4000, protected=True, count=200),
}


def _run(what):
    return lambda report: Figures(*afresh(__name__, what))


def depth(scale, report):
    counts = (round(each * scale) for each in (10 * cluster.WAITING, cluster.WAITING))
    return nullcontext({f"{count:,} waiting": _run(count) for count in counts})


def holders(scale, report):
    return nullcontext({name: _run(name) for name in HOLDERS})


if __name__ == "__main__":
    what = sys.argv[1]
    print(json.dumps(HOLDERS[what]() if what in HOLDERS else _deep_queue(int(what))))
