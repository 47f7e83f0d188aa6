"""All the ways in which a pod comes to be in a group."""

from collections.abc import Callable

from scheduler.objects.groups import (
    annotations,
    early_coscheduling,
    jobset,
    koordinator,
    kubernetes,
    kueue,
    leader_worker_set,
    mpi,
    pod_group,
    spark,
    volcano,
)
from scheduler.objects.groups.membership import Membership
from scheduler.objects.groups.spec import GroupApi, GroupSpec
from scheduler.objects.groups.stages import GangSoFar, LaterMembers
from scheduler.objects.meta import ObjectMeta
from scheduler.objects.pod_fields import PodSpec

# By the API's group.
APIS: dict[str, GroupApi] = {x.kind.group: x for x in (pod_group.API, volcano.API, kubernetes.API)}
GROUP_KINDS = tuple(each.kind for each in APIS.values())
# The first that knows a pod counts.
_MARKING = (
    pod_group,
    volcano,
    annotations,
    leader_worker_set,
    kueue,
    koordinator,
    early_coscheduling,
)
_READERS: list[Callable[[ObjectMeta], Membership | None]] = [x.membership for x in _MARKING]
# What no adapter reads. The first is read only as a label.
_UNREAD = (
    *(pod_group.LABEL, "pod-group.scheduling.sigs.k8s.io"),
    *("yunikorn.apache.org/task-group-name", "pod-group-name"),
)
# The labels and annotations that bear on a pod's gang.
MARKS = frozenset({*(key for adapter in _MARKING for key in adapter.KEYS), *_UNREAD})
# By a label of the pods that it is about.
LATER_MEMBERS: dict[str, Callable[[GangSoFar], list[LaterMembers]]] = {
    each.LABEL: each.later_members for each in (leader_worker_set, jobset, mpi, spark)
}
_ALONE = Membership()


def api_of(group: GroupSpec) -> GroupApi | None:
    """None if only its pods describe it."""
    reference = group.reference
    return (
        APIS.get(reference.api_version.partition("/")[0]) if reference.kind == "PodGroup" else None
    )


def membership_of(meta: ObjectMeta, spec: PodSpec) -> Membership:
    if spec.scheduling_group is not None:
        return kubernetes.membership(meta.namespace, spec.scheduling_group.pod_group_name)
    marked = not (MARKS.isdisjoint(meta.labels) and MARKS.isdisjoint(meta.annotations))
    if not (marked or (meta.annotations and any(map(annotations.misspelt, meta.annotations)))):
        return _ALONE
    try:
        if found := next(filter(None, (read(meta) for read in _READERS)), None):
            return found
    except ValueError as error:
        return Membership(problem=str(error))
    for what, given in (("label", meta.labels), ("annotation", meta.annotations)):
        for key in filter(given.get, _UNREAD):
            how = f"pods join a PodGroup with the label {pod_group.LABEL}"
            return Membership(problem=f"tenure does not support the {what} {key}; {how}")
    return _ALONE
