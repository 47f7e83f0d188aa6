"""`trickle`: how long a pod waits for its Binding while pods come at 20 a second."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median, quantiles

from tests.bench.run import rest, saved, start, wait
from tests.bench.tally import Tally
from tests.bench.workloads import NODES, small_pod
from tests.rig import ControlPlane

RATE, PODS, WARMING = 20, 500, 20


@dataclass(frozen=True)
class Figures:
    p99_ms: float
    median_ms: float


@contextmanager
def contenders(scale, report):
    with saved([NODES], scale, report) as etcd:
        yield {name: partial(_run, etcd, name) for name in ("tenure", "kube-scheduler")}


def _run(etcd, name, report):
    report("starting")
    with ControlPlane(saved=etcd) as plane, start(name, plane) as scheduler:
        bindings, created = Tally(plane.api, "Pod", "spec.nodeName!="), {}
        plane.api.create_many(small_pod(PODS + number) for number in range(WARMING))
        wait(scheduler, bindings, WARMING, lambda done: report("warming up", done, WARMING))
        rest(plane.apiserver)
        begun = time.monotonic()
        for number in range(PODS):
            report("creating pods", number, PODS)
            time.sleep(max(0, begun + number / RATE - time.monotonic()))
            created[f"pod-{number}"] = time.monotonic()
            plane.api.create(small_pod(number))
        wait(scheduler, bindings, WARMING + PODS, lambda done: report("binding"))
    bound = dict(zip(bindings.names, bindings.times, strict=True))
    waits = [1000 * (bound[pod] - since) for pod, since in created.items()]
    return Figures(quantiles(waits, n=100)[-1], median(waits))
