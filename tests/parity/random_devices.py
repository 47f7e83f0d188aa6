"""Random device classes, pools and claims."""

from itertools import count

from tests.builders import (
    ZONE,
    device,
    device_class,
    on_nodes,
    partitioned,
    resource_claim,
    resource_slice,
    shared_card,
    taint_rule,
    wanted,
)
from tests.parity import listed
from tests.parity.dice import NODE_LABELS, present

GPUS, NICS = "gpu.example.com", "nic.example.com"
SELECTORS = [
    'device.attributes[device.driver].model == "a"',
    'device.attributes[device.driver].model != "a"',
    "device.attributes[device.driver].?numa.orValue(0) == 1",
    'device.capacity[device.driver].memory.isGreaterThan(quantity("20Gi"))',
]
# With and without a domain on the device, and of each type.
MATCHED = [f"{GPUS}/model", f"{GPUS}/numa", f"{GPUS}/firmware", "example.com/root"]

TAINT_KEYS, TAINT_VALUES, EFFECTS = ["hot", "worn"], ["", "very"], ["NoSchedule", "NoExecute"]


def _taint(dice):
    return {
        "key": dice.choice(TAINT_KEYS),
        "value": dice.choice(TAINT_VALUES),
        "effect": dice.choice(EFFECTS),
    }


def _toleration(dice):
    equal = {"key": dice.choice(TAINT_KEYS), "value": dice.choice(TAINT_VALUES)}
    exists = present(key=dice.maybe(*TAINT_KEYS), operator="Exists")
    limits = present(effect=dice.maybe(None, *EFFECTS), tolerationSeconds=dice.maybe(None, 0, 60))
    return dice.choice([equal, exists, exists]) | limits


def _rule(dice, name):
    # The last fails on some devices.
    expressions = [*SELECTORS, "device.attributes[device.driver].numa == 0"]
    criteria = {
        "driver": dice.choice([GPUS, NICS]),
        "pool": dice.choice([*dice.node_names, "net0"]),
        "device": f"d{dice.randint(0, 3)}",
        "deviceClassName": dice.choice(["gpu", "nic", "absent"]),
        "selectors": [{"cel": {"expression": each}} for each in dice.some(expressions)],
    }
    chosen = dice.some(list(criteria), 3) if dice.chance(0.95) else []
    rule = taint_rule(name, **_taint(dice), **{each: criteria[each] for each in chosen})
    if dice.chance(0.02):
        del rule["spec"]["deviceSelector"]
    return rule


def _config(serial, **fields):
    return {"opaque": {"driver": f"config{serial}.example.com", "parameters": {}}, **fields}


def _device(dice, name):
    attributes = present(
        model=dice.choice("aab"),
        numa=dice.maybe(0, 0, 1, 1),
        firmware=dice.maybe(*({"version": x} for x in ("1.0.0", "1.0.0+b", "1.0.0-rc", "2.0.0"))),
        **{"example.com/root": dice.maybe(1, 1, "1", True)},
    )
    made = device(name, capacity={"memory": dice.choice(["16Gi", "40G"])}, **attributes)
    return made | {"taints": dice.several(lambda: _taint(dice)) if dice.chance(0.1) else []}


def _pool(dice, name, driver, **where):
    """Its slices are all in one place, so each node sees the same latest generation."""
    serials, parts = count(), dice.choice([1, 1, 1, 2])
    pool = {"name": name, "generation": 2, "resourceSliceCount": parts + dice.chance(0.015)}
    for part in range(parts):
        devices = [_device(dice, f"d{next(serials)}") for _ in range(dice.randint(0, 6 // parts))]
        if part and dice.chance(0.01):
            devices.append(_device(dice, "d0"))
            devices = list({each["name"]: each for each in devices}.values())
        yield resource_slice(f"{name}-{part}", devices, driver=driver, pool=pool, **where)
    if dice.chance(0.15):
        stale = [_device(dice, f"d{each}") for each in range(8)]
        yield resource_slice(f"{name}-old", stale, driver=driver, pool={"name": name}, **where)


POLICIES = [
    {},
    {"default": "4Gi", "validValues": ["4Gi", "8Gi", "12Gi"]},
    {"default": "5Gi", "validRange": {"min": "2Gi", "max": "14Gi", "step": "3Gi"}},
    {"default": "1Gi", "validRange": {"min": "1Gi"}},
]


def _cards(dice, name):
    """For "the capacity of a slice's first device", those of one slice offer the same."""
    slices = [partitioned(name, dice.randint(1, 2), node=name)]
    if dice.chance(0.5):
        cards = (
            shared_card("s", "16Gi", **dice.choice(POLICIES)) for _ in range(dice.randint(1, 2))
        )
        slices = [resource_slice(f"{name}-{n}", [x], node=name) for n, x in enumerate(cards)]
    memory = {"memory": {"value": dice.choice(["16Gi", "40G"])}}
    for each in (x for one in slices for x in one["spec"]["devices"]):
        each["attributes"] = _device(dice, "")["attributes"] | each.get("attributes", {})
        each["capacity"] = each["capacity"] or memory
    return listed.with_distinct_cards(slices)


def _claim_for_cards(dice, name, namespace):
    kinds = dice.some(["matchAttribute", "distinctAttribute"], 1) * dice.chance(0.3)
    only = [listed.NO_PARTITION] * len(kinds)

    def request():
        if kinds or dice.chance(0.5):
            memory = dice.choice(["1Gi", "3Gi", "7Gi", "13Gi", "20Gi"])
            return wanted(1, *only, capacity={"requests": {"memory": memory}})
        size = f"device.attributes[device.driver].?size.orValue(0) == {dice.choice([1, 1, 2, 4])}"
        return wanted(dice.choice([1, 1, 2]), size) if dice.chance(0.8) else wanted()

    constraints = [{each: f"{GPUS}/numa"} for each in kinds]
    requests = dice.several(request)
    return resource_claim(name, *requests, namespace=namespace, constraints=constraints)


def random_inventory(dice):
    """All that kube-scheduler only lists."""
    for name, driver in (("gpu", GPUS), ("nic", NICS), ("any", "")):
        config = [_config(f"{name}{each}") for each in range(dice.randint(0, 2))]
        yield device_class(name, *[f'device.driver == "{driver}"'] * bool(driver), config=config)
    for name in dice.node_names:
        if dice.shares:
            yield from _cards(dice, name)
        elif dice.chance(0.85):
            yield from _pool(dice, name, GPUS, node=name)
        if dice.chance(0.15):
            yield from _pool(dice, f"{name}-nic", NICS, node=name)
    for number in range(dice.randint(0, 3) * (not dice.shares)):
        term = {"matchExpressions": dice.several(lambda: dice.requirement(NODE_LABELS))}
        zonal = on_nodes(ZONE, dice.choice(NODE_LABELS[ZONE]))
        where = present(nodeSelector=dice.maybe(zonal, zonal, {"nodeSelectorTerms": [term]}))
        yield from _pool(dice, f"net{number}", dice.choice([NICS, NICS, GPUS]), **where)
    for number in range(dice.randint(0, 3) * (not dice.shares)):
        yield _rule(dice, f"rule{number}")


def _wanted(dice, **fields):
    class_name = dice.choices(["gpu", "nic", "any", "absent"], [70, 10, 19, 1])[0]
    selectors = dice.some(SELECTORS) if dice.chance(0.35) else []
    amount = dice.choice([1, 1, 1, 1, 1, 2, 2, 3, "All"])
    tolerations = dice.several(lambda: _toleration(dice)) if dice.chance(0.4) else None
    return wanted(amount, *selectors, class_name=class_name, tolerations=tolerations, **fields)


def random_claim(dice, name, namespace):
    if dice.shares:
        return _claim_for_cards(dice, name, namespace)

    def request():
        if dice.chance(0.3):
            options = [_wanted(dice, name=f"s{each}") for each in range(dice.randint(1, 3))]
            return listed.alternatives(options)
        return _wanted(dice, adminAccess=dice.chance(0.12) or None)

    requests = [request() for _ in range(dice.choice([1, 1, 1, 2, 2, 3]))]
    names = [f"r{number}" for number in range(len(requests))]
    names += [
        f"r{number}/{each['name']}"
        for number, options in enumerate(requests)
        if isinstance(options, list)
        for each in options
    ]

    def scope():
        return dice.maybe(dice.some(names))

    constraints = [
        {"matchAttribute": dice.choice(MATCHED), "requests": scope()}
        for _ in range(dice.choice([0, 0, 1, 1, 2]) * listed.may_be_constrained(requests))
    ]
    config = [_config(each, requests=scope()) for each in range(dice.choice([0, 0, 1, 2]))]
    return resource_claim(
        name, *requests, namespace=namespace, constraints=constraints, config=config
    )


def allocated_claim(dice, name, namespace, slices):
    """As another scheduler might leave it: with a device that may be gone."""
    spec = dice.choice(slices)["spec"]
    result = {"request": "r0", "driver": spec["driver"], "pool": spec["pool"]["name"]}
    result |= {"device": f"d{dice.randint(0, 3)}", "adminAccess": dice.chance(0.2) or None}
    nodes = dice.maybe(on_nodes(ZONE, *dice.some(NODE_LABELS[ZONE])), spec.get("nodeSelector"))
    status = {
        "allocation": {"devices": {"results": [result]}, "nodeSelector": nodes} | listed.STAMP,
        "reservedFor": [{"resource": "jobs", "name": "other", "uid": "1"}] * dice.chance(0.6),
    }
    return resource_claim(name, namespace=namespace, status=status)
