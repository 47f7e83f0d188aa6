"""Every move of a pending pod between states, with what that means for its room and its status."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.cluster.cache import Cache
from scheduler.engine.observers import Observers
from scheduler.engine.operations.status import StatusWrites
from scheduler.engine.queue import Queue
from scheduler.framework.decision import Preempt, Reason, Rejection
from scheduler.framework.handle import Observer
from scheduler.framework.precedence import Precedence
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import Message, Refusals, State
from scheduler.framework.reports import Failed, Rejected, Reports
from scheduler.framework.timers import Timers
from scheduler.objects.pod import Pod, Stage

# A pod keeps the room that it has made through about a minute of errors, but not for ever.
_ERRORS_WITH_ROOM = 9


def _content(pod: Pod) -> object:
    return pod.spec, pod.requests, pod.labels, pod.annotations, pod.resource_claims


class Lifecycle:
    def __init__(
        self,
        queue: Queue,
        cache: Cache,
        timers: Timers,
        precedence: Precedence,
        observers: Observers,
        reports: Reports,
    ) -> None:
        self._queue, self._cache, self._timers = queue, cache, timers
        self._precedence, self._observers, self._reports = precedence, observers, reports
        # By UID.
        self.queued = queue.pods
        self.statuses = StatusWrites(queue.pods, cache.cluster.journal, timers, observers, reports)

    def enqueue(self, pod: Pod, profile: Profile) -> None:
        """Add a pending pod, or take in its new version."""
        old, passes = self.queued.get(pod.uid), profile.passes_own_gates(pod)
        if old is None:
            self._queue.add(pod, profile, State.ACTIVE if passes else State.GATED)
        elif old.state is State.GATED and passes:
            self._queue.move(pod.uid, State.ACTIVE, pod=pod, queued_at=self._timers.now)
        elif _content(old.pod) == _content(pod):
            self._queue.update(pod.uid, pod=pod)
        else:
            self._queue.update(pod.uid, pod=pod, turned_back_by=())
            self._queue.wake(pod.uid)

    def dequeue(self, uid: str) -> None:
        self.statuses.forget(uid)
        for observer in self._observers.of[Observer.dequeued]:
            observer.dequeued(uid)
        self._cache.give_up_room(self.queued[uid].pod)
        self._queue.remove(uid)

    def nominate(self, uid: str, node_name: str) -> None:
        pod = self.queued[uid].pod
        self._cache.nominate(self._precedence.in_unit(pod) if node_name else pod, node_name)

    def restore(self, uid: str) -> None:
        """Go by what is stored on the pod, which another leader may have written."""
        self.nominate(uid, self.queued[uid].pod.nominated_node_name)
        for observer in self._observers.of[Observer.restore]:
            observer.restore(self.queued[uid])

    def forget_decision(self, uid: str) -> None:
        self.statuses.forget(uid)
        if self.queued[uid].state not in (State.ASSUMED, State.GATED):
            self._queue.move(uid, State.ACTIVE, rejection=None, message=None)
            self.restore(uid)

    def gate(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._cache.give_up_room(pod)
            self._queue.move(pod.uid, State.GATED)

    def defer(self, pods: Iterable[Pod], until: float) -> None:
        for pod in pods:
            self._queue.move(pod.uid, State.BACKOFF, until)

    def reject(self, rejection: Rejection, messages: dict[str, Message]) -> None:
        """With victims left to delete, the nominees are PREEMPTING and are told later."""
        pods, diagnosis = rejection.unit.pods, rejection.diagnosis
        plan = rejection.plan if isinstance(rejection, Preempt) else None
        nodes, evicts = (
            {x.uid: x.node_name for x in diagnosis.nominees},
            plan and plan.running_victims,
        )
        large = self._timers.backoff.for_large_pods and any(pod.large for pod in pods)
        for pod in pods:
            queued, message = self.queued[pod.uid], messages[pod.uid]
            attempts = queued.attempts + 1
            if diagnosis.reason:
                told = not queued.rejection or queued.rejection.diagnosis.reason is not None
                victims = plan.victims if plan and pod is pods[0] else ()
                repeated = told and queued.message == message
                self._reports.append(Rejected(queued.pod, message, diagnosis, victims, repeated))
            not_before = (
                min(self._timers.retry_at(attempts), diagnosis.retry_at) if large else -math.inf
            )
            outcome = {"rejection": rejection, "message": message}
            self._queue.update(pod.uid, attempts=attempts, not_before=not_before, **outcome)
            if evicts and pod.uid in nodes:
                self._queue.move(pod.uid, State.PREEMPTING)
                continue
            self._queue.move(pod.uid, State.UNSCHEDULABLE, diagnosis.retry_at, errors=0)
            if diagnosis.reason:
                node_name = nodes.get(pod.uid) or self._shown_node(pod.uid)
                self.statuses.set(pod.uid, diagnosis.reason, message.text, node_name)

    def refresh_status(self, uid: str) -> None:
        queued = self.queued[uid]
        reason = queued.rejection and queued.rejection.diagnosis.reason
        if queued.state is State.UNSCHEDULABLE and reason and queued.message:
            self.statuses.set(uid, reason, queued.message.text, self._shown_node(uid))

    def _shown_node(self, uid: str) -> str:
        observers = self._observers.of[Observer.shown_node]
        return max((each.shown_node(self.queued[uid]) for each in observers), default="")

    def set_aside(self, uid: str, rejection: Rejection | None) -> None:
        """For a decision that is not carried out."""
        retry_at = rejection.diagnosis.retry_at if rejection else math.inf
        self._queue.move(uid, State.UNSCHEDULABLE, retry_at, rejection=rejection, errors=0)

    def start(self, pods: Sequence[Pod], assignments: Sequence[Pod]) -> None:
        """Spare members give up their room too, since the plan was made without it."""
        for pod in pods:
            self._cache.give_up_room(pod)
        for pod in assignments:
            attempts = self.queued[pod.uid].attempts + 1
            self._queue.move(
                pod.uid, State.WAITING, attempts=attempts, rejection=None, message=None
            )
            self.statuses.forget(pod.uid)

    def wait(self, pod: Pod) -> None:
        """It holds its room, and what it was given there, until it is `assume`d or released."""
        self._cache.place(pod.uid, replace(pod, stage=Stage.WAITING))

    def assume(self, uid: str, node_name: str) -> None:
        self._queue.move(uid, State.ASSUMED)
        self._cache.place(uid, self.queued[uid].pod.assumed_on(node_name))

    def release(self, uid: str) -> None:
        """A placed pod gives up its room. It is then requeued, or backs off."""
        self._cache.place(uid, None)

    def requeue(self, uid: str) -> None:
        self._queue.move(uid, State.ACTIVE)

    def back_off(
        self, pod: Pod, message: Message, error: Exception | None = None, at_least: float = 0
    ) -> None:
        """End an attempt with an error."""
        self._back_off(pod, message, Reason.ERROR, at_least)
        self._reports.append(Failed(pod, message, error))

    def turn_back(self, pod: Pod, message: Message, by: tuple[str, ...] = ()) -> None:
        """End an attempt with a rejection that no event can lift, perhaps `by` some plugins."""
        if by:
            self._queue.update(pod.uid, turned_back_by=by)
        self._back_off(pod, message, Reason.UNSCHEDULABLE, 0)
        self._reports.append(Rejected(pod, message))

    def _back_off(self, pod: Pod, message: Message, reason: Reason, at_least: float) -> None:
        errors = self.queued[pod.uid].errors + 1
        retry_at = self._timers.retry_at(errors, at_least)
        self._queue.move(
            pod.uid, State.BACKOFF, retry_at, errors=errors, rejection=None, message=message
        )
        if errors >= _ERRORS_WITH_ROOM and not self.keeps_room(pod):
            self._cache.give_up_room(pod)
        nominee = self._cache.cluster.nominees.get(pod.uid)
        self.statuses.set(pod.uid, reason, message.text, nominee.node_name if nominee else "")

    def keeps_room(self, pod: Pod) -> bool:
        return any(each.keeps_room(pod) for each in self._observers.of[Observer.keeps_room])

    def note_refusal(self, uid: str) -> None:
        earlier, now = self.queued[uid].refused, self._timers.now
        self._queue.update(uid, refused=Refusals(earlier.first if earlier else now, now))

    def retry(self, profile: Profile, plugin_name: str) -> None:
        """The pods that one plugin has kept waiting."""
        for uid, queued in list(self.queued.items()):
            if queued.profile is not profile:
                continue
            self.enqueue(queued.pod, profile)
            diagnosis = queued.rejection and queued.rejection.diagnosis
            heard = diagnosis.rejected_by | diagnosis.also_woken_by if diagnosis else ()
            if plugin_name in queued.turned_back_by:
                self._queue.update(uid, turned_back_by=())
            if plugin_name in (*queued.turned_back_by, *(plugin.name for plugin in heard)):
                self._queue.wake(uid)
