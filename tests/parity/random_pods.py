"""Random pods, and what a kubelet might say of them."""

from datetime import UTC, datetime

from tests.builders import PREFERRED, REQUIRED, container, pod
from tests.parity import listed
from tests.parity.dice import (
    DISK,
    EFFECTS,
    FPGA,
    GPU,
    HUGE,
    NAMESPACE_LABELS,
    NODE_LABELS,
    POD_LABELS,
    TOPOLOGY_KEYS,
    present,
)

CONTROLLERS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}
IMAGES = ["app", "app:latest", "app:v2", "host:5000/big", "host:5000/big:v1", "tiny:v1", "absent"]


def _requests(dice):
    return present(
        cpu=dice.maybe("0", "100m", "250m", "333m", "500m", "1", "1500m", "2", "0.0005"),
        memory=dice.maybe("0", "64Mi", "300M", "1Gi", "1536Mi", "3Gi", "1e9"),
        **{
            DISK: dice.feature(0.1, lambda: dice.choice(["1Gi", "6Gi"])),
            GPU: dice.feature(0.08, lambda: dice.randint(0, 2)),
            FPGA: dice.feature(0.04, lambda: 1),
        },
    )


def _port(dice):
    address, protocol = dice.maybe("0.0.0.0", "127.0.0.1", "127.0.0.2", "::"), dice.maybe("UDP")
    return present(
        containerPort=80, hostPort=dice.maybe(80, 80, 81), hostIP=address, protocol=protocol
    )


def _container(dice, name, **fields):
    requests = _requests(dice)
    # The API server wants CPU or memory beside huge pages.
    if "cpu" in requests and dice.chance(0.05):
        requests[HUGE] = dice.choice(["128Mi", "512Mi"])
    return container(name, requests=requests, image=dice.choice(IMAGES), **present(**fields))


def _containers(dice):
    main = [_container(dice, f"main{each}") for each in range(dice.choice([1, 1, 1, 2]))]
    init = [
        _container(dice, f"init{each}", restartPolicy=dice.maybe("Always"))
        for each in range(dice.choice([0, 0, 0, 0, 1, 1, 2, 3]))
    ]
    dice.choice(main + init)["ports"] = dice.feature(0.25, lambda: [_port(dice)])
    spec = {"containers": main, "initContainers": init}
    if dice.chance(0.15) and len(main + init) <= 2:
        # A pod must ask for no less than its containers together.
        count = len(main + init)
        wanted = dice.some([("cpu", f"{2 * count}"), ("memory", f"{3 * count}Gi")])
        huge = {HUGE: "1Gi"} if dice.chance(0.2) else {}
        spec["resources"] = {"requests": dict(wanted) | huge, "limits": huge}
    return spec


def node_term(dice):
    def expression():
        if dice.chance(0.2):
            bound = dice.choice(["1", "2", "5"])
            return {"key": "gen", "operator": dice.choice(["Gt", "Lt"]), "values": [bound]}
        return dice.requirement(NODE_LABELS)

    def field():
        operator, name = dice.choice(["In", "In", "NotIn"]), dice.choice(dice.node_names)
        return {"key": "metadata.name", "operator": operator, "values": [name]}

    return present(
        matchExpressions=dice.several(expression) if dice.chance(0.8) else None,
        matchFields=dice.several(field) if dice.chance(0.2) else None,
    )


def node_affinity(dice, required=0.15, preferred=0.3):
    def preference():
        return {"weight": dice.randint(1, 100), "preference": node_term(dice)}

    def selector():
        return {"nodeSelectorTerms": dice.several(lambda: node_term(dice), 3)}

    return {
        REQUIRED: dice.feature(required, selector),
        PREFERRED: dice.feature(preferred, lambda: dice.several(preference, 3)),
    }


def _pod_affinity(dice):
    def namespaces():
        return listed.namespace_selector(dice.any_selector(NAMESPACE_LABELS))

    def term():
        selector = dice.any_selector()
        keys = dice.maybe(None, None, "matchLabelKeys", "mismatchLabelKeys")
        return present(
            topologyKey=dice.choice(TOPOLOGY_KEYS),
            labelSelector=selector,
            namespaces=dice.feature(0.2, lambda: dice.some(dice.namespaces)),
            namespaceSelector=dice.feature(0.3, namespaces),
        ) | ({keys: ["revision"]} if keys and selector else {})

    def preference():
        return {"weight": dice.randint(1, 100), "podAffinityTerm": term()}

    return {
        REQUIRED: dice.feature(0.12, lambda: dice.several(term)),
        PREFERRED: dice.feature(0.15, lambda: dice.several(preference)),
    }


def constraints(dice):
    """Spread constraints without selectors, as a profile's defaults are."""
    kinds = [(key, when) for key in TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        present(
            topologyKey=key,
            whenUnsatisfiable=when,
            maxSkew=dice.choice([1, 1, 1, 2, 4]),
            minDomains=dice.maybe(None, 2, 4) if when == "DoNotSchedule" else None,
            nodeAffinityPolicy=dice.maybe("Honor", "Ignore"),
            nodeTaintsPolicy=dice.maybe("Honor", "Ignore"),
        )
        for key, when in dice.some(kinds, 3)
    ]


def _own_constraints(dice):
    def selecting():
        selector = dice.any_selector()
        keys = None if selector is None else dice.maybe(None, ["revision"])
        return present(labelSelector=selector, matchLabelKeys=keys)

    return [each | selecting() for each in constraints(dice)]


def _toleration(dice):
    key = dice.maybe("dedicated", "dedicated", "spot", "node.kubernetes.io/unschedulable")
    match = (
        {"value": dice.choice(["", "x", "y"])}
        if key and dice.chance(0.5)
        else {"operator": "Exists"}
    )
    return present(key=key, effect=dice.maybe(None, *EFFECTS), **match)


def _owner(dice, name):
    kind, version = dice.choice([*CONTROLLERS.items(), ("Job", "batch/v1")])
    controller = dice.chance(0.9)
    return {"apiVersion": version, "kind": kind, "name": name, "uid": "1", "controller": controller}


def pod_labels(dice):
    return dice.labels(POD_LABELS | {"revision": ["1", "2"]}, 0.8)


def random_pod(dice, name, scheduler):
    namespace = dice.namespace()
    affinity = {
        "nodeAffinity": node_affinity(dice),
        "podAffinity": _pod_affinity(dice),
        "podAntiAffinity": _pod_affinity(dice),
    }
    return pod(
        name,
        namespace=namespace,
        scheduler=scheduler,
        labels=pod_labels(dice),
        metadata={"ownerReferences": [_owner(dice, namespace)] * dice.chance(0.5)},
        priority=dice.choice([-5, 0, 0, 10, 10, 100, 1000, 10**9]),
        preemptionPolicy="Never" if dice.chance(0.05) else None,
        overhead=dice.feature(0.1, lambda: {"cpu": "50m", "memory": "120Mi"}),
        nodeSelector=dice.feature(0.1, lambda: dice.label(NODE_LABELS)),
        affinity=affinity,
        tolerations=dice.feature(0.5, lambda: dice.several(lambda: _toleration(dice), 3)),
        topologySpreadConstraints=dice.feature(0.35, lambda: _own_constraints(dice)),
        **_containers(dice),
    )


def running(dice, manifest, serial):
    """A status, perhaps in the midst of a resize. Start times differ, so victims never tie."""

    def resized(each):
        def amounts():
            drawn = _requests(dice)
            return each["resources"].get("requests", {}) | {
                k: drawn[k] for k in ("cpu", "memory") if k in drawn
            }

        actual = dice.maybe({}, {"requests": amounts()}, {"requests": amounts()})
        return {"name": each["name"], "resources": actual, "allocatedResources": amounts()}

    started = datetime.fromtimestamp(10**9 + dice.randrange(100) * 10**6 + serial, UTC)
    status = {"phase": "Running", "startTime": f"{started:%Y-%m-%dT%H:%M:%SZ}"}
    if dice.chance(0.2):
        spec, reason = manifest["spec"], dice.choice(["Infeasible", "Deferred"])
        status |= {
            "containerStatuses": [resized(each) for each in spec["containers"]],
            "initContainerStatuses": [resized(each) for each in spec.get("initContainers", [])],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        }
    return status
