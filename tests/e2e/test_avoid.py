import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.objects.avoid_pods import ANNOTATION
from tests.builders import node, pod
from tests.rig import eventually


def workload(kind, name, replicas=0):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod("x", cpu=1)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def entries(api):
    text = api.get("Node", "large")["metadata"].get("annotations", {}).get(ANNOTATION)
    listed = json.loads(text)["preferAvoidPods"] if text else []
    return {each["podSignature"]["podController"]["name"]: each.get("reason") for each in listed}


def test_a_replacement_does_not_land_where_its_pod_was(api, tenure, kubelets, command, see):
    tenure()
    api.create(
        node("large", cpu=64, memory="512Gi"), node("small"), workload("Deployment", "web", 1)
    )
    (first,) = (each["metadata"] for each in eventually(lambda: api.list("Pod")))
    assert see.node_of(first["name"]) == "large"

    replica_set = first["ownerReferences"][0]["name"]
    assert command("avoid", "large", "deploy/web") == (
        0,
        f"Node large avoids ReplicaSet {replica_set}.",
    )
    api.delete("Pod", first["name"], grace=0)
    (second,) = eventually(lambda: api.list("Pod"))
    assert see.node_of(second["metadata"]["name"]) == "small"


def test_no_entry_is_lost_when_two_write_at_once_and_each_can_be_removed(
    api, command, proxy, control_plane
):
    api.create(node("large"), workload("StatefulSet", "db"), workload("ReplicaSet", "web"))
    admin = control_plane.kubeconfig_for(server=proxy.url)
    slow = proxy.hold("PATCH", "/nodes/large")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            command, "avoid", "large", "sts/db", "--reason", 'a "bad" disk', kubeconfig=admin
        )
        slow.wait(1)
        command("avoid", "large", "ReplicaSet.apps/web")
        slow.release()
    assert first.result() == (0, "Node large avoids StatefulSet db.")
    assert entries(api) == {"db": 'a "bad" disk', "web": None}

    api.delete("StatefulSet", "db")
    assert command("avoid", "large", "sts/db", "--remove") == (
        0,
        "Node large no longer avoids StatefulSet db.",
    )
    assert command("avoid", "large", "sts/db", "--remove") == (
        0,
        "Node large did not avoid StatefulSet db.",
    )
    command("avoid", "large", "rs/web", "--remove")
    assert ANNOTATION not in api.get("Node", "large")["metadata"].get("annotations", {})


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("gone", "rs/web"), 'nodes "gone" not found'),
        (("large", "rs/web", "-n", "kube-system"), 'replicasets.apps "web" not found'),
        (("large", "rz/web"), "the server has no kind 'rz'; see kubectl api-resources"),
        (("large", "pod/bare"), "Pod default/bare has no controller of pods to avoid"),
    ],
)
def test_a_mistake_is_named(api, command, args, message):
    api.create(node("large"), workload("ReplicaSet", "web"), pod("bare"))
    assert command("avoid", *args) == (1, f"tenure: {message}")
