"""The reader against a real API server and its controllers."""

import json
from collections import Counter

import pytest
from msgspec import inspect
from msgspec.structs import replace

from scheduler.manifests import shapes, tidy
from scheduler.objects.disruption_budget import DISRUPTION_BUDGETS
from scheduler.objects.node import NODES
from scheduler.objects.owners import NAMESPACES
from scheduler.objects.pod import PODS
from tests.builders import (
    HOSTNAME,
    ZONE,
    affinity,
    container,
    disruption_budget,
    node,
    pod,
    priority_class,
    spread,
    taint,
    term,
)
from tests.manifests.reader import cron_job, read, simulate, workload
from tests.rig import binary, eventually
from tests.rig.process import Process

WEB = {"app": "web"}


def parsed(kind, manifest):
    return kind.parse(json.dumps(manifest).encode())[1]


def sized(name="main", restart=None, **resources):
    return {"name": name, "image": "pause", "resources": resources, "restartPolicy": restart}


def plain(kind, name, version="v1", namespace=None, **fields):
    meta = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": meta, **fields}


def limit_range(namespace, *limits):
    spec = {"limits": [{"type": "Container"} | each for each in limits]}
    return [plain("Namespace", namespace), plain("LimitRange", "r", "v1", namespace, spec=spec)]


SETTING = [
    priority_class("usual", 7, globalDefault=True),
    priority_class("polite", 9, preemptionPolicy="Never"),
    plain(
        "RuntimeClass",
        "kata",
        "node.k8s.io/v1",
        handler="kata",
        overhead={"podFixed": {"cpu": 0.25, "memory": "120Mi"}},
        scheduling={
            "nodeSelector": {"kata": "yes"},
            "tolerations": [{"key": "kata", "operator": "Exists"}],
        },
    ),
    *limit_range(
        "defaults", {"default": {"cpu": 2, "memory": "1Gi"}, "defaultRequest": {"cpu": 1}}
    ),
    *limit_range("bounds", {"max": {"cpu": 3}, "min": {"cpu": "10m", "memory": "5Mi"}}),
]
PORTS = [{"containerPort": 80}, {"containerPort": 53, "protocol": "UDP"}]
KEYS = {"matchLabelKeys": ["hash", "absent"]}
QUANTITIES = ["1.5Gi", "1.1Gi", ".5", "5.", "+1", "1e3", "1E", "0.1m", "1n", " 2 ", "8Ei", "1e30"]
QUANTITIES += [0.1, 1e-7, 129e6, 3, 0, None]
PODS_OF_ALL_VERSIONS = [
    pod("bare", scheduler=None),
    pod("nulls", scheduler="", tolerations=None, nodeSelector={}, affinity={"nodeAffinity": None}),
    pod("limits", containers=[sized(limits={"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1})]),
    pod("zero", containers=[sized(limits={"cpu": 2, "memory": "1Gi"}, requests={"cpu": 0})]),
    pod(
        "init",
        cpu=1,
        initContainers=[sized("a", "Always", limits={"cpu": 2}), sized("b", limits={"cpu": 4})],
    ),
    pod("defaults", namespace="defaults", initContainers=[sized("a", limits={"memory": "3Gi"})]),
    pod("own-limit", namespace="defaults", containers=[sized(limits={"cpu": 5})]),
    pod("bounds", namespace="bounds"),
    pod("polite", priority_class="polite"),
    pod("node-critical", priority_class="system-node-critical"),
    pod("cluster-critical", priority_class="system-cluster-critical"),
    pod(
        "host",
        hostNetwork=True,
        containers=[container(ports=PORTS)],
        initContainers=[container("a", restartPolicy="Always", ports=[{"containerPort": 9}])],
    ),
    pod("ports", containers=[container(ports=[*PORTS, {"containerPort": 1, "hostPort": 2}])]),
    pod("kata", cpu=1, runtimeClassName="kata", nodeSelector={"disk": "ssd"}),
    pod("tolerant", tolerations=[{"operator": "Exists"}]),
    pod("patient", tolerations=[{"key": "node.kubernetes.io/not-ready", "value": "x"}]),
    pod("gated", schedulingGates=[{"name": "quota"}], volumes=[{"name": "scratch"}]),
    pod(
        "keys",
        labels={"hash": "1", "team": "a"},
        affinity=affinity(
            near=[term(ZONE, WEB, weight=5, **KEYS)],
            far=[term(HOSTNAME, WEB, mismatchLabelKeys=["team"], **KEYS)],
        ),
    ),
    *(
        pod(
            f"quantity-{i}",
            containers=[sized(name, requests={"cpu": x, "memory": x}) for name in "ab"],
        )
        for i, x in enumerate(QUANTITIES)
    ),
]
TWO = {"limits": {"cpu": 2, "memory": "2Gi"}}
PODS_SINCE_34 = [
    pod("whole", resources=TWO),
    pod("whole-and-part", cpu=1, resources=TWO),
    pod("whole-and-limit", containers=[sized(limits={"memory": "1Gi"})], resources=TWO),
    pod("whole-request", cpu=1, resources={"requests": {"cpu": 2}}),
    pod("whole-in-range", namespace="defaults", resources=TWO),
    pod("spread", labels={"hash": "1"}, topologySpreadConstraints=[spread(ZONE, WEB, **KEYS)]),
]


def essence(pod):
    return pod.spec, pod.requests, pod.labels


def test_a_written_object_reads_as_the_one_that_the_server_returns(api):
    modern = int(api.request("GET", "/version")["minor"].rstrip("+")) >= 34
    pods = PODS_OF_ALL_VERSIONS + PODS_SINCE_34 * modern
    capacity = {"cpu": 1.0005, "memory": "1.1Gi", "pods": 110}
    nodes = [
        node("full", taints=[taint("spot")], unschedulable=True),
        plain("Node", "capacity", status={"capacity": capacity}),
        plain("Node", "blank", status={"capacity": capacity, "allocatable": {}}),
        plain("Node", "less", status={"capacity": capacity, "allocatable": {"pods": 5}}),
    ]
    api.create(*SETTING, *nodes)
    core, batch = read(*pods, *nodes, *SETTING)

    def as_on_the_server():
        for each in pods:
            name, namespace = each["metadata"]["name"], each["metadata"]["namespace"]
            reply = api.request("POST", api.path("Pod", namespace=namespace), each, dryRun="All")
            assert essence(core.pod(f"{namespace}/{name}")) == essence(parsed(PODS, reply)), name
        return True

    assert batch.errors == []
    # Admission learns of classes and ranges a moment later.
    eventually(as_on_the_server, 3)
    for each in api.list("Node"):
        assert core.cluster.node(each["metadata"]["name"]) == parsed(NODES, each)
    labels = parsed(NAMESPACES, api.get("Namespace", "bounds"))
    assert core.cluster.objects(NAMESPACES)["bounds"] == labels


@pytest.fixture
def more_controllers(control_plane, api):
    """Those that the rig leaves out."""
    flags = ["--controllers=statefulset,daemonset,replicationcontroller", "--secure-port=0"]
    flags += [f"--kubeconfig={control_plane.kubeconfig}", "--leader-elect=false"]
    flags += [f"--flex-volume-plugin-dir={control_plane.folder / 'flex'}"]
    manager = Process(
        [binary("kube-controller-manager"), *flags], control_plane.folder / "more.log"
    )
    yield
    manager.kill()


def likeness(pod):
    """All but what is random: names, hashes and UIDs."""
    labels = {
        key: "" if key.endswith(("hash", "uid")) else value
        for key, value in pod.labels.items()
        if key != "pod-template-generation"
    }
    spec = replace(pod.spec, tolerations=frozenset(pod.spec.tolerations))
    return pod.controller.kind, frozenset(labels.items()), spec, str(pod.requests)


def test_workloads_make_the_pods_of_their_controllers_and_none_twice(
    api, control_plane, more_controllers
):
    manifests = [
        node("n1", labels={"disk": "ssd"}),
        node("n2", unschedulable=True),
        node("n3", taints=[taint("spot")]),
        pod("bystander", labels=WEB),
        workload("Deployment", "web", replicas=3),
        workload("Deployment", "one"),
        workload("Deployment", "none", replicas=0),
        workload("ReplicaSet", "set", replicas=2),
        workload("ReplicationController", "old", replicas=2),
        workload(
            "StatefulSet", "db", replicas=2, ordinals={"start": 5}, podManagementPolicy="Parallel"
        ),
        workload("Job", "once"),
        workload("Job", "few", parallelism=5, completions=2),
        workload("Job", "indexed", parallelism=2, completions=9, completionMode="Indexed"),
        workload("Job", "manual", manualSelector=True, selector={"matchLabels": {"app": "manual"}}),
        workload("DaemonSet", "agent"),
        workload("DaemonSet", "disks", pod={"nodeSelector": {"disk": "ssd"}, "hostNetwork": True}),
    ]
    api.create(*manifests)
    ours = Counter(likeness(pod) for pod in read(*manifests)[0].pods() if pod.controller)

    def as_the_controllers():
        theirs = [parsed(PODS, each) for each in api.list("Pod")]
        assert Counter(likeness(pod) for pod in theirs if pod.controller) == ours
        return theirs

    names = sorted(pod.name for pod in eventually(as_the_controllers))
    assert len(names) == 20
    for kinds, form in (("all,nodes", "yaml"), ("deploy,sts,ds,jobs,pods,nodes", "json")):
        found = simulate("-", stdin=control_plane.kubectl("get", kinds, "-o", form))
        assert (sorted(found["placed"]), found["said"]) == (names, "")


def test_a_suspended_job_and_a_cron_job_make_the_pods_that_they_have_once_they_run(
    api, control_plane
):
    held, nightly = workload("Job", "held", parallelism=2, suspend=True), cron_job("nightly")
    api.create(node("n1"), held, nightly)

    def dump():
        text = control_plane.kubectl("get", "cronjobs,jobs,pods,nodes", "-o", "json")
        found = simulate("-", "--fail-on-pending", stdin=text)
        return len(found["placed"]), [x["name"] for x in found["notSimulated"]], found["status"]

    assert dump() == (0, ["held"], 3)

    api.patch("Job", "held", {"spec": {"suspend": False}})
    control_plane.kubectl("create", "job", "nightly", "--from=cronjob/nightly")
    eventually(lambda: len(api.list("Pod")) == 3)
    theirs = Counter(likeness(parsed(PODS, each)) for each in api.list("Pod"))

    assert Counter(map(likeness, read(held, nightly)[0].pods())) == theirs
    assert dump() == (3, [], 0)


def test_a_budget_without_a_status_allows_what_its_controller_would(api, kubelets):
    on_n1 = {"nodeName": "n1"}
    amounts = [("minAvailable", x) for x in (0, 1, 9, "34%", "100%")]
    amounts += [("maxUnavailable", x) for x in (0, 1, 9, "34%")]
    budgets = [
        disruption_budget(f"{app}-{i}", {"app": app}, **dict(amount))
        for app in ("web", "bare", "batch", "nobody")
        for i, amount in enumerate([[], *([each] for each in amounts)])
    ]
    budgets.append(disruption_budget("all", {}, minAvailable=1))
    manifests = [
        node("n1"),
        workload("Deployment", "web", replicas=3, pod=on_n1),
        workload("Job", "batch", parallelism=2, pod=on_n1),
        *(pod(name, node="n1", labels={"app": "bare"}) for name in "ab"),
    ]
    api.create(*manifests)
    eventually(lambda: [each["status"]["phase"] for each in api.list("Pod")] == ["Running"] * 7)
    api.create_many(budgets)
    found = read(*manifests, *budgets)[0].cluster.objects(DISRUPTION_BUDGETS)
    ours = {key.removeprefix("default/"): each.disruptions_allowed for key, each in found.items()}

    def as_the_controller():
        theirs = api.list("PodDisruptionBudget")
        assert {x["metadata"]["name"]: x["status"]["disruptionsAllowed"] for x in theirs} == ours
        return True

    eventually(as_the_controller, 10)
    assert [ours[f"web-{i}"] for i in range(10)] == [0, 3, 2, 0, 1, 0, 0, 1, 3, 2]


def real_fields(schemas, schema, expected):
    """Each struct that is read, with each field that the API has in its place."""
    schema = schema.get("allOf", [schema])[0]
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    match expected:
        case inspect.UnionType():
            yield from real_fields(schemas, schema, expected.types[0])
        case inspect.VarTupleType():
            yield from real_fields(schemas, schema["items"], expected.item_type)
        case inspect.StructType():
            known = tidy._fields(expected.cls)
            for name, inner in schema.get("properties", {}).items():
                if name in known:
                    yield from real_fields(schemas, inner, known[name])
                else:
                    yield expected.cls, name


def test_no_real_field_is_taken_for_a_misspelling(api):
    unread = set()
    served = {each["apiVersion"] for each in api.discover().values()}
    for version in {
        x.api_version for x in shapes.KINDS.values() if x.api_version in served or not x.optional
    }:
        root = "apis" if "/" in version else "api"
        schemas = api.request("GET", f"/openapi/v3/{root}/{version}")["components"]["schemas"]
        for name, schema in schemas.items():
            kind = shapes.KINDS.get(name.rpartition(".")[2])
            if kind and kind.api_version == version:
                fields = inspect.type_info(shapes.WORKLOADS.get(kind.name, kind.fields))
                unread.update(real_fields(schemas, schema, fields))

    assert len(unread) > 100
    assert {(x.__name__, name) for x, name in unread if tidy.suspicion(x, name)} == set()
