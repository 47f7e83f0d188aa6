"""What a plugin reaches from its own threads. Its requests wait here for the engine's turn."""

from collections import deque
from collections.abc import Callable
from functools import partial

from scheduler.engine.launches import Launches
from scheduler.engine.ledger import Ledger
from scheduler.framework.extension import Reject, WaitingPod
from scheduler.framework.profile import Profile


class Inbox:
    def __init__(self) -> None:
        self.requests: deque[Callable[[], None]] = deque()
        # Called on the plugin's thread.
        self.on_request: Callable[[], object] = lambda: None

    def post(self, request: Callable[[], None]) -> None:
        self.requests.append(request)
        self.on_request()

    def serve(self) -> None:
        # Only those that are there now: a request can lead a plugin to make another.
        for _ in range(len(self.requests)):
            self.requests.popleft()()


class Host:
    def __init__(self, profile: Profile, ledger: Ledger, launches: Launches, inbox: Inbox) -> None:
        self._profile, self._ledger, self._launches, self._inbox = profile, ledger, launches, inbox

    def now(self) -> float:
        return self._ledger.clock.now

    def waiting_pods(self) -> list[WaitingPod]:
        found = self._launches.waiting.copy().values()
        return [waiting for profile, waiting in found if profile is self._profile]

    def answer(
        self, uid: str, attempt: int | None, plugin_name: str, verdict: Reject | None
    ) -> None:
        self._inbox.post(
            partial(self._launches.answer, self._profile, uid, attempt, plugin_name, verdict)
        )

    def retry(self, plugin_name: str) -> None:
        self._inbox.post(partial(self._retry, plugin_name))

    def _retry(self, plugin_name: str) -> None:
        queue = self._ledger.queue
        for uid, entry in list(queue.entries.items()):
            if entry.profile is not self._profile:
                continue
            queue.offer(entry.pod, entry.profile)
            heard = entry.rejection.listeners if entry.rejection else ()
            if plugin_name in entry.barred_by:
                queue.note(uid, barred_by=())
            if plugin_name in (*entry.barred_by, *(plugin.name for plugin in heard)):
                queue.wake(uid)
