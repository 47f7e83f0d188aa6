import json
import os
import re

import pytest

from tests.builders import REQUIRED, gang, node, pod
from tests.rig import eventually
from tests.rig.chart import CHART, helm, pod_group_crd
from tests.rig.schedulers import TENURE
from tests.simulation.commands import invoke

POOL = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
ARGS = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [POOL]}}}
PROFILE = {"schedulerName": "pool", "pluginConfig": [{"name": "NodeAffinity", "args": ARGS}]}


@pytest.fixture
def installed(api, control_plane):
    """A tenure that keeps to a pool, whose node is not the best."""
    values = {"image": {"repository": "x"}, "replicaCount": 0, "config": {"profiles": [PROFILE]}}
    helm("install", "tenure", CHART, plane=control_plane, values=values)
    api.create(node("large", cpu=64), node("pooled", labels={"pool": "x"}))
    api.create(pod("ours", cpu=2, scheduler="pool"), pod("theirs", cpu=2, scheduler=None))


def test_it_uses_the_installed_config_but_keeps_only_its_pods_to_its_pool(installed, control_plane):
    def explain(name):
        result = invoke("explain", name, "-ojson", "--kubeconfig", control_plane.kubeconfig)
        return json.loads(result.stdout)

    assert [each["reasons"] for each in explain("ours")["nodes"]] == [
        ["node(s) didn't match scheduler-enforced node affinity"],
        [],
    ]
    assert explain("theirs")["node"] == "large"


def test_it_names_each_permission_that_it_lacks(installed, control_plane):
    kubectl = control_plane.kubectl
    kubeconfig = control_plane.kubeconfig_for(token=kubectl("create", "token", "default").strip())

    def lacking():
        result = invoke("explain", "ours", "--kubeconfig", kubeconfig)
        return result.exit_code, re.findall(r"missing permission to ([^;)\n]+)", result.stderr)

    def grant(name, resources):
        kubectl("create", "clusterrole", name, "--verb=list", f"--resource={resources}")
        to = [f"--clusterrole={name}", "--serviceaccount=default:default"]
        kubectl("create", "clusterrolebinding", name, *to)

    assert lacking() == (1, ["list nodes", "list pods in all namespaces"])

    grant("least", "nodes,pods")
    eventually(lambda: lacking()[0] == 0)
    assert {
        "list namespaces",
        "list priorityclasses.scheduling.k8s.io",
        "list poddisruptionbudgets.policy",
        "list deployments.apps in all namespaces",
    } <= set(lacking()[1])

    grant("more", "deployments.apps")
    eventually(lambda: "get configmaps in the namespace default" in lacking()[1])


def test_it_gives_each_racks_room_by_the_levels_of_the_chart(api, control_plane):
    values = {"image": {"repository": "x"}, "replicaCount": 0, "levels": ["block", "rack"]}
    api.create(pod_group_crd())
    helm("install", "tenure", CHART, plane=control_plane, values=values)
    for name, block in (("a", "b1"), ("b", "b2"), ("c", "b2")):
        api.create(node(name, gpu=8, labels={"block": block, "rack": "r1"}))
    api.create(*gang("g", 3, gpu=8, annotations={"tenure/topology-required": "rack"}))

    result = invoke("explain", "g-0", "-ojson", "--kubeconfig", control_plane.kubeconfig)
    assert json.loads(result.stdout)["domains"] == [
        {"label": "rack", "name": "b2/r1", "room": 2, "needed": 3},
        {"label": "rack", "name": "b1/r1", "room": 1, "needed": 3},
    ]


def test_it_is_a_kubectl_plugin(api, control_plane, monkeypatch):
    monkeypatch.setenv("PATH", str(TENURE.parent), prepend=os.pathsep)
    api.create(node("n1"), pod("p", namespace="kube-system"))

    text = control_plane.kubectl("tenure", "explain", "p", "-n", "kube-system")
    assert text.startswith("Fits now, on n1.\n")
