"""Beside another scheduler, whose part the tests play by hand."""

from collections import Counter

import pytest

from scheduler.framework.commands import Bind
from scheduler.plugins.give_way.harm import Conflict
from scheduler.plugins.give_way.other_schedulers import OtherSchedulers
from scheduler.plugins.give_way.plugin import GaveWay
from tests.builders import (
    HOSTNAME,
    affinity,
    claims,
    container,
    device_class,
    gang,
    node,
    pod,
    priority_class,
    resource_claim,
    resource_slice,
    term,
    volume_claim,
)
from tests.world import World, with_args

OTHER = "default-scheduler"
PORT = [{"containerPort": 80, "hostPort": 80}]


def theirs(name, **fields):
    return pod(name, **{"scheduler": OTHER} | fields)


def bind(world, name, node_name):
    world.apply(
        Bind(
            world.engine.observers.get(OtherSchedulers).pods.table.get(uid(world, name)).pod,
            node_name,
        )
    )
    world.run()


def uid(world, name):
    return world.objects["Pod", name]["metadata"]["uid"]


def results(world):
    return Counter(each.result for each in world.reports if isinstance(each, GaveWay))


def conflicts(world):
    return [(x.harm, x.regarding.name, x.message) for x in world.reports if isinstance(x, Conflict)]


def test_there_is_no_wait_where_there_is_room_for_both(world):
    world.add(node("n1", cpu=2), theirs("other", cpu=1), pod("ours", cpu=1))
    assert (world.node_of("ours"), results(world)) == ("n1", {})


@pytest.mark.parametrize(
    "hopeless",
    [
        {"cpu": 9},
        {"cpu": 1, "nodeSelector": {"a": "b"}},
        {"cpu": 1, "schedulingGates": [{"name": "g"}]},
    ],
)
def test_a_pod_that_cannot_come_is_not_waited_for(world, hopeless):
    world.add(node("n1", cpu=1), theirs("other", **hopeless), pod("ours", cpu=1))
    assert world.node_of("ours") == "n1"


def test_a_node_with_room_for_both_is_preferred_to_a_better_one(world):
    pinned = {"nodeSelector": {HOSTNAME: "best"}}
    world.add(node("best", cpu=8), node("poor", cpu=2), theirs("other", cpu=8, **pinned))
    world.add(pod("ours", cpu=1))
    assert (world.node_of("ours"), results(world)) == ("poor", {"went_elsewhere": 1})


def test_contended_room_goes_to_the_other_scheduler_and_only_then_is_the_pod_told(world):
    world.add(node("n1", cpu=1), theirs("other", cpu=1), pod("ours", cpu=1))
    world.advance(3)
    assert (world.node_of("ours"), world.message("ours")) == (None, None)

    bind(world, "other", "n1")
    world.advance(0.1)
    assert world.message("ours").startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_the_pod_goes_on_as_soon_as_the_other_has_moved(world):
    world.add(node("n1", cpu=1), node("n2", cpu=1), theirs("other", cpu=1), pod("ours", cpu=1))
    bind(world, "other", "n1")
    world.advance(0.1)
    assert (world.node_of("ours"), results(world)) == ("n2", {"waited": 1})


@pytest.mark.parametrize(("apart", "at_once"), [(0.01, None), (0.1, "n1")])
def test_only_in_a_burst_are_more_pods_expected_than_are_pending(world, apart, at_once):
    world.add(node("n1", cpu=12))
    for i in range(10):
        world.add(theirs(f"t{i}", cpu=1))
        bind(world, f"t{i}", "n1")
        world.advance(apart)
    world.add(pod("ours", cpu=1))
    assert world.node_of("ours") == at_once
    world.advance(0.3)
    assert (world.node_of("ours"), len(world.engine.observers.get(OtherSchedulers).pods.table)) == (
        "n1",
        0,
    )


@pytest.mark.parametrize(("pods", "at_once"), [(7, "n1"), (8, None)])
def test_a_burst_is_eight_pods(world, pods, at_once):
    world.add(node("n1", cpu=pods + 1))
    for i in range(pods):
        world.add(theirs(f"t{i}", cpu=1))
        bind(world, f"t{i}", "n1")
    world.add(pod("ours", cpu=1))
    assert world.node_of("ours") == at_once


def test_a_long_burst_is_remembered_only_for_a_moment(world):
    world.add(node("n1"))
    for i in range(100):
        world.add(theirs(f"t{i}"))
        bind(world, f"t{i}", "n1")
        world.advance(0.02)
    assert len(world.engine.observers.get(OtherSchedulers).pods.table) == 13


@pytest.mark.parametrize("asks", [{"cpu": 1}, {"resourceClaims": claims("ours")}])
def test_the_next_pods_of_a_burst_are_expected_with_claims_of_their_own(world, asks):
    world.add(node("n1", cpu=11), device_class(), resource_slice("n1", 12, node="n1"))
    for i in range(10):
        name = f"t{i}"
        rival = theirs(name, cpu=1, metadata={"uid": name}, resourceClaims=claims(templates=["g"]))
        rival["spec"]["volumes"] = [
            {"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
        ]
        made = {"resourceClaimStatuses": [{"name": "g", "resourceClaimName": name}]}
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
        owned = {"metadata": {"ownerReferences": [owner]}}
        claim, disk = resource_claim(name, **owned), volume_claim(f"{name}-v", **owned)
        world.add(claim, disk, rival | {"status": made})
        result = {"request": "r0", "driver": "gpu.example.com", "pool": "n1", "device": f"gpu-{i}"}
        world.change(claim | {"status": {"allocation": {"devices": {"results": [result]}}}})
        bind(world, name, "n1")
    world.add(resource_claim("ours"), pod("ours", **asks))
    assert world.node_of("ours") is None
    world.advance(0.3)
    assert world.node_of("ours") == "n1"


def test_a_dead_scheduler_costs_one_wait_until_it_moves_again():
    world = World(with_args("GiveWay", waitSeconds=2))
    world.add(node("n1", cpu=3), theirs("a", cpu=3), pod("first", cpu=1))
    world.advance(1.9)
    assert world.node_of("first") is None
    world.advance(0.2)
    assert (world.node_of("first"), results(world)) == ("n1", {"timed_out": 1})

    world.add(theirs("b", cpu=2), pod("second", cpu=1))
    assert world.node_of("second") == "n1"

    world.add(theirs("c", cpu=1), theirs("small"))
    bind(world, "small", "n1")
    world.add(pod("third", cpu=1))
    assert world.node_of("third") is None


def test_a_busy_scheduler_with_one_stuck_pod_costs_one_wait(world):
    world.add(node("n1", cpu=2), theirs("stuck", cpu=2), pod("first", cpu=1))
    for second in range(5):
        world.add(theirs(f"busy-{second}"))
        bind(world, f"busy-{second}", "n1")
        world.advance(1)
    assert world.node_of("first") == "n1"

    world.delete("first")
    world.add(pod("second", cpu=1))
    assert world.node_of("second") == "n1"


def test_a_backlog_is_waited_out_while_it_drains_but_not_for_ever(world):
    world.add(node("n1", cpu=1), *(theirs(f"t{i}", cpu=1) for i in range(20)), pod("ours", cpu=1))
    for i in range(15):
        world.advance(2)
        bind(world, f"t{i}", "elsewhere")
    assert world.node_of("ours") is None

    world.advance(2.5)
    assert world.node_of("ours") == "n1"


def test_of_two_that_wait_for_each_other_the_earlier_name_goes_first(world):
    world.add(node("n1", cpu=1), theirs("other", cpu=1, scheduler="tenure-b"), pod("ours", cpu=1))
    world.advance(2.1)
    assert world.node_of("ours") == "n1"


def test_a_pod_that_fitted_nowhere_is_reckoned_with_once_room_frees(world):
    world.add(node("n1", cpu=1), pod("old", cpu=1, node="n1"), theirs("other", cpu=1))
    world.add(pod("tiny", containers=[container(ports=PORT)]), pod("ours", cpu=1))
    world.delete("old")
    assert (world.node_of("tiny"), world.node_of("ours")) == ("n1", None)


@pytest.mark.parametrize(
    "clash",
    [
        {"containers": [container(ports=PORT)]},
        {"labels": {"app": "a"}, "affinity": affinity(far=[term(HOSTNAME, {"app": "a"})])},
    ],
)
def test_a_port_or_anti_affinity_is_contended_too(world, clash):
    world.add(node("n1"), theirs("other", **clash), pod("ours", **clash), pod("plain"))
    assert (world.node_of("ours"), world.node_of("plain")) == (None, "n1")


def test_devices_are_contended_however_many_are_free(world):
    world.add(node("n1"), device_class(), resource_slice("n1", 8, node="n1"))
    world.add(*map(resource_claim, "ab"), theirs("other", resourceClaims=claims("a")))
    world.add(pod("ours", resourceClaims=claims("b")), pod("plain"))
    assert (world.node_of("ours"), world.node_of("plain")) == (None, "n1")


def test_a_gang_waits_whole(world):
    world.add(node("n1", cpu=3), theirs("other", cpu=2), *gang("g", 2, cpu=1))
    assert [world.node_of("g-0"), world.node_of("g-1")] == [None, None]

    world.delete("other")
    world.advance(0.1)
    assert [world.node_of("g-0"), world.node_of("g-1")] == ["n1", "n1"]


def test_a_queued_binding_is_not_sent_once_its_room_is_contended(world):
    world.paused = True
    world.add(node("n1", cpu=1), pod("ours", cpu=1))
    world.add(theirs("other", cpu=1))
    world.paused = False
    world.run()
    assert world.commands == []


def test_a_preemptor_does_not_give_up_the_room_that_it_made(world):
    world.add(node("n1", cpu=1), pod("low", cpu=1, node="n1"), theirs("other", cpu=1, priority=9))
    world.add(pod("ours", cpu=1, priority=5))
    assert (world.evicted, world.node_of("ours")) == (["low"], "n1")


@pytest.mark.parametrize(("priority", "where"), [(5, None), (6, "n1")])
def test_anothers_nomination_binds_pods_of_its_priority_and_below(priority, where):
    world = World({"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "GiveWay"}]}}}]})
    nominee = theirs("other", cpu=1, priority=5) | {"status": {"nominatedNodeName": "n1"}}
    world.add(node("n1", cpu=1), nominee, pod("ours", cpu=1, priority=priority))
    assert world.node_of("ours") == where

    world.delete("other")
    assert world.node_of("ours") == "n1"


def test_a_preemptor_whose_room_is_refilled_twice_pauses_and_says_so(world):
    world.victims_linger = True
    world.add(node("n1", cpu=1), theirs("t0", cpu=1, node="n1"), pod("ours", cpu=1, priority=5))
    for i in (1, 2):
        world.lagging = True
        world.create(theirs(f"t{i}", cpu=1, node="n1"))
        world.delete(f"t{i - 1}")
        world.lagging = False
        world.run()

    assert (world.evicted, world.nominated("ours")) == (["t0", "t1"], None)
    assert world.message("ours").endswith(
        "It has evicted pods 2 times without starting, so it evicts nobody "
        "until 2030-01-01T00:05:00Z."
    )
    world.advance(300)
    assert world.evicted == ["t0", "t1", "t2"]


def test_an_overcommitted_node_is_reported(world):
    world.add(node("n1", cpu=1), pod("ours", cpu=1))
    world.add(theirs("other", cpu="500m", node="n1"))
    message = "Its pods ask for 1500m of its 1 cpu. Their schedulers are default-scheduler, tenure."
    assert conflicts(world) == [("NodeOvercommitted", "n1", message)]


def test_a_list_that_shows_an_arrival_before_a_departure_is_no_overcommitment(world):
    world.add(node("n1", cpu=1), theirs("old", cpu=1, node="n1"))
    world.create(theirs("new", cpu=1, node="n1"))
    world.delete("old")
    assert conflicts(world) == []


def test_a_device_that_is_allocated_twice_is_reported(world):
    result = {"request": "r0", "driver": "d", "pool": "p", "device": "gpu"}
    status = {"allocation": {"devices": {"results": [result]}}}
    world.add(*(resource_claim(name, status=status) for name in "ab"))
    message = "Device d/p/gpu is allocated to default/a and to default/b."
    assert conflicts(world) == [("DeviceAllocatedTwice", "b", message)]


@pytest.mark.parametrize(("after", "reported"), [(59, 1), (60, 0)])
def test_a_protected_pod_that_another_scheduler_evicts_is_reported(world, after, reported):
    world.add(node("n1"), priority_class("batch", 1, minimum=9, seconds=60))
    world.add(pod("job", priority_class="batch"))
    world.advance(after)
    why = "PreemptionByScheduler", f"{OTHER}: preempting to accommodate a higher priority pod"
    world._set(world.objects["Pod", "job"], "DisruptionTarget", "True", *why)
    world.terminate("job")

    message = (
        f"The scheduler {OTHER} evicted this pod, which was protected until 2030-01-01T00:01:00Z."
    )
    assert conflicts(world) == [("ProtectedPodEvicted", "job", message)] * reported


@pytest.mark.parametrize(
    ("nominated", "when", "reported"),
    [("top", "before", 0), ("top", "after", 0), ("top", "bound", 0), ("middle", "after", 1)],
)
def test_an_eviction_for_an_entitled_pod_is_not_reported(world, nominated, when, reported):
    world.add(node("n1"), priority_class("batch", 1, minimum=9, seconds=60))
    world.add(pod("job", priority_class="batch"), theirs("top", priority=9))
    world.add(theirs("middle", priority=8))
    nomination = theirs(nominated) | {"status": {"nominatedNodeName": "n1"}}
    if when == "before":
        world.change(nomination)
    why = "PreemptionByScheduler", f"{OTHER}: preempting to accommodate a higher priority pod"
    world._set(world.objects["Pod", "job"], "DisruptionTarget", "True", *why)
    world.terminate("job")
    world.advance(1)
    bind(world, nominated, "n1") if when == "bound" else world.change(nomination)
    world.advance(60)

    assert len(conflicts(world)) == reported


@pytest.mark.parametrize(("victim", "seconds"), [(False, 60), (True, 330)])
def test_another_schedulers_nomination_keeps_room_only_for_a_time(world, victim, seconds):
    world.add(node("n1", cpu=2), theirs("old", cpu=1, node="n1", terminationGracePeriodSeconds=300))
    if victim:
        world.terminate("old")
    world.add(theirs("other", cpu=2, priority=1) | {"status": {"nominatedNodeName": "n1"}})
    world.add(pod("ours", cpu=1))
    world.advance(seconds - 1)
    world.change(theirs("other", cpu=2, labels={"still": "pending"}))
    assert world.node_of("ours") is None

    world.advance(1)
    assert world.node_of("ours") == "n1"


def test_a_pod_that_lost_its_room_long_ago_gives_way_again(world):
    world.add(node("n1", cpu=1), theirs("a", cpu=1), theirs("b", cpu=1), pod("ours", cpu=1))
    bind(world, "a", "n1")
    world.advance(60)
    world.delete("a")
    assert world.node_of("ours") is None


def test_time_on_standby_is_not_time_spent_waiting(world):
    world.add(node("n1", cpu=1), theirs("other", cpu=1), pod("ours", cpu=1))
    world.engine.stand_by()
    world.engine.advance(world.engine.timers.now + 60)
    world.engine.lead()
    world.run()
    assert world.node_of("ours") is None


def test_a_wait_for_a_pod_that_was_deleted_does_not_shorten_the_next(world):
    world.add(node("n1", cpu=2), theirs("a", cpu=2), pod("first", cpu=1))
    world.delete("a")
    world.advance(3.9)
    world.add(theirs("b", cpu=1), pod("second", cpu=1))
    world.advance(3)
    assert (world.node_of("first"), world.node_of("second")) == ("n1", None)


def test_many_kinds_of_pods_that_cannot_come_are_not_counted_as_given_way_to(world):
    others = (theirs(f"t{i}", cpu=1, nodeSelector={"a": str(i)}) for i in range(100))
    world.add(node("n1", cpu=2), *others, pod("ours", cpu=1))
    assert (world.node_of("ours"), results(world)) == ("n1", {})
