"""Puts an explanation together."""

from itertools import count

from msgspec.structs import replace

from scheduler.framework.decision import (
    Defer,
    Reason,
    Rejection,
    Start,
    finish,
)
from scheduler.framework.profile import Profile
from scheduler.framework.unit import Unit
from scheduler.objects.groups.keys import group_title
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.plugins.topology.room import rooms
from scheduler.scheduling.assign import assign
from scheduler.simulation.controllers import Controllers
from scheduler.simulation.explain import notes
from scheduler.simulation.explain.ahead import (
    held_rooms,
    is_overtaken,
    jobs_ahead,
    take_turns,
    wanted_nodes,
)
from scheduler.simulation.explain.explanation import (
    MOST_COPIES,
    Domain,
    Explanation,
    JobAhead,
    NodeVerdict,
)
from scheduler.simulation.explain.later import tell_later
from scheduler.simulation.explain.objections import find_causes
from scheduler.simulation.explain.rejection import tell_rejection
from scheduler.simulation.explain.team import tell_team
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.load.references import assumptions
from scheduler.simulation.render.sections import counted, listed
from scheduler.simulation.verdicts import lifted, verdicts
from scheduler.simulation.world import SimulatedCluster, gated

_NAMED = 3


def explain(
    world: SimulatedCluster, loader: ManifestLoader, pod: Pod, *, copies: bool
) -> Explanation:
    found, references = _answer(world, pod, copies=copies), loader.references
    tell_team(found, world, pod)
    missing = references.of_placement([pod])
    planned = found.victims if found.answer != "never" else ()
    victims = [victim for x in planned if (victim := world.pod(f"{x.namespace}/{x.name}"))]
    for victim in victims:
        missing += references.of_disruption(victim, pod)
    found.notes += [*notes.on_victims(world.cluster, victims), *notes.on_pod(world, pod)]
    found.not_simulated, found.assumptions = loader.not_simulated, assumptions(missing)
    return found


def _answer(world: SimulatedCluster, pod: Pod, *, copies: bool) -> Explanation:
    profile, found = world.profile_of(pod), Explanation(pod.namespace, pod.name)
    earlier = take_turns(world, pod)
    found.holds = held_rooms(world, pod)
    found.nodes = [
        NodeVerdict(each.node, each.fits, list(each.reasons), each.score, dict(each.scores))
        for each in sorted(verdicts(profile, pod), key=lambda each: each.node)
    ]
    with lifted(profile, pod):
        find_causes(found, profile, pod)
    if pod.node_name:
        found.answer, found.node = "bound", pod.node_name
        found.summary = f"It is bound to {pod.node_name} already."
        return found
    found.notes += notes.on_scheduler(world, pod)
    if copies:
        found.copies = _copies(world, profile, pod)
    if not profile.passes_gates(pod):
        found.answer, found.message = "gated", gated(pod)
        found.summary = "Never, for as long as a gate keeps it out of the queue."
    elif isinstance(decision := world.engine.preview(pod.uid), Start):
        nodes = decision.plan.nodes
        found.answer, found.node = "fits", nodes.get(pod.uid)
        found.summary, found.domains = f"Fits now, on {found.node}.", _domains(decision.unit)
        if len(nodes) > 1:
            found.gang = f"{group_title(pod.group)}: {len(nodes)} members fit together."
        if found.node is None:
            found.summary = "Its gang fits now without it, and it is then tried singly."
    elif isinstance(decision, Defer):
        found.answer, found.starts_at = "waits", rfc3339(decision.until)
        found.summary = f"It is tried at {found.starts_at}, when its gang should be complete."
    elif isinstance(decision, Rejection):
        tell_rejection(found, world, pod, decision)
        # While it waits for members, the unit is not the gang that will be placed.
        if decision.diagnosis.reason is Reason.UNSCHEDULABLE:
            found.domains = _domains(decision.unit)
        tell_later(found, world, pod)
        if found.answer == "waits":
            # Another scheduler's pods are in a line of their own.
            names = {pod.spec.scheduler_name, *world.engine.profiles}
            line = [each for each in earlier if each.pods[0].spec.scheduler_name in names]
            _tell_line(found, jobs_ahead(world, line, wanted_nodes(world, decision) or -1))
    if found.answer in ("fits", "preempts") and found.node and is_overtaken(world, pod):
        found.notes.insert(0, "But pending pods that are ahead of it would take that room first.")
        found.ahead = jobs_ahead(world, earlier, -1)
    return found


def _tell_line(found: Explanation, ahead: list[JobAhead]) -> None:
    found.ahead = ahead
    if ahead and not (found.node or found.starts_at):
        names = listed([f"{each.name} in {each.namespace}" for each in ahead], _NAMED)
        found.summary = (
            f"It is in line behind {counted(len(ahead), 'job')}: {names}. No time is promised yet."
        )


def _domains(unit: Unit) -> list[Domain]:
    """Members that are placed have chosen the domain, so the room in others would mislead."""
    found = rooms(unit, preferred=True) if unit.group and not unit.placed else ()
    return [Domain(x.label, x.name, x.members, x.needed) for x in found]


def _copies(world: SimulatedCluster, profile: Profile, pod: Pod) -> int:
    """How many fit without evicting anybody, itself included."""
    with world.cluster.journal.trial():
        for n in count():
            volumes = tuple(
                replace(x, claim=f"{x.claim}-{n}") if x.template else x for x in pod.volumes
            )
            copy = replace(pod, uid=f"{pod.uid}-{n}", name=f"{pod.name}-{n}", volumes=volumes)
            copy = Controllers(world.cluster, world.cluster.put).provide(copy)
            trial = finish(assign(Unit(profile, (copy,))))
            if n == MOST_COPIES or not trial.complete:
                break
            world.cluster.put_pod(copy.uid, trial.assignments[0])
    return n
