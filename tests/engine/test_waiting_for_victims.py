"""A preemptor waits a little if that saves much work."""

import pytest

from scheduler.plugins.holds.slips import Slipped
from tests.builders import gang, node, pod, priority_class, taint
from tests.engine.test_broken_gangs import lose, owned, start
from tests.engine.test_cheapest_victims import aged
from tests.world import World, with_args

BATCH = priority_class("batch", 1, minimum=1000, seconds=600)


def cluster(world, old=36000, young=500, size=1, old_class="batch"):
    world.add(
        BATCH, priority_class("plain", 1), priority_class("short", 1, minimum=1000, seconds=50)
    )
    for name, age, kind in (("old", old, old_class), ("young", young, "batch")):
        for n in range(size):
            standing = pod(f"{name}{n}", cpu=1, node=f"{name}{n}", priority_class=kind)
            world.add(node(f"{name}{n}", cpu=1), aged(standing, age))
    return world


def urgent(size=1, priority=100):
    return (
        gang("u", size, cpu=1, priority=priority)
        if size > 1
        else [pod("u-0", cpu=1, priority=priority)]
    )


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("size", [1, 2])
def test_it_is_promised_the_end_of_the_younger_pods_toleration(world, size, restart):
    cluster(world, size=size).add(*urgent(size))
    assert "would lose more work. It starts by 2030-01-01T00:01:40Z on young" in world.message(
        "u-0"
    )
    world.advance(99)
    if restart:
        world.restart()
    assert world.evicted == []

    world.advance(1)
    assert sorted(world.evicted) == [f"young{n}" for n in range(size)]


@pytest.mark.parametrize(
    ("args", "setting", "priority"),
    [
        ({}, {"old": 610, "young": 0}, 100),
        ({}, {}, 1000),
        ({}, {"old_class": "plain"}, 100),
        ({}, {"old_class": "short"}, 100),
        ({"maxWaitSeconds": 99}, {}, 100),
        ({"holds": False}, {}, 100),
        ({"victimOrder": "StartTime"}, {}, 100),
    ],
    ids=["little to save", "at the minimum", "no policy", "longer than the toleration", *"abc"],
)
def test_it_does_not_wait(args, setting, priority):
    world = cluster(World(with_args("PreemptionToleration", **args)), **setting)
    world.add(*urgent(priority=priority))
    assert world.evicted == (["old0"] if priority == 100 else ["young0"])


def test_it_does_not_wait_for_a_victim_of_higher_priority(world):
    world.add(priority_class("low", 0, minimum=1000, seconds=600))
    cluster(world, old_class="low").add(*urgent())
    assert world.evicted == ["old0"]


def test_room_that_appears_ends_the_wait(world):
    cluster(world).add(*urgent())
    world.add(node("new", cpu=1))
    assert (world.node_of("u-0"), world.evicted) == ("new", [])


def test_ever_younger_pods_do_not_move_the_deadline(world):
    cluster(world).add(*urgent())
    world.advance(90)
    world.add(node("late", cpu=1), pod("late", cpu=1, node="late", priority_class="batch"))
    world.delete("young0", "Node")
    world.advance(10)
    assert world.evicted == ["old0"]
    assert not any(isinstance(each, Slipped) for each in world.reports)


def test_the_idle_room_beside_the_victim_is_held_too(world):
    world.add(BATCH, node("n", cpu=3))
    for name, age in (("old", 36000), ("young", 500)):
        world.add(aged(pod(name, cpu=1, node="n", priority_class="batch"), age))
    world.add(pod("u", cpu=2, priority=100), pod("later", cpu=1, priority_class="batch"))
    world.advance(100)
    assert (world.evicted, world.node_of("u")) == (["young"], "n")


@pytest.mark.parametrize(("priority", "evicted"), [(100, []), (1000, ["young0"])])
def test_a_terminating_pod_is_waited_for_unless_the_preemptor_is_at_the_minimum(
    world, priority, evicted
):
    cluster(world, young=700)
    leaving = pod("leaving", cpu=1, node="n", priority=50, terminationGracePeriodSeconds=300)
    world.add(node("n", cpu=1), leaving)
    world.terminate("leaving")
    world.add(*urgent(priority=priority))
    assert world.evicted == evicted


def with_turnover(world, ends=6, **short):
    """The node `n` has run so many short pods, and now runs an old one."""
    world.add(BATCH, node("n", cpu=2), node("tainted", taints=[taint("t")]))
    for n in range(ends):
        world.add(pod(f"short{n}", **{"cpu": 1, "node": "n"} | short))
        world.delete(f"short{n}")
    world.add(aged(pod("old", cpu=1, node="n", priority_class="batch"), 36000))
    world.add(pod("peer", cpu=1, node="n", priority=100))
    return world


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("peer_ends", [False, True])
def test_where_pods_often_end_it_waits_for_one_to_do_so(world, peer_ends, restart):
    with_turnover(world).add(*urgent())
    world.advance(300)
    if restart:
        world.restart()
    assert world.message("u-0").endswith(
        "Pod default/old on node n would lose much work, so this waits for other pods to end. "
        "It starts by 2030-01-01T00:10:00Z on n, plus its victims' grace period."
    )
    world.advance(299)
    if peer_ends:
        world.delete("peer")
    assert world.evicted == []
    world.advance(1)
    assert (world.node_of("u-0"), world.evicted) == ("n", [] if peer_ends else ["old"])


@pytest.mark.parametrize(
    ("short", "since", "priority"),
    [({"cpu": "500m"}, 0, 100), ({"node": "tainted"}, 0, 100), ({}, 3600, 100), ({}, 0, 1000)],
    ids=["too small", "on another's node", "long ago", "at the minimum"],
)
def test_other_ends_are_no_reason_to_wait(world, short, since, priority):
    with_turnover(world, **short).advance(since)
    world.add(*urgent(priority=priority))
    assert world.evicted == ["old"]


def test_a_lost_hold_does_not_renew_the_wait(world):
    with_turnover(world).add(*urgent())
    world.advance(500)
    world.change(node("n", cpu=2, unschedulable=True))
    world.change(node("n", cpu=2))
    world.advance(100)
    assert world.evicted == ["old"]


def test_a_replacements_wait_costs_the_work_of_its_whole_gang(world):
    world.add(BATCH, *(node(f"n{n}", cpu=1) for n in range(8)))
    for name, age in (("old", 1500), ("young", 100)):
        standing = pod(name, cpu=1, node=name, priority_class="batch")
        world.add(node(name, cpu=1), aged(standing, age))
    start(world, "g", [f"n{n}" for n in range(8)], priority=100)
    # Waiting saves 900 pod-seconds, and leaves 8 members idle for 500 s.
    lose(world, "g-0", owned("g", 8, priority=100))
    assert world.evicted == ["old"], world.message("g-8")


def test_it_never_waits_to_spare_an_unprotected_class(world):
    world.add(BATCH, priority_class("plain", 1), node("a", cpu=2), node("b", cpu=2))
    world.add(
        aged(pod("plain", cpu="1900m", node="a", priority_class="plain"), 36000),
        aged(pod("tiny", cpu="100m", node="a", priority_class="batch"), 601),
        aged(pod("young", cpu=2, node="b", priority_class="batch"), 10),
    )
    world.add(pod("u", cpu=2, priority=100))
    assert sorted(world.evicted) == ["plain", "tiny"], world.message("u")


def test_the_wait_for_a_terminating_pod_is_no_longer_than_the_victims_toleration(world):
    world.add(priority_class("short", 1, minimum=1000, seconds=50))
    world.add(node("a", cpu=1), aged(pod("new", cpu=1, node="a", priority_class="short"), 51))
    world.add(node("b", cpu=1), pod("leaving", cpu=1, node="b", terminationGracePeriodSeconds=600))
    world.terminate("leaving")
    world.add(pod("u", cpu=1, priority=100))
    world.advance(500)
    assert world.evicted == ["new"], world.message("u")


def test_a_second_holder_behind_a_protected_gang_gets_a_hold_and_no_error(world):
    world.add(BATCH, node("n", cpu=5), pod("x", cpu=2, node="n", priority_class="batch"))
    world.advance(100)
    start(world, "g", ["n", "n"], priority_class="batch")
    world.add(pod("first", cpu=3, priority=100))
    world.advance(1)
    world.add(pod("second", cpu=1, priority=100))
    assert "It starts by 2030-01-01T00:11:40Z" in world.message("second")
