"""Asks where pods fit now. One that waited in line for room would keep the others out of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scheduler.framework.decision import Decision, Rejection, Steps
from scheduler.framework.points import PostFilter
from scheduler.objects.pod import Pod
from scheduler.plugins.holds.backfill.plugin import Backfill
from scheduler.simulation.world import SimulatedCluster


class _BackfillForOthers(PostFilter):
    def __init__(self, backfill: Backfill, uids: set[str]) -> None:
        super().__init__(backfill.args, backfill.handle)
        self._backfill, self._uids = backfill, uids

    def post_filter(self, rejection: Rejection) -> Steps[Decision]:
        if any(pod.uid in self._uids for pod in rejection.unit.pods):
            return rejection
        return (yield from self._backfill.post_filter(rejection))


@contextmanager
def out_of_line(world: SimulatedCluster, pods: Iterable[Pod]) -> Iterator[None]:
    """Meanwhile these get no hold for other pods' ends. The holds of others still bind them."""
    uids = {pod.uid for pod in pods}
    usual = {profile: profile.post_filters for profile in world.engine.profiles.values()}
    for profile, filters in usual.items():
        profile.post_filters = tuple(
            _BackfillForOthers(each, uids) if isinstance(each, Backfill) else each
            for each in filters
        )
    try:
        yield
    finally:
        for profile, filters in usual.items():
            profile.post_filters = filters
