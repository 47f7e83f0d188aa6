"""A PriorityClass, and the toleration policy in its annotations.

The chart's priorityclass-validation.yaml has the same patterns, and refuses what is a problem here.
"""

import math
import re
from difflib import get_close_matches
from string import whitespace

import msgspec
from msgspec import Raw, Struct

from scheduler.objects import duration
from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference

PREFIX = "preemption-toleration.scheduling.x-k8s.io/"
FORMER_PREFIX = "preemption-toleration.scheduling.sigs.k8s.io/"
MINIMUM = "minimum-preemptable-priority"
SECONDS = "toleration-seconds"
_KEYS = [prefix + name for prefix in (PREFIX, FORMER_PREFIX) for name in (MINIMUM, SECONDS)]

# A key is meant for tenure if it has the right prefix, or about the right name after no prefix or
# about the right one. The same name under another domain is another project's.
_OURS = re.compile(
    r"(?i)^preemption-toleration\.scheduling\.(x-|sigs\.)k8s\.io"
    r"|^(|tenure/|preemption-toleration(\.scheduling)?/"
    r"|.*(preempt|tolerat|scheduling).*(x-k|sigs.k|k8|8k?s|kubernetes).{0,6}/.?)"
    r"(tol[a-z]*.?sec|min[a-z]*.?pre[a-z]*.?pri)[a-z]*$"
)
_LONGEST_KEY = 317


class Policy(Struct, frozen=True, gc=False):
    minimum_preemptable_priority: int
    # Negative is for ever.
    seconds: int
    # It stands in for annotations that cannot be read.
    unreadable: bool = False


# A wait can be undone, and an eviction cannot. The minimum is system-cluster-critical's priority.
_UNREADABLE = Policy(2_000_000_000, -1, unreadable=True)
_MEANWHILE = "; until then, only system-critical pods may preempt the pods of this class"


class PriorityClass(Struct, frozen=True, gc=False):
    name: str
    uid: str
    value: int
    policy: Policy | None
    # What is wrong with the annotations, and how to mend it.
    problems: tuple[str, ...]

    @property
    def reference(self) -> Reference:
        return Reference("scheduling.k8s.io/v1", "PriorityClass", self.name, self.uid)


def _priority(text: str) -> int | None:
    if duration.NUMBER.fullmatch(text) and -(2**31) <= float(text) <= 2**31 - 1:
        return math.ceil(float(text))
    return None


_SETTINGS = {
    MINIMUM: (_priority, "a 32-bit integer such as '10000'"),
    SECONDS: (duration.whole_seconds, duration.EXPECTED),
}


def _policy(annotations: dict[str, str], value: int) -> tuple[Policy | None, list[str]]:
    problems = [
        f"annotation {key!r} is unknown: remove it, or rename it to {_meant(key)!r}"
        for key in annotations
        if key not in _KEYS and len(key) <= _LONGEST_KEY and _OURS.match(key)
    ]
    settings: dict[str, int] = {}
    for name, (read, expected) in _SETTINGS.items():
        key = PREFIX + name if PREFIX + name in annotations else FORMER_PREFIX + name
        if key in annotations:
            text = annotations[key].strip(whitespace)
            if len(text) <= duration.LONGEST and (number := read(text)) is not None:
                settings[name] = number
            else:
                problems.append(f"annotation {key!r} is {text[:40]!r}: set it to {expected}")
    # Beside both settings, an unknown key leaves nothing in doubt.
    if problems and len(settings) < len(_SETTINGS):
        return _UNREADABLE, [problem + _MEANWHILE for problem in problems]
    if not settings:
        return None, problems
    policy = Policy(settings.get(MINIMUM, value + 1), settings.get(SECONDS, 0))
    if policy.minimum_preemptable_priority <= value + 1:
        problems.append(
            f"the policy protects against nobody: set {PREFIX + MINIMUM!r} above the priority "
            "of the pods that should wait, or remove the policy"
        )
    if not policy.seconds:
        problems.append(
            f"the policy protects for 0 seconds: set {PREFIX + SECONDS!r} to how long pods "
            "should be safe, or remove the policy"
        )
    return policy, problems


def _meant(key: str) -> str:
    return PREFIX + get_close_matches(key.rpartition("/")[2].lower(), _SETTINGS, cutoff=0)[0]


class _PriorityClassFields(Fields, frozen=True):
    metadata: ObjectMeta
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, PriorityClass]:
    fields = msgspec.json.decode(raw, type=_PriorityClassFields)
    meta = fields.metadata
    policy, problems = _policy(meta.annotations, fields.value)
    return meta, PriorityClass(meta.name, meta.uid, fields.value, policy, tuple(problems))


PRIORITY_CLASSES = Kind(
    "PriorityClass",
    "scheduling.k8s.io/v1",
    "priorityclasses",
    _PriorityClassFields,
    _parse,
    namespaced=False,
)
