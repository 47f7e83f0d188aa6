from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler.cluster.table import Floats, Rows
from scheduler.framework.plugin import Args, Change, Notice, Plugin
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES


class PreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError("minCandidateNodesAbsolute: cannot be 0 while the percentage is 0")


class DefaultPreemption(Plugin):
    """Any pod of lower priority may be evicted at any time."""

    points = ("preEnqueue", "postFilter")
    args_type = PreemptionArgs
    reads = (DISRUPTION_BUDGETS, PRIORITY_CLASSES)

    def evictable_from(self, victims: Rows[Pod], preemptor: Pod, now: float) -> Floats:
        return np.full(victims.size, -np.inf)

    def notices(self, change: Change) -> Iterator[Notice]:
        if change.kind is PRIORITY_CLASSES and change.new and change.new.policy:
            yield Notice(
                change.new.reference,
                "TolerationIgnored",
                "This class has a toleration policy, which a profile with DefaultPreemption "
                "ignores; enable PreemptionToleration instead",
            )
