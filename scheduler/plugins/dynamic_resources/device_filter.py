"""One pod's claims on any nodes, with other pods supposed gone or come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.state import Load
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.points import FilterFailure
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.pod import Pod
from scheduler.objects.requests import is_device_count
from scheduler.objects.resource_claims import ResourceClaim
from scheduler.plugins.dynamic_resources.allocation import allocation
from scheduler.plugins.dynamic_resources.allocator import CANNOT, Allocator
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.devices import BUDGET, Devices
from scheduler.plugins.dynamic_resources.inventory import Stock, is_local
from scheduler.plugins.dynamic_resources.occupancy import Occupancy
from scheduler.plugins.dynamic_resources.pod_claims import lacking_on, may_have_devices
from scheduler.plugins.node_affinity import unmatched

ELSEWHERE = "resourceclaim not available on the node"


def _contested(load: Load) -> bool:
    """Whether any pod's going could free a device there."""
    return bool(load.nominees or load.reservations) or any(
        map(may_have_devices, load.pods.values())
    )


def _rivalry(stock: Stock) -> object:
    """Devices that have this in common may be in each other's way."""
    return stock.id[:2] if stock.counters else stock.id


def _asked(claim: ResourceClaim) -> bytes:
    return msgspec.json.encode((claim.spec.requests, claim.spec.constraints))


class DeviceFilter:
    """Valid while the cluster stays as it is. Making one may raise SelectorError."""

    def __init__(self, devices: Devices, pod: Pod, claims: Sequence[ResourceClaim]) -> None:
        self._devices, self._cluster, self._pod, self._claims = (
            devices,
            devices.cluster,
            pod,
            claims,
        )
        self._lacking = [claim for claim in claims if claim.allocation is None]
        self._first_budget, self._budget = devices.budget(), devices.budget()
        self._reaches: dict[bytes, Mask] = {}
        self._rivals: dict[tuple[str, str], dict[str, tuple[bytes, ResourceClaim]]] = {}
        self._spoken_for: list[ResourceClaim] = []
        if self._lacking and devices.networked:
            self._spoken_for = self._of_nominees()
        self.allocator = Allocator(devices, self._lacking, self._first_budget, self._occupancy())

    def _occupancy(
        self, plain_freed: Mask | None = None, freed: Sequence[ResourceClaim] = ()
    ) -> Occupancy:
        """The claims that it will use stay allocated, though their other pods have gone."""
        usage = self._devices.usage
        given = [x for x in self._claims if x.key in usage.leaving] + self._spoken_for
        if plain_freed is None and not given:
            return usage.now
        return usage.now.supposing(plain_freed, freed, given)

    def _of_nominees(self) -> list[ResourceClaim]:
        """A nominee on any node may need a network device that it could take."""
        cluster, over = self._cluster, self._devices.handle.precedence.over
        found: list[ResourceClaim] = []
        for pod in cluster.nominees:
            if pod.uid != self._pod.uid and may_have_devices(pod) and not over(self._pod, pod):
                there = cluster.pods_on(pod.node_name)
                going = (x.uid for x in there if x.terminating or x.uid in cluster.chosen)
                found += self.network_claims(pod, cluster.pods.rows(going), found)
        return found

    def network_claims(
        self, pod: Pod, gone: Rows[Pod], beside: Sequence[ResourceClaim]
    ) -> list[ResourceClaim]:
        """Those of another pod's claims that would get network devices, with these."""
        if not (self._lacking and self._cluster.node(pod.node_name)):
            return []
        if not (claims := self._rivals_among([pod])):
            return []
        occupancy = self._devices.usage.without([gone]).supposing(given=beside)
        # Those that are yet to come free go first, which leaves the most to others.
        near, taken = (
            self._devices.inventory.near(self._cluster.row_of(pod)),
            self._devices.usage.now.taken,
        )
        near.sort(key=lambda row: not taken[row])
        chosen = self._allocator(claims, occupancy).choose(near) or ()
        classes = self._cluster.objects(DEVICE_CLASSES)
        return [
            replace(claim, allocation=allocation(claim, own, classes, pod.node_name))
            for claim, own in zip(claims, chosen, strict=False)
            if not all(is_local(stock) for *_, stock in own)
        ]

    def lacking_beside(self, claims: Sequence[ResourceClaim]) -> Mask:
        """Of all nodes, those where it would lack devices for their sake."""
        devices, rows = self._devices.inventory.devices.all(), View(self._cluster).numbers
        free = self._devices.usage.now.supposing(devices.flags(is_local))
        return self._allocator(self._lacking, free.supposing(given=claims)).answers(rows) < 0

    @cached_property
    def _failures(self) -> list[FilterFailure]:
        # A search always gets some of the time, whatever the selectors took.
        self._first_budget.left = max(self._first_budget.left, BUDGET // 4)
        rows = np.flatnonzero(self._cluster.nodes.all().occupied())
        return [each for each in self.allocator.failures(rows) if each.nodes.any()]

    def __call__(self, nodes: View) -> Iterator[FilterFailure]:
        passing = nodes.occupied()
        for failure in self._shortages(nodes) if self._lacking else ():
            passing = passing & ~failure.nodes
            hopeless = failure.reason != CANNOT or self._hopeless(nodes)
            yield failure._replace(unresolvable=hopeless)
        for claim in self._claims:
            if claim.allocation and (selector := claim.allocation.node_selector):
                away = passing & ~columns.matching_any(nodes, selector)
                yield FilterFailure(ELSEWHERE, away, True, remedy=partial(unmatched, (), selector))

    def _hopeless(self, nodes: View) -> Mask:
        found = ~nodes.loads.flags(_contested)
        for name, amount in self._pod.requests.amounts.items():
            if is_device_count(name):
                found |= nodes.allocatable(name) < amount
        return found

    def _shortages(self, nodes: View) -> Iterator[FilterFailure]:
        self._devices.refreshed()
        unchanged = np.ones(len(nodes.table.items), np.bool_)
        for rows, allocator in self._what_ifs(nodes) if nodes.going or nodes.coming else ():
            unchanged[rows] = False
            for failure in allocator.failures(rows):
                if failure.nodes.any():
                    yield failure._replace(nodes=failure.nodes[nodes.index], fatal=False)
        for failure in self._failures if unchanged[nodes.index].any() else ():
            yield failure._replace(nodes=(failure.nodes & unchanged)[nodes.index])

    def _there(self, nodes: View, supposed: list[Rows[Pod]]) -> list[Rows[Pod]]:
        inside, row_of = np.zeros(len(nodes.table.items), np.bool_), self._cluster.row_of
        inside[nodes.index] = True
        found = (x.only(x.flags(may_have_devices) & inside[x.ints(row_of)]) for x in supposed)
        return [each for each in found if each.size]

    def _what_ifs(self, nodes: View) -> Iterator[tuple[Ints, Allocator]]:
        """One for all nodes to which the same claims come, unless they free network devices."""
        cluster, usage = self._cluster, self._devices.usage
        going, occupancy = self._there(nodes, nodes.going), self._occupancy()
        changed = np.zeros(len(nodes.table.items), np.bool_)
        networked = defaultdict[int, list[ResourceClaim]](list)
        if going:
            freed, local = usage.freed_by(going, self._claims), []
            for claim, users in freed.claims:
                row, *others = set(cluster.pods.rows(users).ints(cluster.row_of).tolist())
                stocks = list(filter(None, map(self._devices.inventory.get, claim.taken)))
                if all(is_local(each) and each.slice.node_name for each in stocks):
                    local.append(claim)
                elif not others and self._wants_any(stocks):
                    networked[row].append(claim)
            occupancy = self._occupancy(freed.rows, local)
            changed[np.concatenate([each.ints(cluster.row_of) for each in going])] = True
        coming = defaultdict[int, dict[str, tuple[bytes, ResourceClaim]]](dict)
        for pod in (pod for each in self._there(nodes, nodes.coming) for pod in each):
            coming[cluster.row_of(pod)] |= self._rivals_of(pod)
        alike = defaultdict[object, list[int]](list)
        for row in {*networked, *(row for row, claims in coming.items() if claims)}:
            asked = tuple(sorted(each for each, _ in coming[row].values()))
            alike[asked, row if row in networked else -1].append(row)
            changed[row] = False
        for rows in [*alike.values()]:
            rivals, own = [x for _, x in coming[rows[0]].values()], networked.get(rows[0])
            there = occupancy.supposing(freed=own) if own else occupancy
            yield np.array(rows), self._allocator([*self._lacking, *rivals], there)
        if changed.any():
            yield np.flatnonzero(changed), self._allocator(self._lacking, occupancy)

    def _allocator(self, claims: Sequence[ResourceClaim], occupancy: Occupancy) -> Allocator:
        return Allocator(self._devices, claims, self._budget, occupancy)

    def _reach(self, claim: ResourceClaim) -> Mask:
        """The devices that it might take, were they free, and those that such might block."""
        if (asked := _asked(claim)) not in self._reaches:
            devices, now = self._devices.inventory.devices.all(), self._devices.usage.now
            matching = np.zeros(devices.size, np.bool_)
            with suppress(SelectorError):
                matching = self._allocator([claim], now.supposing(now.taken)).matching
            if now.states.any():
                rivalries = devices.values(_rivalry)
                matching = rivalries.coded(rivalries.codes[matching].tolist())
            self._reaches[asked] = matching
        return self._reaches[asked]

    @cached_property
    def _own_reach(self) -> Mask:
        found: Mask = np.any([self._reach(claim) for claim in self._lacking], axis=0)
        return found

    def _wants_any(self, stocks: Iterable[Stock]) -> bool:
        return any(self._own_reach[self._devices.inventory.row(each.id)] for each in stocks)

    def _rivals_of(self, pod: Pod) -> dict[str, tuple[bytes, ResourceClaim]]:
        """By key, its claims that are yet to get devices which this pod might take."""
        if (where := (pod.uid, pod.node_name)) not in self._rivals:
            own = {claim.key for claim in self._claims}
            self._rivals[where] = {
                claim.key: (_asked(claim), claim)
                for claim in lacking_on(self._cluster, pod)
                if claim.key not in own and (self._reach(claim) & self._own_reach).any()
            }
        counted = {claim.key for claim in self._spoken_for}
        return {key: each for key, each in self._rivals[where].items() if key not in counted}

    def _rivals_among(self, pods: Iterable[Pod]) -> list[ResourceClaim]:
        found = {key: x for pod in pods for key, (_, x) in self._rivals_of(pod).items()}
        return list(found.values())

    def _preferred(self, row: int, occupancy: Occupancy) -> list[int]:
        """What no holder could use, on a card that is in use, and is ready at once."""
        inventory, load = self._devices.inventory, self._cluster.loads[row]
        holds = (self._cluster if self._devices.networked else load).reservations
        holders = (x.pod for uid, x in holds.items() if uid != self._pod.uid)
        wanted = [self._reach(claim) for claim in self._rivals_among(holders)]
        leaving = {x for claim in self._devices.usage.leaving.values() for x in claim.taken}

        def order(device: int) -> tuple[object, ...]:
            stock, in_demand = inventory.devices[device], sum(each[device] for each in wanted)
            free = occupancy.free[device] if occupancy.states[device] else 1
            failed_at = self._devices.failed_at.get(stock.id, 0)
            return (
                in_demand,
                failed_at,
                free,
                bool(stock.device.binding_conditions),
                stock.id in leaving,
            )

        return sorted(inventory.near(row), key=order)

    def allocated(self, node: View) -> list[ResourceClaim] | None:
        """All its claims with the devices that they get on this one node, if there are enough."""
        if not self._lacking:
            return [replace(claim) for claim in self._claims]
        devices, row = self._devices.refreshed(), int(node.numbers[0])
        occupancy = self._occupancy()
        if node.going:
            freed = devices.usage.freed_by(node.going, self._claims)
            occupancy = self._occupancy(freed.rows, [claim for claim, _ in freed.claims])
        rivals = self._rivals_among(x for each in self._there(node, node.coming) for x in each)
        allocator = self.allocator
        if rivals or node.going:
            allocator = self._allocator([*self._lacking, *rivals], occupancy)
        # In another order than the filter's, the search may reach its bound.
        chosen = allocator.choose(self._preferred(row, occupancy))
        if (chosen := chosen or allocator.choose(devices.inventory.near(row))) is None:
            return None
        classes, name = self._cluster.objects(DEVICE_CLASSES), node.table[row].name
        given = {
            claim.key: allocation(claim, own, classes, name)
            for claim, own in zip(self._lacking, chosen, strict=False)
        }
        return [replace(x, allocation=given.get(x.key, x.allocation)) for x in self._claims]

    def leaves_enough(self, node: View, others: Iterable[Pod], gone: Rows[Pod]) -> bool | None:
        """Whether others still get devices once those pods have gone. None if it gets none now."""
        if not (self._lacking and (rivals := self._rivals_among(others))):
            return True
        if (given := self.allocated(node)) is None:
            return None
        later, keys = self._devices.usage.without([gone]), {claim.key for claim in self._lacking}
        beside = later.supposing(given=[claim for claim in given if claim.key in keys])
        before, after = (
            self._allocator(rivals, x).answers(node.numbers)[0] for x in (later, beside)
        )
        return bool(after >= 0 or before < 0)

    def needs_new_card(self, nodes: View) -> Mask:
        now = self._devices.refreshed().usage.now
        begun = now.supposing()
        begun.taken |= now.free >= 1
        return self._allocator(self._lacking, begun).answers(nodes.numbers) < 0
