"""Takes a pod from its placement to its Binding. Its room is kept while it may be bound.

A unit's Bindings go in rounds, so that a refusal mostly comes while all can still turn back: dry
runs of all, then those that have been refused before, then the rest.
"""

import math
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass

from scheduler.cluster.cache import Cache
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.operations.plugin_calls import PluginCalls
from scheduler.framework.commands import Bind, DryRunBind, Result, WriteOutcome
from scheduler.framework.decision import Reason
from scheduler.framework.points import Starts
from scheduler.framework.queued_pod import Message, State
from scheduler.framework.reports import Failed, Reports, Scheduled
from scheduler.framework.timers import Timers
from scheduler.objects.pod import Pod
from scheduler.preemption.verify import fits
from scheduler.scheduling import messages

# For this long a Binding that got no answer is taken to be possibly still on its way.
DOUBT = 60.0
# After so many failures the pod's status says why it is still pending.
_TOLD_AFTER = 3
# After so many, which take about a minute, it counts as refused.
_MOST_TRIES = 9
# A pod that loses its room more often before its Binding backs off.
_MOST_RECALLS = 10


@dataclass(slots=True)
class _Rounds:
    unanswered: set[str]
    later: deque[list[str]]
    # The first that is sent for real.
    first: str


@dataclass(slots=True)
class _Binding:
    command: Bind
    decided_at: float
    version: int
    # The UIDs of the pods that start with it, its own too.
    together: tuple[str, ...]
    rounds: _Rounds | None
    # Until that has passed.
    dry_run: DryRunBind | None
    in_flight: bool = False
    done: bool = False
    errors: int = 0
    in_doubt_until: float = -math.inf
    failure: str = ""


class Bindings:
    def __init__(
        self,
        lifecycle: Lifecycle,
        cache: Cache,
        timers: Timers,
        reports: Reports,
        calls: PluginCalls,
    ) -> None:
        self._lifecycle, self._cache, self._cluster = lifecycle, cache, cache.cluster
        self._timers, self._reports = timers, reports
        self._calls = calls
        self._bindings: dict[str, _Binding] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._recalls = Counter[str]()

    def start(self, pods: tuple[Pod, ...], decided_at: float | None = None) -> None:
        """`decided_at` is given if that was in an earlier step."""
        together = tuple(pod.uid for pod in pods)
        for pod in pods:
            self._lifecycle.assume(pod.uid, pod.node_name)
        version = self._cache.version if decided_at is None else -1
        rounds = self._rounds(together) if len(together) > 1 else None
        for pod in pods:
            self._bindings[pod.uid] = _Binding(
                Bind(pod, pod.node_name),
                decided_at or self._timers.now,
                version,
                together,
                rounds,
                DryRunBind(pod, pod.node_name) if rounds else None,
            )
            self._due[pod.uid] = None

    def _rounds(self, uids: tuple[str, ...]) -> _Rounds:
        entries = self._lifecycle.queued
        parts = ([x for x in uids if bool(entries[x].refused) is early] for early in (True, False))
        later = deque(filter(None, parts))
        return _Rounds(set(uids), later, later[0][0])

    def _answered(self, uid: str, rounds: _Rounds | None) -> None:
        if rounds and uid in rounds.unanswered:
            rounds.unanswered.remove(uid)
            if not rounds.unanswered and rounds.later:
                following = [each for each in rounds.later.popleft() if each in self._bindings]
                rounds.unanswered = set(following)
                self._due.update(dict.fromkeys(following))

    def __contains__(self, uid: str) -> bool:
        return uid in self._bindings

    def _unsent(self, uid: str) -> bool:
        binding = self._bindings.get(uid)
        return bool(binding and not (binding.in_flight or binding.done or self._in_doubt(binding)))

    def _with_unit(self, uid: str) -> tuple[str, ...]:
        """Its whole unit, unless a member may be bound already and needs the others."""
        together = self._bindings[uid].together
        return together if all(map(self._unsent, together)) else (uid,)

    def recall_whole(self, uid: str) -> bool:
        """As `recall`, unless that would leave its unit bound in part."""
        whole = self._unsent(uid) and self._with_unit(uid) == self._bindings[uid].together
        return whole and self.recall(uid)

    def recall(self, uid: str) -> bool:
        """Send a pod back to the queue, if no Binding of it can have reached the server."""
        if not self._unsent(uid):
            return False
        for each in self._with_unit(uid):
            self._release(each)
            self._lifecycle.requeue(each)
            # Another leader may have taken victims for it meanwhile.
            self._lifecycle.nominate(each, self._lifecycle.queued[each].pod.nominated_node_name)
        return True

    @property
    def in_doubt(self) -> bool:
        return any(self._in_doubt(each) and not each.done for each in self._bindings.values())

    def _in_doubt(self, binding: _Binding) -> bool:
        return binding.in_doubt_until > self._timers.now

    def _release(self, uid: str) -> None:
        self._drop(uid, "")
        self._lifecycle.release(uid)

    def forget(self, uid: str, bound_to: str) -> None:
        """The pod is no longer pending. If it was deleted, its unit no longer has its minimum."""
        self._recalls.pop(uid, None)
        if bound_to or not self.recall(uid):
            self._drop(uid, bound_to)

    def _drop(self, uid: str, bound_to: str) -> None:
        if binding := self._bindings.pop(uid, None):
            self._due.pop(uid, None)
            for timer in (self._resend, self._turn_back):
                self._timers.cancel(timer, uid)
            # The watch can be quicker than the reply, and is all there is if the reply is lost.
            if bound_to == binding.command.node_name:
                self._succeed(binding)
            elif not binding.done:
                self._calls.unreserve(uid)
                # Whoever waits for its answer must not wait for ever.
                self._answered(uid, binding.rounds)

    def _succeed(self, binding: _Binding) -> None:
        if not binding.done:
            binding.done = True
            pod, node_name = binding.command.pod, binding.command.node_name
            entry = self._lifecycle.queued[pod.uid]
            self._reports.append(
                Scheduled(pod, node_name, entry.attempts, entry.queued_at, binding.decided_at)
            )
            self._calls.post_bind(pod.uid)
            self._answered(pod.uid, binding.rounds)

    def next(self) -> Bind | DryRunBind | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            binding = self._bindings[uid]
            if binding.dry_run:
                return binding.dry_run
            # Before its first Binding goes, a whole unit can still turn back.
            first = binding.rounds and uid == binding.rounds.first and self._unsent(uid)
            if self._reports.checked(self._still_fit, self._with_unit(uid) if first else (uid,)):
                binding.in_flight = True
                return binding.command
            recalled = [self._bindings[each].command.pod for each in self._with_unit(uid)]
            if not self.recall(uid):
                binding.version = -1
                self._timers.at(binding.in_doubt_until, self._resend, uid)
            elif self._recalled_often(uid):
                for pod in recalled:
                    self._lifecycle.turn_back(pod, Message("Its room went while it waited."))
        return None

    def _recalled_often(self, uid: str) -> bool:
        """Were the check ever at odds with the cycle, nobody else would get a turn."""
        self._recalls[uid] += 1
        calls_plugins = any(self._lifecycle.queued[uid].profile.binding_cycle.values())
        return calls_plugins or self._recalls[uid] > _MOST_RECALLS

    def _still_fit(self, uids: tuple[str, ...]) -> bool:
        binding = self._bindings[uids[0]]
        # Backfill that was in time a second ago may no longer be.
        late = self._cluster.reservations and self._timers.now > math.ceil(binding.decided_at)
        if binding.version == self._cache.version and not late:
            return True
        for uid in uids:
            self._bindings[uid].version = self._cache.version
        pods = [pod for uid in uids if (pod := self._cluster.pods.get(uid))]
        gone = list(pods)
        if any(pod.spec.spread for pod in pods):
            # Pods that were placed after it may add to the skew, as they could once it is bound.
            together = set(binding.together)
            later = (x for x in self._due if x not in together and self._unsent(x))
            gone += filter(None, map(self._cluster.pods.get, later))
        profile = self._lifecycle.queued[uids[0]].profile
        # A unit that is partly bound gains nothing by turning back.
        free = self._unsent(uids[0]) and uids == binding.together
        return fits(profile, pods, gone, Starts.NOW) and (
            not free or all(each.still_approves(pods) for each in profile.reviews)
        )

    def settle(self, command: Bind | DryRunBind, result: Result) -> None:
        pod = command.pod
        binding = self._bindings.get(pod.uid)
        if binding is None or command is not (binding.dry_run or binding.command):
            return
        binding.in_flight = False
        if result.outcome is WriteOutcome.DONE and binding.dry_run:
            binding.dry_run, binding.errors = None, 0
            self._answered(pod.uid, binding.rounds)
            return
        if result.outcome is WriteOutcome.DONE:
            self._succeed(binding)
            return
        binding.failure = f"Binding to node {command.node_name} failed: {result.message}"
        if binding.dry_run:
            binding.failure = messages.cannot_start(pod, result.message)
        # A conflict may be with an earlier try of this very Binding.
        elif result.outcome in (WriteOutcome.UNKNOWN, WriteOutcome.STALE):
            binding.in_doubt_until = self._timers.now + DOUBT
        binding.errors += 1
        landed = result.outcome is WriteOutcome.STALE and not binding.dry_run
        exhausted = binding.errors >= _MOST_TRIES and not landed
        if (result.outcome is WriteOutcome.REFUSED or exhausted) and not self._in_doubt(binding):
            self._turn_back(pod.uid)
        elif exhausted:
            self._timers.at(binding.in_doubt_until, self._turn_back, pod.uid)
        else:
            message = f"{binding.failure}; it will be sent again"
            if not landed or binding.errors >= _TOLD_AFTER:
                self._reports.append(Failed(pod, Message(message)))
            if binding.errors >= _TOLD_AFTER:
                self._lifecycle.statuses.set(pod.uid, Reason.ERROR, message)
            retry_at = self._timers.retry_at(binding.errors, result.retry_after)
            self._timers.at(retry_at, self._resend, pod.uid)

    def _turn_back(self, uid: str) -> None:
        message = self._bindings[uid].failure
        undone = [self._bindings[each].command.pod for each in self._with_unit(uid)]
        self._lifecycle.note_refusal(uid)
        for pod in undone:
            self._release(pod.uid)
        for pod in undone:
            if self._lifecycle.keeps_room(pod):
                # Nobody of its rank may take its room while it backs off.
                self._lifecycle.nominate(pod.uid, pod.node_name)
            self._lifecycle.back_off(pod, Message(message))

    def _resend(self, uid: str) -> None:
        self._due[uid] = None

    def validate(self) -> None:
        queued = self._lifecycle.queued.items()
        assert self._bindings.keys() == {uid for uid, x in queued if x.state is State.ASSUMED}
