"""Preemptors that decide before each other's victims are deleted."""

import pytest

from scheduler.framework.commands import DeleteVictim, MarkVictim, Result, WriteOutcome
from scheduler.framework.reports import Preempted
from tests.builders import disruption_budget, gang, member, node, pod, pod_group
from tests.world import World, with_args

WEB = {"app": "web"}


def nodes(count):
    return [node(f"n{n}", cpu=1) for n in range(count)]


def urgent(name):
    return pod(name, cpu=1, priority=1000)


def back_to_back(world, paused):
    world.paused = paused
    world.add(urgent("p"))
    world.add(urgent("q"))
    world.paused = False
    world.run()


@pytest.mark.parametrize("linger", [False, True])
@pytest.mark.parametrize("paused", [False, True])
def test_a_gangs_surplus_is_counted_once(world, paused, linger):
    world.add(*nodes(4), pod_group("g", 3), *(member("g", n, cpu=1) for n in range(4)))
    world.victims_linger = linger
    back_to_back(world, paused)
    assert sorted(world.evicted) == ["g-0", "g-1", "g-2", "g-3"]
    assert sum(isinstance(each, Preempted) for each in world.reports) == 4


def budgeted(world):
    world.add(*nodes(3), pod("older", cpu=1), disruption_budget("b", WEB, allowed=1))
    world.advance(10)
    world.add(*(pod(name, cpu=1, labels=WEB) for name in "ab"))
    return world


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("paused", [False, True])
def test_a_budget_is_counted_once(paused, strict):
    world = budgeted(World(with_args("PreemptionToleration", strictBudgets=strict)))
    back_to_back(world, paused)
    assert sorted(world.evicted) in (["a", "older"], ["b", "older"])


@pytest.mark.parametrize(
    "then",
    [
        lambda world: [world.change(disruption_budget("b", WEB, allowed=n)) for n in (0, 1)],
        lambda world: world.advance(120),
    ],
    ids=["its status has counted it", "its status never does"],
)
def test_it_is_not_counted_twice(world, then):
    budgeted(world).add(urgent("p"))
    then(world)
    world.add(urgent("q"))
    assert sorted(world.evicted) == ["a", "b"]


def test_a_victim_that_stays_gives_the_budget_back_to_whoever_waits_for_it():
    world = World(with_args("PreemptionToleration", strictBudgets=True))
    world.add(*nodes(2), disruption_budget("b", WEB, allowed=1))
    world.add(pod("a", cpu=1, labels=WEB), pod("b", cpu=1, labels=WEB))
    world.interfere = lambda each: (
        isinstance(each, DeleteVictim)
        and each.preemptor.name == "p"
        and Result(WriteOutcome.REFUSED)
    )
    back_to_back(world, paused=True)
    assert (len(world.evicted), bool(world.node_of("q"))) == (1, True)


@pytest.mark.parametrize("grace", [30, 300])
@pytest.mark.parametrize("paused", [False, True])
def test_room_that_a_gang_leaves_is_waited_for(world, paused, grace):
    world.add(*nodes(2), *gang("g", 2, cpu=1, priority=5, terminationGracePeriodSeconds=grace))
    world.victims_linger, world.paused = True, paused
    world.add(urgent("p"))
    world.add(node("other", cpu=1), pod("running", cpu=1, node="other", nodeSelector={}))
    world.add(urgent("q"))
    world.paused = False
    world.run()
    assert sorted(world.evicted) == ["g-0", "g-1"]
    assert {world.nominated("p"), world.nominated("q")} == {"n0", "n1"}


@pytest.mark.parametrize(
    ("change", "evicted"),
    [
        (lambda world: world.add(pod("tiny")), 2),
        (lambda world: world.add(node("new", cpu=1)), 1),
        (lambda world: world.add(node("new", cpu=2)), 0),
        (lambda world: world.change(pod_group("g", 3)), 0),
        (lambda world: world.delete("g", "PodGroup"), 0),
    ],
    ids=["nothing", "room for one", "room for all", "a higher minimum", "no PodGroup"],
)
def test_a_gangs_plan_is_checked_again_before_its_victims_are_deleted(world, change, evicted):
    def pause_when_marked(command):
        world.paused = isinstance(command, MarkVictim)

    world.add(*nodes(2), *(pod(name, cpu=1) for name in "ab"))
    world.interfere = pause_when_marked
    world.add(*gang("g", 2, cpu=1, priority=10))
    change(world)
    world.interfere, world.paused = lambda command: None, False
    world.run()
    assert len(world.evicted) == evicted
