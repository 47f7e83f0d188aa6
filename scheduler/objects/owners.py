"""Objects that matter only for what they select, or for their labels."""

import msgspec
from msgspec import Raw

from scheduler.objects.meta import AnyObject, Fields, Kind, ObjectMeta
from scheduler.objects.selectors import LabelSelector, Selector, equalities


class _MapSpec(Fields, frozen=True):
    selector: dict[str, str] = {}


class _ByMap(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _MapSpec = _MapSpec()


class _SelectorSpec(Fields, frozen=True):
    selector: LabelSelector = LabelSelector()


class _BySelector(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _SelectorSpec = _SelectorSpec()


def _map(raw: bytes | Raw) -> tuple[ObjectMeta, Selector]:
    fields = msgspec.json.decode(raw, type=_ByMap)
    return fields.metadata, equalities(fields.spec.selector)


def _selector(raw: bytes | Raw) -> tuple[ObjectMeta, Selector]:
    fields = msgspec.json.decode(raw, type=_BySelector)
    return fields.metadata, fields.spec.selector.requirements


def _labels(raw: bytes | Raw) -> tuple[ObjectMeta, dict[str, str]]:
    meta = msgspec.json.decode(raw, type=AnyObject).metadata
    return meta, meta.labels


NAMESPACES = Kind("Namespace", "v1", "namespaces", AnyObject, _labels, namespaced=False)
SERVICES = Kind("Service", "v1", "services", _ByMap, _map)
CONTROLLERS = (
    Kind("ReplicationController", "v1", "replicationcontrollers", _ByMap, _map),
    Kind("ReplicaSet", "apps/v1", "replicasets", _BySelector, _selector),
    Kind("StatefulSet", "apps/v1", "statefulsets", _BySelector, _selector),
)
