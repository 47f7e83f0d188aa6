"""`explain`, `simulate`, the library and a shadow, on jobs that wait for others to end."""

import pytest

from scheduler import Simulation
from scheduler.engine.dry_run import DryRunExecutor, WouldDo
from scheduler.objects.meta import rfc3339
from tests.builders import batch, gang, node, pod
from tests.simulation.commands import NOON, NOW, explain, fates, invoke, owned, simulate, written
from tests.world import World

NODES = [node("a", gpu=8), node("b", gpu=8)]


def ago(seconds):
    return {"creationTimestamp": rfc3339(NOON - seconds)}


def running(seconds=3600, gpu=8):
    return [pod(f"old-{x}", gpu=gpu, node=x, **batch(seconds)) for x in "ab"]


def gangs(count, seconds=600):
    return [
        each
        for i in range(1, count + 1)
        for each in gang(f"g{i}", 2, gpu=8, metadata=ago(9000 - i), **batch(seconds))
    ]


def test_the_first_gangs_are_told_their_times():
    first, third = (explain([*NODES, *running(), *gangs(10)], f"podgroup/g{i}") for i in (1, 3))
    assert (first["answer"], first["ahead"], first["victims"]) == ("waits", [], [])
    assert first["summary"] == (
        "Starts by 2030-01-01T13:00:10Z on a (its gang also on 1 other node), once pods have "
        "reached their deadlines."
    )
    assert third["startsAt"] == "2030-01-01T13:21:30Z"
    assert [(x["name"], x["pods"], x["startsBy"]) for x in third["ahead"]] == [
        ("podgroup/g1", 2, "2030-01-01T13:00:10Z"),
        ("podgroup/g2", 2, "2030-01-01T13:10:50Z"),
    ]


@pytest.mark.parametrize("seconds", [3600, None])
@pytest.mark.parametrize("tried", [False, True])
def test_the_tenth_gang_is_in_line_and_is_promised_nothing(seconds, tried):
    objects = [*NODES, *running(seconds), *gangs(10, seconds)]
    if tried:
        world = World()
        world.advance(NOON - world.now)
        world.add(*objects)
        objects = list(world.objects.values())

    found = explain(objects, "podgroup/g10")
    assert (found["answer"], found["startsAt"]) == ("waits", None)
    assert found["summary"].startswith("It is in line behind 9 jobs: podgroup/g1 in default, ")
    assert {x["until"] is None for x in found["holds"]} == {seconds is None}
    text = invoke("explain", "podgroup/g10", "--from", "-", "--now", NOW, objects=objects).stdout
    assert "Jobs that are ahead of it: 9" in text


def test_without_deadlines_a_job_waits_with_no_time():
    held = explain([*NODES, *running(None), *gangs(1)], "g1-0")
    assert (held["answer"], held["startsAt"], held["node"]) == ("waits", None, "a")
    new = explain([*NODES, *running(None), pod("p", gpu=8)])
    assert new["summary"] == "It waits for other pods to end. No time is promised yet."


def test_jobs_for_other_nodes_are_not_ahead():
    def on(name):
        return {"gpu": 8, "nodeSelector": {"kubernetes.io/hostname": name}, **batch(60)}

    earlier = [pod(f"for-{x}", metadata=ago(5), **on(x)) for x in "ab"]
    found = explain([*NODES, *running(), *earlier, pod("p", **on("b"))])
    assert [x["name"] for x in found["ahead"]] == ["pod/for-b"]


def test_a_job_that_services_block_or_that_is_too_large_is_told_never_and_why():
    services = [pod(f"web-{x}", gpu=1, node=x) for x in "ab"]
    ahead = [pod(f"q{i}", gpu=7, metadata=ago(9), **batch(60)) for i in range(4)]
    blocked = explain([*NODES, *services, *running(gpu=7), *ahead, pod("p", gpu=8, **batch())])
    large = explain([*NODES, *running(), *gangs(4), *gang("g", 3, gpu=8, **batch())], "g-0")

    assert (blocked["answer"], large["answer"]) == ("never", "never")
    assert blocked["notes"][0] == (
        "It would not fit even if all batch pods had ended: 2 Insufficient nvidia.com/gpu."
    )
    assert "had ended: PodGroup default/g: 2 of 3 fit" in large["notes"][0]


def job(name, template, **spec):
    spec["template"] = {"spec": pod("", gpu=1, **template)["spec"]}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def test_a_job_is_named_as_kubectl_names_it_and_a_namespace_may_be_called_job():
    objects = [*NODES, job("train", batch()), pod("p", namespace="job")]
    for name in ("job/train", "jobs/train", "job.batch/train"):
        assert explain(objects, name)["name"].startswith("train-")
    assert explain(objects, "job/p")["namespace"] == "job"

    objects.append(pod("train", namespace="job"))
    assert explain(objects, "job/train")["namespace"] == "job"
    assert explain(objects, "job/train", "-n", "default")["namespace"] == "default"
    result = invoke("explain", "podgroup/x", "--from", "-", objects=objects)
    assert result.exit_code == 1
    assert "podgroup/x has no pending or running pod in the namespace default" in result.stderr


@pytest.mark.parametrize(("own", "told"), [(None, True), (60, False)])
def test_a_deadline_on_the_job_alone_is_pointed_out(own, told):
    found = explain([*NODES, job("j", batch(own), activeDeadlineSeconds=60)], "job/j")
    assert any("spec.template.spec.activeDeadlineSeconds" in x for x in found["notes"]) is told


def test_a_drained_pod_that_does_not_fit_keeps_no_other_out():
    drained = [pod(x, gpu=n, node="a", **batch(9000)) for x, n in (("large", 6), ("small", 3))]
    found = simulate([node("a", gpu=9), NODES[1], running(gpu=4)[1], *drained], "--drain", "a")
    assert fates(found) == {"large": None, "small": "b"}


def test_a_waiting_jobs_hold_binds_drained_pods():
    waiting = pod("waiting", gpu=8, nodeSelector={"kubernetes.io/hostname": "b"}, **batch(60))
    objects = [*NODES, running(gpu=4)[1], pod("drained", gpu=1, node="a"), waiting]
    assert fates(simulate(objects, "--drain", "a")) == {"waiting": None, "drained": None}


def test_scale_up_adds_no_node_for_pods_that_fit_in_idle_room(tmp_path):
    small = [pod(f"s{i}", gpu=2, **batch(9000)) for i in range(4)]
    template = written(tmp_path, node("new", gpu=4))
    found = simulate([*NODES, *running(gpu=4), *gangs(1), *small], "--scale-up", template)
    assert found["scaleUp"]["nodeCount"] == 0

    template = written(tmp_path, node("new", gpu=8))
    found = simulate([*NODES, *running(gpu=4), *gangs(5), *small], "--scale-up", template)
    assert (found["scaleUp"]["nodeCount"], all(fates(found).values())) == (10, True)


def test_scale_down_keeps_an_idle_node_that_is_held_and_moves_nothing_there():
    web = pod("web", cpu=3, node="c", metadata=owned())
    old = pod("old", cpu=2, gpu=8, node="a", **batch(3600))
    found = simulate([*NODES, node("c"), node("d", cpu=1), old, web, *gangs(1)], "--scale-down")
    assert found["scaleDown"]["nodes"] == ["d"]
    assert "Node b is held for pod default/g1-" in found["scaleDown"]["kept"][1]["reason"]


def test_the_library_ends_pods_at_their_deadlines_and_so_keeps_a_promise():
    simulation = Simulation([*NODES, *running(), *gangs(2)], now=NOON)
    assert "It starts by 2030-01-01T13:00:10Z" in simulation.schedule().pending["default/g1-0"]
    simulation.fork()
    assert simulation.advance(3599).placed == {}
    assert set(simulation.advance(1).placed) == {"default/g1-0", "default/g1-1"}
    simulation.revert()
    assert len(simulation.advance(4200).placed) == 4


def test_a_shadow_says_once_when_each_job_would_start_and_holds_nothing():
    world = World(executor=DryRunExecutor)
    world.add(*NODES, *running(gpu=4), *gangs(5))
    world.add(pod("small", gpu=1, **batch()))
    world.advance(3000)

    said = [each for each in world.reports if isinstance(each, WouldDo)]
    assert (len(said), world.commands, world.cluster.reservations) == (11, [], {})
    assert "It starts by 2030-01-01T01:00:10Z" in said[0].message
    assert "Other jobs are ahead of it" in said[9].message


def test_another_schedulers_pods_are_not_in_line():
    foreign = pod("foreign", cpu=1, scheduler="default-scheduler", metadata=ago(5))
    found = explain([*NODES, *running(None), foreign, pod("p", gpu=8)])
    assert (found["answer"], found["ahead"]) == ("waits", [])
