"""Protected pods, and an urgent one that waits for them."""

from scheduler.plugins.holds.slips import Slipped
from tests.builders import (
    ZONE,
    node,
    pod,
    priority_class,
)
from tests.engine.test_histories import promised
from tests.world import START, World, with_args

WEB = {"app": "web"}
CLASSES = [
    priority_class("batch", 10, minimum=1000, seconds=600),
    priority_class("brief", 10, minimum=1000, seconds=100),
]


def batch(name, cpu=1, **fields):
    return pod(name, cpu=cpu, priority_class="batch", **fields)


def urgent(name="urgent", cpu=2, priority=100, **fields):
    return pod(name, cpu=cpu, priority=priority, **fields)


def half_taken(**args):
    """At 60 s, with one of two CPUs protected until 600 s."""
    world = World(with_args("PreemptionToleration", **args))
    world.add(*CLASSES, node("n1", cpu=2, labels={ZONE: "x"}), batch("old", labels={"app": "old"}))
    world.advance(60)
    return world


def promise(world, name="urgent"):
    told = promised(world.objects["Pod", name])
    return told and (told[0] - START, told[1])


def slips(world):
    return [(each.pod.name, each.cause) for each in world.reports if isinstance(each, Slipped)]
