"""What all objects share: metadata, conditions, and the description of a kind."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from scheduler.objects.caches import cached

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


class Fields(Struct, frozen=True, gc=False, rename="camel"):
    """Part of an object as the API server sends it. Fields not declared are skipped."""


class OwnerReference(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class ObjectMeta(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def kept_annotations(self) -> dict[str, str] | None:
        """The annotations, without kubectl's copy of the whole object."""
        self.annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
        return self.annotations or None

    @property
    def controller(self) -> OwnerReference | None:
        return next((each for each in self.owner_references if each.controller), None)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class AnyObject(Fields, frozen=True):
    metadata: ObjectMeta


# For a time that anybody may have written. Only these are sure to survive `rfc3339` again.
Rfc3339 = Annotated[str, msgspec.Meta(pattern=r"^[1-9]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0


class Reference(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Names an object, as an Event does."""

    api_version: str
    kind: str
    name: str
    uid: str
    namespace: str = ""


class Decoded(Struct, Generic[T], frozen=True, gc=False):
    """One object off the wire. With an `error`, `value` is a cautious stand-in or nothing."""

    key: str
    resource_version: str
    value: T | None
    error: str = ""


class _Identity(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(Fields, frozen=True):
    metadata: _Identity = _Identity()


def identity(raw: bytes | Raw) -> ObjectMeta:
    """An object's names and version, whatever else is wrong with it."""
    meta = msgspec.json.decode(raw, type=_Identified).metadata
    return ObjectMeta(meta.name, meta.namespace, meta.uid, meta.resource_version)


def api_root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """A kind of object: where the API serves it, and how its JSON becomes a value."""

    name: str
    api_version: str
    plural: str
    # All that `parse` reads. Snapshots keep this much, and manifests are checked against it.
    fields: type[Fields]
    parse: Callable[[bytes | Raw], tuple[ObjectMeta, T]]
    salvage: Callable[[bytes | Raw, ObjectMeta, str], T] | None = None
    keyed_by_uid: bool = False
    namespaced: bool = True
    # Its CRD need not be installed.
    optional: bool = False
    # The same objects as older servers have them, the newest first. All are stored as this kind.
    earlier: "tuple[Kind[T], ...]" = ()

    @property
    def versions(self) -> "dict[str, Kind[T]]":
        return {each.api_version: each for each in (self, *self.earlier)}

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "") -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{api_root(self.api_version)}{scope}/{self.plural}"

    def key(self, meta: ObjectMeta) -> str:
        return meta.uid if self.keyed_by_uid else meta.key

    def decode(self, raw: bytes | Raw) -> Decoded[T]:
        value: T | None
        error = ""
        try:
            meta, value = self.parse(raw)
        except Exception as cause:  # Whatever it is, the object must not go unseen.
            meta = identity(raw)
            error = f"{self.name} {meta.key} cannot be read: {cause}"
            value = self.salvage(raw, meta, error) if self.salvage else None
        return Decoded(self.key(meta), meta.resource_version, value, error)


class AssumedObject(NamedTuple):
    """An object as it is to be for a placed pod, such as a claim with its devices."""

    kind: Kind[Any]
    key: str
    value: Any


@cached
def _first_seen(value: Hashable) -> Hashable:
    return value


def shared(value: H) -> H:
    """An equal value seen lately, so that the pods of one controller keep a single copy."""
    return cast(H, _first_seen(value))


@cached
def _first_dict(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {shared(key): value for key, value in items}


def shared_dict(mapping: dict[str, str]) -> dict[str, str]:
    """As `shared`, for labels and the like. The result must not be changed."""
    return _first_dict(tuple(mapping.items()))


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def rfc3339(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
