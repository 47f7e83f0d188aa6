"""Which unschedulable pods may gain from a node, so that an event there costs the rest no cycle.

It weighs resources only, and errs towards waking.
"""

import math

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.state import Load
from scheduler.cluster.table import Floats, Mask, Rows
from scheduler.framework.handle import Handle
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.backfill.args import backfills
from scheduler.plugins.holds.ends import SLACK, longest_run
from scheduler.plugins.holds.forecast import Forecasts, may_evict
from scheduler.plugins.holds.replans import Replans
from scheduler.preemption.candidates import VictimCandidates


def _in_group(pod: Pod) -> bool:
    return bool(pod.group)


def _node_name(pod: Pod) -> str:
    return pod.node_name


class HoldHints:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._cluster, self._precedence = handle, handle.cluster, handle.precedence
        self._forecasts, self._replans = handle.observer(Forecasts), handle.observer(Replans)

    def _promised(self, pod: Pod) -> float:
        """This can be a column, since a pod has a turn whenever its hold changes."""
        hold = self._cluster.reservations.get(pod.uid)
        if not (hold and hold.timed) or pod.uid in self._cluster.nominees:
            return math.inf
        # One that has chosen to wait could have evicted sooner all along. Only free room is news.
        return -math.inf if hold.spares_others else hold.start

    def _as_preemptor(self, pod: Pod) -> object:
        return self._precedence.key(pod), pod.priority

    def on(self, node: Node, pending: Rows[Pod], among: Mask) -> Mask:
        """A holder needs room before its time, and a pod that is kept out room beside the holds."""
        load = self._cluster.loads[self._cluster.loads.row(node.name)]
        pods = pending.only(among & pending.occupied())
        kept_out = np.zeros(pods.size, np.bool_)
        # One with a promise of its own may be exempt.
        unpromised = pods.floats(self._promised) == math.inf
        behind = [
            (hold, self._precedence.behind(hold.rank, pods) & (unpromised | (not hold.awaits_ends)))
            for hold in load.reservations.values()
        ]
        if behind:
            self._forecasts.all()
        for hold, bound in behind:
            if (unsure := bound & ~kept_out).any():
                kept_out[unsure] = self._kept_out(hold, pods.only(unsure))
        until, kinds = pods.floats(self._promised), pods.values(self._as_preemptor).codes
        if not load.nominees:
            # Those that can evict nobody all have the same room.
            kinds = kinds * self._precedence.outranking_any(pods)
        doubtful, hopeful = kept_out | (until < math.inf), among.copy()
        if self._replans.paused:
            # Holders are put off anyway, unless they can start.
            doubtful &= until == math.inf
        for kind in set(kinds[doubtful].tolist()):
            chosen = doubtful & (kinds == kind)
            alike = pods.only(chosen)
            for name, room in self._room(load, alike, until[chosen]).items():
                for hold, bound in behind:
                    room -= (bound & kept_out)[chosen] * float(columns.request(hold.pod, name))
                hopeful[alike.numbers] &= alike.ints(columns.request, name) <= room.clip(0)
        return hopeful

    def _kept_out(self, hold: Reservation, pods: Rows[Pod]) -> Mask:
        forecast, short = self._forecasts.get(hold.pod.uid), np.zeros(pods.size, np.bool_)
        for name, spare in forecast.spare.items():
            short |= pods.ints(columns.request, name) > spare
        if backfills(forecast.profile):
            short &= self._cluster.now() + pods.floats(longest_run) + SLACK > hold.start
        lower = short & self._precedence.below(hold.pod, pods)
        if not (lower.any() and may_evict(forecast.profile, hold.pod)):
            return short
        # A gang's toleration may have begun long ago.
        since = np.where(pods.flags(_in_group), -1e18, math.ceil(self._cluster.now()))[lower]
        rules = forecast.profile.victim_rules
        times = [rule.evictable_from(pods.only(lower), since, hold.pod) for rule in rules]
        short[lower] = np.max(times, axis=0) > hold.start
        return short

    def _room(self, load: Load, pods: Rows[Pod], before: Floats) -> dict[str, Floats]:
        """What each of these pods, which preempt alike, could have there before its time."""
        like = replace(next(iter(pods)), group="")
        lower = VictimCandidates.on(self._handle.profile, like, load)
        here = lower.pods.values(_node_name).among([load.name])
        order = np.argsort(lower.evictable_from[here])
        leaving = lower.pods.only(here).only(order)
        gone = np.searchsorted(lower.evictable_from[here][order], before)
        nominees = [x for x in load.nominees.values() if not self._precedence.over(like, x)]
        room = {}
        for name in load.allocatable.keys() & pods.keys(columns.asked):
            taken = load.requested.get(name, 0) + sum(columns.request(x, name) for x in nominees)
            freed = np.append(0, leaving.ints(columns.request, name).cumsum(dtype=np.float64))
            room[name] = freed[gone] + float(load.allocatable[name] - taken)
        return room
