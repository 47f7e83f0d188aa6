"""Each held node as its holder will find it: who will have gone by then, and what is to spare."""

from typing import NamedTuple

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.state import Load
from scheduler.cluster.table import Rows, Table
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.holds.backfill.args import backfills
from scheduler.plugins.holds.ends import SLACK, end_of, has_end, released_at
from scheduler.preemption.candidates import VictimCandidates, overdue_at


class Forecast(NamedTuple):
    hold: Reservation
    profile: Profile
    # The UIDs of the pods that the holder may evict at its time, and of those that end before it.
    evictable: frozenset[str]
    ended: frozenset[str]
    # Of each resource that it asks for, what is left beside it and the other holders.
    spare: dict[str, int]
    # The same, if it is to evict only the victims that it has chosen to wait for.
    cheaply_spare: dict[str, int]
    # Among the holders of its node, from 1.
    position: int
    # The pods that are to start there by its time, itself too.
    coming: tuple[Pod, ...]


def _new_token(_: object) -> object:
    return object()


class Forecasts(Observer):
    """Worked out again only for the nodes that have changed."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._table: Table[Forecast] = Table()
        self._version, self._classes = -1, object()
        self._holders: dict[int, list[str]] = {}
        # By the node's row: pods that can change while the node does not, and how they stood.
        self._watched: dict[int, tuple[list[Pod], list[object]]] = {}
        # By the node's row: when a pod there may have outlived its end.
        self._expiries: dict[int, float] = {}

    def get(self, uid: str) -> Forecast:
        return self._table[self._table.row(uid)]

    def all(self) -> Rows[Forecast]:
        cluster, loads = self.cluster, self.cluster.loads
        rows = set(loads.changed_since(self._version) if self._version < loads.version else ())
        classes = cluster.store.derived(PRIORITY_CLASSES, _new_token)
        if classes is not self._classes:
            rows.update(self._holders)
        rows.update(row for row, (x, seen) in self._watched.items() if seen != self._standing(x))
        rows.update(row for row, time in self._expiries.items() if time <= cluster.now())
        self._version, self._classes = loads.version, classes
        for row in rows:
            self._watched.pop(row, None)
            self._expiries.pop(row, None)
            for uid in self._holders.pop(row, ()):
                self._table.put(uid, None)
        for row in sorted(rows):
            if (load := loads.items[row]) and load.reservations:
                self._look_at(row, load)
        return self._table.all()

    def _standing(self, pods: list[Pod]) -> list[object]:
        now, gang_of = self.cluster.now(), self.cluster.groups.gang
        return [
            (
                overdue_at(pod) <= now,
                (gang := gang_of(pod.group)) and (gang.unprotected, gang.started_at, gang.highest),
            )
            for pod in pods
        ]

    def _look_at(self, row: int, load: Load) -> None:
        precedence, now = self.handle.precedence, self.cluster.now()
        self._holders[row] = list(load.reservations)
        if watched := [pod for pod in load.pods.values() if pod.group or pod.terminating]:
            self._watched[row] = watched, self._standing(watched)
        ends = {uid: end_of(pod, now) for uid, pod in load.pods.items() if has_end(pod)}
        if ends:
            self._expiries[row] = min(ends.values()) + SLACK
        known: dict[object, VictimCandidates] = {}
        holds = sorted(load.reservations.values(), key=lambda each: (each.rank, each.pod.uid))
        for position, hold in enumerate(holds, 1):
            holder, profile = hold.pod, self.handle.profiles[hold.profile_name]
            like = profile, precedence.key(holder), holder.priority, holder.group
            gone, counts_ends = frozenset[str](), backfills(profile)
            lower = (x.group or precedence.over(holder, x) for x in load.pods.values())
            if may_evict(profile, holder) and any(lower):
                if like not in known:
                    known[like] = VictimCandidates.on(profile, holder, load)
                gone = frozenset(x.uid for x in known[like].until(hold.start))
            ended = frozenset(x for x, end in ends.items() if counts_ends and end <= hold.start)
            ahead = [
                *(x.pod for n, x in enumerate(holds, 1) if _beside(hold, x, first=n <= position)),
                *(x for x in load.nominees.values() if not precedence.over(holder, x)),
            ]
            spare = cheaply = _spare(load, holder, ahead, gone | ended)
            if hold.spares_others:
                cheaply = _spare(load, holder, ahead, gone & hold.victims | ended)
            forecast = Forecast(hold, profile, gone, ended, spare, cheaply, position, tuple(ahead))
            self._table.put(holder.uid, forecast)


def may_evict(profile: Profile, holder: Pod) -> bool:
    return profile.preemption is not None and holder.spec.may_preempt


def _beside(hold: Reservation, other: Reservation, *, first: bool) -> bool:
    """Whether a holder must leave room for another on its node, which may be `first` by rank."""
    tied = hold.rank.negated_priority == other.rank.negated_priority
    if not (first or (tied and other.firm)) or released_at(other) <= hold.start:
        return False
    # One that comes later has left room for this one instead, if it has to.
    bound = not first or (tied and hold.firm)
    return other.start <= hold.start or (not bound and other.start < released_at(hold))


def _spare(load: Load, holder: Pod, coming: list[Pod], gone: frozenset[str]) -> dict[str, int]:
    pods = (*coming, *(pod for pod in load.pods.values() if pod.uid not in gone))
    amounts = [pod.requests.amounts for pod in pods]
    offered = (name for name in holder.requests.amounts if name in load.allocatable)
    return {
        x: max(0, load.allocatable[x] - sum(each.get(x, 0) for each in amounts)) for x in offered
    }
