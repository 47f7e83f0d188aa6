"""A group as the scheduler keeps it, whichever API it came in."""

import math
from enum import StrEnum

from msgspec import Struct

from scheduler.objects.groups.topology import TopologyRequest
from scheduler.objects.meta import Reference


class Loss(StrEnum):
    MEMBER_FAILED = "MemberFailed"
    MEMBER_EVICTED = "MemberEvicted"
    MEMBER_DELETED = "MemberDeleted"
    NODE_LOST = "NodeLost"
    MINIMUM_RAISED = "MinMemberRaised"
    UNKNOWN = "Unknown"


class Breakage(Struct, frozen=True, gc=False):
    """Since when a gang that has run is below its minimum, and why: as a sentence and in a word."""

    since: float
    cause: str
    reason: Loss = Loss.UNKNOWN


class GroupStatus(Struct, frozen=True, gc=False):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    # When it reached its minimum, kept in `scheduleStartTime`. Infinite until then.
    started_at: float = math.inf
    broken: Breakage | None = None


class GroupSpec(Struct, frozen=True, gc=False):
    reference: Reference
    min_member: int = 1
    min_resources: dict[str, int] = {}
    timeout: int | None = None
    status: GroupStatus = GroupStatus()
    created_at: float = 0.0
    topology: TopologyRequest | None = None

    @property
    def broken(self) -> Breakage | None:
        return self.status.broken

    @property
    def key(self) -> str:
        return f"{self.reference.namespace}/{self.reference.name}"
