"""`size`: starting, and taking over, among 150,000 pods as a real cluster has them."""

import time
from base64 import b64decode, b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from tests.bench import dump
from tests.bench.run import STALL_SECONDS, longest_lease_gap, rest, saved, start, usage, wait
from tests.bench.tally import Tally
from tests.bench.workloads import Batch, small_pod
from tests.builders import node, pod, priority_class, quota
from tests.rig import ControlPlane
from tests.rig.api import concurrently
from tests.rig.chart import quota_crd

NODES, PODS_PER_NODE = 5000, 30
# Nodes' numbers start here, so that all their names are as long.
FIRST = 10_000
_SERVER_SET = ("uid", "creationTimestamp", "resourceVersion")


@dataclass(frozen=True)
class Figures:
    seconds_to_first_binding: float
    peak_mib: float


@dataclass(frozen=True)
class FiguresWithTakeover(Figures):
    seconds_to_take_over: float
    longest_lease_gap: float


def _new(manifest):
    metadata = {key: x for key, x in manifest["metadata"].items() if key not in _SERVER_SET}
    return manifest | {"metadata": metadata}


@contextmanager
def contenders(scale, report):
    nodes = Batch(NODES, lambda number: _new(dump.node(FIRST + number)))
    with saved([nodes], scale, report, then=partial(_fill, nodes.size(scale), report)) as etcd:
        yield {name: partial(_run, etcd, name) for name in ("tenure", "kube-scheduler")}


def _fill(nodes, report, plane):
    """Each app's first pod goes through the API server. Its replicas are copied inside etcd."""
    api, firsts = plane.api, range(0, nodes * PODS_PER_NODE, dump.REPLICAS)

    def made(number):
        return dump.pod(number, f"node-{FIRST + number % nodes}")

    def create(number):
        manifest = made(number)
        meta = api.create(_new(manifest))["metadata"]
        status = {"status": manifest["status"]}
        api.patch("Pod", meta["name"], status, meta["namespace"], subresource="status")
        return number, meta

    report("creating Pods")
    for name in {made(number)["metadata"]["namespace"] for number in firsts}:
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    created = concurrently(create, firsts)
    plane.kill_apiserver()
    for done, (first, meta) in enumerate(created):
        report("copying Pods", done, len(created))
        key = f"/registry/pods/{meta['namespace']}/{meta['name']}".encode()
        (stored,) = plane.ask_etcd("range", {"key": b64encode(key).decode()})["kvs"]
        puts = []
        for number in range(first + 1, first + dump.REPLICAS):
            # Each for one as long, which leaves the protobuf valid.
            swaps = {
                meta["uid"]: dump.uid(str(number)),
                meta["name"]: f"{meta['name'][:-5]}{number:05x}",
                f"access-{first:05x}": f"access-{number:05x}",
                f"node-{FIRST + first % nodes}": f"node-{FIRST + number % nodes}",
            }
            copy = {"key": key, "value": b64decode(stored["value"])}
            for old, new in swaps.items():
                copy = {part: x.replace(old.encode(), new.encode()) for part, x in copy.items()}
            puts.append({"request_put": {part: b64encode(x).decode() for part, x in copy.items()}})
        plane.ask_etcd("txn", {"success": puts})


def _run(etcd, name, report):
    report("starting")
    with ControlPlane(saved=etcd) as plane:
        api = plane.api
        rest(plane.apiserver)
        bindings = Tally(api, "Pod", "spec.nodeName!=")
        api.create(small_pod(0))
        before, launched = api.version("Lease"), time.monotonic()
        with start(name, plane, elect=True) as scheduler:
            wait(scheduler, bindings, 1, lambda done: report("listing"))
            first = bindings.times[0] - launched
            if name != "tenure":
                return Figures(first, usage(scheduler.pid)[1])
            peak_mib, gap = usage(scheduler.pid)[1], longest_lease_gap(api, before)
            report("a standby follows")
            return FiguresWithTakeover(first, peak_mib, _takeover(plane, scheduler, bindings), gap)


def _takeover(plane, leader, bindings):
    """The leader dies, with a hold in place and a quota that counts every pod."""
    api, gpu = plane.api, {"gpu": 8}

    def hold():
        return api.get("Pod", "urgent")["metadata"].get("annotations", {}).get("tenure/hold")

    api.create(quota_crd(), quota("default", {"cpu": "100"}), node("gpus", **gpu))
    api.create(priority_class("batch", 0, minimum=100, seconds=3600), priority_class("urgent", 10))
    api.create(pod("batch", priority_class="batch", **gpu))
    leader.wait_until(lambda: api.node_of("batch"), STALL_SECONDS)
    api.create(pod("urgent", priority_class="urgent", **gpu))
    leader.wait_until(hold, STALL_SECONDS)
    with start("tenure", plane, elect=True) as standby:
        standby.wait_until(standby.ready, STALL_SECONDS)
        rest(standby)
        promised, done = hold(), len(bindings.times)
        leader.kill()
        api.create(small_pod(1))
        wait(standby, bindings, done + 1, lambda done: None)
        bound_at = bindings.times[done] + time.time() - time.monotonic()
        won = api.get("Lease", "tenure", "kube-system")["spec"]["acquireTime"]
        rest(standby)
        assert (hold(), standby.metric("tenure_holds")) == (promised, 1)
    return bound_at - datetime.fromisoformat(won).timestamp()
