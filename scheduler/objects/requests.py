"""How much of a node a pod takes."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from scheduler.objects.caches import cached
from scheduler.objects.pod_fields import Container, PodSpec, PodStatus
from scheduler.objects.quantity import SATURATED, amount, nanos

# After the name of a DeviceClass, it makes that of a resource: the number of its devices.
DEVICES = ".deviceclass.resource.k8s.io/devices"
_Quantities = tuple[tuple[str, str], ...]

# What scoring assumes of a container that asks for nothing, so that such pods still spread.
_ASSUMED = {"cpu": nanos("100m"), "memory": nanos("200Mi")}


class Requests(Struct, frozen=True, gc=False):
    # Only amounts above zero, with the pod's own slot as "pods".
    amounts: dict[str, int]
    # The amounts as NodeResourcesFit scores them, for a pod that arrives and one that stands.
    scored_arriving: dict[str, int]
    scored_standing: dict[str, int]


WHOLE_NODE = Requests({"pods": SATURATED}, {}, {})


def is_device_count(resource: str) -> bool:
    return resource.endswith(DEVICES)


def is_gpu(resource: str) -> bool:
    """Of any vendor, such as `nvidia.com/gpu`, or the devices of a class with that in its name."""
    return resource.endswith("/gpu") or (is_device_count(resource) and "gpu" in resource)


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_scalar(resource: str) -> bool:
    return "/" in resource or resource.startswith(("hugepages-", "attachable-volumes-"))


class ExtendedRequest(NamedTuple):
    """What one container asks of a resource that a DeviceClass might back."""

    container: str
    resource: str
    # 0 if it only uses the devices of another container's request.
    amount: int
    # The name of that request in a claim.
    request: str


def extended_requests(spec: PodSpec) -> tuple[ExtendedRequest, ...]:
    """An init container that ends uses the devices of the main ones, and more if it must."""
    found: list[ExtendedRequest] = []
    # By resource, the requests of later containers.
    later: dict[str, list[ExtendedRequest]] = {}
    for place, container in reversed(list(enumerate(spec.init_containers + spec.containers))):
        ends = place < len(spec.init_containers) and not container.is_sidecar
        names = (name for name in container.resources.requests if "/" in name)
        for number, name in enumerate(sorted(names)):
            lacking = amount(name, nanos(container.resources.requests[name]))
            # No claim can have more requests.
            for other in later.get(name, [])[:32] if ends else ():
                if lacking > 0:
                    found.append(other._replace(container=container.name, amount=0))
                    lacking -= other.amount
            if lacking > 0:
                request = f"container-{place}-request-{number}"
                found.append(ExtendedRequest(container.name, name, lacking, request))
                later.setdefault(name, []).append(found[-1])
    return tuple(reversed(found))


def pod_requests(spec: PodSpec, status: PodStatus) -> Requests:
    actual = {
        each.name: (*each.resources.requests.items(), *each.allocated_resources.items())
        for each in status.container_statuses + status.init_container_statuses
        if each.resources is not None
    }
    pod_level = tuple(spec.resources.requests.items())
    resize = status.condition("PodResizePending") if actual or pod_level else None
    infeasible = resize is not None and resize.reason == "Infeasible"
    if pod_level and status.resources:
        had = (*status.resources.requests.items(), *status.allocated_resources.items())
        had = tuple(each for each in had if each[0] in spec.resources.requests)
        pod_level = had if infeasible and had else pod_level + had

    def running(container: Container) -> _Quantities:
        # During a resize a container holds the most of what it wants, has and was granted.
        wanted = tuple(container.resources.requests.items())
        if container.name not in actual:
            return wanted
        return actual[container.name] + (() if infeasible else wanted)

    return _total(
        tuple(map(running, spec.containers)),
        tuple(
            (True, running(each))
            if each.is_sidecar
            else (False, tuple(each.resources.requests.items()))
            for each in spec.init_containers
        ),
        pod_level,
        tuple(spec.overhead.items()),
    )


@cached
def _total(
    containers: tuple[_Quantities, ...],
    init_containers: tuple[tuple[bool, _Quantities], ...],
    pod_level: _Quantities,
    overhead: _Quantities,
) -> Requests:
    def total(assumed: dict[str, int], pod_level: _Quantities = pod_level) -> dict[str, int]:
        steady: Counter[str] = Counter()
        peak: Counter[str] = Counter()
        for is_sidecar, quantities in init_containers:
            own = assumed | _largest(quantities)
            if is_sidecar:
                steady.update(own)
            else:
                # What it does not name itself is no more than the steady sum will be.
                for name, value in own.items():
                    peak[name] = max(peak[name], value + steady[name])
        for quantities in containers:
            steady.update(assumed | _largest(quantities))
        result = {name: max(steady[name], peak[name]) for name in (*steady, *peak)}
        for name, value in _largest(pod_level).items():
            if name in _ASSUMED or name.startswith("hugepages-"):
                result[name] = value
        for name, value in _largest(overhead).items():
            result[name] = result.get(name, 0) + value
        return {name: amount(name, value) for name, value in result.items()}

    plain = total({})
    every = (*containers, *(each for _, each in init_containers))
    lacking = any(not _ASSUMED.keys() <= dict(quantities).keys() for quantities in every)
    arriving = standing = total(_ASSUMED) if lacking else plain
    if pod_level:
        # kube-scheduler 1.34 scores an arriving pod by its containers alone.
        arriving = total(_ASSUMED, pod_level=())
        named = {name for quantities in (*every, pod_level, overhead) for name, _ in quantities}
        standing = total({name: value for name, value in _ASSUMED.items() if name not in named})
    amounts = {
        name: value
        for name, value in plain.items()
        if value > 0 and (name in ("cpu", "memory", "ephemeral-storage") or is_scalar(name))
    }
    return Requests(amounts | {"pods": 1}, arriving, standing)


def _largest(quantities: _Quantities) -> dict[str, int]:
    largest: dict[str, int] = {}
    for name, text in quantities:
        largest[name] = max(largest.get(name, 0), nanos(text))
    return largest
