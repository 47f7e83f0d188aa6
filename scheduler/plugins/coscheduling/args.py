from typing import Annotated

from msgspec import Meta

from scheduler.framework.points import Args
from scheduler.framework.profile import Profile
from scheduler.objects.groups.spec import GroupSpec
from scheduler.objects.selectors import Requirement, fault


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=0)] = 60
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    broken_gang_timeout_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 600
    later_members_timeout_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 600
    enqueue_volcano_pod_groups: bool = False
    # Node labels, the widest first.
    levels: Annotated[tuple[str, ...], Meta(max_length=8)] = ()

    def __post_init__(self) -> None:
        for index, label in enumerate(self.levels):
            wrong = fault(Requirement(label, "Exists"))
            if wrong := wrong or "is listed twice" * (label in self.levels[:index]):
                raise ValueError(f"levels[{index}]: {wrong}")

    def timeout(self, group: GroupSpec) -> float:
        return group.timeout or self.permit_waiting_time_seconds or 60


def args_in(profile: Profile) -> CoschedulingArgs | None:
    """None if the profile has gangs off."""
    return next((x.args for x in profile.admitters if isinstance(x.args, CoschedulingArgs)), None)
