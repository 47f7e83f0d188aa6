"""A workload that was not placed never passes as placed."""

import json

import pytest

from scheduler import Simulation, replay
from tests.builders import container, node, pod
from tests.manifests.reader import cron_job, stored, workload
from tests.simulation.commands import fates, invoke, owned, simulate, written

TEMPLATE = {"template": {"spec": {"containers": [container(cpu=1)]}}}
JOBSET = "jobset.x-k8s.io/v1alpha2"


def custom(version, kind, name="train", **spec):
    meta = {"name": name, "namespace": "default"}
    return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec}


def job_set(replicas=2, **spec):
    jobs = [{"name": "w", "replicas": replicas, "template": {"spec": TEMPLATE}}]
    return custom(JOBSET, "JobSet", replicatedJobs=jobs, **spec)


def ray_job(workers=2):
    cluster = {"headGroupSpec": TEMPLATE, "workerGroupSpecs": [TEMPLATE | {"replicas": workers}]}
    return custom("ray.io/v1", "RayJob", rayClusterSpec=cluster)


def under(kind, name, manifest):
    return stored(manifest | {"metadata": manifest["metadata"] | owned(kind, name)})


def running(kind, name, **fields):
    return under(kind, name, pod(f"{name}-x", node="n1", **{"cpu": 1} | fields))


def ended(manifest, **status):
    return stored(manifest) | {"status": status}


def verdict(*objects):
    result = invoke("simulate", "-", "--fail-on-pending", "-ojson", objects=[node("n1"), *objects])
    return [each["kind"] for each in json.loads(result.stdout)["notSimulated"]], result.exit_code


PYTORCH = custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs={"Master": TEMPLATE})
TENSORFLOW = custom("kubeflow.org/v1", "TFJob", tfReplicaSpecs={"Worker": TEMPLATE})
BY_NAME = "alpha.jobset.sigs.k8s.io/node-selector"
WEB = workload("Deployment", "web")
WEB_POD = running("ReplicaSet", "web-abc")
LEFT_OUT = {
    "a TFJob": [TENSORFLOW],
    "a JobSet that picks its nodes by name": [
        job_set() | {"metadata": {"name": "train", "annotations": {BY_NAME: "true"}}}
    ],
    "a job whose template is elsewhere": [custom("trainer.kubeflow.org/v1alpha1", "TrainJob")],
    "a chart that a controller installs": [custom("helm.toolkit.fluxcd.io/v2", "HelmRelease")],
    "another group's Job": [custom("batch.volcano.sh/v1alpha1", "Job", tasks=[TEMPLATE])],
    "a template deep in an unknown kind": [custom("a.io/v1", "New", a=[{"b": [[TEMPLATE]]}])],
    "an unknown kind with an image": [custom("a.io/v1", "Database", image="db")],
    "an unknown kind with requests": [custom("a.io/v1", "Db", resources={"limits": {"cpu": 1}})],
    "a kind that is far from its name": [WEB | {"kind": "Deploy"}],
    "a StatefulSet without a template": [custom("apps/v1", "StatefulSet")],
    "a Job that names a missing node": [workload("Job", "j", pod={"nodeName": "n2"})],
    "a new version of a JobSet that runs": [job_set(), running("JobSet", "train")],
    "a dumped JobSet without its pods": [stored(job_set())],
    "a dumped JobSet beside another's pods": [stored(job_set()), running("Job", "train-2-w-0")],
    "a dumped JobSet beside a Job of its name": [
        stored(job_set()),
        stored(workload("Job", "train")),
        running("Job", "train", labels={"job-name": "train"}),
    ],
    "a dumped JobSet that is suspended": [
        stored(job_set(suspend=True)),
        running("JobSet", "train"),
    ],
    "a dumped Job that is suspended": [stored(workload("Job", "queued", suspend=True))],
    "a Deployment that has grown": [WEB, running("ReplicaSet", "web-abc", cpu="500m")],
    "a Deployment that is to move": [
        workload("Deployment", "web", pod={"nodeSelector": {"pool": "new"}}),
        WEB_POD,
    ],
}
DONE = [{"type": "Succeeded", "status": "True"}]
HARMLESS = {
    "a job with its pods": [stored(PYTORCH), running("PyTorchJob", "train")],
    "a JobSet with its Job": [
        stored(job_set()),
        under("JobSet", "train", workload("Job", "train-w-0")),
    ],
    "a JobSet with its pods but not its Job": [
        stored(job_set()),
        running("Job", "train-w-0", labels={"jobset.sigs.k8s.io/jobset-name": "train"}),
    ],
    "a RayJob with its cluster": [
        stored(ray_job()),
        under("RayJob", "train", custom("ray.io/v1", "RayCluster", "c", headGroupSpec=TEMPLATE)),
        running("RayCluster", "c"),
    ],
    "a job that has succeeded": [ended(PYTORCH, conditions=DONE)],
    "a RayJob that has failed": [ended(ray_job(), jobDeploymentStatus="Failed")],
    "a suspended Job that has failed": [
        ended(workload("Job", "j", suspend=True), conditions=[{"type": "Failed", "status": "True"}])
    ],
    "no replicas": [job_set(replicas=0), workload("Deployment", "web", replicas=0)],
    "dumped schedules between their runs": [
        stored(cron_job("nightly")),
        stored(custom("argoproj.io/v1alpha1", "CronWorkflow", schedule="@daily")),
    ],
    "templates and policies": [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "t"}} | TEMPLATE,
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"image": "pause"}},
        custom("kueue.x-k8s.io/v1beta1", "Workload", podSets=[TEMPLATE]),
        custom("kyverno.io/v1", "ClusterPolicy", rules=[{"pattern": TEMPLATE}]),
        custom("cert-manager.io/v1", "Certificate", dnsNames=["a"]),
    ],
    "a Deployment whose pods have gained a sidecar": [WEB, running("ReplicaSet", "web-abc", cpu=2)],
}


@pytest.mark.parametrize("case", LEFT_OUT)
def test_it_is_listed_and_fails(case):
    assert verdict(*LEFT_OUT[case]) == ([LEFT_OUT[case][0]["kind"]], 3)


@pytest.mark.parametrize("case", HARMLESS)
def test_it_raises_no_alarm(case):
    assert verdict(*HARMLESS[case]) == ([], 0)


def test_a_suspended_job_and_a_cron_job_in_a_file_are_taken_to_run():
    objects = [
        node("n1", cpu=2),
        cron_job("nightly"),
        workload("Job", "q", parallelism=2, suspend=True),
    ]

    assert fates(simulate(objects)) == {"nightly-0": "n1", "q-0": "n1", "q-1": None}


def test_a_job_in_a_file_runs_again_beside_the_pods_of_its_last_run():
    last = running("Job", "once") | {"status": {"phase": "Succeeded"}}

    assert fates(simulate([node("n1"), last, workload("Job", "once")])) == {"once-0": "n1"}


def test_an_autoscaler_raises_its_target_to_its_minimum():
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3}
    autoscaler = custom("autoscaling/v2", "HorizontalPodAutoscaler", **target)

    assert len(simulate([node("n1"), WEB, autoscaler])["pods"]) == 3


@pytest.mark.parametrize("mode", [[], ["--replay"], ["--drain=n1"], ["--scale-down"]])
def test_each_mode_says_so_in_its_text_and_on_its_page(mode, tmp_path):
    flags = ["--fail-on-pending", "--report", tmp_path / "page.html", *mode]
    result = invoke("simulate", "-", *flags, objects=[node("n1"), TENSORFLOW])

    assert result.exit_code == 3
    for text in (result.stdout, (tmp_path / "page.html").read_text()):
        assert "1 workload not simulated." in text
        assert "default/train" in text
        assert "tenure does not make the pods of this kind (kubeflow.org/v1)." in text


def test_a_replay_plays_no_schedule_but_all_the_completions_of_a_running_job():
    job = workload("Job", "j", completions=3)
    job["spec"]["template"]["metadata"]["annotations"] = brief = {"tenure/duration": "60"}
    first = running("Job", "j", annotations=brief)
    first["metadata"]["ownerReferences"][0]["uid"] = "j"
    run = replay(node("n1"), cron_job("nightly"), stored(job), first)

    assert (run.finished, [x.name for x in run.not_simulated]) == (3, ["nightly"])


def test_a_replay_that_is_cut_short_leaves_pending_what_had_not_arrived():
    first, late = ({"creationTimestamp": f"{year}-01-01T00:00:00Z"} for year in (2030, 2200))
    run = replay(node("n1"), pod("first", metadata=first), pod("late", metadata=late))

    assert run.pending == {"default/late": "The replay was stopped before it arrived."}


def test_explain_says_why_a_file_has_no_pod(tmp_path):
    result = invoke(
        "explain", "--from=-", "-f", written(tmp_path, TENSORFLOW), objects=[node("n1")]
    )

    assert result.exit_code == 1
    assert "TFJob default/train is not simulated: tenure does not make" in result.stderr


def test_explain_says_what_its_answer_leaves_out(tmp_path):
    path = written(tmp_path, TENSORFLOW, workload("Job", "q", parallelism=2, suspend=True))
    lines = invoke("explain", "--from=-", "-f", path, objects=[node("n1")]).stdout.splitlines()

    assert lines[:2] == ["Fits now, on n1.", "1 workload not simulated."]
    assert any("about default/q-0 alone, of the file's 2 pods" in each for each in lines)


def test_the_library_lists_it_until_it_is_replaced_or_reverted():
    simulation = Simulation([node("n1"), TENSORFLOW], skip_invalid=True)

    def listed(*objects):
        return [(x.kind, x.name) for x in simulation.schedule(*objects).not_simulated]

    simulation.fork()
    bad = [pod("p", cpu="lots"), workload("Job", "j", parallelism=-1)]
    assert listed(*bad) == [("Job", "j"), ("Pod", "p"), ("TFJob", "train")]
    assert listed(pod("p"), workload("Job", "j"), TENSORFLOW | {"spec": {"replicas": 0}}) == []
    simulation.revert()
    assert listed() == [("TFJob", "train")]
