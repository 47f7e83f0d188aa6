"""The state that the engine's parts share, and the changes to it that may wake pods."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.hold import Hold
from scheduler.cluster.state import Cluster
from scheduler.engine.clock import Clock
from scheduler.engine.queue import Queue
from scheduler.engine.reports import Fault, Report
from scheduler.framework.holds import Holds
from scheduler.framework.plugin import HOLDS, NOMINATIONS, Args, Change
from scheduler.framework.profile import Profile, ProfileConfig
from scheduler.objects.meta import Booking
from scheduler.objects.pod import PODS, Pod

# Up to this size a gang is cheap to try again, and to tell of each new member.
SMALL_GANG = 64


class Backoff(NamedTuple):
    initial: float = 1.0
    longest: float = 10.0
    per_member: float = 0.004
    for_large_pods: bool = True

    def after(self, errors: int) -> float:
        return min(self.initial * 2.0 ** min(errors - 1, 64), self.longest)

    def between_trials(self, members: int) -> float:
        """Of a gang, so that a large one leaves time for others."""
        return max(0, members - SMALL_GANG) * self.per_member


class Ledger:
    def __init__(self, profiles: Iterable[ProfileConfig], backoff: Backoff, now: float) -> None:
        cluster = self.cluster = Cluster(lambda: self.clock.now)
        holds = Holds(Args(), cluster)
        self.profiles = {each.scheduler_name: Profile(each, cluster, holds) for each in profiles}
        self.backoff = backoff
        self.clock: Clock = Clock(now, self.cluster.journal)
        self.queue = Queue(self.profiles.values(), self.clock, self.cluster.journal)
        self.reports: deque[Report] = deque()
        # A decision is checked again before it is written, unless this has stood still since.
        self.version = 0
        self.listeners: list[Callable[[Change], None]] = []

    def retry_at(self, errors: int, at_least: float) -> float:
        """After so many errors in a row, and no sooner than the server has asked."""
        return self.clock.now + max(at_least, self.backoff.after(errors))

    def checked(self, holds: Callable[..., object], *args: object) -> bool:
        """A call that trips a fault counts as false: one odd pod must not stop the rest."""
        try:
            return bool(holds(*args))
        except Exception as error:
            self.reports.append(Fault(error))
            return False

    def changed(self, change: Change) -> None:
        kind, old, new = change
        self.version += kind is not PODS or _footprint(old) != _footprint(new)
        for listener in self.listeners:
            listener(change)
        self.queue.changed(change)
        if self.cluster.nominees and (load := self.cluster.loads.get(change.node_name)):
            for uid in load.nominees:
                # A nominee's room may have come or gone. Its own nomination is no news to it.
                if uid in self.queue.entries and (
                    kind is not NOMINATIONS or uid != (old or new).uid
                ):
                    self.queue.wake(uid)

    def place(self, uid: str, pod: Pod | None) -> None:
        old = self.cluster.pods.get(uid)
        if old != pod:
            self.cluster.put_pod(uid, pod)
            self._moved(Change(PODS, old, pod))
            if old and old.bookings and not (pod and pod.bookings):
                self._unbooked(old.bookings)

    def book(self, holder: str, bookings: tuple[Booking, ...]) -> None:
        """For a holder that is no pod."""
        self._unbooked(self.cluster.book(holder, bookings))

    def _unbooked(self, bookings: tuple[Booking, ...]) -> None:
        for kind, key, value in bookings:
            if value != (now := self.cluster.objects(kind).get(key)):
                self.changed(Change(kind, value, now))

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Speak for room on a node or, with an empty name, give it up."""
        old = self.cluster.nominees.get(pod.uid)
        new = replace(pod, node_name=node_name) if node_name else None
        if _footprint(old) != _footprint(new):
            self.cluster.put_nominee(pod.uid, new)
            self._moved(Change(NOMINATIONS, old, new))

    def hold(self, uid: str, hold: Hold | None) -> None:
        old = self.cluster.holds.get(uid)
        if _terms(old) != _terms(hold):
            self.cluster.put_hold(uid, hold)
            self._moved(Change(HOLDS, old and old.pod, hold and hold.pod))
            if old:
                # It may have kept pods off other nodes too.
                self.changed(Change(HOLDS, replace(old.pod, node_name=""), None))

    def give_up_room(self, pod: Pod) -> None:
        self.nominate(pod, "")
        self.hold(pod.uid, None)

    def _moved(self, change: Change) -> None:
        kind, old, new = change
        if old and new and old.node_name != new.node_name:
            self.changed(Change(kind, old, None))
            self.changed(Change(kind, None, new))
        else:
            self.changed(change)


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


def _terms(hold: Hold | None) -> object:
    return hold and (_footprint(hold.pod), hold.until, hold.order)
