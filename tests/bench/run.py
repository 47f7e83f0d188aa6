"""One run: a fresh control plane, a workload, and one scheduler that works off its backlog."""

import math
import os
import re
import sys
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from tests.bench.tally import Tally
from tests.rig import ControlPlane, KubeScheduler, Tenure, eventually
from tests.rig.process import Process

SCHEDULERS = {"tenure": Tenure, "kube-scheduler": KubeScheduler}
SHARE = 0.98  # A few stragglers in backoff say nothing about throughput.
STALL_SECONDS = 180


@dataclass(frozen=True)
class Figures:
    pods_per_second: float
    pods_per_second_with_events: float
    seconds_to_first_binding: float
    cpu_ms_per_pod: float
    peak_mib: float


def run(workload, scheduler_name, scale, profile, report, disabled=()):
    """Measure once. `report` is told the stage, how much of it is done, and out of what."""
    report("starting", 0, None)
    with ControlPlane(controllers=workload.controllers) as plane:
        for batch in [*workload.cluster, workload.backlog]:
            manifests = batch.manifests(scale)
            report(f"creating {manifests[0]['kind']}s", 0, None)
            plane.api.create_many(manifests)
        # The PV controller must have seen every volume before a scheduler may use it.
        eventually(lambda: _all_available(plane.api), STALL_SECONDS)
        goal = math.ceil(SHARE * len(manifests))
        bindings = Tally(plane.api, "Pod", "spec.nodeName!=")
        events = Tally(plane.api, "Event", "reason=Scheduled")
        config = {
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "tenure"}],
        }
        if disabled:
            names = [{"name": name} for name in disabled]
            config["profiles"][0]["plugins"] = {"multiPoint": {"disabled": names}}

        launched = time.monotonic()
        with (
            SCHEDULERS[scheduler_name](plane, config) as scheduler,
            _profiled(scheduler, profile) if profile else nullcontext(),
        ):
            wait(scheduler, bindings, goal, lambda done: report("binding", done, goal))
            wait(scheduler, events, goal, lambda done: report("writing Events", done, goal))
            cpu_seconds, peak_mib = _usage(scheduler.pid)

    first, bound = bindings.times[0], bindings.times[goal - 1]
    start = launched if workload.timed_from_start else first
    return Figures(
        pods_per_second=goal / (bound - start),
        pods_per_second_with_events=goal / (max(bound, events.times[goal - 1]) - start),
        seconds_to_first_binding=first - launched,
        cpu_ms_per_pod=1000 * cpu_seconds / goal,
        peak_mib=peak_mib,
    )


def wait(scheduler, tally, goal, report):
    while (done := len(tally.times)) < goal:
        report(done)
        scheduler.wait_until(lambda: len(tally.times) > done, STALL_SECONDS)
        time.sleep(0.02)


def _all_available(api):
    return all(each["status"]["phase"] == "Available" for each in api.list("PersistentVolume"))


def _usage(pid):
    """The user and system seconds of a process so far, and its peak resident MiB."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks = int(after_name[11]) + int(after_name[12])
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return ticks / os.sysconf("SC_CLK_TCK"), int(peak[1]) / 1024


@contextmanager
def _profiled(scheduler, file):
    file.unlink(missing_ok=True)
    form = {".svg": "flamegraph", ".json": "speedscope"}.get(file.suffix, "raw")
    command = [Path(sys.executable).with_name("py-spy"), "record", "--nonblocking"]
    command += ["--pid", str(scheduler.pid), "--format", form, "--output", file]
    spy = Process(command, scheduler.log.with_name("py-spy.log"))
    try:
        yield
        scheduler.kill()  # py-spy writes its file when its subject ends.
        eventually(lambda: not spy.running)
        if not file.exists():
            raise RuntimeError(f"py-spy wrote no profile:\n{spy.output}")
    finally:
        spy.kill()
