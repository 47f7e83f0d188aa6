"""The group of a gang that has no object, from what its pods say."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from scheduler.objects.groups import jobset
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.meta import Reference
from scheduler.objects.pod import Pod


def declares(pod: Pod) -> bool:
    return bool(pod.spec.gang and pod.spec.gang.size_field)


def _regarding(pod: Pod) -> Reference:
    if found := jobset.reference(pod.namespace, pod.labels):
        return found
    if owner := pod.controller:
        return Reference(owner.api_version, owner.kind, owner.name, owner.uid, pod.namespace)
    return pod.reference


def _weight(pod: Pod) -> tuple[bool, bool, float, int]:
    """Where members disagree, the largest size of a pending one counts, or else the newest."""
    size = pod.spec.gang.size if pod.spec.gang else 0
    living = not (pod.finished or pod.terminating)
    return size > 0, living, pod.created_at if pod.node_name else float("inf"), size


def declared_group(members: Collection[Pod]) -> GroupSpec:
    pod = max(members, key=_weight)
    terms = pod.spec.gang
    assert terms is not None
    return GroupSpec(
        pod.group,
        _regarding(min(members, key=lambda each: (each.created_at, each.uid))),
        max(1, terms.size),
        timeout=terms.timeout,
        size_field=terms.size_field,
        problem="" if terms.size else f"none of its pods gives its size in {terms.size_field}",
    )


def declared_groups(pods: Iterable[Pod]) -> Iterator[GroupSpec]:
    members = defaultdict(list)
    for pod in filter(declares, pods):
        members[pod.group].append(pod)
    return map(declared_group, members.values())
