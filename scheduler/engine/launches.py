"""Takes pods that start together through Reserve, Permit and pre-bind, all of them or none."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from scheduler.engine.bindings import Bindings
from scheduler.engine.commands import Call, Outcome, Result
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.preparations import Preparations
from scheduler.engine.reports import Fault, Waited
from scheduler.engine.statuses import Statuses
from scheduler.framework import extension, messages
from scheduler.framework.booking import BookingError
from scheduler.framework.extension import Reject, Wait, WaitingPod
from scheduler.framework.plugin import PluginError
from scheduler.framework.profile import Profile
from scheduler.framework.stages import Stages
from scheduler.objects.pod import WAITING, Pod

# For a Permit plugin to answer, and for a pod's pre-bind calls to return.
LONGEST_WAIT = 900.0


@dataclass(slots=True, eq=False)
class _Launch:
    profile: Profile
    places: dict[str, Pod]
    began: float
    # Victims may have been taken for it.
    nominated: bool
    # By UID: the Permit plugins that have yet to allow, each with its time limit.
    waits: dict[str, dict[str, float]] = field(default_factory=dict)
    # By UID: the pre-bind call in progress, or None while its bookings are written and awaited.
    # There is no dict until Permit is over.
    calls: dict[str, Call | None] | None = None

    @property
    def leader(self) -> str:
        return next(iter(self.places))


class _StoppedError(Exception):
    def __init__(self, culprits: dict[str, tuple[str, ...]], message: str) -> None:
        super().__init__(message)
        # By UID, the plugins that turned a pod back.
        self.culprits = culprits


class Launches:
    def __init__(self, ledger: Ledger, statuses: Statuses, bindings: Bindings) -> None:
        self._ledger, self._statuses, self._bindings = ledger, statuses, bindings
        self._launches: dict[str, _Launch] = {}
        # Kept until the Binding has ended: the plugins to unreserve, or to tell of its success.
        self._reserved: dict[str, tuple[Profile, Pod, list[Stages]]] = {}
        self.calls: deque[Call] = deque()
        # Other threads read this, so each value is replaced and never changed.
        self.waiting: dict[str, tuple[Profile, WaitingPod]] = {}
        bindings.on_end = self._ended
        self.preparations = Preparations(ledger)
        self.preparations.on_end, self.preparations.on_contention = self._prepared, self.recall

    def start(
        self, profile: Profile, places: tuple[Pod, ...], timeout: float, *, nominated: bool
    ) -> None:
        ledger = self._ledger
        for pod in places:
            attempts = ledger.queue.entries[pod.uid].attempts + 1
            ledger.queue.move(pod.uid, State.WAITING, attempts=attempts, rejection=None)
            self._statuses.forget(pod.uid)
        if not (any(profile.stages.values()) or any(pod.bookings for pod in places)):
            self._bindings.start(places)
            return
        launch = _Launch(profile, {pod.uid: pod for pod in places}, ledger.clock.now, nominated)
        for pod in places:
            self._launches[pod.uid] = launch
            ledger.place(pod.uid, replace(pod, scheduled_at=WAITING))
        ledger.clock.at(launch.began + timeout, self._expire, launch.leader)
        self._guarded(launch, partial(self._reserve_and_permit, launch))

    def _guarded(self, launch: _Launch, work: Callable[[], None]) -> None:
        try:
            work()
        except (_StoppedError, PluginError) as error:
            self._fail(launch, error)
        else:
            self._proceed(launch)

    def _views(self, pod: Pod) -> tuple[extension.Pod, extension.Node]:
        entry = self._ledger.queue.entries.get(pod.uid)
        current = entry.pod if entry else pod
        return extension.Pod(current, entry.attempts if entry else None), extension.Node(
            self._ledger.cluster, pod.node_name
        )

    def _reserve_and_permit(self, launch: _Launch) -> None:
        profile, clock = launch.profile, self._ledger.clock
        for uid, pod in launch.places.items():
            reserved: list[Stages] = []
            self._reserved[uid] = profile, pod, reserved
            for plugin in profile.stages["reserve"]:
                reserved.append(plugin)
                if verdict := plugin.call("reserve", *self._views(pod)):
                    raise _rejected(pod, "Reserve", plugin.name, verdict.reason)
        for uid, pod in launch.places.items():
            for plugin in profile.stages["permit"]:
                verdict = plugin.call("permit", *self._views(pod))
                if isinstance(verdict, Reject):
                    raise _rejected(pod, "Permit", plugin.name, verdict.reason)
                if isinstance(verdict, Wait):
                    seconds = max(0, min(float(verdict.seconds), LONGEST_WAIT))
                    launch.waits.setdefault(uid, {})[plugin.name] = seconds
                    clock.at(clock.now + seconds, self._time_out, f"{uid} {plugin.name}")
                    self._publish(launch, uid)

    def _publish(self, launch: _Launch, uid: str) -> None:
        pod = launch.places[uid]
        if names := launch.waits.get(uid):
            seen = WaitingPod(self._views(pod)[0], pod.node_name, frozenset(names))
            self.waiting[uid] = launch.profile, seen
        else:
            self.waiting.pop(uid, None)

    def changed(self, uid: str) -> None:
        """The watch has shown a new version of a pod."""
        launch = self._launches.get(uid)
        if launch is None or uid not in launch.waits:
            return
        self._publish(launch, uid)

        def tell() -> None:
            for plugin in launch.profile.stages["permit"]:
                if plugin.name in launch.waits[uid]:
                    plugin.call("waiting_pod_changed", self._views(launch.places[uid])[0])

        self._guarded(launch, tell)

    def answer(
        self,
        profile: Profile,
        uid: str,
        attempt: int | None,
        plugin_name: str,
        verdict: Reject | None,
    ) -> None:
        launch = self._launches.get(uid)
        if launch is None or launch.profile is not profile or launch.calls is not None:
            return
        if attempt not in (None, self._ledger.queue.entries[uid].attempts):
            return
        if verdict:
            self._fail(launch, _rejected(launch.places[uid], "Permit", plugin_name, verdict.reason))
        elif plugin_name in launch.waits.get(uid, ()):
            self._ledger.clock.at(math.inf, self._time_out, f"{uid} {plugin_name}")
            del launch.waits[uid][plugin_name]
            self._publish(launch, uid)
            if not launch.waits[uid]:
                del launch.waits[uid]
                self._ledger.reports.append(Waited(self._ledger.clock.now - launch.began, True))
            self._proceed(launch)

    def _time_out(self, key: str) -> None:
        uid, plugin_name = key.split(" ", 1)
        launch = self._launches[uid]
        reason = f"timeout after waiting {launch.waits[uid][plugin_name]:g}s"
        self._fail(launch, _rejected(launch.places[uid], "Permit", plugin_name, reason))

    def _expire(self, uid: str) -> None:
        launch = self._launches[uid]
        late = {each: tuple(names) for each, names in launch.waits.items()}
        late |= {
            each: (call.plugin.name,) if call else () for each, call in (launch.calls or {}).items()
        }
        stage = "Permit" if launch.waits else "pre-bind"
        seconds = self._ledger.clock.now - launch.began
        first = launch.places[next(iter(late))]
        message = f"Pod {first.key} had not passed {stage} after {seconds:.0f}s."
        self._fail(launch, _StoppedError(late, message))

    def _proceed(self, launch: _Launch) -> None:
        if launch.waits:
            return
        if launch.calls is None:
            launch.calls, clock, longest = {}, self._ledger.clock, LONGEST_WAIT
            for uid, pod in launch.places.items():
                if pod.bookings:
                    launch.calls[uid] = None
                    longest += self.preparations.start(launch.profile, pod)
                else:
                    self._pre_bind(launch, uid, 0)
            if len(launch.places) == 1:
                clock.at(clock.now + longest, self._expire, launch.leader)
        if not launch.calls:
            self._close(launch)
            self._bindings.start(tuple(launch.places.values()), launch.began)

    def _prepared(self, uid: str, error: Exception | None) -> None:
        launch = self._launches[uid]
        pod = launch.places[uid]
        if isinstance(error, BookingError):
            where = f"pod {pod.key} on node {pod.node_name}"
            self._fail(launch, BookingError(f"Preparing {where} failed: {error}"))
        elif error:
            self._fail(launch, error)
        else:
            self._pre_bind(launch, uid, 0)
            self._proceed(launch)

    def _pre_bind(self, launch: _Launch, uid: str, index: int) -> None:
        assert launch.calls is not None
        plugins, pod = launch.profile.stages["preBind"], launch.places[uid]
        if index < len(plugins):
            call = launch.calls[uid] = Call(pod, plugins[index], "pre_bind", self._views(pod))
            self.calls.append(call)
        else:
            launch.calls.pop(uid, None)

    def _awaiting(self, call: Call) -> _Launch | None:
        launch = self._launches.get(call.pod.uid)
        return (
            launch if launch and launch.calls and launch.calls.get(call.pod.uid) is call else None
        )

    def next_call(self) -> Call | None:
        while self.calls:
            call = self.calls.popleft()
            # A pre-bind that ran after its unreserve would never be undone.
            if call.method != "pre_bind" or self._awaiting(call):
                return call
        return None

    def settle(self, call: Call, result: Result) -> None:
        uid, launch = call.pod.uid, self._awaiting(call)
        if launch is None:
            if result.error:
                self._ledger.reports.append(Fault(result.error))
        elif result.error:
            self._fail(launch, result.error)
        elif result.outcome is Outcome.REFUSED:
            self._fail(launch, _rejected(call.pod, "pre-bind", call.plugin.name, result.message))
        else:
            self._pre_bind(launch, uid, launch.profile.stages["preBind"].index(call.plugin) + 1)
            self._proceed(launch)

    def recall(self, uid: str) -> bool:
        """Send a pod back to the queue with its gang, if it is here."""
        launch = self._launches.get(uid)
        if launch:
            self._release(launch)
            for each in launch.places:
                self._ledger.queue.move(each, State.ACTIVE)
        return launch is not None

    def recall_all(self) -> None:
        while self._launches:
            self.recall(next(iter(self._launches)))

    def _fail(self, launch: _Launch, error: Exception) -> None:
        """It must not go on evicting, so it either keeps the room that it made or is barred."""
        self._release(launch)
        rejected = isinstance(error, _StoppedError)
        defect = not isinstance(error, _StoppedError | BookingError)
        message = messages.failure(error) if defect else str(error)
        for uid, names in error.culprits.items() if isinstance(error, _StoppedError) else ():
            self._ledger.queue.note(uid, barred_by=names)
        for pod in launch.places.values():
            if launch.nominated and not rejected:
                self._ledger.nominate(pod, pod.node_name)
            # Only a defect is worth a traceback.
            blamed = defect and pod.uid == launch.leader
            self._statuses.back_off(pod, message, error if blamed else None, rejected=rejected)

    def _close(self, launch: _Launch) -> None:
        self._ledger.clock.at(math.inf, self._expire, launch.leader)
        for uid in launch.places:
            del self._launches[uid]

    def _release(self, launch: _Launch) -> None:
        ledger = self._ledger
        self._close(launch)
        if launch.calls:
            # A call that has not begun must not come after `unreserve`.
            self.calls = deque(call for call in self.calls if call.pod.uid not in launch.calls)
        for uid, names in launch.waits.items():
            del self.waiting[uid]
            ledger.reports.append(Waited(ledger.clock.now - launch.began, False))
            for name in names:
                ledger.clock.at(math.inf, self._time_out, f"{uid} {name}")
        for uid in reversed(launch.places):
            self.preparations.forget(uid)
            self._ended(uid, False)
            ledger.place(uid, None)

    def _ended(self, uid: str, bound: bool) -> None:
        if uid not in self._reserved:
            return
        profile, pod, reserved = self._reserved.pop(uid)
        views = self._views(pod)
        if bound:
            self.calls += (
                Call(pod, each, "post_bind", views) for each in profile.stages["postBind"]
            )
            return
        for plugin in reversed(reserved):
            try:
                plugin.call("unreserve", *views)
            except PluginError as error:
                self._ledger.reports.append(Fault(error))


def _rejected(pod: Pod, stage: str, plugin_name: str, reason: str) -> _StoppedError:
    text = f"{plugin_name} rejected pod {pod.key} at {stage} on node {pod.node_name}: {reason}"
    return _StoppedError({pod.uid: (plugin_name,)}, text)
