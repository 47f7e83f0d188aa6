"""`tenure explain`: when a pod will start, and what stands in its way."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.view import View
from scheduler.framework.decision import (
    Decision,
    Defer,
    Hold,
    Preempt,
    Reason,
    Rejection,
    Start,
    finish,
)
from scheduler.framework.filtering import Filtering
from scheduler.framework.handle import Observer
from scheduler.framework.plan import Plan
from scheduler.framework.points import Remedy, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.framework.queued_pod import State
from scheduler.framework.unit import Unit
from scheduler.objects.groups.topology import WAIT
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.plugins.topology.room import rooms
from scheduler.plugins.topology.wish import annotated_wish
from scheduler.preemption.candidates import VictimCandidates
from scheduler.scheduling import messages
from scheduler.scheduling.assign import assign
from scheduler.simulation import notes
from scheduler.simulation.controllers import Controllers
from scheduler.simulation.load.gaps import Assumption, NotSimulated
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.load.references import assumptions
from scheduler.simulation.render.sections import counted
from scheduler.simulation.verdicts import lifted, verdicts
from scheduler.simulation.world import SimulatedCluster, gated

MOST_COPIES = 10_000
_NEAREST = 5
_NEVER = "Never, as the cluster stands."


class _Part(Struct, rename="camel"):
    pass


class NodeVerdict(_Part):
    name: str
    fits: bool
    reasons: list[str]
    score: int | None
    scores: dict[str, int]


class Objection(_Part):
    reason: str
    detail: str
    # The nearest to fitting first.
    nodes: list[str]


class Miss(_Part):
    node: str
    changes: list[str]


class Victim(_Part):
    namespace: str
    name: str
    node: str
    priority: int
    # A time, "never", or None if it can go now.
    evictable_from: str | None


class HeldRoom(_Part):
    namespace: str
    name: str
    node: str
    priority: int
    until: str


class Domain(_Part):
    label: str
    name: str
    # For so many of the gang's members at most, with nobody evicted.
    room: int
    needed: int


class Explanation(_Part):
    namespace: str
    name: str
    answer: Literal["fits", "preempts", "waits", "never", "gated", "bound"] = "never"
    summary: str = _NEVER
    node: str | None = None
    starts_at: str | None = None
    # What the scheduler writes in the pod's status.
    message: str = ""
    gang: str | None = None
    copies: int | None = None
    notes: list[str] = []
    # The roomiest first.
    domains: list[Domain] = []
    causes: list[Objection] = []
    nearest: list[Miss] = []
    victims: list[Victim] = []
    # Those of earlier pods, which bind this one.
    holds: list[HeldRoom] = []
    nodes: list[NodeVerdict] = []
    not_simulated: list[NotSimulated] = []
    assumptions: list[Assumption] = []


def explain(
    world: SimulatedCluster, loader: ManifestLoader, pod: Pod, *, copies: bool
) -> Explanation:
    found, references = _answer(world, pod, copies=copies), loader.references
    missing = references.of_placement([pod])
    planned = found.victims if found.answer != "never" else ()
    victims = [victim for x in planned if (victim := world.pod(f"{x.namespace}/{x.name}"))]
    for victim in victims:
        missing += references.of_disruption(victim, pod)
    found.notes += [*notes.on_victims(world.cluster, victims), *notes.on_pod(world.cluster, pod)]
    found.not_simulated, found.assumptions = loader.not_simulated, assumptions(missing)
    return found


def _answer(world: SimulatedCluster, pod: Pod, *, copies: bool) -> Explanation:
    profile, found = world.profile_of(pod), Explanation(pod.namespace, pod.name)
    found.holds = _holds(world, pod)
    found.nodes = [
        NodeVerdict(each.node, each.fits, list(each.reasons), each.score, dict(each.scores))
        for each in sorted(verdicts(profile, pod), key=lambda each: each.node)
    ]
    with lifted(profile, pod):
        _find_causes(found, profile, pod)
    if pod.node_name:
        found.answer, found.node = "bound", pod.node_name
        found.summary = f"It is bound to {pod.node_name} already."
        return found
    found.notes += _scheduler_notes(world, pod)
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
            found.gang = f"PodGroup {pod.group}: {len(nodes)} members fit together."
        if found.node is None:
            found.summary = "Its gang fits now without it, and it is then tried singly."
    elif isinstance(decision, Defer):
        found.answer, found.starts_at = "waits", rfc3339(decision.until)
        found.summary = f"It is tried at {found.starts_at}, when its gang should be complete."
    elif isinstance(decision, Rejection):
        _tell_rejection(found, world, pod, decision)
        # While it waits for members, the unit is not the gang that will be placed.
        if decision.diagnosis.reason is Reason.UNSCHEDULABLE:
            found.domains = _domains(decision.unit)
        if found.answer == "never":
            _tell_departures(found, world, pod)
        if found.answer == "never":
            _tell_end_of_wait(found, world, pod)
    if found.answer in ("fits", "preempts") and found.node and _is_overtaken(world, pod):
        found.notes.insert(0, "But pending pods that are ahead of it would take that room first.")
    return found


def _domains(unit: Unit) -> list[Domain]:
    """Members that are placed have chosen the domain, so the room in others would mislead."""
    found = rooms(unit, preferred=True) if unit.group and not unit.placed else ()
    return [Domain(x.label, x.name, x.members, x.needed) for x in found]


def _holds(world: SimulatedCluster, pod: Pod) -> list[HeldRoom]:
    """A pod's status says what it holds. For one that has had no turn yet, that is worked out."""
    cluster, own = world.cluster, world.engine.precedence.rank(pod)
    if any(each.policy for each in cluster.objects(PRIORITY_CLASSES).values()):
        untried = [x for x in world.pending() if not x.scheduled_condition and x.uid != pod.uid]
        seen = set()
        for order, each in sorted(
            ((world.engine.precedence.rank(x), x) for x in untried), key=itemgetter(0)
        ):
            if order < own and order not in seen and world.profile_of(each).passes_gates(each):
                seen.add(order)
                if isinstance(decision := world.engine.preview(each.uid), Hold):
                    for observer in world.engine.observers.of[Observer.decided]:
                        observer.decided(decision)
    earlier = (
        hold for hold in cluster.reservations.values() if hold.rank < own and not hold.nominated
    )
    return [
        HeldRoom(x.pod.namespace, x.pod.name, x.pod.node_name, x.pod.priority, rfc3339(x.start))
        for x in sorted(earlier, key=lambda hold: (hold.rank, hold.pod.name))
    ]


def _is_overtaken(world: SimulatedCluster, pod: Pod) -> bool:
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


def _tell_rejection(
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
    if plan:
        found.answer, found.starts_at = "waits" if at > now else "preempts", rfc3339(at)
        found.node = plan.nodes.get(pod.uid)
        found.victims = _victims(world, plan)
        when = f"at {rfc3339(at)}" if at > now else "now"
        how = f"by evicting {counted(len(plan.victims), 'pod')}"
        if all(each.terminating for each in plan.victims):
            how = f"in the place of {counted(len(plan.victims), 'terminating pod')}"
        found.summary = f"Starts {when} on {found.node or 'some node'}, {how}."
        if isinstance(rejection, Hold):
            found.notes.append("That room is held for it until then.")
        found.notes.append("It is bound once its victims have gone, after their grace period.")
    elif blocker:
        found.summary = f"{_NEVER} {messages.in_the_way(blocker, None)}"
        found.victims = [_victim(blocker.pod, blocker.until, now)]


def _victim(pod: Pod, time: float, now: float) -> Victim:
    when = None if time <= now else rfc3339(time) if time < math.inf else "never"
    return Victim(pod.namespace, pod.name, pod.node_name, pod.priority, when)


def _victims(world: SimulatedCluster, plan: Plan) -> list[Victim]:
    cluster, preemptor, now = world.cluster, plan.assignments[0], world.timers.now
    rows = cluster.pods.rows(each.uid for each in plan.victims)
    lower = VictimCandidates(world.profile_of(preemptor), preemptor, rows.ints(cluster.row_of), {})
    return [_victim(*each, now) for each in zip(rows, lower.times_of(rows).tolist(), strict=True)]


def _find_causes(found: Explanation, profile: Profile, pod: Pod) -> None:
    """Unlike a scheduler's message, this hears every filter on every node."""
    nodes = View(profile.cluster)
    nodes = nodes.only(nodes.flags(columns.present))
    try:
        failures = list(Filtering(profile, pod).failures(nodes))
    except UnschedulableError as error:
        found.causes = [Objection(str(error), "", [each.name for each in found.nodes])]
        return
    remedies: defaultdict[str, dict[str, Remedy]] = defaultdict(dict)
    for failure in failures:
        plain = Remedy("", f'an end to "{failure.reason}"')
        for node in nodes.only(failure.nodes):
            remedy = failure.remedy(node) if failure.remedy else plain
            remedies[node.name].setdefault(failure.reason, remedy)

    def distance(name: str) -> tuple[int, float, str]:
        changes = {each.change: each.distance for each in remedies[name].values()}
        return len(changes), sum(changes.values()), name

    order = sorted(remedies, key=distance)
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in order:
        for reason, remedy in remedies[name].items():
            groups[reason, remedy.cause].append(name)
    found.causes = [Objection(*key, names) for key, names in groups.items()]
    found.causes.sort(key=lambda each: (-len(each.nodes), each.reason, each.detail))
    found.nearest = [
        Miss(name, list(dict.fromkeys(each.change for each in remedies[name].values())))
        for name in order[:_NEAREST]
    ]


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


def _scheduler_notes(world: SimulatedCluster, pod: Pod) -> Iterator[str]:
    name, profile = pod.spec.scheduler_name, world.profile_of(pod)
    if name == profile.name:
        return
    # A pod that was created on its node shows nothing, but most were bound by whom they name.
    working = {"default-scheduler", *(x.spec.scheduler_name for x in world.cluster.pods)}
    known = sorted({*working, *world.engine.profiles})
    near = get_close_matches(name[:80].lower(), known, 1, cutoff=0.7)
    if name in working:
        yield (
            f"The pod names the scheduler {name}. This is the judgement of the profile "
            f"{profile.name}: another scheduler may differ, and honours no toleration policy."
        )
    else:
        hint = f' Is it misspelt for "{near[0]}"?' if near else ""
        yield f'No scheduler named "{name}" seems to run, and without one nothing binds it.{hint}'
