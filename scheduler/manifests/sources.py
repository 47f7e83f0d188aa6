"""Files, folders and Python objects, taken apart into one piece of JSON for each object."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from scheduler.config.document import Limits, documents, read_file, read_stream
from scheduler.config.errors import ConfigError
from scheduler.objects.meta import Fields

LIMITS = Limits(mebibytes=4096, depth=200, values=1_000_000, aliased=50_000_000)
_SUFFIXES = (".yaml", ".yml", ".json")


class Item(NamedTuple):
    # Its file and document, and its place in a List.
    origin: str
    kind: str
    api_version: str
    raw: Raw
    # An API server has stored it, so it lacks no default.
    stored: bool = False
    # It names a node.
    bound: bool = False
    fault: tuple[str, ...] = ()


class _Typed(Fields, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    items: Raw = Raw()


class _Metadata(Fields, frozen=True):
    uid: str = ""
    creation_timestamp: str | None = None


class _Spec(Fields, frozen=True):
    node_name: str = ""
    priority: int | None = None


class _Head(Fields, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    metadata: _Metadata | None = None
    spec: _Spec = _Spec()
    items: tuple[Raw, ...] | None = None


_head = msgspec.json.Decoder(_Head).decode


def _packed(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


def from_json(
    raw: Raw | bytes, origin: str, kind: str = "", api_version: str = ""
) -> Iterator[Item]:
    """The API leaves the kind out of a list's items. Raises DecodeError if it is no JSON."""
    try:
        head = _head(raw)
    except msgspec.ValidationError:
        # Some other kind's spec, or a mistake that a closer look will name.
        try:
            typed = msgspec.json.decode(raw, type=_Typed)
        except msgspec.ValidationError:
            yield Item(origin, "", "", Raw(), fault=("is not a Kubernetes object",))
            return
        if (typed.kind or "").endswith("List") and typed.items:
            yield Item(origin, "List", "", Raw(), fault=("items", "expected a list"))
            return
        head = _Head(typed.kind, typed.api_version, _Metadata())
    kind, api_version, meta = head.kind or kind, head.api_version or api_version, head.metadata
    if kind.endswith("List") and (head.items is not None or kind == "List"):
        inner = (kind.removesuffix("List"), api_version) if kind != "List" else ()
        for i, item in enumerate(head.items or ()):
            yield from from_json(item, f"{origin}: items[{i}]", *inner)
    elif kind:
        stored = bool(meta and meta.uid and meta.creation_timestamp)
        stored &= kind != "Pod" or head.spec.priority is not None
        yield Item(origin, kind, api_version, Raw(raw), stored, bool(head.spec.node_name))
    else:
        yield Item(origin, "", "", Raw(raw) if meta else Raw(), fault=("kind", "is required"))


def _from_bytes(data: bytes, source: str) -> Iterator[Item]:
    try:
        # A List is scanned whole before its first item comes, so none can come twice.
        yield from from_json(data, source)
    except (msgspec.DecodeError, UnicodeDecodeError):
        for number, line, value, fault in documents(data, source, LIMITS, _packed):
            origin = f"{source}: document {number} (line {line})"
            if fault:
                kind = value.get("kind") if isinstance(value, dict) else None
                yield Item(origin, str(kind or "List"), "", Raw(), fault=fault)
            else:
                yield from from_json(_packed(value), origin)


def _from_file(path: Path) -> Iterator[Item]:
    source = "standard input" if str(path) == "-" else str(path)
    try:
        if str(path) == "-":
            yield from _from_bytes(read_stream(sys.stdin.buffer, source, LIMITS), source)
        else:
            yield from _from_bytes(read_file(path, LIMITS), source)
    except ConfigError as error:
        yield Item(source, "List", "", Raw(), fault=error.args[1:])
    except RecursionError:
        cause = f"nested more than {LIMITS.depth} levels deep"
        yield Item(source, "List", "", Raw(), fault=(cause,))


def from_paths(paths: Iterable[Path]) -> Iterator[Item]:
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            yield from _from_file(path)
            continue
        files = [
            each
            for each in sorted(path.rglob("*"))
            if each.suffix.lower() in _SUFFIXES
            and not any(part.startswith(".") for part in each.relative_to(path).parts)
            and not each.is_dir()
        ]
        if not files:
            yield Item(str(path), "List", "", Raw(), fault=("has no .yaml, .yml or .json file",))
        for file in files:
            for item in _from_file(file):
                # A folder also holds files such as a chart's values.
                yield item if item.kind or item.raw else Item(item.origin, "(none)", "", Raw())


def from_objects(objects: Iterable[object]) -> Iterator[Item]:
    for i, each in enumerate(objects):
        origin, kind = f"objects[{i}]", ""
        if type(each).__module__.startswith("kubernetes"):
            # The caller has loaded the package already. Its objects mostly lack their kind.
            from kubernetes.client import ApiClient

            kind = re.sub(r"^\w*?V\d+((alpha|beta)\d+)?", "", type(each).__name__)
            each = ApiClient().sanitize_for_serialization(each)
        try:
            raw = msgspec.json.encode(each, enc_hook=_plain)
            yield from from_json(raw, origin, kind)
        except (TypeError, ValueError, RecursionError) as error:
            yield Item(origin, "List", "", Raw(), fault=(f"is not JSON: {error}",))


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")
