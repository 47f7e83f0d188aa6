"""A defect in one write or report costs its pod a retry, and the process nothing."""

import asyncio
from types import SimpleNamespace

import pytest

from scheduler.framework.reports import Fault, Scheduled
from scheduler.service.driver import Driver
from scheduler.service.metrics import Metrics
from tests.builders import node, pod
from tests.world import World


@pytest.mark.parametrize("broken", ["write", "report"])
def test_an_exception_in_a_write_or_a_report_is_logged_and_the_pods_are_bound(broken):
    world, told, defects = World(), [], [KeyError("defect")]
    for manifest in (node("n1"), pod("a"), pod("b")):
        world.create(manifest)
    for event in world.take_unseen():
        world.engine.observe(*event)

    async def write(command):
        if broken == "write" and defects:
            raise defects.pop()
        return world.apply(command)

    def tell(report, took):
        if broken == "report" and isinstance(report, Scheduled) and defects:
            raise defects.pop()
        told.append(report)

    async def drive():
        driver = Driver(
            world.engine,
            write,
            SimpleNamespace(dropped=0, oldest=None),
            Metrics(world.engine, lambda: True, "tenure"),
            SimpleNamespace(tell=tell),
            concurrency=1,
            fresh=lambda: True,
            leading=lambda: True,
        )
        running = asyncio.create_task(driver.run())
        for _ in range(3000):
            await asyncio.sleep(0.01)
            if world.node_of("a") and world.node_of("b") and told:
                break
        assert not running.done()

    asyncio.run(drive())
    assert world.node_of("a") == world.node_of("b") == "n1"
    assert [str(each.error) for each in told if isinstance(each, Fault)] == ["'defect'"]
