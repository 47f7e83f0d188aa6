"""`large`: how long plain pods take beside objects with very long lists."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tests.bench.large_objects import labelled_node, large_pod
from tests.bench.run import STALL_SECONDS, longest_lease_gap, rest, saved, start, usage
from tests.bench.tally import Tally
from tests.bench.workloads import Batch, small_pod, standing_pod
from tests.rig import ControlPlane

NODES, STANDING = Batch(3000, labelled_node), Batch(30_000, standing_pod)
PODS, WARMING = 100, 5
# Each shape, with its length. The pending pods are about as large as tenure accepts.
BOUND = {
    "anti-affinity, absent keys": 45_000,
    "anti-affinity, distinct selectors": 20_000,
    "preferred affinity, common keys": 15_000,
}
PENDING = {
    "node terms, absent keys": 8000,
    "anti-affinity, absent keys": 500,
    "spread, common keys": 200,
}


@dataclass(frozen=True)
class Figures:
    seconds_beside_large: float
    cpu_ms_per_pod: float
    seconds_alone: float
    longest_lease_gap: float
    peak_mib: float


@contextmanager
def contenders(scale, report):
    with saved([NODES, STANDING], scale, report) as etcd:
        yield {name: partial(_run, etcd, name, scale) for name in ("tenure", "kube-scheduler")}


def _large_pods(scale):
    for where, shapes in (({"node": "node-0"}, BOUND), ({}, PENDING)):
        for number, (shape, length) in enumerate(shapes.items()):
            name = f"large-{'bound' if where else 'pending'}-{number}"
            yield large_pod(shape, max(2, round(length * min(1, scale))), name, **where)


def _run(etcd, name, scale, report):
    report("starting")
    with ControlPlane(saved=etcd) as plane, start(name, plane, elect=True) as scheduler:
        api = plane.api
        bindings = Tally(api, "Pod", "spec.nodeName!=")

        def plain():
            bound = zip(bindings.names, bindings.times, strict=False)
            return [when for pod, when in bound if pod.startswith("pod-")]

        def bind(stage, count):
            done, begun = len(plain()), time.monotonic()
            api.create_many(small_pod(done + number) for number in range(count))
            report(stage)
            scheduler.wait_until(lambda: len(plain()) == done + count, 3 * STALL_SECONDS)
            return plain()[-1] - begun

        bind("warming up", WARMING)
        rest(plane.apiserver)
        alone = bind("binding alone", PODS)
        version, before = api.version("Lease"), usage(scheduler.pid)[0]
        report("creating large pods")
        api.create(*_large_pods(scale))
        beside = bind("binding beside them", PODS)
        cpu_seconds, peak_mib = usage(scheduler.pid)
        time.sleep(3)  # So that there are two renewals, however quick it was.
        gap = longest_lease_gap(api, version, name)
    return Figures(beside, 1000 * (cpu_seconds - before) / PODS, alone, gap, peak_mib)
