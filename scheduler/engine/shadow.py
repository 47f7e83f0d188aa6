"""An engine that acts on nothing, and judges the Bindings that others make.

A judgement costs as much as a cycle, and needs the cluster as it was just before. So what the
engine is told waits in a backlog, in order, and is taken in one object to a step.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from scheduler.engine.dry_run import DryRunExecutor
from scheduler.engine.engine import Engine
from scheduler.engine.judgement import Grade, Judgement, judge
from scheduler.framework.profile import ProfileConfig
from scheduler.framework.queued_pod import QueuedPod
from scheduler.framework.reports import Fault, Report
from scheduler.framework.timers import Backoff
from scheduler.objects.meta import Kind
from scheduler.objects.pod import PODS, Pod

# Past this, the oldest are taken in unjudged.
_LONGEST_BACKLOG = 10_000


class Judged(Report, frozen=True):
    """A pending pod was bound."""

    pod: Pod
    node_name: str
    judgement: Judgement


class ShadowEngine(Engine):
    def __init__(
        self,
        profiles: Sequence[ProfileConfig],
        backoff: Backoff,
        now: float,
        current: Callable[[], bool],
    ) -> None:
        """`current` says whether it is being told of every change, as it happens."""
        super().__init__(profiles, backoff, now, executor=DryRunExecutor)
        self._current = current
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

    def step(self) -> bool:
        if self.in_cycle or not self._backlog:
            return super().step()
        self._take_in()
        return False

    def _take_in(self, excuse: str = "") -> None:
        """With an excuse, a Binding is counted but not judged."""
        kind, key, value = self._backlog.popleft()
        if kind is PODS and value and value.node_name and (queued := self.queue.pods.get(key)):
            judgement = self._judge(queued, value.node_name, excuse)
            self.reports.append(Judged(queued.pod, value.node_name, judgement))
        self.reports.checked(super().observe, kind, key, value)

    def _judge(self, queued: QueuedPod, node_name: str, excuse: str) -> Judgement:
        try:
            if not excuse:
                return judge(queued.profile, queued.pod, node_name)
        except Exception as error:
            self.reports.append(Fault(error))
            excuse = str(error)
        return Judgement(Grade.UNJUDGED, (excuse,))
