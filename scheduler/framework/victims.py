"""Who may be a victim of one preemptor, from when, and who goes with them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.framework.plugin import EvictionRule
from scheduler.framework.profile import Profile
from scheduler.objects.pod import WAITING, Pod

# A kubelet needs some time past the grace period to kill a pod and say so.
_OVERSTAY = 30.0
# A pod that may take longer than this to go is a victim only if no other will do.
_LONG_GRACE = 600
# Nobody waits for more of a grace period than this.
_LONGEST_GRACE = 3600
# A thousand years. Anything longer would soon pass the last date there is.
_FOR_EVER = 1000 * 365 * 86400


def _group(pod: Pod) -> str:
    """A member that is going anyway, or has not started, takes nobody with it."""
    return "" if pod.terminating or pod.scheduled_at == WAITING else pod.group


def _scheduled_at(pod: Pod) -> float:
    return pod.scheduled_at


def overdue_at(pod: Pod) -> float:
    """From when a terminating pod counts as stuck, and is no longer waited for."""
    return pod.deleted_at - max(0, pod.spec.grace_seconds - _LONGEST_GRACE) + _OVERSTAY


def is_slow(pod: Pod, now: float) -> bool:
    return _slow_until(pod) > now


def slow(pods: Rows[Pod], now: float) -> Mask:
    return pods.floats(_slow_until) > now


def _slow_until(pod: Pod) -> float:
    """Until when it could take long to go. One that has not started is only sent back."""
    if pod.spec.grace_seconds <= _LONG_GRACE or pod.scheduled_at == WAITING:
        return -math.inf
    return pod.deleted_at - _LONG_GRACE


def in_gangs(cluster: Cluster, pods: Rows[Pod]) -> Mask:
    if not cluster.members:
        return np.zeros(pods.size, np.bool_)
    return pods.values(_group).where(lambda key: cluster.gang(key) is not None)


def importance(cluster: Cluster, pods: Rows[Pod]) -> Ints:
    """Each pod's priority as a victim, which in a gang is that of its highest member."""
    own = pods.ints(columns.priority)
    if not cluster.members:
        return own
    highest = pods.values(_group).map(
        lambda key: gang.priority if (gang := cluster.gang(key)) else -math.inf, np.float64
    )
    return np.maximum(own, highest).astype(np.int64)  # type: ignore[no-any-return]


def outranked(
    cluster: Cluster, pods: Rows[Pod], preemptor: Pod, priority: Ints | None = None
) -> Mask:
    priority = pods.ints(columns.priority) if priority is None else priority
    lower = pods.occupied() & (priority < preemptor.priority)
    own = cluster.gang(preemptor.group)
    if own and own.half_bound and any(pod.scheduled_at < math.inf for pod in own.placed):
        # Two half-bound gangs could wait for each other's room for ever, so one gives way.
        yielding = pods.values(_group).where(
            lambda key: (
                key > preemptor.group and bool((gang := cluster.gang(key)) and gang.half_bound)
            )
        )
        lower |= yielding & (priority == preemptor.priority)
    return lower


def with_their_gangs(cluster: Cluster, victims: Iterable[Pod]) -> list[Pod]:
    """A gang that would be left below its minimum goes whole."""
    found = {pod.uid: pod for pod in victims}
    for key, count in Counter(map(_group, found.values())).items():
        if (gang := cluster.gang(key)) and count > gang.surplus:
            found |= {pod.uid: pod for pod in gang.placed}
    return list(found.values())


class Lower:
    """The pods that a preemptor outranks on some node rows, with their gangs, in row order."""

    def __init__(
        self,
        profile: Profile,
        preemptor: Pod,
        node_rows: Ints | slice,
        now: float,
        passed_over: Mapping[str, float],
        among: Rows[Pod] | None = None,
    ) -> None:
        """`among` saves looking at all pods, if the caller knows which are there."""
        cluster = profile.cluster
        pods = among or cluster.pods.all()
        pods = pods.only(outranked(cluster, pods, preemptor))
        self.pods, self.evictable_from = pods, np.zeros(0)
        self._verdicts: dict[EvictionRule, Floats] = {}
        if not pods.size:
            return
        wanted = np.zeros(len(cluster.nodes.items), np.bool_)
        wanted[node_rows] = True
        kept = wanted[pods.ints(cluster.row_of)] | in_gangs(cluster, pods)
        kept &= outranked(cluster, pods, preemptor, importance(cluster, pods))
        if preemptor.group:
            kept &= ~pods.values(_group).among([preemptor.group])
        pods = self.pods = pods.only(kept)

        since = protected_since(cluster, pods, now)
        times = np.full(pods.size, -math.inf)
        guarded = since != WAITING
        for rule in profile.eviction_rules:
            verdict = self._verdicts[rule] = np.full(pods.size, -math.inf)
            verdict[guarded] = rule.evictable_from(pods.only(guarded), since[guarded], preemptor)
            verdict[verdict > now + _FOR_EVER] = math.inf
            times = np.maximum(times, verdict)
        for uid, until in passed_over.items():
            if (pod := cluster.pods.get(uid)) and not pod.terminating:
                times[(pods.numbers == cluster.pods.row(uid)) & (times < until)] = until
        if (ganged := in_gangs(cluster, pods)).any():
            groups = pods.values(_group)
            latest = np.full(len(groups.ids) + 1, -math.inf)
            np.maximum.at(latest, groups.codes, times)
            times = np.where(ganged, latest[groups.codes], times)
        times[pods.floats(overdue_at) <= now] = math.inf
        self.evictable_from = times

    def times_of(self, pods: Rows[Pod]) -> Floats:
        """Infinite for a pod that it does not outrank."""
        numbers = np.append(self.pods.numbers, -1)
        places = np.searchsorted(numbers[:-1], pods.numbers)
        times = np.append(self.evictable_from, math.inf)[places]
        return np.where(numbers[places] == pods.numbers, times, math.inf)

    def protector(self, together: list[Pod], first: Pod) -> tuple[Pod, EvictionRule]:
        """Of pods that go together: the one protected longest, `first` if it is, and by what."""
        pods = [first, *together]
        rows = self.pods.table.rows(pod.uid for pod in pods)
        places = np.searchsorted(self.pods.numbers, rows.numbers)
        rule = max(self._verdicts, key=lambda rule: self._verdicts[rule][places].max())
        return pods[self._verdicts[rule][places].argmax()], rule


def protection(
    profile: Profile, pod: Pod, now: float, preemptor: Pod | None = None
) -> tuple[float, EvictionRule | None]:
    """Until when a standing pod withstands it, or else the least that outranks it, and by what."""
    rows = profile.cluster.pods.rows([pod.uid])
    since = protected_since(profile.cluster, rows, now)
    other = preemptor or pod.with_priority(pod.priority + 1)
    rules = profile.eviction_rules if since[0] != WAITING else []
    times = ((float(rule.evictable_from(rows, since, other)[0]), rule) for rule in rules)
    until, rule = max(times, key=lambda each: each[0], default=(-math.inf, None))
    return math.inf if until > now + _FOR_EVER else until, rule


def protected_since(cluster: Cluster, pods: Rows[Pod], now: float) -> Floats:
    """From when each pod's protection counts. WAITING if it has none to claim."""

    def gang_start(key: str) -> float:
        gang = cluster.gang(key)
        return math.nan if gang is None else WAITING if gang.lacking else gang.started_at

    since = pods.floats(_scheduled_at)
    if cluster.members:
        shared = pods.values(_group).map(gang_start, np.float64)
        since = np.where(np.isnan(shared), since, shared)
    # A Binding in flight has no time yet. The server's will be in whole seconds.
    since = np.where(since == math.inf, math.floor(now), since)
    return np.where(pods.floats(columns.deleted_at) < math.inf, WAITING, since)
