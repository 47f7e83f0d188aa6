from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent, PodEvent
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.claims import Await, ClaimFilter, ClaimPlugin
from scheduler.framework.commands import Patch
from scheduler.framework.handle import Handle
from scheduler.framework.points import (
    MAX_SCORE,
    Args,
    FilterFailure,
    Score,
    UnschedulableError,
    UnsupportedError,
)
from scheduler.framework.profile import Profile
from scheduler.objects.devices import DEVICE_CLASSES, RESOURCE_SLICES, TAINT_RULES, DeviceToleration
from scheduler.objects.meta import AssumedObject
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, PodClaim
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.plugins.dynamic_resources import binding_conditions
from scheduler.plugins.dynamic_resources.allocation import releasing
from scheduler.plugins.dynamic_resources.allocator import Allocator
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError
from scheduler.plugins.dynamic_resources.counts import DeviceCounts, counted_on
from scheduler.plugins.dynamic_resources.departures import Departures, DevicesFreed
from scheduler.plugins.dynamic_resources.device_filter import ELSEWHERE, DeviceFilter
from scheduler.plugins.dynamic_resources.extended import backed, extended_claim
from scheduler.plugins.dynamic_resources.pod_claims import (
    claims_of,
    devices_asked,
    may_have_devices,
)
from scheduler.plugins.dynamic_resources.preparing import prepare, taint_on
from scheduler.plugins.dynamic_resources.search import MOST_PER_CLAIM
from scheduler.plugins.dynamic_resources.support import MOST_CLAIMS, excess, unsupported_fields
from scheduler.plugins.dynamic_resources.verdicts import Budget

# In seconds, for a pod's claims to be written.
_TIMEOUT = 60
_MOST_CONSUMERS = 256
# Such a taint keeps a device from being allocated, but no pod from a claim that has it.
_NO_SCHEDULE = (DeviceToleration(operator="Exists", effect="NoSchedule"),)


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"


def _keys(pod: Pod) -> list[str]:
    return pod.claim_keys


def _assumed(pod: Pod) -> list[ResourceClaim]:
    return [claim for kind, _, claim in pod.assumed_objects if kind is RESOURCE_CLAIMS]


def _lacking(claims: Sequence[ResourceClaim]) -> list[ResourceClaim]:
    return [claim for claim in claims if claim.allocation is None]


class DynamicResources(ClaimPlugin, Score):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "score", "reserve", "preBind")
    args_type = DynamicResourcesArgs
    idle_args = {"filterTimeout": "the search for devices is bounded in steps"}
    reads = (RESOURCE_CLAIMS, RESOURCE_SLICES, DEVICE_CLASSES, TAINT_RULES)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self.counts = handle.observer(DeviceCounts)
        self._devices = self.counts.devices
        handle.observer(Departures)

    def timeout(self, pod: Pod) -> float:
        now, claims = self.cluster.now(), _assumed(pod)
        waiting = [x for x in claims if binding_conditions.awaited(x)]
        return max([_TIMEOUT, *(binding_conditions.deadline(x, now) - now for x in waiting)])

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
        if fault := self._fault(claim):
            return f"ResourceClaim {claim.key}: {fault}"
        seen = store.seen(RESOURCE_CLAIMS, claim.key) or claim
        if claim.allocation and self._is_for_another(pod, seen):
            return f'resourceclaim "{claim.name}" is being freed for another pod'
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

    def _is_for_another(self, pod: Pod, claim: ResourceClaim) -> bool:
        """A victim's replacement would otherwise keep the devices from the preemptor."""
        cluster = self.cluster
        users = [cluster.pods.get(x.uid) or cluster.departed.get(x.uid) for x in claim.reserved_for]
        preempts = pod.nominated_node_name or pod.uid in cluster.nominees
        if users and not preempts and all(x and x.preempted and x.terminating for x in users):
            return True
        return self._devices.refreshed().usage.is_given_away(claim)

    def _fault(self, claim: ResourceClaim) -> str:
        """Why no further pod can use the devices that it has been given, if that is so."""
        if claim.allocation is None:
            return ""
        taint = taint_on(self._devices, claim, _NO_SCHEDULE)
        return taint or binding_conditions.failure(claim, self.cluster.now())

    def _extended_claims(self, pod: Pod) -> list[tuple[Mask, ResourceClaim | None]]:
        """The nodes differ in which extended resources they have as devices."""
        kinds, found = self.cluster.nodes.all().values(counted_on), []
        for counted in list(kinds.ids):
            if (nodes := kinds.among([counted])).any():
                found.append((nodes, extended_claim(self.cluster, pod, counted)))
        return found

    def _filters(self, pod: Pod) -> list[tuple[Mask | None, DeviceFilter]]:
        """Each with its nodes, unless it is for all."""
        claims, devices = self._claims(pod), self._devices.refreshed()
        try:
            if not backed(self.cluster, pod):
                return [(None, DeviceFilter(devices, pod, claims))]
            ways = self._extended_claims(pod)
            # Once something has been written for one way, the pod keeps to that.
            ways = [x for x in ways if x[1] and x[1].allocation] or [
                x for x in ways if pod.extended_claim in ("", x[1] and x[1].name)
            ]
            for problem in filter(None, (self._problem(pod, x) for _, x in ways if x and x.uid)):
                raise UnschedulableError(self, problem)
            return [(x, DeviceFilter(devices, pod, [*claims, y] if y else claims)) for x, y in ways]
        except SelectorError as error:
            raise UnschedulableError(self, f"CEL compile error: {error}") from None

    def device_filter(self, pod: Pod, node_row: int) -> DeviceFilter | None:
        """May raise UnschedulableError."""
        return next(
            (x for nodes, x in self._filters(pod) if nodes is None or nodes[node_row]), None
        )

    def filter(self, pod: Pod) -> ClaimFilter | None:
        if not self.counts.concern(pod):
            return None
        filters = self._filters(pod)

        def check(nodes: View) -> Iterator[FilterFailure]:
            others = nodes.occupied()
            for own, each in filters:
                if own is None:
                    yield from each(nodes)
                    return
                others = others & ~own[nodes.index]
                yield from (x._replace(nodes=x.nodes & own[nodes.index]) for x in each(nodes))
            yield FilterFailure(ELSEWHERE, others, True)

        def assume(node: View) -> Iterator[AssumedObject]:
            found = next(x for own, x in filters if own is None or own[node.numbers[0]])
            # A plan may count on more than this view shows. It is made anew before it starts.
            claims = found.allocated(node) or ()
            return (AssumedObject(RESOURCE_CLAIMS, claim.key, claim) for claim in claims)

        return ClaimFilter(check, assume)

    def score(self, pod: Pod, nodes: View) -> Ints | None:
        """All goes to the nodes with the earliest choices, and of those to any that are ready."""
        lacking = _lacking(self._claims(pod)) if pod.resource_claims else []
        devices, requests = (
            self._devices,
            (x for claim in lacking for x in claim.spec.requests or ()),
        )
        slow = devices.refreshed().usage.slow_to_leave() if lacking else []
        if not (slow or any(each.first_available for each in requests)):
            return None
        later, now = (
            Allocator(devices, lacking, devices.budget(), each).answers(nodes.numbers)
            for each in (devices.usage.now, devices.usage.now.supposing(given=slow))
        )
        ranks = 2 * later + (now == later)
        found: Ints = (ranks == ranks.max()) * MAX_SCORE
        return found

    def explain(self, pod: Pod, nodes: View) -> str:
        devices = self._devices.refreshed()
        if not (devices.taints.in_use and (lacking := _lacking(self._claims(pod)))):
            return ""
        # All that it needs to know, the filter has just found out.
        taint = Allocator(devices, lacking, Budget(0)).taint_on(nodes)
        return taint and f"A free device has the untolerated taint {taint}."

    def prepare(self, pod: Pod) -> Iterator[Patch | Await]:
        for claim in _assumed(pod):
            yield from prepare(self._devices, self.handle.queued[pod.uid].pod, claim)

    def gives_back_for(self, pod: Pod) -> bool:
        return self.counts.concern(pod)

    def _keys_of(self, pod: Pod) -> list[str]:
        ways = self._extended_claims(pod) if backed(self.cluster, pod) else []
        return pod.claim_keys + [claim.key for _, claim in ways if claim]

    def give_back(self, pods: Sequence[Pod], reasons: Collection[str]) -> Iterator[Patch]:
        """A pod that waits holds no device. Nor is it tied to those that it cannot use."""
        uids, blocked = {pod.uid for pod in pods}, ELSEWHERE in reasons
        for key in dict.fromkeys(key for pod in pods for key in self._keys_of(pod)):
            claim = self.cluster.objects(RESOURCE_CLAIMS).get(key)
            if not (claim and claim.allocation) or self.cluster.store.owners(RESOURCE_CLAIMS, key):
                continue
            if binding_conditions.failure(claim, self.cluster.now()):
                self._devices.note_failure(claim.taken)
            staying = tuple(each for each in claim.reserved_for if each.uid not in uids)
            if staying != claim.reserved_for or (not staying and self._fault(claim)):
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

    def _asked(self, pod: Pod) -> tuple[tuple[str, int], ...]:
        """This can be a column, since a pod has a turn whenever one of its claims changes."""
        claims = claims_of(self.cluster, pod) if pod.resource_claims else []
        return tuple(devices_asked(_lacking(claims)).items())

    def node_hint(self, node: Node, pending: Rows[Pod]) -> Mask | bool:
        """Those for which enough devices are free there, or that outrank a pod which has some."""
        if not any((asked := pending.values(self._asked)).ids):
            return True
        free = cache(partial(self.counts.free_on, node))
        found = asked.where(lambda own: all(count <= free(name) for name, count in own))
        precedence, users = self.handle.precedence, self.cluster.pods_on(node.name)
        for user in {precedence.key(x): x for x in users if may_have_devices(x)}.values():
            found |= precedence.above(user, pending)
        return found

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> Mask | bool:
        if isinstance(event, NodeEvent):
            return event.relabelled and pending.flags(may_have_devices)
        if isinstance(event, DevicesFreed):
            # As they are now: a pod that was woken before this one may have taken them.
            devices = self._devices.refreshed()
            rows = [devices.inventory.row(x) for x in event.devices if devices.inventory.get(x)]
            return not (rows and devices.usage.now.taken[rows].all()) or bool(
                devices.usage.now.states[rows].any()
            )
        if isinstance(event, PodEvent) and (old := event.old) and (new := event.new):
            # While its claims were being written, evicting it would have freed nothing.
            settled = old.stage is not new.stage and may_have_devices(new)
            return settled and self.handle.precedence.above(new, pending)
        if rule := event.of(TAINT_RULES):
            return rule.old is not None
        if not (claim := event.of(RESOURCE_CLAIMS)):
            return event.concerns(*self.reads)
        if claim.latest.owner in pending.table and not claim.latest.allocation:
            return pending.values(columns.uid).among([claim.latest.owner])
        naming = pending.table.holding(_keys, claim.latest.key)
        return naming is not None and naming[pending.index]


def dynamic_resources(profile: Profile) -> DynamicResources | None:
    """None if the profile allocates no devices."""
    return next((x for x in profile.claim_plugins if isinstance(x, DynamicResources)), None)
