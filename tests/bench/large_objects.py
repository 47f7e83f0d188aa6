"""Objects that each have one list about as long as the API server allows.

Every function takes the list's length. A key such as `x1f` is on no node and no pod. The keys of
COMMON are on all nodes.
"""

from tests.builders import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    affinity,
    container,
    disruption_budget,
    member,
    mounts,
    node,
    pod,
    pod_group,
    sidecar,
    spread,
    storage_class,
    taint,
    term,
    volume,
    volume_claim,
)

COMMON = [f"common-{number}" for number in range(100)]
APP = {"app": "app-1"}
BOUND = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}


def labelled_node(number):
    labels = {key: str(number % (2 + place)) for place, key in enumerate(COMMON)}
    return node(f"node-{number}", labels=labels | {ZONE: f"z{number % 3}", "rank": str(number)})


def keys(count):
    return [f"x{number:x}" for number in range(count)]


def _common(count):
    return [COMMON[number % len(COMMON)] for number in range(count)]


def _is(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def _lacking(count):
    return [_is(key, "DoesNotExist") for key in keys(count)]


def _any_of(*requirements):
    return {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in requirements]}


def _on_nodes(selector):
    return {"affinity": {"nodeAffinity": {REQUIRED: selector}}}


def _term(key, *requirements, **fields):
    return {"topologyKey": key, "labelSelector": {"matchExpressions": [*requirements]}, **fields}


def _far(*terms):
    return {"affinity": affinity(far=terms)}


def _near(*terms):
    return {"affinity": affinity(near=terms)}


def _weighted(terms):
    return [{"weight": 1 + i % 100, "podAffinityTerm": each} for i, each in enumerate(terms)]


def _resources(count, amount=1):
    return {f"a.b/{key}": amount for key in keys(count)}


def _bare(name):
    return {"name": name, "image": name}


_HAS_ZONE = _is(ZONE, "Exists")
# By name: the longest list, and the arguments of `pod` for a length.
PODS = {
    "anti-affinity, absent keys": (45_000, lambda n: _far(*(term(x, {}) for x in keys(n)))),
    "anti-affinity, common keys": (
        20_000,
        lambda n: _far(*(term(x, {}) for x in _common(n))),
    ),
    "anti-affinity, distinct selectors": (
        20_000,
        lambda n: _far(*(_term(HOSTNAME, each) for each in _lacking(n))),
    ),
    "affinity, common keys": (20_000, lambda n: _near(*(term(x, {}) for x in _common(n)))),
    "preferred anti-affinity, absent keys": (
        30_000,
        lambda n: _far(*_weighted(term(x, {}) for x in keys(n))),
    ),
    "preferred affinity, common keys": (
        15_000,
        lambda n: _near(*_weighted(map(_term, _common(n), _lacking(n)))),
    ),
    "requirements in a term": (60_000, lambda n: _far(_term(HOSTNAME, *_lacking(n)))),
    "requirements on one key": (
        40_000,
        lambda n: _near(_term(ZONE, *(_is("app", "NotIn", x) for x in keys(n)))),
    ),
    "values in a requirement": (
        180_000,
        lambda n: _far(_term(HOSTNAME, _is("app", "NotIn", *keys(n)))),
    ),
    "namespaces in a term": (
        180_000,
        lambda n: _far(_term(HOSTNAME, namespaces=[*keys(n - 1), "default"])),
    ),
    "namespace selectors": (
        16_000,
        lambda n: _far(
            *(_term(HOSTNAME, namespaceSelector={"matchExpressions": [x]}) for x in _lacking(n))
        ),
    ),
    "spread, absent keys": (
        20_000,
        lambda n: {"topologySpreadConstraints": [spread(x, {}) for x in keys(n)]},
    ),
    "spread, common keys": (
        2 * len(COMMON),
        lambda n: {
            "topologySpreadConstraints": [
                spread(x, APP, skew=999, hard=i < len(COMMON)) for i, x in enumerate(_common(n))
            ]
        },
    ),
    "node selector": (100_000, lambda n: {"nodeSelector": dict.fromkeys(keys(n), "")}),
    "node terms, absent keys": (
        40_000,
        lambda n: _on_nodes(_any_of(*(_is(x, "Exists") for x in keys(n - 1)), _HAS_ZONE)),
    ),
    "node terms, common keys": (
        30_000,
        lambda n: _on_nodes(_any_of(*(_is(x, "NotIn", "1", "x") for x in _common(n)))),
    ),
    "node terms, comparisons": (
        30_000,
        lambda n: _on_nodes(_any_of(*(_is("rank", "Gt", str(n - i)) for i in range(n)))),
    ),
    "node terms, names": (
        20_000,
        lambda n: _on_nodes(
            {
                "nodeSelectorTerms": [
                    {"matchFields": [_is("metadata.name", "In", f"node-{i}")]} for i in range(n)
                ]
            }
        ),
    ),
    "node values": (180_000, lambda n: _on_nodes(_any_of(_is(HOSTNAME, "NotIn", *keys(n))))),
    "preferred node terms": (
        25_000,
        lambda n: {
            "affinity": {
                "nodeAffinity": {
                    PREFERRED: [
                        {"weight": 1, "preference": {"matchExpressions": [_is(x, "In", "1")]}}
                        for x in _common(n)
                    ]
                }
            }
        },
    ),
    "tolerations": (
        60_000,
        lambda n: {"tolerations": [{"key": x, "operator": "Exists"} for x in keys(n)]},
    ),
    "labels": (100_000, lambda n: {"labels": dict.fromkeys(keys(n), "")}),
    "host ports": (
        60_000,
        lambda n: {
            "initContainers": [
                sidecar(ports=[{"containerPort": 1, "hostPort": 1 + i} for i in range(n)])
            ]
        },
    ),
    "containers and images": (14_000, lambda n: {"initContainers": list(map(_bare, keys(n)))}),
    "sidecars with resource names": (
        8000,
        lambda n: {
            "initContainers": [
                (container if i % 2 else sidecar)(x, requests={f"a.b/{x}": 1})
                for i, x in enumerate(keys(n))
            ]
        },
    ),
    "resource names": (35_000, lambda n: {"requests": _resources(n)}),
    "claims": (50_000, lambda n: {"volumes": mounts(*keys(n))}),
    "disks": (
        40_000,
        lambda n: {"volumes": [{"name": x, "gcePersistentDisk": {"pdName": x}} for x in keys(n)]},
    ),
    "gates": (120_000, lambda n: {"schedulingGates": [{"name": x} for x in keys(n)]}),
    "owner references": (
        40_000,
        lambda n: {
            "metadata": {
                "ownerReferences": [
                    {"apiVersion": "v1", "kind": "A", "name": x, "uid": x} for x in keys(n)
                ]
            }
        },
    ),
}


def large_pod(shape, length=None, name="large", **fields):
    longest, arguments = PODS[shape]
    arguments = arguments(length or longest)
    labels = arguments.pop("labels", {}) | fields.pop("labels", {})
    return pod(name, labels=labels, **arguments, **fields)


def _mounting(*manifests):
    names = [x["metadata"]["name"] for x in manifests if x["kind"] == "PersistentVolumeClaim"]
    return [*manifests, pod("user", volumes=mounts(*names))]


def _v1(kind, name, metadata, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}, **fields}


def _replica_set(count):
    selector = {"matchLabels": APP, "matchExpressions": _lacking(count)}
    template = {"metadata": {"labels": APP}, "spec": {"containers": [_bare("a")]}}
    spec = {"selector": selector, "template": template}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "large"}
    return [
        _v1("ReplicaSet", "large", {"namespace": "default"}, apiVersion="apps/v1", spec=spec),
        pod(
            "user",
            labels=APP,
            metadata={"ownerReferences": [owner | {"uid": "1", "controller": True}]},
        ),
    ]


def _service(count):
    labels = dict.fromkeys(keys(count), "")
    spec = {"selector": labels, "ports": [{"port": 1}]}
    return [
        _v1("Service", "large", {"namespace": "default"}, spec=spec),
        pod("user", labels=labels),
    ]


def _topologies(count):
    return [{"matchLabelExpressions": [{"key": x, "values": ["1"]}]} for x in keys(count)]


# The same for other kinds, with a pod that makes use of the object where that takes one.
OTHERS = {
    "node labels": (100_000, lambda n: [node("large", labels=dict.fromkeys(keys(n), ""))]),
    "node taints": (
        50_000,
        lambda n: [node("large", taints=[taint(x, effect="PreferNoSchedule") for x in keys(n)])],
    ),
    "node resources": (
        35_000,
        lambda n: [
            node("large", allocatable=_resources(n)),
            pod("user", requests=_resources(min(n, 999))),
        ],
    ),
    "node images": (
        100_000,
        lambda n: [node("large", status={"images": [{"names": [x]} for x in keys(n)]})],
    ),
    "minResources": (
        70_000,
        lambda n: [pod_group("large", 1, minResources=_resources(n)), member("large", 0)],
    ),
    "volume's node terms": (
        40_000,
        lambda n: _mounting(
            volume("large", nodes=_any_of(*(_is(x, "Exists") for x in keys(n)), _HAS_ZONE)),
            volume_claim("large", volumeName="large", metadata=BOUND),
        ),
    ),
    "claim's selector": (
        60_000,
        lambda n: _mounting(
            storage_class("local"),
            volume("free", "local") | {"status": {"phase": "Available"}},
            volume_claim("large", "local", selector={"matchExpressions": _lacking(n)}),
        ),
    ),
    "unbound claims": (
        64,
        lambda n: _mounting(
            storage_class("local"),
            *(volume(x, "local") | {"status": {"phase": "Available"}} for x in keys(n)),
            *(volume_claim(x, "local") for x in keys(n)),
        ),
    ),
    "allowedTopologies": (
        50_000,
        lambda n: _mounting(
            storage_class("large", "disk", allowedTopologies=_topologies(n)),
            volume_claim("large", "large"),
        ),
    ),
    "budget's selector": (
        60_000,
        lambda n: [
            disruption_budget("large", {}, selector={"matchExpressions": _lacking(n)}),
        ],
    ),
    "Service's selector": (100_000, _service),
    "ReplicaSet's selector": (60_000, _replica_set),
    "namespace's labels": (
        100_000,
        lambda n: [
            _v1("Namespace", "large", {"labels": dict.fromkeys(keys(n), "")}),
            pod("user", namespace="large", **_far(term(ZONE, {"a": "b"}, namespaceSelector={}))),
        ],
    ),
}
