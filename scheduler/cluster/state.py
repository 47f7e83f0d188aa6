"""Everything that a decision reads."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from scheduler.cluster.groups import Groups
from scheduler.cluster.journal import Journal, Journaled
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.store import Store
from scheduler.cluster.table import Ints, Mask, Rows, Table
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.meta import AssumedObject, Kind
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, Stage

T = TypeVar("T")

# Holds the row of a node that is gone, or not seen yet, while pods name it.
ABSENT = Node("")


class Load:
    """The pods on one node, and the exact sums of what they ask for."""

    __slots__ = ("allocatable", "name", "nominees", "pods", "requested", "reservations", "scored")

    def __init__(self, name: str) -> None:
        self.name = name
        self.allocatable = ABSENT.allocatable
        self.pods: dict[str, Pod] = {}
        self.nominees: dict[str, Pod] = {}
        self.reservations: dict[str, Reservation] = {}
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
        # Those that have lately lost their room, and whose ResourceClaims are yet to be freed.
        self.departed: Table[Pod] = Table()
        # Room that is spoken for: pending pods, each with the node that it waits for.
        self.nominees: Table[Pod] = Table()
        # Room that is promised for later, and the same pods as rows.
        self.reservations: dict[str, Reservation] = {}
        self.reserved: Table[Pod] = Table()
        # By UID, until when a pod whose deletion was refused is nobody's victim.
        self.passed_over: dict[str, float] = {}
        # By UID, the victims of the evictions that are under way, each with how many want it.
        self.chosen = Journaled[str, int](self.journal)
        self.store = Store()
        self.groups = Groups(self.journal, self.store.objects[GROUPS], self.pods.get)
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

    def rows_of(self, counts: Callable[[Rows[Pod]], Mask], among: Rows[Pod] | None = None) -> Ints:
        """The node row of each standing pod that counts. `among` must hold all of those."""
        pods = among or self.pods.all()
        return pods.ints(self.row_of).compress(counts(pods))

    def row_of(self, pod: Pod) -> int:
        return self.nodes.row(pod.node_name)

    def put(self, kind: Kind[T], key: str, value: T | None) -> None:
        self.journal.record(self.put, kind, key, self.store.seen(kind, key))
        self.store.put(kind, key, value)
        if kind is GROUPS:
            self.groups.outdate(key)

    def assume(self, owner: str, assumed: tuple[AssumedObject, ...]) -> tuple[AssumedObject, ...]:
        """For an owner that is no pod. Returns what it had assumed before."""
        old = self.store.assume(owner, assumed)
        self.journal.record(self.assume, owner, old)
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
        if (known := old or pod) and (known.resource_claims or known.extended_claim):
            self.put_departed(uid, None if pod else old)
        self.journal.record(self.put_pod, uid, old)
        self.pods.put(uid, pod)
        if (old and (old.volumes or old.assumed_objects)) or (
            pod and (pod.volumes or pod.assumed_objects)
        ):
            self._mount(uid, old, pod)
        if old:
            load = self._load(old.node_name)
            del load.pods[uid]
            if old.group:
                self.groups.count_on_nodes(old.group, -1)
            _add(load.requested, old.requests.amounts, -1)
            _add(load.scored, old.requests.scored_standing, -1)
            self._settle(old.node_name, load)
        if pod:
            load = self._load(pod.node_name)
            load.pods[uid] = pod
            if pod.group:
                self.groups.count_on_nodes(pod.group, 1)
            _add(load.requested, pod.requests.amounts, 1)
            _add(load.scored, pod.requests.scored_standing, 1)
            self._settle(pod.node_name, load)

    def put_departed(self, uid: str, pod: Pod | None) -> None:
        self.journal.record(self.put_departed, uid, self.departed.get(uid))
        self.departed.put(uid, pod)

    def _mount(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        self.store.assume(uid, new.assumed_objects if new else ())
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

    def put_reservation(self, uid: str, reservation: Reservation | None) -> None:
        old = self.reservations.pop(uid, None)
        self.journal.record(self.put_reservation, uid, old)
        self.reserved.put(uid, reservation.pod if reservation else None)
        if old:
            load = self._load(old.pod.node_name)
            del load.reservations[uid]
            self._settle(load.name, load)
        if reservation:
            load = self._load(reservation.pod.node_name)
            self.reservations[uid] = load.reservations[uid] = reservation
            self._settle(load.name, load)

    def put_again(self, uid: str) -> None:
        """So that the columns read it anew."""
        for table in (self.pods, self.nominees, self.reserved):
            if pod := table.get(uid):
                table.put(uid, pod)
                self._settle(pod.node_name, self._load(pod.node_name))
        self.journal.record(self.put_again, uid)

    def _load(self, name: str) -> Load:
        load = self.loads.get(name)
        if load is None:
            load = Load(name)
            self.nodes.put(name, ABSENT)
            self.loads.put(name, load)
        return load

    def _settle(self, name: str, load: Load) -> None:
        if load.pods or load.nominees or load.reservations or self.nodes.get(name) is not ABSENT:
            self.loads.put(name, load)
        else:
            self.nodes.put(name, None)
            self.loads.put(name, None)

    def validate(self) -> None:
        """The totals and indexes say what the pods do."""
        assert list(self.nodes.keys()) == list(self.loads.keys())
        assert self.node_count == len(list(self.node_names()))
        assert len(self.pods) == sum(len(load.pods) for load in self.loads)
        assert len(self.nominees) == sum(len(load.nominees) for load in self.loads)
        assert self.reservations == {k: v for x in self.loads for k, v in x.reservations.items()}
        for load in self.loads:
            assert self.nodes.row(load.name) == self.loads.row(load.name)
            assert self.node(load.name) or load.pods or load.nominees or load.reservations
            requested: dict[str, int] = {}
            for uid, pod in load.pods.items():
                assert (self.pods.get(uid), pod.node_name) == (pod, load.name)
                assert pod.stage is not Stage.PENDING
                assert uid not in self.nominees
                _add(requested, pod.requests.amounts, 1)
            assert load.requested == requested
        users = {(key, uid) for key, uids in self.users.items() for uid in uids}
        assert users == {(x.claim, pod.uid) for pod in self.pods for x in pod.volumes if x.claim}
        self.store.validate()
