"""Devices are won by preemption, and nominations and holds keep them."""

import pytest

from tests.builders import (
    batch,
    claims,
    device,
    disruption_budget,
    member,
    node,
    partitioned,
    pod,
    pod_group,
    priority_class,
    quarters,
    quota,
    resource_claim,
    resource_slice,
    share,
    shared_card,
    wanted,
)
from tests.devices.cluster import HOUR, cluster, given, machine, own, own_gang

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"
TWO_MODELS = [device("a", model="a"), device("b", model="b")]


def model(name, count=1):
    return wanted(count, f"device.attributes[device.driver].model == '{name}'")


def named(name, *requests, **fields):
    return resource_claim(name, *requests), pod(name, resourceClaims=claims(name), **fields)


@pytest.mark.parametrize("make", [own, named])
def test_a_preemptor_waits_for_the_deallocation_and_takes_no_second_victim(make):
    world = cluster(2, 1)
    world.add(*make("a", wanted()), *make("b", wanted()))
    world.add(*make("urgent", wanted(), priority=9))
    world.advance(200)
    assert (len(world.evicted), world.node_of("urgent"), given(world, "urgent")) == (1, None, [])
    assert "the claim of a pod that has left to be deallocated" in world.message("urgent")
    world.advance(10)
    world.reconcile()
    assert (len(world.evicted), len(given(world, "urgent"))) == (1, 1)
    assert world.node_of("urgent")


def test_a_claim_that_stays_allocated_does_not_keep_others_from_free_devices():
    world = cluster(1, 1)
    world.add(*own("a", 1))
    world.delete("a")
    world.add(*own("b", 1))
    world.advance(400)
    assert "cannot allocate all claims" in world.message("b")
    world.reconcile()
    assert world.node_of("b")


def test_only_the_pod_with_the_right_device_goes():
    world = cluster(1, TWO_MODELS)
    world.add(*own("on-a", model("a")), *own("on-b", model("b"), priority=1), pod("plain"))
    world.add(*own("urgent", model("b"), priority=9))
    world.reconcile()
    assert (world.evicted, given(world, "urgent")) == (["on-b"], ["n0/b"])


@pytest.mark.parametrize(("other", "evicted"), [(0, ["a", "b"]), (99, [])])
def test_a_shared_claim_is_freed_only_with_all_its_pods(other, evicted):
    world, fields = cluster(1, 1), {"resourceClaims": claims("c")}
    world.add(resource_claim("c"), pod("a", **fields), pod("b", priority=other, **fields))
    world.add(*own("urgent", 1, priority=9))
    assert sorted(world.evicted) == evicted


@pytest.mark.parametrize("stays", ["no finalizer", "another consumer"])
def test_nobody_is_evicted_for_a_claim_that_kubernetes_would_not_deallocate(stays):
    world = cluster(1, 1)
    world.add(*named("a"))
    claim = world.objects["ResourceClaim", "a"]
    if stays == "no finalizer":
        claim["metadata"]["finalizers"] = []
    else:
        claim["status"]["reservedFor"].append({"resource": "jobs", "name": "j", "uid": "j"})
    world.change(claim)
    world.add(*own("urgent", 1, priority=9))
    assert world.evicted == []


def test_a_network_device_is_won_on_its_users_node():
    world = cluster(3, 0)
    world.add(resource_slice("net", 1), *own("a", 1), *(pod(f"plain-{n}") for n in range(3)))
    world.add(*own("urgent", 1, priority=9))
    world.reconcile()
    assert (world.evicted, given(world, "urgent")) == (["a"], ["net/gpu-0"])


def test_the_least_work_is_lost_and_budgets_are_kept():
    world = cluster(3, 4)
    world.add(priority_class("any", 0, minimum=5, seconds=1), disruption_budget("b", {"a": "b"}))
    for name, labels in (("old", None), ("young", None), ("budgeted", {"a": "b"})):
        world.add(*own(name, 4, labels=labels))
        world.advance(HOUR)
    world.add(*own("urgent", 4, priority=9))
    assert world.evicted == ["young"]


def test_shares_and_partitions_are_won_by_as_few_victims_as_it_takes():
    world = cluster(1, [shared_card("card")])
    world.add(*(x for n in range(4) for x in own(f"s{n}", share("20Gi"))))
    world.add(*own("urgent", share("30Gi"), priority=9))
    world.reconcile()
    assert (len(world.evicted), world.node_of("urgent")) == (2, "n0")

    world = cluster(0)
    world.add(node("n"), partitioned("n", 1, node="n"))
    world.add(*(x for n in range(4) for x in own(f"q{n}", quarters(1), priority=n)))
    world.add(*own("urgent", quarters(2), priority=9))
    world.reconcile()
    assert (sorted(world.evicted), given(world, "urgent")) == (["q0", "q1"], ["n/c0-2-2"])


def test_a_gang_preempts_for_all_its_devices_or_for_none():
    world = cluster(2)
    world.add(*own("low", 8), *own("high", 8, priority=99))
    world.add(*own_gang("large", 2, 8, priority=9))
    assert world.evicted == []
    world.add(*own_gang("g", 2, 4, priority=10))
    world.reconcile()
    assert (world.evicted, len({*given(world, "g-0"), *given(world, "g-1")})) == (["low"], 8)


def test_a_team_gets_its_devices_back():
    world = cluster(1)
    world.add(quota("a", {DEVICES: "8"}), quota("b", {DEVICES: "0"}))
    world.add(*own("borrower", 8, namespace="b", priority=9))
    world.add(*own("owner", 8, namespace="a"))
    world.reconcile()
    assert (world.evicted, world.node_of("owner")) == (["borrower"], "n0")


@pytest.mark.parametrize("make", [own, named])
def test_a_nomination_keeps_devices(make):
    world = cluster(1, 2)
    world.victims_linger = True
    world.add(*make("low", wanted()))
    world.add(*make("urgent", wanted(2), priority=9))
    world.add(*make("small", wanted(), priority=1))
    assert (world.evicted, world.node_of("small")) == (["low"], None)


def test_a_nominee_keeps_nobody_from_devices_that_it_cannot_use():
    world = cluster(1, TWO_MODELS)
    world.victims_linger = True
    world.add(*own("low", model("a")))
    world.add(*own("urgent", model("a"), priority=9), *own("other", model("b")))
    assert (world.nominated("urgent"), world.node_of("other")) == ("n0", "n0")


@pytest.mark.parametrize("make", [own, named])
def test_a_promised_start_holds_and_short_jobs_are_backfilled(make):
    world = cluster(1)
    world.add(*make("running", wanted(4), **batch(HOUR)))
    world.add(*make("large", wanted(8), **batch(HOUR)))
    assert world.hold("large")["startsBy"] == "2030-01-01T01:00:10Z"
    world.advance(1)
    world.add(*make("long", wanted(), **batch(2 * HOUR)), *make("short", wanted(), **batch(60)))
    assert (world.node_of("long"), world.node_of("short")) == (None, "n0")
    world.delete("short")
    world.delete("running")
    world.reconcile()
    assert (world.node_of("large"), world.node_of("long")) == ("n0", None)


def test_a_toleration_is_waited_for():
    world = cluster(1)
    world.add(priority_class("safe", 0, minimum=100, seconds=HOUR))
    world.add(*own("low", 8, priority_class="safe"))
    world.add(*own("urgent", 8, priority=9))
    assert (world.evicted, world.hold("urgent")["startsBy"]) == ([], "2030-01-01T01:00:00Z")
    world.advance(HOUR)
    world.reconcile()
    assert (world.evicted, world.node_of("urgent")) == (["low"], "n0")


def test_a_hold_keeps_the_very_devices_that_its_pod_needs():
    world = cluster(1, [device("a0", model="a"), device("a1", model="a"), device("b", model="b")])
    world.add(*own("running", model("a"), **batch(HOUR)))
    world.add(*own("large", model("a", 2), **batch(HOUR)))
    world.advance(1)
    world.add(*own("picky", model("a")))
    world.add(*own("any", 1))
    assert (given(world, "picky"), given(world, "any")) == ([], ["n0/b"])


def test_a_hold_keeps_a_whole_card_from_shares():
    world = cluster(1, [shared_card("c0"), shared_card("c1")])
    world.add(*own("stays", share("60Gi")), *own("ends", share("40Gi"), **batch(HOUR)))
    world.add(*own("whole", 1, **batch(HOUR)))
    assert world.hold("whole")["startsBy"] == "2030-01-01T01:00:10Z"
    world.advance(1)
    world.add(*own("thirty", share("30Gi")), *own("twenty", share("20Gi")))
    assert (given(world, "thirty"), given(world, "twenty")) == ([], ["n0/c0"])


def test_a_device_that_is_withdrawn_under_its_pod_hides_no_other():
    world = cluster(1, 3)
    world.add(*own("on-0", 1), *own("on-1", 1))
    world.change(resource_slice("n0", [device("gpu-1"), device("gpu-2")], node="n0"))
    world.add(*own_gang("g", 2, 1))
    world.delete("on-1")
    world.reconcile()
    assert world.node_of("g-1") == "n0"


def test_members_that_share_a_claim_go_where_all_fit():
    world = cluster(0)
    world.add(node("empty", cpu=3), node("busy", cpu=16), pod("there", cpu=11, node="busy"))
    world.add(*(resource_slice(name, 1, node=name) for name in ("empty", "busy")))
    members = (member("g", n, cpu=2, resourceClaims=claims("c")) for n in range(2))
    world.add(resource_claim("c"), pod_group("g", 2), *members)
    assert (world.node_of("g-0"), world.node_of("g-1")) == ("busy", "busy")


def test_a_claim_that_comes_after_its_running_pod_is_counted():
    world = cluster(0)
    world.add(*machine("n0"), *own("running", 4, **batch(HOUR)))
    world.objects["ResourceClaim", "running"] = world.objects.pop(("ResourceClaim", "running"))
    world.restart()
    assert world.cluster.loads.get("n0").requested[DEVICES] == 4


def test_a_victims_replacement_does_not_take_its_claim_back():
    world, fields = cluster(1, 1), {"resourceClaims": claims("c")}
    world.victims_linger = True
    world.add(resource_claim("c"), pod("victim", **fields))
    world.add(*own("urgent", 1, priority=9))
    world.add(pod("replacement", **fields))
    assert "is being freed for another pod" in world.message("replacement")
    world.delete("victim")
    world.add(pod("another", **fields))
    world.reconcile()
    assert (world.evicted, world.node_of("urgent")) == (["victim"], "n0")


def test_a_claim_that_the_preemptor_needs_itself_frees_nothing():
    world = cluster(1, 1)
    world.add(resource_claim("c"), pod("victim", resourceClaims=claims("c")))
    world.add(resource_claim("d"), pod("urgent", priority=9, resourceClaims=claims("c", "d")))
    assert world.evicted == []


def test_a_successor_takes_no_second_victim_before_the_deallocation():
    world = cluster(2, 1)
    world.add(*own("a", 1), *own("b", 1))
    world.add(*own("urgent", 1, priority=9))
    world.restart()
    world.reconcile()
    assert (len(world.evicted), bool(world.node_of("urgent"))) == (1, True)


def test_a_slow_deallocation_is_not_waited_for_twice_while_another_node_is_free():
    world = cluster(1, 1)
    world.add(*own("a", 1))
    world.delete("a")
    world.add(*own("b", 1))
    world.add(*machine("n1", 1))
    world.advance(70)
    assert world.node_of("b") == "n1"


def test_a_hold_keeps_network_devices_from_pods_on_other_nodes():
    world = cluster(2, 0)
    world.add(resource_slice("net", 2), *own("a", 1, **batch(HOUR)))
    world.add(*own("large", 2, **batch(HOUR)))
    world.advance(1)
    world.add(*own("later", 1))
    world.advance(HOUR - 60)
    assert world.hold("large")["startsBy"] == "2030-01-01T01:00:10Z"
    assert world.node_of("later") is None
    world.delete("large")
    assert world.node_of("later")


def test_so_does_a_nomination():
    world = cluster(2, 0)
    world.victims_linger = True
    world.add(resource_slice("net", 2), *own("a", 1))
    world.add(*own("urgent", 2, priority=9))
    world.add(*own("low", 1))
    assert (world.evicted, world.node_of("low")) == (["a"], None)
