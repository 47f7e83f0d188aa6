import pytest

from scheduler.framework.commands import (
    Bind,
    DeleteVictim,
    DryRunBind,
    MarkVictim,
    Result,
    SetStatus,
    WriteOutcome,
)
from scheduler.framework.reports import Preempted
from tests.builders import container, disruption_budget, node, pod, priority_class, taint
from tests.world import World


def standing(name, on, priority=0, cpu=1, started="00:00", **fields):
    manifest = pod(name, cpu=cpu, node=on, priority=priority, **fields)
    return manifest | {"status": {"startTime": f"2029-01-01T{started}:00Z"}}


def test_only_as_many_are_evicted_as_needed_and_the_youngest_first(world):
    world.add(node("n1", cpu=3), standing("young", "n1", started="09:00"))
    world.add(standing("old", "n1"), standing("high", "n1", 5, started="10:00"))
    world.add(pod("p", cpu=1, priority=10))

    assert (world.evicted, world.node_of("p")) == (["young"], "n1")


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ([(5, "00:00")], [(4, "00:00"), (4, "00:00")]),
        ([(5, "00:00"), (4, "00:00")], [(5, "00:00"), (3, "00:00")]),
        ([(5, "00:00"), (-(2**31), "00:00")], [(5, "00:00")]),
        ([(5, "01:00"), (5, "09:00")], [(5, "02:00"), (5, "03:00")]),
    ],
    ids=["highest priority", "sum of priorities", "number of victims", "start time"],
)
def test_the_node_is_chosen_by(world, worse, better):
    for name, victims in (("a", worse), ("b", better), ("c", worse)):
        world.add(node(name, cpu=2))
        for n, (priority, started) in enumerate(victims):
            world.add(standing(f"{name}{n}", name, priority, started=started))
    world.add(pod("p", cpu=2, priority=10))

    assert world.node_of("p") == "b"


def test_budgets_rank_before_priorities(world):
    guarded = {"labels": {"app": "guarded"}}
    world.add(node("n1", cpu=2), node("n2", cpu=2), disruption_budget("b", guarded["labels"]))
    world.add(standing("H", "n1", 1000), standing("L", "n1", **guarded))
    world.add(standing("M", "n2", 100, cpu=2, **guarded), pod("P", cpu=1, priority=10000))

    assert world.evicted == ["H"]


def test_a_budget_is_spent_pod_by_pod_and_steers_but_never_forbids(world):
    labels = {"app": "a"}
    world.add(node("n1", cpu=2), node("n2", cpu=2), disruption_budget("b", labels, allowed=1))
    world.add(standing("a1", "n1", labels=labels), standing("a2", "n1", labels=labels))
    world.add(standing("b", "n2", 5, cpu=2, labels=labels), pod("p", cpu=2, priority=10))
    assert world.evicted == ["b"]

    world.add(pod("q", cpu=2, priority=10))
    assert world.evicted == ["b", "a1", "a2"]


def test_the_search_goes_on_past_the_first_candidates_while_all_break_a_budget():
    args = {"minCandidateNodesAbsolute": 1, "minCandidateNodesPercentage": 0}
    world = World({"profiles": [{"pluginConfig": [{"name": "DefaultPreemption", "args": args}]}]})
    world.add(node("n1", cpu=1), node("n2", cpu=1), disruption_budget("b", {"app": "a"}))
    world.add(standing("guarded", "n1", labels={"app": "a"}), standing("free", "n2", 5))
    world.add(pod("p", cpu=1, priority=10))

    assert world.evicted == ["free"]


def test_nobody_is_evicted_unless_the_preemptor_then_fits(world):
    world.add(node("n1", cpu=2), standing("low", "n1"), standing("peer", "n1", 10))
    world.add(pod("p", cpu=2, priority=10))

    assert world.evicted == []
    assert world.message("p") == (
        "0/1 nodes are available: 1 Insufficient cpu. "
        "Evicting pods of lower priority would not make room."
    )
    world.delete("peer")
    assert (world.evicted, world.node_of("p")) == (["low"], "n1")


def test_a_pod_whose_policy_is_never_evicts_nobody(world):
    world.add(node("n1", cpu=1), standing("low", "n1"))
    world.add(pod("p", cpu=1, priority=10, preemptionPolicy="Never"))

    assert world.evicted == []
    assert world.message("p").endswith("It evicts nobody, since its preemptionPolicy is Never.")


def test_a_host_port_is_won_from_its_holder_alone(world):
    web = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    world.add(node("n1"), standing("web", "n1", 5, containers=web), standing("low", "n1"))
    world.add(pod("p", priority=10, containers=web))

    assert (world.evicted, world.node_of("p")) == (["web"], "n1")


def test_absurd_victims_all_have_to_go(world):
    world.add(node("n1"), *(pod(name, memory="8Ei", node="n1") for name in "ab"))
    world.add(pod("p", memory="1Gi", priority=10))

    assert (world.evicted, world.node_of("p")) == (["a", "b"], "n1")


def test_the_writes_go_in_an_order_that_is_safe_to_stop(world):
    world.add(node("n1", cpu=2), standing("a", "n1"), standing("b", "n1"))
    world.add(pod("p", cpu=2, priority=10))

    assert [
        (type(each), each.pod.name, getattr(each, "dry_run", None)) for each in world.commands
    ] == [
        (DryRunBind, "p", None),
        (DeleteVictim, "a", True),
        (DeleteVictim, "b", True),
        (SetStatus, "p", None),
        (MarkVictim, "a", None),
        (MarkVictim, "b", None),
        (DeleteVictim, "a", False),
        (DeleteVictim, "b", False),
        (Bind, "p", None),
    ]


@pytest.fixture
def waiting(world):
    """P has evicted L, which is slow to end."""
    world.victims_linger = True
    world.add(node("n1", cpu=1), node("n2", cpu=1), standing("L", "n1"), standing("M", "n2", 100))
    world.add(pod("P", cpu=1, priority=1000))
    return world


def test_a_preemptor_waits_for_its_victim_through_retries_and_a_restart(waiting):
    waiting.change(node("n1", cpu=1, labels={"a": "b"}))
    waiting.restart()
    waiting.advance(30)

    assert (waiting.evicted, waiting.nominated("P")) == (["L"], "n1")
    assert waiting.message("P").endswith("Waiting for default/L to terminate on node n1.")


def test_a_preemptor_whose_node_is_tainted_looks_elsewhere_at_once(waiting):
    waiting.change(node("n1", cpu=1, taints=[taint("broken")]))
    waiting.delete("M")

    assert (waiting.evicted, waiting.node_of("P")) == (["L", "M"], "n2")


def test_a_preemptor_whose_victim_outstays_its_grace_period_looks_elsewhere(waiting):
    waiting.advance(59)
    assert waiting.evicted == ["L"]
    waiting.advance(1)
    assert (waiting.evicted, waiting.nominated("P")) == (["L", "M"], "n2")


def test_nominated_room_is_kept_from_an_older_pod_of_equal_priority(waiting):
    long_ago = {"creationTimestamp": "2020-01-01T00:00:00Z"}
    waiting.add(pod("peer", cpu=1, priority=1000, preemptionPolicy="Never", metadata=long_ago))
    waiting.delete("L")

    assert (waiting.node_of("P"), waiting.node_of("peer")) == ("n1", None)


def test_a_nomination_that_has_lost_its_room_keeps_nobody_out(world):
    world.victims_linger = True
    world.add(node("n1"), pod("L", memory="10Gi", node="n1"), pod("M", memory="25Gi", priority=100))
    world.add(pod("H", memory="20Gi", priority=1000))
    assert (world.node_of("H"), world.nominated("M")) == ("n1", None)

    world.delete("L")
    world.add(pod("Q", memory="10Gi"))
    assert world.node_of("Q") == "n1"


def test_a_successor_finishes_a_preemption_that_was_cut_short(world):
    world.add(node("n1", cpu=2), standing("a", "n1", 5), standing("b", "n1", 5))

    def die_after_one_deletion(command):
        world.paused = isinstance(command, DeleteVictim) and not command.dry_run

    world.interfere = die_after_one_deletion
    world.add(pod("p", cpu=2, priority=10))
    world.add(node("n2", cpu=2), standing("cheaper", "n2", cpu=2))
    world.interfere, world.paused = lambda command: None, False
    world.restart()

    assert (world.evicted, world.node_of("p")) == (["a", "b"], "n1")


def test_a_victim_that_cannot_be_deleted_costs_its_neighbour_nothing_and_is_passed_over(world):
    world.add(node("n1", cpu=2), standing("a", "n1"), standing("kept", "n1"))
    world.interfere = lambda each: (
        each.pod.name == "kept" and Result(WriteOutcome.REFUSED, "policy")
    )
    world.add(pod("p", cpu=2, priority=10))
    assert world.message("p") == "Preemption on node n1 failed: pod default/kept: policy"

    world.advance(1)
    assert (world.evicted, world.nominated("p")) == ([], None)
    assert world.message("p").endswith(
        "Pod default/kept on node n1 is passed over until 2030-01-01T00:01:00Z: "
        "its deletion was refused."
    )
    world.interfere = lambda command: None
    world.advance(59)
    assert world.node_of("p") == "n1"


@pytest.mark.parametrize(
    "surprise",
    [
        lambda world: world.delete("p"),
        lambda world: world.change(node("n1", cpu=1, taints=[taint("broken")])),
        lambda world: world.change(priority_class("batch", 0, minimum=100, seconds=-1)),
        lambda world: world.add(standing("theirs", "n1", 50)),
        lambda world: world.add(node("empty")),
    ],
)
def test_a_queued_eviction_that_is_no_longer_right_is_not_sent(world, surprise):
    world.add(
        priority_class("batch", 0), node("n1", cpu=1), pod("low", cpu=1, priority_class="batch")
    )
    world.paused = True
    world.add(pod("p", cpu=1, priority=10))
    surprise(world)
    world.paused = False
    world.run()

    assert world.evicted == []


def test_a_victim_whose_binding_was_not_sent_is_sent_back_and_not_deleted(world):
    world.paused = True
    world.add(node("n1", cpu=1), pod("low", cpu=1))
    world.add(pod("p", cpu=1, priority=10))
    world.paused = False
    world.run()

    assert (world.evicted, world.node_of("low"), world.node_of("p")) == ([], None, "n1")


@pytest.mark.parametrize(
    ("surprise", "evicted"),
    [
        (lambda world: world.add(pod("higher", cpu=2, priority=1000)), []),
        (lambda world: world.delete("peer"), ["b"]),
    ],
    ids=["its own scheduler fills the node", "a neighbour ends"],
)
def test_victims_are_spared_when_they_no_longer_help_or_are_needed(world, surprise, evicted):
    world.add(node("n1", cpu=5), standing("peer", "n1", 10))
    world.add(standing("a", "n1"), standing("b", "n1", started="09:00"))
    world.paused = True
    world.add(pod("p", cpu=4, priority=10))
    surprise(world)
    world.paused = False
    world.run()

    assert world.evicted == evicted


def test_a_nomination_that_cannot_be_written_evicts_nobody_and_holds_no_room(world):
    world.add(node("n1", cpu=2), standing("low", "n1"))
    world.interfere = lambda each: (
        isinstance(each, SetStatus) and Result(WriteOutcome.REFUSED, "no")
    )
    world.add(pod("p", cpu=2, priority=10))
    world.add(pod("small", cpu=1))

    assert (world.evicted, world.node_of("small")) == ([], "n1")


def test_a_throttled_deletion_waits_as_long_as_the_server_asks(world):
    world.add(node("n1", cpu=1), standing("low", "n1"))
    throttled = Result(WriteOutcome.DEFERRED, retry_after=30)
    world.interfere = lambda each: isinstance(each, DeleteVictim) and throttled
    world.add(pod("p", cpu=1, priority=10))
    world.interfere = lambda command: None
    world.advance(29)
    assert world.evicted == []
    world.advance(1)
    assert world.evicted == ["low"]


def test_a_deletion_whose_reply_is_lost_is_reported_once_the_watch_shows_it(world):
    world.add(node("n1", cpu=1), standing("low", "n1"))
    world.interfere = lambda each: (
        isinstance(each, DeleteVictim)
        and not each.dry_run
        and world.apply(each)
        and Result(WriteOutcome.UNKNOWN)
    )
    world.add(pod("p", cpu=1, priority=10))

    assert [each.victim.name for each in world.reports if isinstance(each, Preempted)] == ["low"]


def test_a_returning_leader_honours_the_victims_that_another_took_meanwhile(world):
    world.interfere = lambda command: Result(WriteOutcome.DEFERRED)
    world.add(node("n1", cpu=1), node("n2", cpu=1), standing("v2", "n2", 5))
    world.paused = True
    world.add(pod("p", cpu=1, priority=10))
    in_flight = world.engine.next_command(urgent=True)
    world.engine.stand_by()
    world.engine.settle(in_flight, Result(WriteOutcome.DEFERRED))
    world.add(standing("v1", "n1"))
    world.terminate("v2")
    world.change(pod("p", cpu=1) | {"status": {"nominatedNodeName": "n2"}})
    world.engine.lead()
    world.interfere, world.paused = lambda command: None, False
    world.advance(5)

    assert (world.evicted, world.nominated("p")) == ([], "n2")
