"""The objects of `storage.k8s.io`: who makes volumes, and how many a node can take."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import AnyObject, Fields, Kind, ObjectMeta, seconds, shared
from scheduler.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from scheduler.objects.volume_sources import MIGRATED
from scheduler.objects.volumes import storage

T = TypeVar("T")
F = TypeVar("F", bound="AnyObject")

IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def _kind(
    name: str, plural: str, fields: type[F], keep: Callable[[F], T], *, namespaced: bool = False
) -> Kind[T]:
    def parse(raw: bytes | Raw) -> tuple[ObjectMeta, T]:
        found = msgspec.json.decode(raw, type=fields)
        return found.metadata, keep(found)

    return Kind(name, "storage.k8s.io/v1", plural, fields, parse, namespaced=namespaced)


class StorageClass(Struct, frozen=True, gc=False):
    name: str
    # Empty if it has none.
    provisioner: str
    waits_for_pod: bool
    # None is everywhere.
    nodes: NodeSelector | None
    # Set on a default class. The latest wins.
    default_since: float | None

    @property
    def driver(self) -> str:
        return MIGRATED.get(self.provisioner, self.provisioner)


class _Values(Fields, frozen=True):
    key: str = ""
    values: tuple[str, ...] | None = None


class _TopologyTerm(Fields, frozen=True):
    match_label_expressions: tuple[_Values, ...] = ()


class ClassFields(AnyObject, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()


def _storage_class(fields: ClassFields) -> StorageClass:
    meta = fields.metadata
    terms = tuple(
        NodeSelectorTerm(
            tuple(Requirement(x.key, "In", x.values or ()) for x in term.match_label_expressions)
        )
        for term in fields.allowed_topologies
    )
    is_default = meta.annotations.get(IS_DEFAULT) == "true"
    return StorageClass(
        meta.name,
        "" if fields.provisioner == "kubernetes.io/no-provisioner" else fields.provisioner,
        fields.volume_binding_mode == "WaitForFirstConsumer",
        NodeSelector(terms) if terms else None,
        (seconds(meta.creation_timestamp) or 0) if is_default else None,
    )


class CsiNode(Struct, frozen=True, gc=False):
    name: str
    # By driver: how many volumes can be attached, and the labels that say where one can.
    limits: dict[str, int]
    topology_keys: dict[str, tuple[str, ...]]


class _Allocatable(Fields, frozen=True):
    count: int | None = None


class _NodeDriver(Fields, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()
    topology_keys: tuple[str, ...] | None = None


class _NodeDrivers(Fields, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class _CsiNodeFields(AnyObject, frozen=True):
    spec: _NodeDrivers = _NodeDrivers()


def _csi_node(fields: _CsiNodeFields) -> CsiNode:
    drivers = fields.spec.drivers or ()
    return CsiNode(
        fields.metadata.name,
        {shared(x.name): x.allocatable.count for x in drivers if x.allocatable.count is not None},
        {shared(x.name): shared(x.topology_keys or ()) for x in drivers},
    )


class CsiDriver(Fields, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class _DriverFields(AnyObject, frozen=True):
    spec: CsiDriver = CsiDriver()


class Capacity(Struct, frozen=True, gc=False):
    class_name: str
    # The largest volume that can be made, or -1.
    size: int
    nodes: NodeSelector | None
    # All that is free.
    total: int = 0


class CapacityFields(AnyObject, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | None = None
    maximum_volume_size: str | None = None


def _capacity(fields: CapacityFields) -> Capacity:
    size, topology = fields.maximum_volume_size or fields.capacity, fields.node_topology
    selector = topology.requirements if topology else ()
    return Capacity(
        shared(fields.storage_class_name),
        storage(size) if size and topology else -1,
        NodeSelector((NodeSelectorTerm(selector),)) if selector else None,
        storage(fields.capacity or "0"),
    )


class Attachment(Struct, frozen=True, gc=False):
    node_name: str
    driver: str
    volume_name: str


class _Source(Fields, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _Source = _Source()


class _AttachmentFields(AnyObject, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()


def _attachment(fields: _AttachmentFields) -> Attachment:
    spec = fields.spec
    volume_name = spec.source.persistent_volume_name
    return Attachment(shared(spec.node_name), shared(spec.attacher), volume_name)


STORAGE_CLASSES = _kind("StorageClass", "storageclasses", ClassFields, _storage_class)
CSI_NODES = _kind("CSINode", "csinodes", _CsiNodeFields, _csi_node)
CSI_DRIVERS = _kind("CSIDriver", "csidrivers", _DriverFields, lambda x: x.spec)
CAPACITIES = _kind(
    "CSIStorageCapacity", "csistoragecapacities", CapacityFields, _capacity, namespaced=True
)
ATTACHMENTS = _kind("VolumeAttachment", "volumeattachments", _AttachmentFields, _attachment)
