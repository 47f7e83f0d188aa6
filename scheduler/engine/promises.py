"""Keeps the holds that cycles decide on, and finds the cause when a promised time slips."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.hold import Hold
from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Slip, Slipped
from scheduler.framework.cycle import Rejection
from scheduler.framework.holds import order_of
from scheduler.framework.plugin import HOLDS, NOMINATIONS, Change
from scheduler.framework.profile import Profile
from scheduler.framework.victims import OVERSTAY
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, WAITING, Pod
from scheduler.objects.pod_group import POD_GROUPS
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.promise import promise_in

# Evictions that begin this soon after their time are on time.
_LEEWAY = 5.0


class _Promise(NamedTuple):
    time: float
    node_name: str
    # The ledger's version when it was last made.
    version: int
    # What has happened on its node since.
    cause: Slip | None = None


class Promises:
    """A promise lasts until its pod is bound, through its hold and then its nomination."""

    def __init__(self, ledger: Ledger, passed_over: dict[str, float]) -> None:
        self._ledger, self._cluster, self._passed_over = ledger, ledger.cluster, passed_over
        self._promises = Journaled[str, _Promise](ledger.cluster.journal)
        # The ledger's version at the latest of each cause that is on no one node.
        self._latest = Journaled[Slip, int](ledger.cluster.journal)
        ledger.listeners.append(self._changed)

    def restore(self, pod: Pod, profile: Profile) -> None:
        """Until the pod has had a turn, its status says what is held for it."""
        told = pod.scheduled_condition and promise_in(pod.scheduled_condition.message)
        if told and profile.preemption and profile.preemption.args.holds and profile.may_admit(pod):
            time, node_name = told
            self._hold(profile, replace(pod, node_name=node_name), time)
            self._promises[pod.uid] = _Promise(time, node_name, self._ledger.version)
        elif pod.uid in self._cluster.holds:
            self.forget(pod.uid)

    def _hold(self, profile: Profile, pod: Pod, until: float) -> None:
        order = order_of(self._cluster, pod)
        if pod.priority != -order.priority:
            pod = replace(pod, spec=replace(pod.spec, priority=-order.priority))
        self._ledger.hold(pod.uid, Hold(replace(pod, bookings=()), until, order, profile))

    def forget(self, uid: str) -> None:
        self._ledger.hold(uid, None)
        if uid in self._promises:
            del self._promises[uid]

    def decided(self, entries: Sequence[Entry], rejection: Rejection) -> None:
        if not (rejection.hold or self._promises or self._cluster.holds):
            return
        ledger, now, obstacle = self._ledger, self._ledger.clock.now, rejection.obstacle
        time = obstacle.until if obstacle and rejection.hold else math.inf
        places = {pod.uid: pod for pod in rejection.hold.places} if rejection.hold else {}
        if eviction := rejection.eviction:
            places = {pod.uid: pod for pod in eviction.places}
            time = now - _LEEWAY if any(not each.terminating for each in eviction.victims) else 0
        settled = not (obstacle and obstacle.uncertain)
        if settled:
            self._count_slip(entries, time)
        for entry in entries:
            uid, old = entry.pod.uid, self._promises.get(entry.pod.uid)
            place = places.get(uid)
            if place and rejection.hold and uid not in self._cluster.nominees:
                self._hold(entry.profile, place, time)
            else:
                ledger.hold(uid, None)
            if place and rejection.hold and settled:
                self._promises[uid] = _Promise(time, place.node_name, ledger.version)
            elif place and old:
                self._promises[uid] = old._replace(node_name=place.node_name)
                if eviction and time > old.time:
                    self._promises[uid] = _Promise(now, place.node_name, ledger.version)
            elif old and settled:
                del self._promises[uid]

    def _count_slip(self, entries: Sequence[Entry], time: float) -> None:
        made = [x for entry in entries if (x := self._promises.get(entry.pod.uid))]
        if made and time > (promised := max(each.time for each in made)):
            cause = self._cause(made, entries[0].profile)
            self._ledger.reports.append(Slipped(entries[0].pod, promised, cause))

    def _cause(self, made: list[_Promise], profile: Profile) -> Slip:
        if marked := next((each.cause for each in made if each.cause), None):
            return marked
        strict = profile.preemption and profile.preemption.args.strict_budgets
        for cause in (Slip.POLICY, *[Slip.BUDGET] * bool(strict)):
            if self._latest.get(cause, -1) > made[0].version:
                return cause
        now = self._ledger.clock.now
        for pod in (pod for each in made for pod in self._cluster.pods_on(each.node_name)):
            if pod.deleted_at + OVERSTAY <= now or pod.uid in self._passed_over:
                return Slip.STUCK
        # A pod that came as backfill may be under a budget that has not changed.
        return Slip.BUDGET if strict and self._cluster.objects(DISRUPTION_BUDGETS) else Slip.OTHER

    def _changed(self, change: Change) -> None:
        if not self._promises:
            return
        kind, old, new = change
        if kind is DISRUPTION_BUDGETS:
            self._latest[Slip.BUDGET] = self._ledger.version
        elif (kind is PRIORITY_CLASSES and (old and old.policy) != (new and new.policy)) or (
            kind is POD_GROUPS and (old and old.min_member) != (new and new.min_member)
        ):
            self._latest[Slip.POLICY] = self._ledger.version
        elif load := self._cluster.loads.get(change.node_name):
            for uid in [x for x in (*load.holds, *load.nominees) if x in self._promises]:
                if cause := self._threat(change, uid):
                    self._promises[uid] = self._promises[uid]._replace(cause=cause)
                    self._ledger.queue.wake(uid)

    def _threat(self, change: Change, uid: str) -> Slip | None:
        kind, old, new = change
        if kind is NODES:
            return Slip.NODE if not (old and new) or old.for_filters != new.for_filters else None
        if new is None or new.uid == uid:
            return None
        if old and old.requests != new.requests:
            return Slip.RESIZED
        if old and not (old.scheduled_at == WAITING and new.scheduled_at != WAITING):
            return None
        if new.uid not in self._ledger.queue.entries:
            # Ours are still in the queue when they arrive.
            return Slip.OTHER_SCHEDULER
        own = order_of(self._cluster, self._ledger.queue.entries[uid].pod)
        earlier = kind in (PODS, NOMINATIONS, HOLDS) and order_of(self._cluster, new) < own
        return Slip.EARLIER_POD if earlier else None
