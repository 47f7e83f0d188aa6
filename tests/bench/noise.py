"""`noise`: a backlog beside 20,000 pods that fit nowhere and nodes that report, or beside none."""

import math
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from tests.bench.run import SHARE, rest, saved, start, usage, wait
from tests.bench.tally import Tally
from tests.bench.workloads import HIGH, NODES, WORKLOADS, Batch, misfit
from tests.builders import HOSTNAME, ZONE, affinity, pod, term
from tests.rig import ControlPlane

GUARD = {"app": "guard"}
# A kubelet reports a status that has not changed this often.
REPORT_SECONDS = 300


def _guard(number):
    return pod(f"guard-{number}", labels=GUARD, node=f"node-{number}", priority_class="high")


def _misfit(number):
    """Of high priority, it could preempt, but its equals keep it out of every zone."""
    if number % 10:
        return misfit(number)
    shunning = affinity(far=[term(ZONE, GUARD), term(HOSTNAME, {"app": f"app-{number}"})])
    return pod(
        f"misfit-{number}", cpu=f"{100 + number // 10}m", affinity=shunning, priority_class="high"
    )


GUARDS = Batch(3, _guard)


@dataclass(frozen=True)
class Figures:
    pods_per_second: float
    cpu_ms_per_pod: float
    peak_mib: float


@contextmanager
def contenders(scale, report):
    with (
        saved(
            [NODES, HIGH, GUARDS, Batch(20_000, _misfit)], scale, report, then=_turn_away
        ) as noisy,
        saved([NODES], scale, report) as quiet,
    ):
        yield {
            "noisy": partial(_run, noisy, True, scale),
            "quiet": partial(_run, quiet, False, scale),
        }


def _turn_away(plane):
    """So that no run has to write all their statuses again."""
    with start("tenure", plane) as scheduler:
        _settle(scheduler, plane)


def _settle(scheduler, plane):
    scheduler.wait_until_ready()
    rest(scheduler)
    # Writing an Event for each pod that it turned away hardly keeps the scheduler busy.
    rest(plane.apiserver)


@contextmanager
def _heartbeats(api, nodes):
    """Side by side, since a busy API server answers more slowly than they are due."""
    over, interval = threading.Event(), REPORT_SECONDS / nodes

    def send(number):
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        status = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": now}]}
        if number % 10 == 0:
            status["images"] = [{"names": [f"pulled:{number}"], "sizeBytes": 10**8}]
        api.patch("Node", f"node-{number % nodes}", {"status": status}, subresource="status")

    def beat():
        begun, sent = time.monotonic(), []
        while not over.wait(begun + len(sent) * interval - time.monotonic()):
            sent.append(pool.submit(send, len(sent)))
        return sent

    with ThreadPoolExecutor(16) as pool:
        beating = pool.submit(beat)
        try:
            yield
        finally:
            over.set()
        for each in beating.result():
            each.result(timeout=5)


def _run(etcd, noisy, scale, report):
    report("starting")
    pods = WORKLOADS["basic"].backlog.manifests(scale)
    goal = math.ceil(SHARE * len(pods))
    with ControlPlane(saved=etcd) as plane, start("tenure", plane) as scheduler:
        _settle(scheduler, plane)
        bindings = Tally(plane.api, "Pod", "spec.nodeName!=")
        events = Tally(plane.api, "Event", "reason=Scheduled")
        report("creating Pods")
        # Otherwise the rate would be that of their creation.
        os.kill(scheduler.pid, signal.SIGSTOP)
        plane.api.create_many(pods)
        before = usage(scheduler.pid)[0]
        with _heartbeats(plane.api, NODES.size(scale)) if noisy else nullcontext():
            os.kill(scheduler.pid, signal.SIGCONT)
            wait(scheduler, bindings, goal, lambda done: report("binding", done, goal))
            wait(scheduler, events, goal, lambda done: report("writing Events", done, goal))
            cpu_seconds, peak_mib = usage(scheduler.pid)
    seconds = bindings.times[goal - 1] - bindings.times[0]
    return Figures(goal / seconds, 1000 * (cpu_seconds - before) / goal, peak_mib)
