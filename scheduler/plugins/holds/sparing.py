"""A pod that goes before a holder may take its room, but does so only if it fits nowhere else."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.framework.decision import Start, Steps
from scheduler.framework.handle import Handle
from scheduler.framework.points import Args, Filter, FilterFailure, NodeFilter, Review
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.filter import HELD, HoldFilter
from scheduler.scheduling.assign import assign


class _Unpromised(Filter):
    def __init__(self, handle: Handle, holds: HoldFilter) -> None:
        super().__init__(Args(), handle)
        self._holds = holds

    def filter(self, pod: Pod) -> NodeFilter:
        held = np.zeros(len(self.cluster.nodes.items), np.bool_)
        held[self._holds.promises_broken(pod)] = True
        failures = [FilterFailure(HELD, held, unresolvable=True)]
        return lambda nodes: FilterFailure.among(failures, nodes)


class SparePromises(Review):
    points = ("reserve",)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._holds = HoldFilter(handle)

    def review(self, start: Start) -> Steps[Start]:
        unit, cluster = start.unit, self.cluster
        if not cluster.reservations or any(
            pod.uid in cluster.reservations or pod.uid in cluster.nominees for pod in unit.pods
        ):
            return start
        loads = (cluster.loads[cluster.row_of(pod)] for pod in start.plan.assignments)
        rank = self.handle.precedence.rank(unit.pods[0])
        # Holds that bind it have been heard already.
        if not any(
            hold.timed and rank < hold.rank and not (hold.firm and rank[0] == hold.rank[0])
            for load in loads
            for hold in load.reservations.values()
        ):
            return start
        other = yield from assign(replace(unit, extra_filter=_Unpromised(self.handle, self._holds)))
        return Start(unit, other.plan) if other.complete else start

    def still_approves(self, assignments: Sequence[Pod]) -> bool:
        return True
