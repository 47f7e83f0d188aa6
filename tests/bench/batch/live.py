"""`batch`: jobs end all the time under a deep queue, on the real server."""

import random
import re
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np

from tests.bench import run
from tests.bench.batch import cluster
from tests.bench.batch.offline import ENDS, ENDS_PER_SECOND
from tests.bench.tally import Tally
from tests.bench.workloads import WORKLOADS
from tests.rig import ApiError, ControlPlane
from tests.rig.api import concurrently
from tests.rig.chart import quota_crd

# In the log. Room on such a node may have stood idle on purpose.
_HELD = re.compile(r"It starts by \S+ on (n\d+)|Node (n\d+) is held for it")


@dataclass(frozen=True)
class Figures:
    cpu_ms_per_pod: float
    reuse_median_ms: float
    reuse_p99_ms: float
    unheld_p99_ms: float
    longest_stall_ms: float
    busy_percent: float
    peak_mib: float


@contextmanager
def contenders(scale, report):
    nodes, ends, basic = round(cluster.NODES * scale), round(ENDS * scale), WORKLOADS["basic"]

    def fill(plane):
        report("creating the cluster and its jobs")
        plane.api.create(quota_crd(), *cluster.namespaces(), *cluster.objects(0)[:1])
        plane.api.create_many(cluster.objects(nodes)[1:])
        pods = nodes * cluster.GPUS + round(cluster.WAITING * scale) + ends
        plane.api.create_many(chain.from_iterable(cluster.jobs(pods)))

    with (
        run.saved([], scale, report, then=fill) as etcd,
        run.saved([*basic.cluster, basic.backlog], scale, report) as plain,
    ):
        yield {
            "tenure": partial(_run, etcd, nodes, ends),
            "basic": partial(run.run, basic, plain, scale, "tenure"),
        }


@contextmanager
def _probed(scheduler):
    """Gives the times of the answers to /healthz, which come only while the loop turns."""
    answers, stopped = [], threading.Event()

    def probe():
        while not stopped.wait(0.02):
            scheduler.get("/healthz")
            answers.append(time.monotonic())

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    yield answers
    stopped.set()
    thread.join()


def _running(api):
    """By job."""
    jobs, selector = defaultdict(list), "spec.nodeName!=,status.phase=Pending"
    for pod in api.list("Pod", None, fieldSelector=selector):
        jobs[cluster.job_of(pod["metadata"]["name"])].append(pod)
    return jobs


def _end_jobs(api, jobs, count, report):
    """Returns by node the times at which pods ended there."""
    times, began, ended = defaultdict(list), time.monotonic(), 0

    def end(pod):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        times[pod["spec"]["nodeName"]].append(time.monotonic())
        with suppress(ApiError):  # It has been evicted.
            status = {"status": {"phase": "Succeeded"}}
            api.patch("Pod", name, status, namespace, subresource="status")

    for name in random.Random(0).sample(sorted(jobs), len(jobs)):
        concurrently(end, jobs[name])
        report("ending jobs", ended := ended + len(jobs[name]), count)
        time.sleep(max(0, began + ended / ENDS_PER_SECOND - time.monotonic()))
        if ended >= count:
            break
    return times


def _delays(jobs, bound_at, ends):
    """For each job that started, from the last end on any of its nodes to its first Binding."""
    for pods in jobs.values():
        if times := list(filter(None, (bound_at.get(pod["metadata"]["name"]) for pod in pods))):
            there = sorted(time for pod in pods for time in ends[pod["spec"]["nodeName"]])
            if earlier := bisect_left(there, min(times)):
                yield min(times) - there[earlier - 1]


def _run(etcd, nodes, count, report):
    report("starting")
    with ControlPlane(saved=etcd) as plane, run.start("tenure", plane) as scheduler:
        api = plane.api
        scheduler.wait_until_ready()
        report("filling the cluster, and telling the rest why they wait")
        for _ in range(3):
            run.rest(scheduler)
        # The first ends build columns over the whole queue, once.
        _end_jobs(api, _running(api), count // 20, report)
        run.rest(scheduler)
        jobs, bindings = _running(api), Tally(api, "Pod", "spec.nodeName!=")
        run.rest(plane.apiserver)
        before = run.usage(scheduler.pid)[0]
        with _probed(scheduler) as answers:
            ends = _end_jobs(api, jobs, count, report)
            run.rest(scheduler)
        cpu_seconds, peak_mib = run.usage(scheduler.pid)
        bound_at, jobs = dict(zip(bindings.names, bindings.times, strict=False)), _running(api)
        assert not [line for line in scheduler.logs if "exception" in line]
        held = {x for found in _HELD.findall(scheduler.output) for x in found}
    unheld = {k: x for k, x in jobs.items() if held.isdisjoint(y["spec"]["nodeName"] for y in x)}
    delays = 1000 * np.array(list(_delays(jobs, bound_at, ends)))
    return Figures(
        cpu_ms_per_pod=1000 * (cpu_seconds - before) / len(bound_at),
        reuse_median_ms=np.median(delays),
        reuse_p99_ms=np.percentile(delays, 99),
        unheld_p99_ms=1000 * np.percentile(list(_delays(unheld, bound_at, ends)), 99),
        longest_stall_ms=1000 * max(later - sooner for sooner, later in pairwise(answers)),
        busy_percent=100 * sum(map(len, jobs.values())) / (nodes * cluster.GPUS),
        peak_mib=peak_mib,
    )
