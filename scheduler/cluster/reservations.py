"""Room that is promised to a pending pod, from a time on."""

import math
from typing import NamedTuple

from scheduler.objects.pod import Pod


class Rank(NamedTuple):
    """A unit's place among all others. The least comes first."""

    negated_priority: int
    created_at: float
    uid: str


class Reservation(NamedTuple):
    """It binds every pod of a later rank and, if it is `firm`, all of its own priority."""

    # It names its node, and has the priority of its unit.
    pod: Pod
    # Minus infinity if no time is promised, since its room may be wanted at any moment.
    start: float
    rank: Rank
    # The profile that is to keep the promise.
    profile_name: str
    # Its nomination has taken over the resources, so it guards only the node's zone.
    nominated: bool
    # The UIDs of the pods that it means to evict, and whether it waits so as to evict no others.
    victims: frozenset[str] = frozenset()
    spares_others: bool = False
    # It waits for pods to end by themselves.
    awaits_ends: bool = False

    @property
    def timed(self) -> bool:
        return self.start > -math.inf

    @property
    def firm(self) -> bool:
        return self.awaits_ends and self.timed
