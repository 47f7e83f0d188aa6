"""While plans are paced, only those wait that could do no more than bring a time forward."""

import pytest

from scheduler.objects.meta import rfc3339
from tests.builders import (
    HOSTNAME,
    affinity,
    batch,
    gang,
    member,
    node,
    pod,
    pod_group,
    priority_class,
    quota,
    term,
)
from tests.world import START, World


def nodes(count):
    return [node(f"n{number}", gpu=8) for number in range(1, count + 1)]


def on(name):
    return {"nodeSelector": {HOSTNAME: name}}


def pause(world, name="many"):
    """A large gang gets a hold on a node of its own, which uses up half a minute of plans."""
    slots = {"requests": {f"tenure.test/{name}": 1}}
    world.add(node(name, pods=999, allocatable={f"tenure.test/{name}": 520}))
    world.add(pod(f"{name}-first", **slots, **batch(10**5)))
    world.add(*gang(name, 520, **slots, **batch()))
    assert world.hold(f"{name}-0")


@pytest.fixture
def world():
    return World(checked=False)


@pytest.mark.parametrize("paced", [False, True])
def test_a_time_moves_forward_at_once_or_else_in_its_turn(world, paced):
    world.add(*nodes(1), pod("long", gpu=4, **batch(2000)), pod("short", gpu=4, **batch(1000)))
    world.add(pod("holder", gpu=8, **batch(5000)))
    if paced:
        pause(world)

    world.delete("long")

    assert world.hold("holder")["startsBy"] == rfc3339(START + (2010 if paced else 1010))
    world.advance(1)
    assert world.hold("holder")["startsBy"] == rfc3339(START + 1010)


def test_its_turn_comes_however_many_new_jobs_plan(world):
    world.add(*nodes(1), pod("long", gpu=4, **batch(2000)), pod("short", gpu=4, **batch(1000)))
    world.add(pod("holder", gpu=8, **batch(5000)))
    pause(world)
    world.delete("long")
    pause(world, "more")

    world.advance(1)

    assert world.hold("holder")["startsBy"] == rfc3339(START + 1010)


@pytest.mark.parametrize("size", [1, 2])
def test_a_holder_starts_on_its_own_nodes_though_one_like_it_is_ahead(world, size):
    world.add(*nodes(2 * size), *(pod(f"r{i}", gpu=8, **batch(1000)) for i in range(2 * size)))
    for name in "ab":
        world.advance(1)
        world.add(*gang(name, size, gpu=8, **batch(5000)))
    held = {world.hold(f"b-{i}")["node"] for i in range(size)}
    pause(world)

    for name in [f"r{i}" for i in range(2 * size) if world.node_of(f"r{i}") in held]:
        world.delete(name)

    assert {world.node_of(f"b-{i}") for i in range(size)} == held


def test_a_gang_starts_on_its_own_nodes_though_its_count_was_once_too_high(world):
    world.add(*nodes(3), pod("foe", node="n3", labels={"app": "x"}))
    world.add(*(pod(f"r{i}", gpu=8, **on(f"n{i}"), **batch(1000)) for i in (1, 2)))
    pause(world)
    apart = affinity(far=[term(HOSTNAME, {"app": "x"})])
    world.add(*gang("g", 2, gpu=8, affinity=apart, **batch(5000)), pod("fill", gpu=8, node="n3"))
    world.delete("fill")
    world.add(pod("fill", gpu=8, node="n3"))

    world.delete("r1")
    world.delete("r2")

    assert world.node_of("g-0")


@pytest.mark.parametrize("deadline", [None, 9000], ids=["waits", "holds"])
@pytest.mark.parametrize("right", ["priority", "quota"])
def test_a_gang_that_can_now_preempt_does_so_before_a_later_pod_gets_the_room(
    world, right, deadline
):
    world.add(priority_class("p", 0, minimum=5000, seconds=3000), *nodes(2))
    if right == "quota":
        world.add(quota("a", 16), quota("b", 8))
    world.add(pod("top", gpu=8, namespace="b", priority=1000, **batch(deadline)))
    world.add(pod("low", gpu=8, priority=1))
    world.add(*gang("g", 2, gpu=8, namespace="a", priority=100 * (right == "priority")))
    world.add(pod("later", gpu=8, priority_class="p"))
    assert bool(world.hold("g-0")) == bool(deadline)
    pause(world)

    world.delete("top")

    assert (world.evicted, bool(world.node_of("g-0"))) == (["low"], True)


def test_a_hold_that_is_displaced_does_not_stand_beside_the_new_one(world):
    world.add(priority_class("p", 0, minimum=5000, seconds=600), node("c", cpu=1), *nodes(2))
    world.add(*(pod(f"r{i}", gpu=8, priority_class="p") for i in range(2)))
    world.add(pod_group("g", 1), member("g", 0, cpu=1, priority=10, **on("c")))
    world.add(*(member("g", i, gpu=8, priority=10) for i in (1, 2)))
    assert all(world.hold(f"g-{i}") for i in (1, 2))
    pause(world)

    world.add(*gang("top", 2, gpu=8, priority=100))

    assert [world.hold(f"g-{i}") for i in (1, 2)] == [None, None]


def test_a_holder_is_displaced_at_once_by_a_second_hold_after_a_harmless_first(world):
    world.add(priority_class("p", 0, minimum=5000, seconds=600), *nodes(1))
    world.add(pod("protected", gpu=8, priority_class="p"))
    world.add(pod("holder", gpu=4, priority=10))
    pause(world)
    world.add(pod("first", gpu=4, priority=100))
    assert world.hold("holder")
    world.add(pod("second", gpu=4, priority=100))
    assert world.hold("holder") is None
