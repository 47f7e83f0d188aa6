"""Gangs whose later members are made only once the first are bound or run."""

import pytest

from scheduler.framework.commands import PodCommand
from tests.builders import batch, node, pod, pod_group, priority_class, quota, taint
from tests.engine.racks import RACK, rack
from tests.gangs import operators
from tests.gangs.operators import (
    GPU,
    SP,
    controlled_by,
    jobset_job,
    lws_pod,
    pods_of,
    spark_application,
    spark_executor,
    with_uid,
)
from tests.gangs.test_marks import HOUR, bound, cluster, sized
from tests.world import GATED, World

SETTLED = 5


def placeholders(world):
    return sorted(pod.node_name for pod in world.cluster.pods if pod.placeholder)


def test_an_mpi_jobs_workers_start_with_room_kept_for_its_launcher():
    world = cluster(1)
    world.add(*operators.mpi_workers(1))
    world.advance(SETTLED)
    world.add(pod("other", cpu=2))
    assert bound(world) == ["mpi-worker-0"]
    world.advance(300)
    world.add(operators.mpi_launcher())
    assert bound(world) == ["mpi-launcher-0", "mpi-worker-0"]
    assert (placeholders(world), world.evicted) == ([], [])
    assert not any(x.pod.placeholder for x in world.commands if isinstance(x, PodCommand))
    assert "placeholder" not in repr([x.pod.name for x in world.reports if hasattr(x, "pod")])


def test_a_first_stage_waits_while_the_rest_would_not_fit():
    world = cluster(1)
    world.add(pod("other", cpu=2), *operators.mpi_workers(1))
    world.advance(60)
    assert "1 of 2 fit: Insufficient cpu" in world.message("mpi-worker-0")
    world.delete("other")
    assert bound(world) == ["mpi-worker-0"]


def test_workers_that_are_missing_are_not_taken_for_a_launcher():
    world = cluster(2)
    world.add(*operators.mpi_workers(2)[:2], operators.mpi_launcher())
    world.advance(HOUR)
    assert bound(world) == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_leader_starts_in_a_rack_that_has_room_for_its_workers(restart):
    world = World()
    world.add(*rack("a", 1), *rack("b", 3), lws_pod(0, 0, 3, RACK, gpu=8))
    world.advance(SETTLED)
    world.restart() if restart else None
    world.add(*(pod(f"other-{n}", gpu=8) for n in range(2)))
    world.advance(60)
    for number in (1, 2):
        world.add(lws_pod(0, number, 3, RACK, gpu=8))
        world.advance(1)
    assert {world.node_of(x)[0] for x in ("llm-0", "llm-0-1", "llm-0-2")} == {"b"}


def test_the_room_is_released_if_the_others_never_come_and_nobody_is_evicted():
    world = cluster(2)
    world.add(lws_pod(0, 0, 2, gpu=8))
    world.advance(SETTLED)
    world.add(pod("other", gpu=8))
    world.advance(599)
    assert bound(world) == ["llm-0"]
    world.advance(HOUR)
    assert (bound(world), world.evicted) == (["llm-0", "other"], [])


def test_workers_that_need_more_than_was_kept_are_promised_room_and_keep_their_leader():
    world = cluster(1)
    world.add(pod("other", gpu=8, **batch(HOUR)), lws_pod(0, 0, 2, cpu=1))
    world.advance(60)
    world.add(lws_pod(0, 1, 2, gpu=8))
    world.advance(HOUR - 120)
    assert world.hold("llm-0-1")["startsBy"] == "2030-01-01T01:00:10Z"
    world.delete("other")
    assert (bound(world), world.evicted) == (["llm-0", "llm-0-1"], [])


def test_a_first_stage_preempts_for_all_and_is_evicted_with_its_placeholders():
    world = cluster(2)
    world.add(*(pod(f"low-{n}", gpu=8) for n in range(2)))
    world.add(lws_pod(0, 0, 2, gpu=8, priority=1))
    world.advance(SETTLED)
    assert (bound(world), len(placeholders(world))) == (["llm-0"], 1)
    world.add(*(pod(f"high-{n}", gpu=8, priority=2) for n in range(2)))
    assert (bound(world), world.engine.placeholders.pods) == (["high-0", "high-1"], {})
    assert sorted(world.evicted) == ["llm-0", "low-0", "low-1"]


def test_a_jobsets_leaders_start_with_room_for_their_followers():
    world = World()
    jobs = [
        jobset_job("w", 2, 2, index=n, replicas=2, exclusive_in=RACK, gpu=8, **sized(4))
        for n in (0, 1)
    ]
    world.add(*rack("a", 1), *rack("b", 2), *rack("c", 2), *map(with_uid, jobs))
    world.add(*(pod for job in jobs for pod in pods_of(job, [0])))
    world.advance(SETTLED)
    assert sorted(each[0] for each in placeholders(world)) == ["b", "c"]
    world.add(*(pod(f"other-{n}", gpu=8) for n in range(2)))
    for job in jobs:
        world.advance(1)
        world.add(*pods_of(job, [1]))
    assert len([x for x in bound(world) if x.startswith("set")]) == 4


def test_three_stages_start_in_turn_and_the_toleration_counts_from_the_last():
    world, fields = cluster(2), {"labels": {SP: "g"}, "priority_class": "safe"}
    world.add(priority_class("safe", 0, minimum=100, seconds=HOUR))
    world.add(pod_group("g", 4, minResources={GPU: "16", "cpu": "2"}))
    stages = ("init", 1, {"cpu": 1}), ("node", 2, {"gpu": 8}), ("launcher", 1, {"cpu": 1})
    for role, size, asks in stages:
        job = jobset_job(role, size, 3, **asks, **fields)
        first, *others = pods_of(job)
        world.add(with_uid(job), first)
        world.advance(10)
        assert bool(world.node_of(first["metadata"]["name"])) == (not others)
        world.add(*others)
        world.advance(50)
        world.set_phase("set-init-0-0", "Succeeded")
    assert len(bound(world)) == 4
    world.add(pod("urgent", gpu=8, priority=1))
    assert world.hold("urgent")["startsBy"] == "2030-01-01T01:02:00Z"


def test_a_spark_driver_preempts_for_its_executors_and_keeps_their_room():
    world = cluster(2)
    world.add(*(pod(f"low-{n}", cpu=4) for n in range(2)))
    world.add(*spark_application(3, priority=1))
    assert (bound(world), sorted(world.evicted)) == (["spark-driver"], ["low-0", "low-1"])
    world.add(pod("other", cpu=2, priority=1))
    for number in range(3):
        world.advance(10)
        world.add(spark_executor(number, priority=1))
    assert bound(world) == ["spark-driver", "spark-exec-0", "spark-exec-1", "spark-exec-2"]
    world.set_phase("spark-driver", "Running")
    world.set_phase("spark-exec-0", "Succeeded")
    assert world.objects["PodGroup", "spark-pg"]["status"]["phase"] == "Running"
    assert world.node_of("other")


def test_a_spark_driver_is_promised_a_start():
    world = cluster(1)
    world.add(pod("other", cpu=2, **batch(HOUR)), *spark_application(1))
    assert world.hold("spark-driver")["startsBy"] == "2030-01-01T01:00:10Z"


def test_executors_may_be_meant_for_other_nodes_than_their_driver():
    world = World()
    world.add(
        node("small", cpu=1, labels={"pool": "drivers"}),
        node("spot", cpu=8, taints=[taint("spot")]),
    )
    world.add(*spark_application(3, nodeSelector={"pool": "drivers"}))
    assert (bound(world), set(placeholders(world))) == (["spark-driver"], {"spot"})


def test_the_room_is_kept_when_a_stage_has_completed():
    world, fields = cluster(2), {"labels": {SP: "g"}}
    first, second = (
        jobset_job("init", 1, 2, cpu=1, **fields),
        jobset_job("w", 2, 2, gpu=8, **fields),
    )
    world.add(
        pod_group("g", 3, minResources={GPU: "16", "cpu": "1"}), with_uid(first), *pods_of(first)
    )
    world.advance(10)
    world.add(pod("other", gpu=8))
    world.set_phase("set-init-0-0", "Succeeded")
    world.advance(1)
    world.add(with_uid(second), *pods_of(second))
    world.advance(SETTLED)
    assert bound(world) == ["set-init-0-0", "set-w-0-0", "set-w-0-1"]


def test_a_gated_leader_starts_with_what_it_was_given_with_its_admission():
    world = World()
    world.add(*(node(f"n{n}", gpu=8, taints=[taint("gpu")]) for n in range(2)))
    world.add(lws_pod(0, 0, 2, gpu=8, **GATED))
    world.advance(60)
    world.change(lws_pod(0, 0, 2, gpu=8, tolerations=[{"operator": "Exists"}]))
    assert (bound(world), len(placeholders(world))) == (["llm-0"], 1)


@pytest.mark.parametrize("job_exists", [False, True])
def test_a_job_whose_pods_are_late_is_no_later_stage(job_exists):
    world, fields = cluster(2), {"labels": {SP: "g"}} if job_exists else sized(2)
    first, second = (jobset_job(role, 1, 2, gpu=8, **fields) for role in "ab")
    world.add(pod_group("g", 2, minResources={GPU: "16"}), *[with_uid(second)] * job_exists)
    world.add(with_uid(first), *pods_of(first))
    world.advance(120)
    assert (bound(world), "have not been made" in world.message("set-a-0-0")) == ([], True)


def test_a_first_stage_whose_next_cannot_start_gives_way_to_a_job_that_can():
    world = cluster(2)
    world.add(lws_pod(0, 0, 2, gpu=8, metadata=controlled_by("StatefulSet", "llm")))
    world.advance(HOUR)
    world.add(pod("service", gpu=8))
    world.add(lws_pod(0, 1, 2, gpu=8), pod("other", gpu=8))
    world.advance(599)
    assert world.evicted == []
    world.advance(60)
    assert (bound(world), world.evicted) == (["other", "service"], ["llm-0"])


def test_workers_that_come_one_by_one_keep_their_teams_share():
    world = cluster(4)
    world.add(quota("default", 24, 24), lws_pod(0, 0, 3, gpu=8))
    world.advance(10)
    world.add(pod("other", gpu=8))
    for number in (1, 2):
        world.advance(10)
        world.add(lws_pod(0, number, 3, gpu=8))
    assert bound(world) == ["llm-0", "llm-0-1", "llm-0-2"]


def test_a_first_stage_is_not_left_stranded_by_a_preemptor():
    world = cluster(2)
    world.add(priority_class("safe", 0, minimum=100, seconds=HOUR))
    world.add(lws_pod(0, 0, 2, gpu=8, priority_class="safe"))
    world.advance(10)
    world.add(pod("urgent", gpu=8, priority=1))
    assert (bound(world), world.evicted) == (["urgent"], ["llm-0"])


def test_placeholders_go_with_a_driver_that_vanishes():
    world = cluster(2)
    world.add(*spark_application(3))
    world.delete("spark-driver")
    assert world.engine.placeholders.pods == {}


def test_placeholders_stay_on_a_node_that_came_for_them():
    world = World()
    world.add(*spark_application(3, nodeSelector={"pool": "a"}))
    world.advance(10)
    world.add(node("a", cpu=8, labels={"pool": "a"}))
    world.add(pod("other", cpu=7))
    assert bound(world) == ["spark-driver"]


def test_a_leader_in_a_small_pool_is_taken_to_have_its_workers_elsewhere():
    world = cluster(3)
    world.add(node("small", labels={"pool": "small"}))
    world.add(lws_pod(0, 0, 4, cpu=3, nodeSelector={"pool": "small"}))
    world.advance(SETTLED)
    assert (bound(world), placeholders(world)) == (["llm-0"], ["n0", "n1", "n2"])


def test_a_new_revisions_leader_does_not_join_the_old_workers():
    world, revision = cluster(3), "leaderworkerset.sigs.k8s.io/template-revision-hash"
    world.add(lws_pod(0, 0, 2, gpu=8), lws_pod(0, 1, 2, gpu=8))
    world.delete("llm-0")
    leader = lws_pod(0, 0, 2, gpu=8)
    leader["metadata"]["labels"][revision] = "new"
    world.add(leader)
    world.advance(SETTLED)
    assert len(placeholders(world)) == 1
