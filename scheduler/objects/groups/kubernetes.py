"""Kubernetes' own PodGroup, as 1.36 and 1.37 have it."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from scheduler.objects.groups.keys import group_key
from scheduler.objects.groups.membership import Membership
from scheduler.objects.groups.spec import GroupApi, GroupSpec, GroupStatus, GroupWait, StatusPatch
from scheduler.objects.groups.topology import TopologyRequest, merged, requested
from scheduler.objects.meta import Condition, Fields, Kind, ObjectMeta, Reference, rfc3339, seconds

# By the API's version, the type of the condition that says whether it has started.
_CONDITIONS = {
    "scheduling.k8s.io/v1beta1": "PodGroupInitiallyScheduled",
    "scheduling.k8s.io/v1alpha2": "PodGroupScheduled",
}


def _key(namespace: str, name: str) -> str:
    return group_key(namespace, name, "PodGroup", "kubernetes")


def membership(namespace: str, name: str) -> Membership:
    """For a pod's `spec.schedulingGroup.podGroupName`."""
    if not name:
        return Membership(
            problem="tenure does not support spec.schedulingGroup without podGroupName"
        )
    return Membership(_key(namespace, name))


class _GangPolicy(Fields, frozen=True):
    min_count: int = 1


class _SchedulingPolicy(Fields, frozen=True):
    gang: _GangPolicy | None = None
    basic: Any = None


class _TopologyKey(Fields, frozen=True):
    key: str = ""


class _Constraints(Fields, frozen=True):
    topology: tuple[_TopologyKey, ...] = ()


class _Spec(Fields, frozen=True):
    scheduling_policy: _SchedulingPolicy = _SchedulingPolicy()
    disruption_mode: Any = None
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    scheduling_constraints: _Constraints = _Constraints()
    resource_claims: tuple[Any, ...] = ()
    parent_composite_pod_group_name: str = ""


class _Status(Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _GroupFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _goes_whole(spec: _Spec) -> bool:
    mode = spec.disruption_mode
    return mode == "PodGroup" or (isinstance(mode, dict) and "all" in mode)


def _unsupported(spec: _Spec) -> Iterator[str]:
    policy, levels = spec.scheduling_policy, spec.scheduling_constraints.topology
    if policy.gang is None and policy.basic is None:
        yield "spec.schedulingPolicy, which is neither gang nor basic"
    if spec.resource_claims:
        yield "spec.resourceClaims"
    if spec.parent_composite_pod_group_name:
        yield "spec.parentCompositePodGroupName"
    if len(levels) > (policy.gang is not None):
        yield "spec.schedulingConstraints, except as one key for a gang"
    if _goes_whole(spec) and policy.gang is None:
        yield "spec.disruptionMode, except for a gang"


def _status(condition: Condition | None) -> GroupStatus:
    if condition is None:
        return GroupStatus()
    if condition.status == "True":
        return GroupStatus("Running")
    return GroupStatus("Pending", waiting=GroupWait("", condition.message))


def _parse(version: str, raw: bytes | Raw) -> tuple[ObjectMeta, GroupSpec]:
    fields = msgspec.json.decode(raw, type=_GroupFields)
    meta, spec, gang = fields.metadata, fields.spec, fields.spec.scheduling_policy.gang
    levels = [TopologyRequest(each.key) for each in spec.scheduling_constraints.topology[:1]]
    requests = [*levels, *filter(None, [requested(meta.annotations)])]
    conditions = (x for x in fields.status.conditions if x.type == _CONDITIONS[version])
    return meta, GroupSpec(
        _key(meta.namespace, meta.name),
        Reference(version, KIND.name, meta.name, meta.uid, meta.namespace),
        max(1, gang.min_count) if gang else 0,
        status=_status(next(conditions, None)),
        created_at=seconds(meta.creation_timestamp) or 0.0,
        topology=merged(requests, "its spec and its annotations") if requests else None,
        size_field="spec.schedulingPolicy.gang.minCount",
        goes_whole=_goes_whole(spec),
        priority_class_name=spec.priority_class_name,
        # The server fills in 0 for a group that names no class.
        priority=spec.priority or None,
        may_preempt=spec.preemption_policy != "Never",
        problem=next((f"tenure does not support its {x}" for x in _unsupported(spec)), ""),
    )


def _stored(group: GroupSpec, status: GroupStatus) -> StatusPatch:
    """Once it is true, the condition is left alone."""
    started = status.started_at < math.inf
    if group.status.phase not in ("", "Pending") or not (started or status.waiting):
        return StatusPatch({}, {})
    condition = {
        "type": _CONDITIONS[group.reference.api_version],
        "status": str(started),
        "reason": "Scheduled" if started else "Unschedulable",
        "message": status.waiting.message if status.waiting and not started else "",
        "lastTransitionTime": rfc3339(status.started_at if started else group.created_at),
    }
    return StatusPatch({"conditions": [condition]}, {})


def _kind(version: str, *earlier: Kind[GroupSpec]) -> Kind[GroupSpec]:
    parse = partial(_parse, version)
    return Kind(
        "PodGroup", version, "podgroups", _GroupFields, parse, optional=True, earlier=earlier
    )


_NEWEST, _EARLIER = _CONDITIONS
KIND = _kind(_NEWEST, _kind(_EARLIER))
API = GroupApi(KIND, _stored, strategic=True)
