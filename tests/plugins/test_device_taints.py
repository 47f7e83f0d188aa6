"""Taints on devices. tests/parity compares more of them with the real kube-scheduler."""

import pytest

from scheduler import Simulation
from tests.builders import (
    claims,
    device,
    device_class,
    node,
    pod,
    resource_slice,
    taint_rule,
    wanted,
)
from tests.plugins.test_devices import DRIVER, MODEL, allocation_of, asking, holding
from tests.simulation.commands import explain

NO_DEVICE = "0/1 nodes are available: 1 cannot allocate all claims."


def machine(*taints):
    """The taints are those of its first device."""
    devices = [device("d0", model="a") | {"taints": list(taints)}, device("d1", model="b")]
    return node("n1"), device_class(), resource_slice("s", devices, node="n1")


def given(objects, *requests):
    simulation = Simulation(objects)
    simulation.schedule(*asking("p", *requests))
    allocation = allocation_of(simulation, "p")
    return [each.device for each in allocation.devices.results] if allocation else []


def devices_of(world, name):
    allocation = world.objects["ResourceClaim", name].get("status", {}).get("allocation")
    return [each["device"] for each in allocation["devices"]["results"]] if allocation else []


def cel(expression):
    return [{"cel": {"expression": expression}}]


@pytest.mark.parametrize(
    ("effect", "toleration", "chosen"),
    [
        ("NoSchedule", {"key": "other", "operator": "Exists"}, "d1"),
        ("NoExecute", {"key": "hot", "value": "a-bit"}, "d1"),
        ("NoExecute", {"operator": "Exists", "effect": "NoSchedule"}, "d1"),
        ("NoExecute", {"key": "hot", "value": "very", "tolerationSeconds": 5}, "d0"),
        ("NoSchedule", {"operator": "Exists"}, "d0"),
        ("None", {"key": "other"}, "d0"),
    ],
)
def test_a_request_must_tolerate_the_taints_of_slices_and_of_rules(effect, toleration, chosen):
    taint, request = (
        {"key": "hot", "value": "very", "effect": effect},
        wanted(tolerations=[toleration]),
    )
    assert given(machine(taint), request) == [chosen]
    assert given([*machine(), taint_rule("r", **taint, device="d0")], request) == [chosen]


def test_an_effect_of_a_later_version_only_informs(world):
    world.add(*machine({"key": "k", "effect": "Later"}), taint_rule("r", "Later"), *asking("p"))
    assert devices_of(world, "p") == ["d0"]


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ({}, []),
        ({"driver": DRIVER, "pool": "s"}, []),
        ({"driver": "other.example.com", "pool": "s"}, ["d0"]),
        ({"pool": "other", "device": "d0"}, ["d0"]),
        ({"deviceClassName": "of-a"}, ["d1"]),
        ({"deviceClassName": "of-a", "device": "d1"}, ["d0"]),
        ({"deviceClassName": "absent"}, ["d0"]),
        ({"selectors": cel(f"{MODEL} == 'a'")}, ["d1"]),
        ({"selectors": cel("device.attributes[device.driver].absent")}, ["d0"]),
    ],
)
def test_a_rule_taints_the_devices_that_meet_all_of_its_selector(selector, chosen):
    of_a = device_class("of-a", f"{MODEL} == 'a'")
    assert given([*machine(), of_a, taint_rule("r", **selector)]) == chosen


@pytest.mark.parametrize(
    ("version", "chosen"), [("v1alpha3", []), ("v1beta2", ["d0"]), ("v1", ["d0"])]
)
def test_a_rule_without_a_selector_taints_all_devices_only_in_the_alpha_version(version, chosen):
    rule = taint_rule("r", version=version)
    assert given([*machine(), rule]) == []
    del rule["spec"]["deviceSelector"]
    assert given([*machine(), rule]) == chosen


def test_a_rule_whose_selector_cannot_be_compiled_taints_the_rest_that_it_names(world):
    odd = cel("format.dns1123Label().validate(device.driver).hasValue()")
    world.add(*machine(), taint_rule("r", device="d0", selectors=odd), *asking("a"), *asking("b"))
    assert devices_of(world, "a") == ["d1"]
    assert "DeviceTaintRule r (whose selector is taken to match: tenure does" in world.message("b")


def test_neither_all_nor_admin_access_gets_a_tainted_device():
    objects = machine({"key": "hot", "effect": "NoSchedule"})
    assert given(objects, wanted("All")) == []
    assert given(objects, wanted("All", tolerations=[{"key": "hot"}])) == ["d0", "d1"]
    assert given(objects, wanted(adminAccess=True)) == ["d1"]


def test_each_alternative_has_its_own_tolerations_and_they_are_copied(world):
    tolerations = [{"key": "broken", "effect": "NoExecute", "tolerationSeconds": 0}]
    options = [wanted(name="sound"), wanted(name="any", tolerations=tolerations)]
    world.add(*machine(), taint_rule("r", "NoExecute"), *asking("p", options))
    (result,) = world.objects["ResourceClaim", "p"]["status"]["allocation"]["devices"]["results"]
    assert (result["request"], list(result["tolerations"])) == ("r0/any", tolerations)


@pytest.mark.parametrize(
    ("objects", "lift"),
    [
        ([*machine(), taint_rule("r")], lambda world: world.delete("r", "DeviceTaintRule")),
        ([*machine(), taint_rule("r")], lambda world: world.change(taint_rule("r", "None"))),
        (machine({"key": "k", "effect": "NoSchedule"}), lambda world: world.change(machine()[2])),
    ],
)
def test_a_pod_wakes_when_the_taint_goes(world, objects, lift):
    world.add(*objects, *asking("p", wanted(2)))
    assert world.node_of("p") is None
    lift(world)
    assert world.node_of("p") == "n1"


def test_the_message_and_the_explanation_name_the_taint():
    objects = [*machine(), taint_rule("r", value="fan"), *asking("p")]
    taint = "broken=fan:NoSchedule of DeviceTaintRule r"
    message = Simulation(objects).schedule().pending["default/p"]
    assert message == f"{NO_DEVICE} A free device has the untolerated taint {taint}."
    (cause,) = explain(objects)["causes"]
    assert cause["detail"].endswith(f"for request r0; a free device has the taint {taint}")


def test_a_taint_on_a_device_that_would_not_do_is_not_blamed(world):
    world.add(*machine(), taint_rule("r"), *asking("p", wanted(1, f"{MODEL} == 'c'")))
    assert world.message("p") == NO_DEVICE


def test_a_taint_that_comes_before_the_write_has_the_pod_take_another_device(world):
    world.paused = True
    world.add(*machine(), *asking("p"))
    world.add(taint_rule("r", device="d0"))
    world.paused = False
    world.run()
    world.advance(5)
    assert (world.node_of("p"), devices_of(world, "p")) == ("n1", ["d1"])


def test_a_taint_that_would_evict_is_heeded_until_the_binding(world):
    def taint_at_the_allocation(command):
        if getattr(command, "subresource", "") == "status":
            world.upsert(taint_rule("r", "NoExecute", device="d0"))

    world.interfere = taint_at_the_allocation
    world.add(*machine(), *asking("p"))
    world.advance(5)
    assert (world.node_of("p"), devices_of(world, "p")) == ("n1", ["d1"])


@pytest.mark.parametrize(("effect", "chosen"), [("NoSchedule", "d0"), ("NoExecute", "d1")])
def test_an_unused_claim_is_allocated_anew_if_its_device_would_evict(world, effect, chosen):
    world.add(*machine({"key": "k", "effect": effect}), holding("c", [("s", "d0")]))
    world.add(pod("p", resourceClaims=claims("c")))
    assert (world.node_of("p"), devices_of(world, "c")) == ("n1", [chosen])


def test_a_pod_does_not_join_those_that_a_taint_is_evicting(world):
    world.add(*machine(), *asking("p"))
    world.add(taint_rule("r", "NoExecute", device="d0"), pod("late", resourceClaims=claims("p")))
    assert devices_of(world, "p") == ["d0"]
    assert world.message("late") == (
        f"0/1 nodes are available: ResourceClaim default/p: device {DRIVER}/s/d0 has the "
        "untolerated taint broken:NoExecute of DeviceTaintRule r."
    )
