"""`tenure explain`: when a pod will start, and what stands in its way."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import count
from operator import itemgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.cluster.view import View
from scheduler.engine.entry import State
from scheduler.framework import messages
from scheduler.framework.cycle import Placement, Rejection, decide
from scheduler.framework.eviction import Eviction
from scheduler.framework.filtering import Filtering
from scheduler.framework.holds import order_of
from scheduler.framework.plugin import Remedy, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.framework.victims import Lower
from scheduler.objects.meta import rfc3339
from scheduler.objects.pod import Pod
from scheduler.objects.priority_class import PRIORITY_CLASSES
from scheduler.simulation.controllers import Controllers
from scheduler.simulation.core import Core, gated
from scheduler.simulation.gaps import Assumption, NotSimulated
from scheduler.simulation.intake import Intake
from scheduler.simulation.references import assumptions
from scheduler.simulation.sections import counted
from scheduler.simulation.verdicts import lifted, verdicts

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


class Cause(_Part):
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
    causes: list[Cause] = []
    nearest: list[Miss] = []
    victims: list[Victim] = []
    # Those of earlier pods, which bind this one.
    holds: list[HeldRoom] = []
    nodes: list[NodeVerdict] = []
    not_simulated: list[NotSimulated] = []
    assumptions: list[Assumption] = []


def explain(core: Core, intake: Intake, pod: Pod, *, copies: bool) -> Explanation:
    found, references = _answer(core, pod, copies=copies), intake.references
    missing = references.of_placement([pod])
    for each in found.victims if found.answer != "never" else ():
        if victim := core.pod(f"{each.namespace}/{each.name}"):
            missing += references.of_disruption(victim, pod)
    found.not_simulated, found.assumptions = intake.not_simulated, assumptions(missing)
    return found


def _answer(core: Core, pod: Pod, *, copies: bool) -> Explanation:
    profile, found = core.profile_of(pod), Explanation(pod.namespace, pod.name)
    found.holds = _holds(core, pod)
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
    found.notes += _scheduler_notes(core, pod)
    if copies:
        found.copies = _copies(core, profile, pod)
    if not profile.admits(pod):
        found.answer, found.message = "gated", gated(pod)
        found.summary = "Never, for as long as a gate keeps it out of the queue."
    elif isinstance(plan := core.engine.preview(pod.uid, core.clock.now), Placement):
        found.answer, found.node = "fits", _place_of(pod, plan.places)
        found.summary = f"Fits now, on {found.node}."
        if len(plan.places) > 1:
            found.gang = f"PodGroup {pod.group}: {len(plan.places)} members fit together."
        if found.node is None:
            found.summary = "Its gang fits now without it, and it is then tried singly."
    else:
        _tell_rejection(found, core, pod, plan)
        if found.answer == "never":
            _tell_departures(found, core, pod)
    if found.answer in ("fits", "preempts") and found.node and _is_overtaken(core, pod):
        found.notes.insert(0, "But pending pods that are ahead of it would take that room first.")
    return found


def _holds(core: Core, pod: Pod) -> list[HeldRoom]:
    """A pod's status says what it holds. For one that has had no turn yet, that is worked out."""
    cluster, own = core.cluster, order_of(core.cluster, pod)
    if any(each.policy for each in cluster.objects(PRIORITY_CLASSES).values()):
        untried = [x for x in core.pending() if not x.scheduled_condition and x.uid != pod.uid]
        seen = set()
        for order, each in sorted(((order_of(cluster, x), x) for x in untried), key=itemgetter(0)):
            if order < own and order not in seen and core.profile_of(each).admits(each):
                seen.add(order)
                core.engine.foresee(each.uid)
    earlier = (hold for hold in cluster.holds.values() if hold.order < own and not hold.nominated)
    return [
        HeldRoom(x.pod.namespace, x.pod.name, x.pod.node_name, x.pod.priority, rfc3339(x.until))
        for x in sorted(earlier, key=lambda hold: (hold.order, hold.pod.name))
    ]


def _is_overtaken(core: Core, pod: Pod) -> bool:
    entries = core.engine.queue.entries
    rank = entries[pod.uid].rank
    if not any(each.rank < rank for each in entries.values()):
        return False
    with core.what_if():
        for each in list(entries.values()):
            if each.rank > rank and not (pod.group and each.pod.group == pod.group):
                core.remove_pod(each.pod)
        core.run()
        return pod.uid in entries and entries[pod.uid].state is not State.WAITING


def _tell_departures(found: Explanation, core: Core, pod: Pod) -> None:
    """Pods that it does not outrank may be terminating anyway."""
    now = core.clock.now
    leaving = [each for each in core.cluster.pods if now < each.deleted_at < math.inf]

    def plan_at(time: float) -> Placement | Rejection:
        with core.what_if():
            for each in leaving:
                if each.deleted_at <= time:
                    core.remove_pod(each)
            return core.engine.preview(pod.uid, time)

    times = sorted({each.deleted_at for each in leaving})
    first = bisect_left(times, True, key=lambda time: isinstance(plan_at(time), Placement))
    if first < len(times) and isinstance(plan := plan_at(times[first]), Placement):
        found.answer, found.starts_at, found.victims = "waits", rfc3339(times[first]), []
        found.node = _place_of(pod, plan.places)
        where = found.node or "some node"
        found.summary = f"Starts at {found.starts_at} on {where}, once terminating pods have gone."


def _place_of(pod: Pod, places: tuple[Pod, ...]) -> str | None:
    return next((each.node_name for each in places if each.uid == pod.uid), None)


def _tell_rejection(found: Explanation, core: Core, pod: Pod, rejection: Rejection) -> None:
    now, obstacle = core.clock.now, rejection.obstacle
    found.message, found.gang = rejection.told_to(pod.uid).message, rejection.shortfall or None
    if rejection.details:
        found.notes.append(f"Its message leaves out other namespaces' names: {rejection.details}")
    at, eviction = now, rejection.eviction
    if obstacle and obstacle.until < math.inf:
        at, eviction = obstacle.until, rejection.hold or obstacle.eviction
    if eviction:
        found.answer, found.starts_at = "waits" if at > now else "preempts", rfc3339(at)
        found.node = _place_of(pod, eviction.places)
        found.victims = _victims(core, eviction)
        when = f"at {rfc3339(at)}" if at > now else "now"
        how = f"by evicting {counted(len(eviction.victims), 'pod')}"
        if all(each.terminating for each in eviction.victims):
            how = f"in the place of {counted(len(eviction.victims), 'terminating pod')}"
        found.summary = f"Starts {when} on {found.node or 'some node'}, {how}."
        if rejection.hold:
            found.notes.append("That room is held for it until then.")
        found.notes.append("It is bound once its victims have gone, after their grace period.")
    elif obstacle:
        found.summary = f"{_NEVER} {messages.in_the_way(obstacle, None)}"
        found.victims = [_victim(obstacle.pod, obstacle.until, now)]


def _victim(pod: Pod, time: float, now: float) -> Victim:
    when = None if time <= now else rfc3339(time) if time < math.inf else "never"
    return Victim(pod.namespace, pod.name, pod.node_name, pod.priority, when)


def _victims(core: Core, eviction: Eviction) -> list[Victim]:
    cluster, preemptor, now = core.cluster, eviction.places[0], core.clock.now
    rows = cluster.pods.rows(each.uid for each in eviction.victims)
    lower = Lower(core.profile_of(preemptor), preemptor, rows.ints(cluster.row_of), now, {})
    return [_victim(*each, now) for each in zip(rows, lower.times_of(rows).tolist(), strict=True)]


def _find_causes(found: Explanation, profile: Profile, pod: Pod) -> None:
    """Unlike a scheduler's message, this hears every filter on every node."""
    nodes = View(profile.cluster)
    nodes = nodes.only(nodes.flags(columns.present))
    try:
        misfits = list(Filtering(profile, pod).misfits(nodes))
    except UnschedulableError as error:
        found.causes = [Cause(str(error), "", [each.name for each in found.nodes])]
        return
    remedies: defaultdict[str, dict[str, Remedy]] = defaultdict(dict)
    for misfit in misfits:
        plain = Remedy("", f'an end to "{misfit.reason}"')
        for node in nodes.only(misfit.nodes):
            remedy = misfit.remedy(node) if misfit.remedy else plain
            remedies[node.name].setdefault(misfit.reason, remedy)

    def distance(name: str) -> tuple[int, float, str]:
        changes = {each.change: each.distance for each in remedies[name].values()}
        return len(changes), sum(changes.values()), name

    order = sorted(remedies, key=distance)
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in order:
        for reason, remedy in remedies[name].items():
            groups[reason, remedy.cause].append(name)
    found.causes = [Cause(*key, names) for key, names in groups.items()]
    found.causes.sort(key=lambda each: (-len(each.nodes), each.reason, each.detail))
    found.nearest = [
        Miss(name, list(dict.fromkeys(each.change for each in remedies[name].values())))
        for name in order[:_NEAREST]
    ]


def _copies(core: Core, profile: Profile, pod: Pod) -> int:
    """How many fit without evicting anybody, itself included."""
    with core.cluster.journal.trial():
        for n in count():
            volumes = tuple(
                replace(x, claim=f"{x.claim}-{n}") if x.template else x for x in pod.volumes
            )
            copy = replace(pod, uid=f"{pod.uid}-{n}", name=f"{pod.name}-{n}", volumes=volumes)
            copy = Controllers(core.cluster, core.cluster.put).provide(copy)
            plan = decide(profile, copy, core.clock.now, {}, barred=messages.BARRED)
            if n == MOST_COPIES or not isinstance(plan, Placement):
                break
            core.cluster.put_pod(copy.uid, plan.places[0])
    return n


def _scheduler_notes(core: Core, pod: Pod) -> Iterator[str]:
    name, profile = pod.spec.scheduler_name, core.profile_of(pod)
    if name == profile.name:
        return
    # A pod that was created on its node shows nothing, but most were bound by whom they name.
    working = {"default-scheduler", *(x.spec.scheduler_name for x in core.cluster.pods)}
    known = sorted({*working, *core.engine.profiles})
    near = get_close_matches(name[:80].lower(), known, 1, cutoff=0.7)
    if name in working:
        yield (
            f"The pod names the scheduler {name}. This is the judgement of the profile "
            f"{profile.name}: another scheduler may differ, and honours no toleration policy."
        )
    else:
        hint = f' Is it misspelt for "{near[0]}"?' if near else ""
        yield f'No scheduler named "{name}" seems to run, and without one nothing binds it.{hint}'
