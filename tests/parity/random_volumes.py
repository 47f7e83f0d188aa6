"""Random storage: classes, limits, volumes, claims, and what pods mount."""

from scheduler.objects.volumes import BIND_COMPLETED, CLASS, SELECTED_NODE
from tests.builders import HOSTNAME, ZONE, on_nodes, storage_class, volume, volume_claim
from tests.parity import listed
from tests.parity.dice import BETA_ZONE, NODE_LABELS, present
from tests.parity.random_pods import node_term

GIB = 2**30
EBS, GCE = "ebs.csi.aws.com", "pd.csi.storage.gke.io"
PROVISIONERS = {
    "local": "kubernetes.io/no-provisioner",
    "zonal": "disk",
    "counted": "lvm",
    "in-tree": "kubernetes.io/aws-ebs",
}
VOLUME_LABELS = {"speed": ["fast", "slow"]}
MODES = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"]


def _object(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def _topology(dice):
    keys = dice.some([ZONE, "gen"])
    wanted = [{"key": key, "values": dice.some(NODE_LABELS[key])} for key in keys]
    return {"matchLabelExpressions": wanted}


def _capacity(dice, name):
    one_node = {"matchLabels": {HOSTNAME: dice.choice(dice.node_names)}}
    fields = present(
        storageClassName=(class_name := dice.choice(["counted", "counted", "zonal"])),
        nodeTopology=dice.choice([one_node, dice.any_selector(NODE_LABELS)]),
        capacity=listed.FREE_STORAGE[class_name],
        maximumVolumeSize=dice.maybe("1Gi", "2Gi", "3Gi"),
    )
    metadata = {"name": name, "namespace": dice.namespace()}
    return _object("CSIStorageCapacity", name, **fields) | {"metadata": metadata}


def random_storage(dice, volume_names):
    """All that kube-scheduler only lists."""
    for name, provisioner in PROVISIONERS.items():
        where = dice.maybe([_topology(dice)])
        yield storage_class(name, provisioner, waits=dice.chance(0.95), allowedTopologies=where)
    for name, counts in (("lvm", 0.9), ("disk", 0.2)):
        yield _object("CSIDriver", name, spec={"storageCapacity": dice.chance(counts)})
    yield from (_capacity(dice, f"c{each}") for each in range(8))
    for name in dice.node_names:
        drivers = [
            {"name": driver, "nodeID": name, "allocatable": present(count=dice.maybe(0, 1, 2, 3))}
            for driver in ("disk", "lvm", EBS, GCE)
            if dice.chance(0.8)
        ]
        if dice.chance(0.9):
            yield _object("CSINode", name, spec={"drivers": drivers})
    for number in range(len(dice.node_names)):
        spec = {
            "attacher": dice.choice(["disk", "disk", EBS]),
            "nodeName": dice.choice(dice.node_names),
            "source": {"persistentVolumeName": dice.choice(volume_names)},
        }
        yield _object("VolumeAttachment", f"a{number}", spec=spec)


def _disk(dice):
    name, shared = dice.choice(["vol-1", "vol-2", "vol-3"]), {"readOnly": dice.chance(0.5)}
    target = {"targetPortal": "disks.example.com", "iqn": f"iqn.2001-04.com.example:{name}"}
    image = {"monitors": dice.some(["m1", "m2", "m3"]), "pool": dice.choice("ab"), "image": "i"}
    sources = {
        "awsElasticBlockStore": {"volumeID": dice.choice([name, f"aws://a/{name}"])},
        "gcePersistentDisk": {"pdName": name},
        "iscsi": target | {"lun": dice.randint(0, 1)},
        "rbd": image,
    }
    kind = dice.choice(list(sources))
    return {kind: sources[kind] | shared}


def _rarities(dice):
    return present(
        volumeMode="Block" if dice.chance(0.08) else None,
        volumeAttributesClassName="gold" if dice.chance(0.05) else None,
    )


def random_volume(dice, serial, **spec):
    """No two have the same size, so that there is one right choice."""
    nodes = dice.maybe(
        on_nodes(HOSTNAME, dice.choice(dice.node_names)),
        on_nodes(HOSTNAME, *dice.some(dice.node_names, 3)),
        on_nodes(ZONE, *dice.some(NODE_LABELS[ZONE])),
        {"nodeSelectorTerms": dice.several(lambda: node_term(dice))},
    )
    labels = dice.labels(VOLUME_LABELS)
    if dice.chance(0.25):
        labels[dice.choice([ZONE, BETA_ZONE])] = dice.choice(["a", "b", "a__c", "a____b"])
    spec = {"accessModes": dice.some(MODES, 3), **_rarities(dice), **spec}
    if dice.chance(0.25):
        spec |= _disk(dice) | {"csi": None, "volumeAttributesClassName": None}
        listed.own_disk_if_zoned(spec, labels, serial)
        listed.keep_to_one_zone(spec, labels)
    size = str(dice.randint(1, 4) * GIB + serial)
    class_name = dice.choice(["local", "local", "local", "zonal", "counted"])
    made = volume(f"v{serial}", class_name, size, nodes=nodes, metadata={"labels": labels}, **spec)
    return made | {"status": {"phase": "Available" if dice.chance(0.93) else "Released"}}


def claim_spec(dice, sizes=()):
    size = dice.choice(["1Gi", "1Gi", "2Gi", "3G", "3Gi", *sizes])
    class_name = dice.choice([*PROVISIONERS, "local", "local"]) if dice.chance(0.98) else "absent"
    return volume_claim(
        "",
        class_name,
        size,
        accessModes=["ReadWriteOnce"] if dice.chance(0.7) else dice.some(MODES),
        selector=dice.any_selector(VOLUME_LABELS) if dice.chance(0.2) else None,
        **_rarities(dice),
    )["spec"]


def unbound_claim(dice, name, namespace, sizes):
    annotations = present(
        **{
            SELECTED_NODE: dice.choice(dice.node_names) if dice.chance(0.1) else None,
            CLASS: dice.choice(list(PROVISIONERS)) if dice.chance(0.05) else None,
        }
    )
    metadata = {"namespace": namespace, "annotations": annotations}
    return volume_claim(name, metadata=metadata, **claim_spec(dice, sizes))


def bound_claim(dice, name, namespace, volume_name):
    metadata = {"namespace": namespace, "annotations": {BIND_COMPLETED: "yes"}}
    if dice.chance(0.03):
        del metadata["annotations"]
    modes = [dice.choice(["ReadWriteOnce", "ReadWriteOncePod"])]
    made = volume_claim(name, "zonal", metadata=metadata, volumeName=volume_name, accessModes=modes)
    return made | {"status": {"phase": "Bound" if dice.chance(0.98) else "Lost"}}


def random_mounts(dice, claim_names):
    sources = [{"persistentVolumeClaim": {"claimName": each}} for each in claim_names]
    if dice.chance(0.15):
        sources.append({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(dice)}}})
    if dice.chance(0.3) or not sources:
        sources.append(_disk(dice))
    dice.shuffle(sources)
    return [{"name": f"m{number}", **each} for number, each in enumerate(sources)]
