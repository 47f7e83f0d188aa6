"""What a gang asks of the topology, from its PodGroup and its members together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.cluster.state import Cluster
from scheduler.framework.profile import Profile
from scheduler.framework.unit import Unit
from scheduler.objects.groups.keys import group_title
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.groups.topology import TopologyRequest, merged
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.affinity import forced_key, preferred_key
from scheduler.plugins.topology.racks import configured_levels
from scheduler.plugins.topology.tree import Tree


class Wish(NamedTuple):
    # Node labels, the widest first, and the places among them of the two that it names.
    levels: tuple[str, ...]
    required: int | None
    preferred: int | None
    # The PodGroup asks it of all members, and not only those that have an annotation.
    of_all: bool = True
    # When its preference stops being a requirement.
    relaxes_at: float = math.inf

    def binds(self, pod: Pod) -> bool:
        return self.of_all or pod.spec.topology is not None

    def tree(self, cluster: Cluster) -> Tree:
        return cluster.nodes.derived(Tree, self.levels)

    @property
    def confined_by(self) -> tuple[str, ...]:
        """The levels down to the required one."""
        return () if self.required is None else self.levels[: self.required + 1]


def request_of(cluster: Cluster, pod: Pod) -> TopologyRequest | None:
    """That of its whole gang."""
    if not pod.group:
        return pod.spec.topology
    group, roster = cluster.objects(GROUPS).get(pod.group), cluster.groups.roster(pod.group)
    given = {
        pod.spec.topology,
        group.topology if group else None,
        *(roster.topologies if roster else ()),
    }
    if len(requests := list(filter(None, given))) < 2:
        return next(iter(requests), None)
    return merged(requests, f"the members of {group_title(pod.group)}")


def _wish_for(profile: Profile, required: str, preferred: str) -> Wish:
    """A label outside the levels is a tree of one level."""
    levels = configured_levels(profile)
    if required and required not in levels:
        levels = (required, *levels) if preferred in levels else (required,)
    if preferred and preferred not in levels:
        levels = (*levels[: levels.index(required) + 1 if required else 0], preferred)
    hard, soft = (levels.index(each) if each else None for each in (required, preferred))
    return Wish(levels, hard, None if hard is not None and (soft or 0) <= hard else soft)


def annotated_wish(profile: Profile, pod: Pod) -> Wish | None:
    cluster = profile.cluster
    if not ((request := request_of(cluster, pod)) and (request.required or request.preferred)):
        return None
    group, roster = cluster.objects(GROUPS).get(pod.group), cluster.groups.roster(pod.group)
    of_all = bool(
        group and group.topology and (group.topology.required or group.topology.preferred)
    )
    wish = _wish_for(profile, request.required, request.preferred)._replace(of_all=of_all)
    until = (roster.oldest if roster else pod).created_at + request.wait
    if request.wait and wish.preferred is not None and cluster.now() < until:
        return wish._replace(required=wish.preferred, preferred=None, relaxes_at=until)
    return wish


def wish_of(unit: Unit) -> tuple[Wish, Unit] | None:
    """By annotations, or else by affinity. With the members that it concerns."""
    if wish := annotated_wish(unit.profile, unit.pods[0]):
        part = unit if wish.of_all else unit.part([x for x in unit.pods if x.spec.topology])
        return (wish, part) if part.pods else None
    required, preferred = forced_key(unit), preferred_key(unit)
    if not (required or preferred):
        return None
    levels, hard, soft, *_ = _wish_for(unit.profile, required, preferred)
    # To affinity, racks of one name are one, in whichever blocks they are.
    skipped = hard or 0
    return Wish(levels[skipped:], hard and 0, soft and soft - skipped), unit


def placed_members(cluster: Cluster, wish: Wish, pod: Pod) -> Iterator[Pod]:
    """The others that it must be near."""
    uids = filter(cluster.pods.__contains__, cluster.groups.members.get(pod.group, ()))
    for other in filter(None, map(cluster.pods.get, uids)):
        if other.uid != pod.uid and not other.terminating and wish.binds(other):
            yield other
