"""Gangs in racks whose members differ, come later, or have volumes and devices."""

import pytest

from tests.builders import (
    HOSTNAME,
    affinity,
    claims,
    container,
    device,
    device_class,
    member,
    mounts,
    node,
    on_nodes,
    resource_claim,
    resource_slice,
    spread,
    taint,
    term,
    volume,
    volume_claim,
    wanted,
)
from tests.engine.claims import ClaimsWorld
from tests.engine.racks import OWN, PREFERRED, REQUIRED, asking, job, placed, rack, racks, spread_of
from tests.world import World


def test_a_replacement_joins_the_others_and_says_so_if_it_cannot(world):
    world.add(*racks(a=2, b=3), *job(2, wish=REQUIRED))
    lost = world.node_of("g-0")
    world.change(node(lost, gpu=8, labels={"rack": "a"}, taints=[taint("broken")]))
    world.delete("g-0")
    world.add(member("g", 2, gpu=8))
    assert "outside its gang's rack, a" in world.message("g-2")
    world.add(rack("a", 3)[2])
    world.advance(10)
    assert world.node_of("g-2") == "a-2"


def test_a_later_member_prefers_the_rack_of_the_others_to_a_tighter_one(world):
    world.add(*racks(a=4, b=1), *job(2, wish=PREFERRED))
    world.add(member("g", 2, gpu=8))
    assert spread_of(world) == {"a": 3}


def test_members_that_terminate_do_not_tie_the_next_ones_to_their_rack(world):
    world.add(*racks(a=2, b=3), *job(2, wish=REQUIRED))
    for name in ("g-0", "g-1"):
        world.terminate(name)
    world.add(member("g", 2, gpu=8), member("g", 3, gpu=8))
    assert spread_of(world) == {"a": 2, "b": 2}


def test_members_beyond_the_minimum_count_for_the_choice_of_rack():
    group, *members = job(4, wish=REQUIRED)
    group["spec"]["minMember"] = 2
    assert placed(*racks(a=2, b=4), group, *members) == {"b": 4}
    assert placed(*racks(a=2, b=1), group, *members) == {"a": 2}
    assert placed(*racks(a=2, b=3), group, *members) == {"b": 3}


@pytest.mark.parametrize("difference", [{"image": "other"}, container(gpu=8, cpu=2)])
def test_a_master_with_the_gpus_of_a_worker_is_counted_and_ranked_with_them(world, difference):
    group, *members = job(5, wish=PREFERRED)
    members[0]["spec"]["containers"][0] |= difference
    world.add(*racks(a=3, b=2, c=1, d=1), group, *members)
    assert [world.node_of(f"g-{n}") for n in range(5)] == ["a-0", "a-1", "a-2", "b-0", "b-1"]


@pytest.mark.parametrize("size", [4, 8])
@pytest.mark.parametrize(
    "apart",
    [
        {"affinity": affinity(far=[term(HOSTNAME, OWN, weight=1)])},
        {"topologySpreadConstraints": [spread(HOSTNAME, OWN, hard=False)]},
    ],
)
def test_members_that_would_rather_not_share_a_node_spread_in_their_rack(world, apart, size):
    world.add(*racks(a=1, b=4), *job(size, wish=REQUIRED, gpu=1, **apart))
    assert len({world.node_of(f"g-{n}") for n in range(size)}) == 4
    emptied = world.node_of("g-3")
    world.delete("g-3")
    world.add(member("g", size, gpu=1, **apart))
    assert world.node_of(f"g-{size}") == emptied


def test_a_gang_without_gpus_keeps_off_gpu_nodes_where_it_can():
    cluster = *racks(a=4), *rack("plain", 3, gpu=None), *rack("vast", 5, gpu=None)
    assert placed(*cluster, *job(4, wish=REQUIRED, gpu=None, cpu=60)) == {"vast": 4}
    assert placed(*cluster[:7], *job(4, wish=REQUIRED, gpu=None, cpu=60)) == {"a": 4}


def test_a_launcher_of_another_shape_needs_room_in_the_rack_too():
    group, *workers = job(2, wish=REQUIRED, cpu=60)
    group["spec"]["minMember"] = 3
    cluster = *racks(a=2, b=2), node("b-cpu", cpu=8, labels={"rack": "b"})
    assert placed(*cluster, group, *workers, member("g", 2, cpu=8)) == {"b": 3}


def test_a_launcher_without_the_annotation_goes_anywhere():
    group, *workers = job(2, cpu=60, annotations=asking(required="rack"))
    group["spec"]["minMember"] = 3
    cluster = *racks(a=2), node("cpu-0", cpu=8)
    assert placed(*cluster, group, *workers, member("g", 2, cpu=8)) == {"a": 2, "cpu": 1}


@pytest.mark.parametrize("number", [0, 1])
def test_the_volume_of_one_member_decides_the_rack(number):
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    disk = volume("disk", nodes=on_nodes(HOSTNAME, "c-2"))
    data = volume_claim("data", volumeName="disk", metadata=bound)
    group, *members = job(2, wish=REQUIRED)
    members[number]["spec"]["volumes"] = mounts("data")
    assert placed(*racks(a=2, b=3, c=4), disk, data, group, *members) == {"c": 2}


def test_it_finds_the_rack_that_has_the_devices():
    world, (group, *members) = ClaimsWorld(), job(2, wish=REQUIRED, gpu=None)
    nodes = [*rack("a", 2, gpu=None), *rack("b", 3, gpu=None)]
    slices = [resource_slice(x, 4, node=x) for x in ("a-0", "b-0", "b-2")]
    for n, each in enumerate(members):
        each["spec"]["resourceClaims"] = claims(f"c{n}")
    own = (resource_claim(f"c{n}", wanted(4)) for n in range(2))
    world.add(*nodes, *slices, device_class(), *own, group, *members)
    world.reconcile()
    assert spread_of(world) == {"b": 2}


def with_claims(nodes, devices, size, *requests):
    """A world with a gang whose members each name a claim."""
    world, (group, *members) = ClaimsWorld(checked=False), job(size, wish=REQUIRED, gpu=None)
    names = [each["metadata"]["name"] for each in nodes]
    for n, each in enumerate(members):
        each["spec"]["resourceClaims"] = claims(f"c{n}")
        world.create(resource_claim(f"c{n}", *requests))
    slices = (resource_slice(name, devices, node=name) for name in names)
    world.add(*nodes, *slices, device_class(), group, *members)
    world.reconcile()
    return world


def test_the_devices_of_claims_that_members_name_are_counted():
    world = with_claims([*rack("a", 2, gpu=None), *rack("b", 3, gpu=None)], 4, 4, wanted(4))
    assert "needs 4 in one rack; the best, b, has room for 3" in world.message("g-0")


def test_a_claim_that_members_share_is_not_counted_for_each():
    world, shared = ClaimsWorld(), resource_claim("all", wanted(4))
    cluster = *rack("a", 1, gpu=None), resource_slice("a-0", 4, node="a-0"), device_class()
    world.add(*cluster, shared, *job(3, wish=REQUIRED, gpu=None, resourceClaims=claims("all")))
    world.reconcile()
    assert spread_of(world) == {"a": 3}


def test_where_the_count_is_too_high_the_roomiest_rack_gets_its_turn():
    small = [x for n in range(20) for x in rack(f"r{n}", 4, gpu=None)]
    devices = [device("new", new=True), device("old", new=False)]
    new = wanted(1, 'device.attributes["gpu.example.com"].new')
    world = with_claims([*small, *rack("large", 8, gpu=None)], devices, 8, new)
    assert spread_of(world) == {"large": 8}


def test_a_gang_of_two_shapes_is_told_that_no_rack_has_room():
    world, (group, *workers) = World(), job(3, wish={"required": "rack"})
    group["spec"]["minMember"] = 4
    world.add(*racks(a=2, b=2), group, *workers, member("g", 3, cpu=1))
    assert "needs 4 in one rack; the best, a, has room for 3" in world.message("g-0")
