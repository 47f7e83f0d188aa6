"""Evicts a broken gang whose replacements have waited too long, so that it is started afresh.

That destroys work, so it is done only if the gang or another job could then start.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.groups import Gang
from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Decision
from scheduler.framework.handle import Discretionary, Handle, Observer
from scheduler.framework.queued_pod import QueuedPod, State
from scheduler.framework.reports import Notice
from scheduler.objects.groups.keys import group_title
from scheduler.objects.job import JOBS, job_of
from scheduler.objects.pod import Pod
from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.broken import BrokenGangs
from scheduler.plugins.coscheduling.later_members import awaits_later_stage
from scheduler.plugins.coscheduling.restart_gain import RestartGain, replacements_of
from scheduler.plugins.coscheduling.timeouts import give_up_saved_room, under_way
from scheduler.preemption.budgets import over_budget
from scheduler.preemption.candidates import unchoose
from scheduler.preemption.cost import work_lost

# A round follows a change, but the last round by so many seconds, or by one for each gang in it.
_BETWEEN_ROUNDS = 10.0
_MOST_TOGETHER = 16
# The last item of a round, which is no group's key.
_TOGETHER = "together"


class GangRestarts(Observer):
    """In each round it asks of every overdue gang, the cheapest first, whether it should go."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        journal, self._broken = handle.cluster.journal, handle.observer(BrokenGangs)
        # Of the gangs whose replacements wait.
        self._deadlines = Journaled[str, float](journal)
        self._overdue = Journaled[str, None](journal)
        # What is left of this round, with the next item last.
        self._round = Journaled[str, None](journal)
        self._next_round, self._paused = -math.inf, False

    def keeps_room(self, pod: Pod) -> bool:
        return pod.group in self._broken.breakages and pod.group not in self._overdue

    def __contains__(self, key: str) -> bool:
        return key in self._deadlines

    def review(
        self, gang: Gang, replacements: Sequence[QueuedPod], since: float, args: CoschedulingArgs
    ) -> float:
        """Returns when to look again."""
        if (key := gang.group.key) in self._overdue or not replacements:
            return math.inf
        since = max(since, min(each.pod.created_at for each in replacements))
        deadline = self._deadlines[key] = since + args.broken_gang_timeout_seconds
        if self.timers.now < deadline:
            return deadline
        self._overdue[key] = None
        if not any(map(under_way, replacements)):
            give_up_saved_room(self.handle, replacements)
        self._begin_round()
        return math.inf

    def forget(self, key: str) -> None:
        for known in (self._deadlines, self._overdue, self._round):
            known.pop(key, None)
        if not self._overdue:
            self.timers.cancel(self._begin_round)
            self.timers.cancel(self._look_again)

    def stopped_leading(self) -> None:
        for key in list(self._deadlines):
            self.forget(key)

    def changed(self, event: ClusterEvent) -> None:
        self._look_again()

    def decided(self, decision: Decision) -> None:
        self._look_again()

    def dequeued(self, uid: str) -> None:
        self._look_again()

    def _look_again(self) -> None:
        self._paused = False
        if self._overdue and self._next_round <= self.timers.now:
            self._begin_round()
        elif self._overdue:
            self.timers.at(self._next_round, self._begin_round)

    def _begin_round(self) -> None:
        self.cluster.journal.record(setattr, self, "_next_round", self._next_round)
        self._next_round = self.timers.now + max(_BETWEEN_ROUNDS, len(self._overdue))
        self._round.clear()
        if not self.handle.dry_run:
            dearest_first = sorted(self._overdue, key=self._price, reverse=True)
            self._round.update(dict.fromkeys([_TOGETHER, *dearest_first]))

    @property
    def busy(self) -> bool:
        return bool(self._round) and not self._paused

    def step(self) -> None:
        item = self._round.popitem()[0]
        keys = sorted(self._overdue, key=self._price) if item == _TOGETHER else [item]
        if any(x.state is State.ACTIVE for key in keys for x in replacements_of(self.handle, key)):
            # Its turn comes first, and may mend it.
            self._round[item], self._paused = None, True
            return
        keys = list(filter(self._may_go, keys))[:_MOST_TOGETHER]
        if len(keys) < (2 if item == _TOGETHER else 1) or not self._gain(keys):
            return
        for key in keys[::-1]:
            if (fewer := [each for each in keys if each != key]) and self._gain(fewer):
                keys = fewer
        gain = self._gain(keys) if len(keys) == 1 else "another job start"
        for gang in filter(None, map(self.cluster.groups.gang, keys)):
            who = f"The later members of {group_title(gang.group.key)}"
            if gang.broken:
                who = f"{self._broken.notes(gang.group.key)[0]} Its replacements"
            cause = f"{who} have waited too long, so the rest of it is evicted, which lets {gain}."
            notice = Notice(gang.group.reference, "BrokenGangEvicted", cause)
            terms = Discretionary(partial(self._still_gains, keys), notice)
            self.handle.evict(gang.placed, cause, terms)
        # In case it is refused.
        self._look_again()

    def _price(self, key: str) -> tuple[bool, float, float]:
        """Of gangs that are in each other's way, the one that matters least gives way."""
        cluster, gang = self.cluster, self.cluster.groups.gang(key)
        if not (gang and gang.highest):
            return False, -math.inf, 0
        pods = cluster.pods.rows(pod.uid for pod in gang.placed)
        return (
            bool(over_budget(cluster, pods, np.zeros(pods.size, np.int64), strict=False).any()),
            self.handle.precedence.queue_priority(gang.highest),
            float(work_lost(self.handle.profile, pods, self.timers.now).sum()),
        )

    def _may_go(self, key: str) -> bool:
        """Only if nothing is mending it, and its pods would be made again."""
        cluster, waiting = self.cluster, replacements_of(self.handle, key)
        gang, profiles = cluster.groups.gang(key), self.handle.profiles
        if not (gang and waiting) or any(map(under_way, waiting)):
            return False
        if not (gang.broken or awaits_later_stage(gang, [each.pod for each in waiting])):
            return False
        if refused := [x for pod in gang.placed if (x := cluster.passed_over.get(pod.uid))]:
            self._look_by(max(refused) + 1)
            return False
        for pod in gang.placed:
            if (
                not pod.controller
                or pod.spec.scheduler_name not in profiles
                or pod.uid in cluster.chosen
            ):
                return False
        jobs = Counter(job_of(pod, cluster.objects(JOBS)) for pod in gang.placed)
        return all(job.survives(count) for job, count in jobs.items() if job)

    def _look_by(self, time: float) -> None:
        self.timers.no_later_than(time, self._look_again)

    def _gain(self, keys: Sequence[str]) -> str:
        gangs = [x for key in keys if (x := self.cluster.groups.gang(key)) and x.placed]
        if not gangs:
            return ""
        dearest, early = max(map(self._price, keys)), self._deadlines.keys() - self._overdue.keys()
        # These are to give way themselves, once it is their time.
        cheaper = {key for key in early if self._price(key) < dearest}
        gain = RestartGain(self.handle, gangs, cheaper)
        words = gain.words()
        self._look_by(gain.changes_at)
        return words

    def _still_gains(self, keys: Sequence[str]) -> bool:
        gangs = filter(None, map(self.cluster.groups.gang, keys))
        with self.cluster.journal.trial():
            unchoose(self.cluster, [pod for gang in gangs for pod in gang.placed])
            return bool(self._gain(keys))
