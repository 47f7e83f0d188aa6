"""Claims at the largest that an API server takes. These tests count work, and time nothing."""

import pytest

from scheduler.cluster import columns
from scheduler.plugins.dynamic_resources import allocator, verdicts
from scheduler.plugins.dynamic_resources.cel.selector import Selector
from tests.builders import (
    ZONE,
    claims,
    device,
    device_class,
    node,
    on_nodes,
    pod,
    resource_claim,
    resource_slice,
    taint_rule,
    wanted,
)
from tests.plugins.test_devices import DRIVER, MODEL, asking, cluster_of

ALTERNATIVES = [wanted(name=f"s{each}") for each in range(8)]


@pytest.fixture
def calls(monkeypatch):
    """Gives a list that grows by the arguments of each call of a function."""

    def count(owner, name):
        made, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: made.append(args) or real(*args))
        return made

    return count


def with_claims(count, *requests):
    names = [f"c{each}" for each in range(count)]
    made = [resource_claim(name, *requests) for name in names]
    return *made, pod("p", resourceClaims=claims(*names))


def selecting(first, count):
    """Requests with so many different selectors, which every device meets."""
    numbers = range(first, first + count)
    return [wanted(1, *(f"{x} >= 0" for x in numbers[at : at + 32])) for at in range(0, count, 32)]


def network(slices):
    def devices(pool):
        return [device(f"d{each}", model="a", serial=f"{pool}-{each}") for each in range(128)]

    return node("n1"), *(resource_slice(f"s{each}", devices(each)) for each in range(slices))


@pytest.mark.parametrize(
    ("objects", "excess"),
    [
        (with_claims(257), "256 claims"),
        (with_claims(2, *[ALTERNATIVES] * 17), "256 device requests and alternatives"),
        (with_claims(1, *selecting(0, 257)), "256 different selectors"),
        (with_claims(33, *selecting(0, 32)), "1024 selectors and constraints"),
    ],
)
def test_a_pod_that_asks_too_much_is_told_so(objects, excess):
    message = cluster_of().schedule(*objects).pending["default/p"]
    assert message.endswith(f"tenure does not support more than {excess} in a pod.")


@pytest.mark.parametrize("objects", [with_claims(256), with_claims(1, *[ALTERNATIVES] * 32)])
def test_a_pod_at_the_limits_is_placed(objects):
    simulation = cluster_of(resource_slice("a", 128), resource_slice("b", 128))
    assert list(simulation.schedule(*objects).placed) == ["default/p"]


def test_a_pod_with_many_claims_sleeps_while_other_claims_change(world):
    world.add(node("n1"), device_class(), resource_slice("s", 2), *with_claims(9))
    world.add(*asking("other"))
    assert (world.node_of("other"), world.rejections("p")) == ("n1", 1)


def test_many_selectors_are_judged_over_many_attempts(world, calls):
    looks = calls(Selector, "relevant")
    world.add(device_class(), *network(4), *asking("p", *selecting(0, 256)))
    assert len(looks) < 256 * 512 / 2
    world.advance(5)
    assert world.node_of("p") == "n1"


def test_long_selectors_are_compiled_over_many_attempts(world, calls):
    compiled = calls(verdicts, "compiled")
    long = [f"device.driver != '{each}{'x' * 10_000}'" for each in range(32)]
    world.add(device_class(), *network(1), *asking("p", wanted(1, *long)))
    assert len(compiled) == 2


def test_a_selector_is_evaluated_once_for_devices_that_differ_in_other_attributes(world, calls):
    evaluated = calls(Selector, "matches")
    world.add(device_class(), *network(1), *asking("p", wanted(1, f"{MODEL} == 'a'")))
    assert len(evaluated) == 1


def test_claims_do_not_push_out_the_verdicts_of_classes_and_rules(world, calls):
    compiled, rule = calls(verdicts, "compiled"), [{"cel": {"expression": "false"}}]
    world.add(node("n1"), device_class("gpu", "true"), taint_rule("r", selectors=rule))
    world.add(device_class("bare"), resource_slice("s", 64), *asking("first"))
    for each in range(3):
        requests = [x | {"deviceClassName": "bare"} for x in selecting(200 * each, 200)]
        world.add(*asking(f"p{each}", *requests))
    world.add(resource_slice("more", 1), *asking("last"))
    assert world.node_of("last") == "n1"
    assert sorted(x for (x,) in compiled if x in ("true", "false")) == ["false", "true"]


def test_all_constraints_together_cost_one_look_at_each_device(world, calls):
    looks = calls(allocator, "_attributes_hash")
    constraints = [{"matchAttribute": f"{DRIVER}/a{each}"} for each in range(32)]
    world.add(device_class(), *network(1), *asking("p", constraints=constraints))
    assert len(looks) == 128


def test_the_selector_of_a_slice_is_matched_again_only_when_labels_change(world, calls):
    matched = calls(columns, "matching_any")
    far = resource_slice("far", 1, nodeSelector=on_nodes(ZONE, "b"))
    world.add(node("n1"), device_class(), far, *asking("p"))
    world.change(node("n1", cpu=3))
    world.add(resource_slice("empty", 0, node="n1"))
    assert (world.rejections("p") > 1, len(matched)) == (True, 1)
    world.change(node("n1", labels={ZONE: "b"}))
    assert world.node_of("p") == "n1"


def test_more_rules_with_selectors_than_a_pod_may_have_are_all_judged(world):
    rules = [
        taint_rule(f"r{x}", selectors=[{"cel": {"expression": f"{x} < 0"}}]) for x in range(520)
    ]
    for rule in rules:
        world.create(rule)
    world.add(node("n1"), device_class(), resource_slice("s", 1), *asking("p"))
    world.advance(3)
    assert world.node_of("p") == "n1"
