"""Room that is held for a pod which only tolerations keep waiting."""

import pytest

from scheduler.config.errors import ConfigError
from scheduler.framework.commands import Bind, SetStatus
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    container,
    gang,
    node,
    pod,
    priority_class,
    spread,
    term,
)
from tests.engine.holds import CLASSES, WEB, batch, half_taken, promise, slips, urgent
from tests.engine.test_histories import PORT
from tests.world import World, with_args


@pytest.fixture
def held():
    world = half_taken()
    world.add(urgent())
    return world


@pytest.mark.parametrize(("holds", "start"), [(True, 600), (False, None)])
def test_a_stream_of_protected_pods_starves_a_large_one_only_without_holds(holds, start):
    world = half_taken(holds=holds)
    world.add(batch("s0"), urgent())
    running = ["old", "s0"]
    for number in range(1, 13):
        world.advance(270)
        if world.node_of("urgent"):
            break
        world.add(batch(f"s{number}"))
        world.delete(running.pop(-1 if number == 1 else 0))
        running.append(f"s{number}")

    bound = world.objects["Pod", "urgent"]["status"].get("startTime")
    assert bound == (start and "2030-01-01T00:10:00Z")


def test_the_holder_is_told_its_start_and_is_not_nominated(held):
    assert held.message("urgent") == (
        "0/1 nodes are available: 1 Insufficient cpu. Pod default/old on node n1 is protected by "
        "PriorityClass batch until 2030-01-01T00:10:00Z. "
        "It starts by 2030-01-01T00:10:00Z on n1, plus its victims' grace period."
    )
    assert (held.condition("urgent")["reason"], held.nominated("urgent")) == ("Unschedulable", None)


@pytest.mark.parametrize("late", [batch("late"), urgent("late", 1)], ids=["lower", "equal"])
def test_a_later_pod_is_kept_out_and_told_why_until_the_holder_goes(held, late):
    held.advance(1)
    held.add(late)
    assert held.message("late").startswith(
        "0/1 nodes are available: 1 node(s) were held for another pod. "
        "Node n1 is held for pod default/urgent until 2030-01-01T00:10:00Z."
    )
    held.delete("urgent")
    assert held.node_of("late") == "n1"


def test_a_pod_that_is_kept_out_is_told_when_the_time_moves(held):
    held.add(batch("late"))
    held.change(priority_class("batch", 10, minimum=1000, seconds=900))
    assert "held for pod default/urgent until 2030-01-01T00:15:00Z." in held.message("late")


def test_holds_go_by_priority_then_creation_then_uid_and_share_no_room():
    world = World()
    world.add(*CLASSES)
    for name in "abcd":
        world.add(node(name, cpu=2), batch(f"on-{name}", 2))
        world.advance(10)
    world.add(urgent("oldest", metadata={"uid": "9"}))
    world.advance(1)
    world.add(urgent("u2", metadata={"uid": "2"}), urgent("u1", metadata={"uid": "1"}))
    world.add(urgent("highest", priority=200), urgent("last", priority=50))

    told = [promise(world, name) for name in ("highest", "oldest", "u1", "u2", "last")]
    assert told == [(600, "a"), (610, "b"), (620, "c"), (630, "d"), None]


def test_a_later_pod_may_use_what_the_holder_leaves():
    world = half_taken()
    world.add(urgent(), pod("idle", memory="1Gi", priority=100))
    assert (world.node_of("idle"), promise(world)) == ("n1", (600, "n1"))


def test_a_later_pod_may_use_the_room_that_a_terminating_pod_leaves_to_spare():
    world = World()
    world.add(*CLASSES, node("n1", cpu=6), batch("old", 2), batch("older", 1))
    world.advance(60)
    world.add(batch("new", 2))
    world.add(urgent(cpu=4), batch("late", preemptionPolicy="Never"))
    assert world.node_of("late") is None
    world.terminate("new")
    assert (world.node_of("late"), promise(world)) == ("n1", (600, "n1"))


@pytest.mark.parametrize(("wait", "node_name"), [(440, "n1"), (441, None)])
def test_backfill_is_what_the_holder_can_evict_by_its_time(held, wait, node_name):
    held.advance(wait)
    held.add(pod("short", cpu=1, priority_class="brief"))
    assert held.node_of("short") == node_name
    held.advance(540 - wait)
    assert (held.node_of("urgent"), slips(held)) == ("n1", [])


def test_a_shorter_policy_lets_a_pod_in_as_backfill(held):
    held.advance(500)
    held.add(pod("short", cpu=1, priority_class="brief", preemptionPolicy="Never"))
    held.change(priority_class("brief", 10, minimum=1000, seconds=10))
    assert held.node_of("short") == "n1"


@pytest.mark.parametrize(
    "late",
    [
        [pod("g-0", cpu=1, priority_class="brief")],
        gang("g", 2, cpu="500m", priority_class="brief"),
    ],
    ids=["a pod", "a gang"],
)
def test_backfill_is_checked_again_when_its_binding_is_sent(held, late):
    held.advance(440)
    held.paused = True
    held.add(*late)
    held.advance(1)
    held.paused = False
    held.run()
    assert held.node_of("g-0") is None


def test_a_gang_is_backfill_only_if_all_of_it_is(held):
    held.add(node("n2", cpu=1))
    group, short, long = gang("g", 2, cpu=1, priority_class="brief")
    long["spec"]["priorityClassName"] = "batch"
    held.add(group, short, long)
    assert (held.node_of("g-0"), held.node_of("g-1")) == (None, None)


def test_a_gang_holds_room_for_each_member_until_the_last_is_free():
    world = half_taken()
    world.add(node("n2", cpu=2), batch("other", nodeSelector={HOSTNAME: "n2"}))
    world.add(*gang("g", 2, cpu=2, priority=100))
    world.advance(1)
    world.add(batch("late"))
    assert {promise(world, "g-0"), promise(world, "g-1")} == {(660, "n1"), (660, "n2")}
    world.advance(598)
    assert (world.evicted, world.node_of("late")) == ([], None)
    world.advance(1)
    assert {world.node_of("g-0"), world.node_of("g-1")} == {"n1", "n2"}


def test_a_holders_port_is_held():
    world = half_taken()
    world.add(urgent(containers=[container(cpu=2, ports=PORT)]))
    world.add(batch("late", containers=[container(ports=PORT)]))
    assert world.node_of("late") is None


@pytest.mark.parametrize(
    ("holder", "late"),
    [
        ({"affinity": affinity(far=[term(ZONE, WEB)])}, {"labels": WEB}),
        ({"labels": WEB}, {"affinity": affinity(far=[term(ZONE, WEB)])}),
    ],
)
def test_anti_affinity_holds_the_zone_until_the_holder_is_bound(holder, late):
    world = half_taken()
    world.victims_linger = True
    world.add(node("n2", cpu=1, labels={ZONE: "x"}), urgent(**holder), batch("late", **late))
    world.advance(540)
    assert "Node n1 is held for pod default/urgent until it starts." in world.message("late")
    world.delete("old")
    assert (world.node_of("urgent"), world.node_of("late")) == ("n1", None)


def test_the_hold_becomes_a_nomination_in_the_step_of_the_evictions(held):
    held.victims_linger = True
    held.add(pod("late", cpu=1, priority_class="batch"))
    held.advance(539)
    held.commands.clear()
    held.advance(1)

    first = next(each for each in held.commands if isinstance(each, SetStatus))
    assert (type(first), first.pod.name, first.nominated_node_name) == (SetStatus, "urgent", "n1")
    assert (held.evicted, held.node_of("late"), promise(held)) == (["old"], None, None)


def test_the_holder_takes_an_earlier_chance_and_wakes_those_it_kept_out(held):
    held.add(batch("late"))
    held.add(node("n2", cpu=2))
    assert (held.node_of("urgent"), held.node_of("late"), slips(held)) == ("n2", "n1", [])


def test_a_hold_moves_to_a_node_that_now_frees_sooner(held):
    held.add(batch("big", node="n2"), pod("short", cpu=1, node="n2", priority_class="brief"))
    held.add(node("n2", cpu=2), batch("late"))
    held.delete("big")
    assert (promise(held), held.node_of("late")) == ((160, "n2"), "n1")


def test_the_promise_stands_while_the_watch_is_slow_to_show_backfill_bound(held):
    held.advance(440)
    held.create(pod("short", cpu=1, priority_class="brief"))
    held.interfere = lambda command: setattr(
        held, "lagging", isinstance(command, Bind) or held.lagging
    )
    held.run()
    held.advance(3)
    held.engine.queue.wake_all()
    held.run()
    assert (promise(held), slips(held)) == ((600, "n1"), [])


def test_a_pod_that_a_holders_spread_keeps_out_wakes_when_the_skew_allows():
    world = half_taken()
    world.add(node("n2", cpu=1), pod("second", labels=WEB, node="n2", priority=100))
    world.add(
        node("n3", cpu=1), urgent(labels=WEB, topologySpreadConstraints=[spread(HOSTNAME, WEB)])
    )
    world.add(batch("late", 0, labels=WEB, nodeSelector={HOSTNAME: "n1"}))
    assert world.node_of("late") is None
    world.add(pod("third", labels=WEB, nodeSelector={HOSTNAME: "n3"}))
    assert world.node_of("late") == "n1"


def test_pods_placed_after_a_holder_do_not_count_against_its_spread_at_its_binding():
    world = half_taken()
    world.add(
        node("n2", cpu=1), urgent(labels=WEB, topologySpreadConstraints=[spread(HOSTNAME, WEB)])
    )
    world.paused = True
    world.delete("old")
    world.add(batch("late", 0, labels=WEB, nodeSelector={HOSTNAME: "n1"}))
    world.paused = False
    world.run()
    assert (world.node_of("urgent"), slips(world)) == ("n1", [])


def test_a_nominee_counts_once_in_the_spread_of_an_earlier_holder():
    world = half_taken()
    world.victims_linger = True
    world.add(node("n2", cpu=0), pod("plain", node="n1", memory="32Gi"))
    world.add(urgent(topologySpreadConstraints=[spread(HOSTNAME, WEB)]))
    world.advance(1)
    world.add(pod("late", memory="1Gi", labels=WEB, priority=100, nodeSelector={HOSTNAME: "n1"}))
    assert (world.evicted, world.nominated("late")) == (["plain"], "n1")


def test_a_holder_does_not_wait_for_the_victims_of_a_later_equal():
    world = half_taken()
    world.victims_linger = True
    world.add(batch("young"))
    world.add(urgent(cpu=1))
    world.advance(540)
    world.add(urgent("late", 1))
    world.advance(29)
    world.terminate("young")
    assert (world.nominated("urgent"), world.nominated("late")) == ("n1", "n1")
    world.delete("old")
    assert (world.node_of("urgent"), world.node_of("late")) == ("n1", None)


@pytest.mark.parametrize("policy", [{}, {"minimum": 1000, "seconds": -1}])
def test_nothing_is_held_unless_a_toleration_will_end(world, policy):
    world.victims_linger = True
    world.add(priority_class("batch", 10, **policy), node("n1", cpu=2), batch("old"))
    world.add(urgent(), urgent("second"), *gang("g", 2, cpu=1, priority=100))
    world.advance(100)
    assert world.engine.cluster.reserved.version == 0


def test_a_burst_of_holders_costs_few_cycles_whatever_their_uids(world):
    world.add(*CLASSES)
    for x in range(12):
        world.add(node(f"n{x}", cpu=2), batch(f"b{x}", 2))
        world.advance(1)
    world.add(*(urgent(f"u{x}", metadata={"uid": str(99 - x)}) for x in range(12)))
    assert (promise(world, "u0"), world.rejections()) == ((611, "n11"), 23)


def test_a_deletion_costs_no_cycle_for_those_who_cannot_gain(world):
    world.add(*CLASSES, *(node(f"n{x}", cpu=2) for x in range(8)))
    world.add(*(batch(f"b{x}", node=f"n{x // 2}") for x in range(16)))
    world.advance(60)
    world.add(*(urgent(f"u{x}") for x in range(8)), *(batch(f"late{x}") for x in range(8)))
    before = world.rejections()
    world.delete("b9")
    assert world.rejections() == before


@pytest.mark.parametrize("plugin", ["PreemptionToleration", "DefaultPreemption"])
@pytest.mark.parametrize("arg", ["holds", "victimOrder", "strictBudgets"])
def test_a_wrong_arg_is_refused_by_name(plugin, arg):
    with pytest.raises(ConfigError, match=f"args.{arg}"):
        World(with_args(plugin, **{arg: "Sometimes"}))
