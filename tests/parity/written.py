"""Compares what kube-scheduler wrote for a pod with what tenure would write on the same node."""

from collections import Counter
from itertools import groupby

from scheduler.objects.quantity import nanos
from scheduler.objects.volumes import SELECTED_NODE
from tests.parity import listed
from tests.parity.store import CLAIM, PV, PVC, name_of


def differences(store, before, decision, tally):
    """Pairs of unequal things: kube-scheduler's and tenure's."""
    pairs = [_volumes(store, before, decision, tally)]
    # If it waits for a volume, it never gets as far as the devices.
    if not decision.volumes:
        pairs += _devices(store, before, decision, tally)
    return [(theirs, ours) for theirs, ours in pairs if theirs != ours]


def _volumes(store, before, decision, tally):
    theirs = {}
    for kind in (PV, PVC):
        for old in before[kind]:
            new = store.get(kind, name_of(old))
            reference = new["spec"].get("claimRef", {})
            selected = new["metadata"].get("annotations", {}).get(SELECTED_NODE)
            # One that was kept for the claim, or a claim that had its node, may not change.
            foreseen = decision.volumes.get(reference.get("name", name_of(new)))
            if reference and (new != old or (foreseen and foreseen[0] == name_of(new))):
                theirs[reference["name"]] = name_of(new), reference.get("uid")
            elif selected == decision.node and (new != old or foreseen):
                theirs[name_of(new)] = "", new["metadata"]["uid"]
    tally.update({"given a volume" if name else "provisioned" for name, _ in theirs.values()})
    return theirs, decision.volumes


def _devices(store, before, decision, tally):
    """It takes pools and slices in any order, and all that follows from that is left out."""
    old = {name_of(each): each for each in before[CLAIM] if "allocation" not in each["status"]}
    names = [name for name in decision.allocations if name in old]
    requests = [each for name in names for each in old[name]["spec"]["devices"]["requests"]]
    late_choice = any("firstAvailable" in each for each in requests[1:])
    places = [each["spec"].get("nodeName", decision.node) for each in before["ResourceSlice"]]
    for name, ours in decision.allocations.items():
        status = store.get(CLAIM, name)["status"]
        yield bool(status.get("reservedFor")), True
        if name not in old:
            tally["shared a claim"] += 1
            continue
        both = status["allocation"], ours
        tally.update(_features(old[name], both[0]))
        if places.count(decision.node) == 1 and not listed.shared_devices(store):
            tally["allocated from the only slice"] += 1
            yield tuple(listed.without_tolerations(each["devices"]["results"]) for each in both)
        yield from _shares(*both)
        if not late_choice or len({frozenset(_counts(each)) for each in both}) == 1:
            yield tuple(map(_counts, both))
            yield tuple(_config(each) for each in both)
        if len({frozenset(x["pool"] for x in each["devices"]["results"]) for each in both}) == 1:
            yield tuple(map(_nodes, both))


def _shares(*allocations):
    """What a request consumes of a device, where both give it the same."""
    theirs, ours = (
        {
            (x["request"], x["pool"], x["device"]): (
                "shareID" in x,
                {name: nanos(each) for name, each in x.get("consumedCapacity", {}).items()},
            )
            for x in allocation["devices"]["results"]
        }
        for allocation in allocations
    )
    return [(theirs[key], ours[key]) for key in theirs.keys() & ours.keys()]


def _features(claim, allocation):
    results, nodes = allocation["devices"]["results"], _nodes(allocation)
    found = {
        "allocated": True,
        "allocated a share": any("shareID" in x for x in results),
        "allocated a partition": any(x["device"].startswith("c") for x in results),
        "allocated a later alternative": any(x["request"][-2:] in ("s1", "s2") for x in results),
        "allocated for admin access": any(x.get("adminAccess") for x in results),
        "allocated under a constraint": claim["spec"]["devices"].get("constraints"),
        "allocated network devices": not any(key == "metadata.name" for key, *_ in nodes),
    }
    return [name for name, so in found.items() if so]


def _counts(allocation):
    results = allocation["devices"]["results"]
    return Counter((each["request"], each.get("adminAccess", False)) for each in results)


def _nodes(allocation):
    return {
        (each["key"], each["operator"], frozenset(each.get("values") or ()))
        for term in allocation.get("nodeSelector", {}).get("nodeSelectorTerms", [])
        for part in ("matchExpressions", "matchFields")
        for each in term.get(part) or ()
    }


def _config(allocation):
    """What a driver would apply for each request, in order. kube-scheduler repeats some entries."""
    entries = [each for each, _ in groupby(allocation["devices"].get("config", []))]
    return {
        name: [
            (each["source"], each["opaque"])
            for each in entries
            if {name, name.partition("/")[0]}.intersection(each.get("requests") or [name])
        ]
        for name, _ in _counts(allocation)
    }
