"""Keeps a pod out of room that is promised to an earlier one, unless it is evictable in time.

A pod that a hold binds has no higher priority than the holder, so whoever it could evict now, the
holder can evict at its time. Evictions therefore never change this filter's verdict.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.hold import Hold, Order
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows, Table
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.clashes import clashing, far_reaching, selected_by, spoiling
from scheduler.framework.hopes import Hopes
from scheduler.framework.outlook import Outlook, Outlooks
from scheduler.framework.plugin import HOLDS, Change, Check, HoldRule, Misfit, Remedy
from scheduler.framework.profile import Profile
from scheduler.objects.node import Node
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES

HELD = "node(s) were held for another pod"
_NOBODY = -1
# For so many holds a pod's effect on more than resources is tried out. The rest assume the worst.
_MOST_TRIED = 32


def order_of(cluster: Cluster, pod: Pod) -> Order:
    """The members of a gang that is yet to start share theirs."""
    gang = cluster.gang(pod.group) if pod.group else None
    roster = cluster.roster(pod.group) if gang and gang.lacking else None
    return roster.order if roster else Order.of(pod)


def _order(outlook: Outlook, part: int) -> float:
    return outlook.hold.order[part]  # type: ignore[return-value]


def _order_uid(outlook: Outlook) -> str:
    return outlook.hold.order.uid


def _until(outlook: Outlook) -> float:
    return outlook.hold.until


def _spare(outlook: Outlook, resource: str) -> int:
    return outlook.spare.get(resource, 2**62)


def _rank(outlook: Outlook) -> object:
    return outlook.hold.profile, outlook.hold.pod.priority


def _place(outlook: Outlook) -> int:
    return outlook.place


def _hold(outlook: Outlook) -> Hold:
    return outlook.hold


def _resources(outlook: Outlook) -> tuple[str, ...]:
    return tuple(outlook.spare)


def _holder_group(outlook: Outlook) -> str:
    return outlook.hold.pod.group


def _waits(outlook: Outlook) -> bool:
    return not outlook.hold.nominated


class Holds(HoldRule):
    @cached_property
    def _outlooks(self) -> Outlooks:
        return Outlooks(self.cluster)

    @cached_property
    def _hopes(self) -> Hopes:
        return Hopes(self.cluster, self._outlooks)

    def _row(self, outlook: Outlook) -> int:
        return self.cluster.row_of(outlook.hold.pod)

    def _holder_row(self, outlook: Outlook) -> int:
        return self.cluster.holders.row(outlook.hold.pod.uid)

    def _earlier(self, pod: Pod) -> Rows[Outlook]:
        every, order = self._outlooks.all(), order_of(self.cluster, pod)
        priority, created_at = every.floats(_order, 0), every.floats(_order, 1)
        equal = every.occupied() & (priority == order.priority)
        earlier = every.occupied() & (priority < order.priority)
        earlier |= equal & (created_at < order.created_at)
        tied = equal & (created_at == order.created_at)
        earlier[tied] = every.objects(_order_uid)[tied] < order.uid
        # Its own gang's order may have moved since, with a member's going.
        if pod.group:
            earlier &= ~every.values(_holder_group).among([pod.group])
        if pod.uid in self.cluster.holds:
            earlier[every.table.row(pod.uid)] = False
        return every.only(earlier)

    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        earlier = self._earlier(pod)
        # The others count as nominees.
        return self._holders(earlier.only(earlier.flags(_waits)))

    def _holders(self, outlooks: Rows[Outlook]) -> Rows[Pod]:
        return Rows(self.cluster.holders, outlooks.ints(self._holder_row))

    def _evictable_from(self, pod: Pod, start: float) -> Callable[[Hold], float]:
        """From when a holder could evict the pod, with its gang, were it to start then."""
        gang = self.cluster.gang(pod.group)
        # By their own manifests, since a gang's trial lowers the priorities of its members.
        roster = self.cluster.roster(pod.group) if gang else None
        table: Table[Pod] = Table()
        for each in roster.kinds if roster else [pod]:
            table.put(each.uid, each)
        # The server stamps a Binding in whole seconds, so this leaves it a second to arrive.
        since = np.full(len(table), min(np.ceil(start), gang.started_at if gang else math.inf))
        known: dict[object, float] = {}

        def evictable_from(hold: Hold) -> float:
            rank, holder = (hold.profile, hold.pod.priority), hold.pod
            if rank not in known:
                rules = hold.profile.eviction_rules
                times = [rule.evictable_from(table.all(), since, holder).max() for rule in rules]
                lower = start < math.inf and all(x.priority < holder.priority for x in table)
                known[rank] = max(times) if lower else math.inf
            return known[rank]

        return evictable_from

    def check(self, pod: Pod, starts_in: float) -> Check | None:
        if not (earlier := self._earlier(pod)).size:
            return None
        evictable_from = self._evictable_from(pod, self.cluster.now() + starts_in)
        # For each node, the row of a hold that objects.
        objector = np.full(len(self.cluster.nodes.items), _NOBODY)
        if starts_in < math.inf:
            crowded = self._crowded(pod, earlier, evictable_from)
            # Of several on one node the first is named, whichever rows they happen to have.
            crowded = crowded.only(crowded.ints(_place).argsort()[::-1])
            objector[crowded.ints(self._row)] = crowded.numbers
            for outlook, everywhere in self._crowded_by_gang(pod, earlier, evictable_from):
                rows = slice(None) if everywhere else self._row(outlook)
                objector[rows] = earlier.table.row(outlook.hold.pod.uid)
        related = earlier.only(clashing(self._holders(earlier), pod))
        for count, outlook in enumerate(sorted(related, key=lambda each: each.hold.order)):
            backfill, trying = (
                evictable_from(outlook.hold) <= outlook.hold.until,
                count < _MOST_TRIED,
            )
            where = spoiling(self.cluster, pod, outlook, backfill=backfill, trying=trying)
            objector[where] = earlier.table.row(outlook.hold.pod.uid)
        holds = earlier.table.all().objects(_hold).copy()

        def remedy(node: Node) -> Remedy:
            hold = holds[objector[self.cluster.nodes.row(node.name)]]
            change = f"the hold of pod {hold.pod.key} to end"
            return Remedy(messages.held(hold, None), change, hold=hold)

        def check(nodes: View) -> Iterator[Misfit]:
            yield Misfit(HELD, objector[nodes.index] != _NOBODY, unresolvable=True, remedy=remedy)

        return check

    def _crowded(
        self, pod: Pod, earlier: Rows[Outlook], evictable_from: Callable[[Hold], float]
    ) -> Rows[Outlook]:
        short = np.zeros(earlier.size, np.bool_)
        offered = {name for names in earlier.values(_resources).ids for name in names}
        for resource in offered.intersection(pod.requests.amounts):
            short |= earlier.ints(_spare, resource) < pod.requests.amounts[resource]
        if nominee := self.cluster.nominees.get(pod.uid):
            # These holders have counted it already.
            counted = earlier.floats(_order, 0) >= -nominee.priority
            short &= ~(counted & (earlier.ints(self._row) == self.cluster.row_of(nominee)))
        crowded = earlier.only(short)
        _, firsts, places = np.unique(crowded.values(_rank).codes, True, True)
        times = np.array([evictable_from(each.hold) for each in crowded.only(firsts)])
        return crowded.only(times[places] > crowded.floats(_until))

    def _crowded_by_gang(
        self, pod: Pod, earlier: Rows[Outlook], evictable_from: Callable[[Hold], float]
    ) -> Iterator[tuple[Outlook, bool]]:
        """Its placed siblings become as hard to evict as it is, wherever it goes itself."""
        gang = self.cluster.gang(pod.group)
        nodes = {each.node_name for each in gang.placed} if gang else ()
        binding = set(earlier.numbers.tolist()) if nodes else set()
        for load in filter(None, map(self.cluster.loads.get, nodes)):
            for uid, hold in load.holds.items():
                if earlier.table.row(uid) not in binding or evictable_from(hold) <= hold.until:
                    continue
                outlook, asked = self._outlooks.get(uid), Counter[str]()
                for each in load.pods.values():
                    if (
                        each.group == pod.group
                        and each.uid in outlook.evictable
                        and not each.terminating
                    ):
                        asked.update(each.requests.amounts)
                own, spare = Counter(pod.requests.amounts), outlook.spare.items()
                if asked and any(asked[name] + own[name] > left for name, left in spare):
                    yield outlook, any(asked[name] > left for name, left in spare)

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is not HOLDS and not self.cluster.holds:
            return False
        if kind is PRIORITY_CLASSES:
            return bool((old and old.policy) != (new and new.policy))
        if kind is PODS and old and new:
            # It may now be evictable in time, which leaves more to spare.
            sooner = new.terminating > old.terminating or new.scheduled_at < old.scheduled_at
            return bool(sooner and (load := self.cluster.loads.get(new.node_name)) and load.holds)
        if kind is not HOLDS or old is None:
            return False
        if change.node_name:
            return True
        gangs = parked.values(columns.group).where(
            lambda key: bool((x := self.cluster.gang(key)) and x.placed)
        )
        return gangs | parked.flags(far_reaching) | selected_by(old, parked)

    def hopeful(self, profile: Profile, node: Node, parked: Rows[Pod], among: Mask) -> Mask:
        return self._hopes.on(profile, node, parked, among)
