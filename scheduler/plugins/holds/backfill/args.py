from typing import Annotated

from msgspec import Meta

from scheduler.framework.points import Args
from scheduler.framework.profile import Profile

# No more units than this are first in line, whichever nodes they want.
MOST_FIRST = 64


class BackfillArgs(Args, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=MOST_FIRST)] = 3
    hold_after_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 600
    give_up_after_seconds: Annotated[int, Meta(ge=1, le=10**9)] = 86400
    max_held_percentage: Annotated[int, Meta(ge=1, le=100)] = 25


def backfills(profile: Profile) -> bool:
    return any(isinstance(each.args, BackfillArgs) for each in profile.post_filters)
