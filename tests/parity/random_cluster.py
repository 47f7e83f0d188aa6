"""Random profiles, nodes, and the objects that select pods."""

from tests.builders import ZONE, disruption_budget, node, taint
from tests.parity.dice import (
    BETA_ZONE,
    DISK,
    EFFECTS,
    FPGA,
    GPU,
    HUGE,
    NODE_LABELS,
    POD_LABELS,
    present,
)
from tests.parity.listed import IMAGE_SIZES
from tests.parity.random_pods import CONTROLLERS, constraints, node_affinity

STRATEGIES = ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
SCORERS = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
# kube-scheduler then writes its choice of volumes, and gives up without waiting a second.
IMPATIENT = {"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 0}}


def _profile(dice, strategy):
    def resources(heaviest):
        names = dice.some(["cpu", "memory", DISK, GPU, HUGE], 5)
        return [{"name": name, "weight": dice.randint(1, heaviest)} for name in names]

    scoring = present(type=strategy, resources=dice.choice([resources(9), resources(100)]))
    if strategy == "RequestedToCapacityRatio":
        points = sorted(dice.some([0, 10, 35, 50, 77, 100], 4))
        shape = [{"utilization": each, "score": dice.randint(0, 10)} for each in points]
        scoring["requestedToCapacityRatio"] = {"shape": shape}
    args = {
        "NodeResourcesFit": present(
            scoringStrategy=scoring,
            ignoredResources=dice.maybe(None, [GPU, HUGE]),
            ignoredResourceGroups=dice.maybe(None, ["example.com"]),
        ),
        "NodeResourcesBalancedAllocation": dice.maybe({"resources": resources(1)}),
        "NodeAffinity": {"addedAffinity": node_affinity(dice, required=0.3, preferred=0.4)},
        "PodTopologySpread": dice.maybe(
            {"defaultingType": "List", "defaultConstraints": constraints(dice)}
        ),
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.choice([0, 1, 40, 100]),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.3),
        },
    }
    weights = [{"name": name, "weight": dice.randint(0, 5)} for name in dice.some(SCORERS, 4)]
    return {
        "schedulerName": strategy.lower(),
        "plugins": {dice.choice(["multiPoint", "score"]): {"enabled": weights}},
        "pluginConfig": [{"name": name, "args": each} for name, each in args.items() if each],
    }


def random_profiles(dice):
    profiles = [{"schedulerName": "plain"}, *(_profile(dice, each) for each in STRATEGIES)]
    for each in profiles if dice.volumes else ():
        each.setdefault("pluginConfig", []).append(IMPATIENT)
    return profiles


def random_node(dice, name):
    def taints():
        kinds = [(key, effect) for key in ("dedicated", "spot") for effect in EFFECTS]
        return [taint(key, dice.maybe("x", "y"), effect) for key, effect in dice.some(kinds)]

    others = {
        DISK: dice.maybe("10Gi", "50G"),
        GPU: dice.maybe(0, 2, 8),
        FPGA: dice.maybe(1),
        HUGE: dice.maybe("1Gi"),
    }
    beta = dice.labels({BETA_ZONE: NODE_LABELS[ZONE]}, 0.2) if dice.volumes else {}
    held = dice.feature(0.5, lambda: dice.some(list(IMAGE_SIZES), 3)) or []
    return node(
        name,
        cpu=dice.choice(["2", "3500m", "4", "6", "8", "16"]),
        memory=dice.choice(["4Gi", "7777Mi", "12G", "16Gi", "32Gi"]),
        pods=dice.choice([2, 4, 110, 110, 110]),
        allocatable=present(**others),
        labels=dice.labels(NODE_LABELS, 0.9) | beta,
        status={"images": [{"names": each, "sizeBytes": IMAGE_SIZES[each]} for each in held]},
        taints=dice.feature(0.3, taints) or [],
        unschedulable=dice.chance(0.06),
    )


def random_service(dice, name):
    spec = {
        "clusterIP": "None",
        "ipFamilyPolicy": "SingleStack",
        "selector": dice.labels(POD_LABELS, 0.6),
    }
    metadata = {"name": name, "namespace": dice.namespace()}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def random_controller(dice, kind, namespace):
    """Named after its namespace. Its pods need not match it, as after a relabelling."""
    labels = dice.labels(POD_LABELS, 0.5) or dice.label(POD_LABELS)
    selector = labels
    if kind != "ReplicationController":
        loose = [{"key": key, "operator": "In", "values": [labels[key], "web"]} for key in labels]
        selector = dice.choice([{"matchLabels": labels}, {"matchExpressions": loose}])
    containers = [{"name": "main", "image": "pause"}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    return {
        "apiVersion": CONTROLLERS[kind],
        "kind": kind,
        "metadata": {"name": namespace, "namespace": namespace},
        "spec": {"selector": selector, "template": template},
    }


def random_budget(dice, name, pod_names):
    budget = disruption_budget(name, {}, namespace=dice.namespace(), selector=dice.any_selector())
    disrupted = {each: "2030-01-01T00:00:00Z" for each in pod_names if dice.chance(0.1)}
    status = {"disruptionsAllowed": dice.choice([0, 0, 1, 2]), "disruptedPods": disrupted}
    return budget | {"status": status}
