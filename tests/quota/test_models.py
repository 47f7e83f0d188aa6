"""Quotas for the nodes of one GPU model."""

import random
from itertools import count

import pytest

from tests.builders import batch, gang, node, priority_class, quota
from tests.quota.test_rules import job, one_by_one, running
from tests.world import World


def two_models(*manifests):
    world = World()
    world.kubelets = True
    world.add(*(node(name, gpu=8, labels={"model": name}) for name in "th"), *manifests)
    return world


def test_an_entitled_job_borrows_idle_room_of_another_model():
    world = two_models(quota("a", 8, node_selector="model=t"), quota("b", 4))
    one_by_one(world, job("b0", 4, node="t"), job("a0", 8))
    assert (world.node_of("a0"), world.evicted) == ("h", [])


def test_a_guarantee_for_one_model_evicts_nobody_for_the_sake_of_another():
    world = two_models(quota("a", 8, node_selector="model=t"), quota("b", 4))
    one_by_one(world, job("b0", 4, node="t"), job("x0", 4, node="h"))
    one_by_one(world, gang("g", 2, gpu=4, namespace="x", priority=5, **batch()))
    world.delete("x0")
    one_by_one(world, job("a0", 8))
    assert (running(world), world.evicted) == (["b0", "g-0", "g-1"], [])


class History:
    """Quotas are edited and nodes labelled anew, while controllers replace the victims."""

    def __init__(self, seed):
        self.dice, self.world, self.jobs, self.serials = random.Random(seed), World(), {}, count()
        self.world.kubelets, self.replaced = True, 0
        self.world.add(priority_class("safe", 0, minimum=100, seconds=300))
        self.nodes = [f"n{i}" for i in range(self.dice.randint(2, 4))]

    def label(self, name):
        self.world.upsert(node(name, gpu=8, labels={"model": self.dice.choice("ht")}))

    def edit_quota(self):
        dice = self.dice
        team, model, least = (
            dice.choice("ab"),
            dice.choice(["h", "t", ""]),
            dice.choice([0, 4, 8, 16]),
        )
        selector = {"node_selector": f"model={model}"} if model else {}
        most = dice.choice([None, least, least + 8])
        self.world.upsert(quota(team, least, most, name=team + model, **selector))

    def arrive(self):
        dice = self.dice
        fields = {"namespace": dice.choice("aabbx"), "gpu": dice.choice([2, 4, 8, 8])}
        fields |= dice.choice([{}, {"priority": 5}, {"priority_class": "safe"}])
        fields |= dice.choice([{}, {"nodeSelector": {"model": dice.choice("ht")}}])
        self.submit(dice.choice([1, 1, 2, 2, 3]), fields)

    def submit(self, size, fields):
        name = f"j{next(self.serials)}"
        self.jobs[tuple(f"{name}-{i}" for i in range(size))] = fields
        self.world.add(*gang(name, size, **fields, **batch()))

    def end(self, pods):
        for name in [x for x in pods if ("Pod", x) in self.world.objects]:
            self.world._publish(self.world.objects.pop(("Pod", name)), gone=True)
        return len(pods), self.jobs.pop(pods)

    def advance(self, seconds):
        for step in (0, *[100] * (seconds // 100), 1):
            self.world.advance(step)
            while lost := [
                x for x in self.jobs if any(("Pod", y) not in self.world.objects for y in x)
            ]:
                self.replaced += 1
                assert self.replaced < 100
                self.submit(*self.end(lost[0]))

    def play(self):
        for name in self.nodes:
            self.label(name)
            self.edit_quota()
        for chance in (self.dice.random() for _ in range(18)):
            if chance < 0.6 or not self.jobs:
                self.arrive()
            elif chance < 0.75:
                self.end(self.dice.choice(list(self.jobs)))
            else:
                self.edit_quota() if chance < 0.92 else self.label(self.dice.choice(self.nodes))
            self.advance(self.dice.choice([0, 0, 400]))
        self.advance(3000)
        replaced = self.replaced
        self.advance(1500)
        assert self.replaced == replaced
        assert not any("Its room went" in repr(each) for each in self.world.reports)
        return replaced


FULL = [pytest.param(first, marks=pytest.mark.full) for first in range(20, 400, 20)]


@pytest.mark.parametrize("seed", [15, 105, 136, 312])
def test_a_gang_that_holds_nodes_of_two_quotas_comes_to_rest(seed):
    History(seed).play()


@pytest.mark.parametrize("first_seed", [0, *FULL])
def test_evictions_stop_and_no_start_is_called_off(first_seed):
    assert sum(History(seed).play() for seed in range(first_seed, first_seed + 20)) > 5
