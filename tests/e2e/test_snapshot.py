"""`tenure snapshot`, on a real cluster."""

import json
import os
import subprocess
import sys

from tests.builders import (
    HOSTNAME,
    claim_template,
    claims,
    container,
    csi_node,
    device,
    device_class,
    disruption_budget,
    mounts,
    node,
    on_nodes,
    pod,
    priority_class,
    resource_claim,
    resource_slice,
    storage_class,
    volume,
    volume_claim,
    wanted,
)
from tests.manifests.reader import run, simulate, workload
from tests.rig import eventually

SECRET = "hunter2"
# Text that one reader of YAML or another takes for something else.
LABELS = {
    f"odd-{i}": x for i, x in enumerate(["y", "N", "08", "0o17", "1e3", "1.e3", "on", "0X1F"])
}
TELLING = {
    "containers": [
        container(
            cpu="100m",
            env=[{"name": "PASSWORD", "value": SECRET}],
            command=[SECRET],
            args=[SECRET],
            livenessProbe={"exec": {"command": [SECRET]}},
        )
    ],
    "volumes": [{"name": "keys", "secret": {"secretName": SECRET}}],
    "imagePullSecrets": [{"name": SECRET}],
}


def fill(api):
    notes = {"note": SECRET}
    daemons = workload("DaemonSet", "agent", pod=TELLING | {"nodeSelector": {"agent": "yes"}})
    daemons["spec"]["template"]["metadata"]["annotations"] = notes
    disk = {"name": "disk", "iscsi": {"targetPortal": SECRET, "iqn": "iqn.2001-04.a:b", "lun": 0}}
    api.create(
        node("n1", labels=LABELS, annotations=notes),
        node("n2", cpu=1, labels={"agent": "yes"}),
        priority_class("low", 1, minimum=10, seconds=60, annotations=notes, description=SECRET),
        priority_class("high", 5),
        pod("batch", cpu=4, node="n1", priority_class="low", volumes=[disk]),
        pod("stuck", annotations=notes, nodeSelector={"no": "where"}, **TELLING),
        pod("marked", annotations={"scheduling.k8s.io/group-name": "g"}),
        pod("urgent", cpu=2, priority_class="high", nodeSelector=LABELS),
        disruption_budget("none", {"app": "none"}, minAvailable=1),
        workload("ReplicaSet", "idle", replicas=0, pod=TELLING),
        daemons,
    )
    said = {"type": "PodScheduled", "status": "False", "message": SECRET}
    status = {"status": {"conditions": [said], "message": SECRET}}
    api.patch("Pod", "stuck", status, subresource="status")


def test_a_snapshot_holds_no_secret_and_simulates_as_the_cluster_does(api, control_plane):
    fill(api)
    access = ("--kubeconfig", control_plane.kubeconfig)
    live = simulate("--live", *access)
    kinds = "nodes,namespaces,priorityclasses,pdb,all"
    dump = control_plane.kubectl("get", kinds, "-A", "-o", "yaml", "--show-managed-fields")

    assert live["placed"] == {"stuck": None, "marked": None, "urgent": "n1", "agent-n2": "n2"}
    assert simulate("-", stdin=dump) == live
    for form in ("json", "yaml"):
        result = run("snapshot", "-o", form, *access)
        assert (result.exit_code, result.stderr) == (0, "")
        assert SECRET not in result.stdout
        assert "managedFields" not in result.stdout
        assert simulate("-", stdin=result.stdout) == live
        label = ("label", "--local", "-f", "-", "seen=yes", "-o", "json")
        through_kubectl = control_plane.kubectl(*label, stdin=result.stdout)
        assert simulate("-", stdin=through_kubectl) == live


def test_volumes_and_devices_survive_a_snapshot_without_their_drivers_parameters(
    api, control_plane, minor
):
    csi = {"driver": "disk", "volumeHandle": "h", "volumeAttributes": {"key": SECRET}}
    csi["nodePublishSecretRef"] = {"name": SECRET, "namespace": "default"}
    api.create(node("n1"), node("n2"), node("n3"), csi_node("n1", 0), csi_node("n2", 0))
    api.create(storage_class("made", "disk", parameters={"key": SECRET}))
    api.create(volume("v", nodes=on_nodes(HOSTNAME, "n3"), csi=csi, mountOptions=[SECRET]))
    eventually(lambda: api.get("PersistentVolume", "v")["status"]["phase"] == "Available")
    api.create(volume_claim("old"), volume_claim("new", "made"))
    api.create(*(pod(name, volumes=mounts(name)) for name in ("old", "new")))
    expected = {"old": "n3", "new": "n3"}
    if minor >= 34:
        config = [{"opaque": {"driver": "gpu.example.com", "parameters": {"key": SECRET}}}]
        large = wanted(1, 'device.capacity["gpu.example.com"].memory == quantity("80Gi")')
        gpus = [device(f"gpu-{i}", capacity={"memory": "80Gi"}) for i in range(2)]
        api.create(device_class(config=config), resource_slice("n2", gpus, node="n2"))
        api.create(claim_template("gpu", large, config=config), resource_claim("taken"))
        result = {"request": "r0", "driver": "gpu.example.com", "pool": "n2", "device": "gpu-0"}
        devices = {"results": [result], "config": [config[0] | {"source": "FromClass"}]}
        status = {"status": {"allocation": {"devices": devices}}}
        api.patch("ResourceClaim", "taken", status, subresource="status")
        api.create(*(pod(name, resourceClaims=claims(templates=["gpu"])) for name in "ab"))
        eventually(lambda: "resourceClaimStatuses" in api.get("Pod", "b")["status"])
        expected |= {"a": "n2", "b": None}
    eventually(lambda: api.get("PersistentVolumeClaim", "old")["status"]["phase"] == "Bound")
    access = ("--kubeconfig", control_plane.kubeconfig)

    live, result = simulate("--live", *access), run("snapshot", *access)

    assert live["placed"] == expected
    assert (result.exit_code, result.stderr) == (0, "")
    assert SECRET not in result.stdout
    assert simulate("-", stdin=result.stdout) == live


def test_missing_permissions_are_named(api, control_plane):
    control_plane.kubectl("create", "serviceaccount", "guest")
    token = control_plane.kubectl("create", "token", "guest").strip()
    command = ("snapshot", "--kubeconfig", control_plane.kubeconfig_for(token=token))

    refused = run(*command)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert refused.stderr == (
        "tenure: missing permission to list nodes; "
        "missing permission to list pods in all namespaces\n"
    )

    grant = ("--clusterrole=guest", "--serviceaccount=default:guest")
    control_plane.kubectl("create", "clusterrole", "guest", "--verb=list", "--resource=nodes,pods")
    control_plane.kubectl("create", "clusterrolebinding", "guest", *grant)
    eventually(lambda: run(*command).exit_code == 0)
    partial = run(*command)
    assert json.loads(partial.stdout)["kind"] == "List"
    assert "warning: missing permission to list priorityclasses.scheduling" in partial.stderr


def test_a_reader_that_has_gone_draws_no_complaint(api, control_plane):
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "scheduler",
        "snapshot",
        "--kubeconfig",
        control_plane.kubeconfig,
    ]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert (result.returncode, result.stderr) == (0, b"")
