"""Devices that have to be attached or prepared before their pod is bound."""

from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.objects.resource_claims import Allocation, ResourceClaim

# In seconds from the allocation.
TIMEOUT = 600


def stamped(claim: ResourceClaim, now: float) -> Allocation | None:
    """With the time from which the limit counts. kube-scheduler shares no claim that lacks one."""
    time = datetime.fromtimestamp(int(now), UTC)
    return claim.allocation and replace(claim.allocation, allocation_timestamp=time)


def deadline(claim: ResourceClaim, now: float) -> float:
    since = claim.allocation and claim.allocation.allocation_timestamp
    return (since.timestamp() if since else now) + TIMEOUT


def awaited(claim: ResourceClaim) -> str:
    """The first condition that is not true yet, in words, if there is one."""
    for result in claim.results:
        for name in result.binding_conditions:
            if (result.id, name) not in claim.conditions:
                return f"the condition {name} of device {'/'.join(result.id)}"
    return ""


def failure(claim: ResourceClaim, now: float) -> str:
    """Why its devices will never be ready, if that is so."""
    for result in claim.results:
        for name in result.binding_failure_conditions:
            if (result.id, name) in claim.conditions:
                return f"device {'/'.join(result.id)} has the condition {name}"
    late = awaited(claim) if deadline(claim, now) <= now else ""
    return late and f"timed out waiting for {late}"
