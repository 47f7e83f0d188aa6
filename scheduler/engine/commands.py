"""The writes that the engine asks for, and the ways in which one can end."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from scheduler.objects.pod import Pod


class Bind(Struct, frozen=True):
    pod: Pod
    node_name: str


class SetStatus(Struct, frozen=True):
    """Set `PodScheduled=False` and the nomination, if the pod is still at its resourceVersion."""

    pod: Pod
    reason: str
    message: str
    nominated_node_name: str


class MarkVictim(Struct, frozen=True):
    """Give the pod the condition `DisruptionTarget`."""

    pod: Pod
    preemptor: Pod


class DeleteVictim(Struct, frozen=True):
    pod: Pod
    preemptor: Pod
    dry_run: bool = False


Command = Bind | SetStatus | MarkVictim | DeleteVictim


class Outcome(Enum):
    DONE = auto()
    # The pod is gone, or is not as the command supposed. The watch will show how.
    STALE = auto()
    # Not applied, and the same would be refused again.
    REFUSED = auto()
    # Not applied, but it may be later.
    DEFERRED = auto()
    # It may have been applied, or may yet be.
    UNKNOWN = auto()


class Result(NamedTuple):
    outcome: Outcome
    message: str = ""
    retry_after: float = 0.0
