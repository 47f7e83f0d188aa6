"""A promise behind a toleration outlasts a restart, and slips only for a counted cause."""

import pytest

from scheduler.framework.commands import DeleteVictim, Result, WriteOutcome
from scheduler.plugin import Plugin
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    disruption_budget,
    gang,
    node,
    pod,
    priority_class,
    spread,
    taint,
    term,
)
from tests.engine.holds import WEB, batch, half_taken, promise, slips, urgent
from tests.world import plugged


@pytest.fixture
def held():
    world = half_taken()
    world.add(urgent())
    return world


def test_a_gang_that_is_deleted_does_not_slip():
    world = half_taken()
    world.add(*gang("g", 2, cpu=1, priority=100))
    world.delete("g-0")
    assert (slips(world), world.engine.cluster.reservations) == ([], {})


def test_a_restart_keeps_the_hold(held):
    held.add(batch("late"))
    held.restart()
    held.advance(540)
    assert (held.node_of("urgent"), held.evicted, slips(held)) == ("n1", ["old"], [])


def test_a_promise_is_read_back_so_that_a_slip_while_tenure_was_down_is_counted(held):
    held.update(priority_class("batch", 10, minimum=1000, seconds=900))
    held.restart()
    assert (promise(held), slips(held)) == ((900, "n1"), [("urgent", "downtime")])


def forged(time, cpu=2):
    message = f"It starts by {time} on n1, plus its victims' grace period."
    condition = {"type": "PodScheduled", "status": "False", "message": message}
    return urgent("forger", cpu) | {"status": {"conditions": [condition]}}


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59.999999Z", "0001-01-01T00:00:00Z"])
def test_a_time_that_could_not_be_written_again_is_no_promise(time):
    world = half_taken()
    world.add(forged(time, cpu=64))
    assert slips(world) == []


def test_a_pod_whose_turns_keep_failing_loses_its_hold():
    class Picky(Plugin):
        def filter(self, pod, node):
            if pod.name == "forger":
                raise KeyError("price")

    world = plugged(Picky)
    world.add(node("n1", cpu=2), forged("2999-01-01T00:00:00Z"), urgent("late"))
    assert world.node_of("late") is None
    for _ in range(20):
        world.advance(1)
    assert (world.node_of("late"), slips(world)) == ("n1", [("forger", "downtime")])


def stuck(world):
    world.victims_linger = True
    world.advance(600)


def refused(world):
    world.interfere = lambda x: (
        Result(WriteOutcome.REFUSED) if isinstance(x, DeleteVictim) else None
    )
    world.advance(545)


def resized(world):
    world.add(pod("peer", priority=100))
    world.change(pod("peer", cpu=1))


@pytest.mark.parametrize(
    ("cause", "mishap"),
    [
        ("earlier_pod", lambda world: world.add(urgent("first", 1, priority=200))),
        ("node", lambda world: world.delete("n1", "Node")),
        ("node", lambda world: world.change(node("n1", cpu=2, taints=[taint("broken")]))),
        ("policy", lambda w: w.change(priority_class("batch", 10, minimum=1000, seconds=900))),
        ("resized", resized),
        ("resized", lambda world: world.change(urgent(cpu=3))),
        ("stuck", stuck),
        ("stuck", refused),
        ("other_scheduler", lambda world: world.add(batch("foreign", node="n1", scheduler="x"))),
    ],
)
def test_a_slip_is_counted_once_with_its_cause(held, cause, mishap):
    mishap(held)
    assert slips(held) == [("urgent", cause)]


@pytest.mark.parametrize("trouble", ["lagging", "paused", "victims_linger"])
@pytest.mark.parametrize("seconds", [35, 36, 65, 100, 200])
def test_a_start_after_the_victims_grace_period_is_one_slip(held, trouble, seconds):
    held.advance(539)
    setattr(held, trouble, True)
    held.advance(1 + seconds)
    setattr(held, trouble, False)
    held.delete("old") if trouble == "victims_linger" else held.run()
    held.advance(20)
    assert (held.node_of("urgent"), slips(held)) == ("n1", [("urgent", "stuck")] * (seconds > 35))


@pytest.mark.parametrize(("seconds", "expected"), [(35, []), (36, [("urgent", "downtime")])])
def test_so_it_is_if_the_victims_go_while_tenure_is_down(held, seconds, expected):
    held.victims_linger = True
    held.advance(540 + seconds)
    del held.objects["Pod", "old"]
    held.restart()
    assert (held.node_of("urgent"), slips(held)) == ("n1", expected)


def test_a_restart_while_the_victims_go_keeps_the_zone_too():
    world = half_taken()
    world.victims_linger = True
    alone = affinity(far=[term(ZONE, WEB)])
    world.add(node("n2", cpu=1, labels={ZONE: "x"}), urgent(affinity=alone))
    world.advance(545)
    world.restart()
    world.add(batch("web", labels=WEB))
    assert (world.nominated("urgent"), world.node_of("web")) == ("n1", None)
    world.delete("old")
    assert (world.node_of("urgent"), slips(world)) == ("n1", [])


def test_a_nominee_whose_node_went_while_tenure_was_down_slips(held):
    held.victims_linger = True
    held.advance(545)
    del held.objects["Pod", "old"], held.objects["Node", "n1"]
    held.restart()
    assert (held.shown_node("urgent"), slips(held)) == (None, [("urgent", "downtime")])


def test_a_strict_budget_is_a_cause_and_no_room_is_held_against_it():
    world = half_taken(strictBudgets=True)
    world.add(disruption_budget("b", {"app": "old"}, allowed=1), urgent())
    assert promise(world) == (600, "n1")
    world.change(disruption_budget("b", {"app": "old"}, allowed=0))
    assert (promise(world), slips(world)) == (None, [("urgent", "budget")])
    world.change(disruption_budget("b", {"app": "old"}, allowed=1))
    assert promise(world) == (600, "n1")


def test_an_earlier_pod_elsewhere_in_the_zone_is_a_cause():
    world = half_taken()
    world.add(
        node("n2", cpu=1, labels={ZONE: "x"}), urgent(affinity=affinity(far=[term(ZONE, WEB)]))
    )
    world.add(urgent("first", 1, priority=200, labels=WEB, nodeSelector={HOSTNAME: "n2"}))
    assert slips(world) == [("urgent", "earlier_pod")]


@pytest.mark.parametrize(
    ("cause", "rule"),
    [
        ("spread", {"labels": WEB, "topologySpreadConstraints": [spread(HOSTNAME, WEB)]}),
        ("other", {"affinity": affinity(near=[term(ZONE, {"anchor": "yes"})])}),
    ],
)
def test_a_pod_that_the_holder_needs_cannot_be_held(cause, rule):
    world = half_taken()
    world.add(node("n2", cpu=1, labels={ZONE: "x"}), pod("w1", node="n1", labels=WEB, priority=100))
    world.add(pod("w2", node="n2", labels=WEB | {"anchor": "yes"}), urgent(**rule))
    world.delete("w2")
    world.advance(540)
    assert slips(world) == [("urgent", cause)]
