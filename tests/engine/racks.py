"""Clusters of 8-GPU nodes named BLOCK-RACK-NUMBER or RACK-NUMBER, and gangs for them."""

from collections import Counter

from tests.builders import gang, node, pod
from tests.world import World, with_args

RACK = "rack"
LEVELS = with_args("Coscheduling", levels=["block", "rack"])
REQUIRED, PREFERRED = {"required": "rack"}, {"preferred": "rack"}
OWN = {"scheduling.x-k8s.io/pod-group": "g"}


def rack(path, size, **fields):
    labels = dict(zip(("rack", "block"), path.split("-")[::-1], strict=False))
    fields = {"cpu": 64, "memory": "512Gi", "gpu": 8} | fields
    return [node(f"{path}-{n}", labels=labels, **fields) for n in range(size)]


def racks(**sizes):
    """An underscore in a name parts the block from the rack."""
    return [x for name, size in sizes.items() for x in rack(name.replace("_", "-"), size)]


def asking(**wishes):
    return {f"tenure/topology-{key}": value for key, value in wishes.items()}


def job(size, name="g", *, wish=None, **fields):
    group, *members = gang(name, size, **{"gpu": 8} | fields)
    group["metadata"]["annotations"] = asking(**wish or {})
    return [group, *members]


def on(*nodes, **fields):
    return [pod(f"on-{name}", node=name, **{"gpu": 8} | fields) for name in nodes]


def spread_of(world, name="g"):
    """How many of its members each rack has."""
    pods = (x for kind, x in world.objects if kind == "Pod" and x.startswith(f"{name}-"))
    return Counter(node.rpartition("-")[0] for node in map(world.node_of, pods) if node)


def placed(*manifests, config=None):
    world = World(config)
    world.add(*manifests)
    return spread_of(world)
