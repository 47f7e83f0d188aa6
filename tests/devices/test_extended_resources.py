"""Extended resources that slices back, and devices with binding conditions."""

import pytest

from tests.builders import batch, device, device_class, gang, node, pod
from tests.devices.cluster import HOUR, cluster, given, machine, own

GPU = "nvidia.com/gpu"


def backed(nodes=1, devices=8):
    world = cluster(nodes, devices)
    world.change(device_class(extendedResourceName=GPU))
    return world


def record(world, name):
    return world.objects["Pod", name]["status"].get("extendedResourceClaimStatus")


def test_the_scheduler_makes_the_claim_and_records_it():
    world = backed()
    world.add(pod("p", gpu=2))
    container = world.objects["Pod", "p"]["spec"]["containers"][0]["name"]
    mapping = {"containerName": container, "resourceName": GPU}
    assert record(world, "p")["requestMappings"] == [
        mapping | {"requestName": "container-0-request-0"}
    ]
    assert given(world, record(world, "p")["resourceClaimName"]) == ["n0/gpu-0", "n0/gpu-1"]
    assert world.node_of("p") == "n0"


def test_a_node_with_a_device_plugin_needs_no_claim():
    world = backed(1, 1)
    world.add(node("plugin", gpu=1), pod("a", gpu=1), pod("b", gpu=1), pod("c", gpu=1))
    found = {world.node_of(name): bool(record(world, name)) for name in "abc"}
    assert found == {"n0": True, "plugin": False, None: False}


def test_every_class_backs_a_resource_of_its_own_name():
    world = cluster(1)
    world.add(pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": "3"}))
    assert len(given(world, record(world, "p")["resourceClaimName"])) == 3


def test_claims_and_requests_compete_for_the_same_devices():
    world = backed()
    world.add(*own("claiming", 4, **batch(HOUR)), pod("asking", gpu=2, **batch(HOUR)))
    world.add(pod("large", gpu=8, **batch(HOUR)))
    assert world.hold("large")["startsBy"] == "2030-01-01T01:00:10Z"
    world.advance(1)
    world.add(*own("later", 1))
    assert world.node_of("later") is None
    world.add(*own("urgent", 8, priority=9))
    world.reconcile()
    assert (sorted(world.evicted), world.node_of("urgent")) == (["asking", "claiming"], "n0")


def test_a_gang_gets_its_claims_and_a_successor_uses_those_that_were_made():
    world = backed(2)
    world.paused = True
    world.add(*gang("g", 2, gpu=8))
    world.paused = False
    while not any(world.devices().values()):
        world.step()
    world.restart()
    assert {world.node_of("g-0"), world.node_of("g-1")} == {"n0", "n1"}
    assert len(world.every("ResourceClaim")) == 2


def test_the_resource_goes_with_its_class():
    world = backed()
    world.change(device_class())
    world.add(pod("p", gpu=1))
    assert f"Insufficient {GPU}" in world.message("p")


CONDITIONS = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}


def attaching():
    world = cluster(1, [device("d") | CONDITIONS])
    world.add(*own("p", 1))
    return world


def report(world, kind):
    claim = world.objects["ResourceClaim", "p"]
    where = {"driver": "gpu.example.com", "pool": "n0", "device": "d"}
    claim["status"]["devices"] = [where | {"conditions": [{"type": kind, "status": "True"}]}]
    world.change(claim)


def stamp(world):
    return world.objects["ResourceClaim", "p"]["status"]["allocation"]["allocationTimestamp"]


def test_a_pod_is_nominated_while_its_device_is_attached_and_then_bound():
    world = attaching()
    world.advance(300)
    assert (world.node_of("p"), world.shown_node("p"), world.condition("p")) == (None, "n0", {})
    world.restart()
    report(world, "Attached")
    assert (world.node_of("p"), stamp(world)) == ("n0", "2030-01-01T00:00:00Z")


def test_a_failure_frees_the_claim_for_another_try():
    world = attaching()
    report(world, "Failed")
    assert "has the condition Failed" in world.message("p")
    world.add(*machine("n1", 1))
    world.delete("n0", "ResourceSlice")
    world.advance(30)
    assert given(world, "p") == ["n1/gpu-0"]


def test_so_do_ten_minutes_without_an_answer_even_across_a_restart():
    world = attaching()
    world.advance(300)
    world.restart()
    world.advance(290)
    assert stamp(world) == "2030-01-01T00:00:00Z"
    world.advance(30)
    assert stamp(world) > "2030-01-01T00:10"


def test_a_device_that_is_ready_goes_first():
    world = cluster(1, [device("remote") | CONDITIONS, device("ready")])
    world.add(*own("p", 1))
    assert given(world, "p") == ["n0/ready"]


def test_a_pod_that_waits_for_its_device_is_sent_back_for_a_preemptor():
    world = attaching()
    world.advance(5)
    world.add(*own("urgent", 1, priority=9))
    assert (given(world, "p"), given(world, "urgent"), world.evicted) == ([], ["n0/d"], [])


def test_a_device_that_has_failed_goes_last():
    world = cluster(1, [device(name) | CONDITIONS for name in "de"])
    world.add(*own("p", 1))
    report(world, "Failed")
    world.advance(30)
    assert given(world, "p") == ["n0/e"]


@pytest.mark.parametrize(("init", "main", "devices"), [(8, 8, 8), (2, 4, 4), (6, 2, 6)])
def test_an_init_container_uses_the_devices_of_the_main_one(init, main, devices):
    world, asking = backed(), pod("p", gpu=main)
    first = pod("", gpu=init)["spec"]["containers"][0] | {"name": "init"}
    asking["spec"]["initContainers"] = [first]
    world.add(asking)
    found = record(world, "p")
    results = world.objects["ResourceClaim", found["resourceClaimName"]]["status"]["allocation"]
    requests = [each["request"] for each in results["devices"]["results"]]
    own_ones = [x["requestName"] for x in found["requestMappings"] if x["containerName"] == "init"]
    assert len(requests) == devices == sum(map(requests.count, own_ones))
