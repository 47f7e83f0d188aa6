"""A budget is broken, or a long grace period waited out, only if no other victim will do."""

import pytest

from scheduler.framework.commands import DeleteVictim, Result, WriteOutcome
from tests.builders import disruption_budget, gang, node, pod, priority_class
from tests.world import World, with_args

YEARS = {"terminationGracePeriodSeconds": 10**8}
GUARDED = {"labels": {"app": "guarded"}}
URGENT = {
    "pod": [pod("g-0", cpu=1, priority=100)],
    "gang": gang("g", 1, cpu=1, priority=100),
}


@pytest.fixture(params=URGENT)
def urgent(request):
    return URGENT[request.param]


def beside_a_batch_pod(world, seconds_left, **dear):
    """n1 runs `dear`, which may go now. n2 runs `batch`, which is protected for a while."""
    world.add(priority_class("batch", 10, minimum=1000, seconds=seconds_left))
    world.add(node("n2", cpu=1), pod("batch", cpu=1, priority_class="batch"))
    world.add(
        node("n1", cpu=1), pod("dear", cpu=1, **dear), disruption_budget("b", {"app": "guarded"})
    )


@pytest.mark.parametrize(
    ("dear", "why"),
    [
        (GUARDED, "Evicting sooner would violate a PodDisruptionBudget."),
        (YEARS, "The pods that could be evicted sooner have long grace periods."),
    ],
)
def test_a_toleration_that_is_about_to_end_is_waited_for(world, urgent, dear, why):
    beside_a_batch_pod(world, 2, **dear)
    world.add(*urgent)
    assert world.evicted == []
    assert world.message("g-0").endswith(
        f"until 2030-01-01T00:00:02Z. {why} "
        "It starts by 2030-01-01T00:00:02Z on n2, plus its victims' grace period."
    )

    world.advance(2)
    assert (world.evicted, world.node_of("g-0")) == (["batch"], "n2")


@pytest.mark.parametrize(("seconds_left", "evicted"), [(300, []), (301, ["dear"])])
def test_soon_is_five_minutes(world, urgent, seconds_left, evicted):
    beside_a_batch_pod(world, seconds_left, **GUARDED)
    world.add(*urgent)
    assert world.evicted == evicted


def test_a_budget_that_allows_the_eviction_again_ends_the_wait(world, urgent):
    beside_a_batch_pod(world, 200, **GUARDED)
    world.add(*urgent)
    world.change(disruption_budget("b", {"app": "guarded"}, allowed=1))
    assert world.evicted == ["dear"]


def test_the_promised_time_is_that_of_the_eviction_that_keeps_the_budget(world):
    world.add(priority_class("brief", 10, minimum=1000, seconds=400))
    beside_a_batch_pod(world, 500, priority_class="brief", **GUARDED)
    world.add(*URGENT["pod"])
    assert "It starts by 2030-01-01T00:08:20Z on n2" in world.message("g-0")
    world.advance(500)
    assert world.evicted == ["batch"]


def test_a_held_node_is_given_up_for_a_victim_that_breaks_no_budget(world):
    world.add(priority_class("batch", 10, minimum=1000, seconds=60))
    world.add(node("n1", cpu=1), pod("dear", cpu=1, priority_class="batch", **GUARDED))
    world.add(node("n2", cpu=1), pod("batch", cpu=1, priority_class="batch"))
    world.add(disruption_budget("b", {"app": "other"}), *URGENT["pod"])
    assert " on n1, plus" in world.message("g-0")

    world.change(disruption_budget("b", {"app": "guarded"}))
    world.advance(60)
    assert world.evicted == ["batch"]


def test_a_victim_whose_deletion_is_refused_is_not_worth_waiting_for(world):
    beside_a_batch_pod(world, 2, **GUARDED)
    world.interfere = lambda each: (
        isinstance(each, DeleteVictim) and each.pod.name == "batch" and Result(WriteOutcome.REFUSED)
    )
    world.add(*URGENT["pod"])
    world.advance(5)
    assert world.evicted == ["dear"]


def test_without_holds_the_wait_for_a_milder_victim_still_ends():
    world = World(with_args("PreemptionToleration", holds=False))
    beside_a_batch_pod(world, 200, **GUARDED)
    world.add(*URGENT["pod"])
    world.advance(150)
    world.create(pod("fresh", cpu=1, priority_class="batch", node="n2"))
    world.delete("batch")
    assert world.evicted == ["dear"]


@pytest.mark.parametrize("where", ["n1", "n2"])
def test_a_victim_with_a_grace_period_of_years_is_the_last_choice(world, urgent, where):
    world.add(*(node(name, cpu=2 if where == "n1" else 1) for name in {"n1", where}))
    world.add(pod("slow", cpu=1, node="n1", **YEARS), pod("quick", cpu=1, node=where, priority=50))
    world.add(*urgent)
    assert world.evicted == ["quick"]


def test_a_pod_that_will_terminate_for_years_is_not_waited_for(world, urgent):
    world.add(node("n1", cpu=1), node("n2", cpu=1), pod("slow", cpu=1, node="n1", **YEARS))
    world.add(pod("quick", cpu=1, node="n2", priority=50))
    world.terminate("slow")
    world.add(*urgent)
    assert (world.evicted, world.node_of("g-0")) == (["quick"], "n2")


def test_a_slow_victim_is_waited_for_only_until_another_will_do(world, urgent):
    world.victims_linger = True
    beside_a_batch_pod(world, 600, **YEARS)
    world.add(*urgent)
    world.advance(599)
    assert (world.evicted, world.nominated("g-0")) == (["dear"], "n1")
    world.advance(31)
    assert (world.evicted, world.nominated("g-0")) == (["dear", "batch"], "n2")


def test_room_beside_a_slow_victim_is_kept_for_an_hour_at_most(world):
    world.victims_linger = True
    world.add(node("n1", cpu=2), pod("slow", cpu=1, **YEARS))
    world.add(pod("urgent", cpu=2, priority=100), pod("small", cpu=1))
    world.advance(3629)
    assert (world.evicted, world.node_of("small")) == (["slow"], None)

    world.advance(1)
    assert (world.nominated("urgent"), world.node_of("small")) == (None, "n1")
    assert world.message("urgent").endswith(
        "Pod default/slow on node n1 is still terminating, and its grace period lasts until "
        "2033-03-03T09:46:40Z."
    )
