"""Cards that are partitioned, or whose capacity claims share."""

from itertools import combinations, product
from random import Random

import pytest

from scheduler.plugins.give_way.harm import Conflict
from tests.builders import (
    device,
    node,
    partitioned,
    quarters,
    resource_slice,
    share,
    shared_card,
    wanted,
)
from tests.devices.cluster import cluster, given, machine, own


def results(world, name):
    status = world.objects["ResourceClaim", name].get("status", {})
    return status.get("allocation", {}).get("devices", {}).get("results", [])


def with_cards(*counts):
    world = cluster(0)
    for number, cards in enumerate(counts):
        world.add(node(f"n{number}"), partitioned(f"n{number}", cards, node=f"n{number}"))
    return world


def test_claims_share_a_card_up_to_its_capacity():
    world = cluster(1, [shared_card("card")])
    world.add(*(x for n in range(3) for x in own(f"p{n}", share("30Gi"))))
    first, second = (results(world, name)[0] for name in ("p0", "p1"))
    assert first["consumedCapacity"] == {"memory": "30Gi"}
    assert first["shareID"] != second["shareID"]
    assert world.node_of("p2") is None
    assert not [each for each in world.reports if isinstance(each, Conflict)]
    world.delete("p0")
    world.reconcile()
    assert world.node_of("p2") == "n0"


def test_shares_beyond_the_capacity_are_reported():
    world = cluster(1, [shared_card("card")])
    world.add(*own("p", share("50Gi")))
    _, other = own("other", share("50Gi"))
    world.add(other | {"status": world.objects["ResourceClaim", "p"]["status"]})
    assert [x.harm for x in world.reports if isinstance(x, Conflict)] == ["DeviceAllocatedTwice"]


RANGE = {"default": "8Gi", "validRange": {"min": "2Gi", "max": "20Gi", "step": "3Gi"}}
VALUES = {"default": "8Gi", "validValues": ["8Gi", "16Gi"]}


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        *(({}, None, "80Gi"), ({}, "81Gi", None), (RANGE, None, "8Gi"), (RANGE, "1Gi", "2Gi")),
        *((RANGE, "6Gi", "8Gi"), (RANGE, "21Gi", None), (VALUES, "9Gi", "16Gi")),
        (VALUES, "17Gi", None),
    ],
)
def test_a_request_is_rounded_up_by_the_policy(policy, asked, consumed):
    world = cluster(1, [shared_card("card", **policy)])
    world.add(*own("p", share(asked) if asked else 1))
    found = [each["consumedCapacity"]["memory"] for each in results(world, "p")]
    assert found == [consumed] * bool(consumed)


def test_capacity_selects_among_devices_that_are_not_shared():
    sizes = [device(name, capacity={"memory": name}) for name in ("16Gi", "80Gi")]
    world = cluster(1, [device("none"), *sizes])
    world.add(*own("a", share("20Gi")), *own("b", share("20Gi")))
    assert (given(world, "a"), given(world, "b")) == (["n0/80Gi"], [])
    assert "shareID" not in results(world, "a")[0]


def test_two_requests_share_a_card_unless_they_must_be_distinct():
    cards = [shared_card(name) | {"attributes": {"id": {"string": name}}} for name in "ab"]
    world, distinct = cluster(1, cards), [{"distinctAttribute": "gpu.example.com/id"}]
    world.add(*own("together", share("1Gi"), share("1Gi")))
    world.add(*own("apart", share("1Gi"), share("1Gi"), constraints=distinct))
    assert (given(world, "together"), given(world, "apart")) == (["n0/a"] * 2, ["n0/a", "n0/b"])


def test_a_share_goes_to_the_card_that_is_in_use():
    world = cluster(0)
    for name in ("n0", "n1", "n2"):
        world.add(*machine(name, [shared_card("a"), shared_card("b")]))
    for name, request in (("whole", 1), ("whole-too", 1), ("half", share("40Gi"))):
        world.add(*own(name, request))
    world.delete("whole")
    world.reconcile()
    world.add(*own("quarter", share("20Gi")))
    assert given(world, "quarter") == given(world, "half")


def test_a_partition_blocks_those_that_overlap_it_and_fills_the_card_in_use():
    world = with_cards(2, 2)
    for name, size in (("a", 2), ("b", 4), ("c", 1), ("d", 1), ("e", 4), ("f", 4), ("g", 1)):
        world.add(*own(name, quarters(size)))
    assert len({given(world, name)[0].partition("-")[0] for name in "acd"}) == 1
    assert (bool(world.node_of("f")), world.node_of("g")) == (True, None)


def test_counters_may_be_in_another_slice_and_none_is_used_while_a_slice_is_missing():
    world, pool = cluster(0), {"name": "p", "resourceSliceCount": 3}
    parts = partitioned("parts", 1, node="n", pool=pool)
    sets = parts["spec"].pop("sharedCounters")
    world.add(node("n"), parts, resource_slice("sets", 0, node="n", pool=pool, sharedCounters=sets))
    world.add(*own("a", quarters(4)), *own("b", quarters(1)))
    assert world.node_of("a") is None
    world.add(resource_slice("rest", 0, node="n", pool=pool))
    assert (world.node_of("a"), world.node_of("b")) == ("n", None)


def test_each_device_may_name_its_own_node():
    world = cluster(2, 0)
    given_slice = resource_slice("s", [device("d") | {"nodeName": "n1"}])
    del given_slice["spec"]["allNodes"]
    given_slice["spec"]["perDeviceNodeSelection"] = True
    world.add(given_slice, *own("p", 1))
    assert world.node_of("p") == "n1"


def _quarters_of(name):
    card, size, first = name.rpartition("/")[2].split("-")
    return [(card, each) for each in range(int(first), int(first) + int(size))]


@pytest.mark.parametrize("seed", range(12))
def test_partitions_are_found_whenever_trying_everything_finds_them(seed):
    dice, world = Random(seed), with_cards(3)
    names = [each["name"] for each in world.objects["ResourceSlice", "n0"]["spec"]["devices"]]
    for number in range(14):
        if (living := list(world.every("Pod"))) and dice.random() < 0.4:
            world.delete(dice.choice(living))
            world.reconcile()
        used = [x for each in world.devices().values() for d in each for x in _quarters_of(d)]
        assert len(used) == len(set(used))
        asks = [
            (dice.choice([1, 1, 2, 4]), dice.choice([1, 1, 2])) for _ in range(dice.randint(1, 2))
        ]
        ways = product(*(combinations([x for x in names if f"-{s}-" in x], n) for s, n in asks))
        taken = (
            [*used, *(x for each in way for d in each for x in _quarters_of(d))] for way in ways
        )
        possible = any(len(each) == len(set(each)) for each in taken)
        world.add(*own(f"p{number}", *(quarters(*each) for each in asks)))
        assert bool(world.node_of(f"p{number}")) == possible
        if not possible:
            world.delete(f"p{number}")


def test_the_node_with_the_earlier_alternative_wins():
    world = cluster(0)
    world.add(*machine("best", [device(f"d{n}", model="a") for n in range(8)]))
    world.add(*machine("second", [device(f"d{n}", model="b") for n in range(8)]))
    model = "device.attributes[device.driver].model == '{}'".format
    world.add(*own("there", wanted(1, model("b"))))
    for number in range(6):
        world.add(*own(f"p{number}", [wanted(1, model(x), name=x) for x in "ab"], cpu=8))
    assert {world.node_of(f"p{number}") for number in range(6)} == {"best"}


def test_a_count_beyond_all_reason_concerns_only_its_own_pod():
    world = cluster(2, [shared_card("card")])
    world.add(*own("huge", share("1Gi", 2**62)))
    world.add(*own("p", share("1Gi")))
    assert (world.node_of("huge"), bool(world.node_of("p"))) == (None, True)
