"""The pending pods of this scheduler, and whose turn it is."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from msgspec.structs import replace

from scheduler.cluster.journal import Journal
from scheduler.engine.agenda import Agenda
from scheduler.engine.clock import Clock
from scheduler.engine.entry import MOVES, Entry, Rank, Refusals, State
from scheduler.engine.parking import Offer, Parking
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod

# A change of the nodes that helps nobody still outdates the parked pods' messages. These are
# renewed when there is nothing else to do, starting after one delay and with the other between.
_RENEWAL_DELAY = 1.0
_RENEWAL_GAP = 0.1
# Offers pile up while nobody takes steps. Past this it is cheaper to try every pod again.
_MOST_OFFERS = 2000


def _content(pod: Pod) -> object:
    return pod.spec, pod.requests, pod.labels, pod.annotations, pod.resource_claims


def _filtered(node: Node | None) -> object:
    return node and node.for_filters


class Queue:
    def __init__(self, profiles: Iterable[Profile], clock: Clock, journal: Journal) -> None:
        self.entries: dict[str, Entry] = {}
        self._clock, self._journal = clock, journal
        self._arrivals = count()
        self._ticket = 0
        self._active: Agenda[str, Rank] = Agenda()
        self._parking = Parking(profiles)
        self._offers: deque[Offer] = deque()
        # The offer that woke an active pod, to be made again after its turn.
        self._taken: dict[str, Offer] = {}
        self._outdated_before: int | None = None

    def offer(self, pod: Pod, profile: Profile) -> None:
        """Add a pending pod, or take in its new version."""
        old = self.entries.get(pod.uid)
        admitted = profile.may_admit(pod)
        if old is None:
            state = State.ACTIVE if admitted else State.GATED
            self._put(pod.uid, Entry(pod, profile, state, next(self._arrivals), self._clock.now))
        elif old.state is State.GATED and admitted:
            self.move(pod.uid, State.ACTIVE, pod=pod, queued_at=self._clock.now)
        else:
            self.note(pod.uid, pod=pod)
            if _content(old.pod) != _content(pod):
                self.note(pod.uid, barred_by=())
                self.wake(pod.uid)

    def note(self, uid: str, **fields: Any) -> None:
        self._put(uid, replace(self.entries[uid], **fields))

    def note_refusal(self, uid: str) -> None:
        earlier, now = self.entries[uid].refused, self._clock.now
        self.note(uid, refused=Refusals(earlier.first if earlier else now, now))

    def remove(self, uid: str) -> None:
        self._put(uid, None)

    def move(self, uid: str, state: State, retry_at: float = float("inf"), **fields: Any) -> None:
        old = self.entries[uid]
        assert state in MOVES[old.state], (old.state, state)
        if state is State.PARKED:
            fields["ticket"], self._ticket = self._ticket, self._ticket + 1
        self._put(uid, replace(old, state=state, retry_at=retry_at, **fields))

    def wake(self, uid: str) -> None:
        if self.entries[uid].state is State.PARKED:
            self._activate(uid)

    def wake_all(self) -> None:
        self._offers.clear()
        for uid in list(self.entries):
            self.wake(uid)

    def _activate(self, uid: str) -> None:
        self.move(uid, State.ACTIVE)

    def _put(self, uid: str, entry: Entry | None) -> None:
        old = self.entries.get(uid)
        self._journal.record(self._put, uid, old)
        before, after = old.state if old else None, entry.state if entry else None
        if entry:
            self.entries[uid] = entry
        elif old:
            del self.entries[uid]
        if entry and after is State.ACTIVE:
            self._active.put(uid, entry.rank)
        elif before is State.ACTIVE:
            self._active.discard(uid)
            if offer := self._taken.pop(uid, None):
                self._offers.append(offer)
        if State.PARKED in (before, after):
            self._parking.put(uid, entry if after is State.PARKED else None)
        self._clock.at(entry.retry_at if entry else float("inf"), self._activate, uid)

    def restorer(self) -> Callable[[], None]:
        """Undoes what the journal does not see. There is none of it once all have had a turn."""
        offers, taken, outdated = self._offers.copy(), self._taken.copy(), self._outdated_before

        def restore() -> None:
            self._offers, self._taken, self._outdated_before = offers, taken, outdated

        return restore

    def changed(self, change: Change) -> None:
        if not self._parking:
            return
        self._offers.append(Offer(change, self._ticket))
        if len(self._offers) > len(self._parking) + _MOST_OFFERS:
            self.wake_all()
        if change.kind is NODES and _filtered(change.old) != _filtered(change.new):
            if self._outdated_before is None:
                self._clock.at(self._clock.now + _RENEWAL_DELAY, self._renew, "")
            self._outdated_before = self._ticket

    def renew_at_once(self) -> None:
        if self._outdated_before is not None:
            self._outdated_before = None
            self.wake_all()

    def _renew(self, _: str) -> None:
        uid = self._parking.parked_before(self._outdated_before or 0)
        if uid is None:
            self._outdated_before = None
            return
        if not self._active:
            self._activate(uid)
        self._clock.at(self._clock.now + _RENEWAL_GAP, self._renew, "")

    @property
    def busy(self) -> bool:
        return bool(self._offers or self._active)

    def step(self) -> Entry | None:
        """Make one offer or, when none is left, name the pod whose turn it is."""
        if self._offers:
            offer = self._offers.popleft()
            if self._parking and (uid := self._parking.first_helped(offer)):
                self._activate(uid)
                self._taken[uid] = offer
            return None
        first = self._active.first()
        return self.entries[first[0]] if first else None
