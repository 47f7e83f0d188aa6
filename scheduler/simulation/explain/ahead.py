"""The pending pods that come before one, and the room that they hold."""

from collections import Counter
from operator import itemgetter
from typing import NamedTuple

from scheduler.cluster.reservations import Rank, Reservation
from scheduler.framework.decision import (
    Decision,
    Hold,
    PlaceInLine,
    Preempt,
    Rejection,
    Start,
)
from scheduler.framework.handle import Observer
from scheduler.framework.queued_pod import State
from scheduler.framework.unit import shape
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.backfill.line import Line
from scheduler.queue.jobs import job_name
from scheduler.simulation.explain.explanation import HeldRoom, JobAhead
from scheduler.simulation.world import SimulatedCluster


class UnitAhead(NamedTuple):
    pods: list[Pod]
    # A bit for the row of each node that it waits for, or would take.
    nodes: int


def take_turns(world: SimulatedCluster, pod: Pod) -> list[UnitAhead]:
    """Gives the earlier units their places in line, and evicts or binds nobody.

    A pod's status says what it holds. For one that has had no turn yet, that is worked out.
    """
    engine, found = world.engine, []
    line, own = engine.observers.get(Line), engine.precedence.rank(pod)
    units: dict[Rank, list[Pod]] = {}
    for each in world.pending():
        rank = engine.precedence.rank(each)
        if rank < own and world.profile_of(each).passes_gates(each):
            units.setdefault(rank, []).append(each)
    # After one unit that holds nothing, thousands like it need no turn.
    known: dict[object, int] = {}
    for _, pods in sorted(units.items(), key=itemgetter(0)):
        holds = any(each.uid in world.cluster.reservations for each in pods)
        if holds or (nodes := known.get(like := _likeness(world, pods))) is None:
            decision = engine.preview(pods[0].uid)
            nodes, place = wanted_nodes(world, decision), _place(decision)
            if isinstance(decision, Hold) and not any(x.scheduled_condition for x in pods):
                for observer in engine.observers.of[Observer.decided]:
                    observer.decided(decision)
            elif line and place:
                line.decided(decision)
            first = place and place.nodes and not place.behind
            if not (holds or first or isinstance(decision, Hold)):
                known[like] = nodes
        found.append(UnitAhead(pods, nodes))
    return found


def _likeness(world: SimulatedCluster, pods: list[Pod]) -> object:
    gang = world.cluster.groups.gang(pods[0].group)
    terms = gang and (gang.lacking, gang.group.topology, *gang.group.min_resources.items())
    return bool(pods[0].group), terms, frozenset(Counter(map(shape, pods)).items())


def _place(decision: Decision) -> PlaceInLine | None:
    return decision.diagnosis.place if isinstance(decision, Rejection) else None


def wanted_nodes(world: SimulatedCluster, decision: Decision) -> int:
    if (place := _place(decision)) and place.nodes:
        return place.nodes
    if isinstance(decision, Start | Preempt | Hold):
        plan = decision.blocker.plan if isinstance(decision, Hold) else decision.plan
        return sum(1 << row for row in set(map(world.cluster.row_of, plan.assignments)))
    return 0


def jobs_ahead(world: SimulatedCluster, units: list[UnitAhead], nodes: int) -> list[JobAhead]:
    """Those that want any of these nodes."""
    jobs: dict[tuple[str, str], list[Pod]] = {}
    for pods, wanted in units:
        if wanted & nodes:
            jobs.setdefault((pods[0].namespace, job_name(pods[0])), []).extend(pods)
    found = []
    for key, pods in jobs.items():
        holds = filter(None, (world.cluster.reservations.get(pod.uid) for pod in pods))
        start = min((rfc3339(hold.start) for hold in holds if hold.timed), default=None)
        priority = world.engine.precedence.in_unit(pods[0]).priority
        found.append(JobAhead(*key, len(pods), priority, start))
    return found


def held_rooms(world: SimulatedCluster, pod: Pod) -> list[HeldRoom]:
    own = world.engine.precedence.rank(pod)

    def binds(hold: Reservation) -> bool:
        equal = hold.rank.negated_priority == own.negated_priority and hold.rank != own
        others = (hold.pod.group or hold.pod.uid) != (pod.group or pod.uid)
        return others and (hold.rank < own or (equal and hold.firm)) and not hold.nominated

    holds = filter(binds, world.cluster.reservations.values())
    return [
        HeldRoom(
            *(x.pod.namespace, x.pod.name, x.pod.node_name, x.pod.priority),
            rfc3339(x.start) if x.timed else None,
        )
        for x in sorted(holds, key=lambda hold: (hold.rank, hold.pod.name))
    ]


def is_overtaken(world: SimulatedCluster, pod: Pod) -> bool:
    entries = world.engine.queue.pods
    world.engine.queue.reorder(pod.uid)
    key = entries[pod.uid].key
    if not any(each.key < key for each in entries.values()):
        return False
    with world.what_if():
        for each in list(entries.values()):
            if each.key > key and not (pod.group and each.pod.group == pod.group):
                world.remove_pod(each.pod)
        world.run()
        return pod.uid in entries and entries[pod.uid].state is not State.WAITING
