"""A group as the scheduler keeps it, whichever API it came in."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from msgspec import Raw, Struct

from scheduler.objects.groups.topology import TopologyRequest
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference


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


class GroupWait(Struct, frozen=True, gc=False):
    """What its pending members have been told."""

    cause: str
    message: str
    starts_by: float = math.inf


class GroupStatus(Struct, frozen=True, gc=False):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    # When it reached its minimum. Infinite until then.
    started_at: float = math.inf
    broken: Breakage | None = None
    waiting: GroupWait | None = None


class GroupSpec(Struct, frozen=True, gc=False):
    key: str
    # Its object or, without one, what its Events are about.
    reference: Reference
    # With 0, its pods are no gang.
    min_member: int = 1
    min_resources: dict[str, int] = {}
    timeout: int | None = None
    status: GroupStatus = GroupStatus()
    created_at: float = 0.0
    topology: TopologyRequest | None = None
    # What gives its minimum, as its owner knows that.
    size_field: str = "spec.minMember"
    # By role, how many of its minimum must have that.
    role_minimums: dict[str, int] = {}
    # Whether no member may be evicted without the others.
    goes_whole: bool = False
    # What it says of its members. Those that differ cannot be placed.
    priority_class_name: str = ""
    priority: int | None = None
    may_preempt: bool = True
    # Why none of them can.
    problem: str = ""

    @property
    def broken(self) -> Breakage | None:
        return self.status.broken


class StatusPatch(NamedTuple):
    status: dict[str, object]
    # None removes a key.
    annotations: dict[str, str | None]


class GroupApi(NamedTuple):
    """A kind of object that describes a group."""

    kind: Kind[GroupSpec]
    stored: Callable[[GroupSpec, GroupStatus], StatusPatch]
    # Whether that keeps `started_at`. If not, the members do.
    keeps_start: bool = False
    # Whether its conditions are merged by their type, as a built-in kind's are.
    strategic: bool = False


def _unserved(raw: bytes | Raw) -> tuple[ObjectMeta, GroupSpec]:
    raise TypeError("no server has this kind")


# Every group by its key, whether an object describes it or its pods do.
GROUPS: Kind[GroupSpec] = Kind("Group", "", "groups", Fields, _unserved)
