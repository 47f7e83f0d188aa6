"""The devices that drivers publish, and the classes that sort them."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from scheduler.objects.meta import Fields, Kind, ObjectMeta, shared
from scheduler.objects.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"

# One of "int", "bool", "string" and "version", and a value of that type.
Attribute = tuple[str, int | bool | str]


class Traits(Struct, frozen=True, gc=False, cache_hash=True):
    """All that a selector sees of a device. Each name is `domain/name`."""

    driver: str
    attributes: tuple[tuple[str, Attribute], ...] = ()
    # Quantities, as they are spelt.
    capacity: tuple[tuple[str, str], ...] = ()


class Device(Struct, frozen=True, gc=False):
    name: str
    traits: Traits
    # A field in use that tenure cannot honour. Such a device is never allocated.
    unsupported: str = ""


class ResourceSlice(Struct, frozen=True, gc=False):
    name: str
    driver: str
    pool: str
    generation: int
    # How many slices the pool has in this generation.
    count: int
    # Its one node, or else those that can reach it, where None is all.
    node_name: str
    nodes: NodeSelector | None
    devices: tuple[Device, ...]


class _Attribute(Fields, frozen=True):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    @property
    def typed(self) -> Attribute | None:
        given = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return next((each for each in given if each[1] is not None), None)


class DeviceCapacity(Fields, frozen=True):
    value: str = "0"


class DeviceFields(Fields, frozen=True):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    taints: Any = None
    consumes_counters: Any = None
    allow_multiple_allocations: Any = None
    binds_to_node: Any = None
    binding_conditions: Any = None


_ALPHA = list(
    zip(DeviceFields.__struct_fields__, DeviceFields.__struct_encode_fields__, strict=True)
)[3:]


class _Pool(Fields, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Fields, frozen=True):
    driver: str = ""
    pool: _Pool = _Pool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[DeviceFields, ...] | None = None


class _SliceFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _SliceSpec = _SliceSpec()


def _device(given: DeviceFields, spec: _SliceSpec) -> Device:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{spec.driver}/{name}"

    attributes = {qualified(name): each.typed for name, each in given.attributes.items()}
    traits = Traits(
        shared(spec.driver),
        tuple(shared((name, value)) for name, value in attributes.items() if value),
        shared(tuple((qualified(name), each.value) for name, each in given.capacity.items())),
    )
    alpha = [f"spec.devices[].{spelt}" for name, spelt in _ALPHA if getattr(given, name)]
    if spec.per_device_node_selection:
        alpha.append("spec.perDeviceNodeSelection")
    if None in attributes.values():
        alpha.append("spec.devices[].attributes of an unknown type")
    return Device(shared(given.name), shared(traits), next(iter(alpha), ""))


def _slice(raw: bytes | Raw) -> tuple[ObjectMeta, ResourceSlice]:
    fields = msgspec.json.decode(raw, type=_SliceFields)
    spec = fields.spec
    reachable = spec.node_name or spec.all_nodes or spec.per_device_node_selection
    return fields.metadata, ResourceSlice(
        fields.metadata.name,
        shared(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        spec.node_name,
        None if reachable else spec.node_selector or NodeSelector(),
        tuple(_device(each, spec) for each in spec.devices or ()),
    )


class _Cel(Fields, frozen=True):
    expression: str = ""


class DeviceSelector(Fields, frozen=True):
    cel: _Cel = _Cel()


class DeviceConfig(Fields, frozen=True):
    opaque: Any = None
    requests: tuple[str, ...] = ()


class DeviceClass(Fields, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource_name: str = ""


class _ClassFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: DeviceClass = DeviceClass()


def _class(raw: bytes | Raw) -> tuple[ObjectMeta, DeviceClass]:
    fields = msgspec.json.decode(raw, type=_ClassFields)
    return fields.metadata, fields.spec


RESOURCE_SLICES = Kind(
    "ResourceSlice",
    API_VERSION,
    "resourceslices",
    _SliceFields,
    _slice,
    namespaced=False,
    optional=True,
)
DEVICE_CLASSES = Kind(
    "DeviceClass",
    API_VERSION,
    "deviceclasses",
    _ClassFields,
    _class,
    namespaced=False,
    optional=True,
)
