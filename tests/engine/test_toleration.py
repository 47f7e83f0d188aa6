import pytest

from scheduler.framework.reports import Notice
from tests.builders import node, pod, priority_class
from tests.world import World


def contend(world, urgency=100, **policy):
    policy = {"minimum": 1000, "seconds": 600} | policy
    world.add(priority_class("batch", 10, **policy), node("n1", cpu=1))
    world.add(pod("training", cpu=1, priority_class="batch"))
    world.add(pod("urgent", cpu=1, priority=urgency))


def test_the_preemptor_wakes_at_the_second_that_the_toleration_ends(world):
    contend(world)
    assert world.nominated("urgent") is None
    assert world.message("urgent") == (
        "0/1 nodes are available: 1 Insufficient cpu. Pod default/training on node n1 is "
        "protected by PriorityClass batch until 2030-01-01T00:10:00Z. "
        "It starts by 2030-01-01T00:10:00Z on n1, plus its victims' grace period."
    )

    world.advance(599.9)
    assert (world.evicted, world.rejections("urgent")) == ([], 1)
    world.advance(0.1)
    assert (world.evicted, world.node_of("urgent")) == (["training"], "n1")


@pytest.mark.parametrize(("urgency", "evicted"), [(999, []), (1000, ["training"])])
def test_a_preemptor_at_the_minimum_is_not_held_up(world, urgency, evicted):
    contend(world, urgency)
    assert world.evicted == evicted


@pytest.mark.parametrize("seconds", [-1, 2**63 - 1])
def test_a_toleration_can_last_for_ever(world, seconds):
    contend(world, seconds=seconds)
    world.advance(10**9)

    assert world.evicted == []
    assert world.message("urgent").endswith("by PriorityClass batch for as long as it runs.")


@pytest.mark.parametrize(
    "edit",
    [
        lambda world: world.change(priority_class("batch", 10, minimum=1000, seconds=5)),
        lambda world: world.change(priority_class("batch", 10, minimum=100, seconds=600)),
        lambda world: world.change(priority_class("batch", 10, minimum=1000, seconds="5s")),
        lambda world: world.delete("batch", "PriorityClass"),
    ],
)
def test_an_edit_of_the_policy_takes_effect_at_once(world, edit):
    contend(world)
    world.advance(5)
    edit(world)
    assert world.evicted == ["training"]


def test_a_terminating_pod_has_no_toleration(world):
    contend(world)
    world.terminate("training")
    assert (world.evicted, world.nominated("urgent")) == ([], "n1")


def test_the_time_is_that_of_the_node_that_frees_first_and_of_the_last_victim_needed(world):
    world.add(priority_class("batch", 10, minimum=1000, seconds=600))
    world.add(node("n1", cpu=2), node("n2", cpu=3))
    for name, on in [("a", "n1"), ("b", "n2"), ("c", "n2"), ("d", "n1"), ("e", "n2")]:
        world.add(
            pod(name, cpu=1, priority_class="batch", nodeSelector={"kubernetes.io/hostname": on})
        )
        world.advance(60)
    world.add(pod("urgent", cpu=2, priority=100))
    assert world.message("urgent").endswith(
        "Pod default/c on node n2 is protected by PriorityClass batch until 2030-01-01T00:12:00Z. "
        "It starts by 2030-01-01T00:12:00Z on n2, plus its victims' grace period."
    )

    world.advance(419)
    assert world.evicted == []
    world.advance(1)
    assert world.evicted == ["b", "c"]


def test_an_unprotected_pod_of_higher_priority_goes_before_a_protected_one(world):
    world.add(node("n2", cpu=1), pod("plain", cpu=1, node="n2", priority=50))
    contend(world)
    assert world.evicted == ["plain"]


def test_a_pod_that_was_created_on_its_node_counts_from_its_creation(world):
    world.add(priority_class("batch", 10, minimum=1000, seconds=600), node("n1", cpu=1))
    world.add(pod("static", cpu=1, node="n1", priority_class="batch"))
    world.advance(100)
    world.add(pod("urgent", cpu=1, priority=100))
    assert "until 2030-01-01T00:10:00Z." in world.message("urgent")


def test_a_binding_in_flight_is_protected(world):
    world.paused = True
    contend(world)
    world.paused = False
    world.run()
    assert (world.evicted, world.node_of("training")) == ([], "n1")


def test_default_preemption_ignores_the_policy_and_says_so():
    world = World(
        {"profiles": [{"plugins": {"postFilter": {"enabled": [{"name": "DefaultPreemption"}]}}}]}
    )
    contend(world)

    assert world.evicted == ["training"]
    notices = [each for each in world.reports if isinstance(each, Notice)]
    assert [(each.regarding.name, each.reason) for each in notices] == [
        ("batch", "TolerationIgnored")
    ]
