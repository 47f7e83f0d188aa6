"""Keeps the holds that cycles decide on, and finds the cause when a promised time slips."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.hold import Hold, Order
from scheduler.cluster.journal import Journaled
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Slip, Slipped
from scheduler.framework.clashes import clashing_anywhere, far_reaching, spreads_over, weightless
from scheduler.framework.cycle import Rejection
from scheduler.framework.holds import order_of
from scheduler.framework.plugin import HOLDS, Change
from scheduler.framework.profile import Profile
from scheduler.framework.victims import overdue_at
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, WAITING, Pod
from scheduler.objects.pod_group import POD_GROUPS
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.objects.promise import promise, promise_in

# Evictions that begin this soon after their time are on time.
_LEEWAY = 5.0


class _Promise(NamedTuple):
    time: float
    # It names its node.
    pod: Pod
    # The ledger's version when it was last made.
    version: int
    # The first thing since that may have cost it its room.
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
        if told and profile.grants_holds and profile.may_admit(pod):
            time, place = told[0], replace(pod, node_name=told[1])
            self._hold(profile, place, time, order_of(self._cluster, pod))
            self._promises[pod.uid] = _Promise(time, place, self._ledger.version)
        elif pod.uid in self._cluster.holds:
            self.forget(pod.uid)

    def _hold(self, profile: Profile, pod: Pod, until: float, order: Order) -> None:
        pod = pod.with_priority(-order.priority)
        pod = weightless(pod) if pod.uid in self._cluster.nominees else replace(pod, bookings=())
        self._ledger.hold(pod.uid, Hold(pod, until, order, profile))

    def forget(self, uid: str) -> None:
        self._ledger.hold(uid, None)
        if made := self._promises.pop(uid, None):
            # It was made to the gang as it was, so one that is being deleted does not slip.
            for each in self._cluster.members.get(made.pod.group, ()):
                self._promises.pop(each, None)

    def decided(self, entries: Sequence[Entry], rejection: Rejection) -> None:
        if not (entries and (rejection.hold or self._promises or self._cluster.holds)):
            return
        ledger, now, obstacle = self._ledger, self._ledger.clock.now, rejection.obstacle
        plan, time = rejection.hold, obstacle.until if obstacle and rejection.hold else math.inf
        if rejection.eviction:
            plan = rejection.eviction
            time = now - _LEEWAY if any(not each.terminating for each in plan.victims) else 0
        made = [x for entry in entries if (x := self._promises.get(entry.pod.uid))]
        settled = not (obstacle and obstacle.uncertain)
        if made and time > (promised := max(each.time for each in made)):
            if not (settled or promised <= now or any(each.cause for each in made)):
                # A Binding in flight counts from now, but may have landed in time.
                return
            cause = self._cause(made, entries[0].profile)
            if cause is Slip.OTHER and obstacle and obstacle.avoids.breaks_budget:
                cause = Slip.BUDGET
            ledger.reports.append(Slipped(entries[0].pod, promised, cause))
            for each in made:
                del self._promises[each.pod.uid]
        places = {pod.uid: pod for pod in plan.places} if plan else {}
        holding = any(each.pod.uid in self._cluster.holds for each in made)
        order = order_of(self._cluster, entries[0].pod)
        for entry in entries:
            uid, old = entry.pod.uid, self._promises.pop(entry.pod.uid, None)
            place = places.get(uid)
            if not place or not (rejection.hold or holding):
                ledger.hold(uid, None)
                continue
            until = time if rejection.hold else old.time if old else now
            # A nomination binds only on its node, so the hold lasts for the rest of its zone.
            self._hold(entry.profile, place, until, order)
            if rejection.eviction or settled:
                self._promises[uid] = _Promise(until, place, ledger.version)
            elif old:
                self._promises[uid] = old._replace(pod=place)

    def told(self, uid: str, rejection: Rejection) -> Rejection:
        """With the promise that stands, also while a Binding in flight leaves the time in doubt."""
        made = self._promises.get(uid) if rejection.obstacle else None
        return rejection.saying(promise(made.time, made.pod.node_name)) if made else rejection

    def _cause(self, made: list[_Promise], profile: Profile) -> Slip:
        if marked := next((each.cause for each in made if each.cause), None):
            return marked
        entries = self._ledger.queue.entries
        if any(entries[each.pod.uid].pod.requests != each.pod.requests for each in made):
            return Slip.RESIZED
        strict = profile.strict_budgets
        for cause in (Slip.POLICY, *[Slip.BUDGET] * strict):
            if self._latest.get(cause, -1) > made[0].version:
                return cause
        now = self._ledger.clock.now
        for pod in (pod for each in made for pod in self._cluster.pods_on(each.pod.node_name)):
            if overdue_at(pod) <= now or pod.uid in self._passed_over:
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
        elif change.node_name:
            near = self._near(change)
            for uid in near:
                made = self._promises.get(uid)
                if made and not made.cause and (cause := self._threat(change, made.pod)):
                    self._promises[uid] = made._replace(cause=cause)
                    self._ledger.queue.wake(uid)
            if kind is not HOLDS and not (
                kind is NODES and old and new and old.labels == new.labels
            ):
                self._skew_changed(near)

    def _skew_changed(self, uids: list[str]) -> None:
        """A holder's spread may now leave room for pods that it kept out."""
        holders = (self._cluster.holds[uid].pod for uid in uids)
        for pod in {each.spec: each for each in holders if each.spec.spread}.values():
            self._ledger.queue.changed(Change(HOLDS, replace(pod, node_name=""), None))

    def _near(self, change: Change) -> list[str]:
        """The holders on its node, and those that anti-affinity or spread may bring it to."""
        load, holders = self._cluster.loads.get(change.node_name), self._cluster.holders.all()
        if change.kind is NODES:
            far = holders.flags(far_reaching)
        else:
            far = clashing_anywhere(holders, change.new or change.old)
        return [*(load.holds if load else ()), *(pod.uid for pod in holders.only(far))]

    def _threat(self, change: Change, holder: Pod) -> Slip | None:
        kind, old, new = change
        if kind is NODES:
            return Slip.NODE if not (old and new) or old.for_filters != new.for_filters else None
        if (new or old).uid == holder.uid or (holder.group and (new or old).group == holder.group):
            return None
        if old and (not new or new.terminating > old.terminating):
            # One fewer in another domain makes the skew worse.
            far = old.node_name != holder.node_name
            return Slip.SPREAD if kind is PODS and far and spreads_over(holder, old) else None
        if old and kind is PODS and old.requests != new.requests:
            return Slip.RESIZED
        if old and kind is PODS and not old.scheduled_at == WAITING != new.scheduled_at:
            return None
        if new.uid not in self._ledger.queue.entries:
            # Ours are still in the queue when they arrive.
            return Slip.OTHER_SCHEDULER
        # The last member to be placed has completed its gang, but came in the gang's order.
        roster = self._cluster.roster(new.group)
        order = min(Order.of(new), roster.order) if roster else Order.of(new)
        return Slip.EARLIER_POD if order < order_of(self._cluster, holder) else None
