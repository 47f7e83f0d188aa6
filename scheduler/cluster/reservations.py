"""Room that is promised to a pending pod, from a time on."""

from typing import NamedTuple

from scheduler.objects.pod import Pod


class Rank(NamedTuple):
    """A unit's place among all others. The least comes first."""

    negated_priority: int
    created_at: float
    uid: str


class Reservation(NamedTuple):
    """It binds every pod of a later rank."""

    # It names its node, and has the priority of its unit.
    pod: Pod
    start: float
    rank: Rank
    # The profile that is to keep the promise.
    profile_name: str
    # Its nomination has taken over the resources, so it guards only the node's zone.
    nominated: bool
    # The UIDs of the pods that it means to evict, and whether it waits so as to evict no others.
    victims: frozenset[str] = frozenset()
    spares_others: bool = False
