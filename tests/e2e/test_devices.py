"""Pods with ResourceClaims, beside the real controller of those."""

import pytest

from tests.builders import (
    ZONE,
    claim_template,
    claims,
    device,
    device_class,
    gang,
    node,
    on_nodes,
    pod,
    resource_claim,
    resource_slice,
    wanted,
)
from tests.rig import eventually, never
from tests.rig.chart import pod_group_crd

STATUS = "/resourceclaims/{}/status$"
NO_DEVICE = "0/1 nodes are available: 1 cannot allocate all claims."
NO_VICTIM = "Evicting pods of lower priority would not make room."


@pytest.fixture
def older(api, minor, tenure, see):
    """Whether the server lacks the API. If so, this checks what holds there instead."""
    if minor < 34:
        api.create(node("n1"), pod("claiming", resourceClaims=claims("gpu")))
        tenure()
        assert "resourceClaims" not in api.get("Pod", "claiming")["spec"]
        assert see.node_of("claiming") == "n1"
    return minor < 34


def machine(name, gpus, **fields):
    return node(name, **fields), resource_slice(name, gpus, node=name)


def user(name, *requests, **fields):
    """A pod, and a claim of the same name."""
    return resource_claim(name, *requests), pod(name, resourceClaims=claims(name), **fields)


def opaque(**parameters):
    return {"opaque": {"driver": "gpu.example.com", "parameters": parameters}}


def results(claim):
    found = claim["status"].get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{each['pool']}/{each['device']}" for each in found]


def given(api):
    """By the names of the pods that a claim is reserved for, its devices."""
    return {
        " ".join(sorted(x["name"] for x in each["status"].get("reservedFor", []))): results(each)
        for each in api.list("ResourceClaim")
        if each["status"]
    }


def test_templates_shared_claims_network_devices_admin_access_and_config(api, tenure, see, older):
    if older:
        return

    model = 'device.attributes["gpu.example.com"].model == "{}"'.format
    labels = {"resource.kubernetes.io/admin-access": "true"}
    api.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ops", "labels": labels}}
    )
    api.create(device_class(config=[opaque(sharing="none")]), node("far", labels={ZONE: "b"}))
    api.create(*machine("n1", [device("old", model="t4"), device("new", model="h100")]))
    api.create(
        resource_slice("rack", [device("link", model="net")], nodeSelector=on_nodes(ZONE, "b"))
    )
    api.create(claim_template("fast", wanted(1, model("h100"))))
    # The rig sends its parameters with spaces, which no patch of the claim would keep.
    api.create(resource_claim("shared", wanted(1, model("net")), config=[opaque(mtu=9000)]))
    api.create(pod("own", resourceClaims=claims(templates=["fast"])))
    api.create(*(pod(name, resourceClaims=claims("shared")) for name in "ab"))
    tenure()

    assert [see.node_of(name) for name in ("own", "a", "b")] == ["n1", "far", "far"]
    assert given(api) == {"own": ["n1/new"], "a b": ["rack/link"]}
    allocation = api.get("ResourceClaim", "shared")["status"]["allocation"]
    assert allocation["nodeSelector"] == on_nodes(ZONE, "b")
    assert allocation["devices"]["config"] == [
        {"source": "FromClass", **opaque(sharing="none")},
        {"source": "FromClaim", **opaque(mtu=9000)},
    ]

    api.create(resource_claim("all", wanted(2, adminAccess=True), namespace="ops"))
    api.create(pod("monitor", namespace="ops", resourceClaims=claims("all")))
    assert eventually(lambda: api.node_of("monitor", "ops")) == "n1"
    assert results(api.get("ResourceClaim", "all", "ops")) == ["n1/old", "n1/new"]
    api.create(*user("late", wanted(1, model("t4"))))
    assert see.node_of("late") == "n1"

    api.delete("Pod", "a", grace=0)
    api.delete("Pod", "b", grace=0)
    eventually(lambda: not api.get("ResourceClaim", "shared")["status"])


def test_a_claim_is_written_before_the_binding_and_passes_on_when_its_pod_ends(
    api, kubelets, proxy, tenure, see, older
):
    if older:
        return
    api.create(device_class(), *machine("n1", 1), *user("first"), *user("second"))
    held = proxy.hold("PATCH", STATUS.format("first"))
    tenure(kubeconfig=proxy.kubeconfig)

    held.wait()
    see.told("second", f"{NO_DEVICE} {NO_VICTIM}")
    api.patch("ResourceClaim", "first", {"metadata": {"labels": {"touched": "yes"}}})
    assert see.node_of("first") == "n1"
    held.release()
    eventually(lambda: held.caught[0].code)
    writes = [x for x in proxy.requests if "/first" in x.path]
    assert [(x.path.split("/default/")[1], x.code) for x in writes] == [
        ("resourceclaims/first", 200),
        ("resourceclaims/first/status", 409),
        ("resourceclaims/first/status", 200),
        ("pods/first/binding", 201),
    ]

    kubelets.finish("first")
    assert eventually(lambda: api.node_of("second"), 5) == "n1"
    assert given(api) == {"second": ["n1/gpu-0"]}


def test_after_a_kill_a_pod_keeps_its_devices_or_gives_them_back(api, proxy, tenure, see, older):
    if older:
        return
    api.create(device_class(), *machine("n1", 2, cpu=1), *user("kept"), *user("ousted", cpu=1))
    bindings = proxy.hold("POST", "/binding$", None)
    first = tenure(kubeconfig=proxy.kubeconfig, config={"leaderElection": {"leaderElect": False}})
    bindings.wait(2)
    first.kill()
    bindings.discard()
    assert given(api) == {"kept": ["n1/gpu-0"], "ousted": ["n1/gpu-1"]}

    api.create(pod("filler", cpu=1, node="n1"), *machine("n2", 2, cpu=64))
    tenure({"leaderElection": {"leaderElect": False}})

    assert (see.node_of("kept"), see.node_of("ousted")) == ("n1", "n2")
    assert given(api) == {"kept": ["n1/gpu-0"], "ousted": ["n2/gpu-0"]}


def test_writes_that_fail_give_no_device_twice(api, proxy, tenure, see, older):
    if older:
        return
    names = ["lost", "conflict", "throttled", "broken"]
    api.create(device_class(), *machine("n1", 4), *(x for name in names for x in user(name)))
    api.create(*user("waiting"))
    proxy.drop_reply("PATCH", "/resourceclaims/lost", 2)
    proxy.answer("PATCH", STATUS.format("conflict"), 409)
    proxy.answer("PATCH", STATUS.format("throttled"), 429, retry_after=1)
    proxy.answer("PATCH", STATUS.format("broken"), 500)
    tenure(kubeconfig=proxy.kubeconfig)

    eventually(lambda: all(map(api.node_of, names)))
    see.told("waiting", f"{NO_DEVICE} {NO_VICTIM}")
    assert sorted(given(api).values()) == [["n1/gpu-0"], ["n1/gpu-1"], ["n1/gpu-2"], ["n1/gpu-3"]]


def test_a_patch_that_is_held_up_keeps_its_device_though_its_pod_has_gone(
    api, proxy, tenure, see, older
):
    if older:
        return
    api.create(device_class(), *machine("n1", 1), *user("gone"), *user("next"))
    held = proxy.hold("PATCH", STATUS.format("gone"))
    tenure(kubeconfig=proxy.kubeconfig)
    held.wait()

    api.delete("Pod", "gone", grace=0)
    see.waits("next", f"{NO_DEVICE} {NO_VICTIM}")
    held.release()

    assert see.node_of("next") == "n1"
    assert (held.caught[0].code, given(api)) == (200, {"next": ["n1/gpu-0"]})


def test_a_gang_takes_no_device_until_there_is_one_for_each_member(api, tenure, see, older):
    if older:
        return
    api.create(pod_group_crd(), device_class(), claim_template("gpu"), *machine("n1", 1))
    api.create(*gang("g", 2, resourceClaims=claims(templates=["gpu"])))
    tenure()
    eventually(lambda: "1 of 2 fit: cannot allocate" in str(api.condition("g-0", "PodScheduled")))
    never(lambda: given(api), 0.3)

    api.create(*machine("n2", 1))

    homes = {name: [f"{see.node_of(name)}/gpu-0"] for name in ("g-0", "g-1")}
    assert given(api) == homes
    assert sorted(homes.values()) == [["n1/gpu-0"], ["n2/gpu-0"]]


def test_pods_join_and_leave_a_claim_that_was_allocated_with_spaces(api, tenure, see, older):
    if older:
        return
    api.create(device_class(), *machine("n1", 1, cpu=1))
    sharing = {"resourceClaims": claims("shared")}
    pods = [pod("running", node="n1", **sharing), pod("large", cpu=2, **sharing)]
    claim = api.create(resource_claim("shared"))
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "n1", "device": "gpu-0"}
    config = {"source": "FromClass", **opaque(mtu=9000)}
    claim["status"] = {
        "allocation": {"devices": {"results": [result], "config": [config]}},
        "reservedFor": [
            {"resource": "pods", "name": x["name"], "uid": x["uid"]}
            for x in (api.create(each)["metadata"] for each in pods)
        ],
    }
    # As kube-scheduler's protobuf does, this keeps the spaces in the parameters.
    api.request("PUT", api.path("ResourceClaim", "shared", subresource="status"), claim)
    api.create(pod("joining", **sharing))
    tenure()

    assert eventually(lambda: api.node_of("joining"), 10) == "n1"
    eventually(lambda: given(api) == {"joining running": ["n1/gpu-0"]}, 10)


def test_parameters_that_only_go_can_read_stop_no_other_pod(api, tenure, see, older):
    if older:
        return
    deep = []
    for _ in range(150):
        deep = [deep]
    api.create(device_class(), *machine("n1", 2), *user("first"))
    api.create(resource_claim("half", config=[opaque(text="\ud800")]))
    tenure()
    assert see.node_of("first") == "n1"

    api.create(resource_claim("deep", config=[opaque(list=deep)]))
    api.create(pod("deep", resourceClaims=claims("deep")), *user("second"))
    assert see.node_of("second") == "n1"
    eventually(lambda: "deep cannot be read" in str(api.condition("deep", "PodScheduled")))
