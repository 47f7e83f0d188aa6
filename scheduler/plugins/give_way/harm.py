"""Notices the harm that sharing a cluster can do, and that no scheduler can prevent."""

import math
from enum import StrEnum
from typing import NamedTuple

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.reports import Report
from scheduler.objects.devices import API_VERSION
from scheduler.objects.meta import Reference, rfc3339
from scheduler.objects.pod import Pod, Stage
from scheduler.objects.quantity import format_amount
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, DeviceId
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.give_way.other_schedulers import OtherSchedulers
from scheduler.preemption.candidates import protection

# For a scheduler to show, by a nomination or a Binding, for whom it has evicted a pod.
_NOMINATION_WITHIN = 10.0


class Harm(StrEnum):
    """Each is the reason of its Event."""

    NODE_OVERCOMMITTED = "NodeOvercommitted"
    DEVICE_ALLOCATED_TWICE = "DeviceAllocatedTwice"
    PROTECTED_POD_EVICTED = "ProtectedPodEvicted"


class Conflict(Report, frozen=True):
    harm: Harm
    regarding: Reference
    message: str
    details: str = ""


class _Eviction(NamedTuple):
    node_name: str
    # The UIDs of the pending pods for which tenure would have evicted it too.
    entitled: set[str]
    conflict: Conflict


class HarmDetector(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._foreign = handle.observer(OtherSchedulers).pods.table
        self._devices = handle.observer(Devices)
        # By the victim's UID, those that may turn out to have broken no promise.
        self._evictions: dict[str, _Eviction] = {}
        # The keys of the claims that have each device, by the API server's account.
        self._claims: dict[DeviceId, tuple[str, ...]] = {}
        # They are looked at once the watches are fresh: a list shows arrivals before departures.
        self._suspects: dict[str | DeviceId, None] = {}

    def started_leading(self) -> None:
        # The last leader has told of these.
        self._suspects.clear()

    def pod_observed(self, uid: str, pod: Pod | None) -> None:
        if not (pod and pod.node_name and self.handle.leading) or pod.finished:
            return
        old, cluster = self.cluster.pods.get(pod.uid), self.cluster
        if old and old.stage is Stage.BOUND:
            if pod.preempted_by and not old.preempted and not old.terminating:
                self._preempted(old, pod.preempted_by)
            return
        node, load = cluster.nodes.get(pod.node_name), cluster.loads.get(pod.node_name)
        if node and load:
            for name, amount in pod.requests.amounts.items():
                if load.requested.get(name, 0) + amount * (not old) > node.allocatable.get(
                    name, math.inf
                ):
                    self._suspects[node.name] = None

    def _preempted(self, pod: Pod, scheduler_name: str) -> None:
        profiles, now = self.handle.profiles, self.timers.now
        profile = profiles.get(pod.spec.scheduler_name)
        if scheduler_name in profiles or not profile:
            return
        if (until := protection(profile, pod, now)[0]) <= now:
            return
        span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it ran"
        message = f"The scheduler {scheduler_name} evicted this pod, which was protected {span}."
        conflict = Conflict(Harm.PROTECTED_POD_EVICTED, pod.reference, message)
        # A victim does not show its preemptor, but that is one of the pending pods.
        pending = [x.pod for x in self._foreign if x.scheduler == scheduler_name]
        kinds = {each.priority: each for each in pending if each.priority > pod.priority}
        enough = {k for k, each in kinds.items() if protection(profile, pod, now, each)[0] <= now}
        entitled = {each.uid for each in pending if each.priority in enough}
        if not entitled:
            self.handle.reports.append(conflict)
        elif entitled.isdisjoint(self.cluster.loads[self.cluster.row_of(pod)].nominees):
            self._evictions[pod.uid] = _Eviction(pod.node_name, entitled, conflict)
            self.timers.after(_NOMINATION_WITHIN, self._unexplained, pod.uid)

    def changed(self, event: ClusterEvent) -> None:
        if self._evictions and isinstance(event, PodEvent | NominationEvent) and event.new:
            for uid, each in list(self._evictions.items()):
                if event.node_name == each.node_name and event.new.uid in each.entitled:
                    del self._evictions[uid]

    def _unexplained(self, uid: str) -> None:
        if eviction := self._evictions.pop(uid, None):
            self.handle.reports.append(eviction.conflict)

    def object_observed(self, event: ClusterEvent) -> None:
        if not (change := event.of(RESOURCE_CLAIMS)):
            return
        before, after = (set(each.taken if each else ()) for each in (change.old, change.new))
        key = change.latest.key
        for device in before - after:
            if others := tuple(each for each in self._claims.pop(device) if each != key):
                self._claims[device] = others
        for device in after - before:
            if others := self._claims.get(device, ()):
                self._suspects[device] = None
            self._claims[device] = (*others, key)

    @property
    def busy(self) -> bool:
        return bool(self._suspects)

    def step(self) -> None:
        suspect, _ = self._suspects.popitem()
        if isinstance(suspect, str):
            self._review_node(suspect)
        elif len(keys := self._claims.get(suspect, ())) > 1 and not self._shared(suspect, keys):
            claim = self.cluster.store.seen(RESOURCE_CLAIMS, keys[-1])
            assert claim is not None
            about = Reference(
                API_VERSION, RESOURCE_CLAIMS.name, claim.name, claim.uid, claim.namespace
            )
            own, other = f"{claim.namespace}/", "a claim of another namespace"
            message, details = (
                f"Device {'/'.join(suspect)} is allocated to {' and to '.join(names)}."
                for names in ([x if x.startswith(own) else other for x in keys], keys)
            )
            details = "" if details == message else details
            self.handle.reports.append(
                Conflict(Harm.DEVICE_ALLOCATED_TWICE, about, message, details)
            )

    def _shared(self, device: DeviceId, keys: tuple[str, ...]) -> bool:
        """Whether each of the claims has a share of it, and no more than it has in all."""
        claims = filter(None, (self.cluster.store.seen(RESOURCE_CLAIMS, key) for key in keys))
        results = [x for each in claims for x in each.results if x.id == device]
        shares = [each for each in results if not each.admin_access]
        return all(each.share_id for each in shares) and self._devices.can_share(device, shares)

    def _review_node(self, name: str) -> None:
        if (node := self.cluster.node(name)) is None:
            return
        bound = [
            pod
            for pod in self.cluster.pods_on(name)
            if pod.stage is Stage.BOUND and not pod.placeholder
        ]
        excess = [
            f"{format_amount(resource, asked)} of its {format_amount(resource, offered)} {resource}"
            for resource, offered in node.allocatable.items()
            if resource not in node.counted
            and (asked := sum(columns.request(pod, resource) for pod in bound)) > offered
        ]
        if excess:
            schedulers = ", ".join(sorted({pod.spec.scheduler_name for pod in bound}))
            message = f"Its pods ask for {' and '.join(excess)}. Their schedulers are {schedulers}."
            self.handle.reports.append(Conflict(Harm.NODE_OVERCOMMITTED, node.reference, message))
