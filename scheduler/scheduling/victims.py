"""Looks for a unit's plan with victims: the soonest, and of those the cheapest that it can find.

The search takes one member and one node at a time. What follows makes up for what that misses.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from scheduler.cluster import columns
from scheduler.framework.decision import Steps, finish
from scheduler.framework.plan import Plan
from scheduler.framework.points import Starts
from scheduler.framework.unit import Unit, shape
from scheduler.objects.node import HOSTNAME
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import (
    VictimCandidates,
    blocker_of,
    in_gangs,
    surplus,
    unchoose,
)
from scheduler.preemption.cost import cost_of, share_of, shares
from scheduler.preemption.verify import fits, trimmed, verify, victim_units, wide_keys
from scheduler.scheduling.assign import arrange
from scheduler.scheduling.trial import Terms, Trial, evict

# To spare a victim, a unit is arranged anew for so many victims, and with so many placements.
_MOST_REARRANGED, _MOST_PLACEMENTS = 32, 64
# So many choices of an elastic gang's surplus are tried.
_MOST_SURPLUSES = 6


def assign_evicting(unit: Unit, starts: Starts, at: float = -math.inf) -> Steps[Trial]:
    """With `at`, it takes the cheapest of all victims that may go by then."""
    shared_only = not unit.weighs_alternatives and _victims_can_be_shared(unit)
    terms = Terms(starts, evicts=True, at=at, shared=shared_only)
    tried = [(yield from _refined(unit, terms, (yield from arrange(unit, terms))))]
    if tried[0].free:
        return tried[0]
    if tried[0].complete and not shared_only and _victims_can_be_shared(unit):
        shared = yield from arrange(unit, terms._replace(shared=True))
        tried.append((yield from _refined(unit, terms, shared)))
    if distant := (yield from _with_distant_gangs(unit, terms)):
        tried.append((yield from _refined(unit, terms, distant)))
    return min(tried, key=Trial.rank) if len(tried) > 1 else tried[0]


def _victims_can_be_shared(unit: Unit) -> bool:
    """Whether one victim, with its gang, might make room for two of the members."""
    if unit.minimum == 1 or not unit.profile.least_work_lost:
        return False
    cluster, every = unit.profile.cluster, unit.profile.cluster.pods.all()
    pods = every.only(unit.profile.precedence.may_evict(unit.pods[0], every))
    smallest = min(share_of(cluster, pod) for pod in {shape(x): x for x in unit.pods}.values())
    return bool((in_gangs(cluster, pods) | (shares(cluster, pods) > smallest)).any())


def _refined(unit: Unit, terms: Terms, trial: Trial) -> Steps[Trial]:
    if not trial.complete:
        return trial
    found = trial.plan
    plan = yield from _fewest(unit, terms.starts, found)
    trial.assignments, trial.victims = map(list, plan)
    outdated = trial.blocker.pod not in plan.victims if trial.blocker else terms.at > -math.inf
    if outdated and (plan != found or not trial.blocker):
        trial.blocker = blocker_of(unit.profile, plan)
    return trial


def _fewest(unit: Unit, starts: Starts, plan: Plan) -> Steps[Plan]:
    """Until no victim can be spared, so that `still_right` finds none either."""
    several = len(plan.assignments) > 1
    while plan.running_victims and (several or any(pod.group for pod in plan.victims)):
        fewer = trimmed(unit.profile, plan, starts)
        if several:
            fewer = yield from _rearranged(unit, starts, fewer)
        if len(fewer.victims) == len(plan.victims):
            break
        plan = fewer
    return plan


def _to_spare(unit: Unit, plan: Plan) -> Iterator[list[Pod]]:
    """The dearest first. An elastic gang may also get off with the loss of its surplus."""
    for pods in victim_units(unit.profile, plan.running_victims):
        yield pods
        if 0 < (spare := surplus(unit.profile.cluster, pods[0].group)) < len(pods):
            for first in range(min(len(pods) - spare + 1, _MOST_SURPLUSES)):
                last = len(pods) - first
                yield pods[: last - spare] + pods[last:]


def _rearranged(unit: Unit, starts: Starts, plan: Plan) -> Steps[Plan]:
    """The victims for a later member may leave room for the earlier ones too."""
    profile, trials = unit.profile, max(1, _MOST_PLACEMENTS // len(unit.pods))
    for spared in islice(_to_spare(unit, plan), _MOST_REARRANGED):
        uids = {pod.uid for pod in spared}
        others = tuple(pod for pod in plan.victims if pod.uid not in uids)
        if len(others) + len(spared) > len(plan.victims):
            continue
        with profile.cluster.journal.trial():
            evict(unit, others)
            trial = yield from arrange(unit, Terms(starts))
        if trial.complete:
            plan = Plan(trial.plan.assignments, others)
        elif (trials := trials - bool(trial.assignments)) == 0:
            break
        yield
    return plan


def _distant_gangs(unit: Unit, at: float) -> list[list[Pod]]:
    """Those on several nodes that could keep it out of a whole domain, the cheapest first."""
    profile, cluster = unit.profile, unit.profile.cluster
    if not cluster.groups.members:
        return []
    pods = cluster.pods.all()
    pods = pods.only(pods.occupied() & ~pods.values(columns.group).among(["", unit.pods[0].group]))
    if not any(map(wide_keys, unit.pods)):
        groups = {pod.group for pod in pods.only(pods.values(wide_keys).where(bool))}
        pods = pods.only(pods.values(columns.group).among(groups))
    if not pods.size:
        return []
    candidates = VictimCandidates(
        profile, unit.pods[0], slice(None), cluster.passed_over, among=pods
    )
    times = dict(
        zip(candidates.pods.objects(columns.uid), candidates.evictable_from.tolist(), strict=True)
    )
    gangs: dict[str, list[Pod]] = {}
    for each in reversed(victim_units(profile, list(candidates.pods))):
        gangs.setdefault(each[0].group, []).extend(each)
    found = [(max(at, *(times[x.uid] for x in gang)), gang) for gang in gangs.values()]
    found.sort(key=lambda each: each[0])
    return [x for time, x in found if time < math.inf and len({pod.node_name for pod in x}) > 1]


def _with_distant_gangs(unit: Unit, terms: Terms) -> Steps[Trial | None]:
    """The search cannot see that a gang which goes whole also leaves the rest of its domain."""
    profile, cluster = unit.profile, unit.profile.cluster
    gangs = _distant_gangs(unit, max(terms.at, cluster.now()))

    def without(gangs: Sequence[list[Pod]]) -> Steps[Trial]:
        with cluster.journal.trial():
            evict(unit, tuple(pod for gang in gangs for pod in gang))
            return (yield from arrange(unit, terms))

    if not gangs or not (trial := (yield from without(gangs))).complete:
        return None
    too_few, enough = 0, len(gangs)
    while enough - too_few > 1:
        fewer = yield from without(gangs[: (middle := (too_few + enough) // 2)])
        if fewer.complete and len(fewer.victims) <= len(trial.victims):
            trial, enough = fewer, middle
        else:
            too_few = middle

    def domains(pods: Sequence[Pod], keys: set[str]) -> set[tuple[str, str | None]]:
        nodes = filter(None, map(cluster.node, {pod.node_name for pod in pods}))
        return {(key, node.labels.get(key)) for node in nodes for key in keys}

    for gang in gangs[:enough]:
        keys = {HOSTNAME, *(key for pod in (*gang, *unit.pods) for key in wide_keys(pod))}
        if gang is gangs[enough - 1] or domains(gang, keys) & domains(trial.assignments, keys):
            trial.victims += gang
    if not fits(profile, trial.assignments, trial.victims):
        return None
    blockers = filter(None, (trial.blocker, blocker_of(profile, trial.plan)))
    trial.blocker = max(blockers, key=lambda each: each.until, default=None)
    if profile.strict_budgets and cost_of(profile, trial.plan, cluster.now()).over_budget:
        return None
    return trial


def still_right(unit: Unit, plan: Plan) -> bool:
    """Whether the victims of an eviction that is under way are allowed, enough, and all needed."""
    profile, cluster = unit.profile, unit.profile.cluster
    gang = cluster.groups.gang(unit.pods[0].group)
    if (gang and gang.lacking > len(plan.assignments)) or (unit.group and not gang):
        return False
    with cluster.journal.trial():
        unchoose(cluster, plan.running_victims)
        if not verify(profile, plan):
            return False
        there = Plan(
            plan.assignments, tuple(filter(None, (cluster.pods.get(x.uid) for x in plan.victims)))
        )
        fewest = finish(_fewest(replace(unit, pods=_pending(unit)), Starts.AFTER_VICTIMS, there))
        return len(fewest.running_victims) == len(there.running_victims)


def _pending(unit: Unit) -> tuple[Pod, ...]:
    """A spare member may have been bound or deleted since."""
    members = unit.profile.cluster.groups.by_uid
    return tuple(
        x
        for x in unit.pods
        if not unit.group or (x.uid in members and x.uid not in unit.profile.cluster.pods)
    )
