"""Features that 1.34 has behind gates. Both schedulers must write the same for them."""

import pytest

from tests.builders import (
    HOSTNAME,
    claim_template,
    claims,
    container,
    device,
    device_class,
    gang,
    mounts,
    node,
    pod,
    priority_class,
    resource_slice,
    share,
    shared_card,
    storage_class,
    volume_claim,
    wanted,
)
from tests.e2e.onlooker import Onlooker
from tests.e2e.test_devices import given, machine, results, user
from tests.rig import ControlPlane, Tenure, eventually, never
from tests.rig.chart import Installation, pod_group_crd
from tests.rig.control_plane import NEWER_GATES
from tests.rig.schedulers import KubeScheduler

GPU = "example.com/gpu"
CONTROLLERS = ["resource-claim-controller", "garbagecollector"]


@pytest.fixture
def gated(minor):
    if minor < 34:
        pytest.skip("Device claims need Kubernetes 1.34.")
    with ControlPlane(controllers=CONTROLLERS, apiserver_flags=[NEWER_GATES]) as plane:
        yield plane


def tenure_on(plane):
    return Tenure(plane, kubeconfig=Installation(plane).kubeconfig)


def kube_scheduler_on(plane):
    return KubeScheduler(plane, {"profiles": [{"schedulerName": "tenure"}]}, NEWER_GATES)


@pytest.mark.parametrize("start", [tenure_on, kube_scheduler_on])
def test_extended_resources_binding_conditions_and_free_storage(gated, start):
    api, see = gated.api, Onlooker(gated.api)
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    api.create(device_class("gpu", "device.driver == 'gpu.example.com'", extendedResourceName=GPU))
    api.create(device_class("remote", "device.driver == 'remote.example.com'"), *machine("n1", 3))
    remote = device("d") | conditions | {"bindsToNode": True}
    api.create(node("n2"), resource_slice("fabric", [remote], driver="remote.example.com"))
    version, metadata = "storage.k8s.io/v1", {"name": "disk"}
    driver = {"kind": "CSIDriver", "metadata": metadata, "spec": {"storageCapacity": True}}
    api.create(driver | {"apiVersion": version}, storage_class("made", "disk"))
    for name, free in (("n1", "11Gi"), ("n2", "100Gi")):
        pool = {"apiVersion": version, "kind": "CSIStorageCapacity", "storageClassName": "made"}
        pool |= {"capacity": free, "nodeTopology": {"matchLabels": {HOSTNAME: name}}}
        api.create(pool | {"metadata": {"name": name, "namespace": "default"}})
    asking = pod("asking")
    asking["spec"]["containers"] = [
        container() | {"name": name, "resources": {"limits": {GPU: count}}}
        for name, count in (("a", "1"), ("b", "2"))
    ]
    api.create(asking, *user("attached", wanted(class_name="remote")))
    api.create(volume_claim("c", "made", "10Gi"), pod("storing", volumes=mounts("c")))

    with start(gated):
        assert see.node_of("asking") == "n1"
        record = api.get("Pod", "asking")["status"]["extendedResourceClaimStatus"]
        claim = api.get("ResourceClaim", record["resourceClaimName"])
        counts = {x["name"]: x["exactly"]["count"] for x in claim["spec"]["devices"]["requests"]}
        mapped = {x["containerName"]: counts[x["requestName"]] for x in record["requestMappings"]}
        assert (mapped, len(results(claim))) == ({"a": 1, "b": 2}, 3)
        assert claim["metadata"]["annotations"] == {
            "resource.kubernetes.io/extended-resource-claim": "true"
        }

        assert eventually(lambda: see.nomination("storing")) == "n2"
        where = eventually(lambda: see.nomination("attached"))
        allocation = eventually(lambda: api.get("ResourceClaim", "attached")["status"])[
            "allocation"
        ]
        assert allocation["devices"]["results"][0].items() >= conditions.items()
        assert repr(where) in repr(allocation["nodeSelector"])
        assert allocation["allocationTimestamp"]
        never(lambda: api.node_of("attached"), 0.5)
        met = {"type": "Attached", "status": "True", "reason": "Done", "message": ""}
        met["lastTransitionTime"] = allocation["allocationTimestamp"]
        state = {
            "driver": "remote.example.com",
            "pool": "fabric",
            "device": "d",
            "conditions": [met],
        }
        api.patch(
            "ResourceClaim", "attached", {"status": {"devices": [state]}}, subresource="status"
        )
        assert see.node_of("attached") == where

        api.delete("Pod", "asking", grace=0)
        eventually(lambda: "asking" not in given(api))


def test_the_server_takes_a_request_that_an_init_container_shares(gated):
    api, asking = gated.api, pod("p", requests={GPU: "2"})
    asking["spec"]["containers"][0]["resources"] = {"limits": {GPU: "2"}}
    asking["spec"]["initContainers"] = [asking["spec"]["containers"][0] | {"name": "init"}]
    api.create(device_class(extendedResourceName=GPU), *machine("n1", 2), asking)
    with tenure_on(gated):
        assert Onlooker(api).node_of("p") == "n1"


def test_a_gang_preempts_for_shares_beside_the_real_controller(gated):
    api, see = gated.api, Onlooker(gated.api)
    api.create(pod_group_crd(), device_class(), priority_class("high", 10))
    api.create(*machine("n1", [shared_card("a"), shared_card("b")]))
    api.create(claim_template("half", share("40Gi")), claim_template("most", share("60Gi")))
    fields = {"resourceClaims": claims(templates=["half"]), "terminationGracePeriodSeconds": 0}
    with tenure_on(gated):
        api.create(*(pod(f"low-{n}", **fields) for n in range(3)))
        assert [see.node_of(f"low-{n}") for n in range(3)] == ["n1"] * 3
        api.create(pod("urgent", priority_class="high", resourceClaims=claims(templates=["most"])))
        assert see.node_of("urgent") == "n1"
        assert len(api.list("Pod")) == 3

        api.create(*gang("g", 2, priority_class="high", **fields))
        assert [see.node_of(f"g-{n}") for n in range(2)] == ["n1"] * 2
        assert given(api).keys() == {"urgent", "g-0", "g-1"}
        assert "DeviceAllocatedTwice" not in [each["reason"] for each in api.list("Event")]
