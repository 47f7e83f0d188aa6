"""Takes a pod from its placement to its Binding. Its room is kept while it may be bound."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scheduler.engine.commands import Bind, Outcome, Result
from scheduler.engine.entry import State
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Failed, Scheduled
from scheduler.engine.statuses import Statuses
from scheduler.framework.cycle import Reason
from scheduler.framework.eviction import makes_room, on_node
from scheduler.framework.profile import Profile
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
    # The UIDs of the pods that start with it, its own too.
    together: tuple[str, ...]
    in_flight: bool = False
    done: bool = False
    errors: int = 0
    in_doubt_until: float = -math.inf


class Bindings:
    def __init__(self, ledger: Ledger, statuses: Statuses) -> None:
        self._ledger, self._statuses = ledger, statuses
        self._bindings: dict[str, _Binding] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        # Told once of each pod, and whether it was bound.
        self.on_end: Callable[[str, bool], None] = lambda uid, bound: None
        # Whether no other scheduler may be about to take the room of these pods.
        self.clear: Callable[[Profile, Sequence[Pod]], bool] = lambda profile, places: True

    def start(self, places: tuple[Pod, ...], decided_at: float | None = None) -> None:
        """`decided_at` is given if that was in an earlier step."""
        ledger, together = self._ledger, tuple(pod.uid for pod in places)
        for pod in places:
            ledger.queue.move(pod.uid, State.ASSUMED)
            ledger.place(pod.uid, on_node(ledger.queue.entries[pod.uid].pod, pod.node_name))
        version = ledger.version if decided_at is None else -1
        for pod in places:
            command = Bind(pod, pod.node_name)
            self._bindings[pod.uid] = _Binding(
                command, decided_at or ledger.clock.now, version, together
            )
            self._due[pod.uid] = None

    def _unsent(self, uid: str) -> bool:
        binding = self._bindings.get(uid)
        return bool(binding and not (binding.in_flight or binding.done or self._in_doubt(binding)))

    def _with_gang(self, uid: str) -> tuple[str, ...]:
        """Its whole gang, unless a member may be bound already and needs the others."""
        together = self._bindings[uid].together
        return together if all(map(self._unsent, together)) else (uid,)

    def recall_whole(self, uid: str) -> bool:
        """As `recall`, unless that would leave its gang bound in part."""
        whole = self._unsent(uid) and self._with_gang(uid) == self._bindings[uid].together
        return whole and self.recall(uid)

    def recall(self, uid: str) -> bool:
        """Send a pod back to the queue, if no Binding of it can have reached the server."""
        if not self._unsent(uid):
            return False
        for each in self._with_gang(uid):
            self._release(each)
            self._ledger.queue.move(each, State.ACTIVE)
            # Another leader may have taken victims for it meanwhile.
            pod = self._ledger.queue.entries[each].pod
            self._ledger.nominate(pod, pod.nominated_node_name)
        return True

    @property
    def in_doubt(self) -> bool:
        return any(self._in_doubt(each) and not each.done for each in self._bindings.values())

    def _in_doubt(self, binding: _Binding) -> bool:
        return binding.in_doubt_until > self._ledger.clock.now

    def _release(self, uid: str) -> None:
        self._drop(uid, "")
        self._ledger.place(uid, None)

    def forget(self, uid: str, bound_to: str) -> None:
        """The pod is no longer pending. If it was deleted, its gang no longer has its minimum."""
        if bound_to or not self.recall(uid):
            self._drop(uid, bound_to)

    def _drop(self, uid: str, bound_to: str) -> None:
        if binding := self._bindings.pop(uid, None):
            self._due.pop(uid, None)
            self._ledger.clock.at(math.inf, self._resend, uid)
            # The watch can be quicker than the reply, and is all there is if the reply is lost.
            if bound_to == binding.command.node_name:
                self._succeed(binding)
            elif not binding.done:
                self.on_end(uid, False)

    def _succeed(self, binding: _Binding) -> None:
        if not binding.done:
            binding.done = True
            pod, node_name = binding.command.pod, binding.command.node_name
            entry = self._ledger.queue.entries[pod.uid]
            self._ledger.reports.append(
                Scheduled(pod, node_name, entry.attempts, entry.queued_at, binding.decided_at)
            )
            self.on_end(pod.uid, True)

    def next(self) -> Bind | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            binding = self._bindings[uid]
            # Before its first Binding goes, a whole gang can still turn back.
            first = uid == binding.together[0] and self._unsent(uid)
            if self._ledger.checked(self._still_fit, self._with_gang(uid) if first else (uid,)):
                binding.in_flight = True
                return binding.command
            recalled = [self._bindings[each].command.pod for each in self._with_gang(uid)]
            if not self.recall(uid):
                binding.version = -1
                self._ledger.clock.at(binding.in_doubt_until, self._resend, uid)
            elif any(self._ledger.queue.entries[uid].profile.stages.values()):
                # Were the check ever at odds with the cycle, plugins would be called non-stop.
                for pod in recalled:
                    self._statuses.back_off(pod, "Its room went while it waited.", rejected=True)
        return None

    def _still_fit(self, uids: tuple[str, ...]) -> bool:
        ledger = self._ledger
        binding = self._bindings[uids[0]]
        # Backfill that was in time a second ago may no longer be.
        late = ledger.cluster.holds and ledger.clock.now > math.ceil(binding.decided_at)
        if binding.version == ledger.version and not late:
            return True
        for uid in uids:
            self._bindings[uid].version = ledger.version
        places = [pod for uid in uids if (pod := ledger.cluster.pods.get(uid))]
        gone = list(places)
        if any(pod.spec.spread for pod in places):
            # Pods that were placed after it may add to the skew, as they could once it is bound.
            together = set(binding.together)
            later = (x for x in self._due if x not in together and self._unsent(x))
            gone += filter(None, map(ledger.cluster.pods.get, later))
        profile = ledger.queue.entries[uids[0]].profile
        # A gang that is partly bound gains nothing by turning back.
        free = self._unsent(uids[0]) and uids == binding.together
        return makes_room(profile, places, gone, 0) and (not free or self.clear(profile, places))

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
            undone = [self._bindings[uid].command.pod for uid in self._with_gang(pod.uid)]
            for each in undone:
                self._release(each.uid)
            gang = ledger.cluster.gang(pod.group)
            for each in undone:
                if gang and gang.half_bound:
                    # Nobody of its rank may take its room while it backs off.
                    ledger.nominate(each, each.node_name)
                self._statuses.back_off(each, message)
        else:
            # A conflict may be with an earlier try of this very Binding.
            if result.outcome in (Outcome.UNKNOWN, Outcome.STALE):
                binding.in_doubt_until = ledger.clock.now + DOUBT
            binding.errors += 1
            message += "; it will be sent again"
            if result.outcome is not Outcome.STALE or binding.errors >= _TOLD_AFTER:
                ledger.reports.append(Failed(pod, message))
            if binding.errors >= _TOLD_AFTER:
                self._statuses.set(pod.uid, Reason.ERROR, message)
            ledger.clock.at(
                ledger.retry_at(binding.errors, result.retry_after), self._resend, pod.uid
            )

    def _resend(self, uid: str) -> None:
        self._due[uid] = None
