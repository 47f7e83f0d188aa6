"""Jobs in manifests, and what `explain` says of them."""

from pathlib import Path

import pytest
import yaml

from scheduler.objects.job import JOBS, job_of
from tests.builders import node, pod, pod_group
from tests.manifests.reader import cron_job, read, stored, workload
from tests.simulation.commands import explain, owned

EXAMPLES = Path(__file__).parents[2] / "examples"
ONCE = workload("Job", "j", backoffLimit=0)
GROUP = {"scheduling.x-k8s.io/pod-group": "g"}


def saved(name, **spec):
    """As a snapshot has it."""
    return stored(workload("Job", name) | {"spec": spec})


def pod_of(job, number, **fields):
    return pod(f"{job}-{number}", cpu=1, metadata=owned("Job", job), **fields)


def notes(objects, name):
    return [each.partition(". ")[0] for each in explain(objects, name)["notes"] if "Job" in each]


@pytest.mark.parametrize(
    "given",
    [
        [ONCE],
        [stored(ONCE)],
        [cron_job("j", backoffLimit=0)],
        [saved("j", backoffLimit=6), ONCE],
        [ONCE, saved("j", backoffLimit=6)],
    ],
)
def test_a_pod_made_from_a_manifest_finds_its_job(given):
    core, batch = read(*given)
    (made,) = core.pods()

    assert (batch.errors, batch.warnings) == ([], [])
    assert job_of(made, core.cluster.objects(JOBS)).evictions_left == 0


def test_a_pod_of_an_earlier_job_of_that_name_has_none():
    later = saved("j", backoffLimit=0)
    later["metadata"]["uid"] = "later"

    assert notes([later, pod_of("j", 0)], "j-0") == []
    assert notes([ONCE, pod_of("j", 0)], "j-0") == [
        "One eviction would fail its Job default/j, which would lose 1 pod"
    ]


@pytest.mark.parametrize(
    ("minimum", "placed", "pending", "lost"),
    [
        (7, 0, 7, 7),
        (7, 3, 4, 7),
        (6, 6, 0, None),
        (2, 6, 3, None),
        (2, 7, 3, 7),
        (None, 7, 0, None),
    ],
)
def test_one_eviction_takes_a_gangs_placed_members(minimum, placed, pending, lost):
    nodes = ["a"] * placed + [None] * pending
    pods = [pod_of("j", n, node=name, labels=GROUP) for n, name in enumerate(nodes)]
    ended = pod_of("j", "ended", node="a", labels=GROUP) | {"status": {"phase": "Succeeded"}}
    group = [pod_group("g", minimum)] if minimum else []

    assert notes([node("a", cpu=16), saved("j"), *group, *pods, ended], "j-0") == (
        [f"One eviction would fail its Job default/j, which would lose {lost} pods"] if lost else []
    )


def test_a_preemptor_is_told_which_jobs_its_victims_would_fail():
    jobs = [saved(name, backoffLimit=1) for name in ("two", "one", "going")]
    victims = [pod_of(name, n, node="a") for name in ("two", "going") for n in range(2)]
    victims[-1]["metadata"]["deletionTimestamp"] = "2030-01-01T12:00:20Z"
    objects = [node("a", cpu=5), *jobs, *victims, pod_of("one", 0, node="a")]

    assert notes([*objects, pod("p", cpu=5, priority=9)], "p") == [
        "Evicting 2 pods of the Job default/two would fail that Job."
    ]


def test_every_job_among_the_examples_ignores_evictions():
    every = (x for path in EXAMPLES.rglob("*.yaml") for x in yaml.safe_load_all(path.read_text()))
    specs = [each["spec"] for each in every if each["kind"] == "Job"]
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}

    assert len(specs) >= 4
    for spec in specs:
        assert spec["podFailurePolicy"] == {"rules": [rule]}
        assert spec["template"]["spec"]["restartPolicy"] == "Never"
