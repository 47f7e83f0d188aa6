"""A pod that does not start does little harm, and leaves no false mark behind."""

import pytest

from scheduler.framework.commands import (
    Bind,
    DeleteVictim,
    DryRunBind,
    MarkVictim,
    Result,
    WriteOutcome,
)
from tests.builders import gang, member, node, pod, priority_class

DENIED = Result(WriteOutcome.REFUSED, "denied by a policy")


def fill(world, count, **fields):
    for n in range(count):
        world.add(node(f"n{n}", cpu=1), pod(f"low{n}", cpu=1, node=f"n{n}", **fields))


def refuse(world, kinds, name, result=DENIED):
    world.interfere = lambda each: (
        isinstance(each, kinds)
        and each.pod.name == name
        and not getattr(each, "dry_run", False)
        and result
    )


def marked(world, name):
    return world.condition(name, "DisruptionTarget").get("status")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "urgent",
    [[pod("g-0", cpu=1, priority=10)], gang("g", 1, cpu=1, priority=10)],
    ids=["pod", "gang"],
)
def test_a_preemptor_whose_victims_get_stuck_twice_takes_no_third(world, urgent, restarts):
    world.victims_linger = True
    fill(world, 5, terminationGracePeriodSeconds=1)
    world.add(*urgent)
    for seconds in (20, 20, 20, 20, 3600):
        world.advance(seconds)
        if restarts:
            world.restart()

    assert (world.evicted, world.nominated("g-0")) == (["low0", "low1"], None)
    assert world.message("g-0").endswith(
        "It has evicted pods 2 times without starting, so it evicts nobody while victims are stuck."
        " Pod default/low0 on node n0 should have terminated by 2030-01-01T00:00:01Z, but is still"
        " there. Pod default/low1 on node n1 should have terminated by 2030-01-01T00:00:32Z, but is"
        " still there."
    )
    world.delete("low0")
    assert world.node_of("g-0") == "n0"


def test_a_preemptor_whose_binding_always_fails_evicts_four_times_at_most(world):
    refuse(world, Bind, "urgent")
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    evicted = []
    for n in range(40):
        world.add(pod(f"again{n}", cpu=1))
        world.advance(100)
        evicted.append(len(world.evicted))

    assert evicted == [2] * 4 + [3] * 6 + [4] * 30
    assert world.message("urgent").endswith("evicts nobody else. To try again, create it anew.")


def test_room_that_goes_to_a_more_urgent_pod_was_not_made_in_vain(world):
    world.victims_linger = True
    fill(world, 6)
    world.add(pod("urgent", cpu=1, priority=10))
    for n in range(5):
        world.add(
            pod(f"top{n}", cpu=1, priority=99, nodeSelector={"kubernetes.io/hostname": f"n{n}"})
        )
        world.delete(f"low{n}")

    world.delete("low5")
    assert world.node_of("urgent") == "n5"


def test_a_preemption_that_is_taken_up_after_an_error_counts_once(world):
    world.victims_linger = True
    world.add(node("n1", cpu=2), pod("a", cpu=1), pod("b", cpu=1))
    refuse(world, DeleteVictim, "b", Result(WriteOutcome.DEFERRED))
    world.add(pod("urgent", cpu=2, priority=10))
    world.advance(20)
    world.interfere = lambda command: None
    world.advance(10)
    assert world.evicted == ["a", "b"]


@pytest.mark.parametrize("linger", [False, True])
@pytest.mark.parametrize("outcome", [WriteOutcome.DEFERRED, WriteOutcome.UNKNOWN])
def test_it_is_taken_up_on_its_node_although_another_has_become_cheaper(world, outcome, linger):
    world.victims_linger = linger
    world.add(node("n1", cpu=2), pod("a", cpu=1, priority=1), pod("b", cpu=1, priority=1))
    refuse(world, DeleteVictim, "b", Result(outcome, retry_after=3))
    world.add(pod("urgent", cpu=2, priority=10))
    world.add(pod("least", cpu=2, node="n2"), node("n2", cpu=2))
    world.interfere = lambda command: None
    world.advance(10)
    assert world.evicted == ["a", "b"]


@pytest.mark.parametrize("size", [1, 4])
def test_nobody_is_evicted_or_kept_out_for_a_binding_that_a_dry_run_refuses(world, size):
    last = f"g-{size - 1}"
    refuse(world, Bind | DryRunBind, last)
    fill(world, size)
    world.add(*gang("g", size, cpu=1, priority=10) if size > 1 else [pod(last, cpu=1, priority=10)])
    world.advance(600)
    assert (world.evicted, world.nominated("g-0"), marked(world, "low0")) == ([], None, None)
    assert world.condition("g-0")["reason"] == "SchedulerError"
    assert world.message("g-0").endswith(
        f"a dry run of binding pod default/{last} to node n{size - 1} was answered: "
        "denied by a policy"
    )

    world.interfere = lambda command: None
    world.advance(10)
    assert len(world.evicted) == size


def test_no_member_is_bound_if_a_dry_run_refuses_one(world):
    refuse(world, Bind | DryRunBind, "g-3")
    world.add(node("n1", cpu=4), *gang("g", 4, cpu=1), pod("other", cpu=4))
    world.advance(600)
    assert [world.node_of(f"g-{n}") for n in range(4)] == [None] * 4
    assert world.node_of("other") == "n1"


def test_a_pod_whose_binding_is_refused_holds_room_less_and_less(world):
    refuse(world, Bind | DryRunBind, "urgent")
    world.add(priority_class("batch", 1, minimum=100, seconds=100), node("n1", cpu=2))
    world.add(pod("first", cpu=1, priority_class="batch"), pod("urgent", cpu=2, priority=10))
    world.advance(1000)
    world.add(pod("second", cpu=1, priority_class="batch"))
    world.delete("first")
    world.advance(10)
    world.add(pod("third", cpu=1, priority_class="batch"))

    assert (world.node_of("second"), world.node_of("third"), world.evicted) == ("n1", "n1", [])


@pytest.mark.parametrize("outcome", [WriteOutcome.DEFERRED, WriteOutcome.UNKNOWN])
def test_a_binding_that_never_gets_through_does_not_keep_its_room_for_ever(world, outcome):
    refuse(world, Bind, "first", Result(outcome))
    world.add(node("n1", cpu=1), pod("first", cpu=1), pod("second", cpu=1))
    world.advance(54 if outcome is WriteOutcome.DEFERRED else 114)
    assert world.node_of("second") is None
    world.advance(1)
    assert world.node_of("second") == "n1"


def test_a_nominee_whose_attempts_keep_failing_gives_its_room_up(world):
    world.add(node("n1", cpu=2), pod("low", cpu=1))
    refuse(world, MarkVictim, "low", Result(WriteOutcome.UNKNOWN))
    world.add(pod("urgent", cpu=2, priority=10), pod("small", cpu=1))
    world.advance(54)
    assert world.node_of("small") is None
    world.advance(1)
    assert world.node_of("small") == "n1"


def test_a_lone_victim_whose_deletion_a_dry_run_refuses_is_never_marked(world):
    world.interfere = lambda each: isinstance(each, DeleteVictim) and DENIED
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    world.advance(600)
    assert marked(world, "low0") is None


def test_the_mark_is_taken_back_from_a_victim_whose_deletion_is_refused(world):
    refuse(world, DeleteVictim, "low0")
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    assert marked(world, "low0") == "True"
    world.advance(1)
    assert marked(world, "low0") == "False"


@pytest.mark.parametrize("restart", [False, True])
def test_the_mark_is_taken_back_when_the_preemptor_goes_before_the_deletion(world, restart):
    def stall(command):
        world.paused = isinstance(command, MarkVictim)

    world.interfere = stall
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    world.advance(5)
    world.delete("urgent")
    world.paused = False
    if restart:
        world.restart()
    world.advance(1)
    assert (world.evicted, marked(world, "low0")) == ([], "False")


def test_the_mark_stays_while_a_deletion_may_yet_land(world):
    refuse(world, DeleteVictim, "low0", Result(WriteOutcome.UNKNOWN))
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    world.delete("urgent")
    world.advance(59)
    assert marked(world, "low0") == "True"
    world.advance(2)
    assert marked(world, "low0") == "False"


def test_a_member_whose_deletion_is_refused_does_not_doom_its_gang_for_ever(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(2)), *gang("g", 2, cpu=1))
    refuse(world, DeleteVictim, "g-1")
    world.add(pod("urgent", cpu=1, priority=10))
    world.delete("urgent")
    world.advance(2)
    world.add(member("g", 2, cpu=1))
    assert (world.evicted, marked(world, "g-1")) == (["g-0"], "False")
    assert world.node_of("g-2")


def test_another_schedulers_mark_is_left_alone(world):
    fill(world, 1)
    why = "PreemptionByScheduler", "default-scheduler: preempting"
    world._set(world.objects["Pod", "low0"], "DisruptionTarget", "True", *why)
    world.advance(60)
    assert marked(world, "low0") == "True"


def test_replicas_whose_bindings_fail_do_not_excuse_each_other(world):
    world.victims_linger = True
    world.interfere = lambda x: isinstance(x, Bind) and x.pod.priority == 10 and DENIED
    world.add(node("n1", cpu=2), pod("low0", cpu=2))
    world.add(pod("a", cpu=1, priority=10), pod("b", cpu=1, priority=10))
    gone = 0
    for _ in range(400):
        world.advance(10)
        for name in world.evicted[gone:]:
            gone += 1
            world.add(pod(f"low{gone}", cpu=2))
            world.delete(name)
    assert 4 <= len(world.evicted) <= 8


def test_victims_that_finish_by_themselves_were_not_evicted_in_vain(world):
    refuse(world, Bind | DryRunBind, "urgent")
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10))
    for n in range(30):
        world.advance(63)
        world.add(pod(f"low{n + 1}", cpu=1))
        world.set_phase(f"low{n}", "Succeeded")
    world.interfere = lambda command: None
    world.advance(10)
    assert (world.evicted, world.node_of("urgent")) == (["low30"], "n0")


def test_another_preemptors_stuck_victim_pauses_nobody(world):
    world.victims_linger = True
    world.add(node("far", cpu=1), pod("stuck", cpu=1))
    world.add(pod("first", cpu=1, priority=5))
    world.advance(100)
    world.delete("first")
    fill(world, 1)
    world.add(pod("urgent", cpu=1, priority=10, nodeSelector={"kubernetes.io/hostname": "n0"}))
    for n in range(2):
        world.add(pod(f"low{n + 1}", cpu=1, node="n0", scheduler="default-scheduler"))
        world.delete(f"low{n}")
    world.advance(301)
    assert world.evicted == ["stuck", "low0", "low1", "low2"]
