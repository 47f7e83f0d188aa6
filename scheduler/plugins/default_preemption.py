from collections.abc import Iterator

import numpy as np

from scheduler.cluster.table import Floats, Rows
from scheduler.framework.plugin import Change, Notice, Preemption
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES


class DefaultPreemption(Preemption):
    """Any pod of lower priority may be evicted at any time."""

    points = ("preEnqueue", "postFilter")
    reads = (DISRUPTION_BUDGETS, PRIORITY_CLASSES)

    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        return np.full(victims.size, -np.inf)

    def notices(self, change: Change) -> Iterator[Notice]:
        if change.kind is PRIORITY_CLASSES and change.new and change.new.policy:
            yield Notice(
                change.new.reference,
                "TolerationIgnored",
                "This class has a toleration policy, which a profile with DefaultPreemption "
                "ignores; enable PreemptionToleration instead",
            )
