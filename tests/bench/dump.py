"""A cluster as `kubectl get nodes,pods -A -o json` prints it, with controllers' pods."""

import json
from textwrap import indent
from uuid import NAMESPACE_URL, uuid5

from tests import builders
from tests.builders import HOSTNAME, ZONE, affinity, container, term

TIME, REPLICAS = "2025-01-01T00:00:00Z", 50
_STAGES = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def uid(name):
    return str(uuid5(NAMESPACE_URL, name))


def _stored(name):
    return {"uid": uid(name), "creationTimestamp": TIME, "resourceVersion": str(len(name) * 9973)}


def _conditions(types, **fields):
    return [{"type": x, "status": "True", "lastTransitionTime": TIME, **fields} for x in types]


def node(number):
    images = [
        {"names": [f"registry.example.com/app-{(number + i) % 500}:1"], "sizeBytes": 10**8 + i}
        for i in range(20)
    ]
    status = {
        "addresses": [{"type": "InternalIP", "address": f"10.0.{number // 250}.{number % 250}"}],
        "conditions": _conditions(["Ready"], reason="KubeletReady", lastHeartbeatTime=TIME),
        "images": images,
        "nodeInfo": {"kubeletVersion": "v1.34.3", "machineID": uid(str(number))},
    }
    labels = {ZONE: f"zone-{number % 3}", "kubernetes.io/os": "linux"}
    made = builders.node(f"node-{number}", cpu=32, memory="128Gi", labels=labels, status=status)
    made["metadata"] |= _stored(f"node-{number}")
    return made


def pod(number, node_name):
    app_number = number // REPLICAS
    app = f"app-{app_number}"
    name, digest = f"{app}-{uid(app)[:8]}-{number:05x}", uid(app)[:8]
    # The suffix makes each pod's spec differ from its siblings', as on a real cluster.
    token = f"kube-api-access-{number:05x}"
    mounts = [
        {"name": "config", "mountPath": "/etc/app"},
        {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"},
    ]
    main = container(
        cpu=f"{100 + app_number % 40 * 10}m",
        memory=f"{128 + app_number % 50 * 16}Mi",
        image=f"registry.example.com/{app}:1",
        imagePullPolicy="IfNotPresent",
        env=[{"name": f"SETTING_{i}", "value": f"{app}-{i}"} for i in range(6)],
        ports=[{"containerPort": 8080, "protocol": "TCP"}],
        readinessProbe={"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        terminationMessagePath="/dev/termination-log",
        volumeMounts=mounts,
    )
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{digest}"}
    owner |= {"uid": uid(app), "controller": True, "blockOwnerDeletion": True}
    tolerance = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    apart = {"affinity": affinity(far=[term(HOSTNAME, {"app": app}, weight=100)])}
    made = builders.pod(
        name,
        namespace=f"team-{app_number % 50}",
        node=node_name,
        scheduler="default-scheduler",
        labels={"app": app, "pod-template-hash": digest},
        annotations={"prometheus.io/scrape": "true"},
        metadata=_stored(name) | {"generateName": f"{app}-{digest}-", "ownerReferences": [owner]},
        containers=[main],
        dnsPolicy="ClusterFirst",
        preemptionPolicy="PreemptLowerPriority",
        priority=0,
        restartPolicy="Always",
        serviceAccountName="default",
        terminationGracePeriodSeconds=30,
        tolerations=[
            {"key": f"node.kubernetes.io/{key}"} | tolerance for key in ("not-ready", "unreachable")
        ],
        volumes=[
            {"name": "config", "configMap": {"name": app, "defaultMode": 420}},
            {"name": token, "projected": {"defaultMode": 420, "sources": sources}},
        ],
        **(apart if app_number % 5 == 0 else {}),
    )
    running = {"name": "main", "image": main["image"], "containerID": f"containerd://{uid(name)}"}
    running |= {"ready": True, "restartCount": 0, "state": {"running": {"startedAt": TIME}}}
    running |= {"resources": main["resources"], "allocatedResources": main["resources"]["requests"]}
    made["status"] = {
        "phase": "Running",
        "conditions": _conditions(_STAGES, lastProbeTime=None),
        "containerStatuses": [running | {"volumeMounts": mounts}],
        "podIP": f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}",
        "qosClass": "Burstable",
        "startTime": TIME,
    }
    return made


def pending(name):
    return builders.pod(name, cpu="100m", memory="500Mi", labels={"app": "new"})


def write(path, nodes, pods_per_node):
    """Item by item, since the whole would take gigabytes of memory."""
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        for i in range(nodes * (1 + pods_per_node)):
            item = node(i) if i < nodes else pod(i - nodes, f"node-{i % nodes}")
            text = indent(json.dumps(item, indent=4, sort_keys=True), " " * 8)
            file.write(f"{',' * bool(i)}\n{text}")
        file.write('\n    ],\n    "kind": "List",\n    "metadata": {"resourceVersion": ""}\n}\n')
