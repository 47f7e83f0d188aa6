"""How often room has lately come free with no eviction."""

from typing import NamedTuple

from scheduler.cluster.events import ClusterEvent, PodEvent
from scheduler.cluster.journal import Journaled
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.handle import Handle, Observer
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Stage
from scheduler.objects.requests import Requests, is_extended

_HOUR = 3600
_MOST_REMEMBERED = 512


class _End(NamedTuple):
    time: float
    node_name: str
    requests: Requests


class Turnover(Observer):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        # A ring, so that a fork can be undone.
        self._ends = Journaled[int, _End](handle.cluster.journal)
        self._count = 0

    def changed(self, event: ClusterEvent) -> None:
        pod = event.old if isinstance(event, PodEvent) and not event.new else None
        if pod and pod.stage is Stage.BOUND and not (pod.preempted or pod.disruption):
            self._put(self._count, _End(self.timers.now, pod.node_name, pod.requests))

    def _put(self, place: int, end: _End) -> None:
        self.cluster.journal.record(setattr, self, "_count", place)
        self._ends[place % _MOST_REMEMBERED], self._count = end, place + 1

    def per_hour(self, unit: Unit) -> float:
        """The ends of pods as large as its own, on nodes that it could use, for each member."""
        pod, nodes, since = unit.pods[0], self.cluster.nodes, self.timers.now - _HOUR
        asked = pod.requests.amounts
        names = [*filter(is_extended, asked)] or asked.keys() & {"cpu", "memory"}
        places = [
            nodes.row(end.node_name)
            for end in self._ends.values()
            if end.time > since
            and end.node_name in nodes
            and all(end.requests.amounts.get(name, 0) >= asked[name] for name in names)
        ]
        if not places:
            return 0
        usable = Filtering(unit.profile, pod, None).diagnose(View(self.cluster)).resolvable
        return round(int(usable[places].sum()) / unit.minimum, 2)
