"""A start that slips is blamed on what delayed it."""

from scheduler.framework.commands import Bind, Result, WriteOutcome
from scheduler.plugins.holds.promises import Slipped
from tests.builders import gang, node, pod, priority_class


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
