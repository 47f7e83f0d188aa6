"""The promises of quotas, over random histories in which controllers replace the victims."""

import random
from collections import Counter

import pytest

from scheduler.framework.commands import Bind, DeleteVictim
from scheduler.plugins.holds.slips import Slipped
from tests.quota.histories import TOLERATION, Teams
from tests.world import World


class History:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.teams = Teams(self.dice, department=seed % 3 == 0)
        self.world = world = World()
        world.kubelets, world.interfere = True, self.check
        # By name, and for those that run, in the order of their starts.
        self.jobs, self.starts, self.counts = {}, {}, Counter()
        world.add(*self.teams.manifests())

    def submit(self, job):
        self.jobs[job.name] = job
        self.world.add(*job.manifests())

    def exists(self, name):
        return ("Pod", name) in self.world.objects

    def running(self):
        jobs = (self.jobs[name] for name in self.starts if name in self.jobs)
        return [job for job in jobs if all(map(self.exists, job.pods))]

    def waiting(self):
        return [job for job in self.jobs.values() if job.name not in self.starts]

    def counts_already(self, job):
        counted = self.world.engine.cluster
        uid = self.world.objects["Pod", job.pods[0]]["metadata"]["uid"]
        placed = any(uid in x for x in (counted.pods, counted.nominees, counted.reservations))
        return placed or self.world.condition(job.pods[0]).get("reason") == "WaitingForQuota"

    def check(self, command):
        job = isinstance(command, Bind | DeleteVictim) and self.jobs[command.pod.name[:4]]
        if isinstance(command, Bind):
            self.starts.setdefault(job.name, self.world.now)
            assert self.teams.over_max(self.running()) == []
        elif job and not command.dry_run and job in self.running():
            taker = command.preemptor.namespace if not command.cause else None
            self.counts["evictions"] += 1
            ahead = [x for x in self.waiting() if x.team == job.team and self.counts_already(x)]
            if taker not in (job.team, None):
                self.counts["for other teams"] += 1
                # A job for which room is kept may come before it.
                kept = [x for x in self.running() + ahead if x.team == job.team]
                safe = sum(x.size for x in kept) <= self.teams.min[job.team]
                assert not (safe if ahead else job in self.teams.guaranteed(self.running()))

    def end(self, job):
        del self.jobs[job.name]
        for name in filter(self.exists, job.pods):
            self.world._publish(self.world.objects.pop(("Pod", name)), gone=True)
        self.world.run()

    def advance(self, seconds):
        for step in [0, *[30] * (seconds // 30), seconds % 30]:
            self.world.advance(step)
            while lost := [x for x in self.jobs.values() if not all(map(self.exists, x.pods))]:
                assert self.counts["evictions"] < 500
                self.end(lost[0])
                self.submit(self.teams.again(lost[0]))

    def restart(self):
        self.world.restart()
        self.starts = dict(sorted(self.starts.items(), key=lambda each: each[::-1]))

    def entitled(self, job):
        return job in self.teams.guaranteed([*self.running(), job])

    def probe(self):
        """A job that is entitled, fits beside the guaranteed ones and has none ahead of it."""
        job, taken = self.teams.job(), Counter()
        for each in self.teams.guaranteed(self.running()):
            for name in each.pods:
                taken[self.world.node_of(name)] += each.gpus
        own = [x for x in self.running() if x.team == job.team]
        within = sum(x.size for x in [*own, job]) <= self.teams.min[job.team]
        if (
            within
            and self.teams.fits_beside(job, taken)
            and not any(map(self.entitled, self.waiting()))
        ):
            self.counts["probes"] += 1
            self.submit(job)
            self.advance(TOLERATION + 1)
            assert job.name in self.starts

    def play(self):
        for _ in range(3 * self.teams.nodes):
            self.submit(self.teams.job("xxc"))
            self.advance(self.dice.choice([1, 30]))
        for _ in range(40):
            chance, running = self.dice.random(), self.running()
            if chance < 0.45:
                self.submit(self.teams.job())
            elif chance < 0.7 and running:
                self.end(self.dice.choice(running))
            elif chance < 0.75:
                self.restart()
            elif not self.teams.parents:
                self.probe()
            self.advance(self.dice.choice([1, 1, 20, 200]))
        self.advance(12 * TOLERATION)
        evictions = self.counts["evictions"]
        self.advance(12 * TOLERATION)
        assert self.counts["evictions"] == evictions
        assert "other" not in [x.cause for x in self.world.reports if isinstance(x, Slipped)]
        return self.counts


FULL = [pytest.param(first, marks=pytest.mark.full) for first in range(20, 200, 10)]


@pytest.mark.parametrize("first_seed", [0, 10, *FULL])
def test_limits_and_guarantees_hold_and_evictions_stop(first_seed):
    counts = sum((History(seed).play() for seed in range(first_seed, first_seed + 10)), Counter())
    assert counts["for other teams"] > 10
    assert counts["probes"] > 0
