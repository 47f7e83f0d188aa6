"""Guarantees, limits, borrowing and taking back."""

import pytest

from scheduler.framework.reports import Notice
from scheduler.plugins.holds.slips import Slipped
from scheduler.plugins.quota.status import SetQuotaStatus
from scheduler.plugins.quota.tracker import QuotaTracker
from tests.builders import (
    batch,
    claims,
    device_class,
    disruption_budget,
    gang,
    member,
    node,
    pod,
    pod_group,
    priority_class,
    quota,
    resource_claim,
    resource_slice,
    wanted,
)
from tests.world import World

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"


def job(name, gpu=1, **fields):
    """Its namespace is the first letter of its name."""
    return pod(name, gpu=gpu, namespace=name[0], **batch() | fields)


def jobs(team, count, gpu=1, **fields):
    return [job(f"{team}{i}", gpu, **fields) for i in range(count)]


def one_by_one(world, *manifests):
    for each in manifests:
        world.advance(1)
        world.add(*each if isinstance(each, list) else [each])


def running(world):
    pods = (name for kind, name in world.objects if kind == "Pod")
    return sorted(name for name in pods if world.node_of(name))


def reason(world, name):
    return world.condition(name).get("reason")


def notices(world):
    return [(x.regarding.name, x.message) for x in world.reports if isinstance(x, Notice)]


@pytest.fixture
def shared(world):
    """Two teams, with a node's worth each."""
    world.add(node("n1", gpu=8), node("n2", gpu=8), quota("a", 8), quota("b", 8))
    return world


def test_the_owner_takes_back_what_was_borrowed_whatever_its_priority(shared):
    one_by_one(shared, *jobs("b", 2, 8, priority=1000), job("a0", 8))
    assert (shared.evicted, running(shared)) == (["b1"], ["a0", "b0"])
    shared.add(job("b2", 8, priority=1000))
    shared.advance(3600)
    assert shared.evicted == ["b1"]


def test_a_guaranteed_job_withstands_any_other_team_but_not_its_own_or_a_critical_pod(shared):
    one_by_one(shared, job("a0", 8), job("b0", 8), job("x0", 8, priority=1000))
    assert shared.evicted == []
    shared.add(job("a1", 8, priority=1))
    assert shared.evicted == ["a0"]
    shared.add(job("x1", 8, priority=2_000_000_000))
    assert shared.evicted == ["a0", "b0"]
    shared.add(job("b1", 8))
    assert shared.node_of("b1") is None


def test_borrowers_go_by_priority_and_so_do_namespaces_without_a_quota(shared):
    one_by_one(shared, job("b0", 8), job("x0", 8), job("b1", 8))
    assert shared.evicted == []
    one_by_one(shared, job("y0", 8, priority=1), job("a0", 8, priority=-5))
    assert shared.evicted == ["x0", "y0"]


def test_nothing_is_taken_back_from_another_scheduler_or_from_a_pod_that_asks_for_no_gpu(world):
    world.add(node("n1", gpu=8), node("n2", gpu=8, cpu=4), quota("a", 8))
    world.add(job("x0", 8, node="n1", scheduler="other"), job("x1", None, cpu=4, node="n2"))
    world.add(job("a0", 8, cpu=1))
    assert (world.evicted, world.node_of("a0")) == ([], None)
    assert "But that is an amount and not a place" in world.message("a0")


def test_a_job_that_straddles_the_guarantee_borrows_and_smaller_ones_behind_it_do_not(world):
    world.add(node("n1", gpu=16), quota("a", 12), quota("b", 4))
    one_by_one(world, job("b0", 8), job("b1", 4), job("a0", 12))
    assert (world.evicted, running(world)) == (["b0"], ["a0", "b1"])


def test_a_quota_of_gpus_alone_does_not_guarantee_zero_cpus(world):
    world.add(node("n1", gpu=8, cpu=8), quota("a", 8))
    one_by_one(world, job("x0", 8, cpu=8), job("a0", 8, cpu=8))
    assert world.evicted == ["x0"]


def test_a_gang_takes_its_share_back_across_nodes_from_a_whole_gang(world):
    world.add(*(node(f"n{i}", gpu=8) for i in range(3)), quota("a", 16), quota("b", 8))
    one_by_one(world, job("b0", 8), gang("bg", 2, gpu=8, namespace="b", priority=9))
    world.add(job("b9", 8, priority=-1), *gang("ag", 2, gpu=8, namespace="a"))
    assert running(world) == ["ag-0", "ag-1", "b0"]


def test_members_above_the_minimum_borrow_and_go_singly(shared):
    members = (member("g", i, gpu=4, namespace="b") for i in range(4))
    shared.add(pod_group("g", 2, namespace="b"), *members)
    one_by_one(shared, job("a0", 4), job("a1", 4), job("a2", 4, priority=-1))
    assert (len(shared.evicted), running(shared)[:2], len(running(shared))) == (2, ["a0", "a1"], 4)


def test_the_borrower_keeps_its_toleration_and_the_owner_its_promise(shared):
    shared.add(priority_class("batch", 100, minimum=1000, seconds=1800))
    one_by_one(shared, *jobs("b", 4, 4, priority_class="batch"), job("a0", 8))
    promise = shared.hold("a0")
    assert promise["startsBy"] == "2030-01-01T00:30:04Z"
    assert "It is within its team's guarantee." in shared.message("a0")
    shared.delete("b2")
    shared.add(job("b4", 4, priority_class="batch"), job("a1", 1))
    shared.restart()
    shared.advance(1798)
    assert (shared.evicted, shared.node_of("b4"), shared.hold("a0")) == ([], None, promise)
    shared.advance(1)
    assert (shared.evicted, shared.node_of("a0")) == (["b3"], promise["node"])


def test_the_owner_waits_out_a_young_borrower_to_spare_an_old_one(shared):
    shared.add(priority_class("batch", 0, minimum=1000, seconds=1800))
    shared.add(job("x0", 8, priority_class="batch"))
    shared.advance(86400)
    one_by_one(shared, job("x1", 8, priority_class="batch"), job("a0", 8))
    shared.advance(1800)
    assert (shared.evicted, running(shared)) == (["x1"], ["a0", "x0"])


def test_only_as_many_jobs_are_promised_a_start_as_the_guarantee_covers(shared):
    shared.add(priority_class("batch", 0, minimum=1000, seconds=1800))
    one_by_one(shared, *jobs("x", 2, 8, priority_class="batch"), jobs("a", 3, 4))
    assert [bool((shared.hold(f"a{i}") or {}).get("startsBy")) for i in range(3)] == [1, 1, 0]


def test_a_promise_that_a_new_guarantee_breaks_is_counted(shared):
    shared.add(priority_class("batch", 0, minimum=1000, seconds=1800))
    one_by_one(shared, *jobs("b", 2, 8, priority_class="batch"), job("a0", 8))
    shared.change(quota("b", 16))
    assert [x.cause for x in shared.reports if isinstance(x, Slipped)] == ["quota"]
    shared.advance(3600)
    assert shared.evicted == []


def test_a_job_with_a_long_toleration_may_not_borrow_and_is_guaranteed_first(shared):
    shared.add(priority_class("safe", 0, minimum=1000, seconds=7200))
    one_by_one(shared, job("b0", 8), *(job(f"b{i}", 8, priority_class="safe") for i in (1, 2)))
    assert (running(shared), reason(shared, "b2")) == (["b0", "b1"], "WaitingForQuota")
    assert "may not borrow" in shared.message("b2")
    shared.add(job("a0", 8))
    assert shared.evicted == ["b0"]


def test_a_job_at_the_max_says_so_holds_nothing_and_starts_when_its_team_has_room(shared):
    shared.change(quota("a", 4, 4))
    one_by_one(shared, job("a0", 3), job("x0", 8), job("x1", 5), job("a1", 2, priority=0))
    shared.advance(3600)
    assert (reason(shared, "a1"), shared.hold("a1"), shared.evicted) == (
        "WaitingForQuota",
        None,
        [],
    )
    assert shared.message("a1") == (
        "0/2 nodes are available: it asks for 2 nvidia.com/gpu, and ElasticQuota a/a uses 3 of "
        "its max of 4."
    )
    shared.delete("a0")
    assert shared.node_of("a1")


def test_a_job_that_can_never_fit_the_max_is_told_and_blocks_nobody(shared):
    shared.change(quota("a", 4, 8))
    one_by_one(shared, gang("g", 3, gpu=4, namespace="a"), job("a0", 8))
    assert "it can never start, since it asks for 12 nvidia.com/gpu" in shared.message("g-2")
    assert running(shared) == ["a0"]


def test_gangs_under_a_max_do_not_deadlock(world):
    world.add(*(node(f"n{i}", gpu=8) for i in range(32)), quota("a", 0, 80))
    gangs = [gang(f"g{i}", 8, gpu=8, namespace="a") for i in range(3)]
    world.add(*(each for row in zip(*gangs, strict=True) for each in row))
    assert {name[:2] for name in running(world)} == {"g0"}


@pytest.mark.parametrize(("policy", "first"), [("Never", "a8"), ("Always", "a9")])
def test_small_jobs_do_not_starve_a_large_one_at_the_max_unless_it_cannot_come(
    shared, policy, first
):
    shared.change(quota("a", 0, 4))
    one_by_one(shared, *jobs("a", 4, restartPolicy=policy), job("a8", 4), job("a9"))
    for i in range(4):
        shared.delete(f"a{i}")
    assert running(shared) == [first]


def test_at_the_max_a_job_evicts_the_cheapest_of_its_own_team_after_their_toleration(shared):
    shared.add(priority_class("batch", 0, minimum=1000, seconds=100), job("x0", 8))
    shared.change(quota("a", 0, 8))
    one_by_one(shared, *jobs("a", 4, 2, priority_class="batch"), job("a9", 4, priority=5))
    assert shared.evicted == []
    shared.advance(200)
    assert (len(shared.evicted), running(shared)[-2:]) == (2, ["a9", "x0"])


def test_at_the_max_a_job_that_would_find_no_node_evicts_nobody(shared):
    shared.change(quota("a", 0, 8))
    shared.add(job("x0", 4, node="n1", priority=9), job("x1", 4, node="n2", priority=9))
    one_by_one(shared, *jobs("a", 2, 4), job("a9", 8, priority=5))
    shared.advance(600)
    assert shared.evicted == []


def test_a_budget_is_spared_when_taking_back(shared):
    shared.add(disruption_budget("keep", {"app": "kept"}, namespace="x", allowed=0))
    one_by_one(shared, job("x0", 8), job("x1", 8, labels={"app": "kept"}), job("a0", 8))
    assert shared.evicted == ["x0"]


def test_a_team_of_several_namespaces_and_who_wins_a_namespace(world):
    one_by_one(world, quota("a", 0, 2, namespaces="c, d,b"), quota("b", 0, 1, namespaces="d"))
    world.add(node("n1", gpu=8))
    one_by_one(world, job("c0"), job("d0"), job("a0"), job("b0"), job("b1"))
    assert running(world) == ["b0", "c0", "d0"]
    assert {name for name, text in notices(world) if "both cover the namespace" in text} == {*"ab"}


def test_a_quota_for_each_model(world):
    world.add(*(node(x, gpu=8, labels={"model": x}) for x in ("h100", "a100", "t4")))
    world.add(quota("a", 0, 0, name="a-t4", node_selector="model=t4"))
    world.add(quota("a", 8, name="a-h100", node_selector="model in (h100)"))
    one_by_one(world, *(job(f"x-{x}", 8, node=x) for x in ("h100", "a100")), *jobs("a", 2, 8))
    assert (world.evicted, world.node_of("a0"), world.node_of("a1")) == (["x-h100"], "h100", None)
    assert "1 node(s) were beyond the team's quota" in world.message("a1")
    world.add(job("a2", nodeSelector={"model": "t4"}))
    assert reason(world, "a2") == "WaitingForQuota"


def test_a_department_takes_its_share_back_for_any_of_its_teams(world):
    world.add(*(node(f"n{i}", gpu=8) for i in range(3)), quota("d", 16), quota("x", 8))
    world.add(quota("a", 8, parent="d/d"), quota("b", 8, parent="d/d"))
    one_by_one(world, *jobs("x", 3, 8), *jobs("a", 3, 8))
    assert running(world) == ["a0", "a1", "x0"]
    world.add(job("b0", 8))
    assert running(world) == ["a0", "b0", "x0"]


def test_a_guarantee_comes_back_from_a_sibling_that_fills_the_departments_max(shared):
    shared.add(quota("d", 8, 8), quota("p", 4, parent="d/d"), quota("q", 4, parent="d/d"))
    one_by_one(shared, *jobs("p", 2, 4, priority=7), job("q0", 4), job("q1", 4, priority=-1))
    assert (shared.evicted, running(shared)) == (["p1"], ["p0", "q0"])


def test_devices_from_claims_count_and_a_shared_claim_once(world):
    world.add(node("n1"), device_class(), resource_slice("n1", 8, node="n1"))
    world.add(quota("a", None, {DEVICES: "3"}))
    world.add(*(resource_claim(x, wanted(2), namespace="a") for x in ("shared", "own")))
    users = (
        job(f"a{i}", None, resourceClaims=claims(x)) for i, x in enumerate(["shared"] * 2 + ["own"])
    )
    one_by_one(world, *users)
    assert (running(world), reason(world, "a2")) == (["a0", "a1"], "WaitingForQuota")


@pytest.mark.parametrize(("weight", "share"), [(1, 6), (2, 8)])
def test_a_burst_is_shared_by_weight(world, weight, share):
    world.add(quota("a", 0, weight=weight), quota("b", 0), quota("z", 12))
    one_by_one(world, jobs("a", 20), jobs("b", 20), node("n1", gpu=12))
    assert sum(name < "b" for name in running(world)) == share


@pytest.mark.parametrize("policy", ["Never", "Always"])
def test_the_team_that_has_borrowed_least_lately_goes_first(world, policy):
    world.add(quota("a", 0), quota("b", 0), quota("z", 8), node("n1", gpu=8))
    world.add(job("a-old", 8, restartPolicy=policy))
    world.advance(86400)
    one_by_one(world, jobs("a", 9, 8, restartPolicy=policy), jobs("b", 9, 8, restartPolicy=policy))
    order = []
    for _ in range(12):
        world.delete(*running(world))
        order.append(running(world)[0][0])
        world.advance(3600)
    # The three that were first in line keep their places.
    assert "".join(order).count("b") == 9


def test_what_a_team_has_borrowed_decays_and_survives_a_restart(world):
    def lately():
        return world.engine.observers.get(QuotaTracker).fair_share.borrowed("a/a").seconds

    world.add(quota("a", 2), quota("z", 6), node("n1", gpu=8), job("a0", 6))
    world.advance(3600)
    assert world.objects["ElasticQuota", "a"]["status"] == {"used": {"nvidia.com/gpu": "6"}}
    world.restart()
    world.delete("a0")
    assert lately() == pytest.approx(1800, rel=0.01)
    world.advance(7 * 86400)
    world.restart()
    assert lately() == pytest.approx(900, rel=0.01)
    assert sum(isinstance(each, SetQuotaStatus) for each in world.commands) < 20


@pytest.mark.parametrize(
    ("broken", "field"),
    [
        (quota("b", {"nvidia.com/gpu": "eight"}), "spec.min"),
        (quota("b", {"gpu": "8"}), "spec.min"),
        (quota("b", 8, {"nvidia.com/gpu": "-1"}), "spec.max"),
        (quota("b", 8, node_selector="model: a"), "tenure/node-selector"),
        (quota("b", 8, parent="b/b"), "tenure/parent"),
        (quota("b", 8, parent="gone/gone"), "tenure/parent"),
    ],
)
def test_an_unreadable_quota_stops_only_its_teams_new_jobs(shared, broken, field):
    shared.add(job("b0", 8))
    shared.change(broken)
    one_by_one(shared, job("b1", 1), job("a0", 8), job("x0", 8, priority=9))
    assert (running(shared), shared.evicted) == (["a0", "b0"], [])
    assert f"mend its {field}" in shared.message("b1")
    assert [(name, text.partition(":")[0]) for name, text in notices(shared)] == [("b", field)]


def test_a_mistake_in_the_weight_or_a_misspelt_annotation_stops_nothing(shared):
    shared.change(quota("b", {"requests.nvidia.com/gpu": 8}, weight="high", parnet="a/a"))
    one_by_one(shared, job("x0", 8), job("x1", 8), job("b0", 8))
    assert (len(notices(shared)), shared.evicted) == (2, ["x1"])


def test_quotas_count_from_when_they_come_until_they_go(world):
    world.add(node("n1", gpu=8), job("x0", 8), job("a0", 8))
    world.add(quota("a", 8))
    assert world.evicted == ["x0"]
    world.add(job("x1", 8, priority=1))
    world.delete("a", "ElasticQuota")
    assert (world.evicted, world.engine.precedence.standings) == (["x0", "a0"], {})


def test_it_can_be_turned_off():
    world = World(
        {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "ElasticQuota"}]}}}]}
    )
    world.add(node("n1", gpu=8), quota("a", 0, 0), job("a0"))
    assert running(world) == ["a0"]


def halves(*quotas, borrowers):
    """Two nodes, each with a job of the team and one of no team."""
    world = World()
    world.add(node("n0", gpu=8), node("n1", gpu=8), *quotas)
    for i in range(2):
        one_by_one(world, job(f"a{i}", 4, node=f"n{i}"), job(f"x{i}", 4, node=f"n{i}", **borrowers))
    return world


def test_a_job_at_max_evicts_lesser_ones_if_it_can_then_take_its_share_back():
    world = halves(quota("a", 8, 8), borrowers={})
    one_by_one(world, job("a9", 8, priority=5))
    assert world.node_of("a9")


def test_a_place_in_line_for_the_limit_takes_no_running_job_its_guarantee():
    world = halves(quota("a", 8, 8), borrowers={"priority": 9})
    one_by_one(world, job("y0", 4, priority=1), job("a9", 8, priority=5, preemptionPolicy="Never"))
    assert (reason(world, "a9"), world.evicted) == ("WaitingForQuota", [])


def test_a_limit_holds_whichever_members_of_a_gang_start():
    world = World()
    world.add(
        node("c", cpu=64), node("g", gpu=1), quota("a", None, {"nvidia.com/gpu": "8", "cpu": "8"})
    )
    small = (member("g", i, gpu=1, cpu=1, namespace="a") for i in (1, 2))
    world.add(pod_group("g", 2, namespace="a"), member("g", 0, cpu=30, namespace="a"), *small)
    assert running(world) == []


def test_a_department_without_a_min_guarantees_what_its_teams_do():
    world = World()
    world.add(node("n", gpu=8), quota("d", None, 16), quota("a", 8, parent="d/d"))
    one_by_one(world, job("x0", 8), job("a0", 8))
    assert running(world) == ["a0"]


def test_a_message_follows_the_limit():
    world = World()
    world.add(node("n", gpu=8), quota("a", 0, 4))
    one_by_one(world, job("a0", 3), job("a1", 3))
    world.change(quota("a", 0, 5))
    assert "uses 3 of its max of 5" in world.message("a1")


def test_a_job_that_starts_from_a_hold_keeps_its_guarantee_from_a_later_holder(world):
    world.add(node("n1", gpu=8), node("n2", gpu=8), quota("a", 8), quota("b", 8))
    world.add(job("x1", 8, **batch(100)), job("x2", 8, **batch(1000)))
    world.add(priority_class("never", 0, preemptionPolicy="Never"))
    one_by_one(world, *jobs("a", 2, 8, priority_class="never", **batch(5000)))
    assert all(map(world.hold, ("a0", "a1")))

    world.advance(10)
    world.delete("x1")
    world.add(job("b0", 8))

    assert (world.evicted, running(world)) == (["x2"], ["a0", "b0"])
    assert "guarantee" not in world.message("a1")
