"""Follows the other schedulers: their pending pods, their nominations, and whether they move."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent
from scheduler.framework.handle import Handle, Observer
from scheduler.objects.pod import Pod, PodClaim
from scheduler.plugins.give_way.foreign_pods import ForeignPod, ForeignPods
from scheduler.preemption.candidates import overdue_at

# In a burst, more pods come and are placed before a Binding of ours lands. So each that has just
# been bound predicts another.
_BURST_PODS, _BURST_SECONDS = 8, 0.25
# Another scheduler's nomination counts this long, and then while it has victims to wait for.
_NOMINATION = 60.0


@dataclass(slots=True)
class _Wait:
    """For one scheduler's pods up to a serial number."""

    serial: int
    patience: float
    deadline: float
    last_asked: float
    moved: bool = False


class OtherSchedulers(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self.pods, self._cache = ForeignPods(handle.cluster), handle.cache
        self._serials = count()
        self._waits: dict[str, _Wait] = {}
        self._arrivals = deque([-math.inf] * _BURST_PODS, _BURST_PODS)
        # Until when each predicted pod is expected, and its UID.
        self._predicted: deque[tuple[float, str]] = deque()

    def changed(self, event: ClusterEvent) -> None:
        self.pods.changed(event)

    def pod_uids(self) -> Iterable[str]:
        return self.pods.table.keys()

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        old = self.pods.table.get(uid)
        if old and pod and pod.node_name and not pod.finished:
            self._bound(old)
        if pod and (pod.spec.scheduler_name in self.handle.profiles or not _may_be_placed(pod)):
            pod = None
        if not (old or pod):
            return
        if old and pod and old.pod.scheduled_condition != pod.scheduled_condition:
            self._moved(old)
        self._follow_nomination(old.pod if old else None, pod)
        if pod and not old:
            self._arrivals.append(self.timers.now)
        if old and pod and _asked(old.pod) == _asked(pod):
            self.pods.table.put(uid, old._replace(pod=pod))
        elif pod:
            self.pods.table.put(uid, ForeignPod(pod, next(self._serials)))
            self._cache.outdate_decisions()
        else:
            self.pods.table.put(uid, None)

    def _follow_nomination(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.nominated_node_name != (old.nominated_node_name if old else ""):
            self._cache.nominate(new, new.nominated_node_name)
            self.timers.after(_NOMINATION, self._review_nomination, new.uid)
        elif old and old.uid in self.cluster.nominees:
            self._cache.nominate(new or old, new.nominated_node_name if new else "")

    def _review_nomination(self, uid: str) -> None:
        if uid in self.pods.table and (nominee := self.cluster.nominees.get(uid)):
            victims = (x for x in self.cluster.pods_on(nominee.node_name) if x.terminating)
            if (end := max(map(overdue_at, victims), default=0)) > self.timers.now:
                self.timers.at(end, self._review_nomination, uid)
            else:
                self._cache.nominate(nominee, "")

    def _bound(self, foreign: ForeignPod) -> None:
        self._moved(foreign)
        self.drop_old_predictions()
        if (now := self.timers.now) < self._arrivals[0] + _BURST_SECONDS:
            pod = _next_of_its_kind(foreign.pod)
            self.pods.table.put(pod.uid, foreign._replace(pod=pod))
            self._predicted.append((now + _BURST_SECONDS, pod.uid))

    def drop_old_predictions(self) -> None:
        while self._predicted and self._predicted[0][0] <= self.timers.now:
            self.pods.table.put(self._predicted.popleft()[1], None)

    def _moved(self, foreign: ForeignPod) -> None:
        self.pods.stalled -= {foreign.scheduler}
        if wait := self._waits.get(foreign.scheduler):
            wait.moved = True
            # Later pods do not count, or a busy scheduler could keep us waiting for a stuck one.
            if foreign.serial < wait.serial:
                wait.deadline = self.timers.now + wait.patience

    def worth_waiting(self, threats: list[ForeignPod], own_name: str, seconds: float) -> bool:
        """If not, some of them are no longer reckoned with."""
        now, worth = self.timers.now, True
        for name in dict.fromkeys(each.scheduler for each in threats):
            wait = self._waits.get(name)
            if wait is None or now > wait.last_asked + wait.patience:
                # Of two that wait for each other, the one with the earlier name goes first.
                patience = seconds / (2 if own_name < name else 1)
                wait = self._waits[name] = _Wait(next(self._serials), patience, now + patience, now)
            wait.last_asked = now
            if now < wait.deadline:
                continue
            worth = False
            del self._waits[name]
            # Pods that came later have not had their time, and get a wait of their own.
            overdue = [x for x in threats if x.scheduler == name and x.serial < wait.serial]
            if wait.moved:
                for each in overdue:
                    self.pods.table.put(each.pod.uid, each._replace(written_off=True))
            elif overdue:
                self.pods.stalled |= {name}
        return worth


def _may_be_placed(pod: Pod) -> bool:
    return not (pod.node_name or pod.terminating or pod.finished or pod.spec.scheduling_gates)


def _next_of_its_kind(pod: Pod) -> Pod:
    """It will have claims of its own, which have not been made yet."""
    return replace(
        pod,
        uid=f"after {pod.uid}",
        volumes=tuple(each for each in pod.volumes if not each.template),
        resource_claims=tuple(PodClaim("") for _ in pod.resource_claims),
        scheduled_condition=None,
    )


def _asked(pod: Pod) -> object:
    return pod.spec, pod.requests, pod.labels, pod.resource_claims
