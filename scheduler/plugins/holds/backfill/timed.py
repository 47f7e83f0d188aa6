"""The soonest start that deadlines and tolerations make certain."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Floats, Ints, Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Blocked, Blocker, Steps
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.backfill.room import FutureRoom, attempts, outside
from scheduler.plugins.holds.ends import (
    SLACK,
    USUAL_START,
    ends_of,
    gone_by,
    longest_run,
    released_at,
)


class TimedSearch:
    """`evictable_from` is by the rows of the cluster's pods. `others` are the holds that bind."""

    def __init__(self, unit: Unit, evictable_from: Floats, others: Sequence[Reservation]) -> None:
        # It would be let in there at once, ahead of a holder that may need the room any time.
        room = FutureRoom(unit, avoiding=[hold.pod for hold in others if not hold.timed])
        self._unit, self._room, self._cluster = unit, room, unit.profile.cluster
        self._now, every = self._cluster.now(), self._cluster.pods.all()
        ends = ends_of(every, self._now)
        leaving = outside(unit, every) & (np.minimum(ends, evictable_from) < math.inf)
        self._pods, self._ends = every.only(leaving), ends[leaving]
        self._evictable_from = evictable_from[leaving].clip(self._now)
        self._frees = np.minimum(self._ends + SLACK, self._evictable_from)
        self._others, self._firm = others, any(hold.firm for hold in room.holds)
        self._releases = np.array([released_at(hold) for hold in others])
        # Each hold is in the way of a start after this, until it is released.
        lasts = gone_by(0, max(map(longest_run, unit.pods)))
        self._meets = np.array([hold.start - lasts for hold in others])

    def soonest(self) -> Steps[Blocker | None]:
        """No later than it has been promised, if that still holds."""
        promised, kept = max((x.start for x in self._room.holds), default=-math.inf), None
        if promised > self._now:
            kept = yield from self._tried(promised, self._room.held_rows(), pinned=True)
        if self._firm and not kept:
            # A delay does not cost it its place. Those that were to follow it slip as well.
            rank = self._room.holds[0].rank
            later = np.array([hold.rank > rank for hold in self._others], np.bool_)
            self._meets = np.where(later, [hold.start for hold in self._others], self._meets)
        times = np.unique(np.append(self._frees, self._releases))
        times = times[times < (promised if kept else math.inf)].clip(self._now).tolist()
        for place, wide in attempts(self._lowest(times), len(times)):
            gone = self._pods.only(self._frees <= times[place])
            costs = np.bincount(
                gone.ints(self._cluster.row_of), None, len(self._cluster.nodes.items)
            )
            view = self._view(times[place], times[place])
            rows = self._room.nodes(view, costs.astype(np.float64), wide=wide)
            if rows.size and (found := (yield from self._tried(times[place], rows, pinned=False))):
                return found
        return kept

    def _lowest(self, times: list[float]) -> int:
        """A later start meets more holds, which may put it off again."""
        place, met = 0, -1
        while place < len(times):
            reach = times[place]
            if met == (met := int((self._meets < reach).sum())):
                break
            place += self._room.lowest(times[place:], partial(self._view, reach=reach))
        return place

    def _view(self, time: float, reach: float) -> View:
        """Beside the holds that a run from `reach` on would meet, unless they are over."""
        there = (self._meets < reach) & (self._releases > time)
        uids = (self._others[place].pod.uid for place in there.nonzero()[0].tolist())
        nodes = View(self._cluster).without(self._pods.only(self._frees <= time))
        return nodes.adding(self._cluster.reserved.rows(uids)) if there.any() else nodes

    def _tried(self, time: float, rows: Ints, *, pinned: bool) -> Steps[Blocker | None]:
        here, first = self._room.on(rows, self._pods), self._unit.pods[0]
        # A promise that has been made may use up its slack.
        ended = here & (self._ends + SLACK * (not pinned) <= time)
        evicts = (here & ~ended & (self._evictable_from <= time)).any()
        tied, firm = self._unit.profile.precedence.tied, self._firm
        released = [
            hold.pod
            for hold, meets in zip(self._others, self._meets, strict=True)
            if not meets < time < released_at(hold)
            # Its equals that come later, or have no time, have planned around its promise.
            or (pinned and firm and tied(first, hold.pod) and not -math.inf < hold.start <= time)
        ]
        starts = self._now + (USUAL_START + SLACK) * (not pinned)
        own = {pod.uid for pod in self._unit.pods}
        nominees = (pod for pod in self._cluster.nominees if pod.uid not in own)
        released += [pod for pod in nominees if starts + longest_run(pod) <= time]
        pods: Rows[Pod] = self._pods.only(ended)
        uids = [pod.uid for pod in released]
        plan = yield from self._room.plan(pods, uids, time if evicts else None, pinned=pinned)
        if not plan or time <= self._now:
            return None
        nodes = set(plan.nodes.values())
        awaited = [pod for pod in (*pods, *released) if pod.node_name in nodes]
        # A network device comes free on another node.
        awaited = awaited or [pod for pod in pods if pod.resource_claims and not plan.victims]
        cause = Blocked.RUNNING if awaited or firm else Blocked.PROTECTED
        return Blocker(next(iter(awaited), plan.assignments[0]), time, cause, plan)
