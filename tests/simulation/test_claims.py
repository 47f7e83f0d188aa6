"""`simulate` and `explain` on pods with volumes and devices."""

from tests.builders import (
    HOSTNAME,
    ZONE,
    claim_template,
    claims,
    csi_node,
    device_class,
    mounts,
    node,
    on_nodes,
    pod,
    resource_claim,
    resource_slice,
    storage_class,
    volume,
    volume_claim,
    wanted,
)
from tests.manifests.reader import stored, workload
from tests.simulation.commands import explain, fates, owned, simulate, written

DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
GPU = {"resourceClaims": claims(templates=["gpu"])}
GPUS = [device_class(), claim_template("gpu")]


def machine(name, gpus):
    return node(name), resource_slice(name, gpus, node=name)


def local(name, where):
    return volume(name, "local", nodes=on_nodes(HOSTNAME, where))


def database(replicas):
    given = workload("StatefulSet", "db", replicas=replicas)
    template = {"metadata": {"name": "data"}, "spec": volume_claim("", None)["spec"]}
    given["spec"]["volumeClaimTemplates"] = [template]
    return given


def test_a_stateful_set_gets_a_volume_of_the_default_class_for_each_pod():
    disks = [local("v1", "b"), local("v2", "b"), storage_class("local", metadata=DEFAULT)]
    found = simulate([database(3), node("a"), node("b"), *disks])
    assert fates(found) == {"db-0": "b", "db-1": "b", "db-2": None}
    assert "2 node(s) didn't find available persistent volumes" in found["pods"][2]["message"]


def test_provisioned_volumes_count_against_a_nodes_limit():
    made = storage_class("made", "disk", metadata=DEFAULT)
    found = simulate([database(3), node("a"), csi_node("a", 2), made])
    assert fates(found) == {"db-0": "a", "db-1": "a", "db-2": None}


def test_a_claim_of_an_immediate_class_is_provisioned_without_waiting_for_its_pod():
    made = storage_class(
        "made",
        "disk",
        waits=False,
        metadata=DEFAULT,
        allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["z"]}]}],
    )
    found = simulate([database(2), node("a"), node("b", labels={ZONE: "z"}), made])
    assert fates(found) == {"db-0": "b", "db-1": "b"}


def test_a_new_claim_without_a_class_takes_a_free_volume_but_a_stuck_one_stays_so():
    objects = [node("a"), node("b"), volume("v", nodes=on_nodes(HOSTNAME, "b"))]
    objects += [pod("p", volumes=mounts("data"))]
    assert fates(simulate([*objects, volume_claim("data")])) == {"p": "b"}
    assert fates(simulate([*objects, stored(volume_claim("data"))])) == {"p": None}


def test_a_drained_pod_gets_new_devices_but_stays_tied_to_its_volume():
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "a", "device": "gpu-0"}
    status = {
        "allocation": {"devices": {"results": [result]}, "nodeSelector": on_nodes(HOSTNAME, "a")},
        "reservedFor": [{"resource": "pods", "name": "training", "uid": "u"}],
    }
    objects = [*machine("a", 1), *machine("b", 1), *GPUS, resource_claim("c", status=status)]
    objects += [local("v", "a"), volume_claim("data", "local", volumeName="v")]
    objects += [pod("training", node="a", resourceClaims=claims("c"), metadata=owned())]
    objects += [pod("db", node="a", volumes=mounts("data"), metadata=owned())]
    assert fates(simulate(objects, "--drain", "a")) == {"training": "b", "db": None}


def test_a_pod_that_was_placed_on_paper_can_be_drained_with_its_claims():
    scratch = {"volumeClaimTemplate": {"spec": volume_claim("", "made")["spec"]}}
    given = pod("p", volumes=[{"name": "scratch", "ephemeral": scratch}], **GPU)
    objects = [*machine("a", 1), *machine("b", 1), *GPUS, storage_class("made", "disk"), given]
    for drained, other in ("ab", "ba"):
        assert fates(simulate(objects, "--drain", drained)) == {"p": other}


def test_new_nodes_bring_the_devices_of_their_template(tmp_path):
    objects = [*machine("a", 2), *GPUS, workload("Deployment", "train", replicas=7, pod=GPU)]
    with_own = simulate(objects, "--scale-up", written(tmp_path, *machine("new", 4)))
    assert (with_own["scaleUp"]["nodeCount"], with_own["scaleUp"]["unhelped"]) == (2, [])
    like_a = simulate(objects, "--scale-up", written(tmp_path, node("a")))
    assert (like_a["scaleUp"]["nodeCount"], like_a["scaleUp"]["unhelped"]) == (3, [])


def test_explain_says_what_each_node_lacks():
    objects = [*machine("a", 1), *machine("b", 3), device_class(), storage_class("local")]
    objects += [local("v", "a"), volume_claim("data", "local"), resource_claim("c", wanted(3))]
    found = explain([*objects, pod("p", volumes=mounts("data"), resourceClaims=claims("c"))])
    assert [(x["detail"], x["nodes"]) for x in found["causes"]] == [
        ("the pod asks for 3 of class gpu for request r0", ["a"]),
        ("claim data", ["b"]),
    ]
    assert found["nearest"] == [
        {"node": "a", "changes": ["2 more free of class gpu for request r0"]},
        {"node": "b", "changes": ["a free volume with 1Gi of class local"]},
    ]


def test_each_copy_needs_its_own_device_and_volume(tmp_path):
    scratch = {"volumeClaimTemplate": {"spec": volume_claim("", "local")["spec"]}}
    objects = [*machine("a", 3), *GPUS, storage_class("local"), local("v1", "a"), local("v2", "a")]
    assert explain(objects, "-f", written(tmp_path, pod("p", **GPU)))["copies"] == 3
    mounting = pod("p", volumes=[{"name": "scratch", "ephemeral": scratch}])
    assert explain(objects, "-f", written(tmp_path, mounting))["copies"] == 2


def test_a_drained_pod_needs_no_claim_on_a_node_with_a_device_plugin():
    objects = [
        device_class(extendedResourceName="nvidia.com/gpu"),
        *machine("a", 1),
        node("b", gpu=1),
    ]
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made"}}
    objects.append(pod("p", node="a", gpu=1, metadata=owned()) | {"status": status})
    assert fates(simulate(objects, "--drain", "a")) == {"p": "b"}
