"""How much work an eviction throws away."""

import math

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Rows
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.requests import is_extended


def unsaved_since(pod: Pod) -> float:
    """Infinite for a pod that has nothing to lose."""
    if pod.terminating or pod.stage is Stage.WAITING:
        return math.inf
    return max(
        pod.checkpointed_at, pod.started_at if pod.started_at < math.inf else pod.scheduled_at
    )


def work_lost(cluster: Cluster, pods: Rows[Pod], at: float) -> Floats:
    """Seconds times the pod's largest share of any of the cluster's resources."""
    shares, nodes = np.zeros(pods.size), cluster.nodes.all()
    for name in pods.keys(columns.asked) & nodes.keys(columns.offered):
        counts = name in ("cpu", "memory") or is_extended(name)
        if counts and (total := nodes.ints(columns.allocatable, name).sum(dtype=np.float64)):
            shares = np.maximum(shares, pods.ints(columns.request, name) / total)
    lost: Floats = shares * (at - pods.floats(unsaved_since)).clip(0)
    return lost


def gpus(pod: Pod) -> int:
    """Of any vendor, such as `nvidia.com/gpu`."""
    return sum(x for name, x in pod.requests.amounts.items() if name.endswith("/gpu"))
