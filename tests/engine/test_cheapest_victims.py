"""The fewest and cheapest victims, in cases and against brute force."""

from itertools import combinations
from random import Random
from statistics import fmean
from typing import NamedTuple

import pytest

from scheduler.objects.meta import rfc3339
from tests.builders import affinity, gang, member, node, pod, pod_group, priority_class, term
from tests.world import START, World, with_args

POLICY = priority_class("unused", 1, minimum=100, seconds=600)
LABEL = "scheduling.x-k8s.io/pod-group"


def aged(manifest, seconds):
    return manifest | {"status": {"startTime": rfc3339(START - seconds)}}


def running(group, nodes, age, minimum=None, **fields):
    members = (member(group, n, node=name, **{"cpu": 1} | fields) for n, name in enumerate(nodes))
    return [pod_group(group, minimum or len(nodes)), *(aged(each, age) for each in members)]


def evicted(*manifests, by, config=None):
    world = World(config)
    world.add(*manifests)
    world.add(*by)
    return sorted(world.evicted)


def urgent(cpu=1, **fields):
    return [pod("urgent", cpu=cpu, priority=1000, **fields)]


@pytest.fixture(params=[None, "StartTime"])
def config(request):
    return request.param and with_args("PreemptionToleration", victimOrder=request.param)


def test_one_gang_goes_where_one_is_enough(config):
    gangs = *running("a", "nnn", 200, cpu=2), *running("b", "nn", 100)
    assert evicted(node("n", cpu=8), *gangs, by=urgent(4), config=config) == ["a-0", "a-1", "a-2"]


def test_an_elastic_gang_loses_its_lowest_members_first(config):
    workers, driver = running("g", "nn", 200, 1), member("g", 2, cpu=1, node="n", priority=100)
    found = evicted(node("n", cpu=3), *workers, aged(driver, 1), by=urgent(), config=config)
    assert found in (["g-0"], ["g-1"])


def test_a_gang_loses_the_work_of_all_its_members_since_the_last_checkpoint_of_any():
    cluster = [*(node(name, cpu=1) for name in "abcd"), aged(pod("lone", cpu=1, node="d"), 200)]
    group = running("g", "abc", 100)
    assert evicted(*cluster, *group, by=urgent()) == ["lone"]

    group[1]["metadata"]["annotations"] = {"tenure/checkpoint-time": rfc3339(START - 60)}
    assert evicted(*cluster, *group, by=urgent()) == ["g-0", "g-1", "g-2"]


def test_one_gang_is_cheaper_than_a_pod_for_each_member():
    lone = [aged(pod(name, cpu=1, node=name), 150) for name in "def"]
    cluster = *(node(name, cpu=1) for name in "abcdef"), *running("g", "abc", 100), *lone
    assert evicted(*cluster, by=gang("u", 3, cpu=1, priority=1000)) == ["g-0", "g-1", "g-2"]


def apart(name):
    others = {"matchExpressions": [{"key": LABEL, "operator": "Exists"}]}
    others["matchExpressions"].append({"key": LABEL, "operator": "NotIn", "values": [name]})
    return affinity(far=[{"topologyKey": "rack", "labelSelector": others}])


@pytest.mark.parametrize("size", [1, 2])
def test_a_gang_that_repels_others_from_its_rack_goes_whole(world, size):
    world.victims_linger = True
    for rack, age in (("a", 300), ("b", 100), ("c", 200)):
        names = [f"{rack}{n}" for n in range(2)]
        world.add(*(node(name, labels={"rack": rack}) for name in names))
        world.add(*running(rack, names, age, affinity=apart(rack)))
    world.add(*gang("u", size, cpu=1, priority=1000, affinity=apart("u")))
    world.restart()
    world.delete("b-0")
    assert (sorted(world.evicted), world.nominated("u-0")[0]) == (["b-0", "b-1"], "b")

    world.delete("b-1")
    assert (world.node_of("u-0")[0], len(world.evicted)) == ("b", 2)


def test_its_toleration_is_waited_for(world):
    world.add(priority_class("batch", 1, minimum=10_000, seconds=600))
    world.add(*(node(name, labels={"rack": "r"}) for name in "ab"))
    world.add(*running("g", "ab", 100, affinity=apart("g"), priority_class="batch"))
    world.add(*gang("u", 2, cpu=1, priority=1000, affinity=apart("u")))
    assert "It starts by 2030-01-01T00:08:20Z" in world.message("u-0")
    world.advance(500)
    assert sorted(world.evicted) == ["g-0", "g-1"]


def test_among_racks_the_one_with_the_cheapest_victims_wins():
    # Every other rack has a cheaper first victim.
    ages = {f"r{n}": (1, 1000, 1000) for n in range(40)} | {"r17": (500, 500, 500)}
    cluster = [
        each
        for rack in ages
        for n, age in enumerate(ages[rack])
        for name in [f"{rack}-{n}"]
        for each in (
            node(name, cpu=1, labels={"rack": rack}),
            aged(pod(name, cpu=1, node=name), age),
        )
    ]
    near = affinity(near=[term("rack", {LABEL: "u"})])
    found = evicted(*cluster, by=gang("u", 3, cpu=1, priority=1000, affinity=near))
    assert found == ["r17-0", "r17-1", "r17-2"]


def test_the_cheapest_node_is_found_among_more_than_are_weighed():
    ages = {f"n{n}": (1, 1000) for n in range(120)} | {"n110": (400, 400)}
    cluster = [node(name, cpu=2) for name in ages] + [
        aged(pod(f"{name}-{n}", cpu=1, node=name), age)
        for name in ages
        for n, age in enumerate(ages[name])
    ]
    world = World(checked=False)
    world.add(POLICY, *cluster, *urgent(2))
    assert sorted(world.evicted) == ["n110-0", "n110-1"]


@pytest.mark.parametrize(("beside", "victim"), [([], "wide"), ([POLICY], "narrow")])
def test_with_no_policy_and_no_gang_the_victims_are_kube_schedulers(beside, victim):
    pods = aged(pod("wide", cpu=8, node="n"), 100), aged(pod("narrow", cpu=2, node="n"), 200)
    assert evicted(node("n", cpu=10), *pods, *beside, by=urgent(2)) == [victim]


class Standing(NamedTuple):
    name: str
    node: int
    cpu: int
    age: int
    priority: int
    group: str


class Small:
    """Four nodes in two racks, with up to eleven pods, and what it takes to judge any victims."""

    def __init__(self, seed):
        dice = Random(seed)
        self.sizes = [dice.choice([4, 6, 8]) for _ in range(4)]
        self.members, self.cpu = dice.choice([1, 1, 2, 3]), dice.randint(2, 4)
        self.one_rack = self.members > 1 and dice.random() < 0.4
        groups = {name: (dice.randint(10, 1000), dice.choice([0, 0, 0, 5])) for name in "ab"}
        self.pods, free = [], self.sizes.copy()
        while len(self.pods) < 11 and max(free):
            where = max(range(4), key=lambda n: (free[n], dice.random()))
            cpu, group = min(free[where], dice.randint(1, 4)), dice.choice(["", "", "a", "b"])
            age, priority = groups.get(group) or (dice.randint(10, 1000), dice.choice([0, 0, 0, 5]))
            self.pods.append(Standing(f"p{len(self.pods)}", where, cpu, age, priority, group))
            free[where] -= cpu
        counts = {name: sum(x.group == name for x in self.pods) for name in groups}
        self.minimums = {name: max(1, n - dice.choice([0, 0, 1])) for name, n in counts.items()}

    def evicted(self):
        cluster = [
            node(f"n{n}", cpu=x, labels={"rack": f"r{n // 2}"}) for n, x in enumerate(self.sizes)
        ]
        cluster += [pod_group(*each) for each in self.minimums.items()]
        for x in self.pods:
            labels = {LABEL: x.group} if x.group else None
            manifest = pod(x.name, cpu=x.cpu, node=f"n{x.node}", priority=x.priority, labels=labels)
            cluster.append(aged(manifest, x.age))
        near = affinity(near=[term("rack", {LABEL: "u"})] * self.one_rack)
        by = gang("u", self.members, cpu=self.cpu, priority=1000, affinity=near)
        names = evicted(*cluster, by=by if self.members > 1 else urgent(self.cpu))
        return {x for x in self.pods if x.name in names}

    def will_do(self, victims):
        staying = set(self.pods) - set(victims)
        for name, minimum in self.minimums.items():
            if 0 < sum(x.group == name for x in staying) < minimum:
                return False
        free = (
            size - sum(x.cpu for x in staying if x.node == n) for n, size in enumerate(self.sizes)
        )
        places = [each // self.cpu for each in free]
        most = max(sum(places[:2]), sum(places[2:])) if self.one_rack else sum(places)
        return most >= self.members

    def choices(self, among):
        every = (x for size in range(len(among) + 1) for x in combinations(among, size))
        return list(filter(self.will_do, every))


def highest(victims):
    return max(x.priority for x in victims)


def work(victims, from_priority=0):
    return sum(x.cpu * x.age for x in victims if x.priority >= from_priority)


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in range(150, 1500, 150))]
)
def test_no_victim_can_be_spared_and_the_set_is_near_the_cheapest(first_seed):
    ratios = []
    for seed in range(first_seed, first_seed + 150):
        case = Small(seed)
        victims, choices = case.evicted(), case.choices(case.pods)
        if not choices or not choices[0]:
            assert not victims, seed
            continue
        assert [set(each) for each in case.choices(victims)] == [victims], seed
        assert highest(victims) == min(map(highest, choices)), seed
        # No saving at a low priority is worth more harm at a high one.
        fair = (each for each in choices if work(each, 5) <= work(victims, 5))
        ratios.append(work(victims) / min(map(work, fair)))
    assert len(ratios) > 100
    assert (fmean(ratios) < 1.03, max(ratios) < 2.5) == (True, True)
