"""A start that slips is blamed on what delayed it."""

import pytest

from scheduler.framework.commands import Bind, Result, WriteOutcome
from scheduler.plugins.holds.slips import Slipped
from tests.builders import HOSTNAME, affinity, batch, gang, node, pod, priority_class, term
from tests.devices.cluster import cluster, own


def causes(world):
    return [(x.pod.name, x.cause) for x in world.reports if isinstance(x, Slipped)]


def test_a_gang_whose_last_binding_is_delayed_is_protected_for_longer(world):
    def lose(command):
        lost = isinstance(command, Bind) and command.pod.name == "g-1"
        return Result(WriteOutcome.UNKNOWN) if lost else None

    world.add(priority_class("p", 0, minimum=100, seconds=8), node("n1", gpu=8), node("n2", gpu=8))
    world.interfere = lose
    world.add(*gang("g", 2, gpu=8, priority_class="p"))
    home = {"kubernetes.io/hostname": world.node_of("g-0")}
    world.add(pod("urgent", gpu=8, priority=10, nodeSelector=home))
    # The group of a gang that has ended is no change of policy.
    world.add(*gang("ended", 2, cpu=1))
    for name in ("ended-0", "ended-1"):
        world.delete(name)
    world.delete("ended", "PodGroup")

    world.advance(20)

    assert {x.cause for x in world.reports if isinstance(x, Slipped)} == {"late_binding"}


def after_a_late_deallocation(seconds):
    world = cluster(1, 1)
    world.add(*own("ends", 1, **batch(100)))
    world.add(*own("next", 1, **batch(100)))
    assert "It starts by" in world.message("next")
    world.advance(100)
    world.delete("ends")
    world.advance(seconds)
    return world


@pytest.mark.parametrize(("seconds", "slips"), [(12, []), (30, [("next", "late_binding")])])
def test_a_pod_that_is_placed_in_time_slips_if_its_claim_keeps_it_waiting(seconds, slips):
    world = after_a_late_deallocation(seconds)
    world.reconcile()
    assert (world.node_of("next"), causes(world)) == ("n0", slips)


def test_so_does_one_that_waits_for_that_pod_to_end():
    world = after_a_late_deallocation(1)
    world.add(*own("last", 1, **batch(100)))
    assert "It starts by" in world.message("last")
    world.advance(29)
    world.reconcile()
    world.advance(90)
    assert causes(world) == [("next", "late_binding"), ("last", "late_binding")]


def test_a_gang_that_is_dissolved_elsewhere_is_not_to_blame(world):
    world.add(node("n1", gpu=8), pod("ends", gpu=8, **batch(100)), node("n2", cpu=2))
    world.add(*gang("elsewhere", 2, cpu=1, nodeSelector={HOSTNAME: "n2"}), pod("next", gpu=8))
    world.delete("elsewhere", "PodGroup")
    world.advance(200)
    assert causes(world) == [("next", "overrun")]


def test_an_earlier_holder_that_has_always_fitted_beside_it_is_not_to_blame(world):
    world.add(priority_class("p", 0, minimum=5000, seconds=600), node("n1", gpu=8))
    world.add(pod("protected", gpu=8, priority_class="p"), pod("x", priority=99, labels={"a": "x"}))
    world.add(pod("beside", gpu=4, priority=20))
    near = affinity(near=[term(HOSTNAME, {"a": "x"})])
    world.add(pod("holder", gpu=4, priority=10, affinity=near))
    world.delete("x")
    world.advance(610)
    assert causes(world) == [("holder", "other")]
