from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.table import Mask, Rows
from scheduler.framework.booking import Booker, BookingCheck, BookingError, Patch
from scheduler.framework.plugin import UNSUPPORTED, Args, Change, Misfit, UnschedulableError
from scheduler.objects.devices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.objects.meta import Booking
from scheduler.objects.node import NODES, Node
from scheduler.objects.pod import Pod, PodClaim
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, Consumer, ResourceClaim
from scheduler.plugins.dynamic_resources.allocation import (
    FINALIZER,
    allocation,
    protecting,
    releasing,
    reserving,
)
from scheduler.plugins.dynamic_resources.allocator import Allocator, Answers
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.inventory import Inventory
from scheduler.plugins.dynamic_resources.search import MOST_PER_CLAIM
from scheduler.plugins.node_affinity import unmatched

_ELSEWHERE = "resourceclaim not available on the node"
_MOST_CONSUMERS = 256


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


def _keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{each.name}" for each in pod.resource_claims if each.name]


def _claims_any(pod: Pod) -> bool:
    return bool(pod.resource_claims)


def _unsupported(claim: ResourceClaim) -> Iterator[str]:
    """The fields in use that are alpha, or of a later version."""
    if claim.allocation:
        if any(each.binding_conditions for each in claim.allocation.devices.results):
            yield "status.allocation.devices.results[].bindingConditions"
        return
    for each in claim.spec.constraints:
        if not each.match_attribute:
            yield "constraints[].distinctAttribute" if each.distinct_attribute else "constraints[]"
    for request in claim.spec.requests or ():
        if not request.options:
            yield "requests[] without exactly or firstAvailable"
        for asked in request.options.values():
            used = {
                "tolerations": asked.tolerations,
                "capacity": asked.capacity,
                "derivedAttributes": asked.derived_attributes,
                "allocationMode": asked.allocation_mode not in ("ExactCount", "All"),
                "selectors without cel": not all(each.cel.expression for each in asked.selectors),
            }
            yield from (f"requests[].{name}" for name, value in used.items() if value)


class DynamicResources(Booker):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind")
    args_type = DynamicResourcesArgs
    idle_args = {"filterTimeout": "the search for devices is bounded in steps"}
    reads = (RESOURCE_CLAIMS, RESOURCE_SLICES, DEVICE_CLASSES)

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self.cluster)

    @cached_property
    def _answers(self) -> Answers:
        return Answers()

    @property
    def timeout(self) -> float:
        return 60

    def _claim(self, pod: Pod, entry: PodClaim) -> ResourceClaim:
        if not entry.name:
            problem = f'pod "{pod.key}": ResourceClaim not created yet from "{entry.template}"'
            raise UnschedulableError(self, problem, fleeting=True)
        claim = self.cluster.objects(RESOURCE_CLAIMS).get(f"{pod.namespace}/{entry.name}")
        if claim is None:
            problem = f'could not find ResourceClaim "{pod.namespace}/{entry.name}"'
            raise UnschedulableError(self, problem, fleeting=True)
        if problem := self._problem(pod, entry, claim):
            raise UnschedulableError(self, problem)
        return claim

    def _problem(self, pod: Pod, entry: PodClaim, claim: ResourceClaim) -> str:
        store = self.cluster.store
        if claim.deleting:
            return f'resourceclaim "{claim.name}" is being deleted'
        if entry.template and claim.owner != pod.uid:
            return f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
        if fields := ", ".join(dict.fromkeys(_unsupported(claim))):
            return f"{UNSUPPORTED} {fields} in ResourceClaim {claim.key}"
        seen = store.seen(RESOURCE_CLAIMS, claim.key) or claim
        consumers = {each.uid for each in seen.reserved_for}
        consumers.update(
            x for x in store.holders(RESOURCE_CLAIMS, claim.key) if x in self.cluster.pods
        )
        if pod.uid not in consumers and len(consumers) >= _MOST_CONSUMERS:
            return "resourceclaim in use"
        least = 0
        for request in () if claim.allocation else claim.spec.requests or ():
            for name, asked in request.options.items():
                if asked.device_class_name not in self.cluster.objects(DEVICE_CLASSES):
                    return f"request {name}: device class {asked.device_class_name} does not exist"
            least += min(asked.count for asked in request.options.values())
        if least > MOST_PER_CLAIM:
            return f"claim {claim.key}: {least} devices exceed the claim limit of {MOST_PER_CLAIM}"
        return ""

    def filter(self, pod: Pod) -> BookingCheck | None:
        if not pod.resource_claims:
            return None
        found = (self._claim(pod, entry) for entry in pod.resource_claims)
        claims = {claim.key: claim for claim in found}.values()
        lacking = [claim for claim in claims if claim.allocation is None]
        self._inventory.refresh()
        try:
            allocator = Allocator(self.cluster, self._inventory, lacking)
        except SelectorError as error:
            raise UnschedulableError(self, f"CEL compile error: {error}") from None
        misfits = [each for each in allocator.misfits(self._answers) if each.nodes.any()]
        nodes = self.cluster.nodes.all()
        passing = ~np.logical_or.reduce([~nodes.occupied(), *(each.nodes for each in misfits)])
        for claim in claims:
            if claim.allocation and (selector := claim.allocation.node_selector):
                away = passing & ~columns.matching_any(nodes, selector)
                misfits.append(
                    Misfit(_ELSEWHERE, away, True, remedy=partial(unmatched, (), selector))
                )

        def book(node: Node) -> Iterator[Booking]:
            classes = self.cluster.objects(DEVICE_CLASSES)
            given = {claim.key: claim for claim in claims}
            for claim, devices in zip(lacking, allocator.choose(node), strict=True):
                chosen = [(*allocator.options[option], stock) for option, stock in devices]
                given[claim.key] = replace(claim, allocation=allocation(claim, chosen, classes))
            return (Booking(RESOURCE_CLAIMS, key, claim) for key, claim in given.items())

        return BookingCheck(partial(Misfit.among, misfits), book)

    def prepare(self, pod: Pod) -> Iterator[Patch]:
        for kind, key, booked in pod.bookings:
            if kind is not RESOURCE_CLAIMS:
                continue
            claim = self.cluster.store.seen(RESOURCE_CLAIMS, key)
            if claim is None or claim.uid != booked.uid or claim.deleting:
                raise BookingError(f"ResourceClaim {key} has been deleted")
            if claim.allocation is None:
                self._check_still_free(booked)
            elif claim.allocation.devices.results != booked.allocation.devices.results:
                raise BookingError(f"ResourceClaim {key} got allocated elsewhere")
            if claim.allocation is None and FINALIZER not in claim.finalizers:
                yield protecting(claim)
            elif not any(each.uid == pod.uid for each in claim.reserved_for):
                yield reserving(claim, booked.allocation, Consumer("pods", pod.name, pod.uid))

    def _check_still_free(self, booked: ResourceClaim) -> None:
        self._inventory.refresh()
        for device in booked.taken:
            if device not in self._inventory or self._inventory.holders[device] > 1:
                raise BookingError(f"device {'/'.join(device)} is no longer available")

    def give_back(self, pods: Sequence[Pod], reasons: Collection[str]) -> Iterator[Patch]:
        """A pod that waits holds no device. Nor is it tied to those that it cannot use."""
        uids, blocked = {pod.uid for pod in pods}, _ELSEWHERE in reasons
        for key in dict.fromkeys(key for pod in pods for key in _keys(pod)):
            claim = self.cluster.objects(RESOURCE_CLAIMS).get(key)
            if not (claim and claim.allocation) or self.cluster.store.holders(RESOURCE_CLAIMS, key):
                continue
            staying = tuple(each for each in claim.reserved_for if each.uid not in uids)
            if staying != claim.reserved_for:
                yield releasing(claim, staying)
            elif blocked and not staying and self._confines(claim):
                blocked = False
                yield releasing(claim, ())

    def _confines(self, claim: ResourceClaim) -> bool:
        nodes, selector = (
            self.cluster.nodes.all(),
            claim.allocation.node_selector if claim.allocation else None,
        )
        return bool((nodes.flags(columns.present) & ~columns.allowed_by(nodes, selector)).any())

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is NODES:
            return bool(old and new and old.labels != new.labels) and parked.flags(_claims_any)
        if kind is not RESOURCE_CLAIMS:
            return kind in self.reads
        if old and (freed := set(old.taken).difference(new.taken if new else ())):
            # As they are now: a pod that was woken before this one may have taken them.
            self._inventory.refresh()
            if not all(device in self._inventory.holders for device in freed):
                return True
        return columns.listing(parked, _keys, (old or new).key)
