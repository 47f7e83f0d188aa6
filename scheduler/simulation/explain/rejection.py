"""What the scheduler's own decision says of a pod that does not fit now."""

import math

from scheduler.framework.decision import (
    Blocked,
    Blocker,
    Hold,
    Preempt,
    Reason,
    Rejection,
)
from scheduler.framework.plan import Plan
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import VictimCandidates
from scheduler.scheduling import messages
from scheduler.simulation.explain.explanation import (
    NEVER,
    Explanation,
    Victim,
)
from scheduler.simulation.render.sections import counted
from scheduler.simulation.world import SimulatedCluster


def tell_rejection(
    found: Explanation, world: SimulatedCluster, pod: Pod, rejection: Rejection
) -> None:
    now, diagnosis, blocker = world.timers.now, rejection.diagnosis, rejection.diagnosis.blocker
    found.message, details = messages.render(rejection)[pod.uid]
    if rejection.unit.group or (diagnosis.reason is Reason.UNSUPPORTED and pod.group):
        found.gang = messages.shortfall(rejection) or f"{diagnosis.summary or found.message}."
    if details:
        found.notes.append(f"Its message leaves out other namespaces' names: {details}")
    at, plan = now, rejection.plan if isinstance(rejection, Preempt) else None
    if blocker and blocker.until < math.inf:
        at, plan = blocker.until, blocker.plan
    if blocker and blocker.cause is Blocked.RUNNING:
        _tell_hold(found, world, pod, blocker)
    elif plan:
        found.answer, found.starts_at = "waits" if at > now else "preempts", rfc3339(at)
        found.node = plan.nodes.get(pod.uid)
        found.victims = _victims(world, plan)
        when = f"at {rfc3339(at)}" if at > now else "now"
        how = f"by evicting {counted(len(plan.victims), 'pod')}"
        if all(each.terminating for each in plan.victims):
            how = f"in the place of {counted(len(plan.victims), 'terminating pod')}"
        found.summary = f"Starts {when} on {_where(found, plan)}, {how}."
        if isinstance(rejection, Hold):
            found.notes.append("That room is held for it until then.")
        found.notes.append("It is bound once its victims have gone, after their grace period.")
    elif blocker:
        found.summary = f"{NEVER} {messages.in_the_way(blocker, None)}"
        found.victims = [_victim(blocker.pod, blocker.until, now)]


def _tell_hold(found: Explanation, world: SimulatedCluster, pod: Pod, blocker: Blocker) -> None:
    found.answer, found.node = "waits", blocker.plan.nodes.get(pod.uid)
    where = found.node or "other nodes, for its gang"
    if blocker.until == math.inf:
        found.summary = f"{messages.in_the_way(blocker, None)} Room is held on {where}."
        return
    found.starts_at, found.victims = rfc3339(blocker.until), _victims(world, blocker.plan)
    evicts = f", by evicting {counted(len(found.victims), 'pod')}" * bool(found.victims)
    found.summary = (
        f"Starts by {found.starts_at} on {_where(found, blocker.plan)}, once pods have reached "
        f"their deadlines{evicts}."
    )
    found.notes.append("That room is held for it. It starts sooner if they end sooner.")


def _where(found: Explanation, plan: Plan) -> str:
    others = len(set(plan.nodes.values()) - {found.node})
    if not found.node:
        return "some node"
    return found.node + f" (its gang also on {counted(others, 'other node')})" * bool(others)


def _victim(pod: Pod, time: float, now: float) -> Victim:
    when = None if time <= now else rfc3339(time) if time < math.inf else "never"
    return Victim(pod.namespace, pod.name, pod.node_name, pod.priority, when)


def _victims(world: SimulatedCluster, plan: Plan) -> list[Victim]:
    cluster, preemptor, now = world.cluster, plan.assignments[0], world.timers.now
    rows = cluster.pods.rows(each.uid for each in plan.victims)
    lower = VictimCandidates(world.profile_of(preemptor), preemptor, rows.ints(cluster.row_of), {})
    return [_victim(*each, now) for each in zip(rows, lower.times_of(rows).tolist(), strict=True)]
