from collections.abc import Iterator

import numpy as np

from scheduler.cluster import columns
from scheduler.cluster.table import Ints, Mask, Rows
from scheduler.cluster.view import View
from scheduler.framework.plugin import MAX_SCORE, Change, Check, Misfit, Plugin, normalized
from scheduler.objects.node import NODES
from scheduler.objects.placement import Taint, repels, tolerated
from scheduler.objects.pod import Pod


class TaintToleration(Plugin):
    points = ("filter", "preScore", "score")

    def filter(self, pod: Pod) -> Check:
        def check(nodes: View) -> Iterator[Misfit]:
            taints = nodes.values(columns.taints)
            if any(taints.ids):
                repelled = taints.where(lambda each: repels(each, pod.spec.tolerations))
                yield Misfit("node(s) had untolerated taint(s)", repelled, unresolvable=True)

        return check

    def score(self, pod: Pod, nodes: View) -> Ints | int:
        def discouraging(taints: tuple[Taint, ...]) -> int:
            return sum(
                taint.effect == "PreferNoSchedule" and not tolerated(taint, pod.spec.tolerations)
                for taint in taints
            )

        taints = nodes.values(columns.taints)
        if not any(map(discouraging, taints.ids)):
            return MAX_SCORE
        return MAX_SCORE - normalized(taints.map(discouraging, np.int64))

    def wakes(self, change: Change, parked: Rows[Pod]) -> Mask | bool:
        kind, old, new = change
        if kind is not NODES or not old or not new or old.taints == new.taints:
            return False
        return parked.values(columns.tolerations).where(
            lambda each: repels(old.taints, each) and not repels(new.taints, each)
        )
