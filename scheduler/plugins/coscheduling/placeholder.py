"""What a member that is yet to be made is taken to be like."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.framework.profile import Profile
from scheduler.objects.groups.stages import LaterMembers
from scheduler.objects.placement import Affinity, NodeAffinity, PodAffinity, Toleration
from scheduler.objects.pod import Pod
from scheduler.objects.requests import Requests, is_extended
from scheduler.objects.selectors import LabelSelector
from scheduler.scheduling.usable import usable_nodes


def placeholder_for(
    profile: Profile, later: LaterMembers, members: Sequence[Pod], patience: int
) -> Pod:
    """It has no volumes and no devices, since their claims are yet to be made too."""
    like, spec, affinity = later.like, later.like.spec, later.like.spec.affinity
    deadline = spec.deadline_seconds and spec.deadline_seconds + patience
    near, far = (
        _without(x, later.but_for) for x in (affinity.pod_affinity, affinity.pod_anti_affinity)
    )
    affinity = Affinity(affinity.node_affinity, near, far)
    spec = replace(spec, deadline_seconds=deadline, grace_seconds=0, affinity=affinity)
    pod = Pod("", like.namespace, like.name, spec, like.requests, like.labels, group=like.group)
    pod = replace(pod, controller=like.controller, created_at=like.created_at, placeholder=True)
    if later.amounts is not None:
        amounts = later.amounts | {"pods": 1}
        spec = replace(spec, affinity=Affinity(affinity.node_affinity), spread=(), host_ports=())
        pod = replace(pod, spec=spec, labels={}, requests=Requests(amounts, amounts, amounts))
    nodes = View(profile.cluster).only(usable_nodes(profile, [pod]))
    beside = [x for x in members if not x.finished and _nodes_for(x) == _nodes_for(like)]
    if all(
        nodes.allocatable(name).sum(dtype=float)
        >= later.number * amount + sum(x.requests.amounts.get(name, 0) for x in beside)
        for name, amount in pod.requests.amounts.items()
    ) or (later.amounts is None and _has_extended(like)):
        return pod
    # The nodes of the first stage could never hold them, so they are meant for others.
    anywhere = replace(
        spec,
        node_selector=(),
        affinity=replace(spec.affinity, node_affinity=NodeAffinity()),
        tolerations=(Toleration(operator="Exists"),),
    )
    return replace(pod, spec=anywhere)


def _nodes_for(pod: Pod) -> object:
    return pod.spec.node_selector, pod.spec.affinity.node_affinity


def _has_extended(pod: Pod) -> bool:
    """A leader with GPUs is a worker like the others, on the same nodes."""
    return any(map(is_extended, pod.requests.amounts))


def _without(affinity: PodAffinity, label: str) -> PodAffinity:
    def keys(selector: LabelSelector | None) -> Iterator[str]:
        return (each.key for each in selector.requirements) if selector else iter(())

    return replace(
        affinity,
        required=tuple(x for x in affinity.required if label not in keys(x.label_selector)),
    )
