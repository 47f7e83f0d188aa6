"""Takes a pod from its placement to its Binding. Its room is kept while it may be bound."""

import math
from collections import OrderedDict
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.engine.commands import Bind, Outcome, Result
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Failed, Scheduled
from scheduler.engine.statuses import Statuses
from scheduler.framework.preemption import makes_room
from scheduler.objects.pod import Pod

# For this long a Binding that got no answer is taken to be possibly still on its way.
DOUBT = 60.0
# After so many failures the pod's status says why it is still pending.
_TOLD_AFTER = 3


@dataclass(slots=True)
class _Binding:
    command: Bind
    decided_at: float
    version: int
    in_flight: bool = False
    done: bool = False
    errors: int = 0
    in_doubt_until: float = -math.inf


class Bindings:
    def __init__(self, ledger: Ledger, statuses: Statuses) -> None:
        self._ledger, self._statuses = ledger, statuses
        self._bindings: dict[str, _Binding] = {}
        self._due: OrderedDict[str, None] = OrderedDict()

    def assume(self, pod: Pod, node_name: str, attempts: int) -> None:
        ledger = self._ledger
        ledger.queue.move(pod.uid, State.ASSUMED, attempts=attempts, rejection=None)
        ledger.place(pod.uid, replace(pod, node_name=node_name))
        ledger.nominate(pod, "")
        self._statuses.forget(pod.uid)
        self._bindings[pod.uid] = _Binding(Bind(pod, node_name), ledger.clock.now, ledger.version)
        self._due[pod.uid] = None

    def recall(self, uid: str) -> bool:
        """Send a pod back to the queue, if no Binding of it can have reached the server."""
        binding = self._bindings.get(uid)
        if not binding or binding.in_flight or binding.done or self._in_doubt(binding):
            return False
        self._release(uid)
        self._ledger.queue.move(uid, State.ACTIVE)
        # Another leader may have taken victims for it meanwhile.
        pod = self._ledger.queue.entries[uid].pod
        self._ledger.nominate(pod, pod.nominated_node_name)
        return True

    @property
    def in_doubt(self) -> bool:
        return any(self._in_doubt(each) and not each.done for each in self._bindings.values())

    def _in_doubt(self, binding: _Binding) -> bool:
        return binding.in_doubt_until > self._ledger.clock.now

    def _release(self, uid: str) -> None:
        self.forget(uid)
        self._ledger.place(uid, None)

    def forget(self, uid: str, bound_to: str = "") -> None:
        if binding := self._bindings.pop(uid, None):
            self._due.pop(uid, None)
            self._ledger.clock.at(math.inf, self._resend, uid)
            # The watch can be quicker than the reply, and is all there is if the reply is lost.
            if bound_to == binding.command.node_name:
                self._succeed(binding)

    def _succeed(self, binding: _Binding) -> None:
        if not binding.done:
            binding.done = True
            pod, node_name = binding.command.pod, binding.command.node_name
            entry = self._ledger.queue.entries[pod.uid]
            self._ledger.reports.append(
                Scheduled(pod, node_name, entry.attempts, entry.queued_at, binding.decided_at)
            )

    def next(self) -> Bind | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            binding = self._bindings[uid]
            if self._ledger.checked(self._still_fits, binding):
                binding.in_flight = True
                return binding.command
            if not self.recall(uid):
                self._ledger.clock.at(binding.in_doubt_until, self._resend, uid)
        return None

    def _still_fits(self, binding: _Binding) -> bool:
        if binding.version == self._ledger.version:
            return True
        entry = self._ledger.queue.entries[binding.command.pod.uid]
        return makes_room(entry.profile, entry.pod, binding.command.node_name, [entry.pod])

    def settle(self, command: Bind, result: Result) -> None:
        pod, ledger = command.pod, self._ledger
        binding = self._bindings.get(pod.uid)
        if binding is None or binding.command is not command:
            return
        binding.in_flight = False
        message = f"Binding to node {command.node_name} failed: {result.message}"
        if result.outcome is Outcome.DONE:
            self._succeed(binding)
        elif result.outcome is Outcome.REFUSED and not self._in_doubt(binding):
            self._release(pod.uid)
            self._statuses.back_off(pod, message)
        else:
            # A conflict may be with an earlier try of this very Binding.
            if result.outcome in (Outcome.UNKNOWN, Outcome.STALE):
                binding.in_doubt_until = ledger.clock.now + DOUBT
            binding.errors += 1
            message += "; it will be sent again"
            if result.outcome is not Outcome.STALE or binding.errors >= _TOLD_AFTER:
                ledger.reports.append(Failed(pod, message))
            if binding.errors >= _TOLD_AFTER:
                self._statuses.set(pod.uid, "SchedulerError", message)
            delay = max(result.retry_after, ledger.backoff.after(binding.errors))
            ledger.clock.at(ledger.clock.now + delay, self._resend, pod.uid)

    def _resend(self, uid: str) -> None:
        self._due[uid] = None
