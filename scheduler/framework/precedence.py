"""The only code that compares units: who goes first, and who may take whose room."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.groups import Gang, evicted_with
from scheduler.cluster.reservations import Rank
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Floats, Ints, Mask, Rows
from scheduler.framework.lanes import Lanes
from scheduler.objects.pod import Pod, Stage


class QueueKey(NamedTuple):
    """The least has its turn first. A failed attempt does not cost a pod its place."""

    negated_priority: int
    # A gang that holds room below its minimum is of no use until it is whole.
    whole: bool
    created_at: float
    arrival: float
    uid: str
    # It counts after the first two fields.
    lane: str | None


class Precedence:
    """By priority. Another policy overrides what is above `__init__`, and all else follows.

    A gang that is below its minimum counts as its lowest member, and a victim as its highest.
    """

    def key(self, pod: Pod) -> Hashable:
        """All that `outranks` needs to know of a pod. It is a column, so few should differ."""
        return pod.priority

    def outranks(self, first: Any, second: Any) -> bool:
        """Of two keys: whether the first may evict the second, and ignore its nomination."""
        return bool(first > second)

    def queue_priority(self, pod: Pod) -> int:
        """The highest has its turn first, and its reservations bind the others."""
        return pod.priority

    def queued_at(self, pod: Pod) -> float:
        """Its place among equals."""
        return pod.created_at

    def lane(self, pod: Pod) -> str | None:
        """Among equals, the order of the `lanes` decides whose turn it is."""
        return None

    def reluctance(self, victims: Rows[Pod]) -> Floats | float:
        """How many times the work counts that each would lose."""
        return 1

    def grounds(self, preemptor: Pod, victim: Pod) -> str:
        """A sentence for the victim, if it was not evicted for its priority."""
        return ""

    @property
    def by_priority(self) -> bool:
        """Whether it does as kube-scheduler does, as the cluster stands."""
        return True

    def __init__(self, cluster: Cluster) -> None:
        self._groups, self._pods, self.lanes = cluster.groups, cluster.pods, Lanes(cluster.journal)

    def over(self, first: Pod, second: Pod) -> bool:
        return self.outranks(self.key(first), self.key(second))

    def tied(self, first: Pod, second: Pod) -> bool:
        return not (self.over(first, second) or self.over(second, first))

    def below(self, pod: Pod, others: Rows[Pod]) -> Mask:
        own = self.key(pod)
        return others.values(self.key).where(lambda key: self.outranks(own, key))

    def above(self, pod: Pod, others: Rows[Pod]) -> Mask:
        own = self.key(pod)
        return others.values(self.key).where(lambda key: self.outranks(key, own))

    def outranking_any(self, pending: Rows[Pod]) -> Mask:
        """Those that may outrank a standing pod, and perhaps more."""
        keys = self._pods.all().values(self.key).ids
        return pending.values(self.key).where(lambda x: any(self.outranks(x, y) for y in keys))

    def _lacking(self, pod: Pod) -> Gang | None:
        gang = self._groups.gang(pod.group) if pod.group else None
        return gang if gang and gang.lacking else None

    def in_unit(self, pod: Pod) -> Pod:
        """With the priority of its unit."""
        roster = self._groups.roster(pod.group) if self._lacking(pod) else None
        return pod.with_priority(roster.lowest.priority) if roster else pod

    def rank(self, pod: Pod) -> Rank:
        """That of its unit."""
        return self.group_rank(pod) if self._lacking(pod) else self.own_rank(pod)

    def own_rank(self, pod: Pod) -> Rank:
        return Rank(-self.queue_priority(pod), self.queued_at(pod), pod.uid)

    def group_rank(self, pod: Pod) -> Rank:
        """As if its gang were yet to start."""
        if (roster := self._groups.roster(pod.group)) is None:
            return self.own_rank(pod)
        oldest = roster.oldest
        return Rank(-self.queue_priority(roster.lowest), self.queued_at(oldest), oldest.uid)

    def created_at(self, pod: Pod) -> float:
        """That of its unit."""
        roster = self._groups.roster(pod.group) if self._lacking(pod) else None
        return (roster.oldest if roster else pod).created_at

    def queue_key(self, pod: Pod, arrival: float, *, alone: bool = False) -> QueueKey:
        gang = None if alone else self._lacking(pod)
        priority, created_at, _ = self.group_rank(pod) if gang else self.own_rank(pod)
        whole = not (gang and gang.incomplete)
        return QueueKey(priority, whole, created_at, arrival, pod.uid, self.lane(pod))

    def _rank_part(self, pod: Pod, part: int) -> Any:
        return self.rank(pod)[part]

    def _rank_uid(self, pod: Pod) -> str:
        return self.rank(pod).uid

    def behind(self, rank: Rank, pods: Rows[Pod]) -> Mask:
        """Those of a later rank. The table must put a pod anew when its unit has changed."""
        negated, created_at = pods.ints(self._rank_part, 0), pods.floats(self._rank_part, 1)
        later, tied = created_at > rank.created_at, created_at == rank.created_at
        later[tied] = pods.objects(self._rank_uid)[tied] > rank.uid
        equal = negated == rank.negated_priority
        behind: Mask = (negated > rank.negated_priority) | (equal & later)
        return behind

    def _highest_row(self, gang: Gang) -> int:
        return self._pods.row(gang.highest.uid) if gang.highest else -1

    def _with_gangs(self, pods: Rows[Pod]) -> Rows[Pod]:
        """Each standing pod, or in its place the highest member of its gang."""
        rows = self._groups.of(pods).ints(self._highest_row)
        return Rows(self._pods, np.where(rows < 0, pods.numbers, rows))

    def outranked(self, preemptor: Pod, pods: Rows[Pod]) -> Mask:
        """Of these standing pods, with their gangs."""
        lower = self.below(preemptor, pods)
        if not (self._groups.members and lower.any()):
            return lower
        allowed = self.below(preemptor, self._with_gangs(pods))
        own = pods.values(evicted_with).among([preemptor.group] if preemptor.group else [])
        return allowed & ~own if self._groups.gang(preemptor.group) else allowed

    def may_evict(self, preemptor: Pod, pods: Rows[Pod]) -> Mask:
        """Of these standing pods, those that it may evict once nothing protects them."""
        allowed, own = self.outranked(preemptor, pods), self._groups.gang(preemptor.group)
        if not (own and own.half_bound and any(x.stage is Stage.BOUND for x in own.placed)):
            return allowed

        def gives_way(key: str) -> bool:
            """Two half-bound gangs could wait for each other's room for ever."""
            gang = self._groups.gang(key) if key > preemptor.group else None
            highest = gang.highest if gang and gang.half_bound else None
            rank = self.queue_priority
            return bool(
                highest and self.tied(preemptor, highest) and rank(highest) <= rank(preemptor)
            )

        return allowed | pods.values(evicted_with).where(gives_way)

    def may_evict_gang(self, gang: Gang, pending: Rows[Pod]) -> Mask | bool:
        """Of these pending pods, those that may evict the gang, and perhaps more."""
        if gang.highest is None:
            return False
        found = self.above(gang.highest, pending)
        if gang.half_bound:
            in_others = ~pending.values(columns.group).among(["", gang.group.key])
            found |= in_others & ~self.below(gang.highest, pending)
        return found

    def importance(self, victims: Rows[Pod]) -> Ints:
        """Victims of the least importance are taken first."""
        own = victims.ints(self.queue_priority)
        if not self._groups.members:
            return own
        return np.maximum(own, self._with_gangs(victims).ints(self.queue_priority))
