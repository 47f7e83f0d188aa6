"""Room is held for the first waiting jobs until others end, and short jobs may use it meanwhile."""

import pytest

from scheduler.framework.commands import SetStatus
from tests.builders import container, gang, pod, priority_class
from tests.engine.backfill import (
    DAY,
    HOUR,
    SLACK,
    batch,
    cluster,
    limited,
    on,
    promise,
    slips,
    submit,
)
from tests.engine.racks import job, rack, racks, spread_of
from tests.engine.test_histories import PORT
from tests.world import START, World, with_args


@pytest.fixture
def promised():
    """One of 8 GPUs is taken for an hour, and a job that needs all of them waits."""
    world = cluster()
    world.add(batch("first", 1, HOUR))
    submit(world, batch("large", 8, HOUR))
    return world


def test_a_job_is_promised_the_end_of_its_equals(promised):
    assert promise(promised, "large") == (HOUR + SLACK, "r-0")
    assert promised.message("large").endswith(
        "It waits for pods to reach their deadlines. It starts by 2030-01-01T01:00:10Z on r-0."
    )


@pytest.mark.parametrize(
    ("fields", "starts"),
    [
        (limited(HOUR - 2), True),
        (limited(HOUR - 1), False),
        (limited(HOUR - 2) | {"terminationGracePeriodSeconds": 30}, False),
        (limited(), False),
        (limited() | {"priority": -1}, True),
        (limited() | {"priority": 1}, True),
        (limited() | {"gpu": None, "cpu": 1}, True),
    ],
)
def test_held_room_is_for_what_ends_in_time_can_be_evicted_or_fits_beside(promised, fields, starts):
    submit(promised, pod("later", **{"gpu": 1} | fields))
    assert bool(promised.node_of("later")) is starts


def test_a_holder_that_never_preempts_lets_in_no_pod_that_it_would_have_to_evict():
    world = cluster()
    world.add(batch("first", 1, HOUR))
    submit(world, batch("large", 8, preemptionPolicy="Never"), batch("low", priority=-1))
    assert (promise(world, "large"), world.node_of("low")) == ((HOUR + SLACK, "r-0"), None)


def test_a_gang_is_backfilled_only_if_every_member_ends_in_time(promised):
    group, short, long = gang("g", 2, gpu=1, **limited(60))
    long["spec"]["activeDeadlineSeconds"] = DAY
    submit(promised, group, short, long)
    assert not promised.node_of("g-0")


def test_backfill_is_checked_again_when_its_binding_is_sent(promised):
    promised.paused = True
    submit(promised, batch("short", 1, HOUR - 5))
    promised.advance(30)
    promised.paused = False
    promised.run()
    assert (promised.node_of("short"), slips(promised)) == (None, [])


def test_the_time_moves_earlier_with_an_early_end_or_a_lower_deadline():
    world = cluster(2)
    world.add(batch("a", 7, HOUR), batch("a2", 1, 9 * HOUR), batch("b", 8, 5 * HOUR))
    submit(world, batch("large", 8))
    assert promise(world, "large") == (5 * HOUR + SLACK, world.node_of("b"))
    world.delete("a2")
    assert promise(world, "large") == (HOUR + SLACK, world.node_of("a"))
    world.change(batch("b", 8, 600))
    assert promise(world, "large") == (600 + SLACK, world.node_of("b"))
    assert slips(world) == []


def test_a_start_can_need_both_an_end_and_an_eviction():
    world = cluster()
    world.add(priority_class("safe", -5, minimum=1000, seconds=600))
    world.add(batch("equal", 4, HOUR), pod("low", gpu=4, priority_class="safe"))
    submit(world, batch("large", 8))
    assert promise(world, "large") == (HOUR + SLACK, "r-0")
    world.advance(HOUR - 2)
    assert world.evicted == []
    world.delete("equal")
    assert (world.evicted, world.node_of("large"), slips(world)) == (["low"], "r-0", [])


def test_a_deadline_before_the_end_of_a_toleration_sets_the_time():
    world = cluster()
    world.add(priority_class("safe", -5, minimum=1000, seconds=DAY))
    world.add(batch("low", 8, HOUR, priority_class="safe"))
    submit(world, batch("large", 8))
    assert promise(world, "large") == (HOUR + SLACK, "r-0")


def test_short_pods_use_the_room_that_is_held_behind_a_toleration():
    world = cluster()
    world.add(priority_class("safe", -5, minimum=1000, seconds=HOUR))
    world.add(pod("low", gpu=4, priority_class="safe"))
    submit(world, pod("large", gpu=8))
    submit(world, batch("short", 1, 60), batch("long", 1, DAY))
    assert (world.node_of("short"), world.node_of("long")) == ("r-0", None)
    world.restart()
    assert (promise(world, "large"), slips(world)) == ((HOUR, "r-0"), [])


def test_the_first_jobs_in_line_are_promised_one_after_the_other():
    world = cluster(2)
    world.add(*job(2, "running", **limited(HOUR)))
    for name in "abcd":
        submit(world, *job(2, name, **limited(HOUR)))
    times = [promise(world, f"{name}-0") for name in "abcd"]
    assert [each and each[0] for each in times] == [3610, 7250, 10890, None]
    assert "Other jobs are ahead of it in the queue." in world.message("d-0")
    for member in ("running-0", "running-1"):
        world.set_phase(member, "Succeeded")
    assert world.node_of("a-0")
    assert promise(world, "b-0")[0] < 7250
    assert promise(world, "d-0")
    assert slips(world) == []


def test_an_earlier_job_takes_no_chance_that_breaks_a_later_ones_promise():
    world = cluster(2)
    world.add(batch("long", 8, 9 * HOUR), batch("a", 4, 2 * HOUR), batch("b", 4, DAY))
    submit(world, batch("first", 8, DAY))
    submit(world, batch("second", 4, DAY))
    world.paused = True
    world.delete("a")
    world.delete("b")
    world.paused = False
    world.run()
    assert world.node_of("second")
    assert slips(world) == []


def test_jobs_that_want_different_nodes_do_not_wait_for_each_other():
    world = World(with_args("Backfill", depth=1))
    world.add(*racks(a=1, b=1))
    for name in ("a-running", "b-running", "a-first", "a-second", "b-first"):
        submit(world, batch(name, 8, HOUR, nodeSelector={"rack": name[0]}))
    assert [bool(world.hold(x)) for x in ("a-first", "a-second", "b-first")] == [True, False, True]


@pytest.mark.parametrize("seconds", [HOUR, None])
def test_a_gang_holds_one_rack(seconds):
    world = World(with_args("Backfill", holdAfterSeconds=0))
    world.add(*racks(a=2, b=2))
    world.add(*(batch(x, 8, seconds, nodeSelector={"rack": x[0]}) for x in ("a1", "b1")))
    world.add(pod("service", gpu=1, nodeSelector={"rack": "a"}))
    submit(world, *job(2, wish={"required": "rack"}, **limited()))
    assert {promise(world, f"g-{n}")[1] for n in range(2)} == {"b-0", "b-1"}
    world.delete("b1")
    assert spread_of(world) == {"b": 2}


@pytest.mark.parametrize("seconds", [HOUR, None])
def test_a_host_port_is_waited_for_like_a_resource(seconds):
    world = cluster(holdAfterSeconds=0)

    def with_port(name):
        return pod(name, containers=[container(ports=PORT)], **limited(seconds))

    world.add(with_port("first"))
    submit(world, with_port("second"))
    assert promise(world, "second") == (seconds and seconds + SLACK, "r-0")


def test_a_pod_that_outlives_its_end_is_a_counted_cause_and_costs_no_hold(promised):
    promised.advance(HOUR + 20)
    assert slips(promised) == ["overrun"]
    submit(promised, batch("later", 1, DAY))
    promised.delete("first")
    assert (promised.node_of("large"), promised.node_of("later")) == ("r-0", None)


def test_no_room_stays_held_behind_a_pod_that_its_kubelet_never_ends(promised):
    submit(promised, batch("later"))
    promised.advance(HOUR + 400)
    assert (promised.hold("large"), promised.node_of("later")) == (None, "r-0")


@pytest.mark.parametrize("seconds", [HOUR, None])
def test_a_hold_outlasts_a_restart_and_is_not_written_again(seconds):
    world = cluster()
    world.add(batch("first", 1, seconds))
    submit(world, batch("large", 8))
    world.advance(700)
    submit(world, batch("later"))
    before, world.commands = promise(world, "large"), []
    world.restart()
    assert (promise(world, "large"), world.commands) == (before, [])
    assert before == (seconds and seconds + SLACK, "r-0")


@pytest.mark.parametrize(
    "config",
    [
        with_args("PreemptionToleration", holds=False),
        {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "Backfill"}]}}}]},
    ],
)
def test_it_can_be_turned_off(config):
    world = World(config)
    world.add(*rack("r", 1), batch("first", 1, HOUR))
    submit(world, batch("large", 8))
    submit(world, batch("later"))
    assert (world.hold("large"), world.node_of("later")) == (None, "r-0")


def test_it_follows_preemption_wherever_a_file_names_that():
    swap = {
        "disabled": [{"name": "DefaultPreemption"}],
        "enabled": [{"name": "PreemptionToleration"}],
    }
    world = World({"profiles": [{"plugins": {"postFilter": swap}}]})
    world.add(*rack("r", 1), batch("low", 8, HOUR, priority=-1))
    submit(world, batch("large", 8))
    assert world.evicted == ["low"]


def test_autoscalers_are_shown_a_holder_now_as_pending_and_now_on_its_node(promised):
    shown = []
    for seconds in (59, 1, 539, 1, 60):
        promised.advance(seconds)
        shown.append(promised.shown_node("large"))
    assert shown == [None, "r-0", "r-0", None, "r-0"]
    promised.restart()
    submit(promised, batch("short", 1, 60))
    assert promised.node_of("short") == "r-0"


@pytest.mark.parametrize("seconds", [DAY, None])
@pytest.mark.parametrize("members", [1, 2])
def test_an_end_costs_as_many_turns_and_writes_however_many_wait(seconds, members):
    def cost(waiting):
        world = World(with_args("Backfill", holdAfterSeconds=0), checked=False)
        world.add(*rack("r", 4), *(batch(f"p{n}", 4, seconds) for n in range(8)))
        submit(world, *job(3, "first", **limited(seconds)))
        for n in range(waiting):
            submit(world, *job(members, f"w{n}", **limited(seconds and 2 * seconds)))
        before, world.commands = world.rejections(), []
        for n in range(8):
            world.delete(f"p{n}")
        assert world.node_of("first-0")
        return world.rejections() - before, sum(isinstance(x, SetStatus) for x in world.commands)

    assert cost(30) == cost(6)


def test_a_running_gang_is_promised_room_for_its_replacement():
    world, manifests = cluster(3), gang("g", 2, gpu=8, **limited(DAY))
    world.add(*manifests)
    world.add(batch("other", 4, HOUR))
    world.delete(world.node_of("g-1"), "Node")
    world.delete("g-1")
    submit(world, manifests[2])
    submit(world, batch("long", 4, 30 * DAY), batch("short", 4, 60))
    assert promise(world, "g-1") == (HOUR + SLACK, world.node_of("other"))
    assert world.node_of("short") == world.node_of("other")
    world.delete("short")
    world.advance(HOUR - 60)
    world.delete("other")
    assert (bool(world.node_of("g-1")), world.node_of("long")) == (True, None)


def test_a_gang_does_not_wait_for_the_end_of_its_own_members():
    world, manifests = cluster(2), gang("g", 2, gpu=8, **limited(DAY))
    world.add(*manifests)
    world.delete(world.node_of("g-1"), "Node")
    world.delete("g-1")
    submit(world, manifests[2])
    assert promise(world, "g-1") is None


def test_a_promise_that_is_lost_while_a_member_is_replaced_is_counted():
    world, manifests = cluster(2), gang("g", 2, gpu=8, **limited(HOUR))
    world.add(batch("half", 4, HOUR), batch("whole", 8, HOUR))
    submit(world, *manifests)
    submit(world, batch("long", 4, DAY))
    world.delete("g-1")
    assert slips(world) == []
    submit(world, manifests[2])
    assert slips(world) == ["members"]


def test_a_promise_that_falls_due_while_nobody_leads_is_counted(promised):
    del promised.objects["Pod", "first"]
    promised._start(START + 2 * HOUR)
    assert (promised.node_of("large"), slips(promised)) == ("r-0", ["downtime"])


def test_a_higher_pod_takes_promised_room_only_if_it_fits_nowhere_else():
    world = cluster(2)
    world.add(batch("first", 6, HOUR, **on("r-0")), pod("service", gpu=4, **on("r-1")))
    submit(world, batch("large", 8, HOUR))
    submit(world, *(pod(f"high-{i}", gpu=2, priority=1) for i in range(2)))
    assert (promise(world, "large"), slips(world)) == ((HOUR + SLACK, "r-0"), [])
    submit(world, pod("high-2", gpu=2, priority=1))
    assert (world.node_of("high-2"), slips(world)) == ("r-0", ["earlier_pod"])


def test_an_end_that_no_timestamp_can_tell_is_none():
    world = cluster()
    world.add(batch("first", 1, HOUR, terminationGracePeriodSeconds=999_999_999_999))
    submit(world, batch("large", 8))
    assert world.condition("large")["reason"] == "Unschedulable"
