"""Volcano's PodGroup and Kubernetes' own, and what any PodGroup shows."""

import pytest

from scheduler import Simulation
from tests.builders import batch, gang, node, pod, priority_class
from tests.engine.racks import RACK, rack
from tests.gangs.operators import volcano_group, volcano_pod
from tests.gangs.test_marks import HOUR, bound, cluster
from tests.world import with_args


def group(world, name="g"):
    return world.objects["PodGroup", name]


def test_a_pod_group_shows_why_it_waits_and_until_when():
    world = cluster(1)
    world.add(pod("other", gpu=8, **batch(HOUR)), *gang("g", 2, gpu=4))
    world.advance(60)
    shown = group(world)["metadata"]["annotations"]
    assert (shown["tenure/cause"], shown["tenure/starts-by"]) == ("Holding", "2030-01-01T01:00:10Z")
    assert shown["tenure/message"] == world.message("g-0")
    writes = len(world.commands)
    world.restart()
    world.advance(60)
    assert world.commands[writes:] == []
    world.delete("other")
    assert group(world)["metadata"]["annotations"] == {}


def test_volcanos_group_goes_through_its_phases():
    world = cluster(1)
    amounts = {"nvidia.com/gpu": "16", "count/pods": "2", "requests.nvidia.com/gpu": "16"}
    world.add(volcano_group("g", 2, queue="default", minResources=amounts))
    world.advance(60)
    assert ("status" in group(world), world.reports) == (False, [])
    world.add(*(volcano_pod("g", "w", n, gpu=8) for n in range(2)))
    assert (bound(world), group(world)["status"]["phase"]) == ([], "Inqueue")
    world.add(node("more", gpu=8))
    assert group(world)["status"]["phase"] == "Running"
    for name in bound(world):
        world.set_phase(name, "Succeeded")
    assert group(world)["status"] == {
        "phase": "Completed",
        "running": 0,
        "succeeded": 2,
        "failed": 0,
    }


def test_a_group_that_another_scheduler_serves_is_not_touched():
    world = cluster(1)
    world.add(volcano_group("g", 1), volcano_pod("g", "w", 0, scheduler="volcano", node="n0"))
    world.advance(60)
    assert world.commands == []


def test_a_group_without_pods_is_enqueued_if_that_is_asked_for():
    world = cluster(1, with_args("Coscheduling", enqueueVolcanoPodGroups=True))
    world.add(volcano_group("g", 2) | {"status": {"phase": "Pending"}})
    assert group(world)["status"]["phase"] == "Inqueue"


def test_each_task_gets_its_minimum():
    world = cluster(2)
    world.add(volcano_group("g", 2, minTaskMember={"master": 1, "worker": 1}))
    world.add(*(volcano_pod("g", "worker", n, gpu=8) for n in range(2)))
    assert world.message("g-worker-0").endswith("lacks 1 of its 1 members of the task master.")
    world.add(volcano_pod("g", "master", 0, gpu=4))
    assert bound(world) == ["g-master-0", "g-worker-0"]


def test_a_gang_with_tasks_loses_no_member_singly():
    world = cluster(3)
    world.add(volcano_group("g", 2, minTaskMember={"master": 1}))
    world.add(*(volcano_pod("g", x, n, gpu=8) for x, n in (("w", 0), ("w", 1), ("master", 0))))
    world.add(pod("urgent", gpu=8, priority=1))
    assert bound(world) == ["urgent"]


@pytest.mark.parametrize(
    "spec",
    [
        {"queue": "research"},
        {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}},
        {"subGroupPolicy": [{"name": "x"}]},
        {"priorityClassName": "high"},
    ],
)
def test_a_field_of_volcanos_that_is_not_supported_is_named(spec):
    world = cluster(1)
    world.add(volcano_group("g", 1, **spec), volcano_pod("g", "w", 0))
    assert world.condition("g-w-0")["reason"] == "Unsupported"
    assert f"spec.{next(iter(spec))}" in world.message("g-w-0")
    world.change(volcano_group("g", 1))
    assert bound(world) == ["g-w-0"]


def native(version="v1beta1", minimum=2, **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    kind = {"apiVersion": f"scheduling.k8s.io/{version}", "kind": "PodGroup"}
    return kind | {
        "metadata": {"name": "g", "namespace": "default"},
        "spec": {"schedulingPolicy": policy} | spec,
    }


def native_pods(count, **fields):
    return [
        pod(f"p{n}", gpu=8, schedulingGroup={"podGroupName": "g"}, **fields) for n in range(count)
    ]


def nodes_of(*manifests):
    simulation = Simulation(list(manifests))
    simulation.schedule()
    return [x.name for name in simulation.nodes() for x in simulation.pods_on(name)]


@pytest.mark.parametrize("version", ["v1alpha2", "v1beta1"])
@pytest.mark.parametrize(("minimum", "placed"), [(2, []), (0, ["p0"])])
def test_kubernetes_own_group_through_the_library(version, minimum, placed):
    assert nodes_of(node("n", gpu=8), native(version, minimum), *native_pods(2)) == placed


def test_groups_of_one_name_in_three_apis_are_three():
    volcanos = [volcano_group("g", 2), volcano_pod("g", "w", 0)]
    found = nodes_of(node("n", gpu=8), native(), *native_pods(1), *volcanos, *gang("g", 1))
    assert found == ["g-0"]


def test_its_topology_is_followed():
    racks = [*rack("a", 1), *rack("b", 1)]
    confined = native(schedulingConstraints={"topology": [{"key": RACK}]})
    assert len(nodes_of(*racks, native(), *native_pods(2))) == 2
    assert nodes_of(*racks, confined, *native_pods(2)) == []


@pytest.mark.parametrize(("mode", "lost"), [({"single": {}}, 1), ({"all": {}}, 3), ("PodGroup", 3)])
def test_its_disruption_mode_is_followed(mode, lost):
    world = cluster(3)
    world.add(native(disruptionMode=mode), *native_pods(3))
    world.add(pod("urgent", gpu=8, priority=1))
    assert len(world.evicted) == lost


@pytest.mark.parametrize(
    "spec",
    [
        {"resourceClaims": [{"name": "x"}]},
        {"parentCompositePodGroupName": "x"},
        {"priority": 5},
        {"preemptionPolicy": "Never"},
    ],
)
def test_a_field_of_kubernetes_that_is_not_supported_is_named(spec):
    world = cluster(2)
    world.add(native(**spec), *native_pods(2))
    assert f"spec.{next(iter(spec))}" in world.message("p0")


def test_a_pod_of_a_basic_group_has_its_own_toleration():
    world = cluster(2)
    first, second = native_pods(2, priority_class="safe")
    world.add(priority_class("safe", 0, minimum=100, seconds=HOUR), native(minimum=0), first)
    world.advance(HOUR)
    world.add(second, pod("urgent", gpu=8, priority=1), pod("next", gpu=8, priority=1))
    assert world.evicted == ["p0"]


@pytest.mark.parametrize(
    ("version", "name"),
    [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")],
)
def test_its_condition_tells_why_it_waits_and_then_stays_true(version, name):
    world = cluster(1)
    world.add(native(version), *native_pods(2))
    world.advance(60)
    (waits,) = group(world)["status"]["conditions"]
    assert (waits["type"], waits["status"], waits["message"]) == (
        name,
        "False",
        world.message("p0"),
    )
    world.add(node("more", gpu=8))
    world.delete("p0")
    world.delete("p1")
    assert [x["status"] for x in group(world)["status"]["conditions"]] == ["True"]
