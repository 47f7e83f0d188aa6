"""How close together a gang asks to be, in tenure's, Kueue's or KAI's annotations."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from scheduler.objects import duration
from scheduler.objects.selectors import Requirement, fault

REQUIRED, PREFERRED, WAIT = (f"tenure/topology-{x}" for x in ("required", "preferred", "wait"))
_FIELDS = {
    REQUIRED: "required",
    PREFERRED: "preferred",
    WAIT: "wait",
    "kueue.x-k8s.io/podset-required-topology": "required",
    "kueue.x-k8s.io/podset-preferred-topology": "preferred",
    "kai.scheduler/topology-required-placement": "required",
    "kai.scheduler/topology-preferred-placement": "preferred",
}
_UNSUPPORTED = (
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kai.scheduler/segment-topology-required-placement",
)
# On the pods for which Kueue has chosen the nodes itself.
_PLACED_BY_KUEUE = "kueue.x-k8s.io/workload"
# So that a key which is misspelt, or has its words in Kueue's order, is not passed over.
_OWN = ("tenure/top", "tenure/req", "tenure/pref")
PREFIXES = (*_OWN, *_FIELDS, *_UNSUPPORTED, _PLACED_BY_KUEUE)
_LONGEST_WAIT = 10**9


class TopologyRequest(Struct, frozen=True, gc=False, cache_hash=True):
    # Node labels.
    required: str = ""
    preferred: str = ""
    # For so many seconds, the preference is a requirement.
    wait: int = 0
    # Why it cannot be followed.
    problem: str = ""


def _one(key: str, text: str) -> TopologyRequest:
    if key in _UNSUPPORTED:
        return TopologyRequest(problem=f"tenure does not support the annotation {key}")
    if key not in _FIELDS:
        own = {_FIELDS[each]: each for each in (REQUIRED, PREFERRED, WAIT)}
        word = key[:80].removeprefix("tenure/").replace("topology", "")
        meant = own[get_close_matches(word, own, 1, 0)[0]]
        return TopologyRequest(
            problem=f"the annotation {key[:80]!r} is unknown (is {meant} meant?)"
        )
    if key == WAIT:
        wait = duration.whole_seconds(text) if len(text) <= duration.LONGEST else None
        if wait is not None and wait >= 0:
            return TopologyRequest(wait=min(wait, _LONGEST_WAIT))
        expected = duration.EXPECTED
    elif fault(Requirement(text, "Exists")):
        expected = "the key of a node label"
    else:
        return TopologyRequest(text) if _FIELDS[key] == "required" else TopologyRequest("", text)
    return TopologyRequest(problem=f"the annotation {key} is {text[:40]!r}; set it to {expected}")


def merged(requests: Iterable[TopologyRequest], who: str) -> TopologyRequest:
    """`who` begins the sentence that says that they disagree."""
    requests, agreed = list(requests), dict[str, Any]()
    if problems := [each.problem for each in requests if each.problem]:
        return TopologyRequest(problem=min(problems))
    for field in ("required", "preferred", "wait"):
        given = sorted({getattr(each, field) for each in requests} - {"", 0})
        if len(given) > 1:
            what = "seconds to wait" if field == "wait" else f"{field} topology"
            problem = f"{who} disagree on the {what}: {given[0]} and {given[1]}"
            return TopologyRequest(problem=problem)
        agreed |= {field: given[0]} if given else {}
    return TopologyRequest(**agreed)


def requested(annotations: Mapping[str, str]) -> TopologyRequest | None:
    keys = [key for key in annotations if key.startswith(PREFIXES)]
    if _PLACED_BY_KUEUE in keys:
        keys = [key for key in keys if not key.startswith("kueue.")]
    known = (x for x in keys if x in _FIELDS or x in _UNSUPPORTED or x.startswith(_OWN))
    found = [_one(key, text) for key in known if (text := annotations[key].strip())]
    return merged(found, "its annotations") if found else None
