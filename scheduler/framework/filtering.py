"""A profile's filters, prepared for one pod."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.hold import Order
from scheduler.cluster.state import Cluster
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.booking import BookingCheck
from scheduler.framework.plugin import Check, Misfit, Plugin, Remedy
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod

# The reason on the other nodes, if a pod's affinity names its own.
NOT_NAMED = "node(s) didn't satisfy plugin(s) [NodeAffinity]"


@dataclass
class Diagnosis:
    """Why nodes fail. On each node, only the first filter that objects is heard."""

    reasons: dict[str, Mask]
    # For each plugin that was heard, the nodes that got as far as it.
    reached: dict[Plugin, Mask]
    # The failing nodes on which an eviction might help.
    resolvable: Mask
    fatal: bool = False
    unfinished: bool = False

    def summary(self) -> str:
        # Sorted as text, "10 ..." before "2 ...", since kube-scheduler does so.
        counts = (f"{np.count_nonzero(nodes)} {reason}" for reason, nodes in self.reasons.items())
        return ", ".join(sorted(counts))


def _nominated_behind(cluster: Cluster, pod: Pod) -> Iterator[str]:
    """Once its hold is a nomination, it does not wait for the victims of later equals too."""
    hold = cluster.holds.get(pod.uid)
    if hold and hold.nominated:
        for other in cluster.loads[cluster.row_of(hold.pod)].nominees.values():
            roster = cluster.roster(other.group)
            if other.priority == pod.priority and hold.order < (
                roster.order if roster else Order.of(other)
            ):
                yield other.uid


class Filtering:
    """Valid while the cluster stays as it is. Making one may raise UnschedulableError."""

    def __init__(
        self, profile: Profile, pod: Pod, *, again: bool = False, starts_in: float | None = 0
    ) -> None:
        """`starts_in` is for the holds, as `HoldRule.check` takes it. None ignores them."""
        held, self._holders = None, None
        if profile.cluster.holds and starts_in is not None:
            # First, since it may open trials, which would outdate the other checks.
            held = profile.holds.check(pod, starts_in)
            self._holders = profile.holds.ahead_of(pod) if held and starts_in == math.inf else None
        filters = (plugin for plugin in profile.filters if plugin.rechecks or not again)
        self.checks: dict[Plugin, Check] = {x: check for x in filters if (check := x.filter(pod))}
        if held:
            self.checks[profile.holds] = held
        if profile.caution and profile.courtesy and starts_in is not None:
            self.checks[profile.courtesy] = profile.caution(pod)
        self._pod, self._cluster = pod, profile.cluster
        self._nominated = pod.nominated_node_name
        self._ahead: Rows[Pod] | None = None
        nominees = profile.cluster.nominees
        if len(nominees) > (pod.uid in nominees):
            rows = nominees.all()
            ahead = rows.occupied() & (rows.ints(columns.priority) >= pod.priority)
            if pod.uid in nominees:
                ahead[nominees.row(pod.uid)] = False
            for uid in _nominated_behind(profile.cluster, pod):
                ahead[nominees.row(uid)] = False
            self._ahead = rows.only(ahead) if ahead.any() else None

    def _passes(self, nodes: View) -> Iterator[View]:
        """The pod must fit beside the nominees, yet not depend on them, as they may not come."""
        if self._holders:
            nodes_then = nodes.adding(self._holders)
            yield nodes_then.adding(self._ahead) if self._ahead else nodes_then
        elif self._ahead:
            yield nodes.adding(self._ahead)
        yield nodes

    def misfits(self, nodes: View) -> Iterator[Misfit]:
        for view in self._passes(nodes):
            for check in self.checks.values():
                yield from check(view)

    def feasible(self, nodes: View) -> Mask:
        failed = ~nodes.flags(columns.present)
        for misfit in self.misfits(nodes):
            if misfit.fatal and (misfit.nodes & ~failed).any():
                return np.zeros(nodes.size, np.bool_)
            failed |= misfit.nodes
        return ~failed

    def nominee_in_the_way(self) -> Pod | None:
        """For a pod that fits nowhere: a nominee on a node that it would pass without any."""
        if self._ahead is None:
            return None
        nodes = View(self._cluster, self._ahead.ints(self._cluster.row_of))
        failed = ~nodes.flags(columns.present)
        for misfit in (misfit for check in self.checks.values() for misfit in check(nodes)):
            failed |= misfit.nodes
        return min(self._ahead.only(~failed), key=Order.of, default=None)

    def place(self, node_name: str) -> Pod:
        """The pod on a node that passes, with the volumes and devices that it gets there."""
        pod, node = self._pod, self._cluster.node(node_name)
        if not (node and (pod.volumes or pod.resource_claims)):
            return replace(pod, node_name=node_name)
        checks = (check for check in self.checks.values() if isinstance(check, BookingCheck))
        bookings = tuple(booking for check in checks for booking in check.book(node))
        return replace(pod, node_name=node_name, bookings=bookings)

    def remedy(self, plugin: Plugin, nodes: View) -> Remedy | None:
        """On the first of these nodes to which the plugin objects."""
        for misfit in self.checks[plugin](nodes) if plugin in self.checks else ():
            if misfit.remedy and misfit.nodes.any():
                return misfit.remedy(next(iter(nodes.only(misfit.nodes))))
        return None

    def without_bookings(self) -> int:
        """A bit for the row of each node on which the pod cannot have its volumes or devices."""
        nodes = View(self._cluster)
        checks = (check for check in self.checks.values() if isinstance(check, BookingCheck))
        failed = np.zeros(nodes.size, np.bool_)
        for misfit in (misfit for check in checks for misfit in check(nodes) if not misfit.fatal):
            failed |= misfit.nodes
        return int.from_bytes(np.packbits(failed, bitorder="little").tobytes(), "little")

    def diagnose(self, nodes: View) -> Diagnosis:
        diagnosis = self._diagnose(nodes)
        if NOT_NAMED in diagnosis.reasons and nodes.cluster.node(self._nominated):
            # In this reason kube-scheduler also names the plugin that rejected the nominated node.
            there = self._diagnose(View.of(nodes.cluster, self._nominated))
            names = " ".join(sorted({"NodeAffinity", *(each.name for each in there.reached)}))
            reason = NOT_NAMED.replace("NodeAffinity", names)
            diagnosis.reasons[reason] = diagnosis.reasons.pop(NOT_NAMED)
        return diagnosis

    def _diagnose(self, nodes: View) -> Diagnosis:
        diagnosis = Diagnosis({}, {}, np.zeros(nodes.size, np.bool_))
        passing = nodes.flags(columns.present)
        for view in self._passes(nodes):
            verdicts = [(plugin, list(check(view))) for plugin, check in self.checks.items()]
            for early in (True, False):
                for plugin, misfits in verdicts:
                    heard = [misfit for misfit in misfits if misfit.early == early]
                    passing = _hear(diagnosis, plugin, heard, passing)
        return diagnosis


def _hear(diagnosis: Diagnosis, plugin: Plugin, misfits: list[Misfit], passing: Mask) -> Mask:
    failed = hopeless = np.zeros(len(passing), np.bool_)
    for misfit in misfits:
        nodes = misfit.nodes & passing
        if nodes.any() and not diagnosis.fatal:
            nodes = passing & ~failed if misfit.fatal else nodes
            diagnosis.fatal |= misfit.fatal
            diagnosis.unfinished |= misfit.unfinished
            diagnosis.reasons[misfit.reason] = nodes | diagnosis.reasons.get(misfit.reason, False)
            diagnosis.reached.setdefault(plugin, passing)
            failed = failed | nodes
            hopeless = hopeless | (nodes & misfit.unresolvable)
    diagnosis.resolvable[failed & ~hopeless] = True
    return passing & ~failed
