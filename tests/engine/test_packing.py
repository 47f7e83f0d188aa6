"""Pods go where they strand the fewest GPUs."""

from random import Random

import pytest

from tests.builders import (
    HOSTNAME,
    PREFERRED,
    claims,
    device_class,
    node,
    on_nodes,
    pod,
    resource_claim,
    resource_slice,
    spread,
    wanted,
)
from tests.engine.claims import ClaimsWorld
from tests.engine.racks import job, on, rack, racks, spread_of
from tests.world import GATED, World, scored, with_args

OFF = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Fragmentation"}]}}}]}


def notebooks(world, count, **fields):
    for n in range(count):
        world.add(pod(f"nb{n}", **{"gpu": 1, "cpu": 4} | fields))
    return {world.node_of(f"nb{n}") for n in range(count)}


@pytest.mark.parametrize("config", [None, {"profiles": [{"schedulerName": "tenure"}]}])
def test_notebooks_fill_four_nodes_of_one_rack(config):
    world = World(config, checked=False)
    world.add(*racks(a=8, b=8, c=8, d=8))
    nodes = notebooks(world, 32)
    assert (len(nodes), len({name[0] for name in nodes})) == (4, 1)


def test_it_can_be_turned_off():
    world = World(OFF, checked=False)
    world.add(*racks(a=8))
    assert len(notebooks(world, 8)) == 8


def test_small_gangs_leave_whole_racks_for_a_large_one(world):
    world.add(*racks(a=8, b=8, c=8, d=8))
    for n in range(4):
        world.add(*job(2, f"small{n}"))
    world.add(*job(8, wish={"required": "rack"}))
    used = {name for n in range(4) for name in spread_of(world, f"small{n}")}
    assert (len(used), spread_of(world).total()) == (1, 8)


def test_racks_are_known_by_the_label_that_a_gang_asks_for(world):
    world.add(*(node(f"{x}{n}", gpu=8, labels={"leaf": x}) for x in "abcd" for n in range(4)))
    world.add(job(2, wish={"required": "leaf"})[0])
    assert len({name[0] for name in notebooks(world, 4, gpu=8)}) == 1


def test_a_whole_rack_is_kept_though_a_used_one_has_more_room(world):
    world.add(*racks(a=1, b=4), *on("b-0"))
    assert notebooks(world, 1).pop()[0] == "b"


def test_of_nodes_that_strand_nothing_the_fullest_is_taken(world):
    world.add(*racks(a=4))
    for n in range(4):
        world.add(*(pod(f"p{n}-{i}", gpu=1, node=f"a-{n}") for i in range(n + 1)))
    assert notebooks(world, 4) == {"a-3"}


def test_the_shapes_of_waiting_pods_count(world):
    world.add(node("a", gpu=4), pod("large", gpu=8))
    assert usage(world) == [("nvidia.com/gpu", 4, 4.0, 1)]


def test_any_extended_resource_is_packed(world):
    world.add(*rack("a", 4, gpu=None, allocatable={"example.com/tpu": 4}))
    assert len(notebooks(world, 4, gpu=None, requests={"example.com/tpu": 1})) == 1


def test_devices_from_claims_are_packed():
    world = ClaimsWorld()
    world.add(*rack("a", 4, gpu=None), device_class())
    world.add(*(resource_slice(f"a-{n}", 4, node=f"a-{n}") for n in range(4)))
    for n in range(8):
        world.add(
            resource_claim(f"c{n}", wanted(1)), pod(f"p{n}", cpu=4, resourceClaims=claims(f"c{n}"))
        )
        world.reconcile()
    assert len({world.node_of(f"p{n}") for n in range(8)}) == 2


def test_a_pod_without_gpus_leaves_the_cpus_beside_free_ones(world):
    world.add(*racks(a=2), node("plain", cpu=8), *on("a-0", cpu=8))
    for name, cpu in (("first", 7), ("second", 50)):
        world.add(pod(name, cpu=cpu))
    assert (world.node_of("first"), world.node_of("second")) == ("plain", "a-0")


@pytest.mark.parametrize("resource", ["cpu", "memory"])
def test_it_does_not_take_what_the_last_gpus_of_a_node_need(world, resource):
    world.add(*(node(x, **{resource: size}, gpu=8) for x, size in (("a", 64), ("b", 96))))
    world.add(*on("a", gpu=4, **{resource: 32}), *on("b", gpu=1, **{resource: 1}))
    world.add(pod("hungry", gpu=1, **{resource: 32}))
    assert world.node_of("hungry") == "b"


def test_a_pod_that_takes_any_model_spares_the_one_that_others_ask_for(world):
    world.add(
        *(node(f"{x}{n}", cpu=64, gpu=8, labels={"model": x}) for x in "ab" for n in range(2))
    )
    for n in range(6):
        world.add(pod(f"picky{n}", gpu=1, nodeSelector={"model": "a"}))
    assert {name[0] for name in notebooks(world, 3)} == {"b"}


def test_a_pods_own_wishes_count_for_more(world):
    world.add(*racks(a=4))
    apart = [spread(HOSTNAME, {"app": "nb"}, hard=False)]
    assert len(notebooks(world, 4, labels={"app": "nb"}, topologySpreadConstraints=apart)) == 4
    world.add(*racks(b=1))
    liked = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["b"]}]}
    wish = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": liked}]}}
    world.add(pod("liking", gpu=1, affinity=wish))
    assert world.node_of("liking") == "b-0"


def test_even_a_slight_preference_counts_for_more(world):
    def liking(name, weight):
        liked = {"matchExpressions": [{"key": "rack", "operator": "In", "values": [name]}]}
        return {"weight": weight, "preference": liked}

    wish = {"nodeAffinity": {PREFERRED: [liking("a", 100), liking("b", 90)]}}
    world.add(*racks(a=1, b=1), *on("b-0", gpu=1))
    assert notebooks(world, 1, affinity=wish) == {"a-0"}
    cluster = *racks(a=1, b=1), *on("b-0", gpu=1), pod("p", gpu=1, affinity=wish, **GATED)
    assert scored("Fragmentation", *cluster) == [0, 0]


def test_a_soft_spread_stays_even_as_the_pods_grow_many(world):
    world.add(*racks(a=4, b=4))
    apart = [spread("rack", {"app": "nb"}, hard=False)]
    assert len(notebooks(world, 20, labels={"app": "nb"}, topologySpreadConstraints=apart)) == 4
    assert sum(world.node_of(f"nb{n}")[0] == "a" for n in range(20)) == 10


def test_a_score_that_only_breaks_ties_counts_as_nothing():
    cluster = *racks(a=2), *on("a-0", gpu=1, cpu=8), pod("p", gpu=1, **GATED)
    assert scored("Fragmentation", *cluster) == [100, 0]
    assert scored("NodeResourcesFit", *cluster) == [0, 0]


def test_a_cluster_without_gpus_is_as_it_was():
    random, found = Random(0), []
    nodes = [
        node(f"n{n}", cpu=random.randint(4, 32), labels={"rack": str(n % 3)}) for n in range(9)
    ]
    pods = [pod(f"p{n}", cpu=random.randint(1, 4), memory="1Gi") for n in range(30)]
    for world in (World(), World(OFF)):
        world.add(*nodes, *pods)
        found.append([world.node_of(f"p{n}") for n in range(30)])
    assert found[0] == found[1]
    assert len(set(found[0])) > 5


def usage(world):
    (plugin,) = world.engine.profiles["tenure"].packers
    return [tuple(each) for each in plugin.usage()]


def test_usage_names_only_what_nodes_offer_and_made_up_resources_crowd_nothing_out(world):
    world.add(*(node(x, cpu=8, gpu=2) for x in "ab"), pod("real", cpu=8, gpu=1))
    world.add(*(pod(f"p{n}", requests={f"x.io/typo{n % 5}": 1}) for n in range(10)))
    assert usage(world) == [("nvidia.com/gpu", 3, 1.0, 1)]


def test_usage_has_idle_devices_of_nodes_but_none_that_all_nodes_reach(world):
    world.add(node("a"), node("b"), device_class(), resource_slice("a", 4, node="a"))
    world.add(resource_slice("everywhere", 3))
    assert usage(world) == [("gpu", 4, 0, 1)]


def test_usage_keeps_to_the_profiles_nodes():
    pool = {"requiredDuringSchedulingIgnoredDuringExecution": on_nodes("rack", "a")}
    world = World(with_args("NodeAffinity", addedAffinity=pool))
    world.add(*racks(a=1, b=2))
    assert usage(world) == [("nvidia.com/gpu", 8, 0, 1)]


def test_the_largest_nodes_are_kept_for_pods_that_fit_no_others(world):
    world.add(*rack("large", 2, cpu=128), *rack("small", 2))
    assert {name[:5] for name in notebooks(world, 16)} == {"small"}
