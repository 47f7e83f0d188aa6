"""Shows a hold to autoscalers, in the one way that they know: as `nominatedNodeName`.

Cluster Autoscaler counts a nominated pod on its node. The node then does not look removable, and a
pod that is kept off it does not seem to fit. But no autoscaler adds a node for a nominated pod, so
the nomination is left out now and then.
"""

from scheduler.framework.decision import Decision, Hold
from scheduler.framework.handle import Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.pod import Pod

# In seconds from a unit's creation: it is not nominated at the start of each period.
_PERIOD, _PAUSE = 600, 60


class HoldNominations(Observer):
    def _phase(self, pod: Pod) -> tuple[bool, float]:
        """Whether it is nominated, and until when that is so."""
        created_at, now = self.handle.precedence.created_at(pod), self.timers.now
        began = created_at + (now - created_at) // _PERIOD * _PERIOD
        return (False, began + _PAUSE) if now < began + _PAUSE else (True, began + _PERIOD)

    def shown_node(self, queued: QueuedPod) -> str:
        hold = self.cluster.reservations.get(queued.pod.uid)
        promises = (queued.rejection and queued.rejection.diagnosis.promises) or {}
        shown = hold and queued.pod.uid in promises and self._phase(queued.pod)[0]
        return hold.pod.node_name if hold and shown else ""

    def decided(self, decision: Decision) -> None:
        if isinstance(decision, Hold) and not self.handle.dry_run:
            for pod in decision.unit.pods:
                self.timers.at(self._phase(pod)[1], self._refresh, pod.uid)

    def dequeued(self, uid: str) -> None:
        self.timers.cancel(self._refresh, uid)

    def _refresh(self, uid: str) -> None:
        queued = self.handle.queued[uid]
        if isinstance(queued.rejection, Hold):
            self.handle.refresh_status(uid)
            self.timers.at(self._phase(queued.pod)[1], self._refresh, uid)
