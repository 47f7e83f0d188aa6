"""The engine's side of a plugin's `Handle`."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from scheduler.cluster.events import ClusterEvent
from scheduler.framework.handle import Discretionary, ObserverT
from scheduler.framework.profile import Profile
from scheduler.framework.public import Reject, WaitingPod
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.pod import PODS, Pod

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine


class Inbox:
    """What plugins ask for from their own threads waits here for the engine's turn."""

    def __init__(self) -> None:
        self.requests: deque[Callable[[], None]] = deque()
        self._subscribers: list[Callable[[], object]] = []

    def subscribe(self, subscriber: Callable[[], object]) -> None:
        """It is called on the plugin's thread."""
        self._subscribers.append(subscriber)

    def post(self, request: Callable[[], None]) -> None:
        self.requests.append(request)
        for subscriber in self._subscribers:
            subscriber()

    def serve(self) -> None:
        # Only those that are there now: a request can lead a plugin to make another.
        for _ in range(len(self.requests)):
            self.requests.popleft()()


class Host:
    def __init__(self, engine: "Engine", profile_name: str) -> None:
        self._engine, self._profile_name = engine, profile_name
        self.cluster, self.cache, self.timers = engine.cluster, engine.cache, engine.timers
        self.precedence, self.reports = engine.precedence, engine.reports
        self.queued: Mapping[str, QueuedPod] = engine.queue.pods
        self.profiles: Mapping[str, Profile] = engine.profiles
        self.dry_run = engine.executor.dry_run

    @property
    def profile(self) -> Profile:
        return self.profiles[self._profile_name]

    @property
    def leading(self) -> bool:
        return self._engine.leading

    def observer(self, kind: type[ObserverT]) -> ObserverT:
        return self._engine.observers.require(kind, self)

    def wake(self, uid: str) -> None:
        self._engine.queue.wake(uid)

    def wake_on(self, event: ClusterEvent) -> None:
        self._engine.queue.offer(event)

    def refresh_status(self, uid: str) -> None:
        self._engine.lifecycle.refresh_status(uid)

    def reorder(self, uid: str) -> None:
        self._engine.queue.reorder(uid)

    def reranked(self, uid: str) -> None:
        self.cluster.put_again(uid)
        if uid in self.queued:
            self._engine.queue.rekey(uid)

    def amend_again(self, uid: str) -> None:
        pod = self.queued[uid].pod if uid in self.queued else self.cluster.pods.get(uid)
        if pod and self._engine.amended(pod) is not pod:
            self._engine.observe(PODS, uid, pod)

    def evict(self, pods: Sequence[Pod], cause: str, terms: Discretionary | None = None) -> None:
        self._engine.executor.evict(pods, cause, terms)

    def put_placeholder(self, uid: str, pod: Pod | None) -> None:
        self._engine.placeholders.put(uid, pod)

    def now(self) -> float:
        return self.timers.now

    def waiting_pods(self) -> list[WaitingPod]:
        found = self._engine.executor.binding_cycles.waiting.copy().values()
        return [waiting for profile, waiting in found if profile.name == self._profile_name]

    def answer(
        self, uid: str, attempt: int | None, plugin_name: str, verdict: Reject | None
    ) -> None:
        answer = partial(self._engine.executor.binding_cycles.answer, uid, attempt, plugin_name)
        self._engine.inbox.post(lambda: answer(self.profile, verdict))

    def retry(self, plugin_name: str) -> None:
        self._engine.inbox.post(lambda: self._engine.lifecycle.retry(self.profile, plugin_name))
