"""PodDisruptionBudgets as their controller and the Eviction API see them."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.manifests.shapes import Manifest
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import LabelSelector, Selector, selects


def selector_of(manifest: Manifest) -> Selector | None:
    """Unlike in preemption, an empty one covers its whole namespace."""
    given = manifest.get("spec", {}).get("selector")
    return None if given is None else msgspec.convert(given, LabelSelector).requirements


def _scaled(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(int(amount[:-1]) * total / 100)


def _owned(pod: Pod) -> bool:
    return pod.controller is not None


def _unscaled(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind in ("Job", "DaemonSet")


def allowed_by(manifest: Manifest, cluster: Cluster, pending: Iterable[Pod]) -> int:
    """Every pod that has a node and is not terminating is taken to be ready."""
    namespace, selector = manifest["metadata"]["namespace"], selector_of(manifest)
    if selector is None:
        return 0
    pods, spec = cluster.pods.all(), manifest["spec"]
    covered = pods.values(columns.namespace).among([namespace]) & columns.selected(pods, selector)
    ready = covered & (pods.floats(columns.deleted_at) == math.inf)
    healthy, least = int(np.count_nonzero(ready)), spec.get("minAvailable")
    if isinstance(least, int):
        return max(0, healthy - least)
    # The other forms go by the replicas of the pods' controllers. Without those, none may go.
    waiting = [x for x in pending if x.namespace == namespace and selects(selector, x.labels)]
    expected = int(np.count_nonzero(ready & pods.flags(_owned))) + sum(map(_owned, waiting))
    if not expected or (covered & pods.flags(_unscaled)).any() or any(map(_unscaled, waiting)):
        return 0
    if "maxUnavailable" in spec:
        least = max(0, expected - _scaled(spec["maxUnavailable"], expected))
    return 0 if least is None else max(0, healthy - _scaled(least, expected))
