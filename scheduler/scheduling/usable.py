"""The nodes that pods could use, were those empty."""

from collections.abc import Iterable

from scheduler.cluster import columns
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.profile import Profile
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, Spec
from scheduler.objects.requests import Requests


def usable_nodes(profile: Profile, pods: Iterable[Pod]) -> Mask:
    """Those that any of them could. It is read-only."""
    kinds = {(pod.spec, tuple(pod.requests.amounts.items())) for pod in pods}
    found, *others = (profile.cluster.nodes.derived(_usable_by, profile, *x) for x in kinds)
    for each in others:
        found = found | each
    return found


def _usable_by(
    _: Rows[Node], profile: Profile, spec: Spec, amounts: tuple[tuple[str, int], ...]
) -> Mask:
    nodes, pod = View(profile.cluster), Pod("", "", "", spec, Requests(dict(amounts), {}, {}))
    usable = nodes.flags(columns.present).copy()
    for check in filter(None, (each.filter(pod) for each in profile.filters if each.static)):
        for failure in check(nodes):
            usable &= ~failure.nodes
    for name, amount in (need for each in profile.filters for need in each.needs(pod)):
        usable &= nodes.allocatable(name) >= amount
    return usable
