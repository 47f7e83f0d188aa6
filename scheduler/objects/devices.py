"""The devices that drivers publish, the classes that sort them and the rules that taint them."""

from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from scheduler.objects.meta import Fields, Kind, ObjectMeta, shared
from scheduler.objects.placement import Taint, Toleration
from scheduler.objects.quantity import nanos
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
    # Whether several claims may have it at once, each with a part of its capacity.
    shareable: bool = False


# Names, each with an amount in billionths.
Amounts = tuple[tuple[str, int], ...]


def qualified(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


class CapacityTerms(NamedTuple):
    """One capacity of a device with its request policy, in billionths."""

    # As it is spelt.
    name: str
    total: int
    default: int
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 1

    def consumed(self, asked: int | None) -> int | None:
        """A request is rounded up to what the policy allows. None if nothing would do."""
        amount = self.default
        if asked is not None and self.valid_values:
            return min((x for x in self.valid_values if asked <= x <= self.total), default=None)
        if asked is not None:
            amount = max(asked, self.least)
            amount += (self.least - amount) % self.step
        return amount if amount <= self.total and (self.most or amount) >= amount else None


class DeviceTaint(Taint, frozen=True):
    """Its effect may also be None, or one of a later version. Those only inform."""

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class Device(Struct, frozen=True, gc=False):
    name: str
    traits: Traits
    # Its one node, or else those that can reach it, where None is all.
    node_name: str
    nodes: NodeSelector | None
    taints: tuple[DeviceTaint, ...] = ()
    capacity: tuple[CapacityTerms, ...] = ()
    # By the name of a counter set, what it takes of that while it is allocated.
    counters: tuple[tuple[str, Amounts], ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    # A field in use that tenure cannot honour. Such a device is never allocated.
    unsupported: str = ""

    def consumed(self, asked: Amounts) -> Amounts | None:
        """What a request would take of each capacity, or None if the device cannot meet it."""
        driver, found = self.traits.driver, []
        wanted = {qualified(name, driver): amount for name, amount in asked}
        for each in self.capacity:
            if (amount := each.consumed(wanted.pop(qualified(each.name, driver), None))) is None:
                return None
            found.append((each.name, amount))
        return None if wanted else tuple(found)


class ResourceSlice(Struct, frozen=True, gc=False):
    name: str
    driver: str
    pool: str
    generation: int
    # How many slices the pool has in this generation.
    count: int
    devices: tuple[Device, ...]
    # The nodes of the slice itself, as a device has them.
    node_name: str = ""
    nodes: NodeSelector | None = None
    counter_sets: dict[str, Amounts] = {}


class _Attribute(Fields, frozen=True):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    @property
    def typed(self) -> Attribute | None:
        given = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return next((each for each in given if each[1] is not None), None)


class ValidRange(Fields, frozen=True):
    min: str = "0"
    max: str | None = None
    step: str | None = None


class RequestPolicy(Fields, frozen=True):
    default: str | None = None
    valid_values: tuple[str, ...] = ()
    valid_range: ValidRange = ValidRange()


class DeviceCapacity(Fields, frozen=True):
    value: str = "0"
    request_policy: RequestPolicy = RequestPolicy()

    def named(self, name: str) -> CapacityTerms:
        policy, span = self.request_policy, self.request_policy.valid_range
        return CapacityTerms(
            name,
            nanos(self.value),
            nanos(policy.default or self.value),
            tuple(map(nanos, policy.valid_values)),
            nanos(span.min),
            nanos(span.max) if span.max else None,
            max(1, nanos(span.step or "0")),
        )


class CounterValue(Fields, frozen=True):
    value: str = "0"


class _Counters(Fields, frozen=True):
    """A counter set, which has a name, or what a device consumes of one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, CounterValue] = {}

    @property
    def amounts(self) -> Amounts:
        return shared(tuple((name, nanos(each.value)) for name, each in self.counters.items()))


class _Reach(Fields, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False

    @property
    def nodes(self) -> NodeSelector | None:
        return None if self.node_name or self.all_nodes else self.node_selector or NodeSelector()


class DeviceFields(_Reach, frozen=True):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[_Counters, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    node_allocatable_resource_mappings: Any = None


class _Pool(Fields, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Reach, frozen=True):
    driver: str = ""
    pool: _Pool = _Pool()
    per_device_node_selection: bool = False
    shared_counters: tuple[_Counters, ...] = ()
    devices: tuple[DeviceFields, ...] | None = None


class _SliceFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _SliceSpec = _SliceSpec()


def _device(given: DeviceFields, spec: _SliceSpec) -> Device:
    driver, reach = shared(spec.driver), given if spec.per_device_node_selection else spec
    attributes = {qualified(name, driver): each.typed for name, each in given.attributes.items()}
    traits = Traits(
        driver,
        tuple(shared((name, value)) for name, value in attributes.items() if value),
        shared(tuple((qualified(name, driver), x.value) for name, x in given.capacity.items())),
        given.allow_multiple_allocations,
    )
    unsupported = {
        "spec.devices[].attributes of an unknown type": None in attributes.values(),
        "spec.devices[].nodeAllocatableResourceMappings": given.node_allocatable_resource_mappings,
    }
    return Device(
        shared(given.name),
        shared(traits),
        reach.node_name,
        reach.nodes,
        given.taints,
        shared(tuple(each.named(name) for name, each in given.capacity.items())),
        shared(tuple((each.counter_set, each.amounts) for each in given.consumes_counters)),
        given.binds_to_node,
        given.binding_conditions,
        given.binding_failure_conditions,
        next((name for name, used in unsupported.items() if used), ""),
    )


def _slice(raw: bytes | Raw) -> tuple[ObjectMeta, ResourceSlice]:
    fields = msgspec.json.decode(raw, type=_SliceFields)
    spec = fields.spec
    return fields.metadata, ResourceSlice(
        fields.metadata.name,
        shared(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        tuple(_device(each, spec) for each in spec.devices or ()),
        spec.node_name,
        None if spec.per_device_node_selection else spec.nodes,
        {each.name: each.amounts for each in spec.shared_counters},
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
