"""A defect that one pod trips costs that pod a retry, and the others nothing."""

import pytest

from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.operations.bind import Bindings
from scheduler.engine.operations.binding_cycle import BindingCycles
from scheduler.engine.operations.evict import Evictions
from scheduler.engine.operations.status import StatusWrites
from scheduler.engine.queue import Queue
from scheduler.plugins.holds.promises import Promises
from tests.builders import gang, node, pod
from tests.world import World


class Tolerant(World):
    def hear(self, report):
        self.reports.append(report)


@pytest.mark.parametrize(
    "odd", [[pod("g-0", cpu=2, priority=10)], gang("g", 2, cpu=1, priority=10)], ids=["pod", "gang"]
)
@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    ("part", "method"),
    [
        (Promises, "decided"),
        (Lifecycle, "reject"),
        (Evictions, "start"),
        (Evictions, "settle"),
        (Evictions, "settle_dry_run"),
        (Evictions, "next"),
        (BindingCycles, "start"),
        (Bindings, "start"),
        (Bindings, "next"),
        (Bindings, "settle"),
        (StatusWrites, "settle"),
        (Queue, "step"),
    ],
)
def test_an_exception_while_acting_on_a_decision_costs_a_retry(
    monkeypatch, odd, part, method, after
):
    world, real, raised = Tolerant(), getattr(part, method), []

    def once(*args, **kwargs):
        if raised:
            return real(*args, **kwargs)
        raised.append(KeyError("other-namespace/secret"))
        if after:
            real(*args, **kwargs)
        raise raised[0]

    world.add(node("n1", cpu=2), pod("low", cpu=2))
    monkeypatch.setattr(part, method, once)
    world.add(*odd)
    world.add(pod("bystander"))
    assert world.node_of("bystander") == "n1"
    assert "secret" not in str(world.objects)

    world.advance(70)
    assert [x.error for x in world.reports if getattr(x, "error", None)] == raised != []
    assert (world.evicted, world.node_of("g-0")) == (["low"], "n1")
