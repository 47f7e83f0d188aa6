"""A gang that must share a rack is counted against each rack before any member is placed."""

import pytest

from scheduler.framework.commands import Bind
from scheduler.scheduling.trial import Trial
from tests.builders import (
    HOSTNAME,
    affinity,
    batch,
    gang,
    member,
    mounts,
    node,
    pod,
    pod_group,
    priority_class,
    taint,
    term,
    volume,
    volume_claim,
)
from tests.world import World, with_args

BOUND = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
SAME_RACK = term("rack", {"scheduling.x-k8s.io/pod-group": "g"})


def together(size, **fields):
    return gang("g", size, **{"affinity": affinity(near=[SAME_RACK])} | fields)


def rack(name, size, **fields):
    return [node(f"{name}-{n}", labels={"rack": name}, **fields) for n in range(size)]


def nodes_of(world, size):
    return sorted(world.node_of(f"g-{n}") or "" for n in range(size))


@pytest.fixture
def world():
    return World(checked=False)


@pytest.fixture
def trials(monkeypatch):
    counted, run = [], Trial.run
    monkeypatch.setattr(Trial, "run", lambda *args, **kw: counted.append(1) or run(*args, **kw))
    return counted


@pytest.mark.parametrize("priority", [0, 10])
def test_it_finds_the_one_rack_that_fits_below_many_that_score_higher(world, priority):
    world.add(*(x for n in range(40) for x in rack(f"small{n}", 1, cpu=64, gpu=8)))
    world.add(*rack("large", 2, cpu=2, gpu=8), *rack("full", 2, gpu=8))
    world.add(*(pod(f"low{n}", gpu=8, node=f"full-{n}") for n in range(2)))
    world.add(*together(2, cpu=1, gpu=8, priority=priority))
    assert (nodes_of(world, 2), world.evicted) == (["large-0", "large-1"], [])


@pytest.mark.parametrize("why", ["tainted", "one to a node"])
def test_the_count_knows_which_nodes_its_members_can_use(world, trials, why):
    apart = [term(HOSTNAME, SAME_RACK["labelSelector"]["matchLabels"])] * (why != "tainted")
    for n in range(40):
        world.add(*rack(f"small{n}", 1, cpu=1 if why == "tainted" else 64, memory="1Ti"))
        world.add(node(f"other{n}", labels={"rack": f"small{n}"}, taints=[taint("t")]))
    world.add(
        *rack("large", 2, cpu=1),
        *together(2, cpu=1, affinity=affinity(near=[SAME_RACK], far=apart)),
    )
    assert (nodes_of(world, 2), len(trials)) == (["large-0", "large-1"], 1)


def test_it_evicts_in_the_one_rack_that_is_large_enough(world):
    racks = [x for n in range(40) for x in rack(f"small{n}", 1, cpu=1)] + rack("large", 2, cpu=1)
    names = [each["metadata"]["name"] for each in racks]
    world.add(*racks, *(pod(x, cpu=1, node=x, priority=int("large" in x)) for x in names))
    world.add(*together(2, cpu=1, priority=10))
    assert sorted(world.evicted) == nodes_of(world, 2) == ["large-0", "large-1"]


def test_it_is_promised_the_rack_that_frees_first_after_one_trial_of_it(trials):
    world = World(with_args("PreemptionToleration", maxWaitSeconds=0), checked=False)
    world.add(priority_class("batch", 1, minimum=100, seconds=600))
    for n in (7, *range(7), *range(8, 30)):
        world.add(*rack(f"r{n}", 2, cpu=1))
        world.add(*(pod(f"low{n}-{i}", cpu=1, priority_class="batch") for i in range(2)))
        world.advance(1)
    trials.clear()
    world.add(*together(2, cpu=1, priority=10))
    assert "It starts by 2030-01-01T00:10:00Z on r7-" in world.message("g-0")
    assert len(trials) == 2

    world.delete("low20-0")
    assert len(trials) == 2
    world.delete("low20-1")
    assert nodes_of(world, 2) == ["r20-0", "r20-1"]


@pytest.mark.parametrize("priority", [0, 10])
def test_it_sleeps_while_no_rack_could_take_it(world, priority):
    for n in range(5):
        world.add(*rack(f"r{n}", 3, cpu=1))
        world.add(*(pod(f"low{n}-{i}", cpu=1, node=f"r{n}-{i}") for i in range(3)))
    world.add(*together(4, cpu=1, priority=priority))
    for n in range(5):
        world.delete(f"low{n}-0")
    assert (world.rejections("g-0"), world.evicted) == (1, [])

    for i in (1, 2):
        world.delete(f"low3-{i}")
    world.add(node("r3-3", cpu=1, labels={"rack": "r3"}))
    assert nodes_of(world, 4) == ["r3-0", "r3-1", "r3-2", "r3-3"]


def test_members_may_split_between_racks_that_other_pods_draw_them_to(world):
    near = affinity(near=[term("rack", {"app": "a"})])
    world.add(*rack("r0", 1, cpu=1), *rack("r1", 1, cpu=1), pod("blocker", cpu=1, node="r1-0"))
    world.add(pod("anchor0", node="r0-0", labels={"app": "a"}))
    world.add(*gang("g", 2, cpu=1, affinity=near, labels={"app": "a"}))
    world.add(pod("anchor1", node="r1-0", labels={"app": "a"}))
    world.delete("blocker")
    assert nodes_of(world, 2) == ["r0-0", "r1-0"]


def test_room_for_one_gang_costs_the_others_that_wait_no_trial(world):
    world.add(node("n1", cpu=4), *(pod(f"old{n}", cpu=1) for n in range(4)))
    world.add(*(each for n in range(20) for each in gang(f"g{n}", 4, cpu=1)))
    before = world.rejections()
    for n in range(4):
        world.delete(f"old{n}")
    assert (world.node_of("g0-3"), world.rejections()) == ("n1", before)


def small_and_large_racks(world, size):
    world.add(*(x for n in range(40) for x in rack(f"small{n}", 1, cpu=640, gpu=8)))
    world.add(*rack("large", size, cpu=2, gpu=8))


@pytest.mark.parametrize("differ_by", ["claim", "request"])
def test_members_that_all_differ_find_their_rack_too(world, differ_by):
    world.add(
        *rack("small", 1, cpu=640, gpu=8), *rack("large", 17, cpu=2, gpu=8), pod_group("g", 17)
    )
    for n in range(17):
        world.add(volume(f"v{n}"), volume_claim(f"c{n}", volumeName=f"v{n}", metadata=BOUND))
        own = {"volumes": mounts(f"c{n}")} if differ_by == "claim" else {"memory": f"{n + 1}Mi"}
        world.add(member("g", n, cpu=1, gpu=8, affinity=affinity(near=[SAME_RACK]), **own))
    assert nodes_of(world, 17) == sorted(f"large-{n}" for n in range(17))


def test_workers_find_their_rack_while_the_launcher_runs_in_another_pool(world):
    small_and_large_racks(world, 2)
    worker = {
        "labels": {"role": "worker"},
        "affinity": affinity(near=[term("rack", {"role": "worker"})]),
    }
    world.add(node("cpus", labels={"pool": "cpu"}), pod_group("g", 3))
    world.add(*(member("g", n, cpu=1, gpu=8, **worker) for n in range(2)))
    world.add(member("g", 2, cpu=1, nodeSelector={"pool": "cpu"}))
    assert nodes_of(world, 3) == ["cpus", "large-0", "large-1"]


def test_a_leader_goes_to_the_rack_where_its_workers_fit(world):
    small_and_large_racks(world, 2)
    world.add(pod_group("g", 2), member("g", 0, cpu=1, gpu=8, labels={"role": "leader"}))
    world.add(
        member("g", 1, cpu=1, gpu=8, affinity=affinity(near=[term("rack", {"role": "leader"})]))
    )
    assert nodes_of(world, 2) == ["large-0", "large-1"]


def test_members_of_two_sizes_are_not_tried_in_racks_that_hold_only_one(world, trials):
    small_and_large_racks(world, 2)
    world.add(pod_group("g", 2))
    for n, gpus in enumerate((4, 8)):
        world.add(member("g", n, cpu=1, gpu=gpus, affinity=affinity(near=[SAME_RACK])))
    assert (nodes_of(world, 2), len(trials)) == (["large-0", "large-1"], 1)


def test_a_spare_member_wakes_for_itself_once_its_gang_was_bound_elsewhere(world):
    world.add(*(node(x, cpu=1) for x in "abc"), *(pod(x, cpu=1, node=x) for x in "abc"))
    world.add(pod_group("g", 2), *(member("g", n, cpu=1) for n in range(3)))
    world.lagging = True
    for n, name in enumerate("ab"):
        world.delete(name)
        world.apply(Bind(world.pod(f"default/g-{n}"), name))
    world.lagging = False
    world.run()
    world.delete("c")
    assert world.node_of("g-2") == "c"


def test_a_gang_gets_its_place_in_line_although_a_nominee_was_in_its_way(world):
    world.victims_linger = True
    world.add(*(node(f"n{i}", gpu=8) for i in range(2)))
    world.add(*(pod(f"r{i}", gpu=8, **batch(1000)) for i in range(2)))
    world.add(pod("urgent", gpu=8, priority=100, **batch()))
    assert world.nominated("urgent")
    world.add(*gang("g", 2, gpu=8, **batch(100)))

    world.delete("urgent")

    assert world.hold("g-0")["startsBy"]
