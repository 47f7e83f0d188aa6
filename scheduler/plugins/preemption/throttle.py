"""Bounds the harm that a pod can do without starting: its evictions, and the room held for it.

A preemption is in vain if its pod has to look for other victims afterwards, as when the first are
stuck, another scheduler refills their room, or its Binding is refused.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Decision, Hold, Preempt, Rejection, Steps, Unschedulable
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.points import Args, PostFilter
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.unit import Unit
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import IN_VAIN, Pod
from scheduler.objects.selectors import integer
from scheduler.preemption.candidates import overdue_at

# After so many preemptions in vain it pauses, twice as long each time, and at last for good.
_TOLERATED = 2
_PAUSE = 300
_MOST = 4
_STUCK_NAMED = 3
_LOOK_AGAIN = 60


class _Record(NamedTuple):
    in_vain: int = 0
    paused_until: float = -math.inf
    # The UIDs of the victims of the preemptions that it has given up on, and of its latest.
    earlier: frozenset[str] = frozenset()
    victims: frozenset[str] = frozenset()
    # Since then: whether a victim has been evicted, whether a pod of ours that outranks it has
    # come to its node, and whether it has had the room or lost it to another scheduler.
    evicted: bool = False
    displaced: bool = False
    inexcusable: bool = False


def _stored_count(pod: Pod) -> int:
    text = (pod.scheduler_annotations or {}).get(IN_VAIN)
    return max(0, integer(text) or 0) if text else 0


class PreemptionHistory(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._records = Journaled[str, _Record](handle.cluster.journal)

    def changed(self, event: ClusterEvent) -> None:
        if not (self._records and isinstance(event, PodEvent | NominationEvent)):
            return
        pod, placed = event.latest, isinstance(event, PodEvent)
        ours, load = pod.uid in self.handle.queued, self.cluster.loads.get(pod.node_name)
        if placed and not event.old and (own := self._records.get(pod.uid)):
            self._records[pod.uid] = own._replace(inexcusable=True)
        for uid, nominee in load.nominees.items() if load else ():
            record = self._records.get(uid)
            if not record or uid == pod.uid or (pod.group and pod.group == nominee.group):
                continue
            if event.old:
                if (
                    pod.preempted
                    and pod.uid in record.victims
                    and (not event.new or pod.terminating)
                ):
                    self._records[uid] = record._replace(evicted=True)
            elif ours and not self.handle.precedence.over(nominee, pod):
                self._records[uid] = record._replace(displaced=True)
            elif placed and not ours:
                self._records[uid] = record._replace(inexcusable=True)

    def decided(self, decision: Decision) -> None:
        if isinstance(decision, Preempt) and decision.plan.running_victims:
            victims = frozenset(victim.uid for victim in decision.plan.victims)
            self._put(decision.unit, _Record(*self._record(decision.unit)[:3], victims))

    def dequeued(self, uid: str) -> None:
        self._records.pop(uid, None)

    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        record = self._records.get(queued.pod.uid)
        more = record and record.in_vain > _stored_count(queued.pod)
        return {IN_VAIN: str(record.in_vain)} if record and more else {}

    def _put(self, unit: Unit, record: _Record) -> None:
        self._records.update((pod.uid, record) for pod in unit.pods)

    def _record(self, unit: Unit) -> _Record:
        in_vain = max(map(_stored_count, unit.pods))
        if known := {x for pod in unit.pods if (x := self._records.get(pod.uid))}:
            counts, pauses, earlier, victims, *flags = zip(*known, strict=True)
            uids = (frozenset[str]().union(*each) for each in (earlier, victims))
            return _Record(max(in_vain, *counts), max(pauses), *uids, *map(any, flags))  # type: ignore[arg-type]
        # What an earlier leader did shows on the pods.
        nominees = (self.cluster.nominees.get(pod.uid) for pod in unit.pods)
        nodes = {pod.node_name for pod in nominees if pod}
        marked = [pod for x in nodes for pod in self.cluster.pods_on(x) if pod.preempted]
        # Whose the older victims were does not show, so any of this scheduler's may be its own.
        every = self.cluster.pods if in_vain else ()
        return _Record(
            in_vain,
            self._end_of_pause(in_vain),
            frozenset(pod.uid for pod in every if pod.preempted_by == unit.profile.name),
            frozenset(pod.uid for pod in marked),
            evicted=any(pod.terminating for pod in marked),
        )

    def _end_of_pause(self, in_vain: int) -> float:
        if in_vain < _TOLERATED:
            return -math.inf
        if in_vain >= _MOST:
            return math.inf
        return math.ceil(self.timers.now) + (_PAUSE << (in_vain - _TOLERATED))

    def given_up(self, rejection: Rejection) -> _Record | None:
        """If this decision gives up on the last preemption: the record, with that one counted."""
        record = self._record(rejection.unit)
        going_on = isinstance(rejection, Preempt) and record.victims.issuperset(
            pod.uid for pod in rejection.plan.running_victims
        )
        if going_on or not (record.victims or record.in_vain):
            return None
        in_vain, paused_until, victims = *record[:2], map(self.cluster.pods.get, record.victims)
        stuck = any(victim and overdue_at(victim) <= self.timers.now for victim in victims)
        # A pod that outranks it would have had to make that room itself.
        if record.evicted and (stuck or record.inexcusable or not record.displaced):
            in_vain, paused_until = in_vain + 1, self._end_of_pause(in_vain + 1)
        earlier = frozenset(x for x in record.earlier | record.victims if x in self.cluster.pods)
        self._put(rejection.unit, record := _Record(in_vain, paused_until, earlier))
        return record


class PreemptionThrottle(PostFilter):
    points = ("postFilter",)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._history = handle.observer(PreemptionHistory)

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        yield from ()
        record = self._history.given_up(rejection)
        evicts = isinstance(rejection, Preempt) and rejection.plan.running_victims
        if record and record.in_vain >= _TOLERATED and (evicts or isinstance(rejection, Hold)):
            rejection = self._paused(rejection, record)
        return self._unless_refused(rejection) if isinstance(rejection, Hold) else rejection

    def _paused(self, rejection: Rejection, record: _Record) -> Rejection:
        now, until = self.cluster.now(), record.paused_until
        stuck = [each for each in self.cluster.pods.rows(record.earlier) if overdue_at(each) <= now]
        if until == math.inf:
            span = "else. To try again, create it anew."
        elif stuck:
            span, until = "while victims are stuck.", now + _LOOK_AGAIN
        elif now < until:
            span = f"until {rfc3339(until)}."
        else:
            return rejection
        words = f"It has evicted pods {record.in_vain} times without starting, so it evicts nobody"
        diagnosis = replace(
            rejection.diagnosis,
            no_preemption=f"{words} {span}",
            stuck=tuple(sorted(stuck, key=lambda x: (x.deleted_at, x.key))[-_STUCK_NAMED:]),
            retry_at=until,
            nominees=(),
            blocker=None,
            promises=None,
        )
        return Unschedulable(rejection.unit, diagnosis)

    def _unless_refused(self, hold: Hold) -> Rejection:
        """A pod whose Binding has been refused for some time holds no room for as long again."""
        # A unit that is only tried may have pods that do not exist yet.
        queued = (self.handle.queued.get(pod.uid) for pod in hold.unit.pods)
        refusals = [each.refused for each in queued if each and each.refused]
        until = max((x.last + max(_LOOK_AGAIN, x.last - x.first) for x in refusals), default=0)
        if until <= self.cluster.now():
            return hold
        retry_at = min(hold.diagnosis.retry_at, until)
        return Unschedulable(hold.unit, replace(hold.diagnosis, retry_at=retry_at, promises=None))
