"""A node as the scheduler keeps it. A heartbeat changes none of these fields."""

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta, shared
from scheduler.objects.placement import Taint
from scheduler.objects.quantity import SATURATED, amount, nanos


class Node(Struct, frozen=True, gc=False):
    name: str
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = {}


class _NodeSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _NodeStatus(Fields, frozen=True):
    allocatable: dict[str, str] = {}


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
    )


def _salvage(raw: bytes | Raw, meta: ObjectMeta, error: str) -> Node:
    """A node that cannot be read offers nothing."""
    return Node(meta.name)


NODES = Kind("Node", "v1", "nodes", _parse, _salvage)
