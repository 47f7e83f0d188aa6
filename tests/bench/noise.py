"""`noise`: a backlog beside 20,000 pods that fit nowhere and nodes that report, or beside none."""

import math
import os
import signal
import threading
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count

from tests.bench.run import SHARE, rest, saved, start, usage, wait
from tests.bench.tally import Tally
from tests.bench.workloads import HIGH, NODES, WORKLOADS, Batch, misfit
from tests.rig import ControlPlane

MISFITS = Batch(20_000, lambda n: misfit(n, priority_class="high" if n % 20 < 2 else None))
# A kubelet reports a status that has not changed this often.
REPORT_SECONDS = 300


@dataclass(frozen=True)
class Figures:
    pods_per_second: float
    cpu_ms_per_pod: float
    peak_mib: float


@contextmanager
def contenders(scale, report):
    with (
        saved([NODES, HIGH, MISFITS], scale, report, then=_turn_away) as noisy,
        saved([NODES], scale, report) as quiet,
    ):
        yield {
            "noisy": partial(_run, noisy, True, scale),
            "quiet": partial(_run, quiet, False, scale),
        }


def _turn_away(plane):
    """So that no run has to write all their statuses again."""
    with start("tenure", plane) as scheduler:
        scheduler.wait_until_ready()
        rest(scheduler)


@contextmanager
def _heartbeats(api, nodes):
    over = threading.Event()

    def beat():
        begun = time.monotonic()
        for number in count(1):
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
            status = {"status": {"conditions": [ready]}}
            api.patch("Node", f"node-{number % nodes}", status, subresource="status")
            if over.wait(begun + number * REPORT_SECONDS / nodes - time.monotonic()):
                return

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _run(etcd, noisy, scale, report):
    report("starting")
    pods = WORKLOADS["basic"].backlog.manifests(scale)
    goal = math.ceil(SHARE * len(pods))
    with ControlPlane(saved=etcd) as plane, start("tenure", plane) as scheduler:
        scheduler.wait_until_ready()
        rest(scheduler)
        bindings = Tally(plane.api, "Pod", "spec.nodeName!=")
        report("creating Pods")
        # Otherwise the rate would be that of their creation.
        os.kill(scheduler.pid, signal.SIGSTOP)
        plane.api.create_many(pods)
        before = usage(scheduler.pid)[0]
        with _heartbeats(plane.api, NODES.size(scale)) if noisy else nullcontext():
            os.kill(scheduler.pid, signal.SIGCONT)
            wait(scheduler, bindings, goal, lambda done: report("binding", done, goal))
            cpu_seconds, peak_mib = usage(scheduler.pid)
    seconds = bindings.times[goal - 1] - bindings.times[0]
    return Figures(goal / seconds, 1000 * (cpu_seconds - before) / goal, peak_mib)
