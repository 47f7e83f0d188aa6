"""What the engine tells of its work. Logs, metrics and Events are all made from these."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct

from scheduler.framework.decision import Diagnosis
from scheduler.framework.queued_pod import Message
from scheduler.objects.meta import Reference
from scheduler.objects.pod import Pod


class Report(Struct, frozen=True):
    """A plugin may define its own."""


class Scheduled(Report, frozen=True):
    pod: Pod
    node_name: str
    attempts: int
    queued_at: float
    decided_at: float


class Rejected(Report, frozen=True):
    pod: Pod
    message: Message
    # None if a plugin turned it back after it was placed.
    diagnosis: Diagnosis | None = None
    # Whom its unit evicts or waits for. Only one member's report has them.
    victims: tuple[Pod, ...] = ()
    # The attempt before it ended with the same message.
    repeated: bool = False


class Failed(Report, frozen=True):
    """An attempt ended in an error, and the pod backs off."""

    pod: Pod
    message: Message
    error: Exception | None = None


class Preempted(Report, frozen=True):
    victim: Pod
    preemptor: Pod
    ran_for: float
    # Since it started, or last saved its work.
    lost: float
    # Why it went, if that was not for the preemptor's sake.
    cause: str = ""
    # What let the preemptor evict it, if that was not its priority.
    grounds: str = ""


class Waited(Report, frozen=True):
    """A pod's wait at Permit has ended."""

    seconds: float
    allowed: bool


class Notice(Report, frozen=True):
    """A warning for the owner of an object."""

    regarding: Reference
    reason: str
    message: str

    def __str__(self) -> str:
        return f"{self.regarding.kind} {self.regarding.name}: {self.message}"


class Fault(Report, frozen=True):
    """An exception outside any attempt, which the engine has worked around."""

    error: Exception


class Reports(deque[Report]):
    def append(self, report: Report) -> None:
        """Unless it is about a placeholder, which nobody else can see."""
        about = getattr(report, "pod", None) or getattr(report, "victim", None)
        if not (about and about.placeholder):
            super().append(report)

    def checked(self, work: Callable[..., object], *args: object) -> bool:
        """What raises is reported and counts as false: one odd pod must not stop the rest."""
        try:
            return bool(work(*args))
        except Exception as error:
            self.append(Fault(error))
            return False
