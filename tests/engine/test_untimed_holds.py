"""Without deadlines, room is held but no time is promised."""

from tests.builders import gang, node, pod, priority_class, taint
from tests.engine.backfill import DAY, HOUR, SLACK, batch, cluster, limited, on, promise, submit
from tests.engine.racks import job


def test_without_deadlines_the_node_nearest_to_free_is_held_after_a_wait():
    world = cluster(2)
    world.add(batch("few", 6), batch("many-0", 3), batch("many-1", 3))
    submit(world, batch("large", 8))
    world.advance(599)
    assert world.hold("large") is None
    world.advance(1)
    assert promise(world, "large") == (None, home := world.node_of("few"))
    assert world.message("large").endswith(f"no time is promised. Node {home} is held for it.")
    submit(world, batch("short", 2, 60), batch("short-too", 2, 60))
    assert (world.node_of("short"), world.node_of("short-too")) == (world.node_of("many-0"), None)


def test_a_hold_without_a_time_moves_to_a_node_that_is_nearer_to_free():
    world = cluster(2, holdAfterSeconds=0)
    world.add(*(batch(f"a{n}", 4, node="r-0") for n in range(2)))
    world.add(*(batch(f"b{n}", 2, node="r-1") for n in range(3)))
    submit(world, batch("large", 8))
    for ended, held in (("b0", "r-0"), ("b1", "r-1")):
        world.delete(ended)
        assert promise(world, "large") == (None, held)


def test_no_room_is_held_where_a_service_is_in_the_way_until_that_has_gone():
    world = cluster()
    world.add(pod("service", gpu=1), batch("a"))
    submit(world, batch("large", 8))
    world.advance(DAY)
    submit(world, batch("b"))
    assert (world.hold("large"), world.node_of("b")) == (None, "r-0")
    world.delete("service")
    world.advance(60)
    assert promise(world, "large") == (None, "r-0")


def test_a_job_that_can_never_fit_takes_nobodys_place_in_line():
    world = cluster(depth=1)
    world.add(batch("first", 1, HOUR), node("tainted", gpu=8, taints=[taint("x")]))
    submit(world, *job(2, **limited(HOUR)))
    submit(world, batch("large", 8))
    assert (world.hold("g-0"), promise(world, "large")) == (None, (HOUR + SLACK, "r-0"))


def test_a_hold_that_makes_no_progress_is_tried_elsewhere_and_then_given_up():
    world = cluster(2, holdAfterSeconds=0)
    world.add(batch("idle", 1, node="r-0"), batch("a", 4, node="r-1"), batch("b", 4, node="r-1"))
    submit(world, batch("large", 8))
    submit(world, batch("small"))
    world.advance(DAY - 2)
    assert (promise(world, "large"), world.node_of("small")) == ((None, "r-0"), None)
    world.advance(1)
    assert (promise(world, "large"), world.node_of("small")) == ((None, "r-1"), "r-0")
    world.advance(2 * DAY)
    assert world.hold("large") is None
    world.delete("idle")
    world.advance(60)
    assert promise(world, "large") == (None, "r-0")


def test_the_more_stands_idle_the_sooner_a_hold_is_given_up():
    world = cluster(4, holdAfterSeconds=0)
    world.add(batch("idle"))
    submit(world, *job(4, **limited()))
    world.advance(8 * HOUR - 1)
    assert world.hold("g-0")
    world.advance(1)
    assert world.hold("g-0") is None


def test_beside_the_first_a_quarter_of_the_nodes_is_held_without_a_time():
    world = cluster(8, holdAfterSeconds=0)
    world.add(*(batch(f"p{n}", 8) for n in range(8)))
    for name in "abc":
        submit(world, batch(name, 8))
    assert [bool(world.hold(name)) for name in "abc"] == [True, True, False]
    world.delete("p0")
    assert [bool(world.hold(name)) for name in "abc"] == [False, True, True]


def test_a_time_promised_behind_a_toleration_is_not_traded_for_a_hold_without_one(world):
    world.add(priority_class("batch", 1, minimum=100, seconds=1800))
    world.add(node("n1", gpu=8), node("n2", gpu=8))
    world.add(*(pod(f"v{i}", gpu=4, priority_class="batch", **limited()) for i in range(4)))
    for name in ("first", "second"):
        world.advance(5)
        world.add(pod(name, gpu=8, priority=10, **limited()))
    world.advance(700)
    world.delete("v3")
    assert world.hold("second") == {"node": "n2", "startsBy": "2030-01-01T00:30:00Z"}


def test_jobs_that_wait_for_one_node_do_not_keep_others_from_the_rest():
    world = cluster(2)
    world.add(batch("long", 8, 30 * DAY, **on("r-0")), batch("short", 8, HOUR))
    submit(world, *(batch(f"pinned-{i}", 8, DAY, **on("r-0")) for i in range(3)))
    submit(world, batch("large", 8, HOUR))
    assert promise(world, "large") == (HOUR + SLACK, "r-1")


def test_pods_without_a_deadline_are_waited_for_once_before_a_distant_promise_is_taken():
    world = cluster(2)
    world.add(batch("long", 8, 30 * DAY, **on("r-0")), batch("unknown", 4))
    submit(world, batch("large", 8))
    assert promise(world, "large") == (None, "r-1")
    world.advance(DAY)
    assert promise(world, "large") == (30 * DAY + SLACK, "r-0")


def test_a_later_job_is_promised_nothing_that_an_earlier_one_is_about_to_hold():
    world = cluster(2)
    world.add(batch("unknown", 4, **on("r-0")), batch("timed", 4, HOUR, **on("r-1")))
    submit(world, *gang("g", 2, gpu=8, **limited()))
    submit(world, batch("late", 8, 30 * DAY))
    world.advance(HOUR - 60)
    world.delete("timed")
    world.delete("unknown")
    assert (bool(world.node_of("g-0")), world.node_of("late")) == (True, None)


def test_restarts_do_not_keep_a_hold_from_being_given_up():
    world = cluster()
    world.add(batch("notebook"))
    submit(world, batch("large", 8))
    world.advance(DAY - HOUR)
    world.restart()
    assert promise(world, "large") == (None, "r-0")
    world.advance(2 * HOUR)
    assert promise(world, "large") is None
    world.restart()
    assert promise(world, "large") is None
