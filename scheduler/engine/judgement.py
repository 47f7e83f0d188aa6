"""What a profile makes of a node that somebody else chose for a pod. It changes nothing."""

from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from scheduler.cluster.view import View
from scheduler.framework.decision import Unschedulable
from scheduler.framework.filtering import Filtering
from scheduler.framework.points import Filter, UnschedulableError, UnsupportedError
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import scores
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod


class Grade(StrEnum):
    BEST = auto()
    WORSE = auto()  # feasible, but another node scores higher
    INFEASIBLE = auto()
    UNJUDGED = auto()


class Scored(NamedTuple):
    node_name: str
    # Weighted, by plugin.
    scores: dict[str, int]


class Judgement(NamedTuple):
    grade: Grade
    reasons: tuple[str, ...] = ()
    # For a worse node: that one, and one of the best.
    compared: tuple[Scored, ...] = ()


def judge(profile: Profile, pod: Pod, node_name: str) -> Judgement:
    cluster = profile.cluster
    if not cluster.node(node_name):
        return Judgement(Grade.INFEASIBLE, ("the node does not exist",))
    # Only those that judge nodes too. A gang that is bound one by one is no fault of this Binding.
    for plugin in (each for each in profile.admitters if isinstance(each, Filter)):
        if isinstance(verdict := plugin.admit(Unit(profile, (pod,))), Unschedulable):
            return Judgement(Grade.INFEASIBLE, (verdict.diagnosis.summary or "",))
    try:
        filtering = Filtering(profile, pod)
    except UnschedulableError as error:
        grade = Grade.UNJUDGED if isinstance(error, UnsupportedError) else Grade.INFEASIBLE
        return Judgement(grade, (str(error),))
    nodes, row = View(cluster), cluster.nodes.row(node_name)
    feasible = filtering.feasible(nodes)
    if not feasible[row]:
        reasons = filtering.diagnose(View.of(cluster, node_name)).reasons
        return Judgement(Grade.INFEASIBLE, tuple(reasons))
    if node_name == pod.nominated_node_name:
        return Judgement(Grade.BEST)

    nodes = nodes.only(feasible)
    found = {
        plugin.name: np.broadcast_to(score, nodes.size)
        for plugin, score in scores(profile, pod, nodes).items()
    }
    total = sum(found.values(), np.zeros(nodes.size, np.int64))
    chosen, best = np.count_nonzero(feasible[:row]), int(total.argmax())
    if total[chosen] == total[best]:
        return Judgement(Grade.BEST)
    compared = (
        Scored(nodes.table[nodes.numbers[at]].name, {k: int(v[at]) for k, v in found.items()})
        for at in (chosen, best)
    )
    return Judgement(Grade.WORSE, compared=tuple(compared))
