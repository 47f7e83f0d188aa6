"""One run of `gang`: the same pods under tenure, as one gang or singly, with leader election on."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from tests.bench.run import longest_lease_gap, wait
from tests.bench.tally import Tally
from tests.bench.workloads import NODES, Batch, small_pod
from tests.builders import pod_group
from tests.rig import ControlPlane, Tenure
from tests.rig.chart import pod_group_crd

BACKLOGS = {
    "as a gang": Batch(1000, partial(small_pod, labels={"scheduling.x-k8s.io/pod-group": "g"})),
    "singly": Batch(1000, small_pod),
}


@dataclass(frozen=True)
class Figures:
    seconds_deciding: float
    seconds_until_all_bound: float
    longest_lease_gap: float


def contenders(scale, report):
    return nullcontext({name: partial(_run, name, scale) for name in BACKLOGS})


def _run(backlog_name, scale, report):
    report("starting")
    with ControlPlane() as plane:
        api, pods = plane.api, BACKLOGS[backlog_name].manifests(scale)
        api.create(pod_group_crd())
        report("creating Nodes and Pods")
        api.create_many([*NODES.manifests(scale), *pods, pod_group("g", len(pods))])
        bindings, before = Tally(api, "Pod", "spec.nodeName!="), api.version("Lease")

        launched = time.monotonic()
        with Tenure(plane) as scheduler:
            wait(scheduler, bindings, len(pods), lambda done: report("binding", done, len(pods)))
            deciding = scheduler.metric("scheduler_scheduling_algorithm_duration_seconds_sum")
            gap = longest_lease_gap(api, before)
    return Figures(deciding, bindings.times[-1] - launched, gap)
