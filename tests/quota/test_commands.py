"""What the commands, the library and the metrics say of teams."""

import json
import random

import pytest

from scheduler import Simulation, replay
from scheduler.engine.judgement import Grade, judge
from scheduler.service.metrics import Metrics
from tests.builders import batch, node, pod, priority_class, quota
from tests.quota.histories import GPU, Teams
from tests.simulation.commands import NOW, invoke, simulate, written

NODES = [node("n1", gpu=8), node("n2", gpu=8)]


def job(name, gpu, **fields):
    return pod(name, gpu=gpu, namespace=name[0], **batch(), **fields)


def asked(command, objects, *args):
    result = invoke(command, "--from", "-", "--now", NOW, "-ojson", *args, objects=objects)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_quota_shows_who_borrows_and_lends_in_a_department():
    teams = quota("a", 2, parent="d/d", namespaces="e"), quota("b", 6, parent="d/d"), quota("d", 8)
    pods = job("e0", 5, node="n1"), job("x0", 2, node="n2"), job("b0", 7), job("b1", 1)
    objects = [*NODES, *teams, quota("z", 8), *pods]
    found = asked("quota", objects)["quotas"]
    assert [
        (x["name"], *(x[each][GPU] for each in ("used", "borrowed", "lent")), x["waitingJobs"])
        for x in found
    ] == [("d", 5, 0, 1, 2), ("a", 5, 3, 0, 0), ("b", 0, 0, 4, 2), ("z", 0, 0, 1, 0)]
    assert [x["name"] for x in asked("quota", objects, "-n", "e")["quotas"]] == ["a"]


@pytest.mark.parametrize(
    ("gpu", "answer", "guaranteed"),
    [(2, "preempts", True), (6, "waits", False), (9, "never", False)],
)
def test_explain_knows_of_the_guarantee_and_the_limit(gpu, answer, guaranteed):
    standing = job("a0", 4, node="n1"), job("x0", 4, node="n1"), job("x1", 8, node="n2")
    found = asked("explain", [*NODES, quota("a", 6, 8), *standing, job("a1", gpu)], "a/a1")
    assert (found["answer"], found["quota"], found["guaranteed"]) == (answer, "a/a", guaranteed)


def test_queue_puts_entitled_jobs_first_and_names_the_quota(world):
    world.add(
        NODES[0], quota("a", 8), quota("b", 0, 4), priority_class("p", 0, minimum=99, seconds=600)
    )
    world.add(job("x0", 8, priority_class="p"), job("b0", 4, priority=-1), job("b1", 5))
    world.advance(1)
    world.add(job("a0", 8, priority=-9))
    found = asked("queue", world.objects.values())["jobs"]
    assert [(x["name"], x["quota"], x["entitled"], x["cause"]) for x in found] == [
        ("pod/a0", "a/a", True, "Protected"),
        ("pod/b1", "b/b", False, "WaitingForQuota"),
        ("pod/b0", "b/b", False, "Resources"),
    ]


def test_no_node_is_added_for_a_pod_at_its_max(tmp_path):
    objects = [NODES[0], quota("a", 0, 16), *(job(f"a{i}", 8) for i in range(4))]
    found = simulate(objects, "--scale-up", written(tmp_path, node("new", gpu=8)))
    assert (found["scaleUp"]["nodeCount"], found["quotas"][0]["used"]) == (1, {GPU: 16})
    assert "of its max of 16" in found["scaleUp"]["unhelped"][0]["reasons"][0]


def test_a_job_table_gets_its_teams_quotas_and_the_class_of_its_priority(tmp_path):
    table = tmp_path / "jobs.csv"
    table.write_text("submit_s,team,gpus,duration_s\n0,Vision,8,9000\n100,Speech,8,50\n")
    protection = priority_class("batch", 0, minimum=100, seconds=1800)
    run = replay(table, NODES[0], quota("speech", 8), protection)
    assert (run.evictions, {x.team: x.waited for x in run.jobs}["Speech"]) == (1, 1700)


@pytest.mark.parametrize("seed", range(6))
def test_a_reverted_fork_leaves_no_trace(seed):
    def outcome(forks):
        teams = Teams(random.Random(seed), department=seed % 2)
        simulation, others = Simulation(list(teams.manifests()), now=0), Teams(random.Random(-seed))
        for step in range(25):
            if forks:
                simulation.fork()
                extra = others.job()._replace(name=f"extra{step}")
                simulation.schedule(*extra.manifests(), quota("c", step % 9))
                simulation.advance(400)
                simulation.revert()
            yield simulation.schedule(*teams.job().manifests()).placed
            yield simulation.advance(100).placed

    assert list(outcome(forks=True)) == list(outcome(forks=False))


def test_a_shadow_grades_a_binding_beyond_the_max_as_infeasible(world):
    world.add(*NODES, quota("a", 0, 4), job("a0", 8))
    (queued,) = world.engine.queue.pods.values()
    assert judge(queued.profile, queued.pod, "n1").grade is Grade.INFEASIBLE


def test_metrics_are_in_whole_units(world):
    registry = Metrics(world.engine, lambda: True, "tenure").registry
    world.add(*NODES, quota("a", {"cpu": "500m"}), job("a0", 1, cpu=2))
    labels = {"quota": "a/a", "resource": "cpu"}
    names = (f"tenure_quota_{each}" for each in ("min", "used", "borrowed", "lent"))
    assert [registry.get_sample_value(name, labels) for name in names] == [0.5, 2, 1.5, 0]
