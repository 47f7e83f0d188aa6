"""A new run is a new gang, whatever an earlier one has left behind."""

import pytest

from tests.builders import member, node, pod, pod_group, priority_class


def of_job(uid):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": uid, "controller": True}
    return {"metadata": {"ownerReferences": [owner]}} if uid else {}


def run(world, numbers, job):
    world.add(*(member("g", n, cpu=1, priority_class="batch", **of_job(job)) for n in numbers))


@pytest.fixture(autouse=True)
def cluster(world):
    world.add(priority_class("batch", 1, minimum=100, seconds=600), node("n1", cpu=4))
    world.add(pod_group("g", 4))


@pytest.fixture(
    params=[(None, None, 1000), (None, None, 0), ("old", "new", 1000), ("old", "new", 0)], ids=str
)
def job(world, request):
    """An earlier run has succeeded. This is the Job of the next."""
    old, new, seconds = request.param
    run(world, range(4), old)
    world.advance(seconds)
    for n in range(4):
        world.set_phase(f"g-{n}", "Succeeded")
    return new


@pytest.mark.parametrize("restart", [False, True])
def test_a_rerun_starts_whole(world, job, restart):
    world.add(pod("other", cpu=3, priority=5))
    for n in range(4, 8):
        run(world, [n], job)
        if restart:
            world.restart()
    assert [world.node_of(f"g-{n}") for n in range(4, 8)] == [None] * 4
    status = world.objects["PodGroup", "g"]["status"]
    assert (status["phase"], status["succeeded"]) == ("Pending", 0)

    world.delete("other")
    assert [world.node_of(f"g-{n}") for n in range(4, 8)] == ["n1"] * 4


@pytest.mark.parametrize("restart", [False, True])
def test_a_rerun_has_its_own_toleration_and_goes_whole(world, job, restart):
    run(world, range(4, 8), job)
    if restart:
        world.restart()
    world.add(pod("urgent", cpu=1, priority=10))
    world.advance(599)
    assert world.evicted == []
    world.advance(1)
    assert sorted(world.evicted) == ["g-4", "g-5", "g-6", "g-7"]


def test_a_rerun_of_a_job_that_failed_in_part_starts_whole(world):
    run(world, range(4), "old")
    world.advance(100)
    for n in range(4):
        world.set_phase(f"g-{n}", "Succeeded" if n else "Failed")
    run(world, [4], "new")
    assert world.message("g-4").endswith("PodGroup default/g has 1 of 4 members.")


def test_the_retry_of_a_jobs_last_pod_is_no_new_run(world):
    run(world, range(4), "job")
    world.advance(100)
    for n in range(4):
        world.set_phase(f"g-{n}", "Succeeded" if n else "Failed")
    world.advance(10)
    run(world, [4], "job")
    assert world.node_of("g-4") == "n1"


def test_a_spare_member_starts_when_the_others_have_succeeded(world):
    run(world, range(5), None)
    world.advance(100)
    world.lagging = True
    for n in range(4):
        world.set_phase(f"g-{n}", "Succeeded")
    world.lagging = False
    world.restart()
    assert world.node_of("g-4") == "n1"


@pytest.mark.parametrize("ended", [1, 3])
def test_replacements_join_the_run_though_other_jobs_of_it_have_succeeded(world, ended):
    run(world, range(ended), "setup")
    run(world, range(ended, 4), "workers")
    world.advance(700)
    for n in range(ended):
        world.set_phase(f"g-{n}", "Succeeded")
    world.add(pod("urgent", cpu=4, priority=10))
    world.advance(100)
    run(world, range(4, 8 - ended), "workers")
    world.delete("urgent")
    world.advance(5)
    assert {world.node_of(f"g-{n}") for n in range(4, 8 - ended)} == {"n1"}


def test_a_rerun_beside_a_few_leftovers_starts_whole(world):
    run(world, range(4), "old")
    world.advance(100)
    world.delete("g-0")
    for n in range(1, 4):
        world.set_phase(f"g-{n}", "Succeeded")
    world.add(pod("other", cpu=3, priority=5))
    for n in range(4, 8):
        world.advance(1)
        run(world, [n], "new")
    world.advance(60)
    assert [world.node_of(f"g-{n}") for n in range(4, 8)] == [None] * 4


def test_a_run_that_overlapped_the_last_has_its_own_toleration(world):
    run(world, range(4), "old")
    world.advance(1000)
    run(world, range(4, 8), "new")
    world.advance(10)
    for n in range(4):
        world.set_phase(f"g-{n}", "Succeeded")
    world.add(pod("urgent", cpu=3, priority=10))
    world.advance(599)
    assert world.evicted == []


def test_a_gang_that_has_run_is_not_timed_out_as_its_jobs_come_and_go(world):
    run(world, [0, 1], "load")
    run(world, [2, 3], "train")
    world.advance(100)
    for n in (0, 1):
        world.set_phase(f"g-{n}", "Succeeded")
    world.advance(100)
    world.add(*(member("g", n, cpu=cpu, **of_job("eval")) for n, cpu in ((4, 2), (5, 3))))
    world.advance(100)
    for n in (2, 3):
        world.set_phase(f"g-{n}", "Succeeded")
    world.advance(100)
    assert (world.node_of("g-4"), world.evicted) == ("n1", [])
