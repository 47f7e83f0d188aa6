from typing import Annotated

from msgspec import Meta

from scheduler.framework.points import Args
from scheduler.framework.profile import Profile
from scheduler.objects.groups.spec import GroupSpec


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] = 60
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    broken_gang_timeout_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 600

    def timeout(self, group: GroupSpec) -> float:
        return group.timeout or self.permit_waiting_time_seconds or 60


def args_in(profile: Profile) -> CoschedulingArgs | None:
    """None if the profile has gangs off."""
    return next((x.args for x in profile.admitters if isinstance(x.args, CoschedulingArgs)), None)
