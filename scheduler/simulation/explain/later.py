"""What time alone would change for a pod to which nothing is promised."""

import math
from bisect import bisect_left
from functools import partial

from scheduler.framework.decision import (
    Decision,
    Hold,
    Preempt,
    Reason,
    Rejection,
    Start,
)
from scheduler.objects.groups.topology import WAIT
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.ends import ends_by_itself
from scheduler.plugins.topology.wish import annotated_wish
from scheduler.preemption.candidates import overdue_at
from scheduler.scheduling import messages
from scheduler.simulation.explain.explanation import (
    Explanation,
)
from scheduler.simulation.world import SimulatedCluster


def tell_later(found: Explanation, world: SimulatedCluster, pod: Pod) -> None:
    for tell in (_tell_departures, _tell_end_of_wait, _tell_ends):
        if found.answer == "never":
            tell(found, world, pod)


def _decision_at(world: SimulatedCluster, pod: Pod, time: float) -> Decision:
    with world.what_if():
        world.engine.advance(time)
        return world.engine.preview(pod.uid)


def _tell_end_of_wait(found: Explanation, world: SimulatedCluster, pod: Pod) -> None:
    """Its preference acts as a requirement only for a time."""
    wish = annotated_wish(world.profile_of(pod), pod)
    end = wish.relaxes_at if wish else math.inf
    if end < math.inf and isinstance(_decision_at(world, pod, end), Start | Preempt | Hold):
        found.answer, found.starts_at, found.victims = "waits", rfc3339(end), []
        found.summary = f"It is tried across domains at {found.starts_at}, when its {WAIT} ends."


def _tell_departures(found: Explanation, world: SimulatedCluster, pod: Pod) -> None:
    """Pods that it does not outrank may be terminating anyway."""
    now = world.timers.now
    leaving = [each for each in world.cluster.pods if now < each.deleted_at < math.inf]
    decision_at = partial(_decision_at, world, pod)
    times = sorted({each.deleted_at for each in leaving})
    first = bisect_left(times, True, key=lambda time: isinstance(decision_at(time), Start))
    if first < len(times) and isinstance(start := decision_at(times[first]), Start):
        found.answer, found.starts_at, found.victims = "waits", rfc3339(times[first]), []
        found.node = start.plan.nodes.get(pod.uid)
        where = found.node or "some node"
        found.summary = f"Starts at {found.starts_at} on {where}, once terminating pods have gone."


def _tell_ends(found: Explanation, world: SimulatedCluster, pod: Pod) -> None:
    """Whether it would start once all that ends by itself, running or holding room, has gone."""
    cluster, now = world.cluster, world.timers.now

    def passes(other: Pod) -> bool:
        own = other.uid == pod.uid or (pod.group and other.group == pod.group)
        return ends_by_itself(other) and not own and overdue_at(other) > now

    running = list(filter(passes, cluster.pods))
    coming = list(filter(passes, (*cluster.reserved, *cluster.nominees)))
    if not (running or coming):
        return
    with cluster.journal.trial():
        for each in running:
            cluster.put_pod(each.uid, None)
        for each in coming:
            cluster.put_reservation(each.uid, None)
            cluster.put_nominee(each.uid, None)
        decision = world.engine.preview(pod.uid)
    if isinstance(decision, Start | Preempt | Hold):
        found.answer, found.victims = "waits", []
        found.summary = "It waits for other pods to end. No time is promised yet."
    elif isinstance(decision, Rejection) and decision.diagnosis.reason is Reason.UNSCHEDULABLE:
        diagnosis = decision.diagnosis
        cause = messages.shortfall(decision) or f"{diagnosis.summary or 'there are no nodes'}."
        found.notes.insert(0, f"It would not fit even if all batch pods had ended: {cause}")
