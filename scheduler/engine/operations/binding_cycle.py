"""Takes pods that start together through Reserve, Permit and pre-bind, all of them or none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from scheduler.cluster.cache import Cache
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.operations.bind import Bindings
from scheduler.engine.operations.claims import ClaimWrites, Disapproved, Prepared
from scheduler.engine.operations.plugin_calls import PluginCalls
from scheduler.framework.claims import ClaimError
from scheduler.framework.commands import Call, Patch, Result, WriteOutcome
from scheduler.framework.decision import Start
from scheduler.framework.points import PluginError
from scheduler.framework.profile import Profile
from scheduler.framework.public import Reject, Wait, WaitingPod
from scheduler.framework.queued_pod import Message, State
from scheduler.framework.reports import Fault, Reports, Waited
from scheduler.framework.timers import Timers
from scheduler.objects.pod import PODS, Pod
from scheduler.scheduling import messages

# For a Permit plugin to answer, and for a pod's pre-bind calls to return.
LONGEST_WAIT = 900.0
# Most pods are bound sooner, and so spared a write.
_NOMINATED_AFTER = 1.0


@dataclass(slots=True, eq=False)
class _BindingCycle:
    profile: Profile
    pods: dict[str, Pod]
    began: float
    # Victims may have been taken for it.
    nominated: bool
    # By UID: the Permit plugins that have yet to allow, each with its time limit.
    waits: dict[str, dict[str, float]] = field(default_factory=dict)
    # By UID: the pre-bind call in progress, or None while its claims are written and awaited.
    # There is no dict until Permit is over.
    calls: dict[str, Call | None] | None = None

    @property
    def leader(self) -> str:
        return next(iter(self.pods))


class _StoppedError(Exception):
    def __init__(self, culprits: dict[str, tuple[str, ...]], message: str) -> None:
        super().__init__(message)
        # By UID, the plugins that turned a pod back.
        self.culprits = culprits


class BindingCycles:
    def __init__(
        self, lifecycle: Lifecycle, cache: Cache, timers: Timers, reports: Reports
    ) -> None:
        self._lifecycle, self._cache, self._cluster = lifecycle, cache, cache.cluster
        self._timers, self._reports = timers, reports
        self._calls = PluginCalls(lifecycle.queued, cache.cluster, reports)
        self.claims = ClaimWrites(cache, timers)
        self.bindings = Bindings(lifecycle, cache, timers, reports, self._calls)
        self._cycles: dict[str, _BindingCycle] = {}
        # Other threads read this, so each value is replaced and never changed.
        self.waiting: dict[str, tuple[Profile, WaitingPod]] = {}

    def start(self, start: Start) -> None:
        profile, queued = start.unit.profile, self._lifecycle.queued
        nominated = any(pod.uid in self._cluster.nominees for pod in start.unit.pods)
        # Each with its own priority again.
        pods = tuple(
            replace(queued[x.uid].pod.assumed_on(x.node_name), assumed_objects=x.assumed_objects)
            if start.unit.group
            else x
            for x in start.plan.assignments
        )
        self._lifecycle.start(start.unit.pods, pods)
        if not (any(profile.binding_cycle.values()) or any(x.assumed_objects for x in pods)):
            self.bindings.start(pods)
            return
        cycle = _BindingCycle(profile, {pod.uid: pod for pod in pods}, self._timers.now, nominated)
        for pod in pods:
            self._cycles[pod.uid] = cycle
            self._lifecycle.wait(pod)
        self._timers.after(start.unit.timeout, self._expire, cycle.leader)
        self._timers.after(_NOMINATED_AFTER, self._nominate, cycle.leader)
        self._guarded(cycle, partial(self._reserve_and_permit, cycle))

    def _nominate(self, leader: str) -> None:
        """So that an autoscaler keeps the nodes, and a successor goes on with them."""
        for uid, pod in self._cycles[leader].pods.items():
            if not pod.placeholder:
                self._lifecycle.statuses.set(uid, None, "", pod.node_name)

    def _guarded(self, cycle: _BindingCycle, work: Callable[[], None]) -> None:
        try:
            work()
        except (_StoppedError, PluginError) as error:
            self._fail(cycle, error)
        else:
            self._proceed(cycle)

    def _reserve_and_permit(self, cycle: _BindingCycle) -> None:
        profile, real = cycle.profile, [pod for pod in cycle.pods.values() if not pod.placeholder]
        for pod in real:
            if refusal := self._calls.reserve(profile, pod):
                raise _rejected(pod, "Reserve", refusal[0], refusal[1].reason)
        for uid, pod in ((each.uid, each) for each in real):
            for plugin in profile.binding_cycle["permit"]:
                verdict = plugin.call("permit", *self._calls.views(pod))
                if isinstance(verdict, Reject):
                    raise _rejected(pod, "Permit", plugin.name, verdict.reason)
                if isinstance(verdict, Wait):
                    seconds = max(0, min(float(verdict.seconds), LONGEST_WAIT))
                    cycle.waits.setdefault(uid, {})[plugin.name] = seconds
                    self._timers.after(seconds, self._time_out, uid, plugin.name)
                    self._publish(cycle, uid)

    def _publish(self, cycle: _BindingCycle, uid: str) -> None:
        pod = cycle.pods[uid]
        if names := cycle.waits.get(uid):
            seen = WaitingPod(self._calls.views(pod)[0], pod.node_name, frozenset(names))
            self.waiting[uid] = cycle.profile, seen
        else:
            self.waiting.pop(uid, None)

    def changed(self, uid: str) -> None:
        """The watch has shown a new version of a pod."""
        if (cycle := self._cycles.get(uid)) is None:
            return
        pod = self._lifecycle.queued[uid].pod
        self.claims.observed(PODS, pod.key, pod)
        if uid not in cycle.waits:
            return
        self._publish(cycle, uid)

        def tell() -> None:
            for plugin in cycle.profile.binding_cycle["permit"]:
                if plugin.name in cycle.waits[uid]:
                    plugin.call("waiting_pod_changed", self._calls.views(cycle.pods[uid])[0])

        self._guarded(cycle, tell)

    def answer(
        self,
        uid: str,
        attempt: int | None,
        plugin_name: str,
        profile: Profile,
        verdict: Reject | None,
    ) -> None:
        cycle = self._cycles.get(uid)
        if cycle is None or cycle.profile is not profile or cycle.calls is not None:
            return
        if attempt not in (None, self._lifecycle.queued[uid].attempts):
            return
        if verdict:
            self._fail(cycle, _rejected(cycle.pods[uid], "Permit", plugin_name, verdict.reason))
        elif plugin_name in cycle.waits.get(uid, ()):
            self._timers.cancel(self._time_out, uid, plugin_name)
            del cycle.waits[uid][plugin_name]
            self._publish(cycle, uid)
            if not cycle.waits[uid]:
                del cycle.waits[uid]
                self._reports.append(Waited(self._timers.now - cycle.began, True))
            self._proceed(cycle)

    def _time_out(self, uid: str, plugin_name: str) -> None:
        cycle = self._cycles[uid]
        reason = f"timeout after waiting {cycle.waits[uid][plugin_name]:g}s"
        self._fail(cycle, _rejected(cycle.pods[uid], "Permit", plugin_name, reason))

    def _expire(self, uid: str) -> None:
        cycle = self._cycles[uid]
        late = {each: tuple(names) for each, names in cycle.waits.items()}
        late |= {
            each: (call.plugin.name,) if call else () for each, call in (cycle.calls or {}).items()
        }
        stage = "Permit" if cycle.waits else "pre-bind"
        seconds = self._timers.now - cycle.began
        first = cycle.pods[next(iter(late))]
        message = f"Pod {first.key} had not passed {stage} after {seconds:.0f}s."
        self._fail(cycle, _StoppedError(late, message))

    def _proceed(self, cycle: _BindingCycle) -> None:
        if cycle.waits:
            return
        if cycle.calls is None:
            cycle.calls, longest = {}, LONGEST_WAIT
            for uid, pod in cycle.pods.items():
                if pod.assumed_objects:
                    cycle.calls[uid] = None
                    seconds = self.claims.start(cycle.profile, pod)
                    self._timers.after(seconds, self._claims_time_out, uid)
                    longest += seconds
                else:
                    self._pre_bind(cycle, uid, 0)
            if len(cycle.pods) == 1:
                self._timers.after(longest, self._expire, cycle.leader)
        if not cycle.calls:
            self._close(cycle)
            self.bindings.start(tuple(cycle.pods.values()), cycle.began)

    def next_patch(self) -> Patch | None:
        while outcome := self.claims.next():
            if isinstance(outcome, Patch):
                return outcome
            if isinstance(outcome, Disapproved):
                self.recall(outcome.uid)
            else:
                self._prepared(outcome)
        return None

    def settle_patch(self, patch: Patch, result: Result) -> None:
        if outcome := self.claims.settle(patch, result):
            self._prepared(outcome)

    def _claims_time_out(self, uid: str) -> None:
        self._prepared(self.claims.time_out(uid))

    def _prepared(self, outcome: Prepared) -> None:
        uid, error = outcome
        self._timers.cancel(self._claims_time_out, uid)
        cycle = self._cycles[uid]
        pod = cycle.pods[uid]
        if isinstance(error, ClaimError):
            where = f"pod {pod.key} on node {pod.node_name}"
            self._fail(cycle, ClaimError(f"Preparing {where} failed: {error}"))
        elif error:
            self._fail(cycle, error)
        else:
            self._pre_bind(cycle, uid, 0)
            self._proceed(cycle)

    def _pre_bind(self, cycle: _BindingCycle, uid: str, index: int) -> None:
        assert cycle.calls is not None
        plugins, pod = cycle.profile.binding_cycle["preBind"], cycle.pods[uid]
        if index < len(plugins) and not pod.placeholder:
            call = cycle.calls[uid] = Call(pod, plugins[index], "pre_bind", self._calls.views(pod))
            self._calls.due.append(call)
        else:
            cycle.calls.pop(uid, None)

    def _awaiting(self, call: Call) -> _BindingCycle | None:
        cycle = self._cycles.get(call.pod.uid)
        return cycle if cycle and cycle.calls and cycle.calls.get(call.pod.uid) is call else None

    def next_call(self) -> Call | None:
        while self._calls.due:
            call = self._calls.due.popleft()
            # A pre-bind that ran after its unreserve would never be undone.
            if call.method != "pre_bind" or self._awaiting(call):
                return call
        return None

    def settle_call(self, call: Call, result: Result) -> None:
        uid, cycle = call.pod.uid, self._awaiting(call)
        if cycle is None:
            if result.error:
                self._reports.append(Fault(result.error))
        elif result.error:
            self._fail(cycle, result.error)
        elif result.outcome is WriteOutcome.REFUSED:
            self._fail(cycle, _rejected(call.pod, "pre-bind", call.plugin.name, result.message))
        else:
            self._pre_bind(
                cycle, uid, cycle.profile.binding_cycle["preBind"].index(call.plugin) + 1
            )
            self._proceed(cycle)

    def recall(self, uid: str) -> bool:
        """Send a pod back to the queue with its unit, if it is here."""
        cycle = self._cycles.get(uid)
        if cycle:
            self._release(cycle)
            for each in cycle.pods:
                self._lifecycle.requeue(each)
        return cycle is not None

    def recall_all(self) -> None:
        while self._cycles:
            self.recall(next(iter(self._cycles)))

    def _fail(self, cycle: _BindingCycle, error: Exception) -> None:
        """It must not go on evicting, so it keeps the room that it made or is turned back."""
        self._release(cycle)
        defect = not isinstance(error, _StoppedError | ClaimError)
        message = Message(messages.failure(error) if defect else str(error))
        for uid, pod in cycle.pods.items():
            if isinstance(error, _StoppedError):
                self._lifecycle.turn_back(pod, message, error.culprits.get(uid, ()))
                continue
            if cycle.nominated:
                self._lifecycle.nominate(uid, pod.node_name)
            # Only a defect is worth a traceback.
            self._lifecycle.back_off(
                pod, message, error if defect and uid == cycle.leader else None
            )

    def _close(self, cycle: _BindingCycle) -> None:
        for timer in (self._expire, self._nominate):
            self._timers.cancel(timer, cycle.leader)
        for uid in cycle.pods:
            self._lifecycle.statuses.forget(uid)
            del self._cycles[uid]

    def _release(self, cycle: _BindingCycle) -> None:
        self._close(cycle)
        if cycle.calls:
            self._calls.cancel(cycle.calls)
        for uid, names in cycle.waits.items():
            del self.waiting[uid]
            self._reports.append(Waited(self._timers.now - cycle.began, False))
            for name in names:
                self._timers.cancel(self._time_out, uid, name)
        for uid in reversed(cycle.pods):
            self.claims.forget(uid)
            self._timers.cancel(self._claims_time_out, uid)
            self._calls.unreserve(uid)
            self._lifecycle.release(uid)

    def validate(self) -> None:
        queued = self._lifecycle.queued.items()
        waiting = {uid for uid, each in queued if each.state is State.WAITING}
        assert self._cycles.keys() == waiting >= self.waiting.keys()
        assert waiting >= {pod.uid for pod in self._cluster.pods if pod.assumed_objects}
        assert waiting >= {pod.uid for pod in self.claims.pods}
        for part in (self._calls, self.claims, self.bindings):
            part.validate()


def _rejected(pod: Pod, stage: str, plugin_name: str, reason: str) -> _StoppedError:
    text = f"{plugin_name} rejected pod {pod.key} at {stage} on node {pod.node_name}: {reason}"
    return _StoppedError({pod.uid: (plugin_name,)}, text)
