"""A quota that is mistyped costs no running job its guarantee, and harms no other team."""

import pytest

from tests.builders import node, quota
from tests.quota.test_rules import job, jobs, one_by_one, reason, running
from tests.world import World


def cluster(nodes, *manifests):
    world = World()
    world.add(*(node(f"n{i}", gpu=8, cpu=64, labels={"m": "h"}) for i in range(nodes)), *manifests)
    return world


@pytest.mark.parametrize(
    "other", [quota("c", {"cpu": "4", "gpu": "2"}), quota("c", {"cpu": "0"}, name="second")]
)
def test_a_quota_that_is_not_in_force_adds_no_resource_to_the_guarantees(other):
    world = cluster(1, quota("a", 8), quota("c", 0))
    one_by_one(world, job("a0", 8, cpu=1), job("x0", 8, cpu=1, priority=1))
    world.advance(1)
    world.delete("c", "ElasticQuota") if other["metadata"]["name"] == "c" else None
    world.add(other)
    assert running(world) == ["a0"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "typo", [{"node_selector": "m: h"}, {"namespaces": "l; m"}, {"parent": "no/such"}]
)
def test_a_typo_costs_no_job_its_guarantee(typo, restart):
    fields = {"name": "h", "node_selector": "m=h", "namespaces": "l"}
    world = cluster(1, quota("a", 0, name="all"))
    one_by_one(world, quota("a", 8, **fields), job("l0" if "namespaces" in typo else "a0", 8))
    one_by_one(world, job("x0", 8, priority=1))
    world.change(quota("a", 8, **fields | typo))
    world.restart() if restart else None
    assert (world.node_of("x0"), world.evicted) == (None, [])


def department():
    return quota("d", 16, 24), quota("a", 8, parent="d/d"), quota("b", 8, parent="d/d")


@pytest.mark.parametrize("restart", [False, True])
def test_a_sibling_keeps_its_guarantee(restart):
    world = cluster(3, *department(), quota("z", 8))
    one_by_one(world, job("a0", 8), job("a1", 8), job("b0", 8))
    world.change(quota("a", {"gpu": "8"}, parent="d/d"))
    world.restart() if restart else None
    one_by_one(world, job("z0", 8))
    assert running(world) == ["a0", "b0", "z0"]


def test_what_the_team_had_borrowed_can_still_be_taken_back():
    world = cluster(2, *department())
    one_by_one(world, *jobs("a", 2, 8))
    world.change(quota("a", 8, parent="d/typo"))
    one_by_one(world, job("b0", 8))
    assert running(world) == ["a0", "b0"]


def test_the_team_still_counts_towards_its_department():
    world = cluster(4, *department())
    one_by_one(world, job("a0", 8), *jobs("b", 3, 8))
    world.change(quota("a", 8, parent="d/typo"))
    assert reason(world, "b2") == "WaitingForQuota"


def test_a_limit_on_a_misspelt_resource_stops_the_team():
    world = cluster(1, quota("a", None, {"gpu": "4"}))
    one_by_one(world, job("a0", 8))
    assert "mend its spec.max" in world.message("a0")
