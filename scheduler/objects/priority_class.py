"""A PriorityClass, and the toleration policy in its annotations."""

from difflib import get_close_matches

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference
from scheduler.objects.selectors import integer

PREFIX = "preemption-toleration.scheduling.x-k8s.io/"
FORMER_PREFIX = "preemption-toleration.scheduling.sigs.k8s.io/"
MINIMUM = "minimum-preemptable-priority"
SECONDS = "toleration-seconds"
_BITS = {MINIMUM: 32, SECONDS: 64}
_KEYS = [prefix + name for prefix in (PREFIX, FORMER_PREFIX) for name in _BITS]


class Policy(Struct, frozen=True, gc=False):
    minimum_preemptable_priority: int
    # Negative is for ever.
    seconds: int
    # It stands in for annotations that cannot be read.
    unreadable: bool = False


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


def _policy(annotations: dict[str, str], value: int) -> tuple[Policy | None, list[str]]:
    problems = [
        f"annotation {key!r} is unknown and has no effect; did you mean {meant!r}?"
        for key in annotations
        if key not in _KEYS and (meant := _meant(key))
    ]
    settings: dict[str, int | None] = {}
    for name, bits in _BITS.items():
        key = PREFIX + name if PREFIX + name in annotations else FORMER_PREFIX + name
        if key in annotations:
            settings[name] = integer(annotations[key], bits)
            if settings[name] is None:
                problems.append(
                    f"annotation {key!r} must be a decimal {bits}-bit integer, not "
                    f"{annotations[key][:40]!r}, so the class protects no pod"
                )
    valid = {name: number for name, number in settings.items() if number is not None}
    if not settings or valid != settings:
        return None, problems
    policy = Policy(valid.get(MINIMUM, value + 1), valid.get(SECONDS, 0))
    if policy.seconds and policy.minimum_preemptable_priority <= value + 1:
        problems.append(
            f"{SECONDS} protects against nobody: set {PREFIX + MINIMUM!r} above the priority "
            "of the pods that should wait"
        )
    elif SECONDS not in valid:
        problems.append(f"{MINIMUM} protects for 0 seconds: set {PREFIX + SECONDS!r} too")
    return policy, problems


def _meant(key: str) -> str | None:
    """The key of which this one seems a misspelling."""
    prefix, _, name = key[:300].rpartition("/")
    ours = get_close_matches(prefix + "/", [PREFIX, FORMER_PREFIX], cutoff=0.8)
    close = get_close_matches(name, _BITS, cutoff=0 if ours else 0.85)
    return PREFIX + close[0] if close else None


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
