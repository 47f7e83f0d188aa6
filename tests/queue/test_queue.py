"""`tenure queue` on what an engine has written."""

import json

import pytest

from scheduler.framework.commands import SetStatus
from scheduler.objects.meta import rfc3339
from scheduler.queue.jobs import listing
from scheduler.queue.table import lines
from tests.builders import batch, gang, member, node, pod, priority_class
from tests.simulation.commands import NOW, invoke, owned
from tests.world import GATED, World


def queue(objects, *args, now=NOW):
    result = invoke("queue", "--from", "-", "--now", now, "-ojson", *args, objects=objects)
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)["jobs"]


def shown(world, *fields, args=()):
    jobs = queue(world.objects.values(), *args, now=rfc3339(world.now))
    return [tuple(job[each] for each in fields) for job in jobs]


def one_by_one(world, *jobs):
    for each in jobs:
        world.advance(1)
        world.add(*each if isinstance(each, list) else [each])


def test_a_promised_time_comes_to_include_the_grace_period_of_the_victims(world):
    world.victims_linger = True
    world.add(priority_class("p", 0, minimum=100, seconds=600), node("a", gpu=8))
    world.add(pod("old", gpu=8, priority_class="p"))
    world.add(pod("urgent", gpu=8, priority=10))
    assert shown(world, "cause", "startsBy") == [("Protected", "2030-01-01T00:10:00Z")]
    world.advance(600)
    assert shown(world, "cause", "startsBy") == [("Preempting", "2030-01-01T00:10:30Z")]


def test_a_time_that_its_grace_period_takes_past_the_last_date_is_no_promise():
    hold = '{"node":"a","startsBy":"9999-12-31T23:00:00Z","graceSeconds":3600}'
    status = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    (job,) = queue([pod("p", annotations={"tenure/hold": hold}) | {"status": status}])
    assert job["startsBy"] is None


def test_gangs_and_the_pods_of_a_job_have_one_line_each_in_the_order_of_the_queue(world):
    world.add(node("a", gpu=8), node("b", gpu=8), priority_class("high", 9))
    world.add(*(pod(f"old-{x}", gpu=8, priority=9, **batch(600)) for x in "ab"))
    one_by_one(
        world,
        pod("gated", gpu=1, **GATED),
        gang("first", 2, gpu=8, cpu="500m", **batch(100)),
        gang("second", 2, gpu=8, **batch(100)),
        pod("third", gpu=8, namespace="other", **batch(100)),
        [pod(f"s{i}", gpu=1, metadata=owned("Job", "sweep"), **batch()) for i in range(3)],
        pod("huge", gpu=9, priority_class="high", **batch()),
    )

    assert shown(world, "position", "name", "pods", "gpus", "waitedSeconds", "cause") == [
        (1, "pod/huge", 1, 9, 0, "NoNode"),
        (2, "podgroup/first", 2, 16, 4, "Holding"),
        (3, "podgroup/second", 2, 16, 3, "Holding"),
        (4, "pod/third", 1, 8, 2, "Holding"),
        (5, "job/sweep", 3, 3, 1, "Queued"),
        (None, "pod/gated", 1, 1, 5, "Gated"),
    ]
    assert shown(world, "startsBy", "heldNodes", "requests")[1] == (
        "2030-01-01T00:10:10Z",
        ["a", "b"],
        {"cpu": 1000, "nvidia.com/gpu": 16},
    )
    assert shown(world, "position", "name", args=["-n", "other"]) == [(1, "pod/third")]


def test_a_holder_that_is_nominated_and_has_no_time_is_holding(world):
    world.add(node("a", gpu=8), pod("old", gpu=1, **batch()), pod("large", gpu=8, **batch()))
    assert shown(world, "cause", "heldNodes") == [("Resources", [])]
    world.advance(700)
    assert world.shown_node("large") == "a"
    assert shown(world, "cause", "startsBy", "heldNodes") == [("Holding", None, ["a"])]


def test_the_causes_of_preemptors_and_of_a_gang_that_is_not_whole(world):
    world.victims_linger = True
    world.add(priority_class("batch", 1, minimum=100, seconds=600), node("a"), node("b"))
    world.add(*(pod(f"old-{x}", cpu=4, priority_class="batch") for x in "ab"))
    world.add(pod("urgent", cpu=4, priority=100), pod("patient", cpu=4, priority=50))
    world.add(member("lost", 0))
    assert shown(world, "name", "cause", "startsBy") == [
        ("pod/urgent", "Preempting", None),
        ("pod/patient", "Protected", "2030-01-01T00:10:00Z"),
        ("podgroup/lost", "WaitingForPodGroup", None),
    ]


def test_the_cause_costs_no_write_of_its_own(world):
    world.add(node("a", gpu=8), pod("old", gpu=8, **batch(600)))
    one_by_one(world, *(pod(f"p{i}", gpu=8, **batch(600)) for i in range(8)))
    world.delete("old")
    world.delete("p0")
    world.restart()

    writes = [each for each in world.commands if isinstance(each, SetStatus)]
    before = [(x.pod.scheduled_condition, x.pod.nominated_node_name) for x in writes]
    assert sum("tenure/cause" in each.annotations for each in writes) > 8
    for write, (told, nominated) in zip(writes, before, strict=True):
        assert not told or (told.message, nominated) != (write.message, write.nominated_node_name)


def test_other_schedulers_pods_are_left_out_and_tenures_other_names_are_not():
    world = World({"profiles": [{"schedulerName": "gpu"}]})
    world.add(node("a"), pod("told", cpu=9, scheduler="gpu"))
    world.paused = True
    copied = {"tenure/cause": "Queued"}
    one_by_one(world, pod("new", scheduler="gpu"), pod("theirs", scheduler="x", annotations=copied))

    assert shown(world, "name", "cause") == [("pod/told", "NoNode"), ("pod/new", "Untried")]
    assert shown(world, "name", args=["--scheduler-name", "x"]) == [("pod/theirs",)]


def test_a_users_text_stays_text():
    told = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    odd = {"tenure/cause": "\x1b[2J", "tenure/hold": "{"}
    objects = [pod("p", annotations=odd, metadata=owned("Job", "a\nb")) | {"status": told}]
    _, row = invoke("queue", "--from", "-", objects=objects).stdout.splitlines()
    assert row.split() == ["1", "default", r"job/a\nb", *"1000", "0", "0s", r"\x1b[2J", "-"]


def test_a_small_screen_says_how_many_jobs_it_leaves_out(world):
    world.add(*(pod(f"p{i}") for i in range(5)))
    assert lines(listing(world.pods(), world.now, "default", None), 2)[3:] == [
        "and 3 more",
        "Positions count only the jobs in the namespace default. Those of others may be ahead.",
    ]


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--from", "no-such-file"], 1, "error: no-such-file: "),
        (["--from", "-", "--watch"], 2, "takes neither --from nor --now"),
        (["--kubeconfig", "no-such-file"], 1, "no-such-file"),
    ],
)
def test_bad_input_is_named_and_is_no_empty_queue(args, code, words):
    result = invoke("queue", *args)
    assert (result.exit_code, result.stdout) == (code, "")
    assert words in result.stderr


def test_a_pod_that_cannot_be_read_is_named_and_the_rest_are_listed():
    result = invoke("queue", "--from", "-", objects=[pod("odd", priority="high"), pod("sound")])
    assert (result.exit_code, "pod/sound" in result.stdout) == (1, True)
    assert "items[0]" in result.stderr
