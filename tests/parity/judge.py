"""Compares the two decisions about a pod, and tallies what was at stake in them."""

from collections import Counter
from dataclasses import replace

import yaml

from tests.parity import listed, written
from tests.parity.decision import Decision
from tests.parity.pair import gated
from tests.parity.random_cluster import SCORERS
from tests.parity.store import KINDS
from tests.parity.subject import Subject
from tests.rig.schedulers import HEADER

FILTERS = [
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeVolumeLimits",
    "VolumeBinding",
    "DynamicResources",
]
# An engine that is blind to one thing shows whether that thing mattered.
BLIND_SPOTS = {
    "a nominee": gated,
    "a budget": lambda each: each["kind"] == "PodDisruptionBudget",
    "a DeviceTaintRule": lambda each: each["kind"] == "DeviceTaintRule",
}
# A short run need not meet these.
RARE = [
    "VolumeRestrictions rejected",
    "VolumeZone rejected",
    "given a volume",
    "preempted for a volume",
    "allocated from the only slice",
    "allocated a later alternative",
    "allocated for admin access",
    "allocated network devices",
    "allocated a share",
    "allocated a partition",
    "VolumeBinding swayed",
    "provisioned",
    "shared a claim",
]
# Agreement means little unless each of these has happened.
EXPECTED = [
    "decisions",
    "placed by score",
    "scored under default constraints",
    "placed on the only feasible node",
    "placed on the nominated node",
    "refused",
    "preempted",
    "preempted several pods",
    "preempted against a budget",
    "preempted while a nominee waited",
    "with volumes or devices",
    "allocated",
    "allocated under a constraint",
    *RARE,
    *(f"changed by {each}" for each in BLIND_SPOTS),
    *(f"{each} rejected" for each in FILTERS),
    *(f"{each} swayed" for each in SCORERS),
]


class DifferenceError(AssertionError):
    """Its text is YAML: comments on what differs, then the configuration and all manifests."""


class Judge:
    def __init__(self, pair, seed):
        self._pair, self._seed = pair, seed
        self._blind = {name: Subject(pair.profiles, spot) for name, spot in BLIND_SPOTS.items()}
        pair.store.listeners += [each.observe for each in self._blind.values()]
        self.tally = Counter()
        # All objects, as they were when the last pod was offered.
        self.before = {}

    def compare(self, manifest):
        """Offer a pod, and return kube-scheduler's decision."""
        pair = self._pair
        pod = pair.offer(manifest)
        before = self.before = {kind: pair.store.all(kind) for kind in KINDS}
        comparable = listed.victims_are_comparable(pod, pair)
        ours = pair.subject.decision(pod)
        comparable &= not ours.gives_back
        bookings = pair.subject.bookings(pod, ours.feasible)
        at_stake = [f"{each} rejected" for each in pair.subject.objectors(pod)]
        rules = "resourceClaims" in pod["spec"] and before["DeviceTaintRule"]
        for name, present in zip(BLIND_SPOTS, (pair.nominees(), ours.victims, rules), strict=True):
            if comparable and present and self._blind[name].decision(pod) != ours:
                at_stake.append(f"changed by {name}")

        comparable &= not listed.needs_devices_of_victims(pod, pair)
        theirs = decision = pair.reference.decision(pod)
        if listed.meets_a_bad_pool(pod, pair, theirs):
            self.tally["not compared, for a bad pool"] += 1
            return Decision()
        if listed.would_be_evicted(ours):
            self.tally["not compared, for a tainted allocation"] += 1
            return Decision()
        if listed.names_a_victims_claim(ours):
            self.tally["not compared, for a victim's claim"] += 1
            return Decision()
        ours = listed.without_own_plugins(ours)
        if theirs.refusal and not comparable:
            theirs, ours = (replace(each, nominated="", victims=set()) for each in (theirs, ours))
            at_stake.append("refused, victims not compared")
        if ours != theirs or (ours.node and ours.node not in theirs.best()):
            raise DifferenceError(self._case(pod, before, theirs, ours))
        if pod["spec"].keys() & {"volumes", "resourceClaims"}:
            at_stake.append("with volumes or devices")
            if theirs.victims and {"VolumeRestrictions rejected", "NodeVolumeLimits rejected"} & {
                *at_stake
            }:
                at_stake.append("preempted for a volume")
            if theirs.node:
                theirs.volumes, theirs.allocations = bookings[theirs.node]
                if unequal := written.differences(pair.store, before, theirs, self.tally):
                    notes = [f"kube-scheduler wrote {a}, and tenure would {b}" for a, b in unequal]
                    raise DifferenceError(self._case(pod, before, theirs, ours, notes))
        self.tally.update(["decisions", *at_stake, *_outcomes(pod, before, theirs)])
        return decision

    def _case(self, pod, objects, theirs, ours, notes=()):
        number, name = self.tally["decisions"] + 1, pod["metadata"]["name"]
        lines = [f"Seed {self._seed}, decision {number}, pod {name}", *notes]
        for who, one, other in (("kube-scheduler", theirs, ours), ("tenure", ours, theirs)):
            scores = dict(sorted(one.scores.items() - other.scores.items()))
            lines.append(f"{who}, with only the scores that differ: {replace(one, scores=scores)}")
        manifests = [
            each | {"metadata": {k: v for k, v in each["metadata"].items() if k != "managedFields"}}
            for kind in objects.values()
            for each in kind
        ]
        documents = yaml.safe_dump_all([HEADER | {"profiles": self._pair.profiles}, *manifests])
        return "".join(f"# {line}\n" for line in lines) + documents


def _outcomes(pod, objects, decision):
    if decision.scores:
        yield "placed by score"
        yield from (
            f"{p} swayed"
            for p in (*SCORERS, "VolumeBinding")
            if decision.best(without=p) != decision.best()
        )
        spread = any(plugin == "PodTopologySpread" for plugin, _ in decision.scores)
        if spread and "topologySpreadConstraints" not in pod["spec"]:
            yield "scored under default constraints"
    elif decision.node:
        home = decision.node == pod["status"].get("nominatedNodeName")
        yield "placed on the nominated node" if home else "placed on the only feasible node"
    else:
        yield "preempted" if decision.victims else "refused"
    if len(decision.victims) > 1:
        yield "preempted several pods"
    if decision.victims and any(map(gated, objects["Pod"])):
        yield "preempted while a nominee waited"
    victims = [each for each in objects["Pod"] if each["metadata"]["name"] in decision.victims]
    if any(_breaks(victims, budget) for budget in objects["PodDisruptionBudget"]):
        yield "preempted against a budget"


def _breaks(victims, budget):
    """Errs towards no: it reads only selectors that are plain labels."""
    selector, status = budget["spec"].get("selector", {}), budget["status"]
    return list(selector) == ["matchLabels"] and status["disruptionsAllowed"] < sum(
        meta["namespace"] == budget["metadata"]["namespace"]
        and meta["name"] not in status.get("disruptedPods", {})
        and selector["matchLabels"].items() <= meta.get("labels", {}).items()
        for meta in (each["metadata"] for each in victims)
    )
