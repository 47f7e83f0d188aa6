"""Which evictions would break a PodDisruptionBudget."""

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod


def places(rows: Ints) -> Ints:
    """For sorted node rows, the place of each among those of its node: 0, 1, 2, 0, 1, ..."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _labelled(pod: Pod) -> bool:
    return bool(pod.labels)


def over_budget(cluster: Cluster, pods: Rows[Pod]) -> Mask:
    """`pods` are sorted by node. Each node starts with whole budgets and spends them in order."""
    over = np.zeros(pods.size, np.bool_)
    budgets = cluster.objects(DISRUPTION_BUDGETS).values()
    if not budgets:
        return over
    rows, namespaces = pods.ints(cluster.row_of), pods.values(columns.namespace)
    most_on_a_node = places(rows).max() + 1
    for budget in budgets:
        if not budget.selector or budget.disruptions_allowed >= most_on_a_node:
            continue
        near = np.flatnonzero(namespaces.among([budget.namespace]))
        if not near.size:
            continue
        neighbours = pods.only(near)
        spending = near[columns.selected(neighbours, budget.selector) & neighbours.flags(_labelled)]
        if budget.disrupted_pods:
            counted = [pod.name in budget.disrupted_pods for pod in pods.only(spending)]
            spending = spending[~np.array(counted, np.bool_)]
        over[spending[places(rows[spending]) >= budget.disruptions_allowed]] = True
    return over
