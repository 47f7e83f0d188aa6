from collections.abc import Iterator

import numpy as np

from scheduler.cluster.events import ClusterEvent
from scheduler.cluster.table import Floats, Rows
from scheduler.framework.reports import Notice
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.preemption.plugin import Preemption


class DefaultPreemption(Preemption):
    """Any pod of lower priority may be evicted at any time."""

    def evictable_from(self, victims: Rows[Pod], since: Floats, preemptor: Pod) -> Floats:
        return np.full(victims.size, -np.inf)

    def notices(self, event: ClusterEvent) -> Iterator[Notice]:
        if (change := event.of(PRIORITY_CLASSES)) and change.new and change.new.policy:
            yield Notice(
                change.new.reference,
                "TolerationIgnored",
                "This class has a toleration policy, which a profile with DefaultPreemption "
                "ignores; enable PreemptionToleration instead",
            )
