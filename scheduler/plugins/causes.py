"""Why a pod waits, in one word on the pod, so that `tenure queue` need not read its message.

The word follows from what the message says, so it changes only in a write that is due anyway.
"""

from enum import StrEnum

from scheduler.framework.decision import Blocked, Preempt, Reason, Rejection
from scheduler.framework.handle import Observer
from scheduler.framework.queued_pod import QueuedPod
from scheduler.objects.pod import CAUSE


class Cause(StrEnum):
    HOLDING = "Holding"  # room is held for it, while pods run to their ends
    PROTECTED = "Protected"  # it could evict pods, but not yet
    PREEMPTING = "Preempting"
    QUEUED = "Queued"  # others come first, or the room is held for them
    RESOURCES = "Resources"
    NO_NODE = "NoNode"  # no pod's going would help
    RETRYING = "Retrying"  # a plugin turned it back, or its attempt failed


def cause_of(rejection: Rejection) -> Cause | Reason:
    diagnosis, blocker = rejection.diagnosis, rejection.diagnosis.blocker
    if diagnosis.reason and diagnosis.reason is not Reason.UNSCHEDULABLE:
        return diagnosis.reason
    if isinstance(rejection, Preempt):
        return Cause.PREEMPTING
    if blocker and blocker.cause is Blocked.RUNNING:
        return Cause.HOLDING
    if blocker and blocker.cause in (Blocked.PROTECTED, Blocked.COSTLY):
        return Cause.PROTECTED
    if diagnosis.saving_up:
        return Cause.HOLDING
    if diagnosis.kept_out_by or (diagnosis.place and diagnosis.place.behind):
        return Cause.QUEUED
    return Cause.RESOURCES if diagnosis.resolvable else Cause.NO_NODE


class Causes(Observer):
    def annotations(self, queued: QueuedPod) -> dict[str, str | None]:
        return {CAUSE: (cause_of(queued.rejection) if queued.rejection else Cause.RETRYING).value}
