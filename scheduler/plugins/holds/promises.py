"""Keeps the holds that cycles decide on, and reports when a promised time slips."""

import math

from msgspec.structs import replace

from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    RankEvent,
    ReservationEvent,
)
from scheduler.cluster.journal import Journaled
from scheduler.cluster.reservations import Reservation
from scheduler.framework.decision import (
    Blocked,
    Decision,
    Diagnosis,
    Gate,
    Hold,
    Preempt,
    Promise,
    Reason,
    Rejection,
    Start,
    Unschedulable,
)
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.unit import Unit
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.pod import HOLD, Pod
from scheduler.plugins.holds import conflicts
from scheduler.plugins.holds.backfill.args import backfills
from scheduler.plugins.holds.forecast import Forecasts
from scheduler.plugins.holds.replans import Replans
from scheduler.plugins.holds.slips import (
    MadePromise,
    OnNode,
    Slip,
    SlipCauses,
    Slipped,
    last_resort,
)
from scheduler.plugins.holds.stored import encoded, stored_promise
from scheduler.plugins.preemption.toleration import policy_changed
from scheduler.preemption.candidates import LONGEST_GRACE

# An eviction or a Binding this soon after its time is on time.
_LEEWAY = 5.0
# A hold outlasts a passing error, but only a turn that ends can confirm or use it.
_ERRORS_WITH_A_HOLD = 3


class HeldTopologyEvent(ClusterEvent, frozen=True):
    """A hold may no longer keep pods off the other nodes of its zone."""

    holder: Pod


def grants_holds(profile: Profile, pod: Pod) -> bool:
    """Not to another scheduler's pod, which a simulation places too. That holds nothing."""
    own = pod.spec.scheduler_name == profile.name
    return own and (profile.preemption.holds if profile.preemption else backfills(profile))


class Promises(Observer):
    """A promise lasts until its pod is bound, through its hold and then its nomination."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._cache, self._precedence = handle.cache, handle.precedence
        self._replans, self._forecasts = handle.observer(Replans), handle.observer(Forecasts)
        self._causes = SlipCauses(handle)
        self._made = Journaled[str, MadePromise](handle.cluster.journal)
        # Holders that have just been nominated, and so have come to go before other nominees.
        self._promoted = Journaled[str, None](handle.cluster.journal)
        # Holders on whose node an earlier one has come to hold room, while plans are paced.
        self._crowded = Journaled[str, None](handle.cluster.journal)

    @property
    def busy(self) -> bool:
        return bool(self._promoted or self._crowded)

    def step(self) -> None:
        if self._promoted:
            if (uid := self._promoted.popitem()[0]) in self.handle.queued:
                self.handle.wake(uid)
        elif hold := self.cluster.reservations.get(uid := self._crowded.popitem()[0]):
            self._forecasts.all()
            spec, displaced = hold.pod.spec, self._forecasts.get(uid).overbooked
            plain = not (spec.host_ports or hold.pod.resource_claims)
            self._replans.wake(uid) if plain and not displaced else self.handle.wake(uid)

    def restore(self, queued: QueuedPod) -> None:
        pod, profile = queued.pod, queued.profile
        promise = pod.scheduled_condition and stored_promise(pod)
        if promise and grants_holds(profile, pod) and profile.passes_own_gates(pod):
            if promise.grace is None or pod.nominated_node_name != promise.node_name:
                # Its nomination is only for autoscalers to see.
                self._cache.nominate(pod, "")
            place = replace(self._precedence.in_unit(pod), node_name=promise.node_name)
            self._reserve(profile, place, promise.start, awaits_ends=promise.awaits_ends)
            self._made.pop(pod.uid, None)
            self._remember(place, promise)
            if made := self._made.get(pod.uid):
                # The last leader may have given its room away, and stopped before saying so.
                cause = Slip.DOWNTIME if promise.bound_by + _LEEWAY < self.timers.now else None
                self._made[pod.uid] = made._replace(cause=cause, doubt=Slip.DOWNTIME)
        elif pod.uid in self.cluster.reservations:
            self._cache.reserve(pod.uid, None)
            self.dequeued(pod.uid)

    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        promises = (queued.rejection and queued.rejection.diagnosis.promises) or {}
        promise = promises.get(uid := queued.pod.uid)
        if uid in self.cluster.nominees and (made := self._made.get(uid)) and made.told:
            promise = Promise(made.start, made.pod.node_name, 0, made.firm, made.grace or 0)
        return {HOLD: encoded(promise) if promise else None}

    def _reserve(
        self,
        profile: Profile,
        pod: Pod,
        start: float,
        victims: frozenset[str] = frozenset(),
        *,
        spares_others: bool = False,
        awaits_ends: bool,
    ) -> None:
        nominated, rank = pod.uid in self.cluster.nominees, self._precedence.rank(pod)
        pod = conflicts.without_requests(pod) if nominated else replace(pod, assumed_objects=())
        start = start if start < math.inf else -math.inf
        old = self.cluster.reservations.get(pod.uid)
        if nominated and old and not old.nominated:
            others = self.cluster.loads[self.cluster.row_of(pod)].nominees.keys() - {pod.uid}
            self._promoted.update({pod.uid: None} if others else {})
        terms = nominated, victims, spares_others, awaits_ends
        self._cache.reserve(pod.uid, Reservation(pod, start, rank, profile.name, *terms))

    def _remember(self, place: Pod, promise: Promise, *, told: bool = True) -> None:
        if promise.start < math.inf:
            doubt = Slip.LATE_BINDING if self._causes.awaits_a_binding(place.node_name) else None
            terms = promise.awaits_ends, promise.grace, told
            self._made[place.uid] = MadePromise(
                promise.start, place, self._cache.version, *terms, doubt=doubt
            )

    def made_to(self, pod: Pod) -> Promise | None:
        """Unlike its reservation, this lasts until its Binding has landed."""
        made = self._made.get(pod.uid)
        kept = made and made.cause is not Slip.MEMBERS
        return Promise(made.start, made.pod.node_name, 0, made.firm) if made and kept else None

    def dequeued(self, uid: str) -> None:
        if made := self._made.pop(uid, None):
            for each in self.cluster.groups.members.get(made.pod.group, ()):
                if (other := self._made.get(each)) and not other.cause:
                    self._made[each] = other._replace(cause=Slip.MEMBERS)

    def failed(self, unit: Unit) -> None:
        if any(self.handle.queued[pod.uid].errors >= _ERRORS_WITH_A_HOLD for pod in unit.pods):
            self.decided(Unschedulable(unit, Diagnosis()))

    def _start(self, rejection: Rejection) -> float:
        if isinstance(rejection, Preempt):
            return self.timers.now - _LEEWAY if rejection.plan.running_victims else -math.inf
        return rejection.blocker.until if isinstance(rejection, Hold) else math.inf

    def _slip(self, rejection: Rejection) -> list[MadePromise]:
        """The promises that this decision would not keep."""
        made = [x for pod in rejection.unit.pods if (x := self._made.get(pod.uid))]
        return made if made and self._start(rejection) > max(each.start for each in made) else []

    def _in_doubt(self, rejection: Rejection, slipping: list[MadePromise]) -> bool:
        """A Binding in flight counts from now, but may have landed in time."""
        blocker = rejection.diagnosis.blocker
        ahead = any(each.start > self.timers.now for each in slipping)
        return bool(blocker and blocker.uncertain and ahead and not any(x.cause for x in slipping))

    def to_tell(self, rejection: Rejection) -> dict[str, Promise] | None:
        """The promises that stand after a decision, by UID."""
        if not (blocker := rejection.diagnosis.blocker):
            return None
        nodes = blocker.plan.nodes if isinstance(rejection, Hold) else {}
        if not blocker.uncertain:
            terms = blocker.ends_per_hour, blocker.cause is Blocked.RUNNING
            return {uid: Promise(blocker.until, nodes[uid], *terms) for uid in nodes}
        if (slipping := self._slip(rejection)) and self._in_doubt(rejection, slipping):
            return {each.pod.uid: Promise(each.start, each.pod.node_name) for each in slipping}
        kept = () if slipping else (uid for uid in nodes if uid in self._made)
        return {uid: Promise(self._made[uid].start, nodes[uid]) for uid in kept}

    def decided(self, decision: Decision) -> None:
        holding = isinstance(decision, Hold) or self._made or self.cluster.reservations
        if self.handle.dry_run or not holding:
            return
        if isinstance(decision, Gate):
            for pod in decision.unit.pods:
                self.dequeued(pod.uid)
        elif isinstance(decision, Start):
            self._started(decision.unit)
        elif (
            isinstance(decision, Rejection)
            and decision.diagnosis.reason is Reason.WAITING_FOR_MEMBERS
        ):
            # It may be being deleted. If it becomes whole again, its next turn tells what slips.
            for pod in decision.unit.pods:
                self._cache.reserve(pod.uid, None)
        elif isinstance(decision, Rejection):
            slipping = self._slip(decision)
            if not self._in_doubt(decision, slipping):
                self._keep(decision, slipping)

    def _started(self, unit: Unit) -> None:
        made = [x for pod in unit.pods if (x := self._made.get(pod.uid))]
        due = max((each.start + (each.grace or 0) for each in made), default=math.inf)
        if self.timers.now - _LEEWAY > due:
            cause = next((each.cause for each in made if each.cause), last_resort(made))
            self._report(unit.pods[0], made, cause)
            return
        for each in made:
            doubt = each.doubt or Slip.LATE_BINDING
            self._made[each.pod.uid] = each._replace(doubt=doubt, due=due)

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        made = self._made.get(uid)
        if made and pod and pod.node_name and pod.scheduled_at - _LEEWAY > made.due:
            gang = (self._made.get(x) for x in self.cluster.groups.members.get(pod.group, (uid,)))
            self._report(pod, [x for x in gang if x and x.due < math.inf], Slip.LATE_BINDING)

    def _report(self, pod: Pod, slipping: list[MadePromise], cause: Slip) -> None:
        if told := [each.start for each in slipping if each.told]:
            self.handle.reports.append(Slipped(pod, max(told), cause))
        for each in slipping:
            del self._made[each.pod.uid]

    def _keep(self, rejection: Rejection, slipping: list[MadePromise]) -> None:
        unit, reservations = rejection.unit, self.cluster.reservations
        plan = rejection.blocker.plan if isinstance(rejection, Hold) else None
        promised = (pod.uid in self._made and pod.uid in reservations for pod in unit.pods)
        if isinstance(rejection, Preempt) and any(promised):
            # A nomination binds only on its node, so the hold lasts for the rest of its zone.
            plan = rejection.plan
        if slipping:
            self._report(unit.pods[0], slipping, self._causes.of(rejection, slipping))
        places = {pod.uid: pod for pod in plan.assignments} if plan else {}
        blocker = rejection.blocker if isinstance(rejection, Hold) else None
        victims = frozenset(pod.uid for pod in blocker.plan.victims) if blocker else frozenset()
        graces = (min(x.spec.grace_seconds, LONGEST_GRACE) for x in plan.victims) if plan else ()
        longest = max(graces, default=0)
        for pod in unit.pods:
            old, place = self._made.pop(pod.uid, None), places.get(pod.uid)
            if not place:
                self._cache.reserve(pod.uid, None)
                continue
            start = blocker.until if blocker else old.start if old else self.timers.now
            ends = blocker.cause is Blocked.RUNNING if blocker else bool(old and old.firm)
            saves = bool(blocker and blocker.saves_work)
            self._reserve(
                unit.profile, place, start, victims, spares_others=saves, awaits_ends=ends
            )
            if not (blocker and blocker.uncertain):
                grace = None if blocker else max(longest, (old and old.grace) or 0)
                promise = Promise(start, place.node_name, 0, ends, grace)
                self._remember(place, promise, told=bool(blocker or (old and old.told)))
            elif old:
                self._made[pod.uid] = old._replace(pod=place)

    def changed(self, event: ClusterEvent) -> None:
        if isinstance(event, ReservationEvent) and event.old:
            self.handle.wake_on(HeldTopologyEvent(event.old))
        if not self._made:
            return
        if group := event.of(GROUPS):
            if len({each and each.min_member for each in (group.old, group.new)}) > 1:
                self._resized(group.latest.key)
        elif event.of(DISRUPTION_BUDGETS):
            self._causes.note(Slip.BUDGET)
        elif policy_changed(event):
            self._causes.note(Slip.POLICY)
        elif isinstance(event, OnNode):
            self._changed_on_node(event)
        elif isinstance(event, RankEvent) and (load := self.cluster.loads.get(event.node_name)):
            # A holder has lost its rights, or a pod in its way has gained some.
            for uid in [x for x in load.reservations if (x != event.pod.uid) == event.raised]:
                self._suspect(uid, Slip.QUOTA)

    def _resized(self, group: str) -> None:
        """Its members that wait may need more room, and those that run be harder to evict."""
        members = self.cluster.groups.members.get(group, {})
        placed = filter(None, map(self.cluster.pods.get, members))
        loads = filter(None, map(self.cluster.loads.get, {pod.node_name for pod in placed}))
        for uid in [*members, *(uid for load in loads for uid in load.reservations)]:
            if uid in self._made:
                self._suspect(uid, Slip.POLICY)

    def _suspect(self, uid: str, cause: Slip, *, pressing: bool = True) -> None:
        if made := self._made.get(uid):
            self._made[uid] = made._replace(cause=made.cause or cause)
        if pressing or not self._replans.paused:
            self.handle.wake(uid)
        else:
            self._crowded[uid] = None

    def _changed_on_node(self, event: OnNode) -> None:
        # The holders on its node, and those that anti-affinity or spread may bring it to.
        load, holders = self.cluster.loads.get(event.node_name), self.cluster.reserved.all()
        if isinstance(event, NodeEvent):
            far = holders.flags(conflicts.has_topology_terms)
            counts = not (event.old and event.new and event.old.labels == event.new.labels)
        else:
            far = conflicts.topology_conflicts(holders, event.latest)
            counts = not isinstance(event, ReservationEvent)
        near = [*(load.reservations if load else ()), *(pod.uid for pod in holders.only(far))]
        for uid in near:
            made = self._made.get(uid)
            # One hold that moves could otherwise move all behind it, each several times.
            held = isinstance(event, ReservationEvent) and not far.any()
            # One that is suspected already has been woken, unless plans are paced.
            awake = made and made.cause and not self._replans.paused
            if made and not awake and (cause := self._causes.threat(event, made.pod)):
                self._suspect(uid, cause, pressing=not held)
        # A holder's spread may now leave room for pods that it kept out.
        pods = (self.cluster.reservations[uid].pod for uid in near if counts)
        for pod in {each.spec: each for each in pods if each.spec.spread}.values():
            self.handle.wake_on(HeldTopologyEvent(pod))
