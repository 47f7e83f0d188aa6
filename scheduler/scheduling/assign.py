"""Looks for a unit's plan. Packing is hard in general, so this tries a few greedy arrangements."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.cluster.view import View
from scheduler.framework.decision import Reason, Steps
from scheduler.framework.filtering import Filtering
from scheduler.framework.plan import Plan
from scheduler.framework.points import Shortfall, UnschedulableError
from scheduler.framework.unit import Unit, shape
from scheduler.objects.pod import Pod
from scheduler.scheduling.trial import Arrangement, Terms, Trial


def assign(unit: Unit) -> Steps[Trial]:
    """Where it fits now, without evicting. If it does not, the trial has a diagnosis."""
    return arrange(unit, Terms(), explaining=True)


def arrange(unit: Unit, terms: Terms, *, explaining: bool = False) -> Steps[Trial]:
    """The first trial that works at once, unless another may be cheaper, or else the nearest."""
    plugins = unit.profile.node_sets
    if len(unit.pods) == 1 and not any(each.concerns(unit.pods[0]) for each in plugins):
        return (yield from Trial(unit, terms).run(Arrangement(unit.pods), explaining=explaining))
    hopeful = all(each.may_fit(unit, evicting=terms.evicts) for each in plugins)
    if not (hopeful or explaining):
        return Trial(unit, terms)
    for each in () if hopeful else plugins:
        if shortfall := each.shortfall(unit):
            return (yield from _refused(unit, shortfall))
    pods = yield from _hardest_first(unit)
    tried: list[Trial] = []
    for arrangement, earliest in _arrangements(unit, pods, tried, terms, hopeful):
        within, done = arrangement.within, _good_enough(tried, earliest)
        if done and not (within and within.may_be_cheaper and done.start >= earliest):
            return done
        # Only on all nodes does a pod that is left over fit nowhere.
        telling = explaining and not (within or arrangement.pinned)
        trial = yield from Trial(unit, terms).run(arrangement, explaining=telling)
        tried.append(trial)
        if trial.free or (arrangement.pinned and trial.complete and not trial.blocker):
            return trial
    nearest = min((x for x in tried if x.complete or x.diagnosis or not explaining), key=Trial.rank)
    for trial in tried:
        nearest.consulted |= trial.consulted
        nearest.over_budget |= trial.over_budget
    return nearest


def _refused(unit: Unit, shortfall: Shortfall) -> Steps[Trial]:
    """One member speaks for all that are like it, unless each may have devices to give back."""
    alike = {x.uid if x.resource_claims else (x.spec, id(x.requests)): x for x in unit.pods}
    few = replace(unit, pods=tuple(alike.values()), extra_filter=shortfall.filter)
    trial = yield from Trial(few, Terms()).run(Arrangement(few.pods), explaining=True)
    assert trial.diagnosis is not None
    if trial.diagnosis.reason is Reason.UNSCHEDULABLE and trial.diagnosis.resolvable:
        counted = unit.standing + shortfall.fitting, shortfall.words
        trial.diagnosis = replace(trial.diagnosis, shortfall=counted)
    return trial


def _good_enough(tried: list[Trial], earliest: float) -> Trial | None:
    good = [x for x in tried if x.complete and x.start <= earliest]
    return min(good, key=Trial.rank) if len(good) > 1 else next(iter(good), None)


def _arrangements(
    unit: Unit, pods: list[Pod], tried: list[Trial], terms: Terms, hopeful: bool
) -> Iterator[tuple[Arrangement, float]]:
    """Each with the earliest start that is left to hope for. `tried` grows as this goes on."""
    cluster, now = unit.profile.cluster, unit.profile.cluster.now()
    if hopeful and any(pod.uid in cluster.reservations for pod in pods):
        # Greedy choices need not come out the same again, and the promise rests on these.
        promised = [x for x in pods if x.uid in cluster.reservations or x.uid in cluster.nominees]
        yield Arrangement(promised, pinned=True), now
    widest = []
    for plugin in unit.profile.node_sets if hopeful else ():
        plans: list[Plan] = []
        for node_set in plugin.node_sets(unit, plans, max(terms.at, now) if terms.evicts else None):
            widest += [] if plans else [node_set._replace(chosen={})]
            places = {uid: place for place, uid in enumerate(node_set.chosen)}
            order = sorted(pods, key=lambda pod: places.get(pod.uid, len(places)))
            yield Arrangement(order, node_set), node_set.earliest
            plans.append(tried[-1].plan)
    yield Arrangement(pods), now
    # Claims can tie members to a node, or to each other, however alike they look.
    claiming = any(pod.volumes or pod.resource_claims for pod in pods)
    if hopeful and tried[-1].assignments and (claiming or len(set(map(shape, pods))) > 1):
        left = {pod.uid for pod in tried[-1].left}
        orders = [pods, sorted(pods, key=lambda pod: pod.uid not in left)]
        orders += [pods[::-1]] * (len(pods) > unit.minimum)
        for allowed in (*widest, None):
            yield from ((Arrangement(order, allowed, tight=True), now) for order in orders)
            if claiming:
                yield Arrangement(pods, allowed, roomy=True), now


def _hardest_first(unit: Unit) -> Steps[list[Pod]]:
    """So that a small member does not take the only room of a large one. Nominees lead."""
    cluster, shapes = unit.profile.cluster, {shape(pod): pod for pod in unit.pods}
    if len(shapes) == 1:
        return sorted(unit.pods, key=lambda pod: pod.uid not in cluster.nominees)
    ease = {}
    for key, pod in shapes.items():
        yield
        try:
            choices = int(Filtering(unit.profile, pod).feasible(View(cluster)).sum())
        except UnschedulableError:
            choices = 0
        amounts = pod.requests.amounts
        devices = sum(amount for name, amount in amounts.items() if "/" in name)
        ease[key] = (choices, -devices, -amounts.get("cpu", 0), -amounts.get("memory", 0))
    return sorted(unit.pods, key=lambda pod: (pod.uid not in cluster.nominees, ease[shape(pod)]))
