"""A pod's ResourceClaims, and how many devices they ask for."""

from collections import Counter
from collections.abc import Iterable

from scheduler.cluster.state import Cluster
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.pod import Pod
from scheduler.objects.resource_claims import RESOURCE_CLAIMS, DeviceRequest, ResourceClaim
from scheduler.plugins.dynamic_resources.extended import extended_claim
from scheduler.plugins.dynamic_resources.search import MOST_PER_CLAIM
from scheduler.plugins.dynamic_resources.support import MOST_CLAIMS, excess, unsupported_fields


def may_have_devices(pod: Pod) -> bool:
    return bool(pod.resource_claims or pod.spec.extended)


def claims_of(cluster: Cluster, pod: Pod) -> list[ResourceClaim]:
    """Those of its spec that there are."""
    every = cluster.objects(RESOURCE_CLAIMS)
    keys = dict.fromkeys(f"{pod.namespace}/{each.name}" for each in pod.resource_claims)
    return [claim for key in keys if (claim := every.get(key))]


def lacking_on(cluster: Cluster, pod: Pod) -> list[ResourceClaim]:
    """Those that are yet to get devices on the node that it names, unless they never can."""
    node, classes = cluster.node(pod.node_name), cluster.objects(DEVICE_CLASSES)
    claims = *claims_of(cluster, pod), extended_claim(cluster, pod, node.counted if node else ())
    found = [claim for claim in claims if claim and claim.allocation is None]
    if len(found) > MOST_CLAIMS or excess(found, classes):
        return []
    return [
        claim
        for claim in found
        if not any(unsupported_fields(claim))
        and all(
            asked.device_class_name in classes
            for request in claim.spec.requests or ()
            for asked in request.options.values()
        )
    ]


def count_of(request: DeviceRequest) -> int:
    """One more than a claim can have stands for any number that is too large."""
    return min(max(1, request.count), MOST_PER_CLAIM + 1)


def devices_asked(claims: Iterable[ResourceClaim]) -> Counter[str]:
    """The least that they take of each class."""
    asked = Counter[str]()
    for request in (each.exactly for claim in claims for each in claim.spec.requests or ()):
        if request and not request.admin_access:
            asked[request.device_class_name] += count_of(request)
    return asked
