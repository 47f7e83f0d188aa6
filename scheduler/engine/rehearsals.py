"""Scheduling cycles that say what they decide, and leave the cluster as it is."""

import math
from functools import cached_property

from scheduler.engine.cycles import Cycles
from scheduler.engine.entry import Entry, State
from scheduler.engine.gangs import Muster
from scheduler.engine.reports import Rehearsed
from scheduler.framework.cycle import Placement, Rejection
from scheduler.objects.pod import Pod

_LATER = "It gets its turn once its gang has started."
_SPARE = Rejection(_LATER, shortfall=_LATER)


class Rehearsals(Cycles):
    @cached_property
    def said(self) -> dict[str, object]:
        """The last verdict on each queued pod, by UID."""
        return {}

    def _launch(self, muster: Muster, plan: Placement) -> None:
        nodes = {pod.uid: pod.node_name for pod in plan.places}
        for entry in muster.entries:
            if node_name := nodes.get(entry.pod.uid):
                # With no rejection it sleeps through changes. It takes no room, so any room that
                # came free would otherwise wake every such pod.
                self._park(entry, None, node_name)
            else:
                self._park(entry, _SPARE)
        if muster.gang:
            # Each member that another scheduler binds wakes the rest.
            self._gangs.failed(muster.entries, _SPARE)

    def _reject(self, entries: list[Entry], verdict: Rejection) -> None:
        chosen = verdict.eviction.victims if verdict.eviction else ()
        victims = tuple(pod for pod in chosen if not pod.terminating)
        nodes = {pod.uid: pod.node_name for pod in verdict.nominees if victims}
        for entry in entries:
            node_name = nodes.get(entry.pod.uid, "")
            self._park(
                entry, verdict.told_to(entry.pod.uid), node_name, victims if node_name else ()
            )
            if node_name:
                # A gang's victims are named once.
                victims = ()

    def _park(
        self,
        entry: Entry,
        rejection: Rejection | None,
        node_name: str = "",
        victims: tuple[Pod, ...] = (),
    ) -> None:
        ledger, uid = self._ledger, entry.pod.uid
        ledger.queue.wake(uid)
        retry_at = rejection.retry_at if rejection else math.inf
        ledger.queue.move(uid, State.PARKED, retry_at, rejection=rejection, errors=0)
        message = f"{rejection.message} {rejection.details}".rstrip() if rejection else ""
        # A preemptor's message counts the nodes, which may come and go with no change of plan.
        verdict = (node_name, bool(rejection), {x.uid for x in victims}) if node_name else message
        if self.said.get(uid) != verdict:
            self.said[uid] = verdict
            ledger.reports.append(Rehearsed(entry.pod, node_name, victims, message))
