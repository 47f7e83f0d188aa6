"""Extended resources that a DeviceClass backs. For those the scheduler makes the claim itself."""

from collections.abc import Collection, Mapping
from zlib import crc32

from msgspec.structs import replace

from scheduler.cluster.state import Cluster
from scheduler.framework.commands import Patch
from scheduler.objects.devices import API_VERSION, DEVICE_CLASSES, DeviceClass
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.resource_claims import (
    FINALIZER,
    RESOURCE_CLAIMS,
    DeviceClaim,
    DeviceRequest,
    Request,
    ResourceClaim,
)

# Every class backs the resource that has this before its name.
IMPLICIT = "deviceclass.resource.kubernetes.io/"


def by_resource(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """The names of the classes. Of two for one resource, the first in the alphabet counts."""
    named = sorted(classes.items(), reverse=True, key=lambda each: each[0])
    return {
        each.extended_resource_name: name for name, each in named if each.extended_resource_name
    }


def backed(cluster: Cluster, pod: Pod) -> dict[str, str]:
    """By each such resource that it asks for, the class."""
    if not (pod.spec.extended and (classes := cluster.objects(DEVICE_CLASSES))) or pod.placeholder:
        return {}
    explicit = cluster.store.derived(DEVICE_CLASSES, by_resource)
    names = (each.resource for each in pod.spec.extended)
    found = {x: x.removeprefix(IMPLICIT) if IMPLICIT in x else explicit.get(x, "") for x in names}
    return {resource: name for resource, name in found.items() if name in classes}


def extended_claim(cluster: Cluster, pod: Pod, counted: Collection[str]) -> ResourceClaim | None:
    """On a node that has these resources as devices. Any attempt gives it the same name."""
    classes = {x: name for x, name in backed(cluster, pod).items() if x in counted}
    if not classes:
        return None
    suffix = f"{crc32(repr((pod.uid, sorted(classes.items()))).encode()):08x}"
    name = f"{pod.name[:200].rstrip('.-')}-extended-resources-{suffix}"
    requests = tuple(
        Request(x.request, DeviceRequest(device_class_name=classes[x.resource], count=x.amount))
        for x in pod.spec.extended
        if x.resource in classes and x.amount
    )
    made = cluster.objects(RESOURCE_CLAIMS).get(f"{pod.namespace}/{name}")
    return made or ResourceClaim(pod.namespace, name, "", DeviceClaim(requests), owner=pod.uid)


def creating(claim: ResourceClaim, pod: Pod) -> Patch:
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": pod.name,
        "uid": pod.uid,
        "controller": True,
    }
    metadata = {
        "name": claim.name,
        "namespace": claim.namespace,
        "ownerReferences": [owner],
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "finalizers": [FINALIZER],
    }
    requests = [
        {"name": name, "exactly": {"deviceClassName": x.device_class_name, "count": x.count}}
        for request in claim.spec.requests or ()
        for name, x in request.options.items()
    ]
    body = {"apiVersion": API_VERSION, "kind": RESOURCE_CLAIMS.name, "metadata": metadata}
    after = replace(claim, allocation=None, finalizers=(FINALIZER,))
    spec = {"devices": {"requests": requests}}
    return Patch(RESOURCE_CLAIMS, claim.key, after, body | {"spec": spec}, assumes=False)


def recording(claim: ResourceClaim, pod: Pod) -> Patch:
    """The kubelet learns from the pod's status which container gets which request's devices."""
    names = {each.name for each in claim.spec.requests or ()}
    mappings = [
        {
            "containerName": each.container,
            "resourceName": each.resource,
            "requestName": each.request,
        }
        for each in pod.spec.extended
        if each.request in names
    ]
    record = {"resourceClaimName": claim.name, "requestMappings": mappings}
    return Patch(
        PODS,
        pod.key,
        replace(pod, extended_claim=claim.name),
        {"status": {"extendedResourceClaimStatus": record}},
        "status",
        assumes=False,
        undone="the API server has dropped status.extendedResourceClaimStatus",
    )
