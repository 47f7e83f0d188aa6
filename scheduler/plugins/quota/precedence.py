"""Who goes first, and who may take whose room, where there are teams."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.groups import evicted_with
from scheduler.cluster.journal import Journaled
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Mask, Rows
from scheduler.framework.precedence import Precedence
from scheduler.objects.caches import cached
from scheduler.objects.pod import Pod
from scheduler.plugins.quota.teams import DEPTH

# The priority of system-cluster-critical.
CRITICAL = 2_000_000_000
# Beside a bit for each level of the tree, that of a job's own quota.
OWN = 1 << DEPTH
# Above any priority.
_TIER = 2**32
# Evictions within so many seconds count as one, and those of so many owners are kept.
_TOGETHER, _MOST_OWNERS = 10, 10_000
_MOST_VERDICTS = 512


@cached
def path_ids(path: tuple[str, ...]) -> tuple[int, ...]:
    return *map(hash, path), *[0] * (DEPTH - len(path))


class Standing(NamedTuple):
    """A pod's place in its team."""

    path: tuple[str, ...] = ("",)
    # The levels at which its job is guaranteed or, while it waits, entitled.
    marks: int = 0
    # Whether an entitled job may evict it whatever its priority.
    reclaimable: bool = False
    # As bits: the selectors that its node meets, that of its quota, and those that go before it.
    node: int = 1
    selector: int = 1
    shadowed: int = 0
    # As a victim it has at least its gang's priority, and takes that along if it is `essential`.
    priority: float = -math.inf
    essential: bool = False
    # Among equals: whose turn it shares, or since when it has held room.
    lane: str | None = None
    held_since: float = math.inf


def _outranks(first: Any, second: Any) -> Any:
    """Of two keys. The fields of either may be arrays."""
    priority, marks, _, _, selector, shadowed, *path = first
    other_priority, other_marks, reclaimable, node, _, _, *other_path = second
    # Two teams are compared where their paths part.
    bit = OWN
    for level in reversed(range(DEPTH)):
        bit = bit + (path[level] != other_path[level]) * ((1 << level) - bit)
    entitled = (marks & bit != 0) & (selector & node != 0) & (shadowed & node == 0)
    borrowing = other_marks & bit == 0
    exposed = borrowing | (priority >= CRITICAL) | (entitled & (bit == OWN))
    reclaims = entitled & (bit != OWN) & borrowing & (reclaimable != 0)
    return ((priority > other_priority) & exposed) | reclaims


def _key(priority: int, standing: Standing) -> tuple[int, ...]:
    path, marks, reclaimable, node, selector, shadowed, least, *_ = standing
    return int(max(priority, least)), marks, reclaimable, node, selector, shadowed, *path_ids(path)


_OUTSIDE = _key(0, Standing())[1:]


def _full(key: Any) -> tuple[int, ...]:
    return (key, *_OUTSIDE) if isinstance(key, int) else key


@cached
def _key_outranks(first: Hashable, second: Hashable) -> bool:
    return bool(_outranks(_full(first), _full(second)))


class _Keys:
    """The distinct keys of a table as arrays, since a thousand teams have thousands."""

    def __init__(self) -> None:
        self.fields = np.zeros((1 + len(_OUTSIDE), 8), np.int64)
        self._verdicts: dict[object, Mask] = {}

    def compared(self, own: tuple[int, ...], *, first: bool) -> Mask:
        """By code, whether the key that is `first` outranks the other."""
        if (known := self._verdicts.get((own, first))) is None:
            if len(self._verdicts) > _MOST_VERDICTS:
                self._verdicts.clear()
            found: Mask = _outranks(own, self.fields) if first else _outranks(self.fields, own)
            found[0] = False
            known = self._verdicts[own, first] = found
        return known

    def add(self, value: Hashable, code: int) -> None:
        self._verdicts.clear()
        while code >= self.fields.shape[1]:
            self.fields = np.hstack([self.fields, np.zeros_like(self.fields)])
        self.fields[:, code] = _full(value)


class QuotaPrecedence(Precedence):
    """`QuotaTracker` keeps its standings and counts of evictions, if there is a quota."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # By UID.
        self.standings: dict[str, Standing] = {}
        # By a job's owner, how often it has been evicted, and when last.
        self._evictions, self._now = Journaled[str, tuple[int, float]](cluster.journal), cluster.now

    @property
    def by_priority(self) -> bool:
        return not self.standings

    def key(self, pod: Pod) -> Hashable:
        standing = self.standings.get(pod.uid)
        return _key(pod.priority, standing) if standing else pod.priority

    def outranks(self, first: Any, second: Any) -> bool:
        if isinstance(first, int) and isinstance(second, int):
            return first > second
        return _key_outranks(first, second)

    def _compared(self, pod: Pod, others: Rows[Pod], *, first: bool) -> Mask:
        verdicts = others.indexed(self.key, _Keys).compared(_full(self.key(pod)), first=first)
        codes = others.values(self.key).codes
        return verdicts.take(codes) if verdicts.any() else np.zeros(others.size, np.bool_)

    def below(self, pod: Pod, others: Rows[Pod]) -> Mask:
        if self.by_priority:
            return super().below(pod, others)
        if self.queue_priority(pod) <= others.ints(columns.priority).min(initial=CRITICAL):
            return np.zeros(others.size, np.bool_)
        return self._compared(pod, others, first=True)

    def above(self, pod: Pod, others: Rows[Pod]) -> Mask:
        if self.by_priority:
            return super().above(pod, others)
        if others.ints(self.queue_priority).max(initial=-_TIER) <= pod.priority:
            return np.zeros(others.size, np.bool_)
        return self._compared(pod, others, first=False)

    def outranking_any(self, pending: Rows[Pod]) -> Mask:
        lowest = self._pods.all().ints(columns.priority).min(initial=CRITICAL)
        found: Mask = pending.ints(self.queue_priority) > lowest
        return found

    def _has_standing(self, pod: Pod) -> bool:
        return pod.uid in self.standings

    def _essential(self, pod: Pod) -> bool:
        return bool((standing := self.standings.get(pod.uid)) and standing.essential)

    def outranked(self, preemptor: Pod, pods: Rows[Pod]) -> Mask:
        """A gang's surplus may be borrowing while its minimum is guaranteed."""
        if self.by_priority or not self._groups.members:
            return super().outranked(preemptor, pods)
        if not (lower := self.below(preemptor, pods)).any():
            return lower
        groups, marked = pods.values(evicted_with), pods.flags(self._has_standing)
        whole = groups.coded(groups.codes[lower & pods.flags(self._essential)])
        own = groups.among([preemptor.group] if preemptor.group else [])
        if (lower & ~marked).any():
            lower = np.where(marked, lower, super().outranked(preemptor, pods))
        found: Mask = lower | whole
        return found & ~own

    def queue_priority(self, pod: Pod) -> int:
        if not (standing := self.standings.get(pod.uid)):
            return pod.priority
        tier = 3 if pod.priority >= CRITICAL else 2 if standing.marks & OWN else standing.marks > 0
        return pod.priority + tier * _TIER

    def queued_at(self, pod: Pod) -> float:
        """A borrower that holds room keeps its place, however the teams' order changes."""
        standing = self.standings.get(pod.uid)
        held = standing and standing.held_since < math.inf
        return standing.held_since - _TIER if standing and held else pod.created_at

    def lane(self, pod: Pod) -> str | None:
        return standing.lane if (standing := self.standings.get(pod.uid)) else None

    def grounds(self, preemptor: Pod, victim: Pod) -> str:
        taker = self.standings.get(preemptor.uid)
        entitled = taker and taker.marks and preemptor.priority < CRITICAL
        reclaims = entitled and self._quota(preemptor) != self._quota(victim)
        return "It borrowed room that is guaranteed to another team." * bool(reclaims)

    def evicted(self, pod: Pod) -> None:
        """A gang's members count once, as they go together."""
        count, last = self._evictions.pop(_owner(pod), (0, -math.inf))
        self._evictions[_owner(pod)] = count + (self._now() > last + _TOGETHER), self._now()
        if len(self._evictions) > _MOST_OWNERS:
            del self._evictions[next(iter(self._evictions))]

    def _quota(self, pod: Pod) -> str:
        return standing.path[-1] if (standing := self.standings.get(pod.uid)) else ""

    def reluctance(self, victims: Rows[Pod]) -> Floats | float:
        """More for a job that has been evicted before. The teams' order only breaks ties."""
        if self.by_priority:
            return 1
        owners, quotas = victims.values(_owner), victims.values(self._quota)
        again = np.zeros(len(owners.ids) + 1)
        for key in owners.ids.keys() & self._evictions:
            again[owners.ids[key]] = np.log2(1 + self._evictions[key][0])
        shares = quotas.map(lambda key: self.lanes.order(key)[-1], np.float64)
        found: Floats = (1 + again[owners.codes]) * (1 + 1e-6 / (1 + shares))
        return found


def _owner(pod: Pod) -> str:
    """What its replacement will have in common with it."""
    return pod.group or (pod.controller.uid if pod.controller else pod.key)
