"""One scheduling cycle. It decides, and changes nothing."""

from msgspec.structs import replace

from scheduler.framework.decision import Decision, Gate, Rejection, Start, Steps, Unschedulable
from scheduler.framework.unit import Unit
from scheduler.scheduling.assign import assign
from scheduler.scheduling.diagnosis import giving_back


def admit(unit: Unit) -> Unit | Decision:
    """From the pod whose turn it is to all that are decided with it, or why those must wait."""
    profile, first = unit.profile, unit.pods[0]
    if not profile.passes_gates(first):
        return Gate(unit)
    for plugin in profile.admitters:
        admitted = plugin.admit(unit)
        if isinstance(admitted, Unschedulable):
            return replace(admitted, diagnosis=giving_back(admitted.unit, admitted.diagnosis))
        if not isinstance(admitted, Unit):
            return admitted
        unit = admitted
    gated = tuple(x for x in unit.pods if x.uid != first.uid and not profile.passes_gates(x))
    return Gate(Unit(profile, gated)) if gated else unit


def decide(unit: Unit) -> Steps[Decision]:
    """Whether it starts, preempts, holds room or waits. This much can be asked in a what-if."""
    attempt = yield from assign(unit)
    decision: Decision
    if attempt.diagnosis is None:
        decision = Start(unit, attempt.plan)
    else:
        decision = Unschedulable(unit, attempt.diagnosis)
    for post_filter in unit.profile.post_filters:
        if isinstance(decision, Rejection):
            decision = yield from post_filter.post_filter(decision)
    return decision


def schedule(unit: Unit) -> Steps[Decision]:
    decision = yield from decide(unit)
    for review in unit.profile.reviews:
        if isinstance(decision, Start):
            decision = yield from review.review(decision)
    return decision
