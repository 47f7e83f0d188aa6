"""What the engine tells of its work. Logs, metrics and Events are all made from these."""

from enum import StrEnum, auto

from msgspec import Struct

from scheduler.framework.cycle import Rejection
from scheduler.framework.judgement import Judgement
from scheduler.framework.plugin import Notice
from scheduler.objects.meta import Reference
from scheduler.objects.pod import Pod


class Scheduled(Struct, frozen=True):
    pod: Pod
    node_name: str
    attempts: int
    queued_at: float
    decided_at: float


class Rejected(Struct, frozen=True):
    pod: Pod
    rejection: Rejection
    # How many evictions this attempt set off.
    victims: int
    # The attempt before it ended with the same message.
    repeated: bool


class Failed(Struct, frozen=True):
    """An attempt ended in an error, and the pod backs off."""

    pod: Pod
    message: str
    error: Exception | None = None
    # What the message leaves out, since it names objects of other namespaces.
    details: str = ""


class Preempted(Struct, frozen=True):
    victim: Pod
    preemptor: Pod
    ran_for: float
    # Since it started, or last saved its work.
    lost: float
    # Why it went, if that was not for the preemptor's sake.
    cause: str = ""


class Slip(StrEnum):
    """Why a promised time has moved later."""

    EARLIER_POD = auto()
    NODE = auto()
    POLICY = auto()
    RESIZED = auto()
    STUCK = auto()
    BUDGET = auto()
    OTHER_SCHEDULER = auto()
    SPREAD = auto()
    OTHER = auto()


class Slipped(Struct, frozen=True):
    """Once for a whole gang."""

    pod: Pod
    promised: float
    cause: Slip


class Contention(StrEnum):
    WENT_ELSEWHERE = auto()
    WAITED = auto()
    # It went ahead, though the room may still have been contended.
    TIMED_OUT = auto()


class GaveWay(Struct, frozen=True):
    """Once for a whole gang."""

    pod: Pod
    result: Contention


class Harm(StrEnum):
    """Each is the reason of its Event."""

    NODE_OVERCOMMITTED = "NodeOvercommitted"
    DEVICE_ALLOCATED_TWICE = "DeviceAllocatedTwice"
    PROTECTED_POD_EVICTED = "ProtectedPodEvicted"


class Conflict(Struct, frozen=True):
    harm: Harm
    regarding: Reference
    message: str
    details: str = ""


class Waited(Struct, frozen=True):
    """A pod's wait at Permit has ended."""

    seconds: float
    allowed: bool


class Fault(Struct, frozen=True):
    """An exception outside any attempt, which the engine has worked around."""

    error: Exception


class Rehearsed(Struct, frozen=True):
    """What a shadow would do: bind (a node), leave pending (a message), or preempt (both)."""

    pod: Pod
    node_name: str
    victims: tuple[Pod, ...]
    message: str


class Judged(Struct, frozen=True):
    """A shadow has seen a pending pod bound."""

    pod: Pod
    node_name: str
    judgement: Judgement


Report = (
    Scheduled
    | Rejected
    | Failed
    | Preempted
    | Slipped
    | GaveWay
    | Conflict
    | Waited
    | Notice
    | Fault
    | Rehearsed
    | Judged
)
