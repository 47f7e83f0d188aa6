"""Workloads through time, by the library and by `tenure simulate --replay`."""

import json

import pytest

from scheduler import InputError, replay
from scheduler.simulation.replay import run as replaying
from tests.builders import disruption_budget, gang, member, node, pod, pod_group, priority_class
from tests.simulation.commands import NOON, invoke, written

BATCH = priority_class("batch", 10, minimum=1000, seconds=600)
HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def times(**given):
    return {f"tenure/{key.replace('_', '-')}": str(value) for key, value in given.items()}


def low(name="low", cpu=4, **given):
    return pod(name, cpu=cpu, priority_class="batch", annotations=times(**given))


def high(name="high", cpu=4, priority=100, **given):
    return pod(name, cpu=cpu, priority=priority, annotations=times(**given))


def job(annotations, metadata=None, **spec):
    template = {"metadata": {"annotations": annotations}, "spec": pod("", cpu=2)["spec"]}
    meta = {"name": "job"} | (metadata or {})
    return {"kind": "Job", "metadata": meta, "spec": {"template": template, **spec}}


def story(run):
    return [(x.pod.removeprefix("default/"), x.queued, x.started, x.ended) for x in run.attempts]


def preempting(**args):
    profile = {"pluginConfig": [{"name": "PreemptionToleration", "args": args}]}
    return HEADER | {"profiles": [profile]}


def test_a_victim_comes_back_and_starts_from_zero():
    training = pod("low", cpu=3, gpu=2, priority_class="batch", annotations=times(duration="1h"))
    run = replay(node("n1", gpu=2), BATCH, training, high(arrival=100, duration="5m"))

    assert story(run) == [("low", 0, 0, 600), ("high", 100, 600, 900), ("low", 600, 900, 4500)]
    assert (run.duration, run.finished, run.evictions) == (4500, 2, 1)
    assert (run.lost_cpu_hours, run.lost_gpu_hours) == (0.5, 0.3333)
    assert run.utilization == {"cpu": 0.7667, "memory": 0, "nvidia.com/gpu": 0.9333}
    assert [(x.priority, x.pods, x.longest) for x in run.waits] == [(100, 1, 500), (10, 1, 300)]
    assert (run.promised, run.slips, run.attempts[1].promises[0].by) == (1, {}, 600)


def test_a_victim_resumes_from_its_checkpoint_each_time():
    urgent = [high(f"high-{at}", arrival=at, duration=100) for at in (700, 1500)]
    run = replay(node("n1"), BATCH, low(duration=2000, checkpoint_interval=250), *urgent)
    own = [(x.started, x.ended, x.lost) for x in run.attempts if x.pod == "default/low"]
    assert own == [(0, 700, 200), (800, 1500, 200), (1600, 2600, 0)]


def test_least_work_lost_sees_the_checkpoints():
    pods = low("saves", 2, checkpoint_interval=60), low("young", 2, arrival=100)
    objects = node("n1"), BATCH, *pods, high(cpu=2, arrival=1000)
    run = replay(*objects, config=preempting(victimOrder="LeastWorkLost"))
    assert [(x.pod, x.lost) for x in run.attempts if x.preemptor] == [("default/saves", 40)]


def test_a_pod_that_ends_as_its_toleration_does_is_no_victim():
    run = replay(node("n1"), BATCH, low(duration=600), high(arrival=1, duration=0))
    assert story(run) == [("low", 0, 0, 600), ("high", 1, 600, 600)]


def test_a_gang_comes_back_whole():
    members = gang("g", 2, cpu=2, priority=1, annotations=times(duration=100))
    run = replay(node("n1"), *members, high(cpu=2, arrival=10, duration=20))
    assert sorted(story(run)[3:]) == [("g-0", 10, 30, 130), ("g-1", 10, 30, 130)]


def test_a_gang_does_not_wait_for_a_member_that_has_finished():
    members = (member("g", i, cpu=2, annotations=times(duration=x)) for i, x in enumerate((5, 100)))
    run = replay(node("n1"), pod_group("g", 2), *members, high(arrival=10, duration=20))
    assert story(run)[-1] == ("g-1", 10, 30, 130)


def test_a_job_makes_its_later_completions():
    run = replay(node("n1"), job(times(arrival=5, duration=10), parallelism=2, completions=3))
    assert story(run) == [("job-0", 5, 5, 15), ("job-1", 5, 5, 15), ("job-2", 15, 15, 25)]


def test_creation_times_give_the_start_and_the_arrivals():
    def created(time):
        return {"creationTimestamp": f"2030-01-01T{time}:00Z"}

    objects = node("n1"), pod("a", metadata=created("12:01")), job({}, created("12:03")), pod("b")
    run = replay(*objects)
    assert run.start == "2030-01-01T12:01:00Z"
    assert [each[:2] for each in story(run)] == [("a", 0), ("b", 0), ("job-0", 120)]
    assert [each.queued for each in replay(*objects, now=NOON).attempts] == [0, 60, 180]


def test_a_standing_pod_has_run_since_it_was_scheduled():
    meta = {"creationTimestamp": "2030-01-01T11:59:00Z"}
    standing = pod("old", cpu=4, node="n1", annotations=times(duration=100), metadata=meta)
    run = replay(node("n1"), standing, high(priority=0, duration=1), now=NOON)
    assert story(run) == [("old", -60, -60, 40), ("high", 0, 40, 41)]
    assert [each.pods for each in run.waits] == [1]


def test_a_pod_that_stands_from_the_very_start_has_no_wait():
    standing = pod("old", cpu=4, node="n1", annotations=times(duration=100))
    run = replay(node("n1"), standing, high(priority=0))
    assert [(each.pods, each.median) for each in run.waits] == [(1, 100)]


def test_a_budget_follows_its_pods():
    budget = disruption_budget("b", {"app": "a"}, allowed=0, minAvailable=1)
    pods = (pod(f"a{x}", cpu=2, labels={"app": "a"}, annotations=times(arrival=x)) for x in (0, 50))
    objects = node("n1"), budget, *pods, high(cpu=2, arrival=60)
    assert story(replay(*objects, config=preempting(strictBudgets=True)))[2][2] == 60


def test_a_slip_is_recorded_with_its_cause():
    urgent = high(arrival=10, duration=1), high("higher", priority=200, arrival=20, duration=50)
    run = replay(node("n1"), BATCH, low(), *urgent)
    assert (run.promised, run.slips) == (2, {"earlier_pod": 1})
    assert [(x.at, x.by, x.slip) for x in run.attempts[1].promises] == [(10, 600, "earlier_pod")]


def test_it_ends_though_pods_never_finish_or_never_run():
    run = replay(node("n1"), BATCH, low(checkpoint_interval=1), high(), high("vast", 9, arrival=7))
    assert (run.duration, sorted(run.pending)) == (7, ["default/low", "default/vast"])
    assert run.warnings == []


def test_it_stops_when_timers_start_nobody(monkeypatch):
    monkeypatch.setattr(replaying, "MOST_RETRIES", 0)
    run = replay(node("n1"), BATCH, low(), high(arrival=1))
    assert run.warnings == ["the replay was stopped after fruitless retries"]


def test_it_stops_after_a_hundred_years():
    run = replay(node("n1"), high(arrival=1, duration="36500d"))
    assert (run.finished, run.warnings) == (0, ["the replay was stopped after 100 years"])


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (times(duration="1.5h"), 'duration: "1.5h" is not whole seconds, or like 1h30m'),
        (times(arrival=-1), 'arrival: "-1" is not whole seconds, or like 1h30m'),
        ({"tenure/arrival": None}, 'arrival: "" is not whole seconds, or like 1h30m'),
        (times(duration="40000d"), "duration: must be at most 100 years"),
        (times(checkpoint_interval=0), "checkpoint-interval: must be at least 1 second"),
        (
            {"tenure/duration": 5},
            "duration: expected a string, got a whole number; put it in quotes",
        ),
    ],
)
def test_a_bad_annotation_names_file_object_and_field(tmp_path, given, error):
    path = written(tmp_path, job(given))
    with pytest.raises(InputError) as raised:
        replay(path)
    place = f"{path}: items[0]: Job job: spec.template.metadata.annotations"
    assert str(raised.value) == f"{place}.tenure/{error}"


def test_a_misspelt_or_misplaced_annotation_is_a_warning():
    assert replay(high(durration=1), job({}, {"annotations": times(duration=1)})).warnings == [
        "objects[0]: Pod default/high: metadata.annotations: "
        'unknown annotation "tenure/durration"; did you mean "tenure/duration"?',
        "objects[1]: Job job: metadata.annotations.tenure/duration: "
        "has no effect here; it belongs in spec.template",
    ]


def test_each_config_runs_with_each_variant(tmp_path):
    brief = priority_class("batch", 10, minimum=1000, seconds=60)
    flags = []
    for flag, name, content in (
        ("--config", "on", preempting()),
        ("--config", "off", preempting(holds=False)),
        ("--variant", "brief", brief),
    ):
        (tmp_path / name).write_text(json.dumps(content))
        flags += [flag, tmp_path / name]
    objects = node("n1"), BATCH, low(), high(arrival=10)
    result = invoke("simulate", "--replay", "-", *flags, "-o", "json", objects=objects)

    assert (result.exit_code, result.stderr) == (0, "")
    assert [
        (x["name"], x["duration"], x["promised"]) for x in json.loads(result.stdout)["runs"]
    ] == [
        ("on", 600, 1),
        ("on + brief", 60, 1),
        ("off", 600, 0),
        ("off + brief", 60, 0),
    ]


@pytest.mark.parametrize(
    ("flags", "objects", "code", "said"),
    [
        (["--replay", "--fail-on-pending"], [high()], 3, "base  default/high  no nodes"),
        (
            ["--replay"],
            [high(duration="x")],
            1,
            "error: standard input: items[0]: Pod default/high",
        ),
        (["--replay", "--drain", "n1"], [], 2, "--replay takes no"),
        (["--variant", "x"], [], 2, "need --replay"),
        (["--config", "x", "--config", "y"], [], 2, "need --replay"),
    ],
)
def test_exit_codes(flags, objects, code, said):
    result = invoke("simulate", "-", *flags, objects=objects)
    assert result.exit_code == code
    assert said in result.output


def test_a_config_is_no_variant(tmp_path):
    result = invoke("simulate", "--replay", "-", "--variant", written(tmp_path, HEADER))
    assert result.exit_code == 1
    assert "KubeSchedulerConfiguration has no effect here; give it as the config" in result.stderr


def test_a_victim_that_asks_for_a_long_grace_period_takes_it():
    slow = pod("low", cpu=4, annotations=times(duration=1000), terminationGracePeriodSeconds=120)
    run = replay(node("n1"), slow, high(arrival=10, duration=20))
    assert story(run) == [("low", 0, 0, 130), ("high", 10, 130, 150), ("low", 130, 150, 1150)]


def test_room_is_held_in_a_replay_whichever_scheduler_the_pods_name():
    urgent = pod(
        "high", cpu=4, priority=100, scheduler=None, annotations=times(arrival=1, duration=1)
    )
    assert replay(node("n1"), BATCH, low(duration=9999), urgent).promised == 1


def test_what_tenure_stores_on_a_pod_draws_no_warning():
    stored = {"tenure/hold": "{}", "tenure/preemptions-in-vain": "1"}
    assert replay(node("n1"), pod("p", annotations=times(duration=1) | stored)).warnings == []
