"""A gang that has run and is below its minimum is mended whole, or holds nothing for long."""

import json

import pytest

from scheduler.framework.commands import Bind, DeleteVictim, MarkVictim, Result, WriteOutcome
from scheduler.framework.reports import Notice
from tests.builders import affinity, member, node, pod, pod_group, priority_class, term
from tests.world import World, with_args

LOST = "Pod default/g-0 on node n0 was lost with its node."
SINCE = "PodGroup default/g has been broken since 2030-01-01T00:00:00Z:"


def owned(group, number, kind="StatefulSet", **fields):
    owner = {"apiVersion": "v1", "kind": kind, "name": group, "uid": group, "controller": True}
    return member(group, number, **{"cpu": 1, "metadata": {"ownerReferences": [owner]}} | fields)


def start(world, group, nodes, make=owned, **fields):
    members = (make(group, n, node=name, **{"cpu": 1} | fields) for n, name in enumerate(nodes))
    world.add(pod_group(group, len(nodes)), *members)


def lose(world, name, *replacements):
    world.delete(world.node_of(name), "Node")
    world.delete(name)
    world.add(*replacements)


def notices(world):
    return [(x.regarding.name, x.reason) for x in world.reports if isinstance(x, Notice)]


def stored(world, name="g"):
    group = world.objects["PodGroup", name]
    text = group["metadata"].get("annotations", {}).get("tenure/broken")
    return group["status"]["phase"], text and json.loads(text)


@pytest.fixture
def running(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(3)))
    start(world, "g", ["n0", "n1", "n2"])
    return world


def test_replacements_start_all_together_or_not_at_all(running):
    lose(running, "g-0", owned("g", 3))
    for old, new in ((1, 4), (2, 5)):
        running.delete(f"g-{old}")
        running.add(owned("g", new))
    assert [running.node_of(f"g-{n}") for n in (3, 4, 5)] == [None] * 3

    running.add(node("n3", cpu=1))
    assert all(running.node_of(f"g-{n}") for n in (3, 4, 5))


def test_replacements_evict_only_if_that_mends_the_gang(world):
    world.add(*(node(f"n{n}", cpu=1) for n in range(4)), pod("plain", cpu=1, node="n3"))
    start(world, "g", ["n0", "n1", "n2"], priority=1000)
    world.delete("n1", "Node")
    world.delete("g-1")
    lose(world, "g-0", *(owned("g", n, priority=1000) for n in (3, 4)))
    assert world.evicted == []

    world.add(node("n4", cpu=1))
    assert world.evicted == ["plain"]


def test_replacements_go_before_older_work_and_keep_what_they_have_got(world):
    world.add(pod("elder", cpu=1, nodeSelector={"new": "yes"}))
    world.advance(10)
    world.add(*(node(f"n{n}", cpu=1) for n in range(3)))
    start(world, "g", ["n0", "n1", "n2"])
    lose(world, "g-0")
    lose(world, "g-1", owned("g", 3), owned("g", 4))
    for name in "ab":
        world.add(node(name, cpu=1, labels={"new": "yes"}))
    assert {world.node_of("g-3"), world.node_of("g-4")} == {"a", "b"}


def test_room_is_saved_up_for_a_large_replacement_unseen_by_autoscalers(world):
    world.add(*(node(name, cpu=2) for name in ("n0", "n1", "busy")))
    world.add(*(pod(name, cpu=1, node="busy") for name in "xy"))
    start(world, "g", ["n0", "n1"], cpu=2)
    lose(world, "g-0", owned("g", 2, cpu=2), pod("small", cpu=1))
    world.delete("x")
    assert (world.node_of("small"), world.nominated("g-2")) == (None, None)

    world.delete("y")
    assert world.node_of("g-2") == "busy"


@pytest.mark.parametrize("replaced", [True, False])
def test_a_failed_members_room_waits_a_minute_for_its_replacement(running, replaced):
    running.add(pod("waiting", cpu=1))
    running.set_phase("g-0", "Failed")
    running.advance(59)
    running.add(pod("new", cpu=1))
    assert "kept for the replacement of pod default/g-0" in running.message("new")

    running.add(*[owned("g", 3)] * replaced)
    running.advance(1)
    assert running.node_of("g-3" if replaced else "waiting") == "n0"


@pytest.mark.parametrize("restart", [False, True])
def test_a_member_that_succeeded_counts_after_it_is_deleted(running, restart):
    running.set_phase("g-0", "Succeeded")
    running.delete("g-0")
    if restart:
        running.restart()
    running.advance(3600)
    assert (running.evicted, notices(running), stored(running)[1]) == ([], [], None)

    running.set_phase("g-1", "Failed")
    running.add(owned("g", 3))
    assert running.node_of("g-3")


def test_it_says_since_when_and_why_until_it_is_mended(running):
    lose(running, "g-0", owned("g", 3))
    record = {"since": "2030-01-01T00:00:00Z", "cause": LOST, "reason": "NodeLost"}
    for _ in range(2):
        assert stored(running) == ("Unknown", record)
        assert f"2 of 3 fit: Insufficient cpu. {SINCE} {LOST}" in running.message("g-3")
        assert notices(running) == [("g", "GangBroken")]
        running.advance(100)
        running.restart()

    running.add(node("n3", cpu=1))
    assert stored(running) == ("Scheduling", None)


def test_a_failure_is_told_without_a_replacement_and_a_scaling_down_is_not(running):
    running.add(node("m", cpu=2))
    start(running, "scaled", ["m", "m"])
    running.delete("scaled-1")
    running.set_phase("g-0", "Failed")
    running.advance(5)
    assert notices(running) == [("g", "GangBroken")]
    assert stored(running)[1]["cause"] == "Pod default/g-0 on node n0 failed."


def test_a_member_that_is_replaced_at_once_or_a_job_that_ends_is_no_news(running):
    running.set_phase("g-0", "Failed")
    running.add(owned("g", 3))
    running.advance(60)
    running.set_phase("g-1", "Failed")
    running.delete("g-2")
    running.delete("g-3")
    running.advance(60)
    assert notices(running) == []


def deadlocked(world, make=owned, **fields):
    world.add(*(node(f"n{n}", cpu=1) for n in range(4)))
    start(world, "old", ["n0", "n1"], make, **fields)
    world.advance(100)
    start(world, "young", ["n2", "n3"], make, **fields)
    for name in ("old", "young"):
        lose(world, f"{name}-0", make(name, 2, cpu=1, **fields))
    return world


@pytest.mark.parametrize("linger", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_of_two_broken_gangs_the_one_with_less_to_lose_gives_way(world, restart, linger):
    world.add(priority_class("batch", 1, minimum=100, seconds=-1))
    deadlocked(world, priority_class="batch").victims_linger = linger
    world.advance(599)
    if restart:
        world.restart()
    assert world.evicted == []

    world.advance(1)
    world.add(owned("young", 3, priority_class="batch"))
    world.advance(25)
    if linger:
        world.delete("young-1")
    world.advance(3600)
    assert (world.evicted, world.node_of("old-2")) == (["young-1"], "n3")
    assert notices(world)[2:] == [("young", "BrokenGangEvicted")]


def test_the_wait_is_an_arg():
    world = deadlocked(World(with_args("Coscheduling", brokenGangTimeoutSeconds=5)))
    world.advance(5)
    assert world.evicted == ["young-1"]


def test_pods_that_nobody_would_make_again_stay(world):
    deadlocked(world, member).advance(3600)
    assert world.evicted == []


@pytest.mark.parametrize(("limit", "evicted"), [(0, ["old-1"]), (1, ["young-1"])])
def test_so_do_those_of_a_job_that_would_fail(world, limit, evicted):
    meta = {"name": "young", "namespace": "default", "uid": "young"}
    world.add({"kind": "Job", "metadata": meta, "spec": {"backoffLimit": limit}})
    deadlocked(world, kind="Job").advance(600)
    assert world.evicted == evicted


def test_a_gang_that_is_pinned_to_a_full_rack_starts_afresh_in_another(world):
    near = {"affinity": affinity(near=[term("rack", {"scheduling.x-k8s.io/pod-group": "g"})])}
    world.add(*(node(f"a{n}", cpu=1, labels={"rack": "a"}) for n in range(3)))
    start(world, "g", ["a0", "a1", "a2"], **near)
    world.add(*(node(f"b{n}", cpu=1, labels={"rack": "b"}) for n in range(2)))
    lose(world, "g-0", owned("g", 3, **near))
    world.advance(3600)
    assert world.evicted == []

    world.add(node("b2", cpu=1, labels={"rack": "b"}))
    world.advance(10)
    assert sorted(world.evicted) == ["g-1", "g-2"]
    world.add(owned("g", 4, **near), owned("g", 5, **near))
    assert {world.node_of(f"g-{n}") for n in (3, 4, 5)} == {"b0", "b1", "b2"}


def test_it_stays_until_another_job_could_use_its_room(running):
    lose(running, "g-0", owned("g", 3), pod("too-large", cpu=2))
    running.advance(3600)
    assert running.evicted == []

    running.add(pod("other", cpu=1, namespace="other"))
    running.advance(10)
    assert (sorted(running.evicted), bool(running.node_of("other"))) == (["g-1", "g-2"], True)
    (cause,) = {each.cause for each in running.commands if isinstance(each, MarkVictim)}
    assert cause.endswith("which lets a pod of another namespace start.")


def test_with_no_replacement_it_is_never_touched(running):
    lose(running, "g-0", pod("other", cpu=1))
    running.advance(86400)
    assert running.evicted == []


def test_the_wait_of_a_spare_member_counts_from_the_loss(running):
    running.add(owned("g", 3), pod("other", cpu=1))
    running.advance(3600)
    lose(running, "g-0")
    running.advance(599)
    assert running.evicted == []
    running.advance(11)
    assert len(running.evicted) == 2


def test_a_replacement_whose_binding_is_refused_does_not_renew_the_wait(running):
    running.interfere = lambda each: (
        isinstance(each, Bind) and each.pod.group and Result(WriteOutcome.REFUSED)
    )
    running.delete("g-0")
    running.add(owned("g", 3), *(pod(name, cpu=1) for name in "xy"))
    running.advance(630)
    assert sorted(running.evicted) == ["g-1", "g-2"]


def test_no_member_goes_if_the_deletion_of_one_would_be_refused(running):
    running.interfere = lambda each: (
        isinstance(each, DeleteVictim) and each.pod.name == "g-2" and Result(WriteOutcome.REFUSED)
    )
    lose(running, "g-0", owned("g", 3), pod("other", cpu=1))
    running.advance(1000)
    assert running.evicted == []

    running.interfere = lambda command: None
    running.advance(62)
    assert len(running.evicted) == 2


def test_a_broken_gang_keeps_its_toleration_against_preemptors(world):
    world.add(priority_class("batch", 1, minimum=100, seconds=300), node("n0"), node("n1", cpu=1))
    start(world, "g", ["n0", "n1"], priority_class="batch")
    lose(world, "g-0", pod("p", cpu=1, priority=10))
    world.advance(299)
    assert world.evicted == []
    world.advance(1)
    assert world.evicted == ["g-1"]


def stop_at(world, kind):
    def stop(command):
        world.paused = isinstance(command, kind) and not getattr(command, "dry_run", False)

    world.interfere = stop
    world.add(pod("p", cpu=1, priority=10))
    world.interfere = lambda command: None
    world.delete("p")


def test_an_eviction_that_was_cut_short_is_finished_after_kubernetes_has_cleared_the_marks(running):
    stop_at(running, DeleteVictim)
    left = [name for name in ("g-0", "g-1", "g-2") if name not in running.evicted]
    for name in left:
        running._set(running.objects["Pod", name], "DisruptionTarget", "False")
    running.paused, running.victims_linger = False, True
    running.restart()
    assert len(running.evicted) == 3
    assert [running.condition(x, "DisruptionTarget")["status"] for x in left] == ["True"] * 2


def test_marks_alone_do_not_doom_a_gang_that_was_below_its_minimum_already(world):
    world.add(node("n0"), node("n1", cpu=1))
    start(world, "g", ["n0", "n1"])
    lose(world, "g-0")
    stop_at(world, MarkVictim)
    world.paused = False
    world.restart()
    world.advance(60)
    assert world.evicted == []
    assert world.condition("g-1", "tenure/GangEviction")["status"] == "False"
