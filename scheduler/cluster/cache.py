"""Changes the cluster for good, and tells subscribers. A trial changes it without telling."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    NominationEvent,
    ObjectEvent,
    PodEvent,
    RankEvent,
    ReservationEvent,
)
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.state import Cluster
from scheduler.objects.meta import AssumedObject, Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod


class Cache:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        # A decision is checked again before it is written, unless this has stood still since.
        self.version = 0
        self._subscribers: list[Callable[[ClusterEvent], None]] = []

    def subscribe(self, subscriber: Callable[[ClusterEvent], None]) -> None:
        self._subscribers.append(subscriber)

    def outdate_decisions(self) -> None:
        self.version += 1

    def _emit(self, event: ClusterEvent) -> None:
        if not (isinstance(event, PodEvent) and _footprint(event.old) == _footprint(event.new)):
            self.outdate_decisions()
        for subscriber in self._subscribers:
            subscriber(event)

    def _moved(
        self,
        kind: Callable[[Pod | None, Pod | None], ClusterEvent],
        old: Pod | None,
        new: Pod | None,
    ) -> None:
        if old and new and old.node_name != new.node_name:
            self._emit(kind(old, None))
            self._emit(kind(None, new))
        else:
            self._emit(kind(old, new))

    def put(self, kind: Kind[Any], key: str, value: Any) -> ClusterEvent | None:
        """Of any kind but pods. Returns what has changed, if anything has."""
        old = self.cluster.node(key) if kind is NODES else self.cluster.store.seen(kind, key)
        if old == value:
            return None
        event: ClusterEvent
        if kind is NODES:
            self.cluster.put_node(key, value)
            event = NodeEvent(old, value)
        else:
            self.cluster.put(kind, key, value)
            event = ObjectEvent(old, value, kind)
        self._emit(event)
        return event

    def place(self, uid: str, pod: Pod | None) -> None:
        old = self.cluster.pods.get(uid)
        if old != pod:
            self.cluster.put_pod(uid, pod)
            self._moved(PodEvent, old, pod)
            if old and old.assumed_objects and not (pod and pod.assumed_objects):
                self._forgotten(old.assumed_objects)

    def assume(self, owner: str, objects: tuple[AssumedObject, ...]) -> None:
        """For an owner that is no pod."""
        self._forgotten(self.cluster.assume(owner, objects))

    def _forgotten(self, objects: tuple[AssumedObject, ...]) -> None:
        for kind, key, value in objects:
            if value != (now := self.cluster.objects(kind).get(key)):
                self._emit(ObjectEvent(value, now, kind))

    def nominate(self, pod: Pod, node_name: str) -> None:
        """As `status.nominatedNodeName`, which is empty for none."""
        old = self.cluster.nominees.get(pod.uid)
        new = replace(pod, node_name=node_name) if node_name else None
        if _footprint(old) != _footprint(new):
            self.cluster.put_nominee(pod.uid, new)
            self._moved(NominationEvent, old, new)

    def reserve(self, uid: str, new: Reservation | None) -> None:
        old = self.cluster.reservations.get(uid)
        if _terms(old) != _terms(new):
            self.cluster.put_reservation(uid, new)
            self._moved(ReservationEvent, old.pod if old else None, new.pod if new else None)

    def rank_changed(self, pod: Pod, *, raised: bool) -> None:
        self._emit(RankEvent(pod, raised))

    def give_up_room(self, pod: Pod) -> None:
        if pod.uid in self.cluster.nominees:
            self.nominate(pod, "")
        if pod.uid in self.cluster.reservations:
            self.reserve(pod.uid, None)


def _footprint(pod: Pod | None) -> object:
    """What another pod's cycle can see of this one, but for its times."""
    return pod and (
        pod.node_name,
        pod.spec,
        pod.requests,
        pod.labels,
        pod.annotations,
        pod.deleted_at,
    )


def _terms(reservation: Reservation | None) -> object:
    if reservation is None:
        return None
    return (
        _footprint(reservation.pod),
        reservation.start,
        reservation.rank,
        reservation.victims,
        reservation.spares_others,
        reservation.awaits_ends,
    )
