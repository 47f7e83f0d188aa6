"""Keeps a pod out of room that is promised to another, unless it will be gone in time.

A pod that a hold binds does not outrank the holder, so whoever it could evict now, the
holder can evict at its time. Evictions therefore never change this filter's verdict.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Ints, Mask, Rows, Table
from scheduler.cluster.view import View
from scheduler.framework.handle import Handle
from scheduler.framework.points import FilterFailure, NodeFilter, Remedy, Starts
from scheduler.framework.profile import Profile
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, Stage
from scheduler.plugins.dynamic_resources.plugin import dynamic_resources
from scheduler.plugins.dynamic_resources.pod_claims import may_have_devices
from scheduler.plugins.holds.backfill.args import backfills
from scheduler.plugins.holds.conflicts import blocking_nodes, conflicting
from scheduler.plugins.holds.devices import short_of_devices, short_of_network_devices
from scheduler.plugins.holds.ends import SLACK, USUAL_START, longest_run
from scheduler.plugins.holds.forecast import Forecast, Forecasts, may_evict
from scheduler.plugins.holds.promises import Promises
from scheduler.scheduling import messages

# In seconds. A preemptor that is to be backfill must still be so when its victims have gone.
_STARTS_IN = {Starts.NOW: 0, Starts.AFTER_VICTIMS: USUAL_START}
HELD = "node(s) were held for another pod"
_NOBODY = -1
# For so many holds a pod's effect on more than resources is tried out. The rest assume the worst.
_MOST_TRIED = 32


class _GoneFrom(Protocol):
    def __call__(self, forecast: Forecast, ending: bool = True) -> float: ...


def _rank_part(forecast: Forecast, part: int) -> float:
    return forecast.hold.rank[part]  # type: ignore[return-value]


def _rank_uid(forecast: Forecast) -> str:
    return forecast.hold.rank.uid


def _until(forecast: Forecast) -> float:
    return forecast.hold.start


def _spare(forecast: Forecast, resource: str) -> int:
    return forecast.spare.get(resource, 2**62)


def _cheaply_spare(forecast: Forecast, resource: str) -> int:
    return forecast.cheaply_spare.get(resource, 2**62)


def _preemptor(forecast: Forecast) -> object:
    """Holders that share this may evict the same pods at the same times."""
    profile, holder = forecast.profile, forecast.hold.pod
    return profile, profile.precedence.key(holder), holder.priority, holder.spec.may_preempt


def _firm(forecast: Forecast) -> bool:
    return forecast.hold.firm


def _spares_others(forecast: Forecast) -> bool:
    return forecast.hold.spares_others


def _overbooked(forecast: Forecast) -> bool:
    return forecast.overbooked


def _position(forecast: Forecast) -> int:
    return forecast.position


def _hold(forecast: Forecast) -> Reservation:
    return forecast.hold


def _resources(forecast: Forecast) -> tuple[str, ...]:
    return tuple(forecast.spare)


def _holder_group(forecast: Forecast) -> str:
    return forecast.hold.pod.group


def _waits(forecast: Forecast) -> bool:
    return not forecast.hold.nominated


class HoldFilter:
    def __init__(self, handle: Handle) -> None:
        self._handle, self.cluster, self._precedence = handle, handle.cluster, handle.precedence
        self._forecasts = handle.observer(Forecasts)
        self._promises = handle.observer(Promises)

    def _row(self, forecast: Forecast) -> int:
        return self.cluster.row_of(forecast.hold.pod)

    def _holder_row(self, forecast: Forecast) -> int:
        return self.cluster.reserved.row(forecast.hold.pod.uid)

    def binding(self, pod: Pod, starts: Starts = Starts.LATER) -> Rows[Forecast]:
        every, rank = self._forecasts.all(but=pod.group), self._precedence.rank(pod)
        priority, created_at = every.floats(_rank_part, 0), every.floats(_rank_part, 1)
        equal = every.occupied() & (priority == rank.negated_priority)
        earlier = every.occupied() & (priority < rank.negated_priority)
        earlier |= equal & (created_at < rank.created_at)
        if (tied := equal & (created_at == rank.created_at)).any():
            earlier[tied] = every.objects(_rank_uid)[tied] < rank.uid
        own, until = self._promises.made_to(pod), every.floats(_until)
        # Its equals that come no sooner, or have no time, have left room for its promise.
        after = np.zeros(every.size, np.bool_)
        if own and own.node_name in self.cluster.nodes:
            after = equal & (every.ints(self._row) == self.cluster.nodes.row(own.node_name))
            after &= (until >= own.start) | (until == -math.inf)
            # But one ahead of it that was delayed may have taken its very place.
            after &= ~(earlier & (until == own.start) & every.flags(_overbooked))
        firm = bool(own and own.awaits_ends)
        # A gang that holds room below its minimum is first in line.
        gang = self.cluster.groups.gang(pod.group)
        if not (gang and gang.incomplete and any(x.stage is Stage.BOUND for x in gang.placed)):
            earlier |= equal & every.flags(_firm) & (~after | firm)
        if firm and starts is not Starts.LATER:
            earlier &= ~after
        # Its own gang's rank may have moved since, with a member's going.
        if pod.group:
            earlier &= ~every.values(_holder_group).among([pod.group])
        if pod.uid in every.table:
            earlier[every.table.row(pod.uid)] = False
        return every.only(earlier)

    def ahead_of(self, pod: Pod) -> Rows[Pod]:
        earlier = self.binding(pod)
        # The others count as nominees.
        return self._holders(earlier.only(earlier.flags(_waits)))

    def _holders(self, forecasts: Rows[Forecast]) -> Rows[Pod]:
        return Rows(self.cluster.reserved, forecasts.ints(self._holder_row))

    def _gone_from(self, pod: Pod, starts: Starts) -> _GoneFrom:
        """From when it will have ended or, with its gang, could be evicted by a holder."""
        if starts is Starts.LATER:
            return lambda forecast, ending=True: math.inf
        gang = self.cluster.groups.gang(pod.group)
        # By their own manifests, since a gang's trial lowers the priorities of its members.
        roster = self.cluster.groups.roster(pod.group) if gang else None
        kinds = roster.kinds.values() if roster else [pod]
        # The server stamps a Binding in whole seconds, so this leaves it a second to arrive.
        start = math.ceil(self.cluster.now() + _STARTS_IN[starts])
        known: dict[object, float] = {}

        protected: dict[tuple[Profile, int], float] = {}

        def protected_until(profile: Profile, holder: Pod) -> float:
            table: Table[Pod] = Table()
            for each in kinds:
                table.put(each.uid, each)
            since = np.full(len(table), float(min(start, gang.started_at if gang else math.inf)))
            times = (x.evictable_from(table.all(), since, holder) for x in profile.victim_rules)
            return float(max(each.max() for each in times))

        def evictable_from(profile: Profile, holder: Pod) -> float:
            lower = all(self._precedence.over(holder, each) for each in kinds)
            if not (lower and may_evict(profile, holder)):
                return math.inf
            if (like := (profile, holder.priority)) not in protected:
                protected[like] = protected_until(profile, holder)
            return protected[like]

        def gone_from(forecast: Forecast, ending: bool = True) -> float:
            if (like := _preemptor(forecast)) not in known:
                known[like] = evictable_from(forecast.profile, forecast.hold.pod)
            ends = ending and backfills(forecast.profile)
            return min(known[like], start + longest_run(pod) + SLACK if ends else math.inf)

        return gone_from

    def filter(self, pod: Pod, starts: Starts) -> NodeFilter | None:
        if not (earlier := self.binding(pod, starts)).size:
            return None
        gone_from = self._gone_from(pod, starts)
        # For each node, the row of a hold that objects.
        objector = np.full(len(self.cluster.nodes.items), _NOBODY)
        if starts is not Starts.LATER:
            crowded = self._crowded(pod, earlier, gone_from)
            # Of several on one node the first is named, whichever rows they happen to have.
            crowded = crowded.only(crowded.ints(_position).argsort()[::-1])
            objector[crowded.ints(self._row)] = crowded.numbers
            for forecast, everywhere in self._crowded_by_gang(pod, earlier, gone_from):
                rows = slice(None) if everywhere else self._row(forecast)
                objector[rows] = earlier.table.row(forecast.hold.pod.uid)
        for forecast, nodes in self._short_of_devices(pod, starts, earlier, gone_from, objector):
            objector[nodes] = earlier.table.row(forecast.hold.pod.uid)
        related = earlier.only(conflicting(self._holders(earlier), pod))
        in_order = sorted(related, key=lambda each: (each.hold.rank, each.hold.pod.uid))
        for count, forecast in enumerate(in_order):
            backfill, trying = (
                gone_from(forecast) <= forecast.hold.start,
                count < _MOST_TRIED,
            )
            where = blocking_nodes(self.cluster, pod, forecast, backfill=backfill, trying=trying)
            objector[where] = earlier.table.row(forecast.hold.pod.uid)
        holds = earlier.table.all().objects(_hold).copy()

        def remedy(node: Node) -> Remedy:
            hold = holds[objector[self.cluster.nodes.row(node.name)]]
            change = f"the hold of pod {hold.pod.key} to end"
            return Remedy(messages.held(hold, None), change, reservation=hold)

        def check(nodes: View) -> Iterator[FilterFailure]:
            yield FilterFailure(
                HELD, objector[nodes.index] != _NOBODY, unresolvable=True, remedy=remedy
            )

        return check

    def _short_of_devices(
        self,
        pod: Pod,
        starts: Starts,
        earlier: Rows[Forecast],
        gone_from: _GoneFrom,
        objector: Ints,
    ) -> Iterator[tuple[Forecast, Mask | int]]:
        plugin = dynamic_resources(self._handle.profile)
        if not (plugin and plugin.counts.concern(pod)):
            return
        earlier = earlier.only(self._holders(earlier).flags(may_have_devices))

        def met(forecasts: Rows[Forecast]) -> Iterator[Forecast]:
            return (each for each in forecasts if gone_from(each) > each.hold.start)

        if starts is not Starts.LATER:
            unsure = met(earlier.only(objector[earlier.ints(self._row)] == _NOBODY))
            yield from ((x, self._row(x)) for x in short_of_devices(plugin, pod, starts, unsure))
        if plugin.counts.devices.refreshed().networked:
            yield from short_of_network_devices(
                plugin, pod, met(earlier.only(earlier.flags(_waits)))
            )

    def promises_broken(self, pod: Pod) -> Ints:
        """The rows of the nodes on which it would delay a start, if it were to go there."""
        every = self._forecasts.all()
        timed = every.occupied() & (every.floats(_until) > self.cluster.now())
        return self._crowded(pod, every.only(timed), self._gone_from(pod, Starts.NOW)).ints(
            self._row
        )

    def _crowded(self, pod: Pod, earlier: Rows[Forecast], gone_from: _GoneFrom) -> Rows[Forecast]:
        short = np.zeros(earlier.size, np.bool_)
        offered = {name for names in earlier.values(_resources).ids for name in names}
        # A holder's wish for cheap victims must not cost an equal its start, or anybody a promise.
        yields, own = earlier.flags(_spares_others), self.cluster.reservations.get(pod.uid)
        if own:
            yields = yields & (earlier.ints(self._row) != self.cluster.row_of(own.pod))
        if any_yield := yields.any():
            yields &= self._precedence.above(pod, self._holders(earlier))
        for resource in offered.intersection(pod.requests.amounts):
            spare = earlier.ints(_spare, resource)
            if any_yield:
                spare = np.where(yields, earlier.ints(_cheaply_spare, resource), spare)
            short |= spare < pod.requests.amounts[resource]
        if nominee := self.cluster.nominees.get(pod.uid):
            # These holders have counted it already.
            counted = ~self._precedence.above(nominee, self._holders(earlier))
            short &= ~(counted & (earlier.ints(self._row) == self.cluster.row_of(nominee)))
        crowded = earlier.only(short)
        codes = crowded.values(_preemptor).codes.tolist()
        rows = dict(zip(codes, crowded.numbers.tolist(), strict=True))
        times = {code: gone_from(crowded.table[row]) for code, row in rows.items()}
        return crowded.only(np.array([times[code] for code in codes]) > crowded.floats(_until))

    def _crowded_by_gang(
        self, pod: Pod, earlier: Rows[Forecast], gone_from: _GoneFrom
    ) -> Iterator[tuple[Forecast, bool]]:
        """Its placed siblings become as hard to evict as it is, wherever it goes itself."""
        gang = self.cluster.groups.gang(pod.group)
        nodes = {each.node_name for each in gang.placed} if gang else ()
        binding = set(earlier.numbers.tolist()) if nodes else set()
        for load in filter(None, map(self.cluster.loads.get, nodes)):
            for uid, hold in load.reservations.items():
                if uid not in earlier.table or earlier.table.row(uid) not in binding:
                    continue
                forecast, asked = self._forecasts.get(uid), Counter[str]()
                if gone_from(forecast, ending=False) <= hold.start:
                    continue
                for each in load.pods.values():
                    if (
                        each.group == pod.group
                        and each.uid in forecast.evictable
                        and each.uid not in forecast.ended
                        and not each.terminating
                    ):
                        asked.update(each.requests.amounts)
                own, spare = Counter(pod.requests.amounts), forecast.spare.items()
                if asked and any(asked[name] + own[name] > left for name, left in spare):
                    yield forecast, any(asked[name] > left for name, left in spare)
