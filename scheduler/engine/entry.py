"""A pending pod's place in the queue, and the states that it goes through."""

import math
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from scheduler.framework.cycle import Rejection
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod


class State(Enum):
    GATED = auto()  # a scheduling gate keeps it out
    ACTIVE = auto()  # it waits for its turn
    PARKED = auto()  # it was rejected, and waits for a change or a time
    PREEMPTING = auto()  # its victims are being deleted
    WAITING = auto()  # it holds its room through Reserve, Permit and pre-bind
    ASSUMED = auto()  # it holds its room until the watch shows it bound
    BACKOFF = auto()  # an error; it waits for a time


# A pod enters as GATED or ACTIVE, and leaves from any state when it is bound or deleted.
# A parked member moves with its gang when another has its turn.
MOVES = {
    State.GATED: {State.ACTIVE},
    State.ACTIVE: set(State) - {State.ASSUMED},
    State.PARKED: {State.ACTIVE, State.WAITING, State.BACKOFF},
    State.PREEMPTING: {State.ACTIVE, State.BACKOFF},
    State.WAITING: {State.ASSUMED, State.ACTIVE, State.BACKOFF},
    State.ASSUMED: {State.ACTIVE, State.BACKOFF},
    State.BACKOFF: {State.ACTIVE},
}


Rank = tuple[int, bool, float, float, str]


class Refusals(NamedTuple):
    """When a pod's Binding was refused, for real or in a dry run."""

    first: float
    last: float


class Entry(Struct, frozen=True):
    pod: Pod
    profile: Profile
    state: State
    arrival: int
    queued_at: float
    attempts: int = 0
    # In a row; they set the length of the backoff.
    errors: int = 0
    # When it becomes ACTIVE, if nothing comes first.
    retry_at: float = math.inf
    # A large pod that is woken sooner backs off until then.
    not_before: float = -math.inf
    rejection: Rejection | None = None
    # The plugins that turned it back after it was placed. It evicts nobody until it changes.
    barred_by: tuple[str, ...] = ()
    refused: Refusals | None = None
    preemptions_in_vain: int = 0
    half_bound: bool = False
    # Numbers the times that a pod was parked. It has seen every change before its own.
    ticket: int = 0

    @property
    def rank(self) -> Rank:
        """A failed attempt does not cost a pod its place."""
        # Holders of one second go last and in their holds' order, so each is displaced only once.
        arrival = math.inf if self.rejection and self.rejection.hold else self.arrival
        return -self.pod.priority, not self.half_bound, self.pod.created_at, arrival, self.pod.uid
