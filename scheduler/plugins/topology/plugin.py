import math
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from scheduler.cluster import columns
from scheduler.cluster.events import ClusterEvent, NodeEvent
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Rows
from scheduler.cluster.view import View
from scheduler.framework.decision import Decision, Rejection, Start
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.plan import Plan
from scheduler.framework.points import (
    Args,
    Filter,
    FilterFailure,
    NodeFilter,
    NodeSet,
    NodeSets,
    Remedy,
    Shortfall,
    UnschedulableError,
    UnsupportedError,
)
from scheduler.framework.reports import Notice
from scheduler.framework.unit import Unit
from scheduler.objects.groups.annotations import SIZE
from scheduler.objects.groups.spec import GROUPS
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.topology import domains, placing
from scheduler.plugins.topology.capacity import may_fit
from scheduler.plugins.topology.room import rooms
from scheduler.plugins.topology.tree import domains_of
from scheduler.plugins.topology.wish import Wish, annotated_wish, placed_members, request_of


def _unknown_label(cluster: Cluster, label: str) -> str:
    """What to say if no node has it."""
    nodes = cluster.nodes.all()
    if not cluster.node_count or nodes.values(columns.label, label).codes.any():
        return ""
    keys = {key for node in cluster.nodes for key in node.labels}
    near = get_close_matches(label, keys, 1) or sorted(x for x in keys if x.endswith(f"/{label}"))
    return f"no node has the topology label {label}" + (f" (is {near[0]} meant?)" if near else "")


def ignored_labels(cluster: Cluster, wish: Wish) -> Iterator[str]:
    """A misspelt level above the gang's own would make one rack of all that share a name."""
    for depth, label in enumerate(wish.levels[: (wish.preferred or wish.required or 0) + 1]):
        if depth != wish.required and (wrong := _unknown_label(cluster, label)):
            what = "Its preference" if depth == wish.preferred else "One of the scheduler's levels"
            yield f"{what} is ignored: {wrong}"


class _Preferences(Observer):
    """What no filter can do for a preference: end its wait, and report a label that is wrong."""

    def decided(self, decision: Decision) -> None:
        pod, profile = decision.unit.pods[0], decision.unit.profile
        if not ((pod.group or pod.spec.topology) and (wish := annotated_wish(profile, pod))):
            return
        if isinstance(decision, Rejection):
            self.timers.at(wish.relaxes_at, self._wake, pod.uid)
        elif isinstance(decision, Start) and decision.unit.group:
            group = self.cluster.objects(GROUPS)[pod.group].reference
            for text in ignored_labels(self.cluster, wish):
                self.handle.reports.append(Notice(group, "UnknownTopologyLabel", text))

    def dequeued(self, uid: str) -> None:
        self.timers.cancel(self._wake, uid)

    def _wake(self, uid: str) -> None:
        self.handle.wake(uid)


class _TooLittleRoom(Filter):
    def filter(self, pod: Pod) -> NodeFilter:
        reason = "node(s) were in a domain with too little room for the gang"
        return lambda nodes: [FilterFailure(reason, nodes.flags(columns.present))]


class GangTopology(Filter, NodeSets):
    """It is in every profile, so that no configuration has a requirement ignored."""

    points = ("filter",)
    node_local = False

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._too_little_room = _TooLittleRoom(args, handle)
        self._too_little_room.name = self.name
        handle.observer(_Preferences)

    def filter(self, pod: Pod) -> NodeFilter | None:
        cluster = self.cluster
        if not ((pod.group or pod.spec.topology) and (request := request_of(cluster, pod))):
            return None
        if request.problem:
            raise UnschedulableError(self, request.problem)
        if request.required and pod.controller and not pod.group:
            what = f"a required topology outside a gang; give the pods the annotation {SIZE}"
            raise UnsupportedError(self, what)
        wish = annotated_wish(self.handle.profile, pod)
        if wish is None or wish.required is None or not wish.binds(pod):
            return None
        depth, domain_of = wish.required, cluster.nodes.derived(domains_of, wish.confined_by)
        label = wish.levels[depth]
        if not domain_of.any() and (wrong := _unknown_label(cluster, label)):
            raise UnschedulableError(self, wrong)
        rows = map(cluster.row_of, placed_members(cluster, wish, pod))
        home = next((row for row in rows if domain_of[row]), None)

        def check(nodes: View) -> Iterator[FilterFailure]:
            own, remedy = domain_of[nodes.index], Remedy("", f"the label {label}", 2)
            yield FilterFailure(
                f"node(s) had no label {label}", own == 0, True, remedy=lambda _: remedy
            )
            if home is not None:
                name = wish.tree(cluster).name(depth, home)
                reason = f"node(s) were outside its gang's {label}, {name}"
                yield FilterFailure(reason, (own != 0) & (own != domain_of[home]), True)

        return check

    def queueing_hint(self, event: ClusterEvent, pending: Rows[Pod]) -> bool:
        """A change to its gang wakes a pod anyway."""
        return isinstance(event, NodeEvent) and (event.relabelled or not event.new)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.group and request_of(self.cluster, pod))

    def may_fit(self, unit: Unit, *, evicting: bool) -> bool:
        return may_fit(unit, evicting=evicting)

    def shortfall(self, unit: Unit) -> Shortfall | None:
        best = None if unit.placed else next(rooms(unit), None)
        if not (best and 0 < best.members < best.needed):
            return None
        needs = f"needs {best.needed} in one {best.label.rpartition('/')[2]}"
        words = f"{needs}; the best, {best.name}, has room for {best.members}"
        wish = annotated_wish(unit.profile, unit.pods[0])
        if wish and wish.relaxes_at < math.inf:
            words += f". That is only a preference from {rfc3339(wish.relaxes_at)} on"
        return Shortfall(self._too_little_room, best.members + unit.minimum - best.needed, words)

    def node_sets(
        self, unit: Unit, tried: Sequence[Plan], evicts_at: float | None
    ) -> Iterator[NodeSet]:
        if evicts_at is None:
            yield from placing.node_sets(unit)
        yield from domains.node_sets(unit, tried, evicts_at)
