"""A pending pod's place in the queue, and the states that it goes through."""

import math
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from scheduler.framework.decision import Rejection
from scheduler.framework.precedence import QueueKey
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod


class State(Enum):
    GATED = auto()  # a scheduling gate keeps it out
    ACTIVE = auto()  # it waits for its turn
    UNSCHEDULABLE = auto()  # it waits for an event or a time
    PREEMPTING = auto()  # its victims are being deleted
    WAITING = auto()  # it holds its room through Reserve, Permit and pre-bind
    ASSUMED = auto()  # it holds its room until the watch shows it bound
    BACKOFF = auto()  # it waits for a time


# A pod enters as GATED or ACTIVE, and leaves from any state when it is bound or deleted.
# An unschedulable member moves with its unit when another has its turn.
MOVES = {
    State.GATED: {State.ACTIVE},
    State.ACTIVE: set(State) - {State.ASSUMED},
    State.UNSCHEDULABLE: set(State) - {State.ASSUMED},
    State.PREEMPTING: {State.ACTIVE, State.BACKOFF},
    State.WAITING: {State.ASSUMED, State.ACTIVE, State.BACKOFF},
    State.ASSUMED: {State.ACTIVE, State.BACKOFF},
    State.BACKOFF: {State.ACTIVE},
}


class Message(NamedTuple):
    # For the pod's status. It names no object of another namespace.
    text: str
    # The sentences from which that leaves out names, in full.
    details: str = ""


class Refusals(NamedTuple):
    """When a pod's Binding was refused, for real or in a dry run."""

    first: float
    last: float


class QueuedPod(Struct, frozen=True):
    pod: Pod
    profile: Profile
    state: State
    arrival: int
    key: QueueKey
    queued_at: float
    attempts: int = 0
    # In a row; they set the length of the backoff.
    errors: int = 0
    # When it becomes ACTIVE, if nothing comes first.
    retry_at: float = math.inf
    # A large pod that is woken sooner backs off until then.
    not_before: float = -math.inf
    # Of its last attempt, unless that placed it. An error leaves a message but no rejection.
    rejection: Rejection | None = None
    message: Message | None = None
    # The plugins that turned it back after it was placed. It evicts nobody until it changes.
    turned_back_by: tuple[str, ...] = ()
    refused: Refusals | None = None
    # Numbers the times that pods became unschedulable. It has seen every event before its own.
    ticket: int = 0
