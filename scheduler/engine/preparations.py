"""Makes a placed pod's bookings come true: sends the patches, and waits on the watch.

Each patch names the version that it is for, so any later version shows whether it landed. Until
one is seen, what it gives out stays booked, even if its pod has gone.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from scheduler.engine.bindings import DOUBT
from scheduler.engine.commands import Outcome, Result
from scheduler.engine.ledger import Ledger
from scheduler.framework.booking import Await, BookingError, Patch
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile
from scheduler.objects.meta import Booking, Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod


@dataclass(slots=True)
class _Job:
    profile: Profile
    pod: Pod
    watched: set[str] = field(default_factory=set)
    awaited: list[str] = field(default_factory=list)
    # Its patches, each as an object and a subresource: those due, and those that have landed.
    asked: set[tuple[str, str]] = field(default_factory=set)
    landed: set[tuple[str, str]] = field(default_factory=set)


@dataclass(slots=True)
class _Sent:
    patch: Patch
    # The pod that it is for, if that waits for it.
    uid: str
    # No other patch goes to the object meanwhile.
    busy: bool = True
    errors: int = 0
    in_doubt: bool = False


def _name(kind: Kind[Any], key: str) -> str:
    return f"{kind.name} {key}"


class Preparations:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.jobs: dict[str, _Job] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._returns: deque[Patch] = deque()
        # Both by the object's kind and key.
        self._watchers: dict[str, dict[str, None]] = {}
        self._sent: dict[str, _Sent] = {}
        # Told once of each pod that is not forgotten.
        self.on_end: Callable[[str, Exception | None], None] = lambda uid, error: None
        # Whether no other scheduler may be about to take the same, and what to do if one may.
        self.clear: Callable[[Profile, Sequence[Pod]], bool] = lambda profile, places: True
        self.on_contention: Callable[[str], object] = lambda uid: None

    @property
    def pods(self) -> list[Pod]:
        return [job.pod for job in self.jobs.values()]

    def start(self, profile: Profile, pod: Pod) -> float:
        """Returns the longest that it may take."""
        self.jobs[pod.uid] = _Job(profile, pod)
        self._due[pod.uid] = None
        kinds = {each.kind for each in pod.bookings}
        seconds = max(x.timeout for x in profile.bookers if kinds.intersection(x.reads))
        self._ledger.clock.at(self._ledger.clock.now + seconds, self._time_out, pod.uid)
        return seconds

    def give_back(self, patches: Iterable[Patch]) -> None:
        """Each is tried once. The pod's next rejection asks again."""
        self._returns += patches

    def stop(self) -> None:
        self._returns.clear()

    def forget(self, uid: str) -> None:
        if uid in self.jobs:
            self._watch(uid, set())
            del self.jobs[uid]
            self._due.pop(uid, None)
            self._ledger.clock.at(math.inf, self._time_out, uid)

    def _end(self, uid: str, error: Exception | None) -> None:
        self.forget(uid)
        self.on_end(uid, error)

    def _time_out(self, uid: str) -> None:
        awaited = ", ".join(self.jobs[uid].awaited) or "its claims"
        self._end(uid, BookingError(f"timed out waiting for {awaited}"))

    def _watch(self, uid: str, names: set[str]) -> None:
        job = self.jobs[uid]
        for name in job.watched - names:
            del self._watchers[name][uid]
            if not self._watchers[name]:
                del self._watchers[name]
        for name in names - job.watched:
            self._watchers.setdefault(name, {})[uid] = None
        job.watched = names

    def changed(self, key: str, change: Change) -> None:
        """The watch has shown a new version of an object other than a pod."""
        if self._watchers or self._sent:
            name = _name(change.kind, key)
            sent = self._sent.get(name)
            if sent and not (change.new and _version(change.new) == _version(sent.patch.value)):
                self._settled(name)
            self._remind(name)

    def _remind(self, name: str) -> None:
        self._due.update(self._watchers.get(name, {}))

    def _settled(self, name: str) -> None:
        """Its patch has landed, or never will."""
        del self._sent[name]
        for timer in (self._settled, self._rested):
            self._ledger.clock.at(math.inf, timer, name)
        self._ledger.book(name, ())
        self._remind(name)

    def _rested(self, name: str) -> None:
        self._sent[name].busy = False
        self._remind(name)

    def next(self) -> Patch | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            try:
                patch, job = self._review(uid), self.jobs[uid]
                contended = patch and patch.books and not self.clear(job.profile, [job.pod])
            except Exception as error:
                self._end(uid, error)
                continue
            if contended:
                self.on_contention(uid)
                continue
            if patch:
                # It may have more to send.
                self._due[uid] = None
                return self._send(patch, uid)
            if not job.awaited:
                self._end(uid, None)
        store = self._ledger.cluster.store
        while self._returns:
            patch = self._returns.popleft()
            current = _version(store.seen(patch.kind, patch.key)) == _version(patch.value)
            if current and not store.holders(patch.kind, patch.key) and self._free(patch):
                return self._send(patch, "")
        return None

    def _free(self, patch: Patch) -> bool:
        sent = self._sent.get(_name(patch.kind, patch.key))
        return not (sent and sent.busy)

    def _review(self, uid: str) -> Patch | None:
        job = self.jobs[uid]
        pod = job.pod
        if self._ledger.cluster.node(pod.node_name) is None:
            raise BookingError("the node has gone")
        needs = [need for plugin in job.profile.bookers for need in plugin.prepare(pod)]
        booked = [_name(kind, key) for kind, key, _ in pod.bookings]
        job.awaited = [_name(need.kind, need.key) for need in needs]
        # A patch that takes a claim's devices back must not land after the Binding.
        job.awaited += [x for x in booked if x in self._sent and not self._sent[x].patch.books]
        self._watch(uid, {*booked, *job.awaited, _name(NODES, pod.node_name)})
        patches = {
            (_name(need.kind, need.key), need.subresource): need
            for need in needs
            if not isinstance(need, Await)
        }
        job.landed |= job.asked - patches.keys()
        job.asked = set(patches)
        for which, patch in patches.items():
            if self._free(patch):
                if which in job.landed and patch.undone:
                    raise BookingError(patch.undone)
                return patch
        return None

    def _send(self, patch: Patch, uid: str) -> Patch:
        name = _name(patch.kind, patch.key)
        earlier = self._sent.get(name)
        self._sent[name] = sent = _Sent(patch, uid)
        if earlier:
            sent.errors, sent.in_doubt = earlier.errors, earlier.in_doubt
        if patch.books:
            self._ledger.book(name, (Booking(patch.kind, patch.key, patch.value),))
        self._ledger.clock.at(math.inf, self._settled, name)
        return patch

    def settle(self, patch: Patch, result: Result) -> None:
        name, ledger = _name(patch.kind, patch.key), self._ledger
        sent = self._sent.get(name)
        if sent is None or sent.patch is not patch:
            return
        job, now = self.jobs.get(sent.uid), ledger.clock.now
        ledger.clock.at(now + DOUBT, self._settled, name)
        if result.outcome is Outcome.DONE and job:
            job.landed.add((name, patch.subresource))
        elif result.outcome in (Outcome.DEFERRED, Outcome.UNKNOWN, Outcome.STALE):
            # A conflict is mostly settled by a new version first, but a webhook's brings none.
            sent.errors += 1
            sent.in_doubt |= result.outcome is Outcome.UNKNOWN
            ledger.clock.at(ledger.retry_at(sent.errors, result.retry_after), self._rested, name)
        elif result.outcome is Outcome.REFUSED:
            if not sent.in_doubt:
                self._settled(name)
            if job:
                self._end(sent.uid, BookingError(f"{name} cannot be written: {result.message}"))


def _version(value: Any) -> str | None:
    return value and value.resource_version  # type: ignore[no-any-return]
