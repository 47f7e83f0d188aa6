"""A world with GPUs as devices, whose pods have claims of their own."""

from itertools import count

from tests.builders import claims, device_class, node, pod, resource_claim, resource_slice, wanted
from tests.engine.claims import ClaimsWorld, devices_of

HOUR = 3600
_uids = count()


def machine(name, devices=8, **fields):
    return node(name, cpu=64, **fields), resource_slice(name, devices, node=name)


def cluster(nodes=1, devices=8, config=None):
    world = ClaimsWorld(config)
    world.add(device_class(), *(x for n in range(nodes) for x in machine(f"n{n}", devices)))
    return world


def own(name, *requests, metadata=None, constraints=None, **fields):
    """A pod, and its claim as the controller makes it from a template. A number is a count."""
    uid, namespace = f"{name}-{next(_uids)}", fields.get("namespace", "default")
    requests = [wanted(each) if isinstance(each, int) else each for each in requests]
    claim = resource_claim(name, *requests, namespace=namespace, constraints=constraints or [])
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
    claim["metadata"]["ownerReferences"] = [owner]
    metadata = {"uid": uid} | (metadata or {})
    made = pod(name, resourceClaims=claims(templates=["t"]), metadata=metadata, **fields)
    status = {"resourceClaimStatuses": [{"name": "t", "resourceClaimName": name}]}
    return made | {"status": status}, claim


def own_gang(name, size, *requests, **fields):
    marks = {"tenure/gang": name, "tenure/gang-size": str(size)} | fields.pop("annotations", {})
    pods = (own(f"{name}-{n}", *requests, annotations=marks, **fields) for n in range(size))
    return [each for pair in pods for each in pair]


def given(world, name):
    return devices_of(world.objects["ResourceClaim", name])
