"""Gangs that their pods describe."""

import pytest

from scheduler.objects.groups.spec import GROUPS
from scheduler.plugins.coscheduling.group_events import GroupEvent
from tests.builders import batch, node, pod, priority_class
from tests.gangs.operators import (
    MARKS,
    controlled_by,
    indexed_job,
    jobset_job,
    lws_pod,
    pods_of,
    with_uid,
)
from tests.world import World

HOUR = 3600


def cluster(nodes, config=None):
    world = World(config)
    world.add(*(node(f"n{i}", gpu=8) for i in range(nodes)))
    return world


def bound(world):
    return sorted(name for kind, name in world.objects if kind == "Pod" and world.node_of(name))


def sized(size):
    return {"annotations": {"tenure/gang-size": str(size)}}


@pytest.mark.parametrize("project", MARKS)
def test_a_projects_marks_make_a_gang(project):
    world = cluster(1)
    world.add(*(pod(name, gpu=8, **MARKS[project]) for name in "ab"))
    assert bound(world) == []
    assert "Gang default/g: 1 of 2 fit" in world.message("a")
    world.add(node("more", gpu=8))
    assert bound(world) == ["a", "b"]
    world.delete("a")
    world.delete("b")
    assert world.cluster.objects(GROUPS) == {}


def test_the_pods_of_one_controller_are_a_gang_and_those_of_another_are_not_in_it():
    world = cluster(3)
    world.add(*(pod for x in "ab" for pod in pods_of(indexed_job(x, 2, gpu=8, **sized(2)))))
    assert bound(world) == ["a-0", "a-1"]
    assert "Job default/b: 1 of 2 fit" in world.message("b-0")


def test_the_jobs_of_a_jobset_are_one_gang():
    world, jobs = (
        cluster(2),
        [jobset_job(x, n, 2, gpu=8, **sized(3)) for x, n in (("a", 1), ("b", 2))],
    )
    world.add(*map(with_uid, jobs), *(pod for job in jobs for pod in pods_of(job)))
    assert bound(world) == []
    assert "JobSet default/set: 2 of 3 fit" in world.message("set-a-0-0")


def test_a_member_need_not_repeat_the_size():
    world = cluster(1)
    world.add(pod("launcher", annotations={"tenure/gang": "g"}))
    assert world.message("launcher").endswith(
        "none of its pods gives its size in tenure/gang-size."
    )
    world.add(pod("worker", **MARKS["tenure"]))
    assert bound(world) == ["launcher", "worker"]


def test_a_stateful_set_that_shrinks_goes_by_its_new_size():
    world, owner = cluster(3), {"metadata": controlled_by("StatefulSet", "s")}
    world.add(*(pod(f"s-{n}", gpu=8, **sized(3), **owner) for n in range(3)))
    world.delete("s-2")
    world.delete("s-1")
    world.add(pod("s-1", gpu=8, **sized(2), **owner))
    assert bound(world) == ["s-0", "s-1"]


@pytest.mark.parametrize("lost_while_down", [False, True])
def test_neither_a_replacement_nor_a_restart_renews_or_ends_its_toleration(lost_while_down):
    world, job = cluster(2), indexed_job("j", 2, gpu=8, priority_class="safe", **sized(2))
    world.add(priority_class("safe", 0, minimum=100, seconds=HOUR), *pods_of(job))
    world.advance(HOUR / 2)
    if lost_while_down:
        del world.objects["Pod", "j-1"]
        world.restart()
    else:
        world.delete("j-1")
    world.add(*pods_of(job, [1]))
    world.restart()
    world.add(pod("urgent", gpu=8, priority=10))
    assert world.hold("urgent")["startsBy"] == "2030-01-01T01:00:00Z"


def test_each_replica_of_a_leader_worker_set_is_a_gang():
    world = cluster(3)
    world.add(*(lws_pod(replica, n, 2, gpu=8) for n in (0, 1) for replica in (0, 1)))
    assert bound(world) == ["llm-0", "llm-0-1"]
    assert "Gang default/llm-1: 1 of 2 fit" in world.message("llm-1")


@pytest.mark.parametrize(
    ("config", "fields"),
    [
        ({"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}]}, {}),
        (None, sized(1)),
    ],
)
def test_a_leader_worker_set_can_do_without(config, fields):
    world = cluster(1, config)
    world.add(*(lws_pod(0, n, 2, gpu=8, **fields) for n in (0, 1)))
    assert bound(world) == ["llm-0"]


def test_kueues_pods_that_come_one_by_one_start_so():
    world, marks = cluster(1), MARKS["kueue"]
    notes = marks["annotations"] | {"kueue.x-k8s.io/pod-group-fast-admission": "true"}
    world.add(pod("a", **marks | {"annotations": notes}))
    assert bound(world) == ["a"]


KOORDINATOR = MARKS["koordinator"]["annotations"]


@pytest.mark.parametrize(
    ("notes", "said"),
    [
        ({"tenure/gang-size": "eight"}, "tenure/gang-size is 'eight'; set it to a number of pods"),
        ({"tenure/gang-size": "0"}, "tenure/gang-size is '0'"),
        ({"tenure/gang-size": "2"}, "it has tenure/gang-size and no controller"),
        ({"tenure/gangSize": "2"}, "the annotation 'tenure/gangSize' is unknown"),
        ({"tenure/gang": "a/b"}, "tenure/gang is 'a/b'"),
        (
            KOORDINATOR | {"gang.scheduling.koordinator.sh/groups": '["default/g","x/y"]'},
            "sh/groups",
        ),
    ],
)
def test_a_mark_that_cannot_be_followed_keeps_the_pod_waiting(notes, said):
    world = cluster(1)
    world.add(pod("p", annotations=notes))
    assert world.condition("p")["reason"] == "Unsupported"
    assert said in world.message("p")


def test_the_annotation_on_the_job_itself_is_not_passed_over():
    world, job = cluster(1), with_uid(indexed_job("j", 2))
    job["metadata"] |= sized(2)
    world.add(job, *pods_of(job))
    assert world.message("j-0").endswith("which belongs in the Job's pod template.")


def test_a_gang_whose_members_do_not_come_is_told_what_to_set():
    world = cluster(1)
    world.add(pod("s-0", metadata=controlled_by("StatefulSet", "s"), **sized(2)))
    assert world.message("s-0").endswith("StatefulSet default/s has 1 of 2 members.")
    world.advance(60)
    assert "podManagementPolicy: Parallel" in world.message("s-0")
    assert "set tenure/gang-size to the number of these" in world.message("s-0")


def test_its_controller_is_told_why_it_waits_and_that_it_has_started():
    world = cluster(1)
    world.add(pod("other", gpu=8, **batch(HOUR)), *pods_of(indexed_job("j", 2, gpu=4, **sized(2))))
    world.advance(60)
    world.delete("other")
    world.advance(60)
    waits, started = (each for each in world.reports if isinstance(each, GroupEvent))
    assert (waits.regarding.kind, waits.regarding.name, waits.started) == ("Job", "j", False)
    assert waits.message.endswith("It starts by 2030-01-01T01:00:10Z on n0.")
    assert started.started
