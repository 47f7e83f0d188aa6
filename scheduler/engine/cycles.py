"""Runs scheduling cycles, and acts on what they decide."""

import math
from collections.abc import Generator
from functools import partial

from msgspec.structs import replace

from scheduler.engine.bindings import Bindings
from scheduler.engine.entry import Entry, State
from scheduler.engine.gangs import Gangs, Muster
from scheduler.engine.giving_way import GivingWay
from scheduler.engine.launches import Launches
from scheduler.engine.ledger import Ledger
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.promises import Promises
from scheduler.engine.reports import Fault, Rejected
from scheduler.engine.statuses import Statuses
from scheduler.engine.throttle import PreemptionThrottle
from scheduler.framework import messages
from scheduler.framework.cycle import Placement, Rejection, decide
from scheduler.framework.gang_cycle import GangCycle

# A hold outlasts a passing error, but only a turn that ends can confirm or use it.
_ERRORS_WITH_A_HOLD = 3


class Cycles:
    def __init__(
        self,
        ledger: Ledger,
        statuses: Statuses,
        bindings: Bindings,
        launches: Launches,
        preemptions: Preemptions,
        gangs: Gangs,
        promises: Promises,
    ) -> None:
        self._ledger, self._statuses, self._bindings = ledger, statuses, bindings
        self._launches, self._preemptions, self._gangs = launches, preemptions, gangs
        self._promises = promises
        self.giving_way, self.throttle = GivingWay(ledger), PreemptionThrottle(ledger)
        bindings.clear = launches.preparations.clear = self.giving_way.clear

    def run(self, entry: Entry) -> Generator[None, None, None]:
        """A pod's turn. It pauses only inside a gang's trial."""
        ledger, entries = self._ledger, [entry]
        plan: Placement | Rejection | float
        try:
            if self._gate([entry]):
                return
            if entry.not_before > ledger.clock.now:
                ledger.queue.move(entry.pod.uid, State.BACKOFF, entry.not_before)
                return
            if entry.pod.large:
                # It may hold the lists of the last such pod.
                ledger.cluster.nodes.forget_derived()
            muster = self._gangs.muster(entry)
            if muster.rejection:
                message = muster.rejection.message
                entries = [each for each in muster.entries if _needs_telling(each, message)]
            elif muster.not_before > ledger.clock.now:
                for each in muster.entries:
                    ledger.queue.move(each.pod.uid, State.BACKOFF, muster.not_before)
                return
            elif muster.gang and self._gate([each for each in muster.entries if each is not entry]):
                return
            else:
                entries = muster.entries
            plan = yield from self.decide(muster, ledger.clock.now)
            if muster.gang and isinstance(plan, Rejection):
                self._gangs.failed(entries, plan)
            elif muster.rejection:
                pods = [each.pod for each in entries]
                plan = muster.rejection.giving_back(entry.profile, pods, (), ledger.clock.now)
            if isinstance(plan, Placement):
                replan = partial(self._plan, muster, ledger.clock.now, messages.BARRED)
                plan = yield from self.giving_way.amend(entries, plan, replan)
            if isinstance(plan, float):
                # It is not told, since Unschedulable would have an autoscaler add a node.
                for each in entries:
                    ledger.queue.move(each.pod.uid, State.BACKOFF, plan)
            elif isinstance(plan, Rejection):
                self._reject(entries, plan)
            else:
                self._launch(muster, plan)
        except Exception as error:
            # One pod that trips a fault must not stop the rest.
            if entry.errors >= _ERRORS_WITH_A_HOLD:
                ledger.checked(self._promises.decided, entries, Rejection(""))
            self.fail([entry.pod.uid, *(x.pod.uid for x in entries if x is not entry)], error)

    def fail(self, uids: list[str], error: Exception) -> None:
        """Have these pods back off, however far an exception has let them get."""
        ledger, unreported = self._ledger, [error]
        for uid in filter(ledger.queue.entries.__contains__, uids):
            ledger.checked(self.recall, uid)
            ledger.checked(self._preemptions.forget, uid)
            entry = ledger.queue.entries[uid]
            # A Binding that may land keeps its room.
            if uid not in self._bindings and entry.state not in (State.BACKOFF, State.GATED):
                ledger.checked(ledger.place, uid, None)
                blamed = unreported.pop() if unreported else None
                self._statuses.back_off(entry.pod, messages.failure(error), blamed)
        ledger.reports.extend(map(Fault, unreported))

    def _launch(self, muster: Muster, plan: Placement) -> None:
        ledger, entries, profile = self._ledger, muster.entries, muster.entries[0].profile
        nominated = any(each.pod.uid in ledger.cluster.nominees for each in entries)
        for each in entries:
            # The trial has lifted them all, those of spare members too.
            ledger.give_up_room(each.pod)
        queued = ledger.queue.entries
        places = tuple(
            replace(queued[x.uid].pod, node_name=x.node_name, bookings=x.bookings)
            for x in plan.places
        )
        timeout = math.inf
        if muster.gang and profile.coscheduling:
            timeout = muster.gang.group.timeout or profile.coscheduling.timeout
        self._launches.start(profile, places, timeout, nominated=nominated)

    def decide(self, muster: Muster, now: float) -> Generator[None, None, Placement | Rejection]:
        """What becomes of pods that share a turn. It changes only their count of vain attempts."""
        entries = muster.entries
        barred = messages.BARRED if any(each.barred_by for each in entries) else ""
        plan = yield from self._plan(muster, now, barred)
        if isinstance(plan, Rejection) and (pause := self.throttle.review(entries, plan)):
            plan = yield from self._plan(muster, now, pause.words)
            plan = pause.told(plan, entries[0].pod) if isinstance(plan, Rejection) else plan
        return self.throttle.without_hold(entries, plan) if isinstance(plan, Rejection) else plan

    def _plan(
        self, muster: Muster, now: float, barred: str
    ) -> Generator[None, None, Placement | Rejection]:
        if muster.rejection:
            return muster.rejection
        profile, pods = muster.entries[0].profile, [each.pod for each in muster.entries]
        passed_over = self._preemptions.passed_over
        if muster.gang is None:
            return decide(profile, pods[0], now, passed_over, barred=barred)
        cycle = GangCycle(profile, muster.gang, pods, now, passed_over, barred=barred)
        return (yield from cycle.decide())

    def _gate(self, entries: list[Entry]) -> bool:
        """Set aside the pods that a gate keeps out, and say whether there were any."""
        gated = [each.pod.uid for each in entries if not each.profile.admits(each.pod)]
        for uid in gated:
            self._promises.forget(uid)
            self._ledger.nominate(self._ledger.queue.entries[uid].pod, "")
            self.giving_way.forget(uid)
            self._ledger.queue.wake(uid)
            self._ledger.queue.move(uid, State.GATED)
        return bool(gated)

    def recall(self, uid: str) -> bool:
        """Send a placed pod back to the queue, if no Binding of it can have reached the server."""
        return self._launches.recall(uid) or self._bindings.recall(uid)

    def _reject(self, entries: list[Entry], verdict: Rejection) -> None:
        ledger, eviction, rejection = self._ledger, verdict.eviction, verdict
        nominated = {pod.uid: pod.node_name for pod in rejection.nominees}
        for entry in entries:
            ledger.nominate(entry.pod, nominated.get(entry.pod.uid, ""))
            self.giving_way.forget(entry.pod.uid)
        self._promises.decided(entries, rejection)
        victims = eviction.victims if eviction else ()
        # Such a victim has nothing to lose. The cycle is then run again.
        if sum(self._launches.recall(x.uid) or self._bindings.recall_whole(x.uid) for x in victims):
            return
        backs_off = ledger.backoff.for_large_pods and any(each.pod.large for each in entries)
        running = sum(not victim.terminating for victim in victims)
        for entry in entries:
            uid, attempts = entry.pod.uid, entry.attempts + 1
            rejection = self._promises.told(uid, verdict)
            told = entry.rejection if entry.rejection and entry.rejection.reason else None
            repeated = told is not None and _said(told) == _said(rejection)
            if rejection.reason:
                evicted = running * (entry is entries[0])
                ledger.reports.append(Rejected(entry.pod, rejection, evicted, repeated))
            # Also if it is parked already: it has now seen every change so far.
            ledger.queue.wake(uid)
            if backs_off:
                again = min(ledger.retry_at(attempts, 0), rejection.retry_at)
                ledger.queue.note(uid, not_before=again)
            if running and uid in nominated:
                ledger.queue.move(uid, State.PREEMPTING, attempts=attempts, rejection=rejection)
                continue
            ledger.queue.move(
                uid,
                State.PARKED,
                rejection.retry_at,
                attempts=attempts,
                rejection=rejection,
                errors=0,
            )
            if rejection.reason:
                self._statuses.set(uid, rejection.reason, rejection.message, nominated.get(uid, ""))
        self._launches.preparations.give_back(rejection.returns)
        if eviction and running:
            self.throttle.evicting(entries, eviction)
            self._preemptions.start(entries[0].profile, eviction, rejection.message)


def _said(rejection: Rejection) -> object:
    return rejection.message, rejection.details


def _needs_telling(entry: Entry, message: str) -> bool:
    return entry.state is State.ACTIVE or not entry.rejection or entry.rejection.message != message
