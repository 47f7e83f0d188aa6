"""Each held node as its holder will find it: who can be evicted by then, and what is to spare."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scheduler.cluster.hold import Hold
from scheduler.cluster.state import Cluster, Load
from scheduler.cluster.table import Rows, Table
from scheduler.framework.profile import Profile
from scheduler.framework.victims import Lower, overdue_at
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES


class Outlook(NamedTuple):
    hold: Hold
    # The UIDs of the pods that the holder may evict at its time.
    evictable: frozenset[str]
    # Of each resource that it asks for, what is left beside it and the earlier holders.
    spare: dict[str, int]
    # Among the holders of its node, from 1.
    place: int


def lower_on(profile: Profile, preemptor: Pod, load: Load) -> Lower:
    """As the search for victims sees one node, at a cost that does not grow with the cluster."""
    cluster = profile.cluster
    groups = {pod.group for pod in load.pods.values() if pod.group}
    mates = (pod.uid for key in groups if (gang := cluster.gang(key)) for pod in gang.placed)
    pods = Rows(cluster.pods, np.sort(cluster.pods.rows({*load.pods, *mates}).numbers))
    row = np.array([cluster.nodes.row(load.name)])
    return Lower(profile, preemptor, row, cluster.now(), {}, pods)


def _new_token(_: object) -> object:
    return object()


class Outlooks:
    """Worked out again only for the nodes that have changed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table: Table[Outlook] = Table()
        self._version, self._classes = -1, object()
        self._holders: dict[int, list[str]] = {}
        # By the node's row: pods that can change while the node does not, and how they stood.
        self._watched: dict[int, tuple[list[Pod], list[object]]] = {}

    def get(self, uid: str) -> Outlook:
        return self._table[self._table.row(uid)]

    def all(self) -> Rows[Outlook]:
        cluster, loads = self._cluster, self._cluster.loads
        rows = set(loads.changed_since(self._version) if self._version < loads.version else ())
        classes = cluster.store.derived(PRIORITY_CLASSES, _new_token)
        if classes is not self._classes:
            rows.update(self._holders)
        rows.update(row for row, (x, seen) in self._watched.items() if seen != self._standing(x))
        self._version, self._classes = loads.version, classes
        for row in rows:
            self._watched.pop(row, None)
            for uid in self._holders.pop(row, ()):
                self._table.put(uid, None)
        for row in sorted(rows):
            if (load := loads.items[row]) and load.holds:
                self._look_at(row, load)
        return self._table.all()

    def _standing(self, pods: list[Pod]) -> list[object]:
        now, gang_of = self._cluster.now(), self._cluster.gang
        return [
            (
                overdue_at(pod) <= now,
                (gang := gang_of(pod.group)) and (gang.lacking > 0, gang.started_at, gang.priority),
            )
            for pod in pods
        ]

    def _look_at(self, row: int, load: Load) -> None:
        node = self._cluster.nodes[row]
        self._holders[row] = list(load.holds)
        if watched := [pod for pod in load.pods.values() if pod.group or pod.terminating]:
            self._watched[row] = watched, self._standing(watched)
        promised: list[Pod] = []
        known: dict[object, Lower] = {}
        for hold in sorted(load.holds.values(), key=lambda each: (each.order, each.pod.uid)):
            holder, like = hold.pod, (hold.profile, hold.pod.priority, hold.pod.group)
            promised.append(holder)
            if like not in known:
                known[like] = lower_on(hold.profile, holder, load)
            lower = known[like]
            gone = frozenset(x.uid for x in lower.pods.only(lower.evictable_from <= hold.until))
            taken = Counter[str]()
            for pod in (
                *promised,
                *(pod for pod in load.pods.values() if pod.uid not in gone),
                *(pod for pod in load.nominees.values() if pod.priority >= holder.priority),
            ):
                taken.update(pod.requests.amounts)
            offered = (name for name in holder.requests.amounts if name in node.allocatable)
            spare = {name: max(0, node.allocatable[name] - taken[name]) for name in offered}
            self._table.put(holder.uid, Outlook(hold, gone, spare, len(promised)))
