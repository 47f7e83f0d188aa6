"""Who may be a victim of one preemptor, from when, and who goes with them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.groups import Gang, evicted_with, is_gang
from scheduler.cluster.state import Cluster, Load
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.framework.decision import Blocked, Blocker, LastResort
from scheduler.framework.plan import Plan
from scheduler.framework.points import VictimRule
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod, Stage

# A kubelet needs some time past the grace period to kill a pod and say so.
_OVERSTAY = 30.0
# A pod that may take longer than this to go is a victim only if no other will do.
_LONG_GRACE = 600
# Nobody waits for more of a grace period than this.
LONGEST_GRACE = 3600
# A thousand years. Anything longer would soon pass the last date there is.
_FOR_EVER = 1000 * 365 * 86400


def _scheduled_at(pod: Pod) -> float:
    return pod.scheduled_at


def overdue_at(pod: Pod) -> float:
    """From when a terminating pod counts as stuck, and is no longer waited for."""
    return pod.deleted_at - max(0, pod.spec.grace_seconds - LONGEST_GRACE) + _OVERSTAY


def is_slow(pod: Pod, now: float) -> bool:
    return _slow_until(pod) > now


def slow(pods: Rows[Pod], now: float) -> Mask:
    return pods.floats(_slow_until) > now


def _slow_until(pod: Pod) -> float:
    """Until when it could take long to go. One that has not started is only sent back."""
    if pod.spec.grace_seconds <= _LONG_GRACE or pod.stage is Stage.WAITING:
        return -math.inf
    return pod.deleted_at - _LONG_GRACE


def in_gangs(cluster: Cluster, pods: Rows[Pod]) -> Mask:
    if not cluster.groups.members:
        return np.zeros(pods.size, np.bool_)
    return cluster.groups.of(pods).flags(is_gang)


def goes_with_others(cluster: Cluster, pod: Pod) -> bool:
    return cluster.groups.gang(pod.group) is not None


def partly_evicted(cluster: Cluster, pod: Pod) -> bool:
    """Whether it is what is left of a unit whose eviction was cut short."""
    return bool((gang := cluster.groups.gang(pod.group)) and gang.doomed)


def with_their_gangs(cluster: Cluster, victims: Iterable[Pod]) -> list[Pod]:
    """A gang that would be left below its minimum goes whole."""
    found = {pod.uid: pod for pod in victims}
    for key in dict.fromkeys(map(evicted_with, found.values())):
        if gang := cluster.groups.gang(key):
            staying = sum(x.uid not in found and x.uid not in cluster.chosen for x in gang.placed)
            if staying < gang.group.min_member or gang.group.goes_whole:
                found |= {pod.uid: pod for pod in gang.placed}
    return list(found.values())


def surplus(cluster: Cluster, key: str) -> int:
    """How many more members a gang can lose singly."""
    if (gang := cluster.groups.gang(key)) is None or not gang.spare:
        return 0
    return max(0, sum(x.uid not in cluster.chosen for x in gang.placed) - gang.group.min_member)


def _spare(gang: Gang) -> int:
    return gang.spare


def surpluses(cluster: Cluster, pods: Rows[Pod]) -> Ints:
    """The `surplus` of each pod's gang."""
    gangs = cluster.groups.of(pods)
    found = gangs.ints(_spare).copy()
    for row in np.unique(gangs.numbers[found > 0]) if cluster.chosen else ():
        found[gangs.numbers == row] = surplus(cluster, gangs.table[row].group.key)
    return found


def going(cluster: Cluster, pods: Rows[Pod]) -> Mask:
    """Those that are terminating, or that another preemptor is about to evict."""
    found = pods.floats(columns.deleted_at) < math.inf
    if chosen := [cluster.pods.row(uid) for uid in cluster.chosen if uid in cluster.pods]:
        wanted = np.zeros(len(cluster.pods.items), np.bool_)
        wanted[chosen] = True
        found |= wanted[pods.index]
    return found


def unchoose(cluster: Cluster, victims: Iterable[Pod]) -> None:
    """One eviction fewer wants them."""
    for pod in victims:
        if (others := cluster.chosen.pop(pod.uid, 1) - 1) > 0:
            cluster.chosen[pod.uid] = others


class VictimCandidates:
    """The pods that a preemptor may evict on some node rows, with their gangs, in row order."""

    def __init__(
        self,
        profile: Profile,
        preemptor: Pod,
        node_rows: Ints | slice,
        passed_over: Mapping[str, float],
        *,
        among: Rows[Pod] | None = None,
        rules: Sequence[VictimRule] | None = None,
    ) -> None:
        """`among` saves looking at all pods, if the caller knows which are there."""
        cluster, now = profile.cluster, profile.cluster.now()
        pods = among or cluster.pods.all()
        pods = pods.only(profile.precedence.may_evict(preemptor, pods))
        self._cluster, self.pods, self.evictable_from = cluster, pods, np.zeros(0)
        self._verdicts: dict[VictimRule, Floats] = {}
        if not pods.size:
            return
        wanted = np.zeros(len(cluster.nodes.items), np.bool_)
        wanted[node_rows] = True
        pods = self.pods = pods.only(wanted[pods.ints(cluster.row_of)] | in_gangs(cluster, pods))

        guarded, since = protected_since(cluster, pods, now)
        times = np.full(pods.size, -math.inf)
        for rule in profile.victim_rules if rules is None else rules:
            verdict = self._verdicts[rule] = np.full(pods.size, -math.inf)
            verdict[guarded] = rule.evictable_from(pods.only(guarded), since[guarded], preemptor)
            verdict[verdict > now + _FOR_EVER] = math.inf
            times = np.maximum(times, verdict)
        for uid, until in passed_over.items():
            if (pod := cluster.pods.get(uid)) and not pod.terminating:
                times[(pods.numbers == cluster.pods.row(uid)) & (times < until)] = until
        if (ganged := in_gangs(cluster, pods)).any():
            gangs = cluster.groups.of(pods)
            latest = np.full(len(gangs.table.items), -math.inf)
            np.maximum.at(latest, gangs.numbers, times)
            times = np.where(ganged, latest[gangs.numbers], times)
        times[pods.floats(overdue_at) <= now] = math.inf
        self.evictable_from = times

    @classmethod
    def on(cls, profile: Profile, preemptor: Pod, load: Load) -> "VictimCandidates":
        """On one node, at a cost that does not grow with the cluster."""
        cluster = profile.cluster
        gangs = map(cluster.groups.gang, {pod.group for pod in load.pods.values() if pod.group})
        mates = (pod.uid for gang in gangs if gang for pod in gang.placed)
        pods = Rows(cluster.pods, np.sort(cluster.pods.rows({*load.pods, *mates}).numbers))
        return cls(profile, preemptor, np.array([cluster.nodes.row(load.name)]), {}, among=pods)

    def until(self, time: float) -> Rows[Pod]:
        """Those that may be evicted by then."""
        return self.pods.only(self.evictable_from <= time)

    def times_of(self, pods: Rows[Pod]) -> Floats:
        """Infinite for a pod that it does not outrank."""
        numbers = np.append(self.pods.numbers, -1)
        places = np.searchsorted(numbers[:-1], pods.numbers)
        times = np.append(self.evictable_from, math.inf)[places]
        return np.where(numbers[places] == pods.numbers, times, math.inf)

    def blocker(self, plan: Plan, until: float, avoids: LastResort) -> Blocker:
        """The victim for which a plan waits until then."""
        cluster = self._cluster
        victims = cluster.pods.rows(each.uid for each in plan.victims)
        pod = victims.table[victims.numbers[self.times_of(victims).argmax()]]
        if pod.terminating:
            return Blocker(pod, until, Blocked.STUCK, plan)
        together = with_their_gangs(cluster, [pod])
        for other in together:
            if cluster.passed_over.get(other.uid) == until:
                return Blocker(other, until, Blocked.REFUSED, plan)
        pod, rule = self._protector(together, pod)
        return Blocker(pod, until, Blocked.PROTECTED, plan, rule, avoids)

    def _protector(self, together: list[Pod], first: Pod) -> tuple[Pod, VictimRule]:
        """Of pods that go together: the one protected longest, `first` if it is, and by what."""
        pods = [first, *together]
        rows = self.pods.table.rows(pod.uid for pod in pods)
        places = np.searchsorted(self.pods.numbers, rows.numbers)
        rule = max(self._verdicts, key=lambda rule: self._verdicts[rule][places].max())
        return pods[self._verdicts[rule][places].argmax()], rule


def blocker_of(profile: Profile, plan: Plan) -> Blocker | None:
    """What a plan has to wait for, if anything."""
    cluster, waiting = profile.cluster, Plan(plan.assignments, plan.running_victims)
    victims = cluster.pods.rows(each.uid for each in waiting.victims)
    candidates = VictimCandidates(
        profile, plan.assignments[0], victims.ints(cluster.row_of), cluster.passed_over
    )
    if (until := float(candidates.times_of(victims).max(initial=-math.inf))) <= cluster.now():
        return None
    return candidates.blocker(waiting, until, LastResort())._replace(plan=plan)


def protection(
    profile: Profile, pod: Pod, now: float, preemptor: Pod | None = None
) -> tuple[float, VictimRule | None]:
    """Until when a standing pod withstands it, or else the least that outranks it, and by what."""
    rows = profile.cluster.pods.rows([pod.uid])
    guarded, since = protected_since(profile.cluster, rows, now)
    other = preemptor or pod.with_priority(pod.priority + 1)
    rules = profile.victim_rules if guarded[0] else ()
    times = ((float(rule.evictable_from(rows, since, other)[0]), rule) for rule in rules)
    until, rule = max(times, key=lambda each: each[0], default=(-math.inf, None))
    return math.inf if until > now + _FOR_EVER else until, rule


def _has_begun(pod: Pod) -> bool:
    return not pod.terminating and pod.stage is not Stage.WAITING


def _unprotected(gang: Gang) -> bool:
    return gang.unprotected


def _started_at(gang: Gang) -> float:
    return gang.started_at


def protected_since(cluster: Cluster, pods: Rows[Pod], now: float) -> tuple[Mask, Floats]:
    """Which pods have a claim to protection, and from when it counts."""
    guarded, since = pods.flags(_has_begun), pods.floats(_scheduled_at)
    if cluster.groups.members:
        gangs = cluster.groups.of(pods)
        guarded = guarded & ~gangs.flags(_unprotected)
        since = np.where(gangs.flags(is_gang), gangs.floats(_started_at), since)
    # A Binding in flight has no time yet. The server's will be in whole seconds.
    return guarded, np.where(since == math.inf, math.floor(now), since)
