"""Files, folders and Python objects, taken apart into one piece of JSON for each object."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Raw, field

from scheduler.config.document import Limits, documents, read_file, read_stream
from scheduler.config.errors import ConfigError, quoted
from scheduler.manifests.shapes import KINDS
from scheduler.objects.meta import Fields

LIMITS = Limits(mebibytes=4096, depth=200, values=1_000_000, aliased=50_000_000)
_SUFFIXES = (".yaml", ".yml", ".json")
_BLANK = re.compile(r"\s*")
# The key under which an object carries a fault of its YAML.
_FAULT = "\N{WARNING SIGN}"
# Stands as the kind of an input without a document.
NOTHING = "(nothing)"
# Stands as the kind of a file that is a table of jobs. It is known by its name or its first line.
JOB_TABLE = "(job table)"
_TABLE_SUFFIXES = (".csv", ".tsv", ".psv")
_TABLE_HEADER = re.compile(rb'(\xef\xbb\xbf)?"?\w+"?([,;\t|] ?"?\w+"?){2,200}\|?[\r\n]')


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
    # It is meant to replace an earlier object of its name.
    overrides: bool = False


class _Typed(Fields, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    items: Raw = Raw()
    fault: tuple[str, ...] = field(default=(), name=_FAULT)


class _Metadata(Fields, frozen=True):
    uid: str = ""
    creation_timestamp: str | None = None


class _Spec(Fields, frozen=True):
    node_name: str = ""
    priority: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None = None


class _Head(Fields, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    metadata: _Metadata | None = None
    spec: _Spec = _Spec()
    items: tuple[Raw, ...] | None = None
    fault: tuple[str, ...] = field(default=(), name=_FAULT)


_head = msgspec.json.Decoder(_Head).decode


def _packed(value: Any, fault: tuple[str, ...] = ()) -> Raw:
    if fault:
        value = (value if isinstance(value, dict) else {}) | {_FAULT: fault}
    return Raw(msgspec.json.encode(value))


def _unreadable(origin: str, *fault: str) -> Item:
    return Item(origin, "List", "", Raw(), fault=fault)


def _odd_head(raw: Raw | bytes) -> _Head:
    """That of some other kind's spec, or of a mistake that a closer look will name."""
    try:
        typed = msgspec.json.decode(raw, type=_Typed)
    except msgspec.ValidationError as error:
        name = str(error).partition("`$.")[2].rstrip("`")
        return _Head(fault=(name, "expected a string") if name else ("is not a Kubernetes object",))
    items, fault = None, typed.fault
    if typed.items and (typed.kind or "").endswith("List"):
        try:
            items = msgspec.json.decode(typed.items, type=tuple[Raw, ...] | None)
        except msgspec.ValidationError:
            fault = ("items", "expected a list")
    return _Head(typed.kind, typed.api_version, _Metadata(), items=items, fault=fault)


def from_json(
    raw: Raw | bytes, origin: str, kind: str = "", api_version: str = ""
) -> Iterator[Item]:
    """The API leaves the kind out of a list's items. Raises DecodeError if it is no JSON."""
    try:
        head = _head(raw)
    except msgspec.ValidationError:
        head = _odd_head(raw)
    kind, api_version, meta = head.kind or kind, head.api_version or api_version, head.metadata
    if kind.endswith("List") and (head.items is not None or kind[:-4] in ("", *KINDS)):
        if head.fault:
            yield _unreadable(origin, *head.fault)
        inner = (kind.removesuffix("List"), api_version) if kind != "List" else ()
        for i, item in enumerate(head.items or ()):
            yield from from_json(item, f"{origin}: items[{i}]", *inner)
    elif kind and head.items:
        yield _unreadable(origin, "kind", f'{quoted(kind)} has items; did you mean "List"?')
    elif kind:
        stored = bool(meta and meta.uid and meta.creation_timestamp)
        stored &= kind != "Pod" or head.spec.priority is not None
        yield Item(
            origin, kind, api_version, Raw(raw), stored, bool(head.spec.node_name), head.fault
        )
    else:
        yield Item(
            origin, "", "", Raw(raw) if meta else Raw(), fault=head.fault or ("kind", "is required")
        )


def _finite(text: str) -> float | str:
    return value if math.isfinite(value := float(text)) else text


def _json_documents(data: bytes) -> list[Raw]:
    """JSON that is not UTF-8, or several values in a row as jq prints them. Raises ValueError."""
    text, found, end = data.decode(json.detect_encoding(data)), [], 0
    decode = json.JSONDecoder(parse_constant=str, parse_float=_finite).raw_decode
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        if text[start] != "{":
            raise ValueError("not a JSON object")
        value, end = decode(text, start)
        found.append(_packed(value))
    return found


def _documents(data: bytes, source: str) -> Iterator[tuple[Raw, str]]:
    with suppress(ValueError):
        for number, raw in enumerate(_json_documents(data), 1):
            yield raw, f"{source}: document {number}"
        return
    for number, line, value, fault in documents(data, source, LIMITS, _packed):
        yield _packed(value, fault), f"{source}: document {number} (line {line})"


def _from_bytes(data: bytes, source: str) -> Iterator[Item]:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        items = list(from_json(data, source))
        # A head that is odd is not scanned to its end, and more may follow it.
        if len(items) == 1 and items[0].fault:
            msgspec.json.decode(data, type=Raw)
        yield from items
        return
    origin = ""
    for raw, origin in _documents(data, source):
        yield from from_json(raw, origin)
    if not origin:
        yield Item(source, NOTHING, "", Raw())


def _from_file(path: Path) -> Iterator[Item]:
    source = "standard input" if str(path) == "-" else str(path)
    try:
        if str(path) == "-":
            data = read_stream(sys.stdin.buffer, source, LIMITS) if sys.stdin else b""
        else:
            data = read_file(path, LIMITS)
        if path.suffix.lower() in _TABLE_SUFFIXES or _TABLE_HEADER.match(data):
            cause = "is a job table, which only a replay takes"
            yield Item(source, JOB_TABLE, "", Raw(data), fault=(cause,))
        else:
            yield from _from_bytes(data, source)
    except ConfigError as error:
        yield _unreadable(source, *error.args[1:])
    except RecursionError:
        yield _unreadable(source, f"nested more than {LIMITS.depth} levels deep")


def from_paths(paths: Iterable[Path]) -> Iterator[Item]:
    for path in paths:
        if str(path) == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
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
            yield _unreadable(str(path), "has no .yaml, .yml or .json file")
        for file in files:
            for item in _from_file(file):
                # A folder also holds files such as a chart's values.
                foreign = item.kind == NOTHING or not (item.kind or item.raw)
                yield Item(item.origin, "(none)", "", Raw()) if foreign else item


def from_objects(objects: Iterable[object]) -> Iterator[Item]:
    for i, each in enumerate(objects):
        origin = f"objects[{i}]"
        try:
            raw = msgspec.json.encode(each, enc_hook=_plain)
            yield from from_json(raw, origin)
        except (TypeError, ValueError, RecursionError) as error:
            yield _unreadable(origin, f"is not JSON: {error}")


@cache
def _api_client() -> Any:
    # The caller has loaded the package already.
    from kubernetes.client import ApiClient

    return ApiClient()


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if not type(value).__module__.startswith("kubernetes"):
        raise TypeError(f"it holds a {type(value).__name__}")
    # The package's objects mostly lack their kind.
    kind = re.sub(r"^\w*?V\d+((alpha|beta)\d+)?", "", type(value).__name__)
    plain = _api_client().sanitize_for_serialization(value)
    return {"kind": kind} | plain if hasattr(value, "api_version") else plain
