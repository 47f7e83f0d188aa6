"""The volume filters, on a simulation. tests/parity holds them to the real kube-scheduler."""

from random import Random

import pytest

from scheduler import Simulation
from scheduler.cluster import columns
from scheduler.engine.host import Host
from scheduler.framework.points import Args
from scheduler.objects.volumes import BIND_COMPLETED, VOLUME_CLAIMS
from scheduler.plugins.volumes.node_volume_limits import NodeVolumeLimits
from tests.builders import (
    HOSTNAME,
    ZONE,
    csi_node,
    mounts,
    node,
    on_nodes,
    pod,
    storage_class,
    volume,
    volume_claim,
)

EBS = "ebs.csi.aws.com"


def bound(name, volume_name=None, **spec):
    metadata = {"annotations": {BIND_COMPLETED: "yes"}}
    return volume_claim(name, metadata=metadata, volumeName=volume_name or name, **spec)


def attachment(name, node_name, volume_name, driver="disk"):
    source = {"persistentVolumeName": volume_name}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": name},
        "spec": {"attacher": driver, "nodeName": node_name, "source": source},
    }


def fitting(simulation, *claims):
    verdicts = simulation.check_all(pod("probe", volumes=mounts(*claims)))
    return sorted(each.node for each in verdicts if each.fits)


def volume_of(simulation, claim):
    return simulation._world.cluster.objects(VOLUME_CLAIMS)[f"default/{claim}"].volume_name


def test_a_volume_is_found_by_the_hostname_label_and_not_by_the_name():
    simulation = Simulation([node("a", labels={HOSTNAME: "b"}), node("b", labels={HOSTNAME: "c"})])
    simulation.add(volume("v", nodes=on_nodes(HOSTNAME, "b", "gone")), bound("v"))
    assert simulation.schedule(pod("p", volumes=mounts("v"))).placed == {"default/p": "a"}


def test_the_smallest_claim_goes_first_and_takes_the_smallest_volume_that_is_left():
    simulation = Simulation([node("n1"), storage_class("local")])
    simulation.add(*(volume(f"v{size}", "local", f"{size}Gi") for size in (9, 4, 3, 1)))
    simulation.add(volume_claim("large", "local", "3Gi"), volume_claim("small", "local", "2Gi"))
    simulation.schedule(pod("p", volumes=mounts("large", "small")))
    assert [volume_of(simulation, each) for each in ("small", "large")] == ["v3", "v4"]


def test_a_claim_that_is_mounted_twice_needs_one_volume():
    simulation = Simulation([node("n1"), storage_class("local"), volume("v", "local")])
    twice = [each | {"name": name} for each in mounts("c") for name in "ab"]
    outcome = simulation.schedule(volume_claim("c", "local"), pod("p", volumes=twice))
    assert outcome.placed == {"default/p": "n1"}


@pytest.mark.parametrize(
    ("source", "nodes"),
    [
        ({"driver": EBS}, []),
        ({"csi": None, "awsElasticBlockStore": {"volumeID": "vol-1"}}, ["n1"]),
    ],
)
def test_an_attachment_counts_only_if_its_volume_is_a_csi_one(source, nodes):
    simulation = Simulation([node("n1"), csi_node("n1", 1, EBS), volume("new", driver=EBS)])
    simulation.add(volume("old", **source), attachment("a", "n1", "old", EBS), bound("new"))
    assert fitting(simulation, "new") == nodes


def test_a_pod_on_a_node_that_has_gone_does_not_keep_its_exclusive_claim():
    simulation = Simulation([node("n1"), volume("v"), bound("v", accessModes=["ReadWriteOncePod"])])
    simulation.add(pod("left", node="gone", volumes=mounts("v")))
    assert fitting(simulation, "v") == ["n1"]
    simulation.add(node("gone"))
    assert fitting(simulation, "v") == []


@pytest.mark.parametrize("seed", range(8))
def test_the_room_for_volumes_is_as_if_counted_from_scratch(seed):
    dice, nodes, names = Random(seed), ["n0", "n1", "n2"], [f"v{each}" for each in range(6)]
    simulation = Simulation([*map(node, nodes), *(csi_node(each, 3) for each in nodes)])
    cluster, depth = simulation._world.cluster, 0
    kept = NodeVolumeLimits(Args(), Host(simulation._world.engine, "tenure"))
    makers = [
        lambda name: volume(name, driver=dice.choice(["disk", "disk", "other"])),
        lambda name: bound(name, dice.choice(names), storageClassName="made"),
        lambda name: volume_claim(name, "made"),
        lambda name: attachment(name, dice.choice(nodes), dice.choice(names)),
        lambda name: pod(name, node=dice.choice(nodes), volumes=mounts(*dice.sample(names, 2))),
        lambda name: csi_node(dice.choice(nodes), dice.randint(0, 5)),
        lambda name: storage_class("made", dice.choice(["disk", "other"])),
    ]
    for _ in range(120):
        if (roll := dice.random()) < 0.1:
            simulation.fork()
            depth += 1
        elif roll < 0.2 and depth:
            dice.choice([simulation.revert, simulation.revert, simulation.commit])()
            depth -= 1
        else:
            simulation.add(dice.choice(makers)(dice.choice(names)))
        if dice.random() < 0.5:
            kept._catch_up()
            room = cluster.loads.all().ints(kept._room, "disk").tolist()
            fresh = NodeVolumeLimits(Args(), Host(simulation._world.engine, "tenure"))
            fresh._catch_up()
            assert room == [fresh._room(load, "disk") for load in cluster.loads]
            # That touched every row, which must not hide the next stale one.
            cluster.loads.all().ints(kept._room, "disk")


def test_volumes_that_name_a_zone_and_a_host_are_not_judged_one_by_one(monkeypatch):
    def local(host, zone):
        terms = [on_nodes(*each)["nodeSelectorTerms"] for each in ((ZONE, zone), (HOSTNAME, host))]
        both = [each for (term,) in terms for each in term["matchExpressions"]]
        return volume(host, "local", nodes={"nodeSelectorTerms": [{"matchExpressions": both}]})

    nodes = [node(each, labels={ZONE: "a", HOSTNAME: each}) for each in ("n0", "n1", "n2")]
    simulation = Simulation([*nodes, storage_class("local"), local("n0", "a"), local("n1", "b")])
    simulation.add(volume_claim("data", "local"))
    monkeypatch.delattr(columns, "matching_any")
    assert fitting(simulation, "data") == ["n0"]
