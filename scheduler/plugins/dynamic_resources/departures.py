"""Remembers the pods that have left until their claims are deallocated, and wakes others."""

from msgspec.structs import replace

from scheduler.cluster.events import ClusterEvent, NominationEvent, PodEvent, ReservationEvent
from scheduler.cluster.journal import Journaled
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.pod import Pod, PodClaim, Spec
from scheduler.objects.requests import Requests
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, DeviceId, ResourceClaim
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.inventory import is_local
from scheduler.plugins.dynamic_resources.pod_claims import may_have_devices
from scheduler.plugins.dynamic_resources.usage import will_be_deallocated

# In seconds. A claim that takes longer counts as stuck, and its devices as taken.
_DEALLOCATED_WITHIN = 300


class DevicesFreed(ClusterEvent, frozen=True):
    """Other than by a pod's leaving their node, which is an event of its own."""

    # Empty if network devices are no longer kept for a pod.
    devices: frozenset[DeviceId]


class Departures(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self._devices = handle.observer(Devices)
        # The names of the nodes to look at.
        self._nominated = Journaled[str, None](self.cluster.journal)

    def restore(self, queued: QueuedPod) -> None:
        if queued.pod.nominated_node_name and may_have_devices(queued.pod):
            self._nominated[queued.pod.nominated_node_name] = None

    @property
    def busy(self) -> bool:
        return bool(self._nominated)

    def step(self) -> None:
        """A nominee's victims may have gone before this process saw them."""
        cluster, name = self.cluster, self._nominated.popitem()[0]
        usage = self._devices.refreshed().usage
        for claim in usage.claims_near(cluster.nodes.row(name)) if cluster.node(name) else ():
            for user in claim.reserved_for:
                if not any(
                    user.uid in x for x in (cluster.pods, cluster.departed, self.handle.queued)
                ):
                    pod = Pod(user.uid, claim.namespace, user.name, Spec(), Requests({}, {}, {}))
                    cluster.put_departed(
                        pod.uid, replace(pod, resource_claims=(PodClaim(claim.name),))
                    )
                    self.timers.after(_DEALLOCATED_WITHIN, self._forget, pod.uid)

    def changed(self, event: ClusterEvent) -> None:
        if isinstance(event, PodEvent):
            if event.old and event.old.uid in self.cluster.departed:
                self._left(event.old)
        elif isinstance(event, NominationEvent | ReservationEvent):
            if event.new and event.new.uid in self.cluster.departed:
                # It is to come back to its devices.
                self._forget(event.new.uid)
            if event.old and may_have_devices(event.old) and self._devices.refreshed().networked:
                self.handle.wake_on(DevicesFreed(frozenset()))
        elif (change := event.of(RESOURCE_CLAIMS)) and (old := change.old) and old.allocation:
            freed = frozenset(old.taken).difference(change.new.taken if change.new else ())
            if freed and not self._announced(old):
                self.handle.wake_on(DevicesFreed(freed))
            for pod in filter(None, (self.cluster.departed.get(x.uid) for x in old.reserved_for)):
                if not self._reserves(pod):
                    self._forget(pod.uid)

    def _left(self, pod: Pod) -> None:
        if self._reserves(pod):
            self.timers.after(_DEALLOCATED_WITHIN, self._forget, pod.uid)
        else:
            self._forget(pod.uid)

    def _reserves(self, pod: Pod) -> bool:
        claims = filter(None, (self.cluster.store.seen(RESOURCE_CLAIMS, x) for x in pod.claim_keys))
        return any(each.uid == pod.uid for claim in claims for each in claim.reserved_for)

    def _forget(self, uid: str) -> None:
        self.timers.cancel(self._forget, uid)
        self.cluster.put_departed(uid, None)

    def _announced(self, claim: ResourceClaim) -> bool:
        users = (each.uid in self.cluster.departed for each in claim.reserved_for)
        if not (will_be_deallocated(claim) and all(users)):
            return False
        stocks = filter(None, map(self._devices.refreshed().inventory.get, claim.taken))
        return all(is_local(each) and each.slice.node_name for each in stocks)
