"""A pod's `activeDeadlineSeconds`, from its manifest to its end in a replay."""

import json

import pytest

from scheduler import InputError, replay
from scheduler.manifests.snapshot import cut_down
from scheduler.manifests.sources import from_objects
from tests.builders import gang, member, node, pod, pod_group
from tests.manifests.reader import cron_job, read, stored, workload
from tests.simulation.commands import NOON
from tests.simulation.test_replay import high, story, times


def limited(name, seconds, duration=1000, **fields):
    told = times(duration=duration)
    return pod(name, cpu=4, annotations=told, activeDeadlineSeconds=seconds, **fields)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"activeDeadlineSeconds": 0}, "activeDeadlineSeconds: must be from 1 to 2147483647"),
        ({"activeDeadlineSeconds": 2**31}, "activeDeadlineSeconds: must be from 1 to 2147483647"),
        ({"restartPolicy": "never"}, 'restartPolicy: unknown value "never"; did you mean "Never"'),
    ],
)
def test_what_a_server_would_refuse_is_refused(fields, error):
    with pytest.raises(InputError, match=error):
        replay(pod("p", **fields))


def test_a_snapshot_keeps_the_deadline_and_the_restart_policy():
    (item,) = from_objects([stored(limited("p", 60, restartPolicy="Never"))])
    spec = json.loads(bytes(cut_down(item).raw))["spec"]
    assert (spec["activeDeadlineSeconds"], spec["restartPolicy"]) == (60, "Never")


def test_pods_get_their_templates_deadline_and_not_their_jobs():
    world, batch = read(
        workload("Job", "inner", pod={"activeDeadlineSeconds": 60}, activeDeadlineSeconds=9),
        workload("Job", "outer", activeDeadlineSeconds=9),
        cron_job("cron", pod={"activeDeadlineSeconds": 70}),
        workload("Deployment", "web"),
    )
    assert (batch.errors, batch.warnings) == ([], [])
    assert {x.name: (x.spec.deadline_seconds, x.spec.completes) for x in world.pods()} == {
        "inner-0": (60, True),
        "outer-0": (None, True),
        "cron-0": (70, True),
        "web-0": (None, False),
    }


def test_a_pod_fails_at_its_deadline_unless_it_is_done_by_then():
    run = replay(node("n1"), limited("a", 100), limited("b", 50, duration=50))
    assert story(run) == [("a", 0, 0, 100), ("b", 0, 100, 150)]
    assert (run.finished, run.expired, [x.expired for x in run.attempts]) == (1, 1, [True, False])


def test_a_long_grace_period_follows_the_deadline():
    run = replay(node("n1"), limited("a", 100, terminationGracePeriodSeconds=120))
    assert (story(run), run.expired) == ([("a", 0, 0, 220)], 1)


def test_a_victims_deadline_counts_anew():
    run = replay(node("n1"), limited("a", 100), high(arrival=60, duration=10))
    assert story(run)[-1] == ("a", 60, 70, 170)


def test_a_standing_pod_counts_from_its_start_time():
    old = limited("old", 100, node="n1", metadata={"creationTimestamp": "2030-01-01T11:58:00Z"})
    bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2030-01-01T11:58:00Z"}
    status = {"startTime": "2030-01-01T11:59:00Z", "conditions": [bound]}
    assert story(replay(node("n1"), old | {"status": status}, now=NOON)) == [
        ("old", -120, -120, 40)
    ]


def test_one_members_deadline_ends_its_gang():
    members = member("g", 0, cpu=2, activeDeadlineSeconds=100), member("g", 1, cpu=2)
    spare = member("g", 2, cpu=2, annotations=times(arrival=10))
    later = gang("h", 2, cpu=2, annotations=times(arrival=20, duration=50))
    run = replay(node("n1"), pod_group("g", 2), *members, spare, *later)
    assert [each[2:] for each in story(run)] == [(0, 100), (0, 100), (None, 100), *[(100, 150)] * 2]
    assert (run.expired, run.finished, run.pending, run.warnings) == (3, 2, {}, [])
    assert [(x.name, x.waited) for x in run.jobs] == [("g", 90), ("h", 80)]
