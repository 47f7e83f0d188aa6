"""Orders the teams by what they have borrowed lately, for their weight."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.cluster.journal import Journaled
from scheduler.cluster.state import Cluster
from scheduler.framework.lanes import Lanes
from scheduler.objects.elastic_quota import QUOTAS, Borrowed
from scheduler.plugins.quota.usage import QuotaUsage

# What a team borrows now counts as if it had for so many seconds more, so that a burst alternates.
_AHEAD = 600
# The order follows the passing of time in steps of so many seconds.
_STEP = 60
# In seconds of all guarantees. The saved figure is rounded, and so is its time.
_NEGLIGIBLE = 1


class _Meter(NamedTuple):
    borrowed: Borrowed
    # The share that its running jobs borrow, and that with those for which room is kept.
    rate: float
    planned: float


class FairShare:
    def __init__(
        self, cluster: Cluster, usage: QuotaUsage, lanes: Lanes, half_life: Callable[[], float]
    ) -> None:
        self._cluster, self._usage, self._lanes, self._half_life = cluster, usage, lanes, half_life
        self._meters = Journaled[str, _Meter](cluster.journal)
        self._step = -math.inf

    def borrowed(self, quota: str) -> Borrowed:
        """As of now."""
        meter = self._meters.get(quota)
        return self._decayed(meter) if meter else Borrowed(0, self._cluster.now())

    def _decayed(self, meter: _Meter) -> Borrowed:
        now, half_life = self._cluster.now(), self._half_life()
        kept = 2 ** (-max(0, now - meter.borrowed.at) / half_life)
        added = meter.rate * half_life / math.log(2) * (1 - kept)
        return Borrowed(meter.borrowed.seconds * kept + added, now)

    def is_unsaved(self, quota: str) -> bool:
        """Whether it borrows, or has done so since its figure was saved."""
        stored, meter = self._cluster.objects(QUOTAS)[quota].borrowed, self._meters.get(quota)
        known = self._decayed(_Meter(stored, 0, 0)).seconds if stored else 0
        return bool(meter and (meter.rate or self._decayed(meter).seconds > known + _NEGLIGIBLE))

    def update(self, quotas: Iterable[str]) -> None:
        """For those whose use has changed."""
        teams, roots = self._usage.teams, set[str]()
        for quota in quotas:
            if quota in teams.by_key:
                self._meters[quota] = self._metered(quota)
                roots.add(teams.by_key[quota].path[0])
            else:
                self._meters.pop(quota, None)
                self._lanes.put(quota, None)
        if (step := self._cluster.now() // _STEP) != self._step:
            self._cluster.journal.record(setattr, self, "_step", self._step)
            self._step, roots = step, set(teams.under)
        for root in roots:
            shares = {team.key: self._share(team.key) / team.weight for team in teams.under[root]}
            for team in teams.under[root]:
                self._lanes.put(team.key, tuple(map(shares.__getitem__, team.path)))

    def _metered(self, quota: str) -> _Meter:
        use, stored = self._usage.of(quota), self._cluster.objects(QUOTAS).get(quota)
        planned = sum((Counter(job.coming) for job in use.coming.values()), use.running)
        # What runs after a restart is taken to have run since the last figure was saved.
        saved = stored.borrowed if stored and quota not in self._meters else None
        rates = (self._usage.borrowed(quota, each) for each in (use.running, planned))
        return _Meter(saved or self.borrowed(quota), *rates)

    def _share(self, quota: str) -> float:
        meter = self._meters.get(quota)
        return self.borrowed(quota).seconds + _AHEAD * meter.planned if meter else 0
