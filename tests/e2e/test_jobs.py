"""What evictions do to Jobs, under the real Job controller, and what doctor and explain foresee."""

import json

import yaml

from tests.builders import member, node, pod, pod_group, priority_class
from tests.e2e.onlooker import PATIENCE
from tests.e2e.test_gangs import EXAMPLE, sweeper  # noqa: F401
from tests.manifests.reader import run, simulate, workload
from tests.rig import eventually

MEND = (
    "Create the Job with restartPolicy: Never and a podFailurePolicy whose first rule is "
    "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}. "
    "On a Job that exists, only backoffLimit can be raised."
)
URGENT = pod("urgent", cpu="100m", priority_class="high")


def running(api):
    every = api.list("Pod", fieldSelector="status.phase=Running", labelSelector="job-name")
    return {x["metadata"]["name"] for x in every if "deletionTimestamp" not in x["metadata"]}


def start_gang_of_8(api, *without):
    """The example's, on a node that it fills. Returns the names of its pods."""
    group, job = yaml.safe_load_all(EXAMPLE.read_text())
    group["spec"]["minMember"] = job["spec"]["completions"] = job["spec"]["parallelism"] = 8
    job["spec"] = {field: value for field, value in job["spec"].items() if field not in without}
    api.create(node("n1", cpu=8), priority_class("high", 100), group, job)
    eventually(lambda: len(running(api)) == 8, PATIENCE)
    return running(api)


def job_status(api):
    return api.get("Job", "training")["status"]


def test_an_evicted_gang_runs_again_once_there_is_room(api, tenure, kubelets, see, command):
    tenure()
    first = start_gang_of_8(api)
    assert "Job" not in command("doctor")[1]
    assert "Job" not in command("explain", min(first))[1]

    api.create(URGENT)
    assert see.node_of("urgent") == "n1"
    eventually(lambda: not running(api))
    eventually(lambda: len(api.list("Pod", fieldSelector="spec.nodeName=")) == 8, PATIENCE)
    kubelets.finish("urgent")

    eventually(lambda: len(running(api) - first) == 8, PATIENCE)
    assert job_status(api).keys() & {"failed", "conditions"} == set()


def test_a_job_without_the_policy_is_named_before_an_eviction_fails_it(
    api, control_plane, tenure, kubelets, command, tmp_path
):
    tenure()
    first = start_gang_of_8(api, "podFailurePolicy", "backoffLimitPerIndex", "maxFailedIndexes")
    (file := tmp_path / "urgent.json").write_text(json.dumps(URGENT))

    warning = "warning  One eviction would fail the Job default/training (a gang of 8)."
    assert f"{warning}\n         {MEND}\n" in command("doctor")[1]
    assert command("explain", min(first))[1].splitlines()[1] == (
        f"One eviction would fail its Job default/training, which would lose 8 pods. {MEND}"
    )
    note = "Evicting 8 pods of the Job default/training would fail that Job."
    assert note in command("explain", "-f", file)[1].splitlines()

    api.create(URGENT)
    control_plane.kubectl("wait", "job/training", "--for=condition=Failed", "--timeout=60s")
    assert job_status(api)["conditions"][-1]["reason"] == "BackoffLimitExceeded"
    assert "Job" not in command("doctor")[1]


def job(name, scheduler="tenure", **spec):
    return workload("Job", name, pod={"schedulerName": scheduler}, **spec)


def test_doctor_names_only_so_many_jobs_and_only_tenures(api, command):
    api.create(job("a-foreign", "default-scheduler", backoffLimit=0))
    api.create(job("a-loose", parallelism=8), job("a-mended", backoffLimit=0))
    api.create_many([job(f"b-{n:02}", backoffLimit=0) for n in range(23)])
    api.patch("Job", "a-mended", {"spec": {"backoffLimit": 1}})
    eventually(lambda: len(api.list("Pod")) == 33)

    names = ", ".join(f"default/b-{n:02}" for n in range(20))
    lines = command("doctor")[1].splitlines()
    assert f"warning  One eviction would fail the Jobs {names} and 3 more." in lines


def test_a_live_or_saved_job_makes_no_pods_and_keeps_only_what_is_read(api, control_plane):
    api.create(node("n1"), job("once", backoffLimit=0), job("paused", suspend=True))
    (made,) = (x["metadata"]["name"] for x in eventually(lambda: api.list("Pod")))
    access = ("--kubeconfig", control_plane.kubeconfig)
    live, saved = simulate("--live", *access), run("snapshot", *access).stdout

    assert (live["placed"], live["notSimulated"], live["said"]) == ({made: "n1"}, [], "")
    assert simulate("-", stdin=saved) == live
    jobs = [(x["spec"], x["status"]) for x in json.loads(saved)["items"] if x["kind"] == "Job"]
    single = {"parallelism": 1, "completions": 1}
    assert jobs == [(single | {"backoffLimit": 0}, {}), (single | {"backoffLimit": 6}, {})]
    assert "fail its Job default/once" in run("explain", made, "--from", "-", stdin=saved).stdout


def test_a_user_who_may_not_list_jobs_gets_all_other_answers(api, control_plane, command):
    api.create(node("n1"), job("once", backoffLimit=0))
    (made,) = (x["metadata"]["name"] for x in eventually(lambda: api.list("Pod")))
    grant = ("--clusterrole=guest", "--serviceaccount=default:default")
    control_plane.kubectl("create", "clusterrole", "guest", "--verb=list", "--resource=nodes,pods")
    control_plane.kubectl("create", "clusterrolebinding", "guest", *grant)
    guest = control_plane.kubeconfig_for(
        token=control_plane.kubectl("create", "token", "default").strip()
    )
    eventually(lambda: command("snapshot", kubeconfig=guest)[0] == 0)

    code, text = command("explain", made, kubeconfig=guest)
    assert (code, text.splitlines()[0]) == (0, "Fits now, on n1.")
    assert "warning: missing permission to list jobs.batch" in text
    text = command("doctor", "--scheduler-name", "tenure", kubeconfig=guest)[1]
    rest = text.partition("unknown  Cannot check Jobs: ")[2]
    assert 'cannot list resource "jobs"' in rest
    assert len(rest.splitlines()) > 1


def test_a_broken_gang_is_named_in_plain_text_live_and_from_a_snapshot(api, control_plane, command):
    def broken(name, text):
        return pod_group(name, 2) | {
            "metadata": {"name": name, "annotations": {"tenure/broken": text}}
        }

    record = {"since": "2030-01-01T11:00:00Z", "cause": "Its node\x1b[2J\nhas gone."}
    api.create(node("n1"), broken("g", json.dumps(record)), broken("garbled", "{"))
    api.create(member("g", 0, node="n1"))
    saved = run("snapshot", "--kubeconfig", control_plane.kubeconfig).stdout

    said = (
        r"PodGroup default/g has been broken since 2030-01-01T11:00:00Z: Its node\x1b[2J\nhas gone."
    )
    assert [x for x in command("doctor")[1].splitlines() if "broken" in x] == [f"warning  {said}"]
    assert command("explain", "g-0")[1].splitlines()[1] == said
    assert run("explain", "g-0", "--from", "-", stdin=saved).stdout.splitlines()[1] == said
