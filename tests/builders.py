"""Short ways to write the manifests that tests hand to an engine or to an API server."""

TOLERATION = "preemption-toleration.scheduling.x-k8s.io/"
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _amounts(cpu=None, memory=None, gpu=None, more=None):
    amounts = _present(cpu=cpu, memory=memory, **{"nvidia.com/gpu": gpu}) | (more or {})
    return {name: str(amount) for name, amount in amounts.items()}


def container(name="main", *, cpu=None, memory=None, gpu=None, requests=None, **fields):
    amounts = _amounts(cpu, memory, gpu, requests)
    # The API server wants a limit beside each request that cannot be overcommitted.
    limits = {key: value for key, value in amounts.items() if "/" in key or "hugepages" in key}
    resources = {"requests": amounts, "limits": limits}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def sidecar(name="sidecar", **fields):
    return container(name, restartPolicy="Always", **fields)


def pod(
    name,
    *,
    cpu=None,
    memory=None,
    gpu=None,
    requests=None,
    node=None,
    priority_class=None,
    namespace="default",
    labels=None,
    annotations=None,
    scheduler="tenure",
    metadata=None,
    **spec,
):
    """A pod. Further keywords are fields of its spec, spelt as in a manifest."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _present(name=name, namespace=namespace, labels=labels, annotations=annotations)
        | (metadata or {}),
        "spec": _present(
            schedulerName=scheduler,
            nodeName=node,
            priorityClassName=priority_class,
            containers=[container(cpu=cpu, memory=memory, gpu=gpu, requests=requests)],
        )
        | spec,
    }


def batch(seconds=None):
    """The fields of a pod that ends by itself, and at once if it reaches this deadline."""
    fields = _present(restartPolicy="Never", activeDeadlineSeconds=seconds)
    return fields | {"terminationGracePeriodSeconds": 0}


def node(
    name,
    *,
    cpu=4,
    memory="32Gi",
    gpu=None,
    pods=110,
    allocatable=None,
    labels=None,
    annotations=None,
    status=None,
    **spec,
):
    amounts = _amounts(cpu, memory, gpu, {"pods": pods} | (allocatable or {}))
    labels = {HOSTNAME: name} | (labels or {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _present(name=name, labels=labels, annotations=annotations),
        "spec": spec,
        "status": {"capacity": amounts, "allocatable": amounts} | (status or {}),
    }


def taint(key, value=None, effect="NoSchedule"):
    return _present(key=key, value=value, effect=effect)


def priority_class(name, value, *, minimum=None, seconds=None, annotations=None, **fields):
    policy = _present(**{"minimum-preemptable-priority": minimum, "toleration-seconds": seconds})
    policy = {TOLERATION + key: str(setting) for key, setting in policy.items()}
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name, "annotations": policy | (annotations or {})},
        "value": value,
        **fields,
    }


def disruption_budget(name, labels, *, namespace="default", allowed=None, **spec):
    """A PDB. `allowed` sets its status, where no controller does."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, **spec},
        "status": _present(disruptionsAllowed=allowed),
    }


def spread(key, labels, *, skew=1, hard=True, **fields):
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    selector = {"matchLabels": labels}
    return {
        "topologyKey": key,
        "maxSkew": skew,
        "whenUnsatisfiable": when,
        "labelSelector": selector,
    } | fields


def term(key, labels, *, weight=None, **fields):
    """A term of pod affinity: preferred if it has a weight, and else required."""
    plain = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}
    return {"weight": weight, "podAffinityTerm": plain} if weight else plain


def affinity(*, near=(), far=()):
    def rules(terms):
        return {
            REQUIRED: [each for each in terms if "weight" not in each],
            PREFERRED: [each for each in terms if "weight" in each],
        }

    return {"podAffinity": rules(near), "podAntiAffinity": rules(far)}


def pod_group(name, minimum, *, namespace="default", **spec):
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"minMember": minimum, **spec},
    }


def member(group, number, *, labels=None, **fields):
    labels = {"scheduling.x-k8s.io/pod-group": group} | (labels or {})
    return pod(f"{group}-{number}", labels=labels, **fields)


def gang(name, size, **fields):
    """A PodGroup and as many members as it needs."""
    return [
        pod_group(name, size, namespace=fields.get("namespace", "default")),
        *(member(name, number, **fields) for number in range(size)),
    ]


def quota(namespace, least=None, most=None, *, name=None, **annotations):
    """A number stands for so many GPUs, and `node_selector=` for `tenure/node-selector`."""
    spec = {
        field: _amounts(gpu=given) if isinstance(given, int) else given
        for field, given in _present(min=least, max=most).items()
    }
    notes = {f"tenure/{key.replace('_', '-')}": str(text) for key, text in annotations.items()}
    metadata = {"namespace": namespace, "annotations": notes}
    version = "scheduling.x-k8s.io/v1alpha1"
    return _object(version, "ElasticQuota", name or namespace, metadata=metadata, spec=spec)


def _object(api_version, kind, name, *, metadata=None, **fields):
    meta = {"name": name} | (metadata or {})
    return {"apiVersion": api_version, "kind": kind, "metadata": meta} | _present(**fields)


def on_nodes(key, *values):
    """A node selector."""
    wanted = {"key": key, "operator": "In", "values": list(values)}
    return {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}


def storage_class(name, provisioner="kubernetes.io/no-provisioner", *, waits=True, **fields):
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
    return _object("storage.k8s.io/v1", "StorageClass", name, **fields)


def volume(name, class_name="", size="1Gi", *, nodes=None, driver="disk", metadata=None, **spec):
    given = _present(
        storageClassName=class_name,
        capacity={"storage": size},
        accessModes=["ReadWriteOnce"],
        csi={"driver": driver, "volumeHandle": name},
        nodeAffinity=nodes and {"required": nodes},
    )
    return _object("v1", "PersistentVolume", name, metadata=metadata, spec=given | spec)


def volume_claim(name, class_name="", size="1Gi", *, metadata=None, **spec):
    given = _present(
        storageClassName=class_name,
        accessModes=["ReadWriteOnce"],
        resources={"requests": {"storage": size}},
    )
    meta = {"namespace": "default"} | (metadata or {})
    return _object("v1", "PersistentVolumeClaim", name, metadata=meta, spec=given | spec)


def mounts(*claims):
    """A pod's `volumes`."""
    return [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]


def csi_node(name, limit, driver="disk"):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return _object("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *expressions, **spec):
    spec |= {"selectors": _selectors(expressions)}
    return _object("resource.k8s.io/v1", "DeviceClass", name, spec=spec)


def device(name, *, capacity=None, **attributes):
    types = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: x if isinstance(x, dict) else {types[type(x)]: x} for key, x in attributes.items()
    }
    amounts = {key: {"value": amount} for key, amount in (capacity or {}).items()}
    return {"name": name, "attributes": typed, "capacity": amounts}


def resource_slice(name, devices, *, node=None, driver="gpu.example.com", pool=None, **spec):
    """`devices` may be just their number. With no `node` or `nodeSelector`, all nodes reach it."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{number}") for number in range(devices)]
    where = {"nodeName": node} if node else {} if "nodeSelector" in spec else {"allNodes": True}
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1} | (pool or {})
    spec |= {"driver": driver, "pool": pool, "devices": devices, **where}
    return _object("resource.k8s.io/v1", "ResourceSlice", name, spec=spec)


def shared_card(name, memory="80Gi", **policy):
    """A device that claims may share, with this `requestPolicy` for its memory."""
    capacity = {"memory": _present(value=memory, requestPolicy=policy or None)}
    return {"name": name, "allowMultipleAllocations": True, "capacity": capacity}


def share(memory, count=1, **fields):
    return wanted(count, capacity={"requests": {"memory": memory}}, **fields)


def partitioned(name, cards, **fields):
    """A slice of cards with four quarters each, which come whole, in halves or singly."""

    def counters(quarters):
        return {f"q{each}": {"value": "1"} for each in quarters}

    devices = [
        device(f"c{card}-{size}-{first}", size=size)
        | {"consumesCounters": [{"counterSet": f"c{card}", "counters": counters(quarters)}]}
        for card in range(cards)
        for size in (4, 2, 1)
        for first in range(0, 4, size)
        for quarters in [range(first, first + size)]
    ]
    sets = [{"name": f"c{card}", "counters": counters(range(4))} for card in range(cards)]
    return resource_slice(name, devices, sharedCounters=sets, **fields)


def quarters(size, count=1, **fields):
    return wanted(count, f"device.attributes[device.driver].size == {size}", **fields)


def taint_rule(name, effect="NoSchedule", key="broken", value="", version="v1alpha3", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": key, "value": value, "effect": effect}}
    return _object(f"resource.k8s.io/{version}", "DeviceTaintRule", name, spec=spec)


def wanted(count=1, *expressions, class_name="gpu", **fields):
    """The `exactly` of a request, or with a `name` one of `firstAvailable`. `count` may be All."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": class_name, "selectors": _selectors(expressions), **amount, **fields}


def _devices(requests, fields):
    named = [
        {"name": f"r{i}", "firstAvailable" if isinstance(each, list) else "exactly": each}
        for i, each in enumerate(requests or [wanted()])
    ]
    return {"devices": {"requests": named, **fields}}


def resource_claim(name, *requests, namespace="default", status=None, **fields):
    """Its requests are named r0, r1 and so on. A list is a choice of alternatives."""
    parts = {"metadata": {"namespace": namespace}, "spec": _devices(requests, fields)}
    return _object("resource.k8s.io/v1", "ResourceClaim", name, status=status, **parts)


def claim_template(name, *requests, namespace="default", **fields):
    parts = {"metadata": {"namespace": namespace}, "spec": {"spec": _devices(requests, fields)}}
    return _object("resource.k8s.io/v1", "ResourceClaimTemplate", name, **parts)


def claims(*names, templates=()):
    """A pod's `resourceClaims`."""
    return [{"name": each, "resourceClaimName": each} for each in names] + [
        {"name": each, "resourceClaimTemplateName": each} for each in templates
    ]
