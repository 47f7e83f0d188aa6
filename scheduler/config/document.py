"""YAML or JSON to plain values, within limits that no honest file comes near.

libyaml does the parsing. Its events are turned into values here, because PyYAML lets a repeated
key win in silence, puts no bound on aliases or nesting, and makes dates of what Kubernetes takes
for strings.
"""

import io
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import yaml
from yaml.constructor import SafeConstructor
from yaml.reader import ReaderError

from scheduler.config.errors import ConfigError, quoted


class Limits(NamedTuple):
    mebibytes: int
    depth: int
    # In one object, and then in all that a file's aliases stand for.
    values: int
    aliased: int


# A MiB is what a ConfigMap holds.
SMALL = Limits(mebibytes=1, depth=64, values=100_000, aliased=100_000)

_LONGEST_NUMBER = 100
# A long string counts as one value for each so many characters.
_CHARACTERS = 32
_TAG = "tag:yaml.org,2002:"
_MERGE = "<<"
# What comes along when text is copied from a web page.
_PASTED = {
    rb"(^|[:-]) *\xc2\xa0": "a no-break space; use a plain one",
    rb"^```": "a Markdown fence; remove it",
    rb"^\s*//": "a // comment; remove it",
}
# Takes a value, and the place and cause of its fault if it has one.
Pack = Callable[[Any, tuple[str, ...]], Any]


class Dumper(yaml.CSafeDumper):
    """Its resolver also takes 1e3 for a number, as JSON and Kubernetes do."""


_EXPONENT = re.compile(r"-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+$")
Dumper.add_implicit_resolver(_TAG + "float", _EXPONENT, "-0123456789")
_resolve: Callable[..., str] = Dumper(io.StringIO()).resolve


class Document(NamedTuple):
    number: int
    line: int
    value: Any
    # The place and cause of the first fault that did not keep the rest from being read.
    fault: tuple[str, ...]


def read_file(path: Path, limits: Limits = SMALL) -> bytes:
    try:
        with path.open("rb") as file:
            _check_size(size := path.stat().st_size, str(path), limits)
            return file.read() if size else read_stream(file, str(path), limits)
    except OSError as error:
        raise ConfigError(str(path), f"cannot be read: {error.strerror}") from None


def read_stream(file: BinaryIO, source: str, limits: Limits) -> bytes:
    """Stops just past the limit, since a pipe or a device may never end."""
    data = io.BytesIO()
    while chunk := file.read(1 << 20):
        data.write(chunk)
        _check_size(data.tell(), source, limits)
    return data.getvalue()


def _check_size(size: int, source: str, limits: Limits) -> None:
    if size > limits.mebibytes << 20:
        raise ConfigError(source, f"is larger than {limits.mebibytes:,} MiB")


def parse_documents(data: bytes, source: str) -> list[Any]:
    """Those of a small file, which must have no fault at all."""
    values = []
    for document in documents(data, source, SMALL):
        if document.fault:
            raise ConfigError(source, *document.fault)
        values.append(document.value)
    return values


def documents(
    data: bytes, source: str, limits: Limits, pack: Pack | None = None
) -> Iterator[Document]:
    """Those that are not empty, as dicts with string keys, lists and scalars.

    `pack` is given each of a List's items as it ends, so that they are not all held as dicts,
    and so that the fault of one is not the whole List's.
    """
    _check_size(len(data), source, limits)
    try:
        yield from _Builder(data, limits, pack).documents()
    except ReaderError as error:
        cause = f"{error.reason}; save the file as UTF-8 text"
        raise ConfigError(source, f"byte {error.position}", cause) from None
    except UnicodeDecodeError:
        raise ConfigError(source, "a tag has % escapes that are not UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(source, _place(error.problem_mark), _cause(data, error)) from None


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


def _cause(data: bytes, error: yaml.MarkedYAMLError) -> str:
    cause = str(error.problem)
    if error.context and error.context_mark:
        cause += f" ({error.context} at line {error.context_mark.line + 1})"
    # libyaml does not say which character it is.
    if cause.startswith("found character that cannot start") and b"\t" in data:
        cause += "; indent with spaces, not tabs"
    # libyaml takes most of these for text, and fails a line or two later.
    last = error.problem_mark.line + 1 if error.problem_mark else 0
    for number, line in islice(enumerate(io.BytesIO(data), 1), max(0, last - 3), last):
        for pattern, found in _PASTED.items():
            if re.search(pattern, line):
                return f"{cause}; line {number} has {found}"
    return cause


def _fault(event: Any, cause: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark)


@lru_cache(maxsize=4096)
def _typed(text: str, tag: str | None) -> Any:
    """A scalar that has a tag or no quotes."""
    tag = tag or _resolve(yaml.ScalarNode, text, (True, False))
    kind = tag.removeprefix(_TAG)
    if kind in ("str", "timestamp", "value", "merge"):
        return text
    try:
        if kind in ("null", "bool", "int", "float") and len(text) <= _LONGEST_NUMBER:
            value = SafeConstructor().construct_object(yaml.ScalarNode(tag, text))
            # Kubernetes takes 12:30 and an overlong 0x… for text.
            return text if ":" in text or ("0x" in text and abs(value or 0) >= 2**64) else value
    except (ValueError, LookupError):
        pass
    raise ValueError(f"cannot read {quoted(text)} as {quoted(kind)}")


class _Builder:
    """What an alias stands for is shared and only counted, so that a refusal is quick."""

    def __init__(self, data: bytes, limits: Limits, pack: Pack | None) -> None:
        self._next: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self._limits, self._pack = limits, pack
        # Each anchor's value, size and height.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = self._aliased = self._deepest = 0
        self._fault: tuple[str, ...] = ()

    def documents(self) -> Iterator[Document]:
        number = 0
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                number, self._size, self._fault, first = number + 1, 0, (), self._next()
                self._anchors.clear()
                if (value := self._value(first, 0)) is not None or self._fault:
                    yield Document(number, first.start_mark.line + 1, value, self._fault)

    def _complain(self, event: Any, cause: str) -> None:
        self._fault = self._fault or (_place(event.start_mark), cause)

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        if self._size > self._limits.values:
            cause = "values, counting an alias as all that it stands for"
            raise _fault(event, f"more than {self._limits.values:,} {cause}")
        if depth > self._deepest:
            self._deepest = depth
            if depth > self._limits.depth:
                raise _fault(event, f"nested more than {self._limits.depth} levels deep")

    def _value(self, event: Any, depth: int, *, items: bool = False) -> Any:
        if event.anchor is None:
            return self._plain(event, depth, items)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _fault(event, "found undefined alias")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            self._aliased += size
            if self._aliased > self._limits.aliased:
                raise _fault(event, f"aliases stand for more than {self._limits.aliased:,} values")
            return value
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._plain(event, depth, False)
        self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _plain(self, event: Any, depth: int, items: bool) -> Any:
        if type(event) is yaml.ScalarEvent:
            self._count(event, 1 + len(event.value) // _CHARACTERS, depth)
            try:
                typed = event.tag or event.implicit[0]
                value = _typed(event.value, event.tag) if typed else event.value
            except ValueError as error:
                self._complain(event, str(error))
                return None
            # JSON has no infinity, and kubectl prints a hash such as 12e4567 without quotes.
            endless = type(value) is float and self._pack and not math.isfinite(value)
            return event.value if endless else value
        self._count(event, 1, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        sequence = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if items and self._pack:
                size, fault, self._fault = self._size, self._fault, ()
                sequence.append(self._pack(self._value(event, depth + 1), self._fault))
                self._size, self._fault = size + 1, fault
            else:
                sequence.append(self._value(event, depth + 1))
        return sequence

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        keys: dict[str, Any] = {}
        while type(key := self._next()) is not yaml.MappingEndEvent:
            plain = type(key) is yaml.ScalarEvent and key.anchor is None
            name = key.value if plain else self._value(key, depth)
            if not isinstance(name, str):
                self._complain(key, "a key must be a string; is this an unfilled {{ template }}?")
                name = ""
            elif name.startswith("\N{NO-BREAK SPACE}"):
                self._complain(key, "indent with plain spaces, not no-break ones")
            self._size += len(name) // _CHARACTERS
            value = self._value(self._next(), depth, items=depth == 1 and name == "items")
            if name == _MERGE and plain and key.implicit[0]:
                for merged in value if isinstance(value, list) else [value]:
                    if isinstance(merged, dict):
                        mapping = merged | mapping
                    else:
                        self._complain(key, "<< takes a mapping or a list of mappings")
                continue
            # Charts often repeat a label. That is only a fault if the values differ.
            if keys.setdefault(name, key) is not key and mapping[name] != value:
                first = keys[name].start_mark.line + 1
                self._complain(key, f"the key {quoted(name)} repeats line {first}")
            mapping[name] = value
        return mapping
