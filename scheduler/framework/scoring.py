"""Chooses among the nodes that pass the filters."""

from collections.abc import Iterable, Iterator
from zlib import crc32

import numpy as np

from scheduler.cluster.table import Floats, Ints, Mask
from scheduler.cluster.view import View
from scheduler.framework.points import Plugin, Score
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod

# Packing scores that differ by less are equal, but for rounding.
_TIE = 1e-9


def _weighted(
    profile: Profile, plugins: Iterable[Score], pod: Pod, nodes: View
) -> Iterator[tuple[Score, Ints | int]]:
    # Scoring all nodes is quicker than picking most of them out of each column.
    every = View(nodes.cluster) if 3 * nodes.size > len(nodes.table.items) else nodes
    for plugin in plugins:
        asked, weight = nodes if plugin.relative else every, profile.scorers[plugin]
        if (score := plugin.score(pod, asked)) is not None:
            score = score if asked is nodes or isinstance(score, int) else score[nodes.index]
            yield plugin, score if weight == 1 else score * weight


def _total(profile: Profile, plugins: Iterable[Score], pod: Pod, nodes: View) -> Ints:
    total = np.zeros(nodes.size, np.int64)
    for _, score in _weighted(profile, plugins, pod, nodes) if nodes.size > 1 else ():
        if not isinstance(score, int):
            total += score
    return total


def _packing(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Floats]:
    found = ((x, weight, x.pack(pod, nodes)) for x, weight in profile.packers.items())
    return {plugin: score * weight for plugin, weight, score in found if score is not None}


def preferences(profile: Profile, pod: Pod, nodes: View) -> Ints:
    """The sum of the scores that the pod or the profile asks for."""
    return _total(profile, (x for x in profile.scorers if not x.is_default(pod)), pod, nodes)


def _open_to_packing(pod: Pod, preferred: Ints) -> Mask | bool:
    """A pod's own preferences may differ by a few points, which packing must not outweigh."""
    affinity = pod.spec.affinity
    kinds = affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity
    soft = any(each.when_unsatisfiable == "ScheduleAnyway" for each in pod.spec.spread)
    return preferred == preferred.max() if soft or any(x.preferred for x in kinds) else True


def best_packed(profile: Profile, pod: Pod, nodes: View) -> Mask:
    """The nodes that packing likes best, which are all where it has nothing to say."""
    packed = sum(_packing(profile, pod, nodes).values(), np.zeros(nodes.size))
    best: Mask = packed >= packed.max() - _TIE
    return best


def scores(profile: Profile, pod: Pod, nodes: View) -> dict[Plugin, Ints | int]:
    """Each plugin's weighted score for the feasible nodes. One that only breaks ties has 0."""
    packing, every = _packing(profile, pod, nodes), _weighted(profile, profile.scorers, pod, nodes)
    found: dict[Plugin, Ints | int] = {
        plugin: 0 if packing and plugin.is_default(pod) else score for plugin, score in every
    }
    for plugin, score in packing.items():
        counts = _open_to_packing(pod, preferences(profile, pod, nodes))
        found[plugin] = (score * counts + _TIE).astype(np.int64)
    return found


def best_node(profile: Profile, pod: Pod, nodes: View, feasible: Mask) -> str:
    nodes = nodes if np.count_nonzero(feasible) == nodes.size else nodes.only(feasible)
    plugins: Iterable[Score] = profile.scorers
    if nodes.size > 1 and (packing := _packing(profile, pod, nodes)):
        preferred = preferences(profile, pod, nodes)
        packed = preferred + np.sum([*packing.values()], axis=0) * _open_to_packing(pod, preferred)
        nodes = nodes.only(packed >= packed.max() - _TIE)
        plugins = (each for each in profile.scorers if each.is_default(pod))
    total = _total(profile, plugins, pod, nodes)
    best = nodes.only(total == total[total.argmax()]).numbers
    # Ties are scattered, as kube-scheduler's dice do, but the same input gives the same answer.
    return nodes.table[best[crc32(pod.name.encode()) % len(best)]].name
