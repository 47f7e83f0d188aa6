"""Which evictions would break a PodDisruptionBudget."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS, DisruptionBudget
from scheduler.objects.meta import AssumedObject
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.selectors import selects


def positions(rows: Ints) -> Ints:
    """For sorted node rows, the position of each among those of its node: 0, 1, 2, 0, 1, ..."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _labelled(pod: Pod) -> bool:
    return bool(pod.labels)


def _running(pod: Pod) -> bool:
    return not pod.terminating and pod.stage is not Stage.WAITING


def over_budget(cluster: Cluster, pods: Rows[Pod], rows: Ints, *, strict: bool) -> Mask:
    """`pods` are sorted by `rows`. Each node starts with whole budgets and spends them in order.

    They count as in kube-scheduler or, if `strict`, as in the Eviction API.
    """
    over = np.zeros(pods.size, np.bool_)
    budgets = cluster.objects(DISRUPTION_BUDGETS).values()
    if not budgets:
        return over
    namespaces = pods.values(columns.namespace)
    most_on_a_node = positions(rows).max() + 1
    for budget in budgets:
        if (
            not (budget.selector or (strict and budget.covers_all))
            or budget.disruptions_allowed >= most_on_a_node
        ):
            continue
        near = np.flatnonzero(namespaces.among([budget.namespace]))
        if not near.size:
            continue
        neighbours = pods.only(near)
        counts = neighbours.flags(_running if strict else _labelled)
        spending = near[columns.selected(neighbours, budget.selector) & counts]
        if budget.disrupted_pods:
            counted = [pod.name in budget.disrupted_pods for pod in pods.only(spending)]
            spending = spending[~np.array(counted, np.bool_)]
        over[spending[positions(rows[spending]) >= budget.disruptions_allowed]] = True
    return over


def covers(budget: DisruptionBudget, pod: Pod) -> bool:
    selected = budget.covers_all or (bool(budget.selector) and selects(budget.selector, pod.labels))
    return pod.namespace == budget.namespace and selected


def spent(budget: DisruptionBudget, victims: Iterable[Pod]) -> DisruptionBudget:
    """With these evictions taken off, as the Eviction API would."""
    names = {pod.name for pod in victims if covers(budget, pod)} - budget.disrupted_pods
    left = budget.disruptions_allowed - len(names)
    return replace(budget, disruptions_allowed=left, disrupted_pods=budget.disrupted_pods | names)


def spend(cluster: Cluster, victims: tuple[Pod, ...]) -> None:
    """Inside a trial."""
    running = [pod for pod in victims if not pod.terminating]
    for key, budget in list(cluster.objects(DISRUPTION_BUDGETS).items()):
        if any(covers(budget, pod) for pod in running):
            left = AssumedObject(DISRUPTION_BUDGETS, key, spent(budget, running))
            cluster.assume(assumer(key), (left,))


def assumer(key: str) -> str:
    """The owner of what is assumed of a budget."""
    return f"budget {key}"
