"""A standby follows the quotas."""

import pytest

from scheduler.plugins.holds.slips import Slipped
from scheduler.plugins.quota.tracker import QuotaTracker
from tests.builders import HOSTNAME, batch, node, pod, quota


def job(name, gpu, **fields):
    return pod(name, gpu=gpu, namespace="a", **batch() | fields)


def following(world):
    """A standby that sees all that the world's engine does."""
    standby = world.make_engine(world.now)
    standby.stand_by()
    show = world.publish

    def show_both(*event):
        show(*event)
        standby.advance(world.now)
        standby.observe(*event)
        while standby.follow():
            pass

    world.publish = show_both
    return standby


def test_a_standby_knows_what_a_team_has_borrowed_although_that_was_never_saved(world):
    standby = following(world)
    world.add(quota("a", 2), quota("z", 6), node("n1", gpu=8), job("a0", 6))
    world.advance(200)
    world.delete("a0")
    standby.lead()
    standby.catch_up()

    known = standby.observers.get(QuotaTracker).fair_share.borrowed("a/a")
    assert known.seconds == pytest.approx(100, rel=0.01)
    assert standby.next_command(urgent=True) is None


def test_a_standby_keeps_nothing_of_jobs_that_have_gone(world):
    standby = following(world)
    world.add(node("n1", gpu=4), quota("a", 8), job("a0", 4, activeDeadlineSeconds=10**6))
    for number in range(1, 20):
        world.add(job(f"a{number}", 4))
        assert world.hold(f"a{number}")
        world.delete(f"a{number}")
    assert len(standby.observers.get(QuotaTracker).waiting.outdated) == 0


@pytest.mark.parametrize("restarts", [[], [20], [95], [20, 95]])
def test_a_job_counts_from_its_hold_after_a_restart_too(world, restarts):
    first = {"nodeSelector": {HOSTNAME: "n1"}}
    world.add(quota("a", 8), quota("b", 8), node("n1", gpu=8), node("n2", gpu=8))
    world.add(pod("in-the-way", gpu=8, namespace="b", **first, **batch(100)))
    steps = {
        1: lambda: world.add(job("held", 8, **first)),
        10: lambda: world.add(job("second", 8)),
        90: lambda: world.delete("in-the-way"),
    }
    for second in range(1, 100):
        world.advance(1)
        world.restart() if second in restarts else steps.get(second, list)()
    world.add(pod("owner", gpu=8, namespace="b", **batch()))
    assert world.evicted == ["second"]


def test_a_standby_forgets_a_promise_that_the_leader_has_withdrawn(world):
    standby = following(world)
    world.add(node("n1", gpu=8), job("ends", 4, **batch(1000)))
    world.add(job("holder", 8))
    world.advance(700)
    world.add(job("foreign", 4, node="n1"))
    standby.lead()
    while standby.busy:
        standby.step()
    slips = [sum(isinstance(x, Slipped) for x in each.reports) for each in (world, standby)]
    assert slips == [1, 0]
