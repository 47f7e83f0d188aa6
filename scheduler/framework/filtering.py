"""A profile's filters, prepared for one pod."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.reservations import Reservation
from scheduler.cluster.table import Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.claims import ClaimFilter
from scheduler.framework.points import Filter, FilterFailure, NodeFilter, Plugin, Starts
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod


def not_named(*plugins: str) -> str:
    """The reason on the other nodes, if a pod's affinity names its own."""
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted({'NodeAffinity', *plugins}))}]"


@dataclass
class FilterResult:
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


def _nominees_ahead(profile: Profile, pod: Pod) -> Rows[Pod] | None:
    cluster, precedence, nominees = profile.cluster, profile.precedence, profile.cluster.nominees
    if len(nominees) <= (pod.uid in nominees):
        return None
    rows = nominees.all()
    ahead = rows.occupied() & ~precedence.below(pod, rows)
    if pod.uid in nominees:
        ahead[nominees.row(pod.uid)] = False
    own = cluster.reservations.get(pod.uid)
    if own and own.nominated:
        # It was promised its room first, and does not wait for the victims of later equals too.
        for other in cluster.loads[cluster.row_of(own.pod)].nominees.values():
            if precedence.tied(pod, other) and own.rank < precedence.group_rank(other):
                ahead[nominees.row(other.uid)] = False
    return rows.only(ahead) if ahead.any() else None


class Filtering:
    """Valid while the cluster stays as it is. Making one may raise UnschedulableError."""

    def __init__(
        self,
        profile: Profile,
        pod: Pod,
        starts: Starts | None = Starts.NOW,
        *,
        again: bool = False,
        extra: Filter | None = None,
    ) -> None:
        """Without `starts`, reservations are ignored."""
        self._profile, self._pod, self._cluster = profile, pod, profile.cluster
        self.starts = starts
        self._reserved: list[Rows[Pod]] = []
        last: dict[Plugin, NodeFilter] = {}
        # First, since these may open trials, which would outdate the other filters.
        for plugin in profile.reservation_filters if self._cluster.reservations else ():
            if starts and (check := plugin.filter(pod, starts)):
                last[plugin] = check
                self._reserved += [plugin.ahead_of(pod)] if starts is Starts.LATER else []
        filters = (plugin for plugin in profile.filters if plugin.rechecks or not again)
        self.checks: dict[Plugin, NodeFilter] = {x: f for x in filters if (f := x.filter(pod))}
        self.checks |= last
        if extra and (check := extra.filter(pod)):
            self.checks[extra] = check
        self._ahead = _nominees_ahead(profile, pod)

    def _passes(self, nodes: View) -> Iterator[View]:
        """The pod must fit beside the nominees, yet not depend on them, as they may not come."""
        coming = [*self._reserved, self._ahead] if self._ahead else self._reserved
        if coming and nodes.size == 1:
            # Most checks before a write are of one node, to which nobody else is nominated.
            coming = [x.only(x.ints(self._cluster.row_of) == nodes.numbers[0]) for x in coming]
        if any(each.size for each in coming):
            yield reduce(View.adding, coming, nodes)
        yield nodes

    def with_nominees(self, nodes: View) -> View:
        """With the pods that it must leave room for."""
        return next(self._passes(nodes))

    def failures(self, nodes: View) -> Iterator[FilterFailure]:
        for view in self._passes(nodes):
            for check in self.checks.values():
                yield from check(view)

    def feasible(self, nodes: View) -> Mask:
        failed = ~nodes.flags(columns.present)
        for failure in self.failures(nodes):
            if failure.fatal and (failure.nodes & ~failed).any():
                return np.zeros(nodes.size, np.bool_)
            failed |= failure.nodes
        return ~failed

    def nominee_in_the_way(self) -> Pod | None:
        """For a pod that fits nowhere: a nominee on a node that it would pass without any."""
        if self._ahead is None:
            return None
        nodes = View(self._cluster, self._ahead.ints(self._cluster.row_of))
        failed = ~nodes.flags(columns.present)
        for failure in (failure for check in self.checks.values() for failure in check(nodes)):
            failed |= failure.nodes
        return min(self._ahead.only(~failed), key=self._profile.precedence.own_rank, default=None)

    def place(self, node_name: str, victims: tuple[Pod, ...] = ()) -> Pod:
        """The pod on a node that passes, with the volumes and devices that it gets there."""
        pod, cluster = self._pod.assumed_on(node_name), self._cluster
        checks = [check for check in self.checks.values() if isinstance(check, ClaimFilter)]
        if not (checks and cluster.node(node_name)):
            return pod
        node = self.with_nominees(View.of(cluster, node_name))
        node = node.without(cluster.pods.rows(x.uid for x in victims)) if victims else node
        return replace(pod, assumed_objects=tuple(x for each in checks for x in each.assume(node)))

    def reservation_in_the_way(self, plugin: Plugin, nodes: View) -> Reservation | None:
        """On the first of these nodes to which the plugin objects."""
        for failure in self.checks[plugin](nodes) if plugin in self.checks else ():
            if failure.remedy and failure.nodes.any():
                return failure.remedy(next(iter(nodes.only(failure.nodes)))).reservation
        return None

    def lacking_claims(self) -> int:
        """A bit for the row of each node on which no pod's going would free volumes or devices."""
        nodes = View(self._cluster)
        checks = (check for check in self.checks.values() if isinstance(check, ClaimFilter))
        failed = np.zeros(nodes.size, np.bool_)
        for failure in (
            failure for check in checks for failure in check(nodes) if not failure.fatal
        ):
            failed |= failure.nodes & failure.unresolvable
        return int.from_bytes(np.packbits(failed, bitorder="little").tobytes(), "little")

    def diagnose(self, nodes: View) -> FilterResult:
        result, nominated = self._diagnose(nodes), self._pod.nominated_node_name
        if nodes.cluster.node(nominated) and not_named() in result.reasons:
            # In this reason kube-scheduler also names the plugin that rejected the nominated node.
            there = self._diagnose(View.of(nodes.cluster, nominated))
            reason = not_named(*(each.name for each in there.reached))
            result.reasons[reason] = result.reasons.pop(not_named())
        return result

    def _diagnose(self, nodes: View) -> FilterResult:
        result = FilterResult({}, {}, np.zeros(nodes.size, np.bool_))
        passing = nodes.flags(columns.present)
        for view in self._passes(nodes):
            verdicts = [(plugin, list(check(view))) for plugin, check in self.checks.items()]
            for early in (True, False):
                for plugin, failures in verdicts:
                    heard = [failure for failure in failures if failure.early == early]
                    passing = _hear(result, plugin, heard, passing)
        return result


def _hear(
    result: FilterResult, plugin: Plugin, failures: list[FilterFailure], passing: Mask
) -> Mask:
    failed = hopeless = np.zeros(len(passing), np.bool_)
    for failure in failures:
        nodes = failure.nodes & passing
        if nodes.any() and not result.fatal:
            nodes = passing & ~failed if failure.fatal else nodes
            result.fatal |= failure.fatal
            result.unfinished |= failure.unfinished
            result.reasons[failure.reason] = nodes | result.reasons.get(failure.reason, False)
            result.reached.setdefault(plugin, passing)
            failed = failed | nodes
            hopeless = hopeless | (nodes & failure.unresolvable)
    result.resolvable[failed & ~hopeless] = True
    return passing & ~failed
