"""No manifest, however mangled, gives a traceback."""

import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    affinity,
    container,
    disruption_budget,
    member,
    node,
    pod,
    pod_group,
    priority_class,
    sidecar,
    spread,
    taint,
    term,
)
from tests.manifests.reader import cron_job, simulate, stored, workload

WEB = {"app": "web"}
TIME = "2030-01-01T00:00:00Z"
TERM = {
    "matchExpressions": [{"key": "size", "operator": "Gt", "values": ["1"]}],
    "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["x"]}],
}
SELECTOR = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
RULES = {
    "containers": [container(cpu=1, ports=[{"containerPort": 80, "hostPort": 80}])],
    "initContainers": [sidecar(memory="1Gi")],
    "resources": {"limits": {"cpu": 2}},
    "priorityClassName": "low",
    "runtimeClassName": "kata",
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "volumes": [{"name": "scratch", "emptyDir": {}}],
    "topologySpreadConstraints": [
        spread(HOSTNAME, WEB, minDomains=1, matchLabelKeys=["app"]),
        spread("size", WEB, hard=False, labelSelector=SELECTOR),
    ],
    "affinity": affinity(
        near=[term(HOSTNAME, WEB, weight=1, labelSelector=SELECTOR)],
        far=[term(HOSTNAME, WEB, labelSelector=SELECTOR, namespaceSelector=SELECTOR)],
    )
    | {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": [TERM]},
            PREFERRED: [{"weight": 1, "preference": TERM}],
        }
    },
}
STATUS = {
    "phase": "Running",
    "startTime": TIME,
    "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": TIME}],
    "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}],
}
OWNER = {"kind": "ReplicaSet", "name": "web-1", "controller": True}
IMAGES = {"images": [{"names": ["pause:latest"], "sizeBytes": 10**8}]}
SOUND = [
    node("n1", labels={"size": "2"}, status=IMAGES),
    node("n2", labels={"size": "3"}, taints=[taint("spot")]),
    priority_class("low", 0, minimum=100, seconds=60),
    pod("old", node="n1", labels=WEB, metadata={"ownerReferences": [OWNER]}, **RULES)
    | {"status": STATUS},
    pod("going", node="n2", metadata={"deletionTimestamp": TIME}),
    pod("new", labels=WEB, **RULES) | {"status": {"nominatedNodeName": "n2"}},
    pod("big", cpu=4, priority=50),
    pod_group("gang", 1, minResources={"cpu": 1}, scheduleTimeoutSeconds=5),
    member("gang", 0),
    disruption_budget("web", WEB, maxUnavailable="50%", selector=SELECTOR),
    workload("Deployment", "web", replicas=2, selector=SELECTOR),
    workload("StatefulSet", "db", ordinals={"start": 1}),
    workload("Job", "once", completions=1) | {"status": {"succeeded": 0}},
    workload("ReplicationController", "rc"),
    cron_job("nightly"),
    {"apiVersion": "ray.io/v1", "kind": "RayService"}
    | {"metadata": {"name": "ray", "ownerReferences": [OWNER]}, "spec": {"head": pod("head")}}
    | {"status": {"conditions": [{"type": "Failed", "status": "False"}]}},
    {
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3},
    },
    workload("DaemonSet", "agent", pod={"affinity": RULES["affinity"]}),
    {"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": WEB}},
    {"kind": "Namespace", "metadata": {"name": "default", "labels": WEB}},
    {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": 0}}},
    {
        "kind": "LimitRange",
        "metadata": {"name": "usual"},
        "spec": {"limits": [{"type": "Container", "default": {"memory": "1Mi"}}]},
    },
]
GONE = object()
ODD = [GONE, None, True, 0, -1, 1.5, 2**31, 2**63 - 1, -(2**63), 10**30, 1e308, [], {}, [None]]
ODD += [
    [[]],
    {"": None},
    "",
    " ",
    "x",
    "Gt",
    "-1",
    "1e999",
    "a/b",
    "\x1b[2J\0",
    "é" * 300,
    "9" * 5000,
]
ODD += ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00"]


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


# Through JSON, so that no part is shared.
CLUSTERS = json.loads(json.dumps([SOUND, [stored(each) for each in SOUND]]))


def mangled(cluster, changes):
    items = copy.deepcopy(cluster)
    # The deepest first, so that the other places are still there.
    for path, odd in sorted(changes, key=lambda change: -len(change[0])):
        holder = items
        for key in path[:-1]:
            holder = holder[key]
        if odd is GONE and isinstance(holder, dict):
            holder.pop(path[-1], None)
        else:
            holder[path[-1]] = None if odd is GONE else odd
    return json.dumps({"kind": "List", "items": items})


def test_the_cluster_that_is_mangled_is_sound():
    for cluster in CLUSTERS:
        assert simulate("-", stdin=mangled(cluster, []))["said"] == ""


def changes_of(cluster):
    change = st.tuples(st.sampled_from(list(places(cluster))), st.sampled_from(ODD))
    return st.tuples(st.just(cluster), st.lists(change, min_size=1, max_size=6))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.one_of(*map(changes_of, CLUSTERS)))
def test_a_mangled_manifest_is_read_or_refused_in_printable_lines(case):
    found = simulate("-", stdin=mangled(*case))

    assert found["status"] == ("error: " in found["said"])
    assert found["said"].replace("\n", "").isprintable()
