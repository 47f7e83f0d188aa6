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
    return [pod_group(name, size), *(member(name, number, **fields) for number in range(size))]
