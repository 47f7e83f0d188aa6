"""A broken gang is evicted only when that helps, and then the cheapest."""

import pytest

from scheduler.framework.commands import Bind, DeleteVictim, Result, WriteOutcome
from tests.builders import affinity, node, pod, pod_group, priority_class, term
from tests.engine.test_broken_gangs import deadlocked, lose, notices, owned, start, stored

NEAR = {"affinity": affinity(near=[term("rack", {"scheduling.x-k8s.io/pod-group": "g"})])}


@pytest.fixture
def running(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(3)))
    start(world, "g", ["n0", "n1", "n2"])
    return world


def rack(name, size):
    return [node(f"{name}{n}", cpu=1, labels={"rack": name}) for n in range(size)]


def mend_with_a_slow_binding(world):
    lose(world, "g-0", owned("g", 3))
    world.create(node("n3", cpu=1))
    while world.step():
        # The watch shows the Binding a moment after the server has answered.
        world.lagging = any(isinstance(x, Bind) for x in world.commands)
    world.lagging = False
    world.set_phase("g-3", "Running")
    assert world.node_of("g-3") == "n3"


def test_a_mended_gang_is_not_broken_though_its_binding_took_a_moment(running):
    mend_with_a_slow_binding(running)
    running.advance(60)
    assert stored(running)[1] is None


def test_a_second_loss_gets_its_own_ten_minutes(running):
    lose(running, "g-0", owned("g", 3), owned("g", 4))
    running.advance(700)
    running.paused = True
    running.add(node("n3", cpu=1))
    running.paused = False
    running.add(pod("other", cpu=1))
    running.advance(86400)
    lose(running, "g-1")
    running.advance(30)
    assert running.evicted == []


def test_three_broken_gangs_do_not_deadlock(world):
    world.add(*(node(f"{name}{n}", cpu=1) for name in "abc" for n in range(3)))
    for name in "abc":
        start(world, name, [f"{name}{n}" for n in range(3)])
    for name in "abc":
        for n in (0, 1):
            lose(world, f"{name}-{n}", owned(name, n + 3))
    world.advance(86400)
    assert len(world.evicted) == 2


def test_a_gang_is_not_evicted_to_start_afresh_if_its_min_resources_forbid_that(world):
    world.add(*rack("a", 3), pod_group("g", 3, minResources={"memory": "190Gi"}))
    world.add(*rack("b", 3), *(owned("g", n, node=f"a{n}", **NEAR) for n in range(3)))
    lose(world, "g-0", owned("g", 3, **NEAR))
    world.advance(610)
    assert world.evicted == []


def test_it_starts_afresh_once_the_other_racks_toleration_has_ended(world):
    world.add(priority_class("batch", 1, minimum=1000, seconds=900), *rack("a", 3), *rack("b", 3))
    world.add(*(pod(f"low{n}", cpu=1, node=f"b{n}", priority_class="batch") for n in range(3)))
    start(world, "g", ["a0", "a1", "a2"], priority=100, **NEAR)
    lose(world, "g-0", owned("g", 3, priority=100, **NEAR))
    world.advance(86400)
    assert {"g-1", "g-2"} <= set(world.evicted)


def test_the_gang_with_less_to_lose_gives_way_though_it_broke_a_minute_later(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(4)))
    start(world, "old", ["n0", "n1"])
    world.advance(36000)
    start(world, "young", ["n2", "n3"])
    lose(world, "old-0", owned("old", 2))
    world.advance(60)
    lose(world, "young-0", owned("young", 2))
    world.advance(700)
    assert world.evicted == ["young-1"]


def test_of_two_overdue_gangs_the_lower_priority_gives_way(world):
    world.add(priority_class("low", 1, minimum=1000, seconds=-1))
    world.add(*(node(f"n{n}", cpu=1) for n in range(4)))
    start(world, "high", ["n0", "n1"], priority=100)
    start(world, "low", ["n2", "n3"], priority_class="low")
    nowhere = {"nodeSelector": {"kind": "gone"}}
    lose(world, "high-0", owned("high", 2, priority=100, **nowhere))
    world.advance(35)
    lose(world, "low-0", owned("low", 2, priority_class="low", **nowhere))
    for second in range(35, 706):
        world.advance(1)
        if second > 590:
            world.add(pod(f"noise{second}"))
    world.add(pod("other", cpu=1))
    world.advance(60)
    assert world.evicted == ["low-1"]


def test_no_room_is_kept_for_a_member_that_succeeded(running):
    running.delete("g-0")
    running.add(pod("first", cpu=1), pod("second", cpu=1))
    running.set_phase("g-1", "Succeeded")
    assert running.node_of("second") == "n1", running.message("second")


@pytest.mark.parametrize("change", ["room appears", "scaled down"])
def test_a_restart_is_checked_again_before_the_gang_is_deleted(running, change):
    lose(running, "g-0", owned("g", 3), pod("other", cpu=1))
    running.paused = True
    running.advance(600)
    if change == "room appears":
        running.add(node("new", cpu=2))
    else:
        running.delete("g-3")
    running.paused = False
    running.advance(5)
    assert running.evicted == []


def test_a_restart_that_was_refused_is_not_reported_when_a_preemptor_comes(running):
    running.interfere = lambda each: (
        (isinstance(each, DeleteVictim) and each.cause and Result(WriteOutcome.REFUSED)) or None
    )
    lose(running, "g-0", owned("g", 3), pod("other", cpu=1))
    running.advance(610)
    running.delete("other")
    running.advance(3600)
    running.add(pod("urgent", cpu=1, priority=1000))
    assert running.evicted
    assert ("g", "BrokenGangEvicted") not in notices(running)


def test_two_broken_gangs_do_not_deadlock_behind_jobs_that_fit_nowhere(world):
    world.add(*(pod(f"huge{n}", cpu=100 + n, priority=5) for n in range(32)))
    deadlocked(world).advance(86400)
    assert world.evicted == ["young-1"]


def test_a_gang_is_not_evicted_for_room_that_a_slow_victim_is_already_giving_it(world):
    deadlocked(world, terminationGracePeriodSeconds=900).victims_linger = True
    world.add(pod("other", cpu=1))
    world.advance(700)
    assert world.evicted == ["young-1"]


def test_a_replacement_that_may_evict_no_more_does_not_keep_its_gang_for_ever(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(3)), pod("low", cpu=1, node="n2"))
    start(world, "g", ["n0", "n1"], priority=100)
    banned = owned("g", 2, priority=100, annotations={"tenure/preemptions-in-vain": "4"})
    banned["status"] = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    lose(world, "g-0", banned, pod("other", cpu=1))
    assert world.evicted == []
    world.advance(86400)
    assert world.evicted == ["g-1"], world.message("g-2")
