from itertools import permutations, product

import pytest

from scheduler.framework.commands import Bind, Result, WriteOutcome
from scheduler.framework.reports import Waited
from scheduler.plugin import Plugin, Reject, Wait
from tests.builders import gang, member, node, pod, pod_group, priority_class
from tests.world import plugged


def waiter(name, seconds=60, calls=None):
    """Holds every pod that is not annotated `free`, and notes its calls."""
    calls = [] if calls is None else calls
    methods = {
        "permit": lambda self, pod, node: None if "free" in pod.annotations else Wait(seconds),
        "reserve": lambda self, pod, node: calls.append(f"reserve {name} {pod.name}"),
        "unreserve": lambda self, pod, node: calls.append(f"unreserve {name} {pod.name}"),
    }
    return type(name, (Plugin,), methods)


FREE = {"annotations": {"free": ""}}


def waiting(world):
    plugin = next(iter(world.plugins.values()))
    return {each.pod.name: each for each in plugin.waiting_pods()}


def allow(world, plugin, name):
    world.plugins[plugin].allow(waiting(world)[name].pod)
    world.run()


@pytest.mark.parametrize("order", ["".join(each) for each in permutations("ABC")])
def test_a_pod_is_bound_only_if_every_plugin_allows_it_whatever_the_order(order):
    for fates in product(["allow", "reject", "timeout"], repeat=3):
        calls = []
        # Each plugin's time is up just after its turn to answer.
        world = plugged(*(waiter(name, 10 * (order.index(name) + 1), calls) for name in "ABC"))
        world.add(node("n1"), pod("p"))
        for turn, (name, fate) in enumerate(zip(order, fates, strict=True)):
            world.advance(9)
            assert (waiting(world)["p"].waiting_for, world.node_of("p")) == (
                set(order[turn:]),
                None,
            )
            if fate == "allow":
                allow(world, name, "p")
                world.advance(1)
                continue
            if fate == "reject":
                world.plugins[name].reject(waiting(world)["p"].pod, "no")
                world.run()
            else:
                world.advance(1)
            reason = "no" if fate == "reject" else f"timeout after waiting {10 * (turn + 1)}s"
            assert (
                world.message("p")
                == f"{name} rejected pod default/p at Permit on node n1: {reason}"
            )
            assert calls[3:] == ["unreserve C p", "unreserve B p", "unreserve A p"]
            assert (waiting(world), world.node_of("p")) == ({}, None)
            break
        else:
            assert (world.node_of("p"), calls) == (
                "n1",
                ["reserve A p", "reserve B p", "reserve C p"],
            )
            assert [each for each in world.reports if isinstance(each, Waited)] == [
                Waited(29, True)
            ]


def test_a_waiting_pod_holds_its_room_and_blocks_nobody():
    world = plugged(waiter("A"))
    world.add(
        node("n1", cpu=3),
        pod("held", cpu=2),
        pod("small", cpu=1, **FREE),
        pod("next", cpu=1, **FREE),
    )
    assert [world.node_of(name) for name in ("held", "small", "next")] == [None, "n1", None]

    world.delete("held")
    assert world.node_of("next") == "n1"


@pytest.mark.parametrize(
    "end", [lambda world: world.delete("p"), lambda world: world.engine.stand_by()]
)
def test_deletion_and_a_lost_lease_unreserve(end):
    calls = []
    world = plugged(waiter("A", calls=calls), waiter("B", calls=calls))
    world.add(node("n1"), pod("p"))
    end(world)
    assert (calls[2:], waiting(world)) == (["unreserve B p", "unreserve A p"], {})


def test_a_refused_binding_unreserves_and_one_that_works_is_told_of():
    calls = []

    class After(Plugin):
        def post_bind(self, pod, node):
            calls.append(f"bound to {node.name}")

    world = plugged(waiter("A", calls=calls), After)
    world.interfere = lambda each: isinstance(each, Bind) and Result(WriteOutcome.REFUSED)
    world.add(node("n1"), pod("p", **FREE))
    world.interfere = lambda command: None
    world.advance(1)
    assert calls == ["reserve A p", "unreserve A p", "reserve A p", "bound to n1"]


def test_a_waiting_victim_is_sent_back_whatever_its_toleration():
    world = plugged(waiter("A"))
    world.add(priority_class("batch", 1, minimum=100, seconds=-1), node("n1", cpu=1))
    world.add(pod("low", cpu=1, priority_class="batch"))
    world.add(pod("p", cpu=1, priority=10, **FREE))
    assert (world.evicted, world.node_of("p"), waiting(world)) == ([], "n1", {})


@pytest.mark.parametrize("method", ["permit", "pre_bind"])
def test_a_pod_that_is_turned_back_evicts_nobody_more_until_it_changes(method):
    def refuse(self, pod, node):
        return Reject("no") if pod.name == "p" and not pod.annotations else None

    world = plugged(type("Refuser", (Plugin,), {method: refuse}))
    world.add(node("n1", cpu=1), pod("first", cpu=1))
    world.add(pod("p", cpu=1, priority=10))
    world.add(pod("second", cpu=1))
    world.advance(3600)
    assert world.evicted == ["first"]

    world.change(pod("p", cpu=1, **FREE))
    assert (world.evicted, world.node_of("p")) == (["first", "second"], "n1")


def test_no_member_is_bound_until_all_have_passed_permit():
    world = plugged(waiter("A"))
    world.add(node("n1"), *gang("g", 2))
    world.add(member("g", 2, **FREE))
    allow(world, "A", "g-0")
    assert [world.node_of(f"g-{n}") for n in range(3)] == [None] * 3
    allow(world, "A", "g-1")
    assert [world.node_of(f"g-{n}") for n in range(3)] == ["n1"] * 3


def test_a_groups_time_out_unreserves_all_of_it():
    calls = []
    world = plugged(waiter("A", calls=calls))
    world.add(
        node("n1"),
        pod_group("g", 2, scheduleTimeoutSeconds=5),
        member("g", 0, **FREE),
        member("g", 1),
    )
    world.advance(5)
    assert calls[2:] == ["unreserve A g-1", "unreserve A g-0"]
    assert world.message("g-0") == "Pod default/g-1 had not passed Permit after 5s."


def test_one_members_failed_pre_bind_binds_nobody():
    class Picky(Plugin):
        def pre_bind(self, pod, node):
            return Reject("no volume") if pod.name == "g-1" else None

    world = plugged(Picky)
    world.add(node("n1"), *gang("g", 2))
    world.advance(60)
    assert not any(isinstance(each, Bind) for each in world.commands)
    assert (
        world.message("g-0") == "Picky rejected pod default/g-1 at pre-bind on node n1: no volume"
    )


def test_a_late_answer_does_not_pass_a_later_attempt():
    world = plugged(waiter("A", 5))
    world.add(node("n1"), pod("p"))
    earlier = waiting(world)["p"].pod
    world.advance(6)
    world.plugins["A"].allow(earlier)
    world.run()
    assert (list(waiting(world)), world.node_of("p")) == (["p"], None)


def test_an_exception_costs_a_preemptor_one_attempt_and_not_its_room():
    blips = [OSError()]

    class Flaky(Plugin):
        def pre_bind(self, pod, node):
            if pod.name == "p" and blips:
                raise blips.pop()

    world = plugged(Flaky)
    world.add(node("n1", cpu=1), pod("first", cpu=1))
    world.add(pod("p", cpu=1, priority=10))
    world.add(pod("second", cpu=1))
    world.advance(1)
    assert (world.evicted, world.node_of("p")) == (["first"], "n1")


def test_no_pre_bind_runs_after_its_gang_was_unreserved():
    calls = []

    class Picky(Plugin):
        def pre_bind(self, pod, node):
            calls.append(pod.name)
            return Reject("no")

    plugged(Picky).add(node("n1"), *gang("g", 3))
    assert calls == ["g-0"]


def test_a_waiting_member_of_a_running_gang_is_sent_back_alone():
    world = plugged(waiter("A"))
    world.add(priority_class("batch", 1, minimum=100, seconds=-1), node("n1", cpu=3))
    world.add(*gang("g", 2, cpu=1, priority_class="batch", **FREE))
    world.add(member("g", 2, cpu=1, priority_class="batch"))
    world.add(pod("p", cpu=1, priority=10, **FREE))
    assert (world.evicted, world.node_of("p")) == ([], "n1")


def test_a_spare_members_nomination_does_not_turn_its_gang_back():
    world = plugged(waiter("A"))
    world.victims_linger = True
    world.add(node("n1"), pod("low", cpu=4, node="n1"), pod_group("g", 3))
    world.add(*(member("g", n, cpu=cpu, priority=9, **FREE) for n, cpu in enumerate([1, 1, 2])))
    world.paused = world.lagging = True
    world.change(pod_group("g", 2))
    world.delete("low")
    world.add(pod("high", cpu=1, priority=99, node="n1"))
    world.paused = world.lagging = False
    world.run()
    assert sum(bool(world.node_of(f"g-{n}")) for n in range(3)) == 2


def test_another_plugins_retry_does_not_set_a_pod_evicting_again():
    refuser = type(
        "A", (Plugin,), {"permit": lambda self, pod, node: Reject("no") if pod.priority else None}
    )
    world = plugged(refuser, type("B", (Plugin,), {"filter": lambda self, pod, node: None}))
    world.add(node("n1", cpu=1), pod("first", cpu=1))
    world.add(pod("p", cpu=1, priority=10))
    world.add(pod("second", cpu=1))
    world.plugins["B"].retry()
    world.advance(60)
    assert world.evicted == ["first"]


def test_a_member_that_a_plugin_keeps_out_makes_no_quorum():
    world = plugged(
        type("A", (Plugin,), {"pre_enqueue": lambda self, pod: "free" in pod.annotations})
    )
    world.add(node("n1"), pod_group("g", 2), member("g", 0, **FREE), member("g", 1))
    assert world.message("g-0").endswith("has 1 of 2 members.")
    world.change(member("g", 1, **FREE))
    assert (world.node_of("g-0"), world.node_of("g-1")) == ("n1", "n1")
