"""One run of `gang`: the same pods under tenure, as one gang or singly, with leader election on."""

import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise

from tests.bench.run import wait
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


def run(backlog_name, scale, report):
    report("starting", 0, None)
    with ControlPlane() as plane:
        api, pods = plane.api, BACKLOGS[backlog_name].manifests(scale)
        api.create(pod_group_crd())
        report("creating Nodes and Pods", 0, None)
        api.create_many([*NODES.manifests(scale), *pods, pod_group("g", len(pods))])
        bindings, before = Tally(api, "Pod", "spec.nodeName!="), api.version("Lease")

        launched = time.monotonic()
        with Tenure(plane) as scheduler:
            wait(scheduler, bindings, len(pods), lambda done: report("binding", done, len(pods)))
            deciding = scheduler.metric("scheduler_scheduling_algorithm_duration_seconds_sum")
            # Replays the renewals so far, and waits for the one that ends the last gap.
            leases = api.watch(
                "Lease", before, 3, "kube-system", fieldSelector="metadata.name=tenure"
            )
            renewals = [datetime.fromisoformat(lease["spec"]["renewTime"]) for _, lease in leases]

    return Figures(
        seconds_deciding=deciding,
        seconds_until_all_bound=bindings.times[-1] - launched,
        longest_lease_gap=max(
            later - sooner for sooner, later in pairwise(renewals)
        ).total_seconds(),
    )
