"""One scheduling cycle: where a pod goes, or why it waits and until when. It changes nothing."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

import numpy as np

from scheduler.cluster.table import Ints
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import Plugin, UnschedulableError
from scheduler.framework.preemption import OVERSTAY, Cause, Eviction, Search
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod


class Placement(NamedTuple):
    node_name: str


class Rejection(NamedTuple):
    message: str
    # The plugins that rejected it, and the others whose events could open a way by preemption.
    plugins: frozenset[Plugin] = frozenset()
    also_woken_by: frozenset[Plugin] = frozenset()
    # When time alone may change the answer.
    retry_at: float = math.inf
    eviction: Eviction | None = None
    # Only a toleration stands in its way.
    blocked: bool = False
    tried_preemption: bool = False


def decide(
    profile: Profile, pod: Pod, now: float, passed_over: Mapping[str, float]
) -> Placement | Rejection:
    """`passed_over` has, by UID, until when a pod is not to be chosen as a victim."""
    cluster = profile.cluster
    if not cluster.node_count:
        return Rejection("no nodes available to schedule pods")
    try:
        filtering = Filtering(profile, pod)
    except UnschedulableError as error:
        return Rejection(_unavailable(profile, str(error)), frozenset([error.plugin]))
    nominee = cluster.nominees.get(pod.uid)
    if nominee and filtering.feasible(View.of(cluster, nominee.node_name))[0]:
        return Placement(nominee.node_name)
    nodes = View(cluster)
    feasible = filtering.feasible(nodes)
    if feasible.any():
        return Placement(_best(profile, pod, nodes if feasible.all() else nodes.only(feasible)))
    return _reject(profile, pod, filtering, now, passed_over)


def scores(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Ints | int]:
    """Each plugin's weighted score for the feasible nodes."""
    return {
        plugin: score if weight == 1 else score * weight
        for plugin, weight in profile.scorers.items()
        if (score := plugin.score(pod, nodes)) is not None
    }


def _best(profile: Profile, pod: Pod, nodes: View) -> str:
    total = np.zeros(nodes.size, np.int64)
    if nodes.size > 1:
        for score in scores(profile, pod, nodes).values():
            if not isinstance(score, int):
                total += score
    best = nodes.only(total == total.max()).numbers
    # Ties are scattered, as kube-scheduler's dice do, but the same input gives the same answer.
    return nodes.table[best[crc32(pod.name.encode()) % len(best)]].name


def _unavailable(profile: Profile, reasons: str, *words: str) -> str:
    counts = f"0/{profile.cluster.node_count} nodes are available: {reasons}."
    return " ".join(filter(None, (counts, *words)))


def _reject(
    profile: Profile, pod: Pod, filtering: Filtering, now: float, passed_over: Mapping[str, float]
) -> Rejection:
    nodes = View(profile.cluster)
    diagnosis = filtering.diagnose(nodes)
    notes = [each.explain(pod, nodes.only(reached)) for each, reached in diagnosis.reached.items()]
    rule = profile.eviction_rule
    rejection = Rejection(
        _unavailable(profile, diagnosis.summary(), *notes),
        frozenset(diagnosis.reached),
        tried_preemption=rule is not None,
    )
    if rule is None or not diagnosis.resolvable.any():
        return rejection
    if not pod.spec.may_preempt:
        return rejection._replace(message=f"{rejection.message} {messages.NEVER_PREEMPTS}")

    search = Search(
        profile, rule, pod, filtering, nodes.only(diagnosis.resolvable), now, passed_over
    )
    if search.lower.size:
        rejection = rejection._replace(also_woken_by=frozenset([rule, *filtering.checks]))
    if eviction := search.eviction():
        return rejection._replace(
            message=f"{rejection.message} {messages.waiting_for(eviction)}",
            retry_at=min(victim.deleted_at for victim in eviction.victims) + OVERSTAY,
            eviction=eviction,
        )
    if obstacle := search.obstacle():
        return rejection._replace(
            message=f"{rejection.message} {messages.in_the_way(obstacle)}",
            # While its Binding is in flight, a pod's toleration has no certain start.
            retry_at=now + 1 if obstacle.pod.scheduled_at == math.inf else obstacle.until,
            blocked=obstacle.cause is Cause.PROTECTED,
        )
    return rejection._replace(message=f"{rejection.message} {messages.NO_VICTIMS}")
