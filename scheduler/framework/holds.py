"""Keeps a pod out of room that is promised to an earlier one, unless it is evictable in time.

A pod that a hold binds has no higher priority than the holder, so whoever it could evict now, the
holder can evict at its time. Evictions therefore never change this filter's verdict.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.hold import Hold, Order
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows, Table
from scheduler.cluster.view import View
from scheduler.framework import messages
from scheduler.framework.filtering import Filtering
from scheduler.framework.outlook import Outlook, Outlooks
from scheduler.framework.plugin import (
    HOLDS,
    Change,
    Check,
    HoldRule,
    Misfit,
    Remedy,
    UnschedulableError,
)
from scheduler.objects.node import Node
from scheduler.objects.placement import PodAffinityTerm, TopologySpreadConstraint
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests
from scheduler.objects.selectors import selects

HELD = "node(s) were held for another pod"
_NOBODY = -1
# For so many holds a pod's effect on more than resources is tried out. The rest assume the worst.
_MOST_TRIED = 32


def order_of(cluster: Cluster, pod: Pod) -> Order:
    """A gang that is yet to start goes by its lowest priority, and by its oldest member."""
    gang = cluster.gang(pod.group) if pod.group else None
    if not (gang and gang.lacking):
        return Order.of(pod)
    members = [pod, *(x for x in cluster.members[pod.group].values() if not x.finished)]
    oldest = min((each.created_at, each.uid) for each in members)
    return Order(-min(each.priority for each in members), *oldest)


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


def _constraints(outlook: Outlook) -> tuple[Spec, bool]:
    return outlook.hold.pod.spec, bool(outlook.hold.pod.volumes)


def _created_at(pod: Pod) -> float:
    return pod.created_at


def _group(pod: Pod) -> str:
    return pod.group


def _far_reaching(pod: Pod) -> bool:
    return bool(pod.spec.affinity.pod_anti_affinity.required or pod.spec.spread)


def _keys_against(spec: Spec, other: Pod) -> list[str]:
    """The topology keys within which such a pod may be in the way of one with this spec."""
    terms: tuple[PodAffinityTerm | TopologySpreadConstraint, ...] = (
        *spec.affinity.pod_anti_affinity.required,
        *(each for each in spec.spread if each.when_unsatisfiable == "DoNotSchedule"),
    )
    return [
        term.topology_key
        for term in terms
        if term.label_selector and selects(term.label_selector.requirements, other.labels)
    ]


class Holds(HoldRule):
    @cached_property
    def _outlooks(self) -> Outlooks:
        return Outlooks(self.cluster)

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
        for uid in self.cluster.members.get(pod.group, [pod.uid]):
            if uid in self.cluster.holds:
                earlier[every.table.row(uid)] = False
        return every.only(earlier)

    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        return Rows(self.cluster.holders, self._earlier(pod).ints(self._holder_row))

    def _evictable_from(self, pod: Pod, start: float) -> Callable[[Hold], float]:
        """From when a holder could evict the pod, with its gang, were it to start then."""
        gang = self.cluster.gang(pod.group)
        members = self.cluster.members[pod.group].values() if gang else ()
        # By one's own manifest, since a gang's trial lowers the priorities of its members.
        together = {x.spec: x for x in members if not (x.finished or x.terminating)} or {
            pod.spec: pod
        }
        table: Table[Pod] = Table()
        for each in together.values():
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
            objector[crowded.ints(self._row)] = crowded.numbers
            for outlook, everywhere in self._crowded_by_gang(pod, earlier, evictable_from):
                where = slice(None) if everywhere else self._row(outlook)
                objector[where] = earlier.table.row(outlook.hold.pod.uid)
        for count, outlook in enumerate(self._related(pod, earlier)):
            backfill = evictable_from(outlook.hold) <= outlook.hold.until
            objector[self._spoiling(pod, outlook, backfill, count < _MOST_TRIED)] = (
                earlier.table.row(outlook.hold.pod.uid)
            )
        holds = earlier.table.all().objects(_hold).copy()

        def remedy(node: Node) -> Remedy:
            hold = holds[objector[self.cluster.nodes.row(node.name)]]
            return Remedy(messages.held(hold), f"the hold of pod {hold.pod.key} to end")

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

    def _related(self, pod: Pod, earlier: Rows[Outlook]) -> list[Outlook]:
        """The holds with which it may clash over ports, volumes, anti-affinity or spread."""

        def concerned(constraints: tuple[Spec, bool]) -> bool:
            spec, mounts = constraints
            both = (spec.host_ports and pod.spec.host_ports) or (mounts and pod.volumes)
            return bool(both or _keys_against(spec, pod))

        related = earlier.values(_constraints).where(concerned)
        holders = Rows(self.cluster.holders, earlier.ints(self._holder_row))
        for term in pod.spec.affinity.pod_anti_affinity.required:
            if term.label_selector:
                related |= columns.selected(holders, term.label_selector.requirements)
        return sorted(earlier.only(related), key=lambda each: each.hold.order)

    def _spoiling(self, pod: Pod, outlook: Outlook, backfill: bool, trying: bool) -> Mask:
        """The nodes from which it would keep the holder off its own. One speaks for a domain."""
        cluster, holder = self.cluster, outlook.hold.pod
        spoiling, home = np.zeros(len(cluster.nodes.items), np.bool_), self._row(outlook)
        weightless = replace(pod, requests=Requests({}, {}, {}), bookings=())

        def holder_fits(row: int | None) -> bool:
            if not trying:
                return row is None
            with cluster.journal.trial():
                for uid in outlook.evictable:
                    cluster.put_pod(uid, None)
                if row is not None:
                    cluster.put_pod(pod.uid, replace(weightless, node_name=cluster.nodes[row].name))
                try:
                    filtering = Filtering(outlook.hold.profile, holder, again=True, starts_in=None)
                except UnschedulableError:
                    return False
                return bool(filtering.feasible(View.of(cluster, holder.node_name))[0])

        # A gang's member may fit only beside the others, and then this tells nothing.
        if not holder_fits(None):
            return spoiling
        for key in {*_keys_against(holder.spec, pod), *_keys_against(pod.spec, holder)}:
            if (value := cluster.nodes[home].labels.get(key)) is not None:
                domain = cluster.nodes.all().values(columns.label, key).among([value])
                domain[home] = False
                if domain.any() and not holder_fits(int(domain.argmax())):
                    spoiling |= domain
        spoiling[home] = not (backfill or holder_fits(home))
        return spoiling

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, _ = change
        if kind is not HOLDS or old is None:
            return False
        if change.node_name or _far_reaching(old):
            return True
        gangs = parked.values(_group).where(
            lambda key: bool((x := self.cluster.gang(key)) and x.placed)
        )
        return gangs | parked.flags(_far_reaching)

    def could_use(self, node: Node, parked: Rows[Pod]) -> Mask | bool:
        """Equals wait in line, so room that the first have taken or hold wakes none of the rest."""
        load = self.cluster.loads[self.cluster.loads.row(node.name)]
        if not load.holds:
            return True
        usable, priorities = parked.occupied().copy(), parked.ints(columns.priority)
        holds = sorted(load.holds.values(), key=lambda each: each.order)
        for count, hold in enumerate(holds, 1):
            priority = hold.pod.priority
            staying = [x for x in load.pods.values() if x.priority >= priority]
            staying += (each.pod for each in holds[:count])
            behind = (priorities == priority) & parked.values(_group).among([""])
            behind &= parked.floats(_created_at) > hold.order.created_at
            for resource in hold.pod.requests.amounts.keys() & node.allocatable.keys():
                left = node.allocatable[resource] - sum(
                    columns.request(x, resource) for x in staying
                )
                usable &= ~(behind & (parked.ints(columns.request, resource) > max(0, left)))
        return usable


def _hold(outlook: Outlook) -> Hold:
    return outlook.hold


def _resources(outlook: Outlook) -> tuple[str, ...]:
    return tuple(outlook.spare)
