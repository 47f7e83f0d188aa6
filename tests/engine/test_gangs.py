import pytest

from scheduler.framework.commands import Bind, Result, WriteOutcome
from scheduler.plugins.coscheduling.tracker import GangTracker
from tests.builders import HOSTNAME, ZONE, affinity, gang, member, node, pod, pod_group, term
from tests.world import World, with_args


def nodes_of(world, group, size):
    return [world.node_of(f"{group}-{n}") for n in range(size)]


def status(world, name):
    return world.objects["PodGroup", name]["status"]


def test_no_member_binds_until_there_is_room_for_all(world):
    world.add(node("n1", cpu=1), node("n2", cpu=1), pod("standing", cpu=1, node="n2"))
    world.add(*gang("g", 2, cpu=1))
    world.advance(3600)
    assert nodes_of(world, "g", 2) == [None, None]
    assert (
        world.message("g-0")
        == world.message("g-1")
        == (
            "0/2 nodes are available: 2 Insufficient cpu. "
            "PodGroup default/g: 1 of 2 fit: Insufficient cpu. "
            "Evicting pods of lower priority would not make room."
        )
    )

    world.delete("standing")
    assert sorted(nodes_of(world, "g", 2)) == ["n1", "n2"]


def test_two_gangs_do_not_deadlock(world):
    world.add(node("n1", gpu=4), pod_group("a", 3), pod_group("b", 3))
    world.add(*(member(name, n, gpu=1) for n in range(3) for name in "ab"))
    assert (nodes_of(world, "a", 3), nodes_of(world, "b", 3)) == (["n1"] * 3, [None] * 3)

    for n in range(3):
        world.set_phase(f"a-{n}", "Succeeded")
    assert nodes_of(world, "b", 3) == ["n1"] * 3


def test_a_gang_that_cannot_start_starves_nobody_and_is_not_tried_in_vain(world):
    world.add(node("n1", cpu=6), node("n2", cpu=2), *gang("g", 3, cpu=4))
    world.add(pod("plain", cpu=6))
    world.advance(3600)
    assert (world.node_of("plain"), world.rejections("g-0")) == ("n1", 1)


def test_members_wait_for_their_group_and_for_enough_siblings(world):
    world.add(node("n1"), member("g", 0))
    assert world.message("g-0") == "0/1 nodes are available: PodGroup default/g does not exist."
    world.add(pod_group("g", 3), member("g", 1), member("g", 2, schedulingGates=[{"name": "a"}]))
    assert world.message("g-0") == "0/1 nodes are available: PodGroup default/g has 2 of 3 members."
    world.terminate("g-1")
    world.change(member("g", 2))
    assert nodes_of(world, "g", 3) == [None] * 3

    world.change(pod_group("g", 2))
    assert nodes_of(world, "g", 3) == ["n1", None, "n1"]


def test_members_beyond_the_minimum_and_replacements_go_singly(world):
    world.add(node("n1", cpu=3), pod_group("g", 2), *(member("g", n, cpu=1) for n in range(4)))
    assert nodes_of(world, "g", 4) == ["n1", "n1", "n1", None]

    for name in ("g-3", "g-2", "g-1"):
        world.delete(name)
    world.restart()
    world.add(member("g", 4, cpu=1))
    assert world.node_of("g-4") == "n1"


def test_a_gang_that_has_gone_starts_whole_again(world):
    world.add(node("n1"), *gang("g", 2))
    world.terminate("g-0")
    world.set_phase("g-1", "Failed")
    world.add(member("g", 2))
    assert world.node_of("g-2") is None
    world.add(member("g", 3))
    assert (world.node_of("g-2"), world.node_of("g-3")) == ("n1", "n1")


def test_members_that_succeeded_count(world):
    done = member("g", 0, node="n1") | {"status": {"phase": "Succeeded"}}
    world.add(node("n1"), pod_group("g", 2), done, member("g", 1))
    assert world.node_of("g-1") == "n1"


@pytest.mark.parametrize(
    ("nodes", "sizes"),
    [((8, 2), (1, 8)), ((6, 6), (2, 3, 2, 3, 2)), ((5, 4), (4, 3, 2))],
)
def test_members_of_different_sizes_are_packed(world, nodes, sizes):
    world.add(*(node(f"n{n}", cpu=cpu) for n, cpu in enumerate(nodes)), pod_group("g", len(sizes)))
    world.add(*(member("g", n, cpu=cpu) for n, cpu in enumerate(sizes)))
    assert all(nodes_of(world, "g", len(sizes)))


def test_a_large_member_does_not_take_the_only_node_of_a_choosy_one(world):
    world.add(node("wide", cpu=4, memory="1Ti"), node("other", cpu=4), pod_group("g", 2))
    world.add(member("g", 0, cpu=4), member("g", 1, cpu=1, nodeSelector={HOSTNAME: "wide"}))
    assert nodes_of(world, "g", 2) == ["other", "wide"]


def test_a_gang_that_must_share_a_zone_finds_the_one_that_holds_it(world):
    world.add(node("roomy", cpu=64, gpu=2, labels={ZONE: "a"}))
    world.add(*(node(f"b{n}", cpu=2, gpu=1, labels={ZONE: "b"}) for n in range(3)))
    app = {"app": "g"}
    world.add(*gang("g", 3, cpu=1, gpu=1, labels=app, affinity=affinity(near=[term(ZONE, app)])))
    assert sorted(nodes_of(world, "g", 3)) == ["b0", "b1", "b2"]


def test_min_resources_must_be_free_somewhere(world):
    world.add(node("n1"), node("gpu", gpu=2, taints=[{"key": "t", "effect": "NoSchedule"}]))
    world.add(pod("user", gpu=1, node="gpu"), pod_group("g", 1, minResources={"nvidia.com/gpu": 2}))
    world.add(member("g", 0))
    assert world.message("g-0").startswith(
        "0/2 nodes are available: minResources lacks 1 nvidia.com/gpu."
    )
    world.delete("user")
    assert world.node_of("g-0") == "n1"


def test_the_backoff_arg_delays_the_next_try():
    world = World(with_args("Coscheduling", podGroupBackoffSeconds=30))
    world.add(node("n1", cpu=1), *gang("g", 2, cpu=1))
    world.add(node("n2"))
    world.advance(29)
    assert world.node_of("g-0") is None
    world.advance(1)
    assert all(nodes_of(world, "g", 2))


def test_without_coscheduling_a_member_is_not_placed_alone():
    world = World(
        {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}]}
    )
    world.add(node("n1"), *gang("g", 2))
    assert world.message("g-0").endswith("needs Coscheduling, which the profile disables.")


def test_a_gang_whose_room_goes_before_its_first_binding_binds_nobody(world):
    world.paused = True
    world.add(node("n1", cpu=1), node("n2", cpu=1), *gang("g", 2, cpu=1))
    last = world.engine.cluster.pods.get(world.objects["Pod", "g-1"]["metadata"]["uid"])
    world.add(pod("theirs", cpu=1, node=last.node_name))
    world.paused = False
    world.run()
    assert nodes_of(world, "g", 2) == [None, None]


def test_a_refused_binding_leaves_a_gang_half_bound_with_its_room_kept(world):
    world.interfere = lambda each: (
        isinstance(each, Bind) and each.pod.name == "g-1" and Result(WriteOutcome.REFUSED)
    )
    world.add(node("n1", cpu=2), *gang("g", 2, cpu=1), pod("peer", cpu=1))
    world.advance(45)
    assert (nodes_of(world, "g", 2), world.node_of("peer")) == (["n1", None], None)
    assert status(world, "g")["phase"] == "Unknown"
    assert world.engine.observers.get(GangTracker).unstarted["default/g"].half_bound

    world.interfere = lambda command: None
    world.advance(10)
    assert (world.node_of("g-1"), world.engine.observers.get(GangTracker).unstarted) == ("n1", {})


def test_a_gang_left_half_bound_by_a_crash_gets_room_before_older_work(world):
    world.add(node("n1", cpu=3), pod("a", cpu=1, node="n1"), pod("b", cpu=1, node="n1"))
    world.add(member("g", 0, cpu=1, node="n1"), pod("older", cpu=1))
    world.advance(1)
    world.add(pod_group("g", 3), member("g", 1, cpu=1), member("g", 2, cpu=1))
    world.restart()
    world.delete("a")
    world.delete("b")
    assert (nodes_of(world, "g", 3), world.node_of("older")) == (["n1"] * 3, None)


def test_the_status_follows_the_members(world):
    world.add(*gang("g", 2))
    phases = [status(world, "g")["phase"]]
    world.advance(5)
    world.add(node("n1"))
    for name, phase in [
        ("g-0", "Running"),
        ("g-1", "Running"),
        ("g-0", "Succeeded"),
        ("g-1", "Succeeded"),
    ]:
        world.set_phase(name, phase)
        phases.append(status(world, "g")["phase"])

    assert phases == ["Pending", "Scheduling", "Running", "Running", "Finished"]
    assert status(world, "g") == {
        "phase": "Finished",
        "running": 0,
        "succeeded": 2,
        "failed": 0,
        "scheduleStartTime": "2030-01-01T00:00:05Z",
    }


def test_another_schedulers_group_is_left_alone(world):
    world.add(node("n1"), *gang("g", 2, scheduler="other"))
    assert world.commands == []


def test_what_happens_during_a_gangs_trial_is_taken_in_after_it(world):
    world.add(node("n1", cpu=3), pod_group("g", 3))
    world.lagging = True
    world.add(*(member("g", n, cpu=1) for n in range(3)), pod("theirs", cpu=1, node="n1"))
    *members, theirs = world.take_unseen()
    for each in members:
        world.engine.observe(*each)
    while len(world.engine.cluster.pods) < 1:
        world.engine.step()
    world.engine.observe(*theirs)
    assert world.engine.in_cycle
    assert len(world.engine.cluster.pods) == 1

    world.lagging = False
    world.run()
    assert nodes_of(world, "g", 3) == [None] * 3


def test_a_pod_of_a_workload_is_not_placed_alone(world):
    world.add(node("n1"), pod("p", workloadRef={"name": "w", "podGroup": "g"}))
    world.advance(3600)
    assert world.node_of("p") is None
    assert (
        world.message("p") == "0/1 nodes are available: tenure does not support spec.workloadRef."
    )


def test_a_half_bound_gang_that_can_never_fit_saves_no_room(world):
    world.add(*(node(f"n{n}", cpu=2) for n in range(3)), pod_group("g", 4))
    world.add(member("g", 0, cpu=2, node="n0"), *(member("g", n, cpu=2) for n in (1, 2, 3)))
    world.add(pod("p", cpu=1))
    assert world.node_of("p")
