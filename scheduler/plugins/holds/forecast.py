"""Each held node as its holder will find it: who will have gone by then, and what is to spare."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler.cluster.groups import Gang
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.state import Load
from scheduler.cluster.table import Follower, Rows, Table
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
    # Whether those lack resources.
    overbooked: bool


def _new_token(_: object) -> object:
    return object()


def _terms(gang: Gang) -> object:
    return gang.unprotected, gang.started_at, gang.highest


class Forecasts(Observer):
    """Worked out again only for the nodes that have changed."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._table: Table[Forecast] = Table()
        self._version, self._classes = -1, object()
        self._holders: dict[int, list[str]] = {}
        self._gangs, self._now = Follower(handle.cluster.groups.table), -math.inf
        # By the node's row: when a pod there may have outlived its end, or be stuck.
        self._expiries: dict[int, float] = {}
        # The rows that are held only for one group, and have not been worked out.
        self._but, self._left_out = "", set[int]()

    def get(self, uid: str) -> Forecast:
        return self._table[self._table.row(uid)]

    def all(self, *, but: str = "") -> Rows[Forecast]:
        """It may leave out those of one group, whose trial keeps changing their nodes."""
        cluster, loads = self.cluster, self.cluster.loads
        rows = set(loads.changed_since(self._version) if self._version < loads.version else ())
        classes = cluster.store.derived(PRIORITY_CLASSES, _new_token)
        # A fork's end may have put the clock back.
        if classes is not self._classes or cluster.now() < self._now:
            rows.update(self._holders)
        rows.update(self._rows_of_changed_gangs())
        if cluster.now() != self._now:
            rows.update(row for row, time in self._expiries.items() if time <= cluster.now())
        self._version, self._classes, self._now = loads.version, classes, cluster.now()
        for row in rows:
            self._expiries.pop(row, None)
            self._left_out.discard(row)
            for uid in self._holders.pop(row, ()):
                self._table.put(uid, None)
        if but != self._but:
            rows, self._left_out, self._but = rows | self._left_out, set(), but
        for row in sorted(rows):
            if not ((load := loads.items[row]) and load.reservations):
                continue
            if but and all(hold.pod.group == but for hold in load.reservations.values()):
                self._left_out.add(row)
            else:
                self._look_at(row, load)
        return self._table.all()

    def _rows_of_changed_gangs(self) -> Iterator[int]:
        """A gang's protection and rank can change on all its nodes, by a change on one."""
        changes = self._gangs.changes()
        before = {gang.group.key: _terms(gang) for gang, sign in changes if sign < 0}
        after = {gang.group.key: _terms(gang) for gang, sign in changes if sign > 0}
        changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
        for gang, _ in changes:
            pods = gang.placed if gang.group.key in changed else ()
            loads = filter(None, map(self.cluster.loads.get, {pod.node_name for pod in pods}))
            yield from (self.cluster.loads.row(load.name) for load in loads if load.reservations)

    def _look_at(self, row: int, load: Load) -> None:
        precedence, now = self.handle.precedence, self.cluster.now()
        self._holders[row] = list(load.reservations)
        ends = {uid: end_of(pod, now) for uid, pod in load.pods.items() if has_end(pod)}
        times = *(end + SLACK for end in ends.values()), *map(overdue_at, load.pods.values())
        self._expiries[row] = min((time for time in times if time > now), default=math.inf)
        known: dict[object, VictimCandidates] = {}
        staying: dict[frozenset[str], dict[str, int]] = {}

        def spare_with(gone: frozenset[str]) -> dict[str, int]:
            if gone not in staying:
                staying[gone] = _total(pod for uid, pod in load.pods.items() if uid not in gone)
            taken, offered = staying[gone], load.allocatable
            names = (name for name in holder.requests.amounts if name in offered)
            return {x: offered[x] - taken.get(x, 0) - coming.get(x, 0) for x in names}

        holds = sorted(load.reservations.values(), key=lambda each: (each.rank, each.pod.uid))
        leaving: dict[object, tuple[frozenset[str], frozenset[str]]] = {}
        for position, hold in enumerate(holds, 1):
            holder, profile = hold.pod, self.handle.profiles[hold.profile_name]
            like = profile, precedence.key(holder), holder.priority, holder.group
            if (when := (like, hold.start, holder.spec.may_preempt)) not in leaving:
                gone, counts_ends = frozenset[str](), backfills(profile)
                lower = (x.group or precedence.over(holder, x) for x in load.pods.values())
                if may_evict(profile, holder) and any(lower):
                    if like not in known:
                        known[like] = VictimCandidates.on(profile, holder, load)
                    gone = frozenset(x.uid for x in known[like].until(hold.start))
                ended = (x for x, end in ends.items() if counts_ends and end <= hold.start)
                leaving[when] = gone, frozenset(ended)
            gone, over = leaving[when]
            ahead = (
                *(x.pod for n, x in enumerate(holds, 1) if _beside(hold, x, first=n <= position)),
                *(x for x in load.nominees.values() if not precedence.over(holder, x)),
            )
            coming = _total(ahead)
            spare = cheaply = spare_with(gone | over)
            if hold.spares_others:
                cheaply = spare_with(gone & hold.victims | over)
            short = any(amount < 0 for amount in cheaply.values())
            spare, cheaply = ({x: max(0, y) for x, y in each.items()} for each in (spare, cheaply))
            forecast = Forecast(hold, profile, gone, over, spare, cheaply, position, ahead, short)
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


def _total(pods: Iterable[Pod]) -> dict[str, int]:
    found: dict[str, int] = {}
    for pod in pods:
        for name, amount in pod.requests.amounts.items():
            found[name] = found.get(name, 0) + amount
    return found
