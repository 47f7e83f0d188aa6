"""What must be written, and awaited, before a pod that was given devices can be bound."""

from collections.abc import Iterator

from scheduler.framework.claims import Await, ClaimError
from scheduler.framework.commands import Patch
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import FINALIZER, RESOURCE_CLAIMS, Consumer, ResourceClaim
from scheduler.plugins.dynamic_resources import binding_conditions
from scheduler.plugins.dynamic_resources.allocation import protecting, reserving
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.extended import creating, recording
from scheduler.plugins.dynamic_resources.taints import Tolerations


def taint_on(devices: Devices, claim: ResourceClaim, also: Tolerations = ()) -> str:
    """What bars one of the devices that it has been given, in words, if anything does."""
    taints = devices.refreshed().taints
    for result in claim.results if taints.in_use else ():
        if taint := taints.untolerated(result.id, also + result.tolerations):
            return f"device {'/'.join(result.id)} has the untolerated taint {taint}"
    return ""


def _given(claim: ResourceClaim) -> list[object]:
    return [(each.request, each.id, each.share_id) for each in claim.results]


def prepare(devices: Devices, pod: Pod, assumed: ResourceClaim) -> Iterator[Patch | Await]:
    """`pod` is as the watch last showed it."""
    key, now = assumed.key, devices.cluster.now()
    claim = devices.cluster.store.seen(RESOURCE_CLAIMS, key)
    extended = all(each.name != assumed.name for each in pod.resource_claims)
    if claim is None and extended and not assumed.uid:
        yield creating(assumed, pod)
        return
    if claim is None or assumed.uid not in ("", claim.uid) or claim.deleting:
        raise ClaimError(f"ResourceClaim {key} has been deleted")
    if extended and (claim.owner, claim.spec.requests) != (pod.uid, assumed.spec.requests):
        raise ClaimError(f"ResourceClaim {key} was not created for this pod")
    if claim.allocation is None:
        _check_still_free(devices, assumed)
        if earlier := devices.usage.awaited(assumed.taken):
            words = "the claim of a pod that has left to be deallocated"
            yield from (Await(RESOURCE_CLAIMS, each.key, words) for each in earlier)
            return
    elif _given(claim) != _given(assumed):
        raise ClaimError(f"ResourceClaim {key} got allocated elsewhere")
    if claim.allocation is None and FINALIZER not in claim.finalizers:
        yield protecting(claim)
    elif not any(each.uid == pod.uid for each in claim.reserved_for):
        given = claim.allocation or binding_conditions.stamped(assumed, now)
        yield reserving(claim, given, Consumer("pods", pod.name, pod.uid))
    elif failure := binding_conditions.failure(claim, now):
        raise ClaimError(failure)
    elif condition := binding_conditions.awaited(claim):
        yield Await(RESOURCE_CLAIMS, key, condition)
    elif extended and pod.extended_claim != claim.name:
        yield recording(claim, pod)


def _check_still_free(devices: Devices, assumed: ResourceClaim) -> None:
    devices.refreshed()
    for device in assumed.taken:
        if not (stock := devices.inventory.get(device)) or devices.usage.now.is_overused(stock):
            raise ClaimError(f"device {'/'.join(device)} is no longer available")
    if taint := taint_on(devices, assumed):
        raise ClaimError(taint)
