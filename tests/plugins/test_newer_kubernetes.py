"""What Kubernetes 1.35 to 1.37 add, other than devices. No server in the tests has most of it."""

import pytest

from scheduler import Simulation
from scheduler.objects.volumes import SELECTED_NODE
from tests.builders import (
    HOSTNAME,
    csi_node,
    member,
    mounts,
    node,
    pod,
    pod_group,
    storage_class,
    taint,
    volume_claim,
)
from tests.engine.claims import ClaimsWorld
from tests.world import GATED, World, scored, with_args


def storage(kind, name, **fields):
    metadata = {"name": name, "namespace": "default" * (kind != "CSIDriver")}
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": metadata, **fields}


@pytest.mark.parametrize(
    ("operator", "value", "placed"),
    [("Gt", "6", True), ("Gt", "5", False), ("Lt", "4", True), ("Lt", "5", False)]
    + [("Gt", each, False) for each in ("six", "06", "")],
)
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, value, placed):
    tolerations = [{"key": "sla", "operator": operator, "value": "5"}]
    simulation = Simulation([node("n", taints=[taint("sla", value)])])
    assert bool(simulation.schedule(pod("p", tolerations=tolerations)).placed) == placed


@pytest.mark.parametrize(
    ("wants", "has", "infeasible", "counted"),
    [(1, 3, False, 3), (3, 1, False, 3), (3, 1, True, 1)],
)
def test_a_pod_that_is_being_resized_counts_with_the_most(wants, has, infeasible, counted):
    stuck = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}] * infeasible
    status = {"resources": {"requests": {"cpu": str(has)}}, "conditions": stuck}
    resized = pod("a", node="n", resources={"requests": {"cpu": str(wants)}}) | {"status": status}
    simulation = Simulation([node("n", cpu=4), resized])
    assert simulation.schedule(pod("too-large", cpu=5 - counted)).placed == {}
    assert list(simulation.schedule(pod("fits", cpu=4 - counted)).placed) == ["default/fits"]


@pytest.mark.parametrize(
    ("feature", "spec", "container"),
    [
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}, {}),
        (
            "RestartAllContainersOnContainerExits",
            {},
            {"restartPolicyRules": [{"action": "RestartAllContainers"}]},
        ),
        ("VolumeBindMountOptions", {}, {"volumeMounts": [{"bindMountOptions": ["noexec"]}]}),
    ],
)
def test_a_pod_waits_for_a_node_that_declares_its_features(feature, spec, container):
    world, needing = World(), pod("p", **spec)
    needing["spec"]["containers"][0] |= container
    world.add(node("n", status={"declaredFeatures": ["Other"]}), needing)
    assert "1 node(s) didn't match Pod's required features" in world.message("p")
    world.change(node("n", status={"declaredFeatures": ["Other", feature]}))
    assert world.node_of("p") == "n"


@pytest.mark.parametrize("prevents", [False, True])
def test_a_driver_may_keep_pods_from_nodes_that_lack_it(prevents):
    world = ClaimsWorld()
    world.add(storage("CSIDriver", "disk", spec={"preventPodSchedulingIfMissing": prevents}))
    world.add(node("n"), storage_class("made", "disk"), volume_claim("c", "made"))
    world.add(pod("p", volumes=mounts("c")))
    world.reconcile()
    if prevents:
        assert "1 disk CSI driver is not installed on the node" in world.message("p")
        world.add(csi_node("n", 1))
        world.reconcile()
    assert world.node_of("p") == "n"


def _pools(*sizes):
    yield from (storage_class("made", "disk"), volume_claim("c", "made", "10Gi"))
    yield storage("CSIDriver", "disk", spec={"storageCapacity": True})
    for number, size in enumerate(sizes):
        yield node(name := f"n{number}")
        fields = {"storageClassName": "made", "nodeTopology": {"matchLabels": {HOSTNAME: name}}}
        yield storage("CSIStorageCapacity", name, capacity=size, **fields)
    yield pod("p", volumes=mounts("c"), **GATED)


def test_nodes_are_scored_by_their_free_storage():
    assert scored("VolumeBinding", *_pools("20Gi", "100Gi")) == [50, 90]
    fullest = with_args("VolumeBinding", shape=[{"score": 0}, {"utilization": 100, "score": 10}])
    assert scored("VolumeBinding", *_pools("20Gi", "100Gi"), config=fullest) == [50, 10]


def test_a_pod_that_waits_for_its_volume_is_nominated():
    world = ClaimsWorld()
    world.add(node("n"), storage_class("made", "disk"), volume_claim("c", "made"))
    world.add(pod("p", volumes=mounts("c")))
    assert world.shown_node("p") is None
    world.advance(1)
    assert (world.node_of("p"), world.shown_node("p")) == (None, "n")


def test_a_member_leaves_the_node_of_its_siblings_volume_to_that():
    world, template = ClaimsWorld(), {"spec": volume_claim("", "made")["spec"]}
    volumes = [{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}]
    world.add(node("six", cpu=6), node("five", cpu=5), storage_class("made", "disk"))
    for number, marks in enumerate([{}, {SELECTED_NODE: "six"}]):
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "g", "uid": f"u{number}"}
        metadata = {"ownerReferences": [owner | {"controller": True}], "annotations": marks}
        world.create(volume_claim(f"g-{number}-v", "made", metadata=metadata))
        world.create(member("g", number, cpu=4, volumes=volumes, metadata={"uid": f"u{number}"}))
    world.add(pod_group("g", 2))
    world.reconcile()
    assert (world.node_of("g-0"), world.node_of("g-1")) == ("five", "six")
