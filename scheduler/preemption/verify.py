"""The checks that a plan is sound. They are exact: each is a trial."""

from collections.abc import Iterable

from scheduler.cluster.view import View
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.points import Filter, Starts, UnschedulableError
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod
from scheduler.preemption.candidates import VictimCandidates, goes_with_others, with_their_gangs


def fits(
    profile: Profile,
    assignments: Iterable[Pod],
    gone: Iterable[Pod],
    starts: Starts | None = None,
    extra: Filter | None = None,
) -> bool:
    """Whether the pods fit, one after the other, with those others taken out of the cluster.

    Reservations count only if `starts` is given: no choice of victims changes what they allow.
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


def trimmed(profile: Profile, plan: Plan) -> Plan:
    """Without the victims that others have made needless, such as a gang that goes whole."""
    cluster, spared = profile.cluster, set()
    single = [
        pod for pod in plan.victims if not (gang := cluster.groups.gang(pod.group)) or gang.surplus
    ]
    neighbours: dict[str, list[Pod]] = {}
    with cluster.journal.trial():
        for pod in plan.victims:
            cluster.put_pod(pod.uid, None)
        for pod in plan.assignments:
            cluster.put_nominee(pod.uid, None)
            cluster.put_pod(pod.uid, pod)
            neighbours.setdefault(pod.node_name, []).append(pod)
        priority = profile.precedence.queue_priority
        for pod in sorted(single, key=lambda pod: (-priority(pod), pod.started_at)):
            cluster.put_pod(pod.uid, pod)
            there = neighbours.get(pod.node_name, [])
            if fits(profile, there, there):
                spared.add(pod.uid)
            else:
                cluster.put_pod(pod.uid, None)
    fewer = with_their_gangs(cluster, (pod for pod in plan.victims if pod.uid not in spared))
    # One that is spared can also be in the way of a pod on another node of its zone.
    sound = spared and fewer and fits(profile, plan.assignments, fewer)
    return Plan(plan.assignments, tuple(fewer)) if sound else plan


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
