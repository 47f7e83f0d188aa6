"""Pods with volumes, beside the real controllers of volumes and of ephemeral claims."""

import pytest

from tests.builders import (
    HOSTNAME,
    member,
    mounts,
    node,
    on_nodes,
    pod,
    pod_group,
    priority_class,
    storage_class,
    volume,
    volume_claim,
)
from tests.rig import Provisioner, eventually, never
from tests.rig.chart import pod_group_crd
from tests.world import with_args

LOCAL, MADE = storage_class("local"), storage_class("made", "disk")
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


@pytest.fixture
def provisioner(api):
    return Provisioner(api)


def local(name, where):
    return volume(name, "local", nodes=on_nodes(HOSTNAME, where))


def user(name, class_name, **fields):
    """A pod, and a claim of the same name."""
    return volume_claim(name, class_name), pod(name, volumes=mounts(name), **fields)


def volume_of(api, claim_name):
    return api.get("PersistentVolumeClaim", claim_name)["spec"].get("volumeName")


def failures(api, name):
    return [each["note"] for each in api.events(name, "FailedScheduling")]


def test_no_two_pods_get_one_volume_and_the_last_binds_once_one_is_free(api, proxy, tenure, see):
    api.create(node("n1"), node("n2"), LOCAL, local("on-n1", "n1"), local("on-n2", "n2"))
    api.create(*user("a", "local"), *user("b", "local"), *user("c", "local"))
    proxy.drop_reply("PATCH", "/persistentvolumes/on-n1$")
    proxy.answer("PATCH", "/persistentvolumes/on-n2$", 429, retry_after=1)
    tenure(kubeconfig=proxy.kubeconfig)

    homes = {see.node_of(name): volume_of(api, name) for name in "ab"}
    assert homes == {"n1": "on-n1", "n2": "on-n2"}
    see.told("c", f"0/2 nodes are available: 2 {NO_VOLUME}.")

    freed = volume_of(api, "a")
    api.delete("Pod", "a", grace=0)
    api.delete("PersistentVolumeClaim", "a")
    eventually(lambda: api.get("PersistentVolume", freed)["status"]["phase"] == "Released")
    assert api.node_of("c") is None
    api.patch("PersistentVolume", freed, {"spec": {"claimRef": None}})
    assert homes[see.node_of("c")] == volume_of(api, "c") == freed


def test_a_pod_holds_its_room_while_its_volume_is_made_and_blocks_nobody(
    api, provisioner, tenure, see
):
    template = {"spec": volume_claim("", "made")["spec"]}
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}
    api.create(node("n1", cpu=3), MADE, pod("slow", cpu=2, volumes=[scratch]))
    tenure()
    assert provisioner.asked("slow-scratch") == "n1"

    api.create(pod("large", cpu=2), pod("small", cpu=1))
    assert see.node_of("small") == "n1"
    assert "1 Insufficient cpu" in see.event("large", "FailedScheduling")["note"]
    assert api.node_of("slow") is None

    provisioner.fail("slow-scratch")
    assert see.node_of("large") == "n1"
    assert see.event("slow", "FailedScheduling")["note"] == (
        'Preparing pod default/slow on node n1 failed: provisioning failed for PVC "slow-scratch"'
    )

    api.create(node("n2"))
    provisioner.provide("slow-scratch")
    assert (see.node_of("slow"), volume_of(api, "slow-scratch")) == ("n2", "for-slow-scratch")


def test_a_volume_that_is_late_frees_the_room_and_is_used_when_it_comes(
    api, provisioner, tenure, see
):
    api.create(node("n1", cpu=1), MADE, *user("slow", "made", cpu=1), pod("then", cpu=1))
    tenure(with_args("VolumeBinding", bindTimeoutSeconds=1))

    assert see.node_of("then") == "n1"
    assert see.event("slow", "FailedScheduling")["note"] == (
        "Preparing pod default/slow on node n1 failed: "
        "timed out waiting for PersistentVolumeClaim default/slow"
    )

    provisioner.provide("slow")
    api.delete("Pod", "then", grace=0)
    assert see.node_of("slow") == "n1"


def test_preemption_frees_a_claim_that_is_for_one_pod(api, kubelets, tenure, see):
    single = {"accessModes": ["ReadWriteOncePod"]}
    api.create(node("n1"), node("n2"), priority_class("high", 9))
    api.create(volume("v", **single))
    # A claim that comes sooner may have to wait for the controller's next round.
    eventually(lambda: api.get("PersistentVolume", "v")["status"]["phase"] == "Available")
    api.create(volume_claim("data", **single))
    api.create(pod("holder", node="n2", volumes=mounts("data")), pod("bystander", node="n1"))
    api.create(pod("peer", volumes=mounts("data")))
    tenure()
    eventually(lambda: "2 node(s) unavailable due to" in str(failures(api, "peer")))

    api.create(pod("urgent", priority_class="high", volumes=mounts("data")))

    assert see.node_of("urgent") == "n2"
    homes = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in api.list("Pod")}
    assert homes == {"bystander": "n1", "peer": None, "urgent": "n2"}


@pytest.mark.full
def test_no_member_is_bound_until_all_have_their_volumes(api, provisioner, tenure, see):
    api.create(pod_group_crd(), node("n1"), MADE, pod_group("g", 2))
    for i in range(2):
        api.create(volume_claim(f"data-{i}", "made"), member("g", i, volumes=mounts(f"data-{i}")))
    tenure()

    provisioner.provide("data-0")
    eventually(lambda: volume_of(api, "data-0"))
    never(lambda: api.node_of("g-0"), 1)
    provisioner.provide("data-1")
    assert (see.node_of("g-0"), see.node_of("g-1")) == ("n1", "n1")
