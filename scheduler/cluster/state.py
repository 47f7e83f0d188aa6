"""Everything that a decision reads."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from scheduler.cluster.gang import Gang, summarise
from scheduler.cluster.hold import Hold, Roster
from scheduler.cluster.journal import Journal, Journaled
from scheduler.cluster.store import Store
from scheduler.cluster.table import Ints, Mask, Rows, Table
from scheduler.objects.meta import Booking, Kind
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.pod_group import POD_GROUPS, PodGroup

T = TypeVar("T")

# Holds the row of a node that is gone, or not seen yet, while pods name it.
ABSENT = Node("")


class Load:
    """The pods on one node, and the exact sums of what they ask for."""

    __slots__ = ("allocatable", "holds", "name", "nominees", "pods", "requested", "scored")

    def __init__(self, name: str) -> None:
        self.name = name
        self.allocatable = ABSENT.allocatable
        self.pods: dict[str, Pod] = {}
        self.nominees: dict[str, Pod] = {}
        self.holds: dict[str, Hold] = {}
        self.requested: dict[str, int] = {}
        self.scored: dict[str, int] = {}


def _add(totals: dict[str, int], amounts: dict[str, int], sign: int) -> None:
    for resource, amount in amounts.items():
        totals[resource] = totals.get(resource, 0) + sign * amount
        if not totals[resource]:
            del totals[resource]


class Cluster:
    """Each `put` sets an object or, given None, removes it, and is its own undoing."""

    def __init__(self, now: Callable[[], float] = float) -> None:
        self.journal, self.now = Journal(), now
        # Two tables with the same rows, since loads change with every pod and nodes seldom.
        self.nodes: Table[Node] = Table()
        self.loads: Table[Load] = Table()
        self.node_count = 0
        # Only ever grows.
        self.nodes_added = 0
        # Pods that hold room, bound or assumed, by UID.
        self.pods: Table[Pod] = Table()
        # Room that is spoken for: pending pods, each with the node that it waits for.
        self.nominees: Table[Pod] = Table()
        # Room that is promised for later, and the same pods as rows.
        self.holds: dict[str, Hold] = {}
        self.holders: Table[Pod] = Table()
        # The pods of each PodGroup as the watch shows them, pending and finished ones too.
        self.members: dict[str, dict[str, Pod]] = {}
        self._member_by_uid: dict[str, Pod] = {}
        self._gang_starts: dict[str, float] = {}
        self._gangs: dict[str, Gang] = {}
        # By when each half-bound gang must be complete.
        self.gang_deadlines = Journaled[str, float](self.journal)
        self._rosters: dict[str, Roster | None] = {}
        self.store = Store()
        # By a PersistentVolumeClaim's key, the pods that hold room and mount it.
        self.users: dict[str, dict[str, Pod]] = {}

    def node(self, name: str) -> Node | None:
        node = self.nodes.get(name)
        return None if node is ABSENT else node

    def node_names(self) -> Iterator[str]:
        return (node.name for node in self.nodes if node is not ABSENT)

    def pods_on(self, node_name: str) -> Iterable[Pod]:
        load = self.loads.get(node_name)
        return load.pods.values() if load else ()

    def objects(self, kind: Kind[T]) -> dict[str, T]:
        """Objects of any other kind, by `namespace/name` or name."""
        return self.store.objects[kind]

    def member(self, uid: str) -> Pod | None:
        return self._member_by_uid.get(uid)

    def gang(self, key: str) -> Gang | None:
        if key not in self._gangs and (group := self.objects(POD_GROUPS).get(key)):
            self._gangs[key] = self.gang_under(group)
        return self._gangs.get(key)

    def gang_under(self, group: PodGroup) -> Gang:
        start = self._gang_starts.get(group.key, group.status.started_at)
        return summarise(group, self.members.get(group.key, {}).values(), self.pods.get, start)

    def saves_room(self, key: str) -> bool:
        """A half-bound gang is useless until the rest come, so room is saved for a time."""
        gang = self.gang(key)
        return bool(
            gang and gang.half_bound and self.now() < self.gang_deadlines.get(key, math.inf)
        )

    def roster(self, key: str) -> Roster | None:
        if key in self.members and key not in self._rosters:
            self._rosters[key] = Roster.of(self.members[key].values())
        return self._rosters.get(key)

    def rows_of(self, counts: Callable[[Rows[Pod]], Mask], among: Rows[Pod] | None = None) -> Ints:
        """The node row of each standing pod that counts. `among` must hold all of those."""
        pods = among or self.pods.all()
        return pods.ints(self.row_of).compress(counts(pods))

    def row_of(self, pod: Pod) -> int:
        return self.nodes.row(pod.node_name)

    def put(self, kind: Kind[T], key: str, value: T | None) -> None:
        self.journal.record(self.put, kind, key, self.store.seen(kind, key))
        self.store.put(kind, key, value)
        if kind is POD_GROUPS:
            self._gangs.pop(key, None)

    def book(self, holder: str, bookings: tuple[Booking, ...]) -> tuple[Booking, ...]:
        """For a holder that is no pod. Returns what it held before."""
        old = self.store.book(holder, bookings)
        self.journal.record(self.book, holder, old)
        return old

    def put_node(self, name: str, node: Node | None) -> None:
        old = self.node(name)
        self.journal.record(self.put_node, name, old)
        self.node_count += (node is not None) - (old is not None)
        self.nodes_added += old is None
        load = self._load(name)
        load.allocatable = (node or ABSENT).allocatable
        self.nodes.put(name, node or ABSENT)
        self._settle(name, load)

    def put_pod(self, uid: str, pod: Pod | None) -> None:
        old = self.pods.get(uid)
        self.journal.record(self.put_pod, uid, old)
        self.pods.put(uid, pod)
        if (old and (old.volumes or old.bookings)) or (pod and (pod.volumes or pod.bookings)):
            self._mount(uid, old, pod)
        if old:
            load = self._load(old.node_name)
            del load.pods[uid]
            self._gangs.pop(old.group, None)
            _add(load.requested, old.requests.amounts, -1)
            _add(load.scored, old.requests.scored_standing, -1)
            self._settle(old.node_name, load)
        if pod:
            load = self._load(pod.node_name)
            load.pods[uid] = pod
            self._gangs.pop(pod.group, None)
            _add(load.requested, pod.requests.amounts, 1)
            _add(load.scored, pod.requests.scored_standing, 1)
            self._settle(pod.node_name, load)

    def _mount(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        self.store.book(uid, new.bookings if new else ())
        for key in {volume.claim for volume in old.volumes if volume.claim} if old else ():
            del self.users[key][uid]
            if not self.users[key]:
                del self.users[key]
        for volume in new.volumes if new else ():
            if new and volume.claim:
                self.users.setdefault(volume.claim, {})[uid] = new

    def put_nominee(self, uid: str, pod: Pod | None) -> None:
        old = self.nominees.get(uid)
        self.journal.record(self.put_nominee, uid, old)
        self.nominees.put(uid, pod)
        if old:
            load = self._load(old.node_name)
            del load.nominees[uid]
            self._settle(old.node_name, load)
        if pod:
            load = self._load(pod.node_name)
            load.nominees[uid] = pod
            self._settle(pod.node_name, load)

    def put_hold(self, uid: str, hold: Hold | None) -> None:
        old = self.holds.pop(uid, None)
        self.journal.record(self.put_hold, uid, old)
        self.holders.put(uid, hold.pod if hold else None)
        if old:
            load = self._load(old.pod.node_name)
            del load.holds[uid]
            self._settle(load.name, load)
        if hold:
            load = self._load(hold.pod.node_name)
            self.holds[uid] = load.holds[uid] = hold
            self._settle(load.name, load)

    def put_member(self, uid: str, pod: Pod | None) -> None:
        old = self._member_by_uid.pop(uid, None)
        self.journal.record(self.put_member, uid, old)
        for each in filter(None, (old, pod)):
            self._rosters.pop(each.group, None)
        if pod:
            self._member_by_uid[uid] = self.members.setdefault(pod.group, {})[uid] = pod
            known = self._gangs.get(pod.group)
            # Beside members that have ended, a pending one may begin a new run.
            if pod.node_name or pod.terminating or pod.finished or (known and known.finished):
                self._gangs.pop(pod.group, None)
        if old and not (pod and pod.group == old.group):
            del self.members[old.group][uid]
            self._gangs.pop(old.group, None)
            if not self.members[old.group]:
                del self.members[old.group]

    def put_gang_start(self, key: str, time: float | None) -> None:
        """What is known of a gang's start, in place of what its status says."""
        self.journal.record(self.put_gang_start, key, self._gang_starts.pop(key, None))
        self._gangs.pop(key, None)
        if time is not None:
            self._gang_starts[key] = time

    def _load(self, name: str) -> Load:
        load = self.loads.get(name)
        if load is None:
            load = Load(name)
            self.nodes.put(name, ABSENT)
            self.loads.put(name, load)
        return load

    def _settle(self, name: str, load: Load) -> None:
        if load.pods or load.nominees or load.holds or self.nodes.get(name) is not ABSENT:
            self.loads.put(name, load)
        else:
            self.nodes.put(name, None)
            self.loads.put(name, None)
