"""`Simulation` against the engine as the service runs it, on the same random histories."""

import random
from collections import Counter

import pytest

from scheduler import Simulation
from scheduler.objects.meta import rfc3339
from tests.builders import member, node, pod, pod_group, priority_class
from tests.world import START, World

CLASSES = {"low": 0, "batch": 10, "urgent": 100}
BATCH = priority_class("batch", 10, minimum=1000, seconds=600)


def random_pods(dice, number):
    name = dice.choice(list(CLASSES))
    fields = {"cpu": dice.randint(1, 3), "priority_class": name, "priority": CLASSES[name]}
    fields["terminationGracePeriodSeconds"] = dice.choice([0, 30, 45, 200])
    if dice.random() < 0.2:
        return [pod_group(f"g{number}", 2), *(member(f"g{number}", n, **fields) for n in range(2))]
    if dice.random() < 0.15:
        # Its own scheduler finds no room for it, so it stays pending on both sides.
        never = {"scheduler": "other", "cpu": 5, "nodeSelector": {"pool": "theirs"}}
        return [pod(f"p{number}", **fields | never | {"priority_class": "urgent", "priority": 100})]
    return [pod(f"p{number}", **fields)]


def play(seed):
    dice, live = random.Random(seed), World()
    live.kubelets = True
    start = [priority_class("low", 0), priority_class("urgent", 100)]
    start += [priority_class("batch", 10, minimum=1000, seconds=60)]
    start += [node(f"n{n}", cpu=4) for n in range(3)]
    start += [
        node("theirs", cpu=5, labels={"pool": "theirs"}),
        priority_class("long", 1, minimum=1000, seconds=10**6),
    ]
    start += [pod("resident", cpu=1, node="theirs", priority_class="long", priority=1)]
    live.add(*start)
    simulation, evicted = Simulation(live.objects.values(), now=START), []
    for number in range(60):
        names, seconds = [name for kind, name in live.objects if kind == "Pod"], 0
        move = dice.choices(["add", "delete", "wait"], [5, 2, 3])[0]
        if move == "add":
            for each in (manifests := random_pods(dice, number)):
                each["metadata"] |= {"uid": f"{number:03}{each['metadata']['name']}"}
                each["metadata"] |= {"creationTimestamp": rfc3339(live.now)}
            live.add(*manifests)
            simulation.add(*manifests)
        elif move == "delete" and (name := dice.choice(names)) != "resident":
            live.delete(name)
            simulation.remove_pod(name)
        elif move == "wait":
            live.advance(seconds := dice.choice([1, 20, 70]))
        outcome = simulation.advance(seconds)
        evicted += (key.removeprefix("default/") for key in outcome.evicted)

        pods = {name: each for (kind, name), each in live.objects.items() if kind == "Pod"}
        assert {name: simulation.node_of(name) for name in pods} == {
            x: live.node_of(x) for x in pods
        }
        assert sorted(evicted) == sorted(live.evicted)
    told = Counter(word for each in live.commands for word in getattr(each, "message", "").split())
    return Counter(evicted=len(evicted), waited=told["terminate"], promised=told["grace"])


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.full) for n in (15, 30, 45))]
)
def test_both_place_and_evict_the_same_pods_at_the_same_times(first):
    seen = sum(map(play, range(first, first + 15)), Counter())
    assert min(seen[each] for each in ("evicted", "waited", "promised")) > 10


def test_no_room_is_held_for_another_schedulers_pod():
    simulation = Simulation([BATCH, node("n1", cpu=4)], now=START)
    simulation.schedule(pod("old", cpu=2, priority_class="batch"))
    simulation.advance(60)
    simulation.schedule(pod("theirs", cpu=4, priority=100, scheduler="default-scheduler"))
    outcome = simulation.schedule(pod("ours", cpu=1, priority_class="batch"))
    assert outcome.placed == {"default/ours": "n1"}


@pytest.mark.parametrize(
    "fields",
    [
        {"terminationGracePeriodSeconds": 600},
        {"metadata": {"deletionTimestamp": rfc3339(START + 600)}},
    ],
    ids=["evicted", "terminating"],
)
def test_a_pod_waits_for_a_victim_with_ten_minutes_of_grace(fields):
    simulation = Simulation([node("n1", cpu=1), pod("old", cpu=1, node="n1", **fields)], now=START)
    outcome = simulation.schedule(pod("urgent", cpu=1, priority=10))
    assert outcome.pending["default/urgent"].endswith("for default/old to terminate on node n1.")
    assert simulation.advance(599).placed == {}
    assert simulation.advance(1).placed == {"default/urgent": "n1"}


def test_a_victim_whose_grace_period_has_just_ended_goes_at_once():
    ended = {"deletionTimestamp": rfc3339(START - 10), "deletionGracePeriodSeconds": 600}
    simulation = Simulation(
        [node("n1", cpu=1), pod("old", cpu=1, node="n1", metadata=ended)], now=START
    )
    assert simulation.schedule(pod("urgent", cpu=1, priority=10)).placed == {"default/urgent": "n1"}


def test_a_finished_pod_is_not_there():
    done = pod("done", node="n1") | {"status": {"phase": "Succeeded"}}
    with pytest.raises(KeyError):
        Simulation([node("n1"), done]).node_of("done")
