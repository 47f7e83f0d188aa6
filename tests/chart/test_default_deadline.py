"""A namespace's default deadline, on a real API server with MutatingAdmissionPolicy."""

import json
import subprocess

import pytest

from tests.builders import pod
from tests.chart.test_pools import API, GATE, IMAGE, MINOR
from tests.rig import ApiError, ControlPlane, binary, eventually
from tests.rig.chart import CHART, HelmError, helm, render

LABEL = "tenure/default-deadline"
ON = {"defaultDeadline": {"enabled": True}}
ADVICE = f"label {LABEL} gives its pods no deadline; set it to whole seconds"


def test_without_the_api_the_install_stops_unless_it_is_a_shadow():
    with pytest.raises(HelmError, match=r"defaultDeadline\.enabled needs the MutatingAdmission"):
        render(**ON)
    assert "MutatingAdmissionPolicy" not in render(**ON, shadow=True)


def label(plane, value, namespace="default"):
    plane.api.patch("Namespace", namespace, {"metadata": {"labels": {LABEL: value}}})


def deadline(plane, namespace="default", **spec):
    manifest = pod("p", namespace=namespace, **{"restartPolicy": "Never"} | spec)
    path = plane.api.path("Pod", namespace=namespace)
    created = plane.api.request("POST", path, manifest, dryRun="All")
    return created["spec"].get("activeDeadlineSeconds")


def warnings(plane, namespace):
    command = [binary("kubectl"), "--kubeconfig", plane.kubeconfig, "create", "--dry-run=server"]
    text = json.dumps(pod("p", namespace=namespace, restartPolicy="Never"))
    done = subprocess.run([*command, "-f-"], input=text, capture_output=True, text=True, check=True)
    return done.stderr


@pytest.fixture(scope="module")
def plane():
    if MINOR < 32:
        pytest.skip("MutatingAdmissionPolicy came in 1.32")
    with ControlPlane(controllers=["job"], apiserver_flags=(GATE + "true", API)) as it:
        it.kubectl("create", "namespace", "older")
        label(it, "soon", "older")
        label(it, "1h")
        helm("install", "tenure", CHART, plane=it, values=IMAGE | ON)
        eventually(lambda: deadline(it) and warnings(it, "older"), 60)
        yield it


@pytest.mark.full
def test_only_batch_pods_without_a_deadline_get_the_namespaces(plane):
    assert deadline(plane, restartPolicy="OnFailure", scheduler=None) == 3600
    assert deadline(plane, activeDeadlineSeconds=9000) == 9000
    assert deadline(plane, restartPolicy="Always") is None
    assert deadline(plane, "kube-public") is None
    assert warnings(plane, "default") == warnings(plane, "kube-public") == ""
    plane.kubectl("create", "job", "train", "--image=pause")
    (made,) = eventually(lambda: plane.api.list("Pod", labelSelector="job-name=train"))
    assert made["spec"]["activeDeadlineSeconds"] == 3600


@pytest.mark.full
@pytest.mark.parametrize(
    ("value", "seconds"),
    [("45", 45), ("30s", 30), ("90m", 5400), ("9999d", 863913600), ("999999999", 999999999)],
)
def test_the_label_takes_seconds_or_one_unit(plane, value, seconds):
    label(plane, value, "kube-node-lease")
    eventually(lambda: deadline(plane, "kube-node-lease") == seconds)


@pytest.mark.full
@pytest.mark.parametrize("value", ["", "0", "1h30m", "1.5h", "99999d", "9999999999"])
def test_a_malformed_label_is_refused(plane, value):
    with pytest.raises(ApiError, match=ADVICE):
        label(plane, value)
    new = {"apiVersion": "v1", "kind": "Namespace"}
    with pytest.raises(ApiError, match=ADVICE):
        plane.api.create(new | {"metadata": {"name": "new", "labels": {LABEL: value}}})


@pytest.mark.full
def test_an_older_malformed_label_blocks_nothing_and_draws_a_warning(plane):
    assert deadline(plane, "older") is None
    assert ADVICE in warnings(plane, "older")
    plane.kubectl("label", "namespace", "older", "other=label")
    label(plane, None, "older")
    eventually(lambda: warnings(plane, "older") == "")
