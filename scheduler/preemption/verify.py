"""The checks that a plan is sound. They are exact: each is a trial."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from scheduler.cluster.groups import evicted_with
from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.points import Filter, Starts, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.objects.node import HOSTNAME
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import (
    VictimCandidates,
    goes_with_others,
    going,
    surplus,
    with_their_gangs,
)
from scheduler.preemption.cost import NOBODY, work_lost


def fits(
    profile: Profile,
    assignments: Iterable[Pod],
    gone: Iterable[Pod],
    starts: Starts | None = None,
    extra: Filter | None = None,
) -> bool:
    """Whether the pods fit, one after the other, with those others taken out of the cluster.

    Reservations count only if `starts` is given.
    """
    cluster, assignments = profile.cluster, list(assignments)
    with cluster.journal.trial():
        for other in list(gone):
            cluster.put_pod(other.uid, None)
        for pod in assignments[1:]:
            cluster.put_nominee(pod.uid, None)
        for pod in assignments:
            if cluster.node(pod.node_name) is None:
                return False
            try:
                filtering = Filtering(profile, pod, starts, again=True, extra=extra)
            except UnschedulableError:
                return False
            if not filtering.feasible(View.of(cluster, pod.node_name))[0]:
                return False
            cluster.put_nominee(pod.uid, None)
            if pod is not assignments[-1]:
                cluster.put_pod(pod.uid, filtering.place(pod.node_name))
    return True


def victim_units(profile: Profile, victims: Sequence[Pod]) -> list[list[Pod]]:
    """The dearest first. A gang that goes whole is one, with its dearest members first."""
    cluster, precedence = profile.cluster, profile.precedence
    pods = cluster.pods.rows(pod.uid for pod in victims)
    counts, work = Counter(map(evicted_with, pods)), work_lost(profile, pods, cluster.now())
    whole = {
        key for key, n in counts.items() if cluster.groups.gang(key) and n > surplus(cluster, key)
    }
    importance = np.where(going(cluster, pods), NOBODY, precedence.importance(pods))
    units: dict[str, list[int]] = {}
    for place in np.lexsort((-work, -pods.ints(precedence.queue_priority), -importance)).tolist():
        key = evicted_with(victims[place])
        units.setdefault(key if key in whole else victims[place].uid, []).append(place)

    def price(places: list[int]) -> tuple[int, int, float]:
        return (
            importance[places[0]],
            precedence.queue_priority(victims[places[0]]),
            work[places].sum(),
        )

    return [[victims[x] for x in each] for each in sorted(units.values(), key=price, reverse=True)]


def trimmed(profile: Profile, plan: Plan, starts: Starts | None) -> Plan:
    """Without the victims that others have made needless, with every pod left on its node."""
    cluster, spared = profile.cluster, set[str]()
    # Only a plan for later needs victims for the sake of earlier holders.
    starts = starts if starts is Starts.LATER else None
    units = victim_units(profile, plan.victims)
    spare = {unit[0].group: surplus(cluster, unit[0].group) for unit in units if len(unit) > 1}
    neighbours: dict[str, list[Pod]] = {}
    far_reaching = any(map(wide_keys, plan.assignments))

    def put_back(pods: list[Pod]) -> bool:
        for pod in pods:
            cluster.put_pod(pod.uid, pod)
        there = [x for name in {pod.node_name for pod in pods} for x in neighbours.get(name, ())]
        if pods[0].group and (far_reaching or any(map(wide_keys, pods))):
            there = list(plan.assignments)
        if fits(profile, there, there, starts):
            spared.update(pod.uid for pod in pods)
            return True
        take_out(pods)
        return False

    def take_out(pods: Iterable[Pod]) -> None:
        for pod in pods:
            cluster.put_pod(pod.uid, None)
            spared.discard(pod.uid)

    with cluster.journal.trial():
        take_out(plan.victims)
        for pod in plan.assignments:
            cluster.put_nominee(pod.uid, None)
            cluster.put_pod(pod.uid, pod)
            neighbours.setdefault(pod.node_name, []).append(pod)
        for unit in units:
            if put_back(unit) or not (singly := spare.get(unit[0].group)):
                continue
            if sum(not put_back([pod]) for pod in unit) > singly:
                take_out(unit)
    fewer = with_their_gangs(cluster, (pod for pod in plan.victims if pod.uid not in spared))
    # One that is spared can also be in the way of a pod on another node of its zone.
    sound = spared and fits(profile, plan.assignments, fewer, starts)
    return Plan(plan.assignments, tuple(fewer)) if sound else plan


def wide_keys(pod: Pod) -> tuple[str, ...]:
    """The topology keys by which pods on other nodes can be in its way, or it in theirs."""
    hard = (each for each in pod.spec.spread if each.when_unsatisfiable == "DoNotSchedule")
    keys = [each.topology_key for each in pod.spec.affinity.pod_anti_affinity.required]
    return tuple(key for key in keys + [each.topology_key for each in hard] if key != HOSTNAME)


def verify(profile: Profile, plan: Plan) -> bool:
    """Whether the victims that still run are allowed and enough and, for one pod, all needed."""
    cluster, pod = profile.cluster, plan.assignments[0]
    there = [found for each in plan.victims if (found := cluster.pods.get(each.uid))]
    if not there or not fits(profile, plan.assignments, there, Starts.NOW):
        return False
    running = cluster.pods.rows(each.uid for each in there if not each.terminating)
    lower = VictimCandidates(profile, pod, running.ints(cluster.row_of), cluster.passed_over)
    if (lower.times_of(running) > cluster.now()).any():
        return False
    if len(with_their_gangs(cluster, there)) > len(there):
        return False
    if len(plan.assignments) > 1:
        return True
    filtering, home = Filtering(profile, pod), View.of(cluster, pod.node_name)
    victims = cluster.pods.rows(each.uid for each in there)
    return not filtering.feasible(View(cluster)).any() and not any(
        filtering.feasible(home.without(victims.only(victims.numbers != spared)))[0]
        for spared in running.numbers
        if not goes_with_others(cluster, cluster.pods[spared])
    )
