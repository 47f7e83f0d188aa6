"""The pending pods of this scheduler, and whose turn it is."""

import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.cache import Cache
from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    NominationEvent,
    PodEvent,
    ReservationEvent,
)
from scheduler.engine.unschedulable import Offer, UnschedulablePods
from scheduler.framework.decision import Hold
from scheduler.framework.lanes import LaneHeap
from scheduler.framework.precedence import Precedence, QueueKey
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import MOVES, QueuedPod, State
from scheduler.framework.timers import Timers
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

# A change of the nodes that helps nobody still outdates the unschedulable pods' messages. These are
# renewed when there is nothing else to do, starting after one delay and with the other between.
_RENEWAL_DELAY = 1.0
_RENEWAL_GAP = 0.1
# Offers pile up while nobody takes steps. Past this it is cheaper to try every pod again.
_MOST_OFFERS = 2000
_MOST_TOGETHER = 64


def _filtered(node: Node | None) -> object:
    return node and node.for_filters


def _sort(event: ClusterEvent) -> object:
    if not isinstance(event, PodEvent | NominationEvent | ReservationEvent):
        return None
    return type(event), event.node_name, event.old is None, event.new is None


class Queue:
    """It makes pods ACTIVE when an event or a time has come. Every other move is `Lifecycle`'s."""

    def __init__(
        self, cache: Cache, timers: Timers, precedence: Precedence, profiles: Mapping[str, Profile]
    ) -> None:
        # By UID.
        self.pods: dict[str, QueuedPod] = {}
        self._cluster, self._timers, self._precedence = cache.cluster, timers, precedence
        self._arrivals = count()
        self._ticket = 0
        self._active: LaneHeap[QueueKey] = LaneHeap(precedence.lanes, 2)
        self._unschedulable = UnschedulablePods(profiles, precedence.lanes)
        self._offers: deque[Offer] = deque()
        # By their sort, those that more events can join.
        self._open: dict[object, Offer] = {}
        # The offer that woke an active pod, to be made again after its turn.
        self._taken: dict[str, Offer] = {}
        self._outdated_before: int | None = None
        cache.subscribe(self._changed)

    def add(self, pod: Pod, profile: Profile, state: State) -> None:
        arrival = next(self._arrivals)
        # Its unit's key would cost a look at all members for each that comes. `step` mends it.
        key = self._precedence.queue_key(pod, arrival, alone=True)
        self._put(pod.uid, QueuedPod(pod, profile, state, arrival, key, self._timers.now))

    def remove(self, uid: str) -> None:
        self._put(uid, None)

    def update(self, uid: str, **fields: Any) -> None:
        self._put(uid, replace(self.pods[uid], **fields))

    def move(self, uid: str, state: State, retry_at: float = math.inf, **fields: Any) -> None:
        old = self.pods[uid]
        assert state in MOVES[old.state], (old.state, state)
        new = replace(old, state=state, retry_at=retry_at, **fields)
        if old.state is State.UNSCHEDULABLE is state:
            self._unschedulable.put(uid, None)
        if state is State.UNSCHEDULABLE:
            new = replace(new, key=self._key(new), ticket=self._ticket)
            self._ticket += 1
        self._put(uid, new)

    def _key(self, queued: QueuedPod) -> QueueKey:
        # Those of one second that have reserved room go last and by rank, so each moves only once.
        arrival = math.inf if isinstance(queued.rejection, Hold) else queued.arrival
        return self._precedence.queue_key(queued.pod, arrival)

    def reorder(self, uid: str) -> bool:
        """Says whether its place has changed."""
        if changed := (key := self._key(self.pods[uid])) != self.pods[uid].key:
            self.update(uid, key=key)
        return changed

    def rekey(self, uid: str) -> None:
        """As `reorder`, and the plugins' columns read it anew."""
        self.update(uid, key=self._key(self.pods[uid]))

    def wake(self, uid: str) -> None:
        if self.pods[uid].state is State.UNSCHEDULABLE:
            self._activate(uid)

    def wake_all(self) -> None:
        self._offers.clear()
        self._open.clear()
        for uid in list(self.pods):
            self.wake(uid)

    def _activate(self, uid: str) -> None:
        self.move(uid, State.ACTIVE)

    def _put(self, uid: str, queued: QueuedPod | None) -> None:
        old = self.pods.get(uid)
        self._cluster.journal.record(self._put, uid, old)
        before, after = old.state if old else None, queued.state if queued else None
        if queued:
            self.pods[uid] = queued
        elif old:
            del self.pods[uid]
        if queued and after is State.ACTIVE:
            self._active.put(uid, queued.key, queued.key.lane)
        elif before is State.ACTIVE:
            self._active.discard(uid)
            if offer := self._taken.pop(uid, None):
                self._offers.append(offer)
        if State.UNSCHEDULABLE in (before, after):
            self._unschedulable.put(uid, queued if after is State.UNSCHEDULABLE else None)
        self._timers.at(queued.retry_at if queued else math.inf, self._activate, uid)

    def restorer(self) -> Callable[[], None]:
        """Undoes what the journal does not see. There is none of it once all have had a turn."""
        offers, taken, outdated = self._offers.copy(), self._taken.copy(), self._outdated_before

        def restore() -> None:
            self._offers, self._taken, self._outdated_before = offers, taken, outdated
            self._open.clear()

        return restore

    def _changed(self, event: ClusterEvent) -> None:
        self.offer(event)
        if self._cluster.nominees and (load := self._cluster.loads.get(event.node_name)):
            # A nominee's room may have come or gone. Its own nomination is no news to it.
            own = event.latest.uid if isinstance(event, NominationEvent) else None
            for uid in load.nominees:
                if uid in self.pods and uid != own:
                    self.wake(uid)

    def offer(self, event: ClusterEvent) -> None:
        if not self._unschedulable:
            return
        sort = _sort(event)
        if (open_ := self._open.get(sort)) and len(open_.events) < _MOST_TOGETHER:
            open_.events.append(event)
            open_.ticket = self._ticket
            return
        self._offers.append(Offer([event], self._ticket))
        if sort:
            self._open[sort] = self._offers[-1]
        if len(self._offers) > len(self._unschedulable) + _MOST_OFFERS:
            self.wake_all()
        if isinstance(event, NodeEvent) and _filtered(event.old) != _filtered(event.new):
            if self._outdated_before is None:
                self._timers.after(_RENEWAL_DELAY, self._renew)
            self._outdated_before = self._ticket

    def renew_at_once(self) -> None:
        if self._outdated_before is not None:
            self._outdated_before = None
            self.wake_all()

    def _renew(self) -> None:
        uid = self._unschedulable.oldest_before(self._outdated_before or 0)
        if uid is None:
            self._outdated_before = None
            return
        if not self._active:
            self._activate(uid)
        self._timers.after(_RENEWAL_GAP, self._renew)

    @property
    def busy(self) -> bool:
        return bool(self._offers or self._active)

    def step(self) -> QueuedPod | None:
        """Make one offer or, when none is left, name the pod whose turn it is."""
        if self._offers:
            offer = self._offers.popleft()
            self._open.pop(_sort(offer.events[0]), None)
            if self._unschedulable and (uid := self._unschedulable.first_helped(offer)):
                self._activate(uid)
                self._taken[uid] = offer
            return None
        first = self._active.first()
        queued = self.pods[first[0]] if first else None
        stale = queued and (queued.pod.group or queued.attempts) and self.reorder(queued.pod.uid)
        return None if stale else queued

    def validate(self) -> None:
        cluster, states = self._cluster, Counter(each.state for each in self.pods.values())
        for uid, each in self.pods.items():
            assert (uid in cluster.pods) == (each.state in (State.WAITING, State.ASSUMED))
            assert each.state is not State.PREEMPTING or uid in cluster.nominees
            assert self._timers.now < each.retry_at >= self._timers.deadline
        for uid in cluster.reservations:
            assert self.pods[uid].state not in (State.WAITING, State.ASSUMED, State.GATED)
        assert len(self._active) == states[State.ACTIVE]
        assert len(self._unschedulable) == states[State.UNSCHEDULABLE]
