"""Chooses among the nodes that pass the filters."""

from zlib import crc32

import numpy as np

from scheduler.cluster.table import Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.points import Plugin
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod


def scores(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Ints | int]:
    """Each plugin's weighted score for the feasible nodes."""
    # Scoring all nodes is quicker than picking most of them out of each column.
    every = View(nodes.cluster) if 3 * nodes.size > len(nodes.table.items) else nodes
    found: dict[Plugin, Ints | int] = {}
    for plugin, weight in profile.scorers.items():
        asked = nodes if plugin.relative else every
        if (score := plugin.score(pod, asked)) is not None:
            score = score if asked is nodes or isinstance(score, int) else score[nodes.index]
            found[plugin] = score if weight == 1 else score * weight
    return found


def best_node(profile: Profile, pod: Pod, nodes: View, feasible: Mask) -> str:
    nodes = nodes if np.count_nonzero(feasible) == nodes.size else nodes.only(feasible)
    total = np.zeros(nodes.size, np.int64)
    if nodes.size > 1:
        for score in scores(profile, pod, nodes).values():
            if not isinstance(score, int):
                total += score
    best = nodes.only(total == total[total.argmax()]).numbers
    # Ties are scattered, as kube-scheduler's dice do, but the same input gives the same answer.
    return nodes.table[best[crc32(pod.name.encode()) % len(best)]].name
