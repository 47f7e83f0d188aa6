"""Makes a placed pod's assumed objects come true: sends the patches, and waits on the watch.

Each patch names the version that it is for, so any later version shows whether it landed. Until
one is seen, what it gives out stays assumed, even if its pod has gone.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.cluster.cache import Cache
from scheduler.engine.operations.bind import DOUBT
from scheduler.framework.claims import Await, ClaimError
from scheduler.framework.commands import Patch, Result, WriteOutcome
from scheduler.framework.profile import Profile
from scheduler.framework.timers import Timers
from scheduler.objects.meta import AssumedObject, Kind
from scheduler.objects.node import NODES
from scheduler.objects.pod import Pod
from scheduler.preemption.budgets import assumer


class Prepared(NamedTuple):
    """A pod's claims are ready or, with an error, never will be."""

    uid: str
    error: Exception | None = None


class Disapproved(NamedTuple):
    """A Review no longer approves of the pod's place."""

    uid: str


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


class ClaimWrites:
    def __init__(self, cache: Cache, timers: Timers) -> None:
        self._cache, self._cluster, self._timers = cache, cache.cluster, timers
        self._jobs: dict[str, _Job] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._returns: deque[Patch] = deque()
        # Both by the object's kind and key.
        self._watchers: dict[str, dict[str, None]] = {}
        self._sent: dict[str, _Sent] = {}

    @property
    def pods(self) -> list[Pod]:
        return [job.pod for job in self._jobs.values()]

    def start(self, profile: Profile, pod: Pod) -> float:
        """Returns the longest that it may take."""
        self._jobs[pod.uid] = _Job(profile, pod)
        self._due[pod.uid] = None
        kinds = {each.kind for each in pod.assumed_objects}
        return max(x.timeout(pod) for x in profile.claim_plugins if kinds.intersection(x.reads))

    def give_back(self, patches: Iterable[Patch]) -> None:
        """Each is tried once. The pod's next rejection asks again."""
        self._returns += patches

    def stop(self) -> None:
        self._returns.clear()

    def forget(self, uid: str) -> None:
        if uid in self._jobs:
            self._watch(uid, set())
            del self._jobs[uid]
            self._due.pop(uid, None)

    def _end(self, uid: str, error: Exception | None) -> Prepared:
        self.forget(uid)
        return Prepared(uid, error)

    def time_out(self, uid: str) -> Prepared:
        awaited = ", ".join(dict.fromkeys(self._jobs[uid].awaited)) or "its claims"
        return self._end(uid, ClaimError(f"timed out waiting for {awaited}"))

    def _watch(self, uid: str, names: set[str]) -> None:
        job = self._jobs[uid]
        for name in job.watched - names:
            del self._watchers[name][uid]
            if not self._watchers[name]:
                del self._watchers[name]
        for name in names - job.watched:
            self._watchers.setdefault(name, {})[uid] = None
        job.watched = names

    def observed(self, kind: Kind[Any], key: str, value: Any) -> None:
        """The watch has shown a new version of an object."""
        if self._watchers or self._sent:
            name = _name(kind, key)
            sent = self._sent.get(name)
            if sent and _version(value) != _version(sent.patch.value):
                self._settled(name)
            self._remind(name)

    def _remind(self, name: str) -> None:
        self._due.update(self._watchers.get(name, {}))

    def _settled(self, name: str) -> None:
        """Its patch has landed, or never will."""
        del self._sent[name]
        for timer in (self._settled, self._rested):
            self._timers.cancel(timer, name)
        self._cache.assume(name, ())
        self._remind(name)

    def _rested(self, name: str) -> None:
        self._sent[name].busy = False
        self._remind(name)

    def next(self) -> Patch | Prepared | Disapproved | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            try:
                patch, job = self._review(uid), self._jobs[uid]
                reviews = job.profile.reviews if patch and patch.assumes else ()
                if not all(each.still_approves([job.pod]) for each in reviews):
                    return Disapproved(uid)
            except Exception as error:
                return self._end(uid, error)
            if patch:
                # It may have more to send.
                self._due[uid] = None
                return self._send(patch, uid)
            if not job.awaited:
                return self._end(uid, None)
        store = self._cluster.store
        while self._returns:
            patch = self._returns.popleft()
            current = _version(store.seen(patch.kind, patch.key)) == _version(patch.value)
            if current and not store.owners(patch.kind, patch.key) and self._free(patch):
                return self._send(patch, "")
        return None

    def _free(self, patch: Patch) -> bool:
        sent = self._sent.get(_name(patch.kind, patch.key))
        return not (sent and sent.busy)

    def _review(self, uid: str) -> Patch | None:
        job = self._jobs[uid]
        pod = job.pod
        if self._cluster.node(pod.node_name) is None:
            raise ClaimError("the node has gone")
        needs = [need for plugin in job.profile.claim_plugins for need in plugin.prepare(pod)]
        assumed = [_name(kind, key) for kind, key, _ in pod.assumed_objects]
        names = [_name(need.kind, need.key) for need in needs]
        job.awaited = [
            (isinstance(need, Await) and need.words) or name
            for need, name in zip(needs, names, strict=True)
        ]
        # A patch that takes a claim's devices back must not land after the Binding.
        job.awaited += [x for x in assumed if x in self._sent and not self._sent[x].patch.assumes]
        self._watch(uid, {*assumed, *names, _name(NODES, pod.node_name)})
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
                    raise ClaimError(patch.undone)
                return patch
        return None

    def _send(self, patch: Patch, uid: str) -> Patch:
        name = _name(patch.kind, patch.key)
        earlier = self._sent.get(name)
        self._sent[name] = sent = _Sent(patch, uid)
        if earlier:
            sent.errors, sent.in_doubt = earlier.errors, earlier.in_doubt
        if patch.assumes:
            self._cache.assume(name, (AssumedObject(patch.kind, patch.key, patch.value),))
        self._timers.cancel(self._settled, name)
        return patch

    def settle(self, patch: Patch, result: Result) -> Prepared | None:
        name = _name(patch.kind, patch.key)
        sent = self._sent.get(name)
        if sent is None or sent.patch is not patch:
            return None
        job, now = self._jobs.get(sent.uid), self._timers.now
        self._timers.at(now + DOUBT, self._settled, name)
        if result.outcome is WriteOutcome.DONE and job:
            job.landed.add((name, patch.subresource))
        elif result.outcome in (WriteOutcome.DEFERRED, WriteOutcome.UNKNOWN, WriteOutcome.STALE):
            # A conflict is mostly settled by a new version first, but a webhook's brings none.
            sent.errors += 1
            sent.in_doubt |= result.outcome is WriteOutcome.UNKNOWN
            self._timers.at(
                self._timers.retry_at(sent.errors, result.retry_after), self._rested, name
            )
        elif result.outcome is WriteOutcome.REFUSED:
            if not sent.in_doubt:
                self._settled(name)
            if job:
                cause = f"{name} cannot be written: {result.message}"
                return self._end(sent.uid, ClaimError(cause))
        return None

    def validate(self) -> None:
        assert self._due.keys() <= self._jobs.keys()
        watching = {(name, uid) for name, uids in self._watchers.items() for uid in uids}
        assert watching == {(name, uid) for uid, job in self._jobs.items() for name in job.watched}
        # Only a pod that is being prepared, or a patch that may land, keeps anything from others.
        every = self._cluster.store.by_owner.items()
        owned = {k: v for k, v in every if k not in self._sent and k != assumer(v[0].key)}
        assert owned == {x.uid: x.assumed_objects for x in self._cluster.pods if x.assumed_objects}


def _version(value: Any) -> str:
    return value.resource_version if value else ""
