"""Finding devices, on a simulation. tests/parity holds it to the real kube-scheduler."""

import math
from itertools import combinations, product
from random import Random

import numpy as np
import pytest

from scheduler import Simulation
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.plugins.dynamic_resources.devices import Devices
from scheduler.plugins.dynamic_resources.verdicts import Budget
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

DRIVER = "gpu.example.com"
MODEL = "device.attributes[device.driver].model"
ZONES = {"n0": "a", "n1": "a", "n2": "b", "n3": "b"}


def cluster_of(*objects):
    nodes = [node(name, labels={ZONE: zone}) for name, zone in ZONES.items()]
    return Simulation([*nodes, device_class(), *objects])


def asking(name, *requests, **fields):
    return resource_claim(name, *requests, **fields), pod(name, resourceClaims=claims(name))


def holding(name, devices):
    results = [{"request": "r0", "driver": DRIVER, "pool": a, "device": b} for a, b in devices]
    return resource_claim(name, status={"allocation": {"devices": {"results": results}}})


def allocation_of(simulation, name):
    return simulation._world.cluster.objects(RESOURCE_CLAIMS)[f"default/{name}"].allocation


def test_a_node_that_has_gone_does_not_answer_for_others_with_the_same_devices():
    simulation = Simulation([pod("left", node="gone"), device_class()])
    simulation.add(node("n0"), *(resource_slice(each, 1, node=each) for each in ("gone", "n0")))
    assert simulation.schedule(*asking("p")).placed == {"default/p": "n0"}


@pytest.mark.parametrize("counts", [(2, 3), (3, 2)])
def test_a_pool_is_incomplete_if_any_of_its_slices_says_so(counts):
    pools = [{"name": "pool", "resourceSliceCount": each} for each in counts]
    slices = [resource_slice(f"s{i}", [device(f"d{i}")], pool=x) for i, x in enumerate(pools)]
    assert cluster_of(*slices).schedule(*asking("p", wanted("All"))).placed == {}


def test_versions_match_only_if_they_are_spelt_alike():
    spellings = ["1.0.0+a", "1.0.0", "1.0.0+b", "1.0.0"]
    devices = [device(f"d{i}", firmware={"version": each}) for i, each in enumerate(spellings)]
    simulation = cluster_of(resource_slice("s", devices))
    tie = {"matchAttribute": f"{DRIVER}/firmware"}
    simulation.schedule(*asking("p", wanted(2), constraints=[tie]))
    assert [each.device for each in allocation_of(simulation, "p").devices.results] == ["d1", "d3"]


def test_the_search_says_when_it_has_reached_its_bound():
    devices = [device(f"d{each}", serial=each, model="a") for each in range(30)]
    # Thirty sorts of device, and a last request that none of them meets.
    apart = [{"matchAttribute": f"{DRIVER}/serial", "requests": ["r1"]}]
    outcome = cluster_of(resource_slice("s", devices, node="n0")).schedule(
        *asking("hard", wanted(12), wanted(2), constraints=apart), *asking("easy")
    )
    assert outcome.placed == {"default/easy": "n0"}
    assert outcome.pending["default/hard"].startswith(
        "0/4 nodes are available: 1 timed out trying to allocate devices, 3 cannot allocate all"
    )


def test_a_selector_that_fails_is_the_error_of_its_own_pod_alone():
    outcome = cluster_of(resource_slice("s", 2, node="n0")).schedule(
        *asking("broken", wanted(1, f"{MODEL} == 'a'")), *asking("sound")
    )
    assert outcome.placed == {"default/sound": "n0"}
    message = outcome.pending["default/broken"]
    assert "claim default/broken: selector #0: CEL runtime error: " in message
    assert "model" in message


def test_a_selector_may_fail_on_a_device_that_is_not_needed():
    simulation = cluster_of(resource_slice("s", [device("d0"), device("d1", model="a")], node="n0"))
    outcome = simulation.schedule(*asking("p", wanted(1, f"{MODEL} == 'a'")))
    assert outcome.placed == {"default/p": "n0"}


@pytest.mark.parametrize(
    ("field", "request_"),
    [
        ("requests[].tolerations beyond 16", wanted(tolerations=[{"key": "k"}] * 17)),
        ("requests[].derivedAttributes", wanted(derivedAttributes=[{"name": "a"}])),
    ],
)
def test_a_later_field_of_a_claim_keeps_its_pod_pending(field, request_):
    outcome = cluster_of(resource_slice("s", 1)).schedule(*asking("p", request_))
    assert f"does not support {field} in ResourceClaim default/p" in outcome.pending["default/p"]


def test_a_device_with_a_later_field_is_not_given_out():
    field = {"nodeAllocatableResourceMappings": {"cpu": {}}}
    given = resource_slice("s", [device("d") | field], node="n0")
    message = cluster_of(given).schedule(*asking("p")).pending["default/p"]
    assert "ResourceMappings, which tenure does not support" in message


def random_slice(dice, name, **fields):
    """And the nodes that reach it."""
    devices = [
        device(f"d{each}", model=dice.choice("aab"), **dice.choice([{}, {"numa": 0}, {"numa": 1}]))
        for each in dice.sample(range(6), dice.randint(0, 3))
    ]
    place = dice.choice([*ZONES, *ZONES, "a", "b", ""])
    where = {"node": place} if place in ZONES else {"nodeSelector": on_nodes(ZONE, place)}
    reach = [name for name, zone in ZONES.items() if place in (name, zone, "")]
    return resource_slice(name, devices, **(where if place else {}), **fields), reach


def solutions(requests, matched, devices, taken):
    """Every way to meet the requests: for each, the name of its option and the devices."""

    def ways(number, options):
        for place, (amount, model, admin) in enumerate(options):
            name = f"r{number}/s{place}" if len(options) > 1 else f"r{number}"
            fit = sorted(x for x in devices if model in ("", devices[x]["model"]["string"]))
            for chosen in combinations(fit, max(1, len(fit)) if amount == "All" else amount):
                if admin or taken.isdisjoint(chosen):
                    yield name, chosen

    for way in product(*(ways(*each) for each in enumerate(requests))):
        every = [each for _, chosen in way for each in chosen]
        tied = {devices[x].get("numa", {}).get("int") for i in matched for x in way[i][1]}
        if len(set(every)) == len(every) and len(tied) < 2 and None not in tied:
            yield {(name, each) for name, chosen in way for each in chosen}


def spelt(options):
    def one(amount, model, **fields):
        return wanted(amount, *[f"{MODEL} == '{model}'"] * bool(model), **fields)

    if len(options) == 1:
        return one(*options[0][:2], adminAccess=options[0][2])
    return [one(*each[:2], name=f"s{place}") for place, each in enumerate(options)]


@pytest.mark.parametrize("seed", range(8))
def test_the_search_agrees_with_trying_everything(seed):
    dice = Random(seed)
    slices = [random_slice(dice, f"s{each}") for each in range(7)]
    near = {
        name: {
            (given["metadata"]["name"], each["name"]): each["attributes"]
            for given, reach in slices
            if name in reach
            for each in given["spec"]["devices"]
        }
        for name in ZONES
    }
    simulation = cluster_of(*(given for given, _ in slices))
    for _ in range(25):
        taken = {x for devices in near.values() for x in devices if dice.random() < 0.1}
        requests = [
            [
                (dice.choice([1, 1, 2, "All"]), dice.choice(["", "", "a", "b"]), admin)
                for _ in range(1 if admin else dice.randint(1, 2))
            ]
            for admin in dice.choices([False, True], [5, 1], k=dice.randint(1, 3))
        ]
        matched = [number for number in range(len(requests)) if dice.random() < 0.3]
        tie = {"matchAttribute": f"{DRIVER}/numa", "requests": [f"r{each}" for each in matched]}
        right = {name: list(solutions(requests, matched, near[name], taken)) for name in ZONES}
        simulation.fork()
        simulation.add(holding("other", sorted(taken)))
        simulation.add(*asking("p", *map(spelt, requests), constraints=[tie] * bool(matched)))
        assert {x.node: x.fits for x in simulation.check_all("p")} == {
            name: bool(ways) for name, ways in right.items()
        }
        if placed := simulation.schedule().placed:
            results = allocation_of(simulation, "p").devices.results
            assert {(x.request, (x.pool, x.device)) for x in results} in right[placed["default/p"]]
        simulation.revert()


def contents(devices, cluster):
    inventory, budget = devices.inventory, Budget(math.inf)
    now = devices.refreshed().usage.now
    every = inventory.devices.all().occupied()
    verdicts = devices.verdicts.get(f"{MODEL} == 'a'", budget).by_row(every, budget)
    barred = devices.taints.barred((), budget)
    for row in np.flatnonzero(every):
        assert barred[row] == bool(devices.taints.untolerated(inventory.devices[row].id, ()))
    free = inventory.per_node(np.flatnonzero(every & ~now.taken))
    return dict(now.holders), {
        name: (
            [(inventory.devices[x], now.taken[x], verdicts[x]) for x in inventory.near(row)],
            free[row],
            inventory.unsettled()[row],
        )
        for name in cluster.node_names()
        for row in [cluster.nodes.row(name)]
    }


@pytest.mark.parametrize("seed", range(8))
def test_the_inventory_is_as_if_built_from_scratch(seed):
    dice, simulation, depth = Random(seed), cluster_of(), 0
    cluster = simulation._world.cluster
    handle = simulation._world.engine.observers.get(Devices).handle
    kept = Devices(handle)
    for _ in range(120):
        name, pool, roll = dice.choice("abcde"), dice.choice("xyz"), dice.random()
        if roll < 0.1:
            simulation.fork()
            depth += 1
        elif roll < 0.2 and depth:
            dice.choice([simulation.revert, simulation.revert, simulation.commit])()
            depth -= 1
        elif roll < 0.25 and cluster.node_count > 1:
            simulation.remove_node(dice.choice(list(cluster.node_names())))
        elif roll < 0.4:
            simulation.add(node(dice.choice(list(ZONES)), labels={ZONE: dice.choice("ab")}))
        elif roll < 0.6:
            simulation.add(holding(name, [(pool, f"d{x}") for x in dice.sample(range(6), 2)]))
        elif roll < 0.7:
            criteria = {
                "driver": DRIVER,
                "pool": pool,
                "device": f"d{dice.randrange(6)}",
                "deviceClassName": dice.choice(["gpu", "absent"]),
                "selectors": [{"cel": {"expression": "device.attributes[device.driver].numa > 0"}}],
            }
            simulation.add(taint_rule(pool, **dict(dice.sample(list(criteria.items()), 2))))
        elif roll < 0.75:
            simulation.add(device_class("gpu", f"{MODEL} == '{dice.choice('ab')}'"))
        else:
            counts = {"generation": dice.randint(1, 2), "resourceSliceCount": dice.randint(1, 2)}
            simulation.add(random_slice(dice, name, pool={"name": pool, **counts})[0])
        if dice.random() < 0.5:
            assert contents(kept, cluster) == contents(Devices(handle), cluster)


def test_thousands_of_equal_devices_do_not_exhaust_the_search():
    simulation = cluster_of(*(resource_slice(f"s{each}", 128) for each in range(24)))
    assert simulation.schedule(*asking("p", wanted(32))).pending == {}
    assert simulation.schedule(*asking("all", wanted("All", adminAccess=True))).placed == {}


def test_gpus_are_paired_with_the_nics_that_are_left():
    roots = [device(f"d{each}", **{"example.com/root": each}) for each in range(8)]
    simulation = cluster_of(
        device_class("gpu", f"device.driver == '{DRIVER}'"),
        device_class("nic", f"device.driver != '{DRIVER}'"),
        resource_slice("gpus", roots, node="n0"),
        resource_slice("nics", roots[3:], node="n0", driver="nic.example.com"),
    )
    requests = [wanted()] * 5 + [wanted(class_name="nic")] * 5
    pairs = [
        {"matchAttribute": "example.com/root", "requests": [f"r{each}", f"r{each + 5}"]}
        for each in range(5)
    ]
    assert simulation.schedule(*asking("p", *requests, constraints=pairs)).pending == {}
    results = allocation_of(simulation, "p").devices.results
    assert [each.device for each in results] == ["d3", "d4", "d5", "d6", "d7"] * 2


def test_more_requests_than_devices_need_no_search():
    devices = [device(f"d{each}", serial=each) for each in range(12)]
    own = [{"matchAttribute": f"{DRIVER}/serial", "requests": ["r12"]}]
    simulation = cluster_of(resource_slice("s", devices))
    outcome = simulation.schedule(*asking("p", *[wanted()] * 13, constraints=own))
    assert outcome.pending["default/p"] == "0/4 nodes are available: 4 cannot allocate all claims."
