"""One run: a fresh control plane, a workload, and one scheduler that works off its backlog."""

import math
import os
import sys
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from tests.bench.tally import Tally
from tests.rig import ControlPlane, KubeScheduler, Tenure, eventually
from tests.rig.process import Process, mebibytes, scratch
from tests.rig.schedulers import Scheduler


def _binder(plane, config):
    command = [sys.executable, Path(__file__).with_name("binder.py")]
    return Scheduler([*command, plane.url, plane.ca_file, plane.token], plane.folder / "binder.log")


SCHEDULERS = {"tenure": Tenure, "kube-scheduler": KubeScheduler, "limit": _binder}
SHARE = 0.98  # A few stragglers in backoff say nothing about throughput.
STALL_SECONDS = 180


@dataclass(frozen=True)
class Figures:
    pods_per_second: float
    pods_per_second_with_events: float
    seconds_to_first_binding: float
    cpu_ms_per_pod: float
    peak_mib: float


@contextmanager
def saved(batches, scale, report, then=lambda plane: None):
    """A folder from which any number of control planes can start with these objects."""
    with scratch() as folder:
        with ControlPlane() as plane:
            for batch in batches:
                manifests = batch.manifests(scale)
                report(f"creating {manifests[0]['kind']}s")
                # A CRD is waited for.
                plane.api.create_many(manifests) if manifests[1:] else plane.api.create(*manifests)
            then(plane)
            plane.save(folder)
        yield folder


def start(name, plane, *, disabled=(), elect=False):
    plugins = {"multiPoint": {"disabled": [{"name": each} for each in disabled]}}
    config = {
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": elect},
        "profiles": [{"schedulerName": "tenure", "plugins": plugins}],
    }
    return SCHEDULERS[name](plane, config)


def run(workload, folder, scale, name, report, *, profile=None, disabled=()):
    """Measure once. `report` is told the stage, how much of it is done, and out of what."""
    report("starting")
    goal = math.ceil(SHARE * workload.backlog.size(scale))
    with ControlPlane(saved=folder) as plane:
        bindings = Tally(plane.api, "Pod", "spec.nodeName!=")
        events = Tally(plane.api, "Event", "reason=Scheduled")
        report("waiting for the control plane to rest")
        rest(plane.apiserver)
        launched = time.monotonic()
        with (
            start(name, plane, disabled=disabled) as scheduler,
            _profiled(scheduler, profile) if profile else nullcontext(),
        ):
            wait(scheduler, bindings, goal, lambda done: report("binding", done, goal))
            wait(scheduler, events, goal, lambda done: report("writing Events", done, goal))
            cpu_seconds, peak_mib = usage(scheduler.pid)

    first, bound = bindings.times[0], bindings.times[goal - 1]
    # Preemption comes before the first Binding, and must be timed too.
    begun = launched if workload.preempts else first
    return Figures(
        pods_per_second=goal / (bound - begun),
        pods_per_second_with_events=goal / (max(bound, events.times[goal - 1]) - begun),
        seconds_to_first_binding=first - launched,
        cpu_ms_per_pod=1000 * cpu_seconds / goal,
        peak_mib=peak_mib,
    )


def rest(process):
    """Wait until it uses under a fifth of a core."""

    def resting():
        before = usage(process.pid)[0]
        time.sleep(0.5)
        return usage(process.pid)[0] - before < 0.1

    process.wait_until(resting, STALL_SECONDS * 3)


def wait(scheduler, tally, goal, report):
    while (done := len(tally.times)) < goal:
        report(done)
        scheduler.wait_until(lambda: len(tally.times) > done, STALL_SECONDS)
        time.sleep(0.02)


def longest_lease_gap(api, version, name="tenure"):
    """Replays the renewals since that version, and waits for the one that ends the last gap."""
    leases = api.watch("Lease", version, 3, "kube-system", fieldSelector=f"metadata.name={name}")
    renewals = (lease["spec"].get("renewTime") for _, lease in leases)
    times = [datetime.fromisoformat(each) for each in renewals if each]
    return max(later - sooner for sooner, later in pairwise(times)).total_seconds()


def usage(pid):
    """The user and system seconds of a process so far, and its peak resident MiB."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks = int(after_name[11]) + int(after_name[12])
    return ticks / os.sysconf("SC_CLK_TCK"), mebibytes(pid, "VmHWM")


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
