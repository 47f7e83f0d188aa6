import math

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, PodEvent, ReservationEvent
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import (
    Blocked,
    Blocker,
    Decision,
    Diagnosis,
    Hold,
    Preempt,
    Rejection,
    Steps,
    Unschedulable,
)
from scheduler.framework.filtering import Filtering
from scheduler.framework.handle import Handle
from scheduler.framework.points import (
    Args,
    NodeFilter,
    PostFilter,
    ReservationFilter,
    Starts,
    UnschedulableError,
)
from scheduler.framework.unit import Unit
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.conflicts import has_topology_terms, selected_by
from scheduler.plugins.holds.filter import HoldFilter
from scheduler.plugins.holds.hints import HoldHints
from scheduler.plugins.holds.promises import HeldTopologyEvent, Promises, grants_holds
from scheduler.plugins.holds.waiting import Waits
from scheduler.plugins.preemption.toleration import policy_changed
from scheduler.preemption.candidates import VictimCandidates
from scheduler.scheduling.victims import assign_evicting


class Holds(ReservationFilter, PostFilter):
    """It is in every profile, since a hold binds the pods of all."""

    points = ("filter", "postFilter")

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._filter, self._hints = HoldFilter(handle), HoldHints(handle)
        self._promises, self._waits = handle.observer(Promises), handle.observer(Waits)

    def filter(self, pod: Pod, starts: Starts) -> NodeFilter | None:
        return self._filter.filter(pod, starts)

    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        return self._filter.ahead_of(pod)

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        unit, diagnosis, first = rejection.unit, rejection.diagnosis, rejection.unit.pods[0]
        if isinstance(rejection, Preempt) and self._may_wait(rejection):
            later = yield from self._waits.cheaper_later(unit, rejection.plan, self.cluster.now())
            diagnosis = replace(diagnosis, nominees=(), retry_at=math.inf)
            return self._told(self._hold(unit, diagnosis, later)) if later else rejection
        if isinstance(rejection, Hold):
            return self._told(rejection)
        if not (isinstance(rejection, Unschedulable) and diagnosis.searched_for_victims):
            return rejection
        behind_others = self.cluster.reservations and self._filter.binding(first).size
        blocker = diagnosis.blocker if grants_holds(unit.profile, first) else None
        if behind_others and grants_holds(unit.profile, first):
            # It may get there sooner, but is promised only room beside the earlier holders.
            trial = yield from assign_evicting(unit, Starts.LATER)
            blocker = trial.blocker if trial.complete else None
            blocker = blocker and blocker._replace(plan=trial.plan)
        if blocker and blocker.cause is Blocked.PROTECTED and blocker.until < math.inf:
            later = yield from self._waits.cheaper_later(unit, blocker.plan, blocker.until)
            rejection = self._hold(unit, diagnosis, later or blocker)
        elif behind_others and self not in diagnosis.rejected_by:
            timed = diagnosis.blocker and diagnosis.blocker.until < math.inf
            if not timed and (hold := self._hold_in_the_way(first)):
                diagnosis = replace(diagnosis, kept_out_by=hold, blocker=None, no_preemption="")
                rejection = Unschedulable(unit, diagnosis)
        return self._told(rejection)

    def _may_wait(self, preempt: Preempt) -> bool:
        """Not once evictions have begun for it."""
        unit, plan = preempt.unit, preempt.plan
        begun = any(x.preempted or x.uid in self.cluster.chosen for x in plan.victims) and any(
            pod.uid in self.cluster.nominees for pod in unit.pods
        )
        return bool(plan.running_victims) and grants_holds(unit.profile, unit.pods[0]) and not begun

    def _hold(self, unit: Unit, diagnosis: Diagnosis, blocker: Blocker) -> Hold:
        retry_at = min(diagnosis.retry_at, blocker.retry_at(self.cluster.now()))
        by = diagnosis.kept_out_by if isinstance(diagnosis.kept_out_by, Reservation) else None
        diagnosis = replace(
            diagnosis, blocker=blocker, retry_at=retry_at, no_preemption="", kept_out_by=by
        )
        return Hold(unit, diagnosis, blocker)

    def _told(self, rejection: Rejection) -> Rejection:
        promises = self._promises.to_tell(rejection)
        return replace(rejection, diagnosis=replace(rejection.diagnosis, promises=promises))

    def _hold_in_the_way(self, pod: Pod) -> Reservation | None:
        """On a node where evictions would make room for it, were nothing held."""
        profile, nodes = self.handle.profile, View(self.cluster)
        try:
            held, plain = (
                Filtering(profile, pod, Starts.AFTER_VICTIMS),
                Filtering(profile, pod, None),
            )
        except UnschedulableError:
            return None
        victims = VictimCandidates(profile, pod, nodes.index, {}).pods
        return held.reservation_in_the_way(self, nodes.only(plain.feasible(nodes.without(victims))))

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        match event:
            case ReservationEvent(old):
                return old is not None
            case HeldTopologyEvent(holder):
                gang_of, groups = self.cluster.groups.gang, pending.values(columns.group)
                keys = groups.ids.keys() & self.cluster.groups.on_nodes.keys()
                begun = groups.among(x for x in keys if (gang := gang_of(x)) and gang.placed)
                found = begun | pending.flags(has_topology_terms)
                if not has_topology_terms(holder):
                    return found
                # A member may stand for others, whose labels differ.
                return found | selected_by(holder, pending) | ~groups.among([""])
            case PodEvent(Pod() as old, Pod() as new) if self.cluster.reservations:
                # It may now be evictable in time, which leaves more to spare.
                sooner = new.terminating > old.terminating or new.scheduled_at < old.scheduled_at
                load = self.cluster.loads.get(new.node_name)
                return bool(sooner and load and load.reservations)
        return bool(self.cluster.reservations) and policy_changed(event)

    def node_hint(self, node: Node, pending: Rows[Pod], woken: Mask) -> Mask:
        return self._hints.on(node, pending, woken)
