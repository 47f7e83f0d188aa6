"""The pods and groups that operators write, on a real API server. The operators do not run."""

import json

import pytest

from tests.builders import batch, node, pod, pod_group, priority_class
from tests.e2e.onlooker import PATIENCE
from tests.e2e.test_gangs import sweeper  # noqa: F401
from tests.engine.racks import RACK, rack
from tests.gangs import operators
from tests.gangs.operators import GPU, MARKS, SP, indexed_job, jobset_job, kubeflow_pod, lws_pod
from tests.gangs.test_marks import sized
from tests.rig import ControlPlane, Tenure, eventually, never
from tests.rig.chart import Installation


def bound(api, prefix=""):
    pods = api.list("Pod", fieldSelector="spec.nodeName!=")
    return sorted(x["metadata"]["name"] for x in pods if x["metadata"]["name"].startswith(prefix))


def messages(api):
    conditions = (x["status"].get("conditions", []) for x in api.list("Pod"))
    return " ".join(each.get("message", "") for some in conditions for each in some)


def test_one_line_makes_a_gang_of_a_job_whose_toleration_outlasts_a_restart(
    api, tenure, kubelets, see, command
):
    scheduler, job = tenure(), indexed_job("train", 2, gpu=8, priority_class="safe", **sized(2))
    job["spec"]["backoffLimitPerIndex"] = 6
    api.create(priority_class("safe", 0, minimum=100, seconds=3600), priority_class("high", 9))
    api.create(node("n0", gpu=8), job)
    eventually(lambda: "Job default/train: 1 of 2 fit" in messages(api))
    assert "job/train" in command("queue")[1]
    eventually(lambda: "FailedScheduling" in {x["reason"] for x in api.events("train")})
    api.create(node("n1", gpu=8))

    def starts():
        return [x["metadata"]["annotations"].get("tenure/gang-started-at") for x in api.list("Pod")]

    eventually(lambda: all(starts()))
    began, (lost, _) = starts()[0], bound(api)
    api.delete("Pod", lost)
    eventually(lambda: lost not in bound(api) and starts() == [began] * 2, 2 * PATIENCE)
    assert scheduler.stop() == 0
    tenure()
    api.create(pod("urgent", gpu=8, priority_class="high"))
    hold = eventually(
        lambda: api.get("Pod", "urgent")["metadata"].get("annotations", {}).get("tenure/hold")
    )
    assert json.loads(hold)["startsBy"][14:] == began[14:]


def test_gangs_that_come_at_once_start_whole(api, tenure):
    tenure({"profiles": [{"schedulerName": x} for x in ("tenure", "scheduler-plugins-scheduler")]})
    roles = ("master", 0), ("worker", 0)
    gangs = {
        "PodGroup default/torch": [
            pod_group("torch", 2),
            *(kubeflow_pod("torch", *x, gpu=8) for x in roles),
        ],
        "PodGroup default/ray": operators.ray_cluster(2),
        "Gang default/llm-0": [lws_pod(0, n, 2, gpu=8) for n in (0, 1)],
        "JobSet default/set": [jobset_job(x, 1, 2, gpu=8, **sized(2)) for x in "ab"],
    }
    marked = ([pod(f"{x}-{n}", gpu=8, **MARKS[x]) for n in (0, 1)] for x in MARKS)
    api.create(node("first", gpu=8))
    for number, (title, manifests) in enumerate(
        [*gangs.items(), *(("Gang default/g", x) for x in marked)]
    ):
        before = bound(api)
        api.create(*manifests)
        eventually(lambda title=title: f"{title}: " in messages(api))
        assert bound(api) == before
        api.create(node(f"a{number}", gpu=8))
        eventually(lambda: not api.list("Pod", fieldSelector="spec.nodeName="))
        api.create(node(f"b{number}", gpu=8))


def test_a_launcher_finds_the_room_that_was_kept_while_the_workers_started(api, tenure, see):
    tenure()
    api.create(node("n0", gpu=8), *operators.mpi_workers(1))
    assert see.node_of("mpi-worker-0") == "n0"
    api.create(pod("other", cpu=2))
    eventually(lambda: "Insufficient cpu" in messages(api))
    api.create(operators.mpi_launcher())
    assert see.node_of("mpi-launcher-0") == "n0"
    assert not [x for x in api.list("Event") if "placeholder" in json.dumps(x)]


def test_a_leader_and_a_spark_driver_keep_room_for_those_that_they_bring(api, tenure, see):
    tenure()
    api.create(*rack("a", 1), *rack("b", 2), lws_pod(0, 0, 2, RACK, gpu=8))
    assert see.node_of("llm-0").startswith("b")
    api.create(*(pod(f"other-{n}", gpu=8) for n in (0, 1)))
    eventually(lambda: "Insufficient nvidia.com/gpu" in messages(api))
    api.create(lws_pod(0, 1, 2, RACK, gpu=8, nodeSelector={RACK: "b"}))
    assert see.node_of("llm-0-1").startswith("b")

    there = {"nodeSelector": {"pool": "spark"}}
    api.create(
        node("s", cpu=3, labels=there["nodeSelector"]), *operators.spark_application(1, **there)
    )
    assert see.node_of("spark-driver") == "s"
    api.create(pod("late", cpu=1, **there))
    eventually(lambda: "Insufficient cpu" in messages(api))
    api.create(operators.spark_executor(0, **there))
    assert see.node_of("spark-exec-0") == "s"


def test_a_trainer_job_whose_launcher_depends_on_its_nodes(api, tenure, kubelets):
    tenure()
    api.create(*rack("r", 2), pod_group("g", 3, minResources={GPU: "16", "cpu": "1"}))
    api.create(jobset_job("node", 2, 2, gpu=8, labels={SP: "g"}))
    eventually(lambda: len(bound(api)) == 2, PATIENCE)
    api.create(jobset_job("launcher", 1, 2, cpu=1, labels={SP: "g"}))
    eventually(lambda: api.get("PodGroup", "g")["status"].get("running") == 3, PATIENCE)


def test_a_pod_group_shows_its_wait_to_kubectl(api, control_plane, tenure, see):
    tenure()
    api.create(node("n0", gpu=8), pod("other", gpu=8, **batch(3600)))
    see.node_of("other")
    api.create(pod_group("torch", 1), kubeflow_pod("torch", "master", 0, gpu=8))
    row = eventually(
        lambda: "Holding" in (text := control_plane.kubectl("get", "podgroups")) and text
    )
    assert api.get("PodGroup", "torch")["metadata"]["annotations"]["tenure/starts-by"] in row
    assert "It starts by" in eventually(lambda: api.events("torch"))[0]["note"]


@pytest.mark.parametrize("status_subresource", [True, pytest.param(False, marks=pytest.mark.full)])
def test_volcanos_pod_group(status_subresource):
    """On a control plane of its own, since a second kind of this name would confuse the others."""
    with ControlPlane() as plane:
        api, chart = plane.api, Installation(plane)
        args = [{"name": "Coscheduling", "args": {"enqueueVolcanoPodGroups": True}}]
        config = chart.under({"profiles": [{"schedulerName": "volcano", "pluginConfig": args}]})
        scheduler = Tenure(plane, config, kubeconfig=chart.kubeconfig)
        try:
            scheduler.wait_until_ready()
            api.create(operators.volcano_crd(status_subresource=status_subresource), *rack("r", 2))
            api.create(operators.volcano_group("g", 2, minTaskMember={"master": 1, "worker": 1}))

            def phase():
                return api.get("PodGroup", "g").get("status", {}).get("phase")

            eventually(lambda: phase() == "Inqueue", PATIENCE)
            api.create(
                *(
                    operators.volcano_pod("g", "worker", n, gpu=8, scheduler="volcano")
                    for n in (0, 1)
                )
            )
            eventually(lambda: "of the task master" in messages(api))
            never(lambda: bound(api), 0.5)
            api.create(operators.volcano_pod("g", "master", 0, gpu=8, scheduler="volcano"))
            eventually(lambda: phase() == "Running" and len(bound(api)) == 2)
            assert bound(api, "g-master") == ["g-master-0"]
        finally:
            scheduler.kill()
