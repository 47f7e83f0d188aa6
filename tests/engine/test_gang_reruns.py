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
        world._set(world.objects["Pod", f"g-{n}"], "Ready", "False")
        world.set_phase(f"g-{n}", "Succeeded")
    world.lagging = False
    world.restart()
    assert world.node_of("g-4") == "n1"
