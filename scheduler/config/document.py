"""YAML or JSON to plain values, within limits that no honest file comes near.

libyaml does the parsing. Its tree is turned into values here, because PyYAML lets a repeated key
win in silence, puts no bound on aliases, and makes dates of what Kubernetes takes for strings.
"""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.reader import ReaderError

from scheduler.config.errors import ConfigError, quoted

MAX_BYTES = 2**20  # What a ConfigMap holds.
MAX_DEPTH = 64
MAX_VALUES = 100_000

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"more than {MAX_VALUES:,} values, counting an alias as all that it stands for"
_LONGEST_NUMBER = 100
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.CSafeLoader):
    """Also takes 1e3 for a number, as JSON and Kubernetes do."""


_EXPONENT = re.compile(r"-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+$")
_Loader.add_implicit_resolver(_TAG + "float", _EXPONENT, "-0123456789")


def read_file(path: Path) -> bytes:
    """Stops just past the limit, since a pipe or a device may never end."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(str(path), f"cannot be read: {error.strerror}") from None


def parse_documents(data: bytes, source: str) -> list[Any]:
    """The documents that are not empty, as dicts with string keys, lists and scalars."""
    if len(data) > MAX_BYTES:
        raise ConfigError(source, f"is larger than {MAX_BYTES >> 20} MiB")
    try:
        _measure(data)
        builder = _Builder()
        documents = [builder.value(root, 0) for root in yaml.compose_all(data, _Loader)]
    except ReaderError as error:
        cause = f"{error.reason}; save the file as UTF-8 text"
        raise ConfigError(source, f"byte {error.position}", cause) from None
    except UnicodeDecodeError:
        raise ConfigError(source, "a tag has % escapes that are not UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(source, _place(error.problem_mark), _cause(data, error)) from None
    return [document for document in documents if document is not None]


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


def _cause(data: bytes, error: yaml.MarkedYAMLError) -> str:
    cause = str(error.problem)
    if error.context and error.context_mark:
        cause += f" ({error.context} at line {error.context_mark.line + 1})"
    # libyaml does not say which character it is.
    if cause.startswith("found character that cannot start") and b"\t" in data:
        cause += "; indent with spaces, not tabs"
    return cause


def _fault(where: Any, cause: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=where.start_mark)


def _measure(data: bytes) -> None:
    """The C composer recurses, and would overflow the stack. The parser beneath it does not."""
    depth = values = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if depth > MAX_DEPTH or values > MAX_VALUES:
            raise _fault(event, _TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)


class _Builder:
    """Follows aliases, and so has to hold the limits a second time."""

    def __init__(self) -> None:
        self.values = 0
        self.scalars = SafeConstructor()

    def value(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise _fault(node, _TOO_MANY)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node)
        if depth == MAX_DEPTH:
            raise _fault(node, _TOO_DEEP)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return self._mapping(node, depth + 1)

    def _scalar(self, node: yaml.ScalarNode) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if kind in ("str", "timestamp", "value", "merge"):
            return node.value
        try:
            if kind in ("null", "bool", "int", "float") and len(node.value) <= _LONGEST_NUMBER:
                return self.scalars.construct_object(node)
        except (ValueError, LookupError):
            pass
        raise _fault(node, f"cannot read {quoted(node.value)} as {quoted(kind)}")

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be a string; is this an unfilled {{ template }}?")
            if key.value in lines:
                raise _fault(key, f"the key {quoted(key.value)} repeats line {lines[key.value]}")
            lines[key.value] = key.start_mark.line + 1
            value = self.value(item, depth)
            if key.tag != _TAG + "merge":
                mapping[key.value] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _fault(key, "<< takes a mapping or a list of mappings")
                for name in merged:
                    mapping.setdefault(name, merged[name])
        return mapping
