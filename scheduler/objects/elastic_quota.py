"""An ElasticQuota of scheduler-plugins' API, with what tenure's annotations add to it."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.meta import Fields, Kind, ObjectMeta, Reference, Rfc3339, rfc3339, seconds
from scheduler.objects.quantity import amount, nanos
from scheduler.objects.requests import is_scalar
from scheduler.objects.selectors import Selector, parse_selector

T = TypeVar("T")
Amounts = dict[str, int]

NAMESPACES, WEIGHT = "tenure/namespaces", "tenure/weight"
NODE_SELECTOR, PARENT = "tenure/node-selector", "tenure/parent"
# Written by tenure.
BORROWED = "tenure/borrowed"
KEYS = NAMESPACES, WEIGHT, NODE_SELECTOR, PARENT, BORROWED

_MOST_RESOURCES, _MOST_NAMESPACES = 64, 1000
_NAMESPACE = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"


class Borrowed(NamedTuple):
    """Decayed seconds of the dominant share, as of a time."""

    seconds: float
    at: float


class QuotaSpec(Struct, frozen=True):
    """Where a field cannot be read, this has as much of it as can."""

    reference: Reference
    created_at: float
    min: Amounts = {}
    max: Amounts = {}
    namespaces: tuple[str, ...] = ()
    weight: float = 1
    selector: Selector = ()
    parent: str = ""
    # What is wrong with it, by the field.
    problems: dict[str, str] = {}

    @property
    def key(self) -> str:
        return f"{self.reference.namespace}/{self.reference.name}"


class Quota(Struct, frozen=True):
    spec: QuotaSpec
    used: Amounts = {}
    borrowed: Borrowed | None = None


class _Spec(Fields, frozen=True):
    min: dict[str, str | int | float] | None = None
    max: dict[str, str | int | float] | None = None


class _Status(Fields, frozen=True):
    used: dict[str, str | int | float] | None = None


class _QuotaFields(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _StoredBorrowed(Fields, frozen=True):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e18)]
    at: Rfc3339


def encoded(borrowed: Borrowed) -> str:
    stored = _StoredBorrowed(round(borrowed.seconds, 3), rfc3339(borrowed.at))
    return msgspec.json.encode(stored).decode()


def _borrowed(text: str) -> Borrowed | None:
    with suppress(ValueError, RecursionError):
        stored = msgspec.json.decode(text, type=_StoredBorrowed)
        return Borrowed(stored.seconds, datetime.fromisoformat(stored.at).timestamp())
    return None


class StoredTeam(Fields, frozen=True, omit_defaults=True):
    """Written on a pending pod. It stays when that is bound."""

    name: Annotated[str, msgspec.Meta(max_length=317)]
    entitled: bool
    # When its job began to count towards the quota, if room is kept for it.
    since: Rfc3339 | None = None


def encoded_team(quota: str, since: float, *, entitled: bool) -> str:
    stored = StoredTeam(quota, entitled, rfc3339(since) if since < math.inf else None)
    return msgspec.json.encode(stored).decode()


def stored_team(text: str) -> StoredTeam | None:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text, type=StoredTeam)
    return None


def _amount(name: str, value: object) -> tuple[str, int]:
    # As a ResourceQuota spells it.
    name = name.removeprefix("requests.")
    known = name in ("cpu", "memory", "ephemeral-storage", "pods") or is_scalar(name)
    if not known or name.startswith(("limits.", "count/")):
        raise ValueError("it is no resource that a pod requests, such as cpu or nvidia.com/gpu")
    if (billionths := nanos(str(value).strip())) < 0:
        raise ValueError("it is negative")
    return name, amount(name, billionths)


def _amounts(field: str, given: dict[str, Any] | None, problems: dict[str, str]) -> Amounts:
    found: Amounts = {}
    if len(given or ()) > _MOST_RESOURCES:
        problems[field] = f"it lists more than {_MOST_RESOURCES} resources"
    for name, value in list((given or {}).items())[:_MOST_RESOURCES]:
        try:
            found.update([_amount(name, value)])
        except ValueError as error:
            problems.setdefault(field, f"{name[:80]!r}: {error}")
    return found


def _weight(text: str) -> float:
    with suppress(ValueError):
        if 1e-6 <= float(text) <= 1e6:
            return float(text)
    raise ValueError(f"{text[:40]!r} is not a number above 0 and up to a million, such as 2")


def _namespaces(text: str, problems: dict[str, str]) -> tuple[str, ...]:
    names = dict.fromkeys(re.findall(r"[^\s,;]+", text))
    if len(names) > _MOST_NAMESPACES:
        problems[NAMESPACES] = f"it lists more than {_MOST_NAMESPACES} namespaces"
    for name in [each for each in names if not re.fullmatch(_NAMESPACE, each)]:
        problems.setdefault(NAMESPACES, f"{name[:80]!r} is not a namespace's name")
        del names[name]
    return tuple(names)[:_MOST_NAMESPACES]


def _parent(text: str) -> str:
    if not re.fullmatch(rf"{_NAMESPACE}/[-a-z0-9.]{{1,253}}", text):
        raise ValueError(f"{text[:80]!r} is not the namespace/name of a quota")
    return text


def _blank(meta: ObjectMeta) -> tuple[Reference, float]:
    reference = Reference(QUOTAS.api_version, QUOTAS.name, meta.name, meta.uid, meta.namespace)
    return reference, seconds(meta.creation_timestamp) or 0.0


def _parse(raw: bytes | Raw) -> tuple[ObjectMeta, Quota]:
    fields, problems = msgspec.json.decode(raw, type=_QuotaFields), dict[str, str]()
    meta, notes = fields.metadata, fields.metadata.annotations

    def annotation(key: str, read: Callable[[str], T], default: T) -> T:
        try:
            return read(text) if (text := notes.get(key, "").strip()) else default
        except ValueError as error:
            problems[key] = str(error)
            return default

    least = _amounts("spec.min", fields.spec.min, problems)
    most = _amounts("spec.max", fields.spec.max, problems)
    for name in [name for name in least if least[name] > most.get(name, least[name])]:
        problems["spec"] = f"min is above max for {name}, so max counts for both"
        least[name] = most[name]
    for key in [x for x in notes if x.startswith("tenure/") and x not in KEYS][:1]:
        problems["metadata.annotations"] = f"{key!r} is none of {', '.join(KEYS[:-1])}"
    spec = QuotaSpec(
        *_blank(meta),
        least,
        most,
        _namespaces(notes.get(NAMESPACES, ""), problems),
        annotation(WEIGHT, _weight, 1.0),
        annotation(NODE_SELECTOR, parse_selector, ()),
        annotation(PARENT, _parent, ""),
        problems,
    )
    used = _amounts("", fields.status.used, {})
    return meta, Quota(spec, used, _borrowed(notes.get(BORROWED, "")))


def _salvage(raw: bytes | Raw, meta: ObjectMeta, error: str) -> Quota:
    return Quota(QuotaSpec(*_blank(meta), problems={"spec.min": error}))


QUOTAS: Kind[Quota] = Kind(
    "ElasticQuota",
    "scheduling.x-k8s.io/v1alpha1",
    "elasticquotas",
    _QuotaFields,
    _parse,
    _salvage,
    optional=True,
)
