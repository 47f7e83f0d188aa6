"""Room that is promised to a pending pod, from a time on."""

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


class Hold(NamedTuple):
    # It names its node, and a gang's member has the priority at which the gang preempts.
    pod: Pod
    until: float
    # The members of a gang share theirs.
    order: Order
    # The profile that is to keep the promise.
    profile: Any
