"""One scheduling cycle: where a pod goes, or why it waits and until when. It changes nothing."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.booking import Patch
from scheduler.framework.eviction import Eviction
from scheduler.framework.filtering import Filtering
from scheduler.framework.plugin import Plugin, UnschedulableError
from scheduler.framework.preemption import Cause, Obstacle, Search
from scheduler.framework.profile import Profile
from scheduler.framework.victims import OVERSTAY
from scheduler.objects.pod import Pod

# A pod this new is not told of what its controllers are about to mend.
_NEW_FOR = 5
_RETURN_AGAIN = 10
CONTINUE_AFTER = 1


class Placement(NamedTuple):
    # Each names its node.
    places: tuple[Pod, ...]

    @property
    def node_name(self) -> str:
        return self.places[0].node_name


class Veto(NamedTuple):
    """The nodes on which no pod's coming or going can help, so that none wakes the pod."""

    # A bit for each row. It holds only until a node is added, which may take a row over.
    rows: int = 0
    nodes_added: int = 0


class Rejection(NamedTuple):
    message: str
    # The plugins that rejected it, and the others whose events could open a way by preemption.
    plugins: frozenset[Plugin] = frozenset()
    also_woken_by: frozenset[Plugin] = frozenset()
    # When time alone may change the answer.
    retry_at: float = math.inf
    eviction: Eviction | None = None
    obstacle: Obstacle | None = None
    tried_preemption: bool = False
    # Those for whom room is kept, each naming its node.
    nominees: tuple[Pod, ...] = ()
    # What its gang lacks, if that is why.
    shortfall: str = ""
    # That of the pod's condition. With none, the pod is not told yet.
    reason: str = "Unschedulable"
    # Writes that take back what an earlier attempt gave it.
    returns: tuple[Patch, ...] = ()
    veto: Veto = Veto()

    @property
    def listeners(self) -> frozenset[Plugin]:
        return self.plugins | self.also_woken_by

    @property
    def blocked(self) -> bool:
        """Only a toleration stands in its way."""
        return self.obstacle is not None and self.obstacle.cause is Cause.PROTECTED

    def evicting(self, eviction: Eviction) -> "Rejection":
        return self.saying(messages.waiting_for(eviction))._replace(
            retry_at=min(victim.deleted_at for victim in eviction.victims) + OVERSTAY,
            eviction=eviction,
            nominees=eviction.places,
        )

    def held_up(self, obstacle: Obstacle, now: float) -> "Rejection":
        return self.saying(messages.in_the_way(obstacle))._replace(
            retry_at=obstacle.retry_at(now), obstacle=obstacle
        )

    def giving_back(
        self, profile: Profile, pods: Sequence[Pod], reasons: Collection[str], now: float
    ) -> "Rejection":
        if not any(pod.resource_claims for pod in pods):
            return self
        # Also with nothing to give back yet, since a patch of an earlier attempt may still land.
        watchful = self._replace(also_woken_by=self.also_woken_by.union(profile.bookers))
        patches = tuple(x for plugin in profile.bookers for x in plugin.give_back(pods, reasons))
        if not patches:
            return watchful
        return watchful.saying(messages.GIVING_BACK)._replace(
            returns=patches, retry_at=min(self.retry_at, now + _RETURN_AGAIN)
        )

    def saying(self, words: str) -> "Rejection":
        return self._replace(message=f"{self.message} {words}")


def decide(
    profile: Profile,
    pod: Pod,
    now: float,
    passed_over: Mapping[str, float],
    *,
    barred: bool = False,
) -> Placement | Rejection:
    """`passed_over` has, by UID, until when a pod is not to be chosen as a victim.

    A pod that is `barred` may not preempt.
    """
    cluster = profile.cluster
    if not cluster.node_count:
        return Rejection(messages.NO_NODES)
    try:
        filtering = Filtering(profile, pod)
    except UnschedulableError as error:
        rejection = Rejection(unavailable(profile, str(error)), frozenset([error.plugin]))
        rejection = rejection._replace(veto=Veto(-1, cluster.nodes_added))
        if error.fleeting and now < pod.created_at + _NEW_FOR <= now + 2 * _NEW_FOR:
            return rejection._replace(reason="", retry_at=pod.created_at + _NEW_FOR)
        return rejection.giving_back(profile, [pod], (), now)
    nominee = cluster.nominees.get(pod.uid)
    if nominee and filtering.feasible(View.of(cluster, nominee.node_name))[0]:
        return Placement((filtering.place(nominee.node_name),))
    nodes = View(cluster)
    feasible = filtering.feasible(nodes)
    if feasible.any():
        return Placement((filtering.place(best_node(profile, pod, nodes, feasible)),))
    return _reject(profile, pod, filtering, now, passed_over, barred)


def scores(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Ints | int]:
    """Each plugin's weighted score for the feasible nodes."""
    return {
        plugin: score if weight == 1 else score * weight
        for plugin, weight in profile.scorers.items()
        if (score := plugin.score(pod, nodes)) is not None
    }


def best_node(profile: Profile, pod: Pod, nodes: View, feasible: Mask) -> str:
    nodes = nodes if feasible.all() else nodes.only(feasible)
    total = np.zeros(nodes.size, np.int64)
    if nodes.size > 1:
        for score in scores(profile, pod, nodes).values():
            if not isinstance(score, int):
                total += score
    best = nodes.only(total == total.max()).numbers
    # Ties are scattered, as kube-scheduler's dice do, but the same input gives the same answer.
    return nodes.table[best[crc32(pod.name.encode()) % len(best)]].name


def unavailable(profile: Profile, reasons: str, *words: str) -> str:
    counts = f"0/{profile.cluster.node_count} nodes are available: {reasons}."
    return " ".join(filter(None, (counts, *words)))


def _reject(
    profile: Profile,
    pod: Pod,
    filtering: Filtering,
    now: float,
    passed_over: Mapping[str, float],
    barred: bool,
) -> Rejection:
    nodes = View(profile.cluster)
    diagnosis = filtering.diagnose(nodes)
    notes = [each.explain(pod, nodes.only(reached)) for each, reached in diagnosis.reached.items()]
    rejection = Rejection(
        unavailable(profile, diagnosis.summary(), *notes),
        frozenset(diagnosis.reached),
        tried_preemption=profile.preemption is not None,
        retry_at=now + CONTINUE_AFTER if diagnosis.unfinished else math.inf,
        reason="SchedulerError" if diagnosis.fatal else "Unschedulable",
    ).giving_back(profile, [pod], diagnosis.reasons, now)
    if pod.volumes or pod.resource_claims:
        bookers = rejection.also_woken_by.union(x for x in profile.bookers if x in filtering.checks)
        veto = Veto(filtering.without_bookings(), profile.cluster.nodes_added)
        rejection = rejection._replace(also_woken_by=bookers, veto=veto)
    # Without its old devices it may fit elsewhere, and need no victims.
    if rejection.returns or diagnosis.fatal or diagnosis.unfinished:
        return rejection
    if profile.preemption is None or not diagnosis.resolvable.any():
        return rejection
    if barred or not pod.spec.may_preempt:
        return rejection.saying(
            messages.BARRED if pod.spec.may_preempt else messages.NEVER_PREEMPTS
        )

    search = Search(profile, pod, filtering, nodes.only(diagnosis.resolvable), now, passed_over)
    if search.lower.pods.size or profile.cluster.members:
        others = rejection.also_woken_by.union(profile.victim_rules, filtering.checks)
        rejection = rejection._replace(also_woken_by=others)
    nominee = profile.cluster.nominees.get(pod.uid)
    if eviction := (nominee and search.resumed(now, nominee.node_name)) or search.eviction(now):
        return rejection.evicting(eviction)
    if obstacle := search.obstacle(now):
        return rejection.held_up(obstacle, now)
    return rejection.saying(messages.NO_VICTIMS)
