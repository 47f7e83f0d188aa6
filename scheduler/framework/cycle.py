"""One scheduling cycle: where a pod goes, or why it waits and until when. It changes nothing."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np

from scheduler.cluster.hold import Hold
from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.booking import Patch
from scheduler.framework.eviction import Eviction
from scheduler.framework.filtering import Diagnosis, Filtering
from scheduler.framework.plugin import Plugin, UnschedulableError
from scheduler.framework.preemption import Cause, Obstacle, Search
from scheduler.framework.profile import Profile
from scheduler.framework.victims import is_slow, overdue_at
from scheduler.objects.pod import Pod
from scheduler.objects.promise import promise

# A pod this new is not told of what its controllers are about to mend.
_NEW_FOR = 5
_RETURN_AGAIN = 10
# A preemptor whose victims may take long looks for others this often.
_QUICKER_VICTIMS = 30
CONTINUE_AFTER = 1
# A preemptor that is to be backfill must still be so when its victims have gone.
AFTER_VICTIMS = 60


class Reason(StrEnum):
    """Of the condition `PodScheduled`. Autoscalers add a node only for the first."""

    UNSCHEDULABLE = "Unschedulable"
    ERROR = "SchedulerError"
    UNSUPPORTED = "Unsupported"
    WAITING_FOR_GROUP = "WaitingForPodGroup"
    WAITING_FOR_MEMBERS = "WaitingForMembers"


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
    # For the pod's status. It names no object of another namespace.
    message: str
    # The plugins that rejected it, and the others whose events could open a way by preemption.
    plugins: frozenset[Plugin] = frozenset()
    also_woken_by: frozenset[Plugin] = frozenset()
    # When time alone may change the answer.
    retry_at: float = math.inf
    eviction: Eviction | None = None
    obstacle: Obstacle | None = None
    # The room to hold until the obstacle's time, and who would be evicted for it then.
    hold: Eviction | None = None
    tried_preemption: bool = False
    # Those for whom room is kept, each naming its node.
    nominees: tuple[Pod, ...] = ()
    # What its gang lacks, if that is why.
    shortfall: str = ""
    # That of the pod's condition. With none, the pod is not told yet.
    reason: Reason | None = Reason.UNSCHEDULABLE
    # Writes that take back what an earlier attempt gave it.
    returns: tuple[Patch, ...] = ()
    veto: Veto = Veto()
    # The sentences from which the message leaves out names, in full.
    details: str = ""
    # The UID of the pod whose hold or nomination the message tells of.
    kept_out_by: str = ""

    @property
    def listeners(self) -> frozenset[Plugin]:
        return self.plugins | self.also_woken_by

    @property
    def blocked(self) -> bool:
        """Only a toleration stands in its way."""
        return self.obstacle is not None and self.obstacle.cause is Cause.PROTECTED

    def evicting(self, eviction: Eviction, now: float) -> "Rejection":
        retry_at = min(map(overdue_at, eviction.victims))
        if any(is_slow(victim, now) for victim in eviction.victims):
            retry_at = min(retry_at, now + _QUICKER_VICTIMS)
        told = self.naming(partial(messages.waiting_for, eviction), eviction.places[0])
        return told._replace(retry_at=retry_at, eviction=eviction, nominees=eviction.places)

    def held_up(self, obstacle: Obstacle, now: float) -> "Rejection":
        told = self.naming(partial(messages.in_the_way, obstacle), obstacle.eviction.places[0])
        return told._replace(retry_at=obstacle.retry_at(now), obstacle=obstacle)

    def kept_out(self, pod: Pod, by: Hold | Pod | None) -> "Rejection":
        """By a hold or a nominee, if by any."""
        if by is None or self.kept_out_by:
            return self
        if isinstance(by, Hold):
            return self.naming(partial(messages.held, by), pod)._replace(kept_out_by=by.pod.uid)
        return self.naming(partial(messages.nominated, by), pod)._replace(kept_out_by=by.uid)

    def holding(self, obstacle: Obstacle, plan: Eviction, now: float) -> "Rejection":
        return self.held_up(obstacle, now)._replace(hold=plan)

    def told_to(self, uid: str) -> "Rejection":
        """With the promise for this pod, if there is one."""
        if self.hold and self.obstacle and not self.obstacle.uncertain:
            for pod in self.hold.places:
                if pod.uid == uid:
                    return self.saying(promise(self.obstacle.until, pod.node_name))
        return self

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

    def naming(self, sentence: Callable[[str | None], str], pod: Pod) -> "Rejection":
        """Add a sentence about other pods, as this pod's namespace may be told it."""
        shown, full = sentence(pod.namespace), sentence(None)
        details = self.details if shown == full else f"{self.details} {full}".lstrip()
        return self.saying(shown)._replace(details=details)


def decide(
    profile: Profile,
    pod: Pod,
    now: float,
    passed_over: Mapping[str, float],
    *,
    barred: str = "",
) -> Placement | Rejection:
    """`passed_over` has, by UID, until when a pod is not to be chosen as a victim.

    `barred` says why the pod may not preempt, if it may not.
    """
    cluster = profile.cluster
    try:
        filtering = Filtering(profile, pod)
    except UnschedulableError as error:
        rejection = Rejection(
            unavailable(profile, str(error)),
            frozenset([error.plugin]),
            reason=Reason.UNSUPPORTED if error.unsupported else Reason.UNSCHEDULABLE,
            veto=Veto(-1, cluster.nodes_added),
        )
        if error.fleeting and now < pod.created_at + _NEW_FOR <= now + 2 * _NEW_FOR:
            return rejection._replace(reason=None, retry_at=pod.created_at + _NEW_FOR)
        return rejection.giving_back(profile, [pod], (), now)
    if not cluster.node_count:
        return Rejection(messages.NO_NODES)
    nominee = cluster.nominees.get(pod.uid)
    if nominee and filtering.feasible(View.of(cluster, nominee.node_name))[0]:
        return Placement((filtering.place(nominee.node_name),))
    nodes = View(cluster)
    feasible = filtering.feasible(nodes)
    if np.count_nonzero(feasible):
        return Placement((filtering.place(best_node(profile, pod, nodes, feasible)),))
    rejection = _reject(profile, pod, filtering, now, passed_over, barred)
    if rejection.eviction or rejection.hold or not len(cluster.nominees):
        return rejection
    # The search for victims has outdated the checks.
    return rejection.kept_out(pod, Filtering(profile, pod).nominee_in_the_way())


def scores(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Ints | int]:
    """Each plugin's weighted score for the feasible nodes."""
    # Scoring all nodes is quicker than picking most of them out of each column.
    every = View(nodes.cluster) if 3 * nodes.size > len(nodes.table.items) else nodes
    found: dict[Plugin, Ints | int] = {}
    for plugin, weight in profile.scorers.items():
        asked = nodes if plugin.relative else every
        if (score := plugin.score(pod, asked)) is not None:
            score = score if asked is nodes or isinstance(score, int) else score[nodes.index]
            found[plugin] = score if weight == 1 else score * weight
    return found


def best_node(profile: Profile, pod: Pod, nodes: View, feasible: Mask) -> str:
    nodes = nodes if np.count_nonzero(feasible) == nodes.size else nodes.only(feasible)
    total = np.zeros(nodes.size, np.int64)
    if nodes.size > 1:
        for score in scores(profile, pod, nodes).values():
            if not isinstance(score, int):
                total += score
    best = nodes.only(total == total[total.argmax()]).numbers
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
    barred: str,
) -> Rejection:
    nodes = View(profile.cluster)
    diagnosis = filtering.diagnose(nodes)
    notes = [each.explain(pod, nodes.only(reached)) for each, reached in diagnosis.reached.items()]
    rejection = Rejection(
        unavailable(profile, diagnosis.summary(), *notes),
        frozenset(diagnosis.reached),
        tried_preemption=profile.preemption is not None,
        retry_at=now + CONTINUE_AFTER if diagnosis.unfinished else math.inf,
        reason=Reason.ERROR if diagnosis.fatal else Reason.UNSCHEDULABLE,
    )
    if (reached := diagnosis.reached.get(profile.holds)) is not None:
        rejection = rejection.kept_out(
            pod, hold_in_the_way(profile, filtering, nodes.only(reached))
        )
    rejection = rejection.giving_back(profile, [pod], diagnosis.reasons, now)
    if pod.volumes or pod.resource_claims:
        bookers = rejection.also_woken_by.union(x for x in profile.bookers if x in filtering.checks)
        veto = Veto(filtering.without_bookings(), profile.cluster.nodes_added)
        rejection = rejection._replace(also_woken_by=bookers, veto=veto)
    # Without its old devices it may fit elsewhere, and need no victims.
    if rejection.returns or diagnosis.fatal or diagnosis.unfinished:
        return rejection
    if profile.preemption is None or not (
        diagnosis.resolvable.any() or profile.holds in diagnosis.reached
    ):
        return rejection
    if barred or not pod.spec.may_preempt:
        return rejection.saying(barred if pod.spec.may_preempt else messages.NEVER_PREEMPTS)
    return _preempt(profile, pod, filtering, diagnosis, rejection, now, passed_over)


def hold_in_the_way(profile: Profile, filtering: Filtering, nodes: View) -> Hold | None:
    remedy = filtering.remedy(profile.holds, nodes)
    return remedy.hold if remedy else None


def _preempt(
    profile: Profile,
    pod: Pod,
    filtering: Filtering,
    diagnosis: Diagnosis,
    rejection: Rejection,
    now: float,
    passed_over: Mapping[str, float],
) -> Rejection:
    cluster, bound = profile.cluster, profile.holds in filtering.checks
    candidates = View(cluster).only(diagnosis.resolvable)

    def searching(starts_in: float | None) -> Search:
        anew = Filtering(profile, pod, starts_in=starts_in)
        nodes = View(cluster).only(anew.diagnose(View(cluster)).resolvable)
        return Search(profile, pod, anew, nodes, now, passed_over)

    soon = Filtering(profile, pod, starts_in=AFTER_VICTIMS) if bound else filtering
    search = Search(profile, pod, soon, candidates, now, passed_over)
    if not (search.lower.pods.size or cluster.members or bound):
        return rejection.saying(messages.NO_VICTIMS)
    others = rejection.also_woken_by.union(profile.victim_rules, filtering.checks)
    rejection = rejection._replace(also_woken_by=others)
    nominee, hold = cluster.nominees.get(pod.uid), cluster.holds.get(pod.uid)
    held = hold.pod.node_name if hold else ""
    # With its victims on their way, it starts as soon as it would have.
    resuming = (
        Search(profile, pod, filtering, candidates, now, passed_over)
        if bound and nominee
        else search
    )
    eviction = nominee and resuming.resumed(now, nominee.node_name)
    if eviction := eviction or search.eviction(now, held):
        return rejection.evicting(eviction, now)
    obstacle = search.obstacle(now, held)
    if profile.grants_holds:
        # It may get there sooner, but is promised only room that it has beside the earlier holders.
        sure = searching(math.inf).obstacle(now, held) if bound else obstacle
        if sure and sure.passing:
            rejection = rejection.holding(sure, sure.eviction, now)
            soonest = min(rejection.retry_at, obstacle.retry_at(now) if obstacle else math.inf)
            return rejection._replace(retry_at=soonest)
    if obstacle and (obstacle.until < math.inf or not bound):
        return rejection.held_up(obstacle, now)
    untold = bound and profile.holds not in diagnosis.reached
    if untold and (hold := hold_in_the_way(profile, soon, searching(None).roomy(math.inf))):
        return rejection.kept_out(pod, hold)
    if obstacle:
        return rejection.held_up(obstacle, now)
    return rejection.saying(messages.OVER_BUDGET if search.over_budget else messages.NO_VICTIMS)
