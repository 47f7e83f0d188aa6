"""A ResourceClaim: the devices that it asks for, and those that it has been given."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from scheduler.objects.devices import (
    API_VERSION,
    Amounts,
    DeviceConfig,
    DeviceSelector,
    DeviceToleration,
)
from scheduler.objects.meta import Condition, Fields, Kind, ObjectMeta, shared
from scheduler.objects.quantity import nanos
from scheduler.objects.selectors import NodeSelector

# The driver, the pool and the name.
DeviceId = tuple[str, str, str]


# The claim's controller frees the devices of a claim that has it, once no pod reserves that.
FINALIZER = "resource.kubernetes.io/delete-protection"


class _CapacityRequests(Fields, frozen=True):
    requests: dict[str, str] = {}

    def __post_init__(self) -> None:
        for each in self.requests.values():
            nanos(each)


class DeviceRequest(Fields, frozen=True):
    """One way to meet a request. Only an alternative has a name of its own."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _CapacityRequests = _CapacityRequests()
    derived_attributes: Any = None

    @property
    def amounts(self) -> Amounts:
        """Of each device's capacity."""
        return tuple((name, nanos(each)) for name, each in self.capacity.requests.items())


class Request(Fields, frozen=True):
    name: str = ""
    exactly: DeviceRequest | None = None
    first_available: tuple[DeviceRequest, ...] = ()

    @property
    def options(self) -> dict[str, DeviceRequest]:
        """By the name that a result has, the best first."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class Constraint(Fields, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Fields, frozen=True):
    requests: tuple[Request, ...] | None = None
    constraints: tuple[Constraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class _Sent(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Part of a claim's status, which is written as well as read."""


class DeviceResult(_Sent, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    # Its request's. The controller that evicts for taints reads only these.
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    # For a device that it shares.
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, str] = {}

    def __post_init__(self) -> None:
        for each in self.consumed_capacity.values():
            nanos(each)

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class AppliedConfig(_Sent, frozen=True):
    source: str
    opaque: Any = None
    requests: tuple[str, ...] = ()


class Allocated(_Sent, frozen=True):
    results: tuple[DeviceResult, ...] = ()
    config: tuple[AppliedConfig, ...] = ()


class Allocation(_Sent, frozen=True):
    devices: Allocated = Allocated()
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class Consumer(_Sent, frozen=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ResourceClaim(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    spec: DeviceClaim
    resource_version: str = ""
    # The UID of its controller.
    owner: str = ""
    finalizers: tuple[str, ...] = ()
    deleting: bool = False
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    # Those of its devices that are true.
    conditions: tuple[tuple[DeviceId, str], ...] = ()
    # Why it cannot be read. All that is known then is which devices it has, and for whom.
    error: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def results(self) -> tuple[DeviceResult, ...]:
        return self.allocation.devices.results if self.allocation else ()

    @property
    def taken(self) -> list[DeviceId]:
        """Admin access takes a device from nobody."""
        return [each.id for each in self.results if not each.admin_access]


class _Metadata(ObjectMeta, frozen=True):
    finalizers: tuple[str, ...] = ()


class _ClaimSpec(Fields, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class _DeviceStatus(Fields, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[Condition, ...] | None = None


class _ClaimStatus(Fields, frozen=True):
    devices: tuple[_DeviceStatus, ...] = ()
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class _ClaimFields(Fields, frozen=True):
    metadata: _Metadata
    spec: _ClaimSpec = _ClaimSpec()
    status: _ClaimStatus = _ClaimStatus()


def _claim(raw: bytes | Raw) -> tuple[ObjectMeta, ResourceClaim]:
    fields = msgspec.json.decode(raw, type=_ClaimFields)
    meta, status = fields.metadata, fields.status
    return meta, ResourceClaim(
        shared(meta.namespace),
        meta.name,
        meta.uid,
        fields.spec.devices,
        meta.resource_version,
        meta.controller.uid if meta.controller else "",
        shared(meta.finalizers),
        meta.deletion_timestamp is not None,
        status.allocation,
        status.reserved_for,
        tuple(
            ((each.driver, each.pool, each.device), condition.type)
            for each in status.devices
            for condition in each.conditions or ()
            if condition.status == "True"
        ),
    )


class _Results(Fields, frozen=True):
    results: tuple[DeviceResult, ...] = ()


class _Given(Fields, frozen=True):
    devices: _Results = _Results()


class _HeldStatus(Fields, frozen=True):
    allocation: _Given | None = None
    reserved_for: tuple[Consumer, ...] = ()


class _Held(Fields, frozen=True):
    status: _HeldStatus = _HeldStatus()


def _salvage(raw: bytes | Raw, meta: ObjectMeta, error: str) -> ResourceClaim:
    status = msgspec.json.decode(raw, type=_Held).status
    given = status.allocation
    return ResourceClaim(
        meta.namespace,
        meta.name,
        meta.uid,
        DeviceClaim(),
        meta.resource_version,
        allocation=Allocation(Allocated(given.devices.results)) if given else None,
        reserved_for=status.reserved_for,
        error=error,
    )


class _TemplateSpec(Fields, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class _TemplateFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _TemplateSpec = _TemplateSpec()


def _template(raw: bytes | Raw) -> tuple[ObjectMeta, DeviceClaim]:
    fields = msgspec.json.decode(raw, type=_TemplateFields)
    return fields.metadata, fields.spec.spec.devices


RESOURCE_CLAIMS = Kind(
    "ResourceClaim", API_VERSION, "resourceclaims", _ClaimFields, _claim, _salvage, optional=True
)
# Only a simulation reads these. In a cluster, a controller makes the claims.
CLAIM_TEMPLATES = Kind(
    "ResourceClaimTemplate",
    API_VERSION,
    "resourceclaimtemplates",
    _TemplateFields,
    _template,
    optional=True,
)
