"""A lone pod is a unit of one, and a gang is one unit in the queue."""

import random

import pytest

from scheduler.framework.precedence import Precedence
from tests.builders import (
    HOSTNAME,
    affinity,
    claim_template,
    claims,
    device_class,
    gang,
    member,
    mounts,
    node,
    pod,
    pod_group,
    priority_class,
    resource_claim,
    resource_slice,
    taint,
    term,
    wanted,
)
from tests.world import World

NEEDS = {
    "a failing selector": {"resourceClaims": claims("faulty")},
    "a claim yet to be made": {"resourceClaims": claims(templates=["later"])},
    "a missing volume": {"volumes": mounts("absent")},
    "more than any node": {"cpu": 99},
    "an unsupported field": {"workloadRef": {"name": "w"}},
    "no such node": {"nodeSelector": {"pool": "none"}},
    "room": {"cpu": 3},
    "to be alone": {"cpu": 1, "affinity": affinity(far=[term(HOSTNAME, {"app": "a"})])},
}
CLASSES = {"batch": 1, "equal": 10, "top": 100}


def story(seed, need, ganged):
    dice, world = random.Random(seed), World()
    world.victims_linger = True
    world.add(priority_class("batch", 1, minimum=100, seconds=dice.choice([0, 60, -1])))
    world.add(priority_class("equal", 10), priority_class("top", 100), pod_group("g", 1))
    world.add(device_class(), claim_template("later"))
    world.add(resource_claim("faulty", wanted(1, "device.attributes['a.b'].absent")))
    for n in range(dice.randint(0, 3)):
        world.add(node(f"n{n}", cpu=4, taints=[taint("t")] * (dice.random() < 0.2)))
        world.add(resource_slice(f"n{n}", 1, node=f"n{n}"))
        for i in range(2):
            fields = {"priority_class": dice.choice(list(CLASSES)), "labels": {"app": "a"}}
            world.add(pod(f"standing-{n}-{i}", cpu=2, node=f"n{n}", **fields))
    if dice.random() < 0.3:
        world.add(pod("earlier", cpu=3, priority_class="equal"))
    policy = dice.choice(["Never", "PreemptLowerPriority", "PreemptLowerPriority"])
    fields = NEEDS[need] | {"priority_class": "equal", "preemptionPolicy": policy}
    world.add(member("g", 0, **fields) if ganged else pod("g-0", **fields))
    told = []
    for seconds in (0, 5, 60, 100):
        world.advance(seconds)
        condition = world.condition("g-0")
        told.append((condition.get("reason"), condition.get("message"), world.nominated("g-0")))
    return told, world.evicted, world.node_of("g-0")


@pytest.mark.parametrize("need", NEEDS)
def test_a_pod_and_the_same_pod_as_a_gang_of_one_are_told_the_same(need):
    stories = [story(seed, need, ganged=False) for seed in range(12)]
    assert [story(seed, need, ganged=True) for seed in range(12)] == stories
    assert len({told[-1] for told, _, _ in stories}) > 2


def test_a_gang_queues_at_its_lowest_priority(world):
    world.add(pod("older", cpu=2, priority=500))
    world.advance(1)
    world.add(pod_group("g", 2), member("g", 0, cpu=1, priority=1000), member("g", 1, cpu=1))
    world.add(node("n1", cpu=2))
    assert (world.node_of("older"), world.node_of("g-0"), world.evicted) == ("n1", None, [])


def test_a_gang_that_is_created_with_another_pod_queues_at_its_lowest_priority(world):
    members = member("g", 0, cpu=1, priority=1000), member("g", 1, cpu=1)
    world.add(node("n1", cpu=2), pod_group("g", 2), *members, pod("other", cpu=2, priority=500))
    assert (world.node_of("other"), world.node_of("g-0")) == ("n1", None)


def test_a_gang_is_nominated_at_its_lowest_priority(world):
    world.victims_linger = True
    world.add(node("n1", cpu=4), pod("low", cpu=2, priority=-1), pod_group("g", 2))
    world.add(member("g", 0, cpu=3, priority=1000), member("g", 1, cpu=1))
    world.add(pod("other", cpu=2, priority=500))
    assert world.node_of("other") == "n1"


class OwnerFirst(Precedence):
    """The namespace `owner` may evict the pods of any other, whatever their priority."""

    def key(self, pod):
        return pod.namespace == "owner", pod.priority

    def queue_priority(self, pod):
        return pod.priority + 2**32 * (pod.namespace == "owner")


class OwnerEvicts(OwnerFirst):
    """The same, but its pods queue by their priority."""

    queue_priority = Precedence.queue_priority


@pytest.fixture(params=[OwnerFirst, OwnerEvicts])
def owned(request):
    return World(precedence=request.param)


@pytest.mark.parametrize(
    "mine",
    [[pod("g-0", cpu=2, namespace="owner")], gang("g", 2, cpu=1, namespace="owner")],
    ids=["pod", "gang"],
)
def test_the_owner_starts_after_one_eviction_though_the_victim_is_replaced(owned, mine):
    owned.victims_linger = True
    owned.add(node("n1", cpu=2), pod("guest-1", cpu=2, priority=1000))
    owned.add(*(x | {"metadata": x["metadata"] | {"namespace": "owner"}} for x in mine))
    owned.add(pod("guest-2", cpu=2, priority=1000))
    owned.delete("guest-1")
    owned.advance(3600)
    assert (owned.evicted, owned.node_of("g-0"), owned.node_of("guest-2")) == (
        ["guest-1"],
        "n1",
        None,
    )


def test_the_owner_wakes_when_a_neighbours_end_lets_an_eviction_make_room(owned):
    owned.add(node("n1", cpu=4), pod("guest", cpu=2, priority=1000))
    owned.add(pod("neighbour", cpu=2, namespace="owner"), pod("mine", cpu=3, namespace="owner"))
    assert (owned.evicted, owned.node_of("mine")) == ([], None)

    owned.delete("neighbour")
    assert (owned.evicted, owned.node_of("mine")) == (["guest"], "n1")


def test_room_is_held_for_the_owner_against_guests_of_higher_priority():
    world = World(precedence=OwnerFirst)
    world.add(priority_class("guest", 1000, minimum=2000, seconds=600), node("n1", cpu=2))
    world.add(pod("guest-1", cpu=1, priority_class="guest"))
    world.advance(10)
    world.add(pod("mine", cpu=2, namespace="owner"), pod("guest-2", cpu=1, priority_class="guest"))
    world.advance(590)
    assert (world.evicted, world.node_of("mine")) == (["guest-1"], "n1")
