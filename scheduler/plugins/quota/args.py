from typing import Annotated

from msgspec import Meta

from scheduler.framework.points import Args
from scheduler.framework.profile import Profile


class ElasticQuotaArgs(Args, frozen=True):
    max_borrower_toleration_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 3600
    max_reclaim_wait_seconds: Annotated[int, Meta(ge=0, le=10**9)] = 1800
    half_life_seconds: Annotated[int, Meta(ge=60, le=10**9)] = 7 * 86400


def args_in(profile: Profile) -> ElasticQuotaArgs | None:
    every = (each.args for each in profile.admitters)
    return next((each for each in every if isinstance(each, ElasticQuotaArgs)), None)
