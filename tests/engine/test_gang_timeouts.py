"""A half-bound gang is completed within its timeout, or gives its room back."""

import pytest

from scheduler.framework.commands import Bind, DeleteVictim, Result, WriteOutcome
from scheduler.framework.reports import Notice
from tests.builders import gang, member, node, pod, pod_group
from tests.world import World, with_args

WHY = "PodGroup default/g timed out with 3 of 4 members bound, and must give their room back."


def notices(world):
    return [(x.regarding.name, x.reason, x.message) for x in world.reports if isinstance(x, Notice)]


def refuse_the_last(world):
    refusal = Result(WriteOutcome.REFUSED, "no")
    world.interfere = lambda each: isinstance(each, Bind) and each.pod.name == "g-3" and refusal


@pytest.mark.parametrize(("spec", "timeout"), [({}, 60), ({"scheduleTimeoutSeconds": 200}, 200)])
def test_a_gang_that_cannot_be_completed_gives_its_room_back_and_is_told_why(world, spec, timeout):
    refuse_the_last(world)
    world.add(node("n1", cpu=4), pod_group("g", 4, **spec), *gang("g", 4, cpu=1)[1:])
    world.add(pod("other", cpu=4))
    world.advance(timeout - 1)
    assert (world.evicted, world.nominated("g-3")) == ([], "n1")

    world.advance(1)
    assert (world.evicted, world.node_of("other")) == (["g-0", "g-1", "g-2"], "n1")
    cause = f"{WHY} The others had been told: Binding to node n1 failed: no"
    assert notices(world) == [("g", "GangTimedOut", cause)]
    world.advance(10)
    assert world.message("g-3").endswith(f"has 1 of 4 members. {cause}")


def test_the_member_that_was_refused_is_bound_first_the_next_time(world):
    refuse_the_last(world)
    world.add(node("n1", cpu=4), *gang("g", 4, cpu=1))
    world.advance(60)
    world.add(*(member("g", n, cpu=1) for n in (4, 5, 6)))
    world.advance(600)
    assert [world.node_of(f"g-{n}") for n in range(3, 7)] == [None] * 4

    world.interfere = lambda command: None
    world.advance(10)
    assert [world.node_of(f"g-{n}") for n in range(3, 7)] == ["n1"] * 4


@pytest.mark.parametrize("deletable", [True, False])
def test_room_is_saved_for_a_half_bound_gang_only_until_its_timeout(world, deletable):
    if not deletable:
        world.interfere = lambda each: (
            isinstance(each, DeleteVictim) and Result(WriteOutcome.REFUSED)
        )
    world.add(node("n1", cpu=4), node("n2", cpu=4), pod("service", cpu=1, node="n1"))
    world.add(pod_group("g", 9), member("g", 0, cpu="1m", node="n1"))
    world.add(*(member("g", n, cpu="990m") for n in range(1, 9)))
    world.add(pod("small", cpu="100m", namespace="other"))
    world.advance(59)
    assert world.node_of("small") is None
    assert "is kept for a pod of another namespace, which is nominated" in world.message("small")

    world.advance(1)
    assert world.node_of("small")
    assert world.evicted == ["g-0"] * deletable
    assert not any(world.nominated(f"g-{n}") for n in range(1, 9))


def test_a_half_bound_gang_whose_victims_are_going_is_given_the_time(world):
    world.victims_linger = True
    world.add(node("n1", cpu=2), pod("low", cpu=1, terminationGracePeriodSeconds=300))
    world.add(pod_group("g", 2), member("g", 0, cpu=1, priority=10, node="n1"))
    world.add(member("g", 1, cpu=1, priority=10))
    world.advance(200)
    world.delete("low")
    world.advance(200)
    assert (world.evicted, world.node_of("g-1")) == (["low"], "n1")


def test_a_new_leader_gives_it_the_whole_timeout_again(world):
    refuse_the_last(world)
    world.add(node("n1", cpu=4), *gang("g", 4, cpu=1))
    world.advance(50)
    world.restart()
    world.advance(59)
    assert world.evicted == []
    world.advance(1)
    assert len(world.evicted) == 3


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change(pod_group("g", 3)),
        lambda world: (world.delete("g", "PodGroup"), world.add(pod_group("g", 3))),
        lambda world: world.delete("g-1") or world.add(pod("thief", cpu=1)),
    ],
    ids=["a higher minimum", "a new PodGroup", "a lost member"],
)
def test_a_gang_that_has_run_is_not_evicted_by_the_timeout(world, change):
    world.add(node("n1", cpu=2), *gang("g", 2, cpu=1))
    world.advance(100)
    change(world)
    world.add(member("g", 2, cpu=1))
    world.advance(3600)
    assert world.evicted == []


def test_a_gang_with_no_pending_member_may_be_finishing_and_is_left_alone(world):
    world.add(node("n1"), pod_group("g", 2), member("g", 0, node="n1"))
    world.advance(3600)
    assert world.evicted == []


def test_a_pod_group_that_nobody_joins_is_reported_once(world):
    world.add(node("n1"), pod_group("empty", 2), pod_group("late", 1), *gang("done", 1))
    world.delete("done-0")
    world.advance(14)
    world.add(member("late", 0))
    world.delete("late-0")
    world.advance(3600)

    assert notices(world) == [
        (
            "empty",
            "NoMembers",
            "No pod has joined this PodGroup. Pods join it with the label "
            "scheduling.x-k8s.io/pod-group, which belongs in a Job's pod template and not on the "
            "Job itself.",
        )
    ]


def test_a_gang_that_rests_between_trials_has_a_last_one_before_it_times_out():
    world = World(with_args("Coscheduling", podGroupBackoffSeconds=30))
    world.add(node("n1", cpu=3), pod("x", cpu=1), pod("y", cpu=1))
    world.add(pod_group("g", 3), member("g", 0, cpu=1, node="n1"))
    world.add(member("g", 1, cpu=1), member("g", 2, cpu=1))
    for seconds, name in ((45, "x"), (10, "y")):
        world.advance(seconds)
        world.delete(name)
    world.advance(60)
    assert (world.evicted, world.node_of("g-2")) == ([], "n1")
