"""`simulate` and replay make the pods of operators' objects."""

import pytest

from scheduler import replay
from tests.builders import node, pod
from tests.engine.racks import RACK, rack
from tests.simulation.commands import fates, invoke, simulate


def template(gpu=8, **fields):
    made = pod("", gpu=gpu, **fields)
    return {
        "metadata": {"annotations": {"tenure/duration": "1h"} | fields.get("annotations", {})},
        "spec": made["spec"],
    }


def custom(version, kind, spec, **meta):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "x", **meta}, "spec": spec}


def job_set(jobs=1, size=3, **meta):
    job = {
        "parallelism": size,
        "completions": size,
        "template": template(annotations={"tenure/gang-size": str(jobs * size)}),
    }
    spec = {"replicatedJobs": [{"name": "w", "replicas": jobs, "template": {"spec": job}}]}
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", spec, **meta)


def lws(size=3, **meta):
    spec = {"leaderWorkerTemplate": {"size": size, "workerTemplate": template()}}
    return custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, **meta)


def pytorch(worker=None, **spec):
    roles = {
        "Master": {"template": worker or template()},
        "Worker": {"replicas": 2, "template": worker or template()},
    }
    return custom("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles} | spec)


MPI = {"Launcher": {"template": template(None)}, "Worker": {"replicas": 3, "template": template()}}
RAY = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [
        {"groupName": "g", "minReplicas": 1, "numOfHosts": 2, "template": template()}
    ],
}
AS_GANG = {"labels": {"ray.io/gang-scheduling-enabled": "true"}}
# Each needs three nodes.
JOBS = {
    "JobSet": (job_set(), ["x-w-0-0", "x-w-0-1", "x-w-0-2"]),
    "LeaderWorkerSet": (lws(), ["x-0", "x-0-1", "x-0-2"]),
    "PyTorchJob": (pytorch(), ["x-master-0", "x-worker-0", "x-worker-1"]),
    "PyTorchJob with the annotation": (
        pytorch(template(annotations={"tenure/gang-size": "3"})),
        ["x-master-0", "x-worker-0", "x-worker-1"],
    ),
    "MPIJob": (
        custom("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": MPI}),
        ["x-launcher-0", "x-worker-0", "x-worker-1", "x-worker-2"],
    ),
    "RayCluster": (
        custom("ray.io/v1", "RayCluster", RAY, **AS_GANG),
        ["x-g-worker-0", "x-g-worker-1", "x-head-0"],
    ),
    "RayJob": (
        custom(
            "ray.io/v1", "RayJob", {"rayClusterSpec": RAY, "submissionMode": "HTTPMode"}, **AS_GANG
        ),
        ["x-g-worker-0", "x-g-worker-1", "x-head-0"],
    ),
}


def placed(*objects):
    found = simulate(objects)
    assert (found["notSimulated"], found["warnings"]) == ([], [])
    return {name: node_name for name, node_name in fates(found).items() if node_name}


@pytest.mark.parametrize("kind", JOBS)
def test_it_fits_whole_or_not_at_all(kind):
    job, pods = JOBS[kind]
    assert sorted(placed(job, *rack("r", 3))) == pods
    assert placed(job, *rack("r", 2)) == {}


@pytest.mark.parametrize("kind", JOBS)
def test_it_is_replayed_as_one_job(kind):
    job, pods = JOBS[kind]
    run = replay(job, *rack("r", 3))
    assert (run.finished, run.duration, len(run.jobs)) == (len(pods), 3600, 1)


@pytest.mark.parametrize(
    "job",
    [
        job_set(1, 2, annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}),
        lws(2, annotations={"leaderworkerset.sigs.k8s.io/exclusive-topology": RACK}),
    ],
)
def test_an_exclusive_topology_is_followed(job):
    assert placed(job, *rack("a", 1), *rack("b", 1)) == {}
    assert set(placed(job, *rack("a", 1), *rack("b", 2)).values()) == {"b-0", "b-1"}


def test_an_elastic_job_starts_with_its_minimum():
    assert (
        len(placed(pytorch(runPolicy={"schedulingPolicy": {"minAvailable": 2}}), *rack("r", 2)))
        == 2
    )


def test_a_ray_job_has_a_submitter_and_is_no_gang_without_the_label():
    job = custom("ray.io/v1", "RayJob", {"rayClusterSpec": RAY})
    assert sorted(placed(job, node("n", gpu=8))) == ["x-0", "x-head-0"]


@pytest.mark.parametrize(
    ("job", "said"),
    [
        (
            pytorch(template("many")),
            "PyTorchJob x: spec.pytorchReplicaSpecs.Master.template.spec.containers[0]",
        ),
        (lws(0), "spec.leaderWorkerTemplate.size: must be at least 1"),
        (job_set(10**9), "spec.replicatedJobs: would make more than 10,000 objects"),
        (custom("ray.io/v1", "RayCluster", {}), "spec.headGroupSpec: is required"),
    ],
)
def test_a_mistake_is_named_and_the_rest_is_placed(job, said):
    result = invoke("simulate", "-", objects=[job, node("n"), pod("p")])
    assert (result.exit_code, said in result.stderr) == (1, True), result.stderr
    assert result.stdout.startswith("1 pod placed")
