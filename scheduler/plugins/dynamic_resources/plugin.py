from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.claims import ClaimError, ClaimFilter, ClaimPlugin
from scheduler.framework.commands import Patch
from scheduler.framework.points import Args, FilterFailure, UnschedulableError, UnsupportedError
from scheduler.framework.profile import Profile
from scheduler.objects.devices import DEVICE_CLASSES, RESOURCE_SLICES, TAINT_RULES, DeviceToleration
from scheduler.objects.meta import AssumedObject
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, PodClaim
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, Consumer, ResourceClaim
from scheduler.plugins.dynamic_resources.allocation import (
    FINALIZER,
    allocation,
    protecting,
    releasing,
    reserving,
)
from scheduler.plugins.dynamic_resources.allocator import Allocator, Devices
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.counts import DeviceCounts
from scheduler.plugins.dynamic_resources.search import MOST_PER_CLAIM
from scheduler.plugins.dynamic_resources.support import MOST_CLAIMS, excess, unsupported_fields
from scheduler.plugins.dynamic_resources.taints import Tolerations
from scheduler.plugins.dynamic_resources.verdicts import Budget
from scheduler.plugins.node_affinity import unmatched

_ELSEWHERE = "resourceclaim not available on the node"
_MOST_CONSUMERS = 256
# Such a taint keeps a device from being allocated, but no pod from a claim that has it.
_NO_SCHEDULE = (DeviceToleration(operator="Exists", effect="NoSchedule"),)


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


def _keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{each.name}" for each in pod.resource_claims if each.name]


def _lacking(claims: Sequence[ResourceClaim]) -> list[ResourceClaim]:
    return [claim for claim in claims if claim.allocation is None]


def _claims_any(pod: Pod) -> bool:
    return bool(pod.resource_claims)


class DynamicResources(ClaimPlugin):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind")
    args_type = DynamicResourcesArgs
    idle_args = {"filterTimeout": "the search for devices is bounded in steps"}
    reads = (RESOURCE_CLAIMS, RESOURCE_SLICES, DEVICE_CLASSES, TAINT_RULES)

    @cached_property
    def _known(self) -> Devices:
        return Devices(self.cluster)

    @cached_property
    def counts(self) -> DeviceCounts:
        return DeviceCounts(self._known)

    def _devices(self) -> Devices:
        self._known.inventory.refresh()
        return self._known

    @property
    def timeout(self) -> float:
        return 60

    def _claim(self, pod: Pod, entry: PodClaim) -> ResourceClaim:
        if not entry.name:
            problem = f'pod "{pod.key}": ResourceClaim not created yet from "{entry.template}"'
            raise UnschedulableError(self, problem, transient=True)
        claim = self.cluster.objects(RESOURCE_CLAIMS).get(f"{pod.namespace}/{entry.name}")
        if claim is None:
            problem = f'could not find ResourceClaim "{pod.namespace}/{entry.name}"'
            raise UnschedulableError(self, problem, transient=True)
        if entry.template and claim.owner != pod.uid and not claim.error:
            stranger = f"ResourceClaim {claim.key} was not created for pod {pod.key}"
            raise UnschedulableError(self, f"{stranger} (pod is not owner)")
        return claim

    def _claims(self, pod: Pod) -> list[ResourceClaim]:
        if len(pod.resource_claims) > MOST_CLAIMS:
            raise UnsupportedError(self, f"more than {MOST_CLAIMS} claims in a pod")
        found = (self._claim(pod, entry) for entry in pod.resource_claims)
        claims = list({claim.key: claim for claim in found}.values())
        if too_much := excess(_lacking(claims), self.cluster.objects(DEVICE_CLASSES)):
            raise UnsupportedError(self, f"{too_much} in a pod")
        for claim in claims:
            if problem := self._problem(pod, claim):
                raise UnschedulableError(self, problem)
        return claims

    def _problem(self, pod: Pod, claim: ResourceClaim) -> str:
        store = self.cluster.store
        if claim.error:
            return claim.error
        if claim.deleting:
            return f'resourceclaim "{claim.name}" is being deleted'
        if fields := ", ".join(dict.fromkeys(unsupported_fields(claim))):
            raise UnsupportedError(self, f"{fields} in ResourceClaim {claim.key}")
        if taint := self._taint(claim, _NO_SCHEDULE):
            return f"ResourceClaim {claim.key}: {taint}"
        seen = store.seen(RESOURCE_CLAIMS, claim.key) or claim
        consumers = {each.uid for each in seen.reserved_for}
        consumers.update(
            x for x in store.owners(RESOURCE_CLAIMS, claim.key) if x in self.cluster.pods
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

    def _taint(self, claim: ResourceClaim, also: Tolerations = ()) -> str:
        """What bars one of the devices that it has been given, in words, if anything does."""
        taints = self._devices().taints
        for result in claim.results if taints.in_use else ():
            if taint := taints.untolerated(result.id, also + result.tolerations):
                return f"device {'/'.join(result.id)} has the untolerated taint {taint}"
        return ""

    def filter(self, pod: Pod) -> ClaimFilter | None:
        if not pod.resource_claims:
            return None
        claims, devices = self._claims(pod), self._devices()
        lacking = _lacking(claims)
        try:
            allocator = Allocator(devices, lacking, devices.budget())
        except SelectorError as error:
            raise UnschedulableError(self, f"CEL compile error: {error}") from None
        failures = [each for each in allocator.failures() if each.nodes.any()]
        nodes = self.cluster.nodes.all()
        passing = ~np.logical_or.reduce([~nodes.occupied(), *(each.nodes for each in failures)])
        for claim in claims:
            if claim.allocation and (selector := claim.allocation.node_selector):
                away = passing & ~columns.matching_any(nodes, selector)
                failures.append(
                    FilterFailure(_ELSEWHERE, away, True, remedy=partial(unmatched, (), selector))
                )

        def assume(node: Node) -> Iterator[AssumedObject]:
            classes = self.cluster.objects(DEVICE_CLASSES)
            given = {claim.key: claim for claim in claims}
            for claim, choices in zip(lacking, allocator.choose(node), strict=True):
                chosen = [(*allocator.options[option], stock) for option, stock in choices]
                given[claim.key] = replace(claim, allocation=allocation(claim, chosen, classes))
            return (AssumedObject(RESOURCE_CLAIMS, key, claim) for key, claim in given.items())

        return ClaimFilter(partial(FilterFailure.among, failures), assume)

    def explain(self, pod: Pod, nodes: View) -> str:
        devices = self._devices()
        if not (devices.taints.in_use and (lacking := _lacking(self._claims(pod)))):
            return ""
        # All that it needs to know, the filter has just found out.
        taint = Allocator(devices, lacking, Budget(0)).taint_on(nodes)
        return taint and f"A free device has the untolerated taint {taint}."

    def prepare(self, pod: Pod) -> Iterator[Patch]:
        for kind, key, assumed in pod.assumed_objects:
            if kind is not RESOURCE_CLAIMS:
                continue
            claim = self.cluster.store.seen(RESOURCE_CLAIMS, key)
            if claim is None or claim.uid != assumed.uid or claim.deleting:
                raise ClaimError(f"ResourceClaim {key} has been deleted")
            if claim.allocation is None:
                self._check_still_free(assumed)
            elif claim.allocation.devices.results != assumed.allocation.devices.results:
                raise ClaimError(f"ResourceClaim {key} got allocated elsewhere")
            if claim.allocation is None and FINALIZER not in claim.finalizers:
                yield protecting(claim)
            elif not any(each.uid == pod.uid for each in claim.reserved_for):
                yield reserving(claim, assumed.allocation, Consumer("pods", pod.name, pod.uid))

    def _check_still_free(self, assumed: ResourceClaim) -> None:
        inventory = self._devices().inventory
        for device in assumed.taken:
            if not inventory.get(device) or inventory.holders[device] > 1:
                raise ClaimError(f"device {'/'.join(device)} is no longer available")
        if taint := self._taint(assumed):
            raise ClaimError(taint)

    def give_back(self, pods: Sequence[Pod], reasons: Collection[str]) -> Iterator[Patch]:
        """A pod that waits holds no device. Nor is it tied to those that it cannot use."""
        uids, blocked = {pod.uid for pod in pods}, _ELSEWHERE in reasons
        for key in dict.fromkeys(key for pod in pods for key in _keys(pod)):
            claim = self.cluster.objects(RESOURCE_CLAIMS).get(key)
            if not (claim and claim.allocation) or self.cluster.store.owners(RESOURCE_CLAIMS, key):
                continue
            staying = tuple(each for each in claim.reserved_for if each.uid not in uids)
            if staying != claim.reserved_for or (not staying and self._taint(claim, _NO_SCHEDULE)):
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

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, NodeEvent):
            return event.relabelled and pending.flags(_claims_any)
        if rule := event.of(TAINT_RULES):
            return rule.old is not None
        if not (claim := event.of(RESOURCE_CLAIMS)):
            return event.concerns(*self.reads)
        old, new = claim.old, claim.new
        if old and (freed := set(old.taken).difference(new.taken if new else ())):
            # As they are now: a pod that was woken before this one may have taken them.
            holders = self._devices().inventory.holders
            if not all(device in holders for device in freed):
                return True
        naming = pending.table.holding(_keys, claim.latest.key)
        return naming is not None and naming[pending.index]


def device_counts(profile: Profile) -> DeviceCounts | None:
    """None if the profile allocates no devices."""
    return next((x.counts for x in profile.claim_plugins if isinstance(x, DynamicResources)), None)
