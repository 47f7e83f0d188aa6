"""The devices that drivers publish, the classes that sort them and the rules that taint them."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from scheduler.objects.meta import Fields, Kind, ObjectMeta, shared
from scheduler.objects.placement import Taint, Toleration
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


class DeviceTaint(Taint, frozen=True):
    """Its effect may also be None, or one of a later version. Those only inform."""

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class Device(Struct, frozen=True, gc=False):
    name: str
    traits: Traits
    taints: tuple[DeviceTaint, ...] = ()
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
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: Any = None
    allow_multiple_allocations: Any = None
    binds_to_node: Any = None
    binding_conditions: Any = None


_ALPHA = list(
    zip(DeviceFields.__struct_fields__, DeviceFields.__struct_encode_fields__, strict=True)
)[4:]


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
    return Device(shared(given.name), shared(traits), given.taints, next(iter(alpha), ""))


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


class TaintSelector(Fields, frozen=True):
    """A device must meet all that is set."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    # Kubernetes 1.35 has dropped these two.
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class TaintRule(Struct, frozen=True, gc=False):
    name: str
    taint: DeviceTaint
    # None selects no device.
    selector: TaintSelector | None


class TaintRuleSpec(Fields, frozen=True):
    device_selector: TaintSelector | None = None
    taint: DeviceTaint = DeviceTaint()


class _RuleFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: TaintRuleSpec = TaintRuleSpec()


def _rule(unset: TaintSelector | None, raw: bytes | Raw) -> tuple[ObjectMeta, TaintRule]:
    fields = msgspec.json.decode(raw, type=_RuleFields)
    meta, spec = fields.metadata, fields.spec
    return meta, TaintRule(meta.name, spec.taint, spec.device_selector or unset)


def _rules(
    version: str, *earlier: Kind[TaintRule], unset: TaintSelector | None = None
) -> Kind[TaintRule]:
    return Kind(
        "DeviceTaintRule",
        f"resource.k8s.io/{version}",
        "devicetaintrules",
        _RuleFields,
        partial(_rule, unset),
        namespaced=False,
        optional=True,
        earlier=earlier,
    )


# Whatever its API reference says, 1.34 takes a rule without a selector to taint every device.
TAINT_RULES = _rules("v1", _rules("v1beta2"), _rules("v1alpha3", unset=TaintSelector()))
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
