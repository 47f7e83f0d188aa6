"""Which parked pods may gain from a node, so that a change there costs no cycle for the rest.

It weighs resources only, and errs towards waking.
"""

import math

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.hold import Hold
from scheduler.cluster.state import Cluster, Load
from scheduler.cluster.table import Floats, Mask, Rows
from scheduler.framework.outlook import Outlooks, lower_on
from scheduler.framework.profile import Profile
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod


def _created_at(pod: Pod) -> float:
    return pod.created_at


def _uid(pod: Pod) -> str:
    return pod.uid


def _in_group(pod: Pod) -> bool:
    return bool(pod.group)


def _behind(hold: Hold, pods: Rows[Pod]) -> Mask:
    """Those that it surely binds: a gang's order is not that of each member."""
    priority, created_at = pods.ints(columns.priority), pods.floats(_created_at)
    later = created_at > hold.order.created_at
    tied = created_at == hold.order.created_at
    later[tied] = pods.objects(_uid)[tied] > hold.order.uid
    equal = (priority == hold.pod.priority) & ~pods.flags(_in_group)
    behind: Mask = (priority < hold.pod.priority) | (equal & later)
    return behind


class Hopes:
    def __init__(self, cluster: Cluster, outlooks: Outlooks) -> None:
        self._cluster, self._outlooks = cluster, outlooks

    def _promised(self, pod: Pod) -> float:
        """This can be a column, since a pod is parked anew whenever its hold changes."""
        hold = self._cluster.holds.get(pod.uid)
        return hold.until if hold and pod.uid not in self._cluster.nominees else math.inf

    def on(self, profile: Profile, node: Node, parked: Rows[Pod], among: Mask) -> Mask:
        """A holder needs room before its time, and a pod that is kept out room beside the holds."""
        load = self._cluster.loads[self._cluster.loads.row(node.name)]
        pods = parked.only(among & parked.occupied())
        kept_out = np.zeros(pods.size, np.bool_)
        behind = [(hold, _behind(hold, pods)) for hold in load.holds.values()]
        for hold, bound in behind:
            kept_out[bound] |= self._kept_out(hold, pods.only(bound))
        until, priorities = pods.floats(self._promised), pods.ints(columns.priority)
        doubtful, hopeful = kept_out | (until < math.inf), among.copy()
        for priority in np.unique(priorities[doubtful]):
            chosen = doubtful & (priorities == priority)
            alike = pods.only(chosen)
            for name, room in self._room(profile, load, alike, until[chosen]).items():
                for hold, bound in behind:
                    room -= (bound & kept_out)[chosen] * float(columns.request(hold.pod, name))
                hopeful[alike.numbers] &= alike.ints(columns.request, name) <= room.clip(0)
        return hopeful

    def _kept_out(self, hold: Hold, pods: Rows[Pod]) -> Mask:
        self._outlooks.all()
        short = np.zeros(pods.size, np.bool_)
        for name, spare in self._outlooks.get(hold.pod.uid).spare.items():
            short |= pods.ints(columns.request, name) > spare
        lower = short & (pods.ints(columns.priority) < hold.pod.priority)
        # A gang's toleration may have begun long ago.
        since = np.where(pods.flags(_in_group), -1e18, math.ceil(self._cluster.now()))[lower]
        rules = hold.profile.eviction_rules
        times = [rule.evictable_from(pods.only(lower), since, hold.pod) for rule in rules]
        short[lower] = np.max(times, axis=0) > hold.until
        return short

    def _room(
        self, profile: Profile, load: Load, pods: Rows[Pod], before: Floats
    ) -> dict[str, Floats]:
        """What each of these pods, which share a priority, could have there before its time."""
        like = replace(next(iter(pods)), group="")
        lower = lower_on(profile, like, load)
        here = lower.pods.values(_node_name).among([load.name])
        order = np.argsort(lower.evictable_from[here])
        leaving = lower.pods.only(here).only(order)
        gone = np.searchsorted(lower.evictable_from[here][order], before)
        nominees = [each for each in load.nominees.values() if each.priority >= like.priority]
        room = {}
        for name in load.allocatable.keys() & pods.keys(columns.asked):
            taken = load.requested.get(name, 0) + sum(columns.request(x, name) for x in nominees)
            freed = np.append(0, leaving.ints(columns.request, name).cumsum(dtype=np.float64))
            room[name] = freed[gone] + float(load.allocatable[name] - taken)
        return room


def _node_name(pod: Pod) -> str:
    return pod.node_name
