"""What an eviction costs: how much work it throws away, and how plans compare."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.groups import Gang
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Rows
from scheduler.framework.plan import Plan
from scheduler.framework.profile import Profile
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.requests import is_extended, is_gpu
from scheduler.preemption.budgets import over_budget
from scheduler.preemption.candidates import going, slow

# The importance of a victim that is going anyway.
NOBODY = -(2**40)


def _unsaved_since(pod: Pod) -> float:
    if pod.terminating or pod.stage is Stage.WAITING:
        return math.inf
    return pod.started_at if pod.started_at < math.inf else pod.scheduled_at


def _began_as_one(gang: Gang) -> float:
    """A replacement carries on the work of the member that it replaces."""
    return math.inf if gang.spare else gang.started_at


def _checkpointed_at(each: Pod | Gang) -> float:
    return each.checkpointed_at


def unsaved_since(cluster: Cluster, pods: Rows[Pod]) -> Floats:
    """Infinite for a pod that has nothing to lose. A gang's members work and save as one."""
    began, saved = pods.floats(_unsaved_since), pods.floats(_checkpointed_at)
    if cluster.groups.members:
        gangs = cluster.groups.of(pods)
        began = np.minimum(began, gangs.floats(_began_as_one))
        saved = np.maximum(saved, gangs.floats(_checkpointed_at))
    return np.maximum(began, saved)


def _total(nodes: Rows[Node], name: str) -> float:
    counts = name in ("cpu", "memory") or is_extended(name)
    return float(nodes.ints(columns.allocatable, name).sum(dtype=np.float64)) if counts else 0


def _totals(cluster: Cluster, names: Iterable[str]) -> dict[str, float]:
    offered = cluster.nodes.all().keys(columns.offered) & names
    return {x: total for x in offered if (total := cluster.nodes.derived(_total, x))}


def shares(cluster: Cluster, pods: Rows[Pod]) -> Floats:
    """Each pod's largest share of any of the cluster's resources."""
    found = np.zeros(pods.size)
    for name, total in _totals(cluster, pods.keys(columns.asked)).items():
        found = np.maximum(found, pods.ints(columns.request, name) / total)
    return found


def share_of(cluster: Cluster, pod: Pod) -> float:
    """The same for a pod that need not be placed."""
    amounts = pod.requests.amounts
    return max((amounts[x] / total for x, total in _totals(cluster, amounts).items()), default=0)


def work_lost(profile: Profile, pods: Rows[Pod], at: float) -> Floats:
    """Seconds times the share. A pod that is going anyway loses nothing more."""
    cluster = profile.cluster
    at = at if at < math.inf else cluster.now()
    seconds = (at - unsaved_since(cluster, pods)).clip(0)
    lost: Floats = shares(cluster, pods) * seconds * ~going(cluster, pods)
    return lost * profile.precedence.reluctance(pods)


class Cost(NamedTuple):
    """The cheaper of two plans is the lesser."""

    over_budget: int
    slow: bool
    # The highest of any victim: with its gang, and on its own.
    importance: int
    priority: int
    work: float
    victims: int


def cost_of(profile: Profile, plan: Plan, at: float) -> Cost:
    cluster, precedence = profile.cluster, profile.precedence
    every = cluster.pods.rows(pod.uid for pod in plan.victims)
    pods = every.only(~going(cluster, every))
    together, strict = np.zeros(pods.size, np.int64), profile.strict_budgets
    return Cost(
        int(over_budget(cluster, pods, together, strict=strict).sum()) if pods.size else 0,
        bool(slow(every, at).any()),
        int(precedence.importance(pods).max(initial=NOBODY)),
        int(pods.ints(precedence.queue_priority).max(initial=NOBODY)),
        float(work_lost(profile, pods, at).sum()) if profile.least_work_lost else 0,
        pods.size,
    )


def gpus(pod: Pod) -> int:
    return sum(x for name, x in pod.requests.amounts.items() if is_gpu(name))
