"""An engine that acts on nothing, and judges the Bindings that others make.

A judgement costs as much as a cycle, and needs the cluster as it was just before. So what the
engine is told waits in a backlog, in order, and is taken in one object to a step.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from scheduler.cluster.gang import Gang
from scheduler.engine.engine import Engine
from scheduler.engine.entry import Entry
from scheduler.engine.ledger import Backoff
from scheduler.engine.rehearsals import Rehearsals
from scheduler.engine.reports import Fault, Judged
from scheduler.framework.judgement import Grade, Judgement, judge
from scheduler.framework.profile import Profile, ProfileConfig
from scheduler.objects.meta import Kind
from scheduler.objects.pod import PODS, Pod

# Past this, the oldest are taken in unjudged.
_LONGEST_BACKLOG = 10_000


class ShadowEngine(Engine):
    def __init__(
        self,
        profiles: Sequence[ProfileConfig],
        backoff: Backoff,
        now: float,
        current: Callable[[], bool],
    ) -> None:
        """`current` says whether it is being told of every change, as it happens."""
        super().__init__(profiles, backoff, now)
        parts = self._statuses, self._bindings, self._launches, self._preemptions
        self._cycles = self._rehearsals = Rehearsals(
            self._ledger, *parts, self.gangs, self._promises
        )
        self._current = current
        for profile in self.profiles.values():
            # It takes no room, so there is nothing to give way with.
            profile.courtesy = None
        self._backlog: deque[tuple[Kind[Any], str, Any]] = deque()

    def keys(self, kind: Kind[Any]) -> Iterable[str]:
        if any(each is kind for each, _, _ in self._backlog):
            self._cut_backlog(0, "a watch broke off")
        return super().keys(kind)

    def observe(self, kind: Kind[Any], key: str, value: Any) -> None:
        self._backlog.append((kind, key, value))
        if self._current():
            self._cut_backlog(_LONGEST_BACKLOG, "changes came faster than they could be judged")
        else:
            self._cut_backlog(0, "a watch broke off")

    def _cut_backlog(self, length: int, excuse: str) -> None:
        while len(self._backlog) > length:
            self.interrupt()
            self._take_in(excuse)

    @property
    def busy(self) -> bool:
        return bool(self._backlog) or super().busy

    def _begin(self) -> None:
        if self._backlog:
            self._take_in()
        else:
            super()._begin()

    def _take_in(self, excuse: str = "") -> None:
        """With an excuse, a Binding is counted but not judged."""
        kind, key, value = self._backlog.popleft()
        if kind is PODS and value and value.node_name and (entry := self.queue.entries.get(key)):
            judgement = self._judge(entry, value.node_name, excuse)
            self.reports.append(Judged(entry.pod, value.node_name, judgement))
        self._ledger.checked(super().observe, kind, key, value)

    def _judge(self, entry: Entry, node_name: str, excuse: str) -> Judgement:
        try:
            if not excuse:
                return judge(entry.profile, entry.pod, node_name)
        except Exception as error:
            self.reports.append(Fault(error))
            excuse = str(error)
        return Judgement(Grade.UNJUDGED, (excuse,))

    def _observe_pending(self, pod: Pod, profile: Profile) -> None:
        self.queue.offer(pod, profile)
        self._ledger.nominate(pod, pod.nominated_node_name)
        self._promises.restore(pod, profile)

    def _leave_queue(self, uid: str, bound_to: str) -> None:
        super()._leave_queue(uid, bound_to)
        self._rehearsals.said.pop(uid, None)

    def _evict(self, gang: Gang, cause: str) -> None:
        """That is left to its scheduler."""

    def next_command(self, *, urgent: bool) -> None:
        """Not even the statuses of PodGroups, or of pods whose attempt failed."""
