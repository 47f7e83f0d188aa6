"""A group as the scheduler keeps it, whichever API it came in."""

import math

from msgspec import Struct

from scheduler.objects.meta import Reference


class GroupStatus(Struct, frozen=True, gc=False):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    # When it reached its minimum, kept in `scheduleStartTime`. Infinite until then.
    started_at: float = math.inf


class GroupSpec(Struct, frozen=True, gc=False):
    reference: Reference
    min_member: int = 1
    min_resources: dict[str, int] = {}
    timeout: int | None = None
    status: GroupStatus = GroupStatus()
    created_at: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.reference.namespace}/{self.reference.name}"
