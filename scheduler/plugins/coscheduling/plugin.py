import math
from collections import Counter
from collections.abc import Callable, Sequence

from scheduler.cluster.events import (
    ClusterEvent,
    NodeEvent,
    PodEvent,
    only_frees_room,
)
from scheduler.cluster.groups import Gang, Progress
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.framework.decision import Defer, Diagnosis, Reason, Unschedulable
from scheduler.framework.handle import Handle
from scheduler.framework.points import Admit
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.timers import SMALL_UNIT
from scheduler.framework.unit import Unit
from scheduler.objects.groups.adapters import GROUP_KINDS
from scheduler.objects.groups.keys import group_title
from scheduler.objects.groups.spec import GROUPS, GroupSpec
from scheduler.objects.job import JOBS
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.advice import contradiction, on_missing_members, on_placeholders
from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.broken import BrokenGangs
from scheduler.plugins.coscheduling.empty_groups import EmptyGroups
from scheduler.plugins.coscheduling.later_members import LaterStages, awaits_later_stage
from scheduler.plugins.coscheduling.restarts import GangRestarts
from scheduler.plugins.coscheduling.timeouts import GangTimeouts
from scheduler.plugins.coscheduling.tracker import GangTracker
from scheduler.plugins.coscheduling.volcano_queue import VolcanoQueue
from scheduler.plugins.topology.demand import GangDemand

_ADVICE_AFTER = 60


class Coscheduling(Admit):
    """Makes one unit of a gang. Of upstream's points only `permit` matters, which turns it on."""

    points = ("queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
    args_type = CoschedulingArgs
    args: CoschedulingArgs
    idle_args = {"podGroupRejectPercentage": "a gang is never reserved in part"}
    reads = (*GROUP_KINDS, JOBS)
    node_local = False

    def __init__(self, args: CoschedulingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._groups = handle.cluster.groups
        self._tracker, self._timeouts = handle.observer(GangTracker), handle.observer(GangTimeouts)
        self._broken, self._restarts = handle.observer(BrokenGangs), handle.observer(GangRestarts)
        self._stages = handle.observer(LaterStages)
        handle.observer(EmptyGroups)
        if args.enqueue_volcano_pod_groups:
            handle.observer(VolcanoQueue)

    def admit(self, unit: Unit) -> Unit | Unschedulable | Defer:
        if not (key := unit.pods[0].group):
            return unit
        alone, gang = [self.handle.queued[unit.pods[0].uid]], self._groups.gang(key)
        if (group := self.cluster.objects(GROUPS).get(key)) is None:
            return self._waiting(alone, " does not exist", Reason.WAITING_FOR_GROUP)
        if problem := group.problem or self._contradiction(group, unit.pods[0]):
            return self._waiting(alone, f": {problem}", Reason.UNSUPPORTED)
        if gang is None:
            return unit
        if self.cluster.now() < gang.settled_at:
            return Defer(unit, gang.settled_at)
        if gang.placed and all(pod.uid in self.cluster.chosen for pod in gang.placed):
            # It must not join those that are about to go.
            return Defer(unit, self.cluster.now() + 1)
        if not gang.lacking:
            return unit
        if key in self._stages.gathering:
            return self._waiting(alone, f" has fewer than {group.min_member} members", lacks=group)
        wanted = gang.group.min_member
        if wanted > max(SMALL_UNIT, len(self._groups.members[key]) + gang.succeeded):
            return self._waiting(alone, f" has fewer than {wanted} members", lacks=group)
        siblings = [each for each in self._tracker.queued(key) if each.profile is unit.profile]
        if any(each.state in (State.WAITING, State.PREEMPTING) for each in siblings):
            return self._waiting(alone, " is starting with other members first")
        ready = [each for each in siblings if each.state in (State.ACTIVE, State.UNSCHEDULABLE)]
        resting = [each.retry_at for each in siblings if each.state is State.BACKOFF]
        if len(ready) + len(resting) < gang.lacking:
            there = gang.standing + len(ready) + len(resting)
            count = f"{there} of" if wanted <= SMALL_UNIT else "fewer than"
            return self._waiting(ready, f" has {count} {wanted} members", lacks=group)
        roles = (x.pod.role for x in siblings if x.state is not State.GATED)
        if gang.lacking_roles and (short := Counter(gang.lacking_roles) - Counter(roles)):
            role = min(short)
            count = f"{short[role]} of its {group.role_minimums[role]}"
            return self._waiting(ready, f" lacks {count} members of the task {role}")
        last, unit = self._tracker.last_trials.get(key), self._unit(gang, ready)
        times = [last.not_before] if last else []
        times += resting if len(ready) < gang.lacking or gang.lacking_roles else []
        until = max(times, default=-math.inf)
        return Defer(unit, until) if until > self.cluster.now() else unit

    def _contradiction(self, group: GroupSpec, pod: Pod) -> str:
        if not (group.priority_class_name or group.priority or not group.may_preempt):
            return ""
        roster = self._groups.roster(group.key) if group.min_member else None
        return contradiction(group, roster.kinds.values() if roster else [pod])

    def _unit(self, gang: Gang, members: list[QueuedPod]) -> Unit:
        key, pods = gang.group.key, [each.pod for each in members]
        # It waits for room as a broken gang does, and placeholders are its `minResources`.
        staged, counted = awaits_later_stage(gang, pods), any(pod.placeholder for pod in pods)
        saves = not staged and any(x.keeps_room(pods[0]) for x in (self._timeouts, self._restarts))
        if not gang.standing:
            # Whatever its status says, this is a new run.
            self._groups.put_progress(key, Progress())
        self._tracker.remind(key)
        return Unit(
            members[0].profile,
            tuple(map(self.handle.precedence.in_unit, pods)),
            gang.lacking,
            turned_back=any(each.turned_back_by for each in members),
            group=key,
            placed=gang.placed,
            standing=gang.standing,
            role_minimums=gang.lacking_roles,
            min_resources={} if gang.broken or staged or counted else gang.group.min_resources,
            timeout=self.args.timeout(gang.group),
            keeps_room=saves,
            awaits_nodes=gang.broken or staged,
            notes=(on_placeholders(gang.group),) if counted else self._broken.notes(key),
        )

    def _waiting(
        self,
        members: list[QueuedPod],
        why: str,
        reason: Reason = Reason.WAITING_FOR_MEMBERS,
        *,
        lacks: GroupSpec | None = None,
    ) -> Unschedulable:
        """If the group `lacks` members for long, they are told what may be the matter."""
        first, key = members[0].pod, members[0].pod.group
        notes, due = [self._timeouts.causes.get(key), *self._broken.notes(key)], math.inf
        if (
            lacks
            and not any(notes)
            and (due := first.created_at + _ADVICE_AFTER) <= self.cluster.now()
        ):
            notes, due = [*notes, on_missing_members(lacks, first)], math.inf
        diagnosis = Diagnosis(
            group_title(key) + why,
            self.cluster.node_count,
            reason,
            tuple(filter(None, notes)),
            retry_at=due,
        )

        def knows(each: QueuedPod) -> bool:
            last = each.rejection and each.rejection.diagnosis
            return each.state is not State.ACTIVE and last == diagnosis

        pods = tuple(each.pod for each in members if not knows(each)) or (members[0].pod,)
        return Unschedulable(Unit(members[0].profile, pods, group=key), diagnosis)

    def _demand(self, pod: Pod) -> GangDemand | None:
        """This can be a column, since a trial is a turn for all members."""
        last = self._tracker.last_trials.get(pod.group)
        return last.demand if last else None

    def _kind(self, pod: Pod) -> object:
        return (demand := self._demand(pod)) and demand.kind

    def _minimum(self, pod: Pod) -> int:
        return demand.unit.minimum if (demand := self._demand(pod)) else 0

    def unit_hint(
        self, events: Sequence[ClusterEvent], woken: Rows[Pod], first: Callable[[Ints], int]
    ) -> Rows[Pod]:
        """Room that comes free wakes a gang only if there may now be enough for all of it."""
        if not (self._tracker.last_trials and all(map(only_frees_room, events))):
            return woken
        strong = self.handle.precedence.outranking_any(woken)
        while woken.size and (demand := self._demand(woken.table[row := first(woken.numbers)])):
            own = woken.numbers == row
            met, room = demand.met(evicting=strong[own][0])
            if met:
                break
            # The others that need the same come later, so no fewer reservations bind them.
            alike, kinds = woken.values(self._demand).codes, woken.values(self._kind).codes
            larger = (kinds == kinds[own]) & (woken.ints(self._minimum) > room) & ~strong
            left = (alike != alike[own]) & ~larger
            woken, strong = woken.only(left), strong[left]
        return woken

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        match event:
            case NodeEvent(was, now) if now and (not was or was.allocatable != now.allocatable):
                return self._with_min_resources(pending)
            case PodEvent(old, new) if old and (not new or old.requests != new.requests):
                return self._with_min_resources(pending) | self._may_evict(old.group, pending)
            case PodEvent(old, new) if old and new and new.terminating > old.terminating:
                return self._may_evict(old.group, pending)
        change = event.of(GROUPS)
        return self._may_evict(change.latest.key, pending) if change else False

    def _with_min_resources(self, pending: Rows[Pod]) -> Mask:
        """Room on any node counts towards those."""
        return pending.flags(self._has_min_resources)

    def _has_min_resources(self, pod: Pod) -> bool:
        """This can be a column, since a change of its group wakes a pod."""
        group = self.cluster.objects(GROUPS).get(pod.group)
        return bool(group and group.min_resources)

    def _may_evict(self, key: str, pending: Rows[Pod]) -> Mask | bool:
        """A change to one member can make victims of the others, wherever they are."""
        if (gang := self._groups.gang(key)) is None:
            return key in self._groups.members
        return self.handle.precedence.may_evict_gang(gang, pending)
