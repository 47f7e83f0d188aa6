"""The victim order that loses least work, and strict budgets."""

import pytest

from scheduler.framework.commands import DeleteVictim
from scheduler.framework.reports import Preempted
from scheduler.objects.meta import rfc3339
from tests.builders import disruption_budget, gang, node, pod
from tests.world import START, World, with_args

WEB = {"app": "web"}
URGENT = pod("urgent", cpu=2, priority=100)
OVER_BUDGET = "Making room would violate a PodDisruptionBudget."


def running(name, on, cpu, age, saved=None, **fields):
    annotations = saved and {"tenure/checkpoint-time": saved}
    status = {"startTime": rfc3339(START - age)}
    return pod(name, cpu=cpu, node=on, annotations=annotations, **fields) | {"status": status}


def evicted(*manifests, order="LeastWorkLost"):
    world = World(with_args("PreemptionToleration", victimOrder=order))
    world.add(*manifests, URGENT)
    return world.evicted


@pytest.mark.parametrize(("order", "victim"), [("StartTime", "wide"), ("LeastWorkLost", "narrow")])
@pytest.mark.parametrize(
    "cluster",
    [
        [node("a", cpu=10), running("wide", "a", 8, 100), running("narrow", "a", 2, 200)],
        [
            *(node("a", cpu=8), running("wide", "a", 8, 100)),
            *(node("b", cpu=2), running("narrow", "b", 2, 200)),
        ],
    ],
    ids=["within a node", "across nodes"],
)
def test_work_is_resources_times_time(cluster, order, victim):
    assert evicted(*cluster, order=order) == [victim]


@pytest.mark.parametrize(
    ("saved", "victim"),
    [
        ("2029-12-31T23:59:50Z", "old"),
        ("2030-01-01T00:59:50+01:00", "old"),
        ("2029-12-31T23:50:00Z", "young"),
        ("a minute ago", "young"),
        ("2031-01-01T00:00:00Z", "old"),
    ],
)
def test_work_counts_from_the_checkpoint(saved, victim):
    pods = running("old", "a", 2, 1000, saved), running("young", "a", 2, 100)
    assert evicted(node("a"), *pods) == [victim]


def test_priorities_and_budgets_rank_before_work():
    nodes = [node(name, cpu=2) for name in "abc"]
    pods = running("high", "a", 2, 1, priority=5), running("covered", "b", 2, 1, labels=WEB)
    budget = disruption_budget("b", WEB, allowed=0)
    assert evicted(*nodes, *pods, running("old", "c", 2, 1000), budget) == ["old"]


@pytest.mark.parametrize(
    ("saved", "lost"), [(None, 1000), ("2029-12-31T23:59:50Z", 10), ("2031-01-01T00:00:00Z", 0)]
)
def test_the_time_lost_is_reported(world, saved, lost):
    world.add(node("a", cpu=2), running("old", "a", 2, 1000, saved), URGENT)
    assert [each.lost for each in world.reports if isinstance(each, Preempted)] == [lost]


@pytest.fixture(params=["PreemptionToleration", "DefaultPreemption"])
def strict(request):
    config = with_args(request.param, strictBudgets=True)
    config["profiles"][0]["plugins"] = {"postFilter": {"enabled": [{"name": request.param}]}}
    return World(config)


@pytest.mark.parametrize("selector", [WEB, {}], ids=["by label", "an empty selector"])
def test_a_strict_budget_is_never_violated_and_wakes_the_preemptor(strict, selector):
    strict.add(node("a", cpu=2), pod("web", cpu=2, labels=WEB))
    strict.add(disruption_budget("b", selector, allowed=0), URGENT)
    assert strict.evicted == []
    assert strict.message("urgent").endswith(OVER_BUDGET)

    strict.change(disruption_budget("b", selector, allowed=1))
    deletions = [each for each in strict.commands if isinstance(each, DeleteVictim)]
    assert [(x.dry_run, x.within_budget) for x in deletions] == [(True, True), (False, True)]
    assert strict.node_of("urgent") == "a"


@pytest.mark.parametrize(("allowed", "count"), [(1, 0), (2, 2)])
@pytest.mark.parametrize(
    ("victims", "preemptors"),
    [
        ([pod(name, cpu=2, labels=WEB) for name in "xy"], gang("g", 2, cpu=2, priority=100)),
        (gang("g", 2, cpu=2, labels=WEB), [URGENT]),
    ],
    ids=["a gang preempts", "a gang is the victim"],
)
def test_a_strict_budget_must_cover_all_victims(strict, victims, preemptors, allowed, count):
    strict.add(node("a", cpu=2), node("b", cpu=2), *victims)
    strict.add(disruption_budget("b", WEB, allowed=allowed), *preemptors)
    assert len(strict.evicted) == count
