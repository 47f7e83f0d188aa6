"""The scheduler without its I/O.

Whoever drives it tells it the time (`advance`) and the cluster's objects (`observe`), lets it
work (`step`), takes the writes that it wants (`next_command`) and says how each ended (`settle`).

A large unit's cycle takes many steps, with a trial open. What the engine is told meanwhile is put
off until that cycle ends, so that nothing changes in the middle of one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler.cluster.cache import Cache
from scheduler.cluster.events import ClusterEvent, NodeEvent, ObjectEvent
from scheduler.cluster.state import Cluster
from scheduler.engine.executor import Executor
from scheduler.engine.host import Host, Inbox
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.observers import Observers
from scheduler.engine.placeholders import Placeholders
from scheduler.engine.queue import Queue
from scheduler.framework.commands import Call, Command, PodCommand, Result
from scheduler.framework.decision import Decision, Defer, Steps, finish
from scheduler.framework.handle import Observer
from scheduler.framework.points import BindingCyclePlugin
from scheduler.framework.precedence import Precedence
from scheduler.framework.profile import Profile, ProfileConfig, kinds_read, precedence_of
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.reports import Fault, Reports
from scheduler.framework.timers import Backoff, Timers
from scheduler.framework.unit import Unit
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import PODS, Pod
from scheduler.scheduling.cycle import admit, schedule

PodOrNode = TypeVar("PodOrNode", Pod, Node)
# A preview does not pause, so it is for a gang of at most so many.
_QUICK = 8


def _alone(queued: QueuedPod) -> Unit:
    return Unit(queued.profile, (queued.pod,), turned_back=bool(queued.turned_back_by))


class Engine:
    def __init__(
        self,
        profiles: Sequence[ProfileConfig],
        backoff: Backoff,
        now: float,
        *,
        executor: type[Executor] = Executor,
        precedence: type[Precedence] | None = None,
        schedules_all: bool = False,
    ) -> None:
        """If it `schedules_all`, the first profile takes the pods of every other scheduler too.

        Raises PluginError if a plugin cannot start.
        """
        self.cluster: Cluster = Cluster(lambda: self.timers.now)
        timers = self.timers = Timers(now, self.cluster.journal, backoff)
        cache = self.cache = Cache(self.cluster)
        self.precedence = (precedence or precedence_of(profiles))(self.cluster)
        self.reports, self.inbox, self.observers = Reports(), Inbox(), Observers()
        self.profiles: dict[str, Profile] = {}
        self.queue = Queue(cache, timers, self.precedence, self.profiles)
        self.lifecycle = Lifecycle(
            self.queue, cache, timers, self.precedence, self.observers, self.reports
        )
        self.executor = executor(
            self.lifecycle, cache, timers, self.reports, self.observers, self.profiles
        )
        self.placeholders = Placeholders(self.cluster.journal, timers, self._observe_pod)
        self.leading = True
        for each in profiles:
            self.profiles[each.scheduler_name] = Profile(each, Host(self, each.scheduler_name))
        self._fallback_profile = next(iter(self.profiles.values())) if schedules_all else None
        self._plugins = [each for one in self.profiles.values() for each in one.plugins.values()]
        self._keeps_annotations = any(isinstance(x, BindingCyclePlugin) for x in self._plugins)
        # The kinds of object that it must be told of.
        self.kinds = kinds_read(profiles)
        self._cycle: Steps[None] | None = None
        # The pod whose cycle the last step worked on, if on any.
        self.deciding: Pod | None = None
        self._put_off: deque[tuple[Kind[Any] | None, Callable[[], None]]] = deque()

    def profile_of(self, pod: Pod) -> Profile | None:
        return self.profiles.get(pod.spec.scheduler_name, self._fallback_profile)

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        # Only where a cycle makes the answer wrong: a kind that is not installed is asked often.
        if kind is PODS or any(each is kind for each, _ in self._put_off):
            self.interrupt()
        if kind is PODS:
            others = (uid for x in self.observers.of[Observer.pod_uids] for uid in x.pod_uids())
            return {*self.cluster.pods.keys(), *self.queue.pods, *others} - {
                *self.placeholders.pods
            }
        return list(self.cluster.node_names() if kind is NODES else self.cluster.objects(kind))

    def trimmed(self, value: PodOrNode) -> PodOrNode:
        """Without annotations, unless a plugin from another package might read them."""
        needless = value.annotations and not self._keeps_annotations
        return replace(value, annotations=None) if needless else value

    def amended(self, pod: Pod) -> Pod:
        for observer in self.observers.of[Observer.amend_pod]:
            pod = observer.amend_pod(pod)
        return pod

    def observe(self, kind: Kind[Any], key: str, value: Any) -> None:
        """Take in an object as the API server has it or, with None, that it has gone."""
        if self._cycle:
            self._put_off.append((kind, partial(self.observe, kind, key, value)))
            return
        if value and kind in (PODS, NODES):
            value = self.trimmed(value)
        for observer in self.observers.of[Observer.amend_node] if kind is NODES and value else ():
            value = observer.amend_node(value)
        if kind is PODS:
            self._observe_pod(key, value and self.amended(value))
        elif event := self.cache.put(kind, key, value):
            self.executor.object_observed(kind, key, value)
            for observer in self.observers.of[Observer.object_observed]:
                observer.object_observed(event)
            if self.leading:
                self._notify(event)

    def _notify(self, event: ClusterEvent) -> None:
        notices = (notice for plugin in self._plugins for notice in plugin.notices(event))
        self.reports.extend(dict.fromkeys(notices))

    def _observe_pod(self, uid: str, pod: Pod | None) -> None:
        for observer in self.observers.of[Observer.pod_observed]:
            self.reports.checked(observer.pod_observed, uid, pod)
        pending = pod and not (pod.node_name or pod.terminating or pod.finished)
        if pod and pending and (profile := self.profile_of(pod)):
            self._observe_pending(pod, profile)
            return
        if uid in self.queue.pods:
            # One that has finished may have been bound unseen.
            self.executor.forget(uid, pod.node_name if pod else "")
            self.lifecycle.dequeue(uid)
        self.cache.place(uid, pod if pod and pod.node_name and not pod.finished else None)

    def _observe_pending(self, pod: Pod, profile: Profile) -> None:
        uid, old = pod.uid, self.queue.pods.get(pod.uid)
        if old and old.pod.group != pod.group:
            self.executor.recall(uid)
        self.lifecycle.enqueue(pod, profile)
        if placed := self.cluster.pods.get(uid):
            there = replace(pod, node_name=placed.node_name, stage=placed.stage)
            there = replace(there, assumed_objects=placed.assumed_objects)
            self.cache.place(uid, there if old else None)
        elif self.queue.pods[uid].state is State.GATED:
            pass
        elif self.executor.dry_run or not (old and old.message):
            self.lifecycle.restore(uid)
        elif nominee := self.cluster.nominees.get(uid):
            # Once it has decided about a pod, the engine is ahead of the pod's status.
            self.lifecycle.nominate(uid, nominee.node_name)
        self.executor.pod_changed(uid)

    def advance(self, now: float) -> None:
        if not self._cycle:
            # First, so that an answer which came in time is not beaten by its time-out.
            self.timers.now = now
            self._guarded((), self.inbox.serve)
            while timer := self.timers.pop_due():
                action, args = timer
                self._guarded(args[:1], action, *args)

    def _guarded(self, uids: Sequence[str], work: Callable[..., None], *args: object) -> None:
        """An exception costs the pods that the work was for a retry, and the others nothing."""
        try:
            work(*args)
        except Exception as error:
            self.executor.fail(uids, error)

    @property
    def busy(self) -> bool:
        """Whether `step` has anything to do."""
        own = self._cycle or self.queue.busy or self.inbox.requests
        return bool(own) or any(each.busy for each in self.observers.of[Observer.step])

    @property
    def in_cycle(self) -> bool:
        return self._cycle is not None

    def step(self) -> bool:
        """Do a small piece of work, and say whether it has ended a scheduling cycle."""
        if self._cycle is None:
            self.deciding = None
            self._guarded((), self._begin)
        if self._cycle is None or next(self._cycle, True) is None:
            return False
        self.interrupt()
        return True

    def _begin(self) -> None:
        if self.inbox.requests:
            self.inbox.serve()
            return
        for observer in self.observers.of[Observer.step]:
            if observer.busy:
                observer.step()
                return
        try:
            if queued := self.queue.step():
                self._cycle, self.deciding = self._take_turn(queued), queued.pod
        except Exception as error:
            self.reports.append(Fault(error))
            self.queue.wake_all()

    def _take_turn(self, queued: QueuedPod) -> Steps[None]:
        unit = _alone(queued)
        try:
            if queued.pod.large:
                # It may hold the lists of the last such pod.
                self.cluster.nodes.forget_derived()
            resting = queued.not_before > self.timers.now
            admitted = Defer(unit, queued.not_before) if resting else admit(unit)
            if isinstance(admitted, Unit):
                unit = admitted
                admitted = yield from schedule(unit)
            self.executor.execute(admitted)
        except Exception as error:
            for observer in self.observers.of[Observer.failed]:
                self.reports.checked(observer.failed, unit)
            others = (pod.uid for pod in unit.pods if pod.uid != queued.pod.uid)
            self.executor.fail([queued.pod.uid, *others], error)

    def interrupt(self) -> None:
        """Undo the cycle in progress, if any, and catch up with what was put off."""
        if self._cycle:
            self._cycle.close()
            self._cycle = None
            while self._put_off:
                self.reports.checked(self._put_off.popleft()[1])

    def follow(self) -> bool:
        """A standby's step, which decides nothing. It says whether there is more to do."""
        return any(self.reports.checked(each.follow) for each in self.observers.of[Observer.follow])

    def warm_up(self) -> None:
        """Preview a turn or two. The first cycles build columns, which takes seconds at scale."""
        if self._keeps_annotations:
            # Another package's plugin does not expect calls on a standby.
            return
        members, pods = self.cluster.groups.members, self.queue.pods
        for uids in (self.cluster.reservations, pods):
            active = (x for x in uids if pods[x].state is State.ACTIVE and not pods[x].pod.large)
            small = (x for x in active if len(members.get(pods[x].pod.group, ())) <= _QUICK)
            if uid := next(small, None):
                self.reports.checked(self.preview, uid)

    def catch_up(self) -> None:
        """For a look at the cluster that no step has come before."""
        for observer in self.observers.of[Observer.before_preview]:
            observer.before_preview()

    def preview(self, uid: str) -> Decision:
        """What a queued pod's turn would bring, as the cluster stands."""
        self.catch_up()
        with self.cluster.journal.trial():
            admitted = admit(_alone(self.queue.pods[uid]))
            return finish(schedule(admitted)) if isinstance(admitted, Unit) else admitted

    def next_command(self, *, urgent: bool) -> Command | None:
        """The next write, checked as of now: a Binding or part of a preemption, else a status."""
        if self._cycle:
            return None
        try:
            while not any(each.follow() for each in self.observers.of[Observer.follow]):
                command = self.executor.next_command(urgent=urgent)
                if not (isinstance(command, PodCommand) and command.pod.placeholder):
                    return command
                self.settle(command, self.placeholders.answer(command))
        except Exception as error:
            # Whose write was lost is not known. One that is not sent can be decided anew.
            self.reports.append(Fault(error))
            for uid in list(self.queue.pods):
                self.reports.checked(self.executor.recall, uid)
        return None

    def next_call(self) -> Call | None:
        """A plugin's method to run off the engine's thread."""
        return self.executor.binding_cycles.next_call()

    def settle(self, command: Command | Call, result: Result) -> None:
        if self._cycle:
            self._put_off.append((None, partial(self.settle, command, result)))
        else:
            uids = [command.pod.uid] if isinstance(command, PodCommand | Call) else []
            self._guarded(uids, self.executor.settle, command, result)

    @property
    def in_doubt(self) -> bool:
        """Whether a Binding that got no answer may yet land."""
        return self.executor.binding_cycles.bindings.in_doubt

    def stand_by(self) -> None:
        """Drop every plan: another replica decides now, and the pods' status will say what."""
        self.interrupt()
        self.leading = False
        self.executor.stop()
        for observer in self.observers.of[Observer.stopped_leading]:
            observer.stopped_leading()
        for uid in list(self.queue.pods):
            self.lifecycle.forget_decision(uid)

    def lead(self) -> None:
        # Writes that were in flight when it last stood down have ended since.
        self.stand_by()
        self.leading = True
        for observer in self.observers.of[Observer.started_leading]:
            observer.started_leading()
        for name in self.cluster.node_names():
            self._notify(NodeEvent(None, self.cluster.node(name)))
        for kind in self.kinds:
            for value in self.cluster.objects(kind).values():
                self._notify(ObjectEvent(None, value, kind))

    def fork(self) -> None:
        """Begin what `revert` undoes, or the journal's `commit` keeps. No write may be under way.

        A plugin's own state is out of reach, so pods that wait at Permit go back to the queue.
        """
        self.executor.binding_cycles.recall_all()
        journal = self.cluster.journal
        journal.begin()
        journal.record(setattr, self.timers, "now", self.timers.now)
        journal.record(self.queue.restorer())

    def revert(self) -> None:
        self.executor.binding_cycles.recall_all()
        self.cluster.journal.revert()

    def validate(self) -> None:
        """What must hold between any two steps. Tests call it after each."""
        if not self._cycle:
            for part in (self.cluster, self.queue, self.executor):
                part.validate()
            others = {uid for x in self.observers.of[Observer.pod_uids] for uid in x.pod_uids()}
            assert all(x.uid in self.queue.pods or x.uid in others for x in self.cluster.nominees)
