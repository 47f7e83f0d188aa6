"""Whether a pod fits, as the real server stores it, and what wakes it when it does not."""

import pytest

from tests.builders import container, node, pod, sidecar, taint
from tests.rig import ApiError, eventually, never

NO_VICTIMS = "Evicting pods of lower priority would not make room."
NO_CPU = f"0/1 nodes are available: 1 Insufficient cpu. {NO_VICTIMS}"


def test_sidecars_init_containers_and_overhead_count_in_their_order(api, tenure, see):
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "heavy"},
        "handler": "heavy",
        "overhead": {"podFixed": {"cpu": "250m"}},
    }
    api.create(runtime, node("n1", cpu=4))
    tenure()
    side, init = sidecar(cpu=1), container("init", cpu=2)

    for order, room in (([side, init], 750), ([init, side], 1750)):
        spec = {"initContainers": order, "runtimeClassName": "heavy"}
        api.create(pod("standing", cpu="500m", node="n1", **spec), pod("over", cpu=f"{room + 1}m"))
        see.waits("over", NO_CPU)
        api.create(pod("exact", cpu=f"{room}m"))
        assert see.node_of("exact") == "n1"
        for name in ("over", "exact", "standing"):
            api.delete("Pod", name, grace=0)


def test_absurd_requests_wait_while_other_pods_bind(api, tenure, see):
    api.create(node("n1"), pod("memory", memory="50E"), pod("cpu", cpu="10P"), pod("plain", cpu=1))
    tenure()

    assert see.node_of("plain") == "n1"
    for resource in ("memory", "cpu"):
        message = eventually(lambda name=resource: api.condition(name, "PodScheduled"))["message"]
        assert message.startswith(
            f"0/1 nodes are available: 1 Insufficient {resource}. No node is large enough: "
        )
    never(lambda: api.node_of("memory") or api.node_of("cpu"), 1)


def test_a_pod_too_large_for_any_node_is_told_the_amounts(api, tenure, see):
    api.create(node("n1", gpu=2), node("n2"), pod("large", gpu=4))
    tenure()

    see.waits(
        "large",
        "0/2 nodes are available: 2 Insufficient nvidia.com/gpu. No node is large enough: "
        "the pod asks for 4 nvidia.com/gpu and the largest has 2.",
    )
    api.patch("Node", "n2", node("n2", gpu=4), subresource="status")
    assert see.node_of("large") == "n2"


def test_a_node_under_two_absurd_pods_is_full_until_both_have_gone(api, tenure, see):
    api.create(node("n1", memory="32Gi"), *(pod(name, memory="8Ei", node="n1") for name in "ab"))
    tenure()
    full = f"0/1 nodes are available: 1 Insufficient memory. {NO_VICTIMS}"

    api.create(pod("whole", memory="32Gi"))
    see.waits("whole", full)
    api.delete("Pod", "a", grace=0)
    see.waits("whole", full)
    api.delete("Pod", "b", grace=0)
    assert see.node_of("whole") == "n1"


def test_a_sidecar_holds_its_host_port_and_an_init_container_does_not(api, tenure, see):
    ports = [{"containerPort": 80, "hostPort": 8081}]
    api.create(node("n1"), pod("standing", node="n1", initContainers=[sidecar(ports=ports)]))
    tenure()

    api.create(pod("init", initContainers=[container("init", ports=ports)]))
    assert see.node_of("init") == "n1"
    api.create(pod("rival", initContainers=[sidecar(ports=ports)]))
    see.waits(
        "rival",
        "0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports. "
        + NO_VICTIMS,
    )
    api.delete("Pod", "standing", grace=0)
    assert see.node_of("rival") == "n1"


def test_a_node_that_arrives_tainted_is_used_once_the_taint_goes(api, tenure, see):
    api.create(node("n1", cpu=1), pod("standing", cpu=1, node="n1"), pod("waiting", cpu=1))
    tenure()
    see.told("waiting", NO_CPU)

    api.create(node("large", cpu=64, taints=[taint("starting")]))
    never(lambda: api.node_of("waiting"), 1)
    api.patch("Node", "large", {"spec": {"taints": None}})
    assert see.node_of("waiting") == "large"


def test_a_shrinking_pod_frees_its_room_only_once_the_kubelet_has_shrunk_it(
    api, tenure, see, minor
):
    def kubelet_reports(cpu):
        amounts = {"cpu": cpu}
        status = {"name": "main", "allocatedResources": amounts, "resources": {"requests": amounts}}
        patch = {"status": {"phase": "Running", "containerStatuses": [status]}}
        api.patch("Pod", "standing", patch, subresource="status")

    def resize(cpu):
        patch = {"spec": {"containers": [container(cpu=cpu)]}}
        api.patch("Pod", "standing", patch, how="strategic", subresource="resize")

    api.create(node("n1", cpu=4), pod("standing", cpu=1, node="n1"))
    kubelet_reports("1")
    tenure()

    if minor < 33:  # Pods cannot be resized, so one keeps the room that it first asked for.
        with pytest.raises(ApiError, match=r"^404"):
            resize(3)
        api.create(pod("waiting", cpu=3))
        assert see.node_of("waiting") == "n1"
        return
    resize(3)
    api.create(pod("waiting", cpu=2))
    see.waits("waiting", NO_CPU)
    kubelet_reports("3")
    resize(2)
    see.waits("waiting", NO_CPU)
    kubelet_reports("2")
    assert see.node_of("waiting") == "n1"


def test_pod_level_requests_stand_in_for_those_of_the_containers(api, tenure, see, minor):
    api.create(node("n1", cpu=4))
    api.create(pod("standing", cpu=1, node="n1", resources={"requests": {"cpu": "3"}}))
    tenure()

    api.create(pod("over", resources={"requests": {"cpu": "1001m"}}))
    if minor < 34:  # The server drops the field, so only the containers count.
        assert "resources" not in api.get("Pod", "over")["spec"]
        assert see.node_of("over") == "n1"
    else:
        see.waits("over", NO_CPU)
    api.create(pod("exact", cpu="500m", resources={"requests": {"cpu": "1"}}))
    assert see.node_of("exact") == "n1"
