"""An executor that says what it would do, and leaves the cluster as it is."""

from collections.abc import Sequence
from functools import cached_property

from scheduler.engine.executor import Executor
from scheduler.framework.decision import Diagnosis, Preempt, Rejection, Start, Unschedulable
from scheduler.framework.handle import Discretionary
from scheduler.framework.reports import Report
from scheduler.objects.pod import Pod
from scheduler.scheduling import messages


class WouldDo(Report, frozen=True):
    """Bind (a node), leave pending (a message), or preempt (both)."""

    pod: Pod
    node_name: str
    victims: tuple[Pod, ...]
    message: str


class DryRunExecutor(Executor):
    dry_run = True

    @cached_property
    def said(self) -> dict[str, object]:
        """The last verdict on each queued pod, by UID."""
        return {}

    def start(self, start: Start) -> None:
        nodes, spare = start.plan.nodes, Unschedulable(start.unit, Diagnosis())
        for pod in start.unit.pods:
            # It takes no room, so if events woke it, any room that came free would wake them all.
            self.lifecycle.set_aside(pod.uid, None if pod.uid in nodes else spare)
            message = "" if pod.uid in nodes else messages.SPARE
            self._say(pod.uid, nodes.get(pod.uid, ""), (), message)

    def nominate(self, rejection: Rejection) -> None:
        """Only the nominations in pods' statuses count."""

    def reject(self, rejection: Rejection) -> None:
        victims = rejection.plan.running_victims if isinstance(rejection, Preempt) else ()
        nodes = {pod.uid: pod.node_name for pod in rejection.diagnosis.nominees if victims}
        for uid, message in messages.render(rejection).items():
            self.lifecycle.set_aside(uid, rejection)
            self._say(uid, nodes.get(uid, ""), victims * (uid in nodes), " ".join(message).rstrip())
            # A unit's victims are named once.
            victims *= uid not in nodes

    def _say(self, uid: str, node_name: str, victims: tuple[Pod, ...], message: str) -> None:
        # A preemptor's message counts the nodes, which may come and go with no change of plan.
        verdict = (node_name, bool(message), {x.uid for x in victims}) if node_name else message
        if self.said.get(uid) != verdict:
            self.said[uid] = verdict
            self.reports.append(
                WouldDo(self.lifecycle.queued[uid].pod, node_name, victims, message)
            )

    def evict(self, pods: Sequence[Pod], cause: str, terms: Discretionary | None = None) -> None:
        """That is left to their scheduler."""

    def forget(self, uid: str, bound_to: str) -> None:
        self.said.pop(uid, None)

    def next_command(self, *, urgent: bool) -> None:
        """Not even the statuses of pods whose attempt failed."""
