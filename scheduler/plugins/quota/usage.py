"""What each quota's jobs use, which of them are guaranteed, and what one more job would be."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.cluster.journal import Journal, Journaled
from scheduler.objects.elastic_quota import Amounts
from scheduler.plugins.quota.jobs import TeamJob
from scheduler.plugins.quota.precedence import OWN
from scheduler.plugins.quota.teams import NO_TEAM, Team, Teams

# Jobs are marked in this order, and within it by their start.
_Tier = tuple[int, bool, int]


class Use:
    """Of one quota, with all below it."""

    def __init__(self) -> None:
        # The jobs that count, and those of them that are yet to get something, by their id.
        self.jobs: dict[str, TeamJob] = {}
        self.coming: dict[str, TeamJob] = {}
        self.running = Counter[str]()


class _Marked(NamedTuple):
    jobs: frozenset[str] = frozenset()
    # What they take of the guarantee.
    taken: dict[_Tier, list[int]] = {}


class Excess(NamedTuple):
    """A limit that a job would pass."""

    quota: str
    resource: str
    used: int
    # Whether that is so even without the jobs that wait ahead of it.
    by_running: bool
    # Whether one of those waits for this limit too.
    queued: bool


class QuotaUsage:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.teams = journal, Teams(())
        self.jobs: dict[str, TeamJob] = {}
        self._uses: defaultdict[str, Use] = defaultdict(Use)
        self._marked = Journaled[str, _Marked](journal)
        # The quotas whose marks are to be made anew.
        self.outdated = Journaled[str, None](journal)

    def of(self, quota: str) -> Use:
        return self._uses.get(quota) or Use()

    def used(self, quota: str) -> Amounts:
        """With 0 for what it lists and does not use."""
        spec, running = self.teams.specs[quota], +self.of(quota).running
        named = {name: amount for name, amount in running.items() if name in self.teams.named}
        return dict.fromkeys(sorted({*spec.min, *spec.max}), 0) | named

    def put(self, name: str, job: TeamJob | None) -> None:
        old = self.jobs.get(name)
        self._put(name, job)
        if _counted(old) != _counted(job):
            paths = (each.path for each in (old, job) if each and each.counts)
            self.outdated.update((quota, None) for path in paths for quota in path)

    def _put(self, name: str, job: TeamJob | None) -> None:
        old = self.jobs.pop(name, None)
        self._journal.record(self._put, name, old)
        for quota in old.path if old and old.counts else ():
            use = self._uses[quota]
            use.running.subtract(use.jobs.pop(name).running)
            use.coming.pop(name, None)
            if not use.jobs:
                del self._uses[quota]
        if job:
            self.jobs[name] = job
        for use in (self._uses[quota] for quota in job.path) if job and job.counts else ():
            assert job
            use.jobs[name] = job
            use.running.update(job.running)
            if job.pending:
                use.coming[name] = job

    def is_guaranteed(self, name: str, quota: str) -> bool:
        return quota in self._marked and name in self._marked[quota].jobs

    def marks(self, job: TeamJob) -> int:
        """Of a job that counts."""
        levels = [self.is_guaranteed(job.id, quota) for quota in job.path]
        return sum(each << level for level, each in enumerate(levels)) + OWN * levels[-1]

    def mark(self) -> set[str]:
        """From the lowest level up. Returns the jobs whose marks have changed."""
        changed, teams = set[str](), self.teams.by_key
        for quota in sorted(self.outdated, key=lambda x: -len(teams[x].path) if x in teams else 0):
            old = self._marked.pop(quota, _Marked())
            new = self._scan(teams[quota]) if quota in teams and quota else _Marked()
            changed |= old.jobs ^ new.jobs
            if new.jobs:
                self._marked[quota] = new
        self.outdated.clear()
        return changed

    def _sizes(self, job: TeamJob) -> list[int]:
        amounts = job.amounts
        return [amounts.get(name, 0) for name in self.teams.guaranteed]

    def _room(self, team: Team) -> list[float]:
        least = team.min
        return [math.inf if least is None else least.get(x, 0) for x in self.teams.guaranteed]

    def _scan(self, team: Team) -> _Marked:
        def order(job: TeamJob) -> tuple[_Tier, float, bool, float, str]:
            below = job.path[len(team.path) : len(team.path) + 1]
            tier = self._tier(job, all(self.is_guaranteed(job.id, each) for each in below))
            return tier, job.since, bool(job.gang), job.first.created_at, job.id

        # A place in line for the limit takes nobody's guarantee.
        jobs = {name: job for name, job in self.of(team.key).jobs.items() if job.has_room}
        if team.min is None:
            return _Marked(frozenset(name for name, job in jobs.items() if not job.leaving))
        room = self._room(team)
        guaranteed, taken = set[str](), dict[_Tier, list[int]]()
        for tier, *_, name in sorted(map(order, jobs.values())):
            if not any(room):
                break
            job = jobs[name]
            sizes = self._sizes(job)
            left = [free - size for free, size in zip(room, sizes, strict=True)]
            follows = job.gang not in jobs or job.gang in guaranteed
            if any(sizes) and min(left) >= 0 and follows and not job.leaving:
                guaranteed.add(name)
                before = taken.get(tier) or [0] * len(sizes)
                room, taken[tier] = left, [a + b for a, b in zip(before, sizes, strict=True)]
        return _Marked(frozenset(guaranteed), taken)

    def marks_in(self, team: Team, job: TeamJob) -> int:
        """Those that it has there, or would have if it started now."""
        if job.has_room and job.path == team.path:
            return self.marks(job)
        found, sizes, fits = 0, self._sizes(job), True
        for level, quota in reversed(list(enumerate(team.path))) if any(sizes) else ():
            tier, marked = self._tier(job, fits), self._marked.get(quota, _Marked())
            before = (amounts for each, amounts in marked.taken.items() if each <= tier)
            needs = map(sum, zip(sizes, *before, strict=True))
            room = self._room(self.teams.by_key[quota])
            fits = all(need <= free for need, free in zip(needs, room, strict=True))
            fits &= job.gang not in self.of(quota).jobs or job.gang in marked.jobs
            found |= fits * (1 << level | OWN * (quota == team.key))
        return found

    def excesses(self, team: Team, job: TeamJob, marks: int) -> Iterator[Excess]:
        """Of the jobs that hold room without running, only those ahead of it count."""
        own = not marks & OWN, -job.priority, job.since, job.id
        for quota in reversed(team.path):
            if not (limits := self.teams.by_key[quota].max):
                continue
            use = self.of(quota)
            ahead = [
                x
                for x in use.coming.values()
                if x.id != job.id
                and (
                    not self.marks_in(self.teams.by_key[x.path[-1]], x) & OWN,
                    -x.priority,
                    x.since,
                    x.id,
                )
                < own
            ]
            queued = not all(x.has_room for x in ahead)
            for name in sorted(limits.keys() & job.coming.keys()):
                used = use.running[name] + sum(x.coming.get(name, 0) for x in ahead)
                if used + job.coming[name] > limits[name]:
                    by_running = use.running[name] + job.coming[name] > limits[name]
                    yield Excess(quota, name, used, by_running, queued)

    def borrowed(self, quota: str, amounts: Amounts) -> float:
        """The largest share of all guarantees by which these amounts pass its own."""
        least = self.teams.by_key[quota].min
        shares = (
            (amounts.get(name, 0) - least.get(name, 0)) / total
            for name, total in self.teams.guaranteed.items()
            if total and least is not None
        )
        return max([0, *shares])

    def _tier(self, job: TeamJob, guaranteed_below: bool) -> _Tier:
        """A department's guarantee goes first to the jobs that their own teams surely guarantee."""
        unsure = self.teams.by_key.get(job.path[-1], NO_TEAM).min is None
        return unsure if guaranteed_below else 2, not job.fixed, -job.priority


def _counted(job: TeamJob | None) -> object:
    if not (job and job.counts):
        return None
    return job._replace(placed=(), pending=()), bool(job.placed), job.leaving
