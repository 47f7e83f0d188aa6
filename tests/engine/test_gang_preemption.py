import pytest

from scheduler.framework.commands import Bind, DeleteVictim, Result, WriteOutcome
from tests.builders import disruption_budget, gang, member, node, pod, pod_group, priority_class


def fill(world, count, **fields):
    for n in range(count):
        world.add(node(f"n{n}", cpu=2), pod(f"low{n}", cpu=2, node=f"n{n}", **fields))


def test_nobody_is_evicted_unless_the_whole_gang_then_fits(world):
    fill(world, 2)
    world.add(*gang("g", 3, cpu=2, priority=10))
    assert world.evicted == []

    world.add(node("third", cpu=2))
    assert sorted(world.evicted) == ["low0", "low1"]
    assert all(world.node_of(f"g-{n}") for n in range(3))


def test_a_gang_preempts_at_its_lowest_members_priority(world):
    fill(world, 2, priority=5)
    world.add(pod_group("g", 2), member("g", 0, cpu=2, priority=10), member("g", 1, priority=5))
    assert world.evicted == []


def test_a_waiting_gang_keeps_its_room_and_takes_no_second_set(world):
    world.victims_linger = True
    fill(world, 4)
    world.add(*gang("g", 2, cpu=2, priority=10))
    first, second = world.evicted
    world.restart()
    world.delete(first)
    world.add(pod("thief", cpu=2))
    assert (world.node_of("g-0"), world.node_of("g-1"), world.node_of("thief")) == (None,) * 3

    world.delete(second)
    assert world.evicted == [first, second]
    assert all(world.node_of(f"g-{n}") for n in range(2))


def test_a_gang_is_told_the_time_at_which_all_of_it_can_start(world):
    world.add(priority_class("batch", 1, minimum=100, seconds=600))
    for n in range(3):
        world.add(node(f"n{n}", cpu=2), pod(f"low{n}", cpu=2, priority_class="batch"))
        world.advance(60)
    world.add(*gang("g", 2, cpu=2, priority=10))
    assert world.message("g-0").endswith(
        "0 of 2 fit: Insufficient cpu. Pod default/low1 on node n1 is protected by "
        "PriorityClass batch until 2030-01-01T00:11:00Z. "
        "It starts by 2030-01-01T00:11:00Z on n0, plus its victims' grace period."
    )

    world.advance(479)
    assert world.evicted == []
    world.advance(1)
    assert sorted(world.evicted) == ["low0", "low1"]


def test_one_budget_is_not_spent_twice_by_two_members(world):
    fill(world, 2, labels={"app": "a"})
    world.add(node("dear", cpu=2), pod("dear", cpu=2, node="dear", priority=5))
    world.add(disruption_budget("b", {"app": "a"}, allowed=1), *gang("g", 2, cpu=2, priority=10))
    assert sorted(world.evicted) == ["dear", "low0"]


@pytest.fixture
def running(world):
    """A gang of three on nodes of their own."""
    world.add(priority_class("batch", 1), *(node(f"n{n}", cpu=1) for n in range(3)))
    world.add(*gang("g", 3, cpu=1, priority_class="batch"))
    return world


def test_a_running_gang_goes_whole(running):
    running.add(pod("p", cpu=1, priority=10))
    assert sorted(running.evicted) == ["g-0", "g-1", "g-2"]


def test_a_member_above_the_minimum_goes_alone(running):
    running.change(pod_group("g", 2))
    running.add(pod("p", cpu=1, priority=10))
    assert len(running.evicted) == 1
    running.add(pod("q", cpu=1, priority=10))
    assert len(running.evicted) == 3


def test_a_gang_counts_at_its_whole_cost(running):
    running.add(node("pair", cpu=1), *(pod(name, cpu="500m", priority=1) for name in "ab"))
    running.add(pod("p", cpu=1, priority=10))
    assert sorted(running.evicted) == ["a", "b"]


def test_a_gang_is_as_safe_as_its_highest_member(running):
    running.add(member("g", 3, priority=10), pod("p", cpu=1, priority=10))
    assert running.evicted == []
    running.delete("g-3")
    assert len(running.evicted) == 3


def test_a_neighbour_is_spared_if_the_gang_that_must_go_leaves_room_enough(world):
    world.add(node("n1", cpu=5), *gang("g", 2, cpu=2, priority=1), pod("small", cpu=1))
    world.add(pod("p", cpu=3, priority=10))
    assert sorted(world.evicted) == ["g-0", "g-1"]


def test_a_gang_that_is_partly_deleted_goes_though_the_preemptor_has_gone(running):
    def stall(command):
        running.paused = isinstance(command, DeleteVictim) and not command.dry_run

    running.interfere = stall
    running.add(pod("p", cpu=1, priority=10))
    running.delete("p")
    running.add(member("g", 3, cpu=1, priority_class="batch"))
    errors = [Result(WriteOutcome.DEFERRED)]
    running.interfere, running.paused = lambda command: errors and errors.pop(), False
    running.run()
    running.advance(1)

    assert sorted(running.evicted) == ["g-0", "g-1", "g-2"]
    assert running.node_of("g-3") is None


@pytest.mark.parametrize("restart", [False, True])
def test_a_replacement_does_not_renew_the_toleration(running, restart):
    running.change(priority_class("batch", 1, minimum=100, seconds=600))
    running.advance(500)
    running.delete("g-0")
    running.add(member("g", 3, cpu=1, priority_class="batch"))
    if restart:
        running.restart()
    running.add(pod("p", cpu=1, priority=10))
    running.advance(99)
    assert running.evicted == []
    running.advance(1)
    assert sorted(running.evicted) == ["g-1", "g-2", "g-3"]


def test_a_half_bound_gang_has_no_toleration_and_a_finishing_one_keeps_it(world):
    world.add(
        priority_class("batch", 1, minimum=100, seconds=600), node("n1", cpu=1), node("n2", cpu=1)
    )
    world.add(pod_group("half", 2), member("half", 0, cpu=1, node="n1", priority_class="batch"))
    done = member("ending", 1, node="n2") | {"status": {"phase": "Succeeded"}}
    world.add(
        pod_group("ending", 2), done, member("ending", 0, cpu=1, node="n2", priority_class="batch")
    )
    world.add(pod("p", cpu=1, priority=10), pod("q", cpu=1, priority=10))
    assert world.evicted == ["half-0"]


def test_a_member_never_evicts_its_own_gang(running):
    running.add(member("g", 3, cpu=1, priority=10))
    assert running.evicted == []


@pytest.mark.parametrize("linger", [False, True])
def test_a_successor_finishes_the_eviction_of_a_gang(running, linger):
    def die_after_one_deletion(command):
        running.paused = isinstance(command, DeleteVictim) and not command.dry_run

    running.interfere, running.victims_linger = die_after_one_deletion, linger
    running.add(pod("p", cpu=1, priority=10))
    running.interfere, running.paused = lambda command: None, False
    running.restart()
    assert sorted(running.evicted) == ["g-0", "g-1", "g-2"]


def test_a_gang_with_one_binding_still_to_send_goes_whole(world):
    world.interfere = lambda each: (
        isinstance(each, Bind) and each.pod.name == "g-1" and Result(WriteOutcome.DEFERRED)
    )
    world.add(node("n1", cpu=3), pod_group("g", 2), member("g", 0, cpu=2), member("g", 1, cpu=1))
    world.interfere = lambda command: None
    world.add(pod("p", cpu=1, priority=10))
    assert sorted(world.evicted) == ["g-0", "g-1"]


@pytest.mark.parametrize("gone", [("g-0",), ("g", "PodGroup")])
def test_a_preemptor_wakes_when_a_gang_loses_its_rank_elsewhere(world, gone):
    world.add(node("cpu", cpu=8), node("gpu", cpu=1, gpu=1), pod_group("g", 2))
    world.add(member("g", 0, cpu=2, priority=100), member("g", 1, gpu=1))
    world.add(pod("p", gpu=1, priority=50))
    world.delete(*gone)
    assert world.evicted == ["g-1"]


def test_a_gang_that_goes_whole_spares_those_taken_before_it(running):
    running.add(node("own", cpu=1), pod("solo", cpu=1))
    running.add(*gang("big", 2, cpu=1, priority=10))
    assert sorted(running.evicted) == ["g-0", "g-1", "g-2"]


def test_of_two_half_bound_gangs_that_need_each_others_room_one_gives_way(world):
    bound = [member(name, n, gpu=1, node="n1") for name in "ab" for n in range(2)]
    world.add(node("n1", gpu=4), pod_group("a", 3), pod_group("b", 3), *bound)
    world.add(member("b", 2, gpu=1), member("a", 2, gpu=1))
    assert (sorted(world.evicted), world.node_of("a-2"), world.node_of("b-2")) == (
        ["b-0", "b-1"],
        "n1",
        None,
    )
