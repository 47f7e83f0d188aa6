"""Each held node as its holder will find it: who can be evicted by then, and what is to spare."""

from collections import Counter
from typing import NamedTuple

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.state import Load
from scheduler.cluster.table import Rows, Table
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.preemption.candidates import VictimCandidates, overdue_at


class Forecast(NamedTuple):
    hold: Reservation
    profile: Profile
    # The UIDs of the pods that the holder may evict at its time.
    evictable: frozenset[str]
    # Of each resource that it asks for, what is left beside it and the earlier holders.
    spare: dict[str, int]
    # The same, if it is to evict only the victims that it has chosen to wait for.
    cheaply_spare: dict[str, int]
    # Among the holders of its node, from 1.
    position: int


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

    def get(self, uid: str) -> Forecast:
        return self._table[self._table.row(uid)]

    def all(self) -> Rows[Forecast]:
        cluster, loads = self.cluster, self.cluster.loads
        rows = set(loads.changed_since(self._version) if self._version < loads.version else ())
        classes = cluster.store.derived(PRIORITY_CLASSES, _new_token)
        if classes is not self._classes:
            rows.update(self._holders)
        rows.update(row for row, (x, seen) in self._watched.items() if seen != self._standing(x))
        self._version, self._classes = loads.version, classes
        for row in rows:
            self._watched.pop(row, None)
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
                (gang := gang_of(pod.group)) and (gang.half_bound, gang.started_at, gang.highest),
            )
            for pod in pods
        ]

    def _look_at(self, row: int, load: Load) -> None:
        precedence = self.handle.precedence
        self._holders[row] = list(load.reservations)
        if watched := [pod for pod in load.pods.values() if pod.group or pod.terminating]:
            self._watched[row] = watched, self._standing(watched)
        promised: list[Pod] = []
        known: dict[object, VictimCandidates] = {}
        for hold in sorted(load.reservations.values(), key=lambda each: (each.rank, each.pod.uid)):
            holder, profile = hold.pod, self.handle.profiles[hold.profile_name]
            like = profile, precedence.key(holder), holder.priority, holder.group
            promised.append(holder)
            if like not in known:
                known[like] = VictimCandidates.on(profile, holder, load)
            gone = frozenset(x.uid for x in known[like].until(hold.start))
            ahead = [
                *promised,
                *(x for x in load.nominees.values() if not precedence.over(holder, x)),
            ]
            spare = _spare(load, holder, ahead, gone)
            cheaply = (
                _spare(load, holder, ahead, gone & hold.victims) if hold.spares_others else spare
            )
            self._table.put(
                holder.uid, Forecast(hold, profile, gone, spare, cheaply, len(promised))
            )


def _spare(load: Load, holder: Pod, coming: list[Pod], gone: frozenset[str]) -> dict[str, int]:
    taken = Counter[str]()
    for pod in (*coming, *(pod for pod in load.pods.values() if pod.uid not in gone)):
        taken.update(pod.requests.amounts)
    offered = (name for name in holder.requests.amounts if name in load.allocatable)
    return {name: max(0, load.allocatable[name] - taken[name]) for name in offered}
