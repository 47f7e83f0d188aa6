"""Room that is promised to a pending pod, from a time on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from scheduler.objects.pod import Pod


class Order(NamedTuple):
    """A hold binds every pod that is later in this order."""

    # Negated, so that the highest comes first.
    priority: int
    created_at: float
    uid: str

    @classmethod
    def of(cls, pod: Pod) -> "Order":
        return cls(-pod.priority, pod.created_at, pod.uid)


class Roster(NamedTuple):
    """What holds need to know of a gang's members, placed or not."""

    # By its lowest priority, and by its oldest member.
    order: Order
    # One living member of each spec.
    kinds: tuple[Pod, ...]

    @classmethod
    def of(cls, members: Iterable[Pod]) -> "Roster | None":
        if not (living := [x for x in members if not (x.finished or x.terminating)]):
            return None
        oldest = min((each.created_at, each.uid) for each in living)
        order = Order(-min(each.priority for each in living), *oldest)
        return cls(order, tuple({each.spec: each for each in living}.values()))


class Hold(NamedTuple):
    # It names its node, and a gang's member has the priority at which the gang preempts.
    # Once it is nominated it asks for nothing here, and the hold guards it from other nodes only.
    pod: Pod
    until: float
    # The members of a gang share theirs.
    order: Order
    # The profile that is to keep the promise.
    profile: Any
