"""Random teams and jobs, and the rules of quotas by code that shares nothing with the scheduler."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from tests.builders import batch, member, node, pod, pod_group, priority_class, quota

GPU, TOLERATION = "nvidia.com/gpu", 300
PRIORITIES = {"low": 0, "high": 10, "safe-low": 0, "safe-high": 10}


class Job(NamedTuple):
    name: str
    team: str
    members: int
    gpus: int
    priority_class: str
    deadline: int | None = None

    @property
    def size(self):
        return self.members * self.gpus

    @property
    def priority(self):
        return PRIORITIES[self.priority_class]

    @property
    def pods(self):
        return [f"{self.name}-{i}" for i in range(self.members)]

    def manifests(self):
        fields = {"gpu": self.gpus, "namespace": self.team, "priority_class": self.priority_class}
        fields |= batch(self.deadline)
        if self.members == 1:
            return [pod(self.pods[0], **fields)]
        members = (member(self.name, i, **fields) for i in range(self.members))
        return [pod_group(self.name, self.members, namespace=self.team), *members]


class Teams:
    """The namespace `x` has no quota. With a `department`, `a` and `b` are under `d`."""

    def __init__(self, dice, *, department=False, toleration=TOLERATION):
        self.dice, self.nodes, self._serials = dice, dice.randint(2, 5), count()
        self.min = Counter(dice.choice("abc") for _ in range(dice.randint(4, 8) * self.nodes))
        self.max = {x: self.min[x] + dice.randint(0, 12) for x in "abc" if dice.random() < 0.5}
        self.parents = dict.fromkeys("ab" * department, "d")
        if department:
            self.min["d"] = self.min["a"] + self.min["b"]
            self.max |= {"d": self.min["d"] + dice.choice([0, 4, 100])}
        self._toleration = toleration

    def manifests(self):
        for name, value in PRIORITIES.items():
            policy = {"minimum": 100, "seconds": self._toleration} if "safe" in name else {}
            yield priority_class(name, value, **policy)
        yield from (node(f"n{i}", gpu=8) for i in range(self.nodes))
        for team in "abc" + "d" * bool(self.parents):
            above = {"parent": "d/d"} if team in self.parents else {}
            yield quota(team, self.min[team], self.max.get(team), **above)

    def job(self, teams="aabbcx"):
        dice = self.dice
        members, gpus = dice.choice([1, 1, 1, 1, 2, 3]), dice.choice([1, 2, 2, 4, 4, 8])
        kind, deadline = dice.choice(list(PRIORITIES)), dice.choice([None, 10**6])
        return self.again(Job("", dice.choice(teams), members, gpus, kind, deadline))

    def again(self, job):
        return job._replace(name=f"j{next(self._serials):03}")

    def over_max(self, running):
        used = Counter()
        for job in running:
            used.update(dict.fromkeys([job.team, self.parents.get(job.team)], job.size))
        return [team for team, most in self.max.items() if used[team] > most]

    def guaranteed(self, running):
        """`running` is in the order of their starts."""
        room, found = Counter(self.min), []
        for job in sorted(running, key=lambda job: -job.priority):
            if job.size <= room[job.team]:
                room[job.team] -= job.size
                found.append(job)
        return found

    def fits_beside(self, job, pods_on):
        """`pods_on` has the GPUs that stay taken on each node."""
        return sum((8 - pods_on[f"n{i}"]) // job.gpus for i in range(self.nodes)) >= job.members
