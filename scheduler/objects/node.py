"""A node as the scheduler keeps it. A heartbeat changes none of these fields."""

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.avoid_pods import ANNOTATION, Avoids, avoids
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, shared
from scheduler.objects.placement import Taint
from scheduler.objects.quantity import SATURATED, amount, nanos

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Image(Fields, frozen=True, cache_hash=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class Node(Struct, frozen=True, gc=False):
    name: str
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = {}
    images: tuple[Image, ...] = ()
    avoids: Avoids = Avoids()
    declared_features: tuple[str, ...] = ()
    # The resources in `allocatable` that are not the kubelet's, but numbers of devices.
    counted: tuple[str, ...] = ()
    # Kept only while a plugin from another package might read them.
    annotations: dict[str, str] | None = None

    @property
    def for_filters(self) -> object:
        return (
            self.labels,
            self.taints,
            self.unschedulable,
            self.allocatable,
            self.declared_features,
        )

    @property
    def reference(self) -> Reference:
        # The name stands for the UID, as it does in a kubelet's Events.
        return Reference("v1", "Node", self.name, self.name)


class _NodeSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _NodeStatus(Fields, frozen=True):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class _NodeFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


_decode = msgspec.json.Decoder(_NodeFields).decode


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, Node]:
    fields = _decode(raw)
    meta = fields.metadata
    return meta, Node(
        name=meta.name,
        labels={shared(key): shared(value) for key, value in meta.labels.items()},
        taints=shared(fields.spec.taints),
        unschedulable=fields.spec.unschedulable,
        allocatable={
            shared(name): min(SATURATED - 1, amount(name, nanos(text)))
            for name, text in fields.status.allocatable.items()
        },
        images=tuple(map(shared, fields.status.images)),
        avoids=avoids(meta.annotations.get(ANNOTATION, "")),
        declared_features=shared(fields.status.declared_features),
        annotations=meta.kept_annotations,
    )


def _salvage(raw: bytes | Raw, meta: ObjectMeta, error: str) -> Node:
    """A node that cannot be read offers nothing."""
    return Node(meta.name)


NODES = Kind("Node", "v1", "nodes", _NodeFields, _parse, _salvage, namespaced=False)
