"""Notices the harm that sharing a cluster can do, and that no scheduler can prevent."""

import math
from typing import NamedTuple

from scheduler.cluster import columns
from scheduler.cluster.table import Table
from scheduler.engine.ledger import Ledger
from scheduler.engine.reports import Conflict, Harm
from scheduler.framework.contention import Rival
from scheduler.framework.plugin import Change
from scheduler.framework.victims import protection
from scheduler.objects.devices import API_VERSION
from scheduler.objects.meta import Reference, rfc3339
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, DeviceId, ResourceClaim

# For a scheduler to show, by a nomination or a Binding, for whom it has evicted a pod.
_NOMINATION_WITHIN = 10.0


class _Eviction(NamedTuple):
    node_name: str
    # The UIDs of the pending pods for which tenure would have evicted it too.
    entitled: set[str]
    conflict: Conflict


class Conflicts:
    def __init__(self, ledger: Ledger, rivals: Table[Rival]) -> None:
        self._ledger, self._cluster, self._rivals = ledger, ledger.cluster, rivals
        # By the victim's UID, those that may turn out to have broken no promise.
        self._evictions: dict[str, _Eviction] = {}
        ledger.listeners.append(self._changed)
        # The keys of the claims that have each device, by the API server's account.
        self._claims: dict[DeviceId, tuple[str, ...]] = {}
        # They are looked at once the watches are fresh: a list shows arrivals before departures.
        self.suspects: dict[str | DeviceId, None] = {}

    def bound(self, pod: Pod) -> None:
        """Before the rest of the engine takes the pod in."""
        old, cluster = self._cluster.pods.get(pod.uid), self._cluster
        if old and math.isfinite(old.scheduled_at):
            if pod.preempted_by and not old.preempted and not old.terminating:
                self._preempted(old, pod.preempted_by)
            return
        node, load = cluster.nodes.get(pod.node_name), cluster.loads.get(pod.node_name)
        if node and load:
            for name, amount in pod.requests.amounts.items():
                if load.requested.get(name, 0) + amount * (not old) > node.allocatable.get(
                    name, math.inf
                ):
                    self.suspects[node.name] = None

    def _preempted(self, pod: Pod, scheduler_name: str) -> None:
        profiles, now = self._ledger.profiles, self._ledger.clock.now
        profile = profiles.get(pod.spec.scheduler_name)
        if scheduler_name in profiles or not profile:
            return
        if (until := protection(profile, pod, now)[0]) <= now:
            return
        span = f"until {rfc3339(until)}" if until < math.inf else "for as long as it ran"
        message = f"The scheduler {scheduler_name} evicted this pod, which was protected {span}."
        conflict = Conflict(Harm.PROTECTED_POD_EVICTED, pod.reference, message)
        # A victim does not show its preemptor, but that is one of the pending pods.
        pending = [x.pod for x in self._rivals if x.scheduler == scheduler_name]
        kinds = {each.priority: each for each in pending if each.priority > pod.priority}
        enough = {k for k, each in kinds.items() if protection(profile, pod, now, each)[0] <= now}
        entitled = {each.uid for each in pending if each.priority in enough}
        if not entitled:
            self._ledger.reports.append(conflict)
        elif entitled.isdisjoint(self._cluster.loads[self._cluster.row_of(pod)].nominees):
            self._evictions[pod.uid] = _Eviction(pod.node_name, entitled, conflict)
            self._ledger.clock.at(now + _NOMINATION_WITHIN, self._unexplained, pod.uid)

    def _changed(self, change: Change) -> None:
        if self._evictions and isinstance(change.new, Pod):
            for uid, each in list(self._evictions.items()):
                if change.new.node_name == each.node_name and change.new.uid in each.entitled:
                    del self._evictions[uid]

    def _unexplained(self, uid: str) -> None:
        if eviction := self._evictions.pop(uid, None):
            self._ledger.reports.append(eviction.conflict)

    def claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        before, after = (set(each.taken if each else ()) for each in (old, new))
        key = next(each.key for each in (old, new) if each)
        for device in before - after:
            if others := tuple(each for each in self._claims.pop(device) if each != key):
                self._claims[device] = others
        for device in after - before:
            if others := self._claims.get(device, ()):
                self.suspects[device] = None
            self._claims[device] = (*others, key)

    def review(self) -> None:
        suspect, _ = self.suspects.popitem()
        if isinstance(suspect, str):
            self._review_node(suspect)
        elif len(keys := self._claims.get(suspect, ())) > 1:
            claim = self._cluster.store.seen(RESOURCE_CLAIMS, keys[-1])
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
            self._ledger.reports.append(
                Conflict(Harm.DEVICE_ALLOCATED_TWICE, about, message, details)
            )

    def _review_node(self, name: str) -> None:
        if (node := self._cluster.node(name)) is None:
            return
        bound = [pod for pod in self._cluster.pods_on(name) if math.isfinite(pod.scheduled_at)]
        excess = [
            f"{format_amount(resource, asked)} of its {format_amount(resource, offered)} {resource}"
            for resource, offered in node.allocatable.items()
            if (asked := sum(columns.request(pod, resource) for pod in bound)) > offered
        ]
        if excess:
            schedulers = ", ".join(sorted({pod.spec.scheduler_name for pod in bound}))
            message = f"Its pods ask for {' and '.join(excess)}. Their schedulers are {schedulers}."
            self._ledger.reports.append(Conflict(Harm.NODE_OVERCOMMITTED, node.reference, message))
