"""A pool and routing, on real API servers with and without MutatingAdmissionPolicy."""

import subprocess
from contextlib import contextmanager

import pytest
import yaml

from tests.builders import REQUIRED, node, pod, taint
from tests.rig import ControlPlane, eventually
from tests.rig.binaries import VERSION
from tests.rig.chart import CHART, HelmError, helm
from tests.rig.process import environment
from tests.rig.schedulers import TENURE

DEFAULT = "default-scheduler"
IMAGE = {"image": {"repository": "tenure"}}
ROUTING = {"routing": {"enabled": True}}
TOLERATION = {"key": "tenure/pool", "operator": "Equal", "value": "batch", "effect": "NoSchedule"}
MINOR = int(VERSION.split(".")[1])
GATE = "--feature-gates=MutatingAdmissionPolicy="
API = (
    f"--runtime-config=admissionregistration.k8s.io/{'v1alpha1' if MINOR < 34 else 'v1beta1'}=true"
)


def test_a_pool_confines_every_profile_on_top_of_its_own_affinity(api, install, tenure):
    def zone(name):
        return {"matchExpressions": [{"key": "zone", "operator": "In", "values": [name]}]}

    added = {REQUIRED: {"nodeSelectorTerms": [zone("b"), zone("c"), {}]}}
    own = [{"name": "NodeAffinity", "args": {"addedAffinity": added}}]
    profiles = [{}, {"schedulerName": "zoned", "pluginConfig": own}]
    notes = install(pool="batch", config={"profiles": profiles}, replicaCount=0)
    config = yaml.safe_load(api.get("ConfigMap", "tenure", "tenure")["data"]["config.yaml"])
    api.create(node("outside", cpu=64, labels={"zone": "c"}))
    for name, cpu in (("a", 32), ("b", 2)):
        labels = {"zone": name, "tenure/pool": "batch"}
        api.create(node(name, cpu=cpu, labels=labels, taints=[taint("tenure/pool", "batch")]))
    tenure({"profiles": config["profiles"]})
    api.create(
        pod("plain", cpu=4, tolerations=[TOLERATION]),
        pod("zoned", cpu=1, tolerations=[TOLERATION], scheduler="zoned"),
        pod("large", cpu=40, tolerations=[TOLERATION]),
    )

    assert eventually(lambda: api.node_of("plain")) == "a"
    assert eventually(lambda: api.node_of("zoned")) == "b"
    assert eventually(lambda: api.condition("large", "PodScheduled"))["status"] == "False"
    assert "kubectl label nodes NODE... tenure/pool=batch\n" in notes
    assert "--selector tenure/pool=batch tenure/pool=batch:NoSchedule" in notes


@pytest.mark.skipif(MINOR > 35, reason="the API is always served")
def test_without_the_api_the_install_stops_unless_it_is_a_shadow(api, install):
    with pytest.raises(HelmError, match="needs the MutatingAdmissionPolicy API"):
        install(**ROUTING)
    assert api.get("Deployment", "tenure", "tenure") is None

    assert "kubectl label" not in install(**ROUTING, pool="batch", shadow=True, replicaCount=0)


@pytest.mark.parametrize("served", [["v1alpha1"], ["v1beta1", "v1alpha1"], ["v1", "v1beta1"]])
def test_routing_uses_the_newest_version_that_is_served(served):
    flags = [
        f"--api-versions=admissionregistration.k8s.io/{each}/MutatingAdmissionPolicy"
        for each in served
    ]
    flags += ["--kube-version=1.34.0", "--show-only=templates/routing.yaml"]
    policy, binding = yaml.safe_load_all(helm("template", CHART, *flags, values=IMAGE | ROUTING))
    assert policy["apiVersion"] == binding["apiVersion"]
    assert policy["apiVersion"] == f"admissionregistration.k8s.io/{served[0]}"


@contextmanager
def cluster(*flags):
    if MINOR < 32:
        pytest.skip("MutatingAdmissionPolicy came in 1.32")
    with ControlPlane(controllers=["job", "deployment", "replicaset"], apiserver_flags=flags) as it:
        values = IMAGE | ROUTING | {"pool": "batch"}
        values["config"] = {"profiles": [{}, {"schedulerName": "second"}]}
        helm("install", "tenure", CHART, plane=it, values=values)
        yield it


def admitted(plane, namespace="default", scheduler=None, **fields):
    """The scheduler that a new pod gets, and its tolerations of any pool."""
    manifest = pod("p", namespace=namespace, scheduler=scheduler, **fields)
    path = plane.api.path("Pod", namespace=namespace)
    return routing_of(plane.api.request("POST", path, manifest, dryRun="All"))


def routing_of(manifest):
    spec = manifest["spec"]
    tolerations = [each for each in spec["tolerations"] if each.get("key") == "tenure/pool"]
    return spec["schedulerName"], tolerations


def doctor(kubeconfig):
    command = [TENURE, "doctor", "--kubeconfig", kubeconfig]
    return subprocess.run(command, env=environment(), capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def routed():
    with cluster(GATE + "true", API) as plane:
        plane.kubectl("create", "namespace", "strict")
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        plane.kubectl("label", "namespace", "strict", "tenure/scheduler=second", restricted)
        plane.kubectl("label", "namespace", "kube-system", "default", "tenure/scheduler=tenure")
        plane.kubectl("label", "namespace", "kube-public", "tenure/scheduler=another")
        eventually(lambda: admitted(plane)[0] == "tenure", 60)
        yield plane


DAEMON = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
OTHER_POOL = TOLERATION | {"value": "other"}


@pytest.mark.full
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("tenure", [TOLERATION])),
        ({"scheduler": DEFAULT}, ("tenure", [TOLERATION])),
        ({"scheduler": "tenure"}, ("tenure", [TOLERATION])),
        ({"scheduler": "second"}, ("second", [TOLERATION])),
        ({"tolerations": [TOLERATION]}, ("tenure", [TOLERATION])),
        ({"tolerations": [{"operator": "Exists"}]}, ("tenure", [])),
        ({"tolerations": [OTHER_POOL]}, ("tenure", [OTHER_POOL, TOLERATION])),
        ({"scheduler": "volcano"}, ("volcano", [])),
        ({"metadata": {"ownerReferences": [DAEMON]}}, (DEFAULT, [])),
        ({"node": "n1"}, (DEFAULT, [])),
        ({"namespace": "kube-system"}, (DEFAULT, [])),
        ({"namespace": "kube-public"}, (DEFAULT, [])),
        ({"namespace": "kube-node-lease"}, (DEFAULT, [])),
    ],
)
def test_a_pod_is_routed_unless_it_is_exempt(routed, fields, expected):
    assert admitted(routed, **fields) == expected


@pytest.mark.full
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, {"tenure/pool": "batch"}),
        ({"gpu": "a100"}, {"gpu": "a100", "tenure/pool": "batch"}),
        ({"tenure/pool": "other"}, {"tenure/pool": "other"}),
    ],
)
def test_a_routed_pod_names_its_pool_for_autoscalers(routed, given, expected):
    manifest = pod("p", scheduler=None, nodeSelector=given)
    created = routed.api.request("POST", routed.api.path("Pod"), manifest, dryRun="All")
    assert created["spec"]["nodeSelector"] == expected


@pytest.mark.full
def test_a_jobs_pods_are_routed_and_tenures_own_are_not(routed):
    def pods(selector):
        return [routing_of(each) for each in routed.api.list("Pod", labelSelector=selector)]

    routed.kubectl("create", "job", "train", "--image=pause")
    assert eventually(lambda: pods("job-name=train")) == [("tenure", [TOLERATION])]

    routed.kubectl("scale", "deployment/tenure", "--replicas=3")
    eventually(lambda: len(pods("app.kubernetes.io/name=tenure")) == 3)
    assert pods("app.kubernetes.io/name=tenure") == [(DEFAULT, [])] * 3


@pytest.mark.full
def test_doctor_proves_routing_or_names_the_permission_that_it_lacks(routed):
    text = doctor(routed.kubeconfig)
    assert "ok       A new pod in the namespace default goes to tenure.\n" in text
    assert "ok       A new pod in the namespace strict goes to second.\n" in text
    assert routed.api.list("Pod", "strict") == []

    reads = ["--verb=get,list", "--resource=deployments,configmaps,namespaces"]
    routed.kubectl("create", "clusterrole", "reader", *reads)
    grant = ["--clusterrole=reader", "--serviceaccount=default:default"]
    routed.kubectl("create", "clusterrolebinding", "reader", *grant)
    token = routed.kubectl("create", "token", "default").strip()
    lines = doctor(routed.kubeconfig_for(token=token)).splitlines()
    (line,) = (each for each in lines if "unknown  Cannot check routing to tenure" in each)
    assert 'cannot create resource "pods"' in line


@pytest.mark.full
def test_doctor_gets_past_a_namespace_that_refuses_its_pod(routed):
    def label(namespace, name):
        routed.kubectl("label", "namespace", namespace, f"tenure/scheduler={name}", "--overwrite")

    routed.kubectl("create", "namespace", "busy")
    routed.kubectl("create", "quota", "full", "--namespace=busy", "--hard=pods=0")
    # No quota controller runs here.
    status = '--patch={"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}'
    routed.kubectl("patch", "quota/full", "--namespace=busy", "--subresource=status", status)
    label("busy", "tenure")
    try:
        text = doctor(routed.kubeconfig)
        assert "ok       A new pod in the namespace default goes to tenure.\n" in text
        assert "unknown" not in text

        routed.kubectl("label", "namespace", "default", "tenure/scheduler-")
        text = doctor(routed.kubeconfig)
        assert "unknown  Cannot check routing to tenure in the namespace busy: pods " in text
        assert "ok       A new pod in the namespace strict goes to second.\n" in text
    finally:
        routed.kubectl("label", "namespace", "busy", "tenure/scheduler-")
        label("default", "tenure")
        eventually(lambda: admitted(routed)[0] == "tenure")


@pytest.mark.full
def test_doctor_warns_of_a_label_that_routes_nowhere(routed):
    assert "warning  No release routes the labelled namespaces kube-public.\n" in doctor(
        routed.kubeconfig
    )


@pytest.mark.full
def test_a_broken_policy_blocks_no_pod_and_doctor_sees_what_is_missing(routed):
    def mutate(expression):
        path = "/spec/mutations/1/jsonPatch/expression"
        patch = [{"op": "replace", "path": path, "value": expression}]
        routed.api.patch(*policy, patch, how="json")

    policy = "MutatingAdmissionPolicy", "tenure.default.tenure"
    sound = routed.api.get(*policy)["spec"]["mutations"][1]["jsonPatch"]["expression"]
    mutate('[JSONPatch{op: "add", path: "/spec/no/such/field", value: 1}]')
    try:
        eventually(lambda: admitted(routed)[1] == [])
        assert "goes to tenure, but does not tolerate the pool batch." in doctor(routed.kubeconfig)
    finally:
        mutate(sound)
        eventually(lambda: admitted(routed)[1])


@pytest.mark.full
def test_doctor_catches_a_policy_that_is_accepted_and_does_nothing():
    with cluster(GATE + "false", API) as plane:
        plane.kubectl("label", "namespace", "kube-system", "tenure/scheduler=tenure")
        assert "problem  Routing is on, but no namespace is labelled" in doctor(plane.kubeconfig)

        plane.kubectl("label", "namespace", "default", "tenure/scheduler=tenure")
        assert (
            "problem  A new pod in the namespace default goes to default-scheduler, not to tenure."
            in doctor(plane.kubeconfig)
        )

        # As after an upgrade without --reuse-values.
        helm("upgrade", "tenure", CHART, plane=plane, values=IMAGE)
        assert "No release routes the labelled namespaces default.\n" in doctor(plane.kubeconfig)
