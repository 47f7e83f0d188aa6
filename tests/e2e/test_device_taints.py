"""Taints on devices, on servers of their own that have the gate on."""

import pytest

from scheduler import Simulation
from scheduler.manifests.snapshot import as_json
from scheduler.simulation.load.live import read_cluster
from tests.builders import device_class, node, pod, taint_rule, wanted
from tests.e2e.onlooker import Onlooker
from tests.e2e.test_devices import NO_DEVICE, NO_VICTIM, given, machine, user
from tests.rig import ControlPlane, Proxy, Tenure, eventually, never
from tests.rig.chart import Installation
from tests.rig.control_plane import DEVICE_TAINTS

TAINTED = f"{NO_DEVICE} A free device has the untolerated taint broken:{{}} of DeviceTaintRule r."


@pytest.fixture
def has_devices(minor):
    if minor < 34:
        pytest.skip("Device claims need Kubernetes 1.34.")


def test_only_a_pod_that_tolerates_a_taint_gets_its_device_and_none_is_evicted(
    has_devices, tmp_path
):
    controllers = ["device-taint-eviction-controller"]
    with ControlPlane(controllers=controllers, apiserver_flags=DEVICE_TAINTS) as plane:
        api, see = plane.api, Onlooker(plane.api)
        api.create(device_class(), *machine("n1", 3), *user("plain"))
        api.create(taint_rule("first", "NoExecute", device="gpu-0"))
        api.create(taint_rule("r", "NoExecute", device="gpu-1"))
        with Tenure(plane, kubeconfig=Installation(plane).kubeconfig):
            see.node_of("plain")
            api.create(
                *user("hardy", wanted(tolerations=[{"key": "broken", "effect": "NoExecute"}]))
            )
            see.node_of("hardy")
            api.create(*user("late"))
            see.waits("late", told := f"{TAINTED.format('NoExecute')} {NO_VICTIM}")
            assert given(api) == {"plain": ["n1/gpu-2"], "hardy": ["n1/gpu-0"]}

            snapshot = tmp_path / "snapshot.json"
            snapshot.write_bytes(b"".join(as_json(read_cluster(plane.kubeconfig, None).items, [])))
            pending = Simulation.from_files(snapshot).schedule().pending
            assert pending == {"default/late": told}

            api.delete("DeviceTaintRule", "r")
            assert see.node_of("late") == "n1"
            assert see.evicted() == []

            api.create(taint_rule("all", "NoExecute"))
            see.evicts("plain", "late")


@pytest.mark.full
def test_rules_are_followed_from_when_the_server_has_them(has_devices):
    with ControlPlane() as plane, Proxy(plane, Installation(plane).token) as proxy:
        api, see = plane.api, Onlooker(plane.api)
        with Tenure(plane, kubeconfig=proxy.kubeconfig) as tenure:
            tenure.wait_until_ready()
            plane.apiserver_flags = DEVICE_TAINTS
            plane.restart_apiserver()
            api.create(device_class(), *machine("n1", 1), taint_rule("r"))
            eventually(lambda: proxy.seen("WATCH", "/v1alpha3/devicetaintrules"))

            api.create(*user("p"))
            see.told("p", TAINTED.format("NoSchedule"))


@pytest.mark.full
def test_without_permission_to_read_rules_it_says_so_and_schedules_nothing(api, tenure):
    name = api.get("ClusterRoleBinding", "rig")["roleRef"]["name"]
    rules = api.get("ClusterRole", name)["rules"]
    fewer = [
        x | {"resources": [y for y in x["resources"] if y != "devicetaintrules"]} for x in rules
    ]
    api.patch("ClusterRole", name, {"rules": fewer})
    try:
        api.create(node("n1"), pod("p"))
        scheduler = tenure(wait=False)
        scheduler.wait_until(lambda: "grant list and watch on devicetaintrules" in scheduler.output)
        never(lambda: api.node_of("p") or scheduler.ready(), 0.5)
    finally:
        api.patch("ClusterRole", name, {"rules": rules})
    assert eventually(lambda: api.node_of("p")) == "n1"
