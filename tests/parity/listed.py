"""All that is left out because README.md lists it. test_listed.py shows why."""

import re

from tests.builders import REQUIRED
from tests.parity.store import PVC, name_of

# "An image's size, where nodes disagree": here they agree.
IMAGE_SIZES = {
    ("app:latest", "app:v2"): 700_000_001,
    ("host:5000/big:latest",): 2_900_000_000,
    ("host:5000/big:v1", "host:5000/big@sha256:0"): 9_000_000_000,
    ("tiny:v1",): 60_000_000,
    ("app",): 500_000_000,
}

# "Several capacities that reach one node": here those of a class agree on what is free.
FREE_STORAGE = {"counted": "9Gi", "zonal": "2Gi"}
# "A partition that a constraint or a taint rules out": here neither meets one.
NO_PARTITION = "device.allowMultipleAllocations"
# "An allocation without a time": here each has one.
STAMP = {"allocationTimestamp": "2020-01-01T00:00:00Z"}


def keep_to_one_zone(spec, labels):
    """For "a GCE disk in zones of no one region"."""
    if "gcePersistentDisk" in spec:
        labels.update({key: value.partition("__")[0] for key, value in labels.items()})


def with_distinct_cards(slices):
    """For "two shared cards with one value": the second has none instead."""
    first, *others = (each["spec"]["devices"][0]["attributes"] for each in slices)
    for attributes in others:
        if attributes.get("numa") == first.get("numa"):
            attributes.pop("numa", None)
    return slices


def refresh_image_shares(pair):
    """For "an image's share of the nodes": kube-scheduler counts again for a node that changes."""
    for node in pair.store.all("Node"):
        if node["status"].get("images"):
            pair.reference.touch(node)


def namespace_selector(selector):
    """For "a namespaceSelector that needs no label": it is made to need one."""
    if not selector or "matchLabels" in selector:
        return selector
    exists = {"key": "team", "operator": "Exists"}
    return {"matchExpressions": [*selector["matchExpressions"], exists]}


def _containers(pod):
    return pod["spec"]["containers"] + pod["spec"].get("initContainers", [])


def drop_shared_ports(pod, pair):
    """For "a host port that two pods have", as only pods bound by somebody else can."""
    there = [e for e in pair.pods() if e["spec"].get("nodeName") == pod["spec"]["nodeName"]]
    if any(container.get("ports") for each in there for container in _containers(each)):
        for container in _containers(pod):
            container["ports"] = None


def own_disk_if_zoned(spec, labels, serial):
    """For "a GCE disk's name in two zones": a volume that names a zone has a disk to itself."""
    if "gcePersistentDisk" in spec and any(key.endswith("/zone") for key in labels):
        spec["gcePersistentDisk"]["pdName"] = f"disk-{serial}"


def without_own_plugins(decision):
    """NodePreferAvoidPods is tenure's alone."""
    scores = decision.scores.items()
    decision.scores = {key: score for key, score in scores if key[0] != "NodePreferAvoidPods"}
    return decision


def meets_a_bad_pool(pod, pair, theirs):
    """For "an invalid pool", which it meets by chance, and "All on an incomplete pool"."""
    specs = [each["spec"] for each in pair.store.all("ResourceSlice")]
    devices = [(*x["pool"].values(), each["name"]) for x in specs for each in x["devices"] or ()]
    invalid = len(set(devices)) < len(devices)
    return "resourceClaims" in pod["spec"] and (invalid or "being updated" in theirs.refusal)


def would_be_evicted(ours):
    """For "an allocated claim whose device has an untolerated NoExecute taint"."""
    return re.search(r"has the untolerated taint \S+:NoExecute", ours.refusal) is not None


def names_a_victims_claim(ours):
    """For "a claim that only victims have"."""
    return "is being freed for another pod" in ours.refusal


def needs_devices_of_victims(pod, pair):
    """For "a pod that lacks devices"."""
    return "resourceClaims" in pod["spec"] and pair.subject.lacks_devices_somewhere(pod)


def shared_devices(store):
    """For "a card that is in use"."""
    devices = (x for each in store.all("ResourceSlice") for x in each["spec"]["devices"] or ())
    return any(x.keys() & {"allowMultipleAllocations", "consumesCounters"} for x in devices)


def without_tolerations(results):
    """For "a request's tolerations"."""
    return [{key: x for key, x in each.items() if key != "tolerations"} for each in results]


def may_be_constrained(requests):
    """For "All under a constraint that a device breaks"."""
    options = [x for each in requests for x in (each if isinstance(each, list) else [each])]
    return all("count" in each for each in options)


def alternatives(options):
    """For "an alternative for All that is not the first"."""
    return options[:1] + [each for each in options[1:] if "count" in each]


def shares_a_device(claim, pair):
    """For "a device that two claims have"."""

    def devices(each):
        results = each["status"].get("allocation", {}).get("devices", {}).get("results", [])
        return {(result["pool"], result["device"]) for result in results}

    return any(devices(claim) & devices(each) for each in pair.store.all("ResourceClaim"))


def _exclusive_claims(pod, pair):
    mounted = (each.get("persistentVolumeClaim", {}) for each in pod["spec"].get("volumes", []))
    found = filter(None, (pair.store.get(PVC, each.get("claimName")) for each in mounted))
    return {name_of(each) for each in found if "ReadWriteOncePod" in each["spec"]["accessModes"]}


def _requires(pod, *kinds):
    affinity = pod["spec"].get("affinity", {})
    return any(affinity.get(kind, {}).get(REQUIRED) for kind in kinds)


def _ahead(pod, pair):
    return [
        each
        for each in pair.nominees()
        if each["spec"]["priority"] >= pod["spec"]["priority"] and name_of(each) != name_of(pod)
    ]


def may_be_offered(pod, pair):
    ahead = _ahead(pod, pair)
    # "A nominee's devices"
    if all(any("resourceClaims" in x["spec"] for x in pods) for pods in ([pod], ahead)):
        return False
    # "An empty selector in a spread constraint"
    if ahead and any(each.get("labelSelector") == {} for each in _hard_constraints(pod, pair)):
        return False
    # "A nominee's ReadWriteOncePod claim", which both heed if the pod has a disk such as this.
    heeded = any("iscsi" in each for each in pod["spec"].get("volumes", []))
    if not heeded and any(_exclusive_claims(pod, pair) & _exclusive_claims(x, pair) for x in ahead):
        return False
    # "A nominee's required anti-affinity", which both heed if the pod has terms of its own.
    return _requires(pod, "podAffinity", "podAntiAffinity") or not any(
        _requires(each, "podAntiAffinity") for each in ahead
    )


def victims_are_comparable(pod, pair):
    leaving = [
        each
        for each in pair.pods()
        if "deletionTimestamp" in each["metadata"]
        and each["spec"]["priority"] < pod["spec"]["priority"]
    ]
    # "A preemptor with victims terminating"
    home = pod["status"].get("nominatedNodeName")
    if any(each["spec"]["nodeName"] == home for each in leaving):
        return False
    # "A ReadWriteOncePod claim that two pods have", as only pods bound by somebody else can.
    standing = [each for each in pair.pods() if each["spec"].get("nodeName")]
    wanted = _exclusive_claims(pod, pair)
    used = [name for each in standing for name in _exclusive_claims(each, pair) & wanted]
    if len(set(used)) < len(used):
        return False
    # "A terminating victim, under a spread constraint"
    namespace = pod["metadata"]["namespace"]
    return not (
        any(each["metadata"]["namespace"] == namespace for each in leaving)
        and _hard_constraints(pod, pair)
    )


def _hard_constraints(pod, pair):
    (profile,) = (e for e in pair.profiles if e["schedulerName"] == pod["spec"]["schedulerName"])
    constraints = pod["spec"].get("topologySpreadConstraints") or [
        each
        for plugin in profile.get("pluginConfig", [])
        for each in plugin["args"].get("defaultConstraints", [])
    ]
    return [each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule"]
