"""Waits a little for cheaper victims, or for room that needs none.

A toleration hides the youngest pods, which have the least to lose. Without waiting, it would only
move the harm to the oldest.
"""

import math
from typing import NamedTuple

import numpy as np

from scheduler.cluster.journal import Journaled
from scheduler.framework.decision import Blocked, Blocker, Decision, Hold, Steps
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.plan import Plan
from scheduler.framework.points import Starts
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.unit import Unit
from scheduler.plugins.holds.stored import stored_promise
from scheduler.plugins.holds.turnover import Turnover
from scheduler.preemption.cost import cost_of, share_of
from scheduler.scheduling.victims import assign_evicting

# What a second's wait costs, in seconds of the waiting unit's own work.
_PRICE = 1.0
# The parts of the time left at which the cheapest victims are looked for.
_HORIZONS = 1, 0.5, 0.25


class _Terms(NamedTuple):
    """They are fixed when a pod begins to wait, so that losing its hold does not renew them."""

    deadline: float
    ends_per_hour: float


def _expected(work: float, wait: float, price: float, ends_per_hour: float) -> float:
    """What it costs to evict after a wait, unless another pod's end makes room first."""
    if not (rate := ends_per_hour / 3600):
        return work + price * wait
    still_needed = math.exp(-rate * wait)
    return work * still_needed + price * (1 - still_needed) / rate


class Waits(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._turnover = handle.observer(Turnover)
        self._terms = Journaled[str, _Terms](handle.cluster.journal)

    def restore(self, queued: QueuedPod) -> None:
        promise = stored_promise(queued.pod)
        if promise and promise.ends_per_hour:
            self._terms[queued.pod.uid] = _Terms(promise.start, promise.ends_per_hour)

    def decided(self, decision: Decision) -> None:
        if isinstance(decision, Hold) and decision.blocker.saves_work:
            terms = _Terms(decision.blocker.until, decision.blocker.ends_per_hour)
            for pod in decision.unit.pods:
                self._terms.setdefault(pod.uid, terms)

    def dequeued(self, uid: str) -> None:
        self._terms.pop(uid, None)

    def _deadline(self, unit: Unit, plan: Plan) -> float:
        """Once it has been promised a time, that is the latest."""
        profile, cluster, first = unit.profile, self.cluster, unit.pods[0]
        victims, rules = (
            cluster.pods.rows(x.uid for x in plan.running_victims),
            profile.victim_rules,
        )
        if not profile.preemption or any(rule.exempts(victims, first) for rule in rules):
            return -math.inf
        each = np.max([rule.tolerates_for(victims, first) for rule in rules], axis=0)
        longest = float(each.min()) if each.size else 0
        allowed = profile.preemption.max_wait_seconds if unit.max_wait is None else unit.max_wait
        latest = self.timers.now + min(longest, allowed)
        holds = filter(None, (cluster.reservations.get(pod.uid) for pod in unit.pods))
        promised = (hold.start for hold in holds if hold.timed)
        fixed = (y.deadline for pod in unit.pods if (y := self._terms.get(pod.uid)))
        return min([math.floor(latest), *promised, *fixed])

    def cheaper_later(self, unit: Unit, plan: Plan, start: float) -> Steps[Blocker | None]:
        """What to wait for instead of carrying a plan out at `start`, if that saves enough work."""
        profile, cluster = unit.profile, self.cluster
        if not (profile.least_work_lost and (deadline := self._deadline(unit, plan)) > start):
            return None
        terms = next(filter(None, (self._terms.get(pod.uid) for pod in unit.pods)), None)
        ends = terms.ends_per_hour if terms else self._turnover.per_hour(unit)
        cost, best = cost_of(profile, plan, start), None
        price = _PRICE * sum(share_of(cluster, pod) for pod in (*plan.assignments, *unit.placed))
        least, rank = cost.work, profile.precedence.rank(unit.pods[0])
        with cluster.journal.trial():
            # The victims of earlier holders are lost anyway.
            earlier = {x.victims for x in cluster.reservations.values() if x.rank < rank}
            cluster.chosen.update(dict.fromkeys(frozenset[str]().union(*earlier), 1))
            for option in (yield from _options(unit, start, deadline, hopeful=ends > 0)):
                later = cost_of(profile, option.plan, option.until)
                total = _expected(later.work, option.until - start, price, ends)
                if later._replace(work=0, victims=0) <= cost and total < least:
                    least, best = total, option._replace(saves_work=True, ends_per_hour=ends)
        return best


def _options(unit: Unit, start: float, deadline: float, *, hopeful: bool) -> Steps[list[Blocker]]:
    """Ends of tolerations and, if it is `hopeful` of other room, the deadline itself."""
    found: list[Blocker] = []
    for part in _HORIZONS if unit.weighs_alternatives else _HORIZONS[:1]:
        at = start + (deadline - start) * part
        if found and found[-1].until <= at:
            continue
        trial = yield from assign_evicting(unit, Starts.LATER, at)
        blocker, plan = trial.blocker, trial.plan
        waitable = not blocker or (blocker.cause is Blocked.PROTECTED and blocker.until <= at)
        if not (trial.complete and waitable and plan.running_victims):
            break
        if hopeful and not found:
            found.append(Blocker(plan.running_victims[0], deadline, Blocked.COSTLY, plan))
        if not (blocker and blocker.until > start):
            break
        found.append(blocker._replace(plan=plan))
    return found
