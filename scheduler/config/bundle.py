"""Finds the configuration in a file that may hold other objects, or hold it in a ConfigMap."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from scheduler.config.document import parse_documents
from scheduler.config.errors import ConfigError, line
from scheduler.config.schema import KIND

# Prose that only mentions the kind has no such field.
_HEADER = re.compile(rf"""\bkind["']?\s*:\s*["']?{KIND}""")


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _found(documents: list[Any], source: str) -> Iterator[tuple[str, Any]]:
    for number, document in enumerate(map(_mapping, documents), 1):
        kind, items = document.get("kind"), document.get("items")
        if kind == KIND:
            yield line(source, f"document {number}" * (len(documents) > 1)), document
        elif kind in ("List", "ConfigMapList") and isinstance(items, list):
            yield from _found([{"kind": "ConfigMap", **_mapping(x)} for x in items], source)
        elif kind == "ConfigMap":
            name = str(_mapping(document.get("metadata")).get("name"))[:253]
            for key, text in _mapping(document.get("data")).items():
                if isinstance(text, str) and _HEADER.search(text):
                    where = line(source, f"ConfigMap {name}", key[:253])
                    inner = parse_documents(text.encode(), where)
                    yield from ((where, x) for x in inner if _mapping(x).get("kind") == KIND)


def configuration_in(documents: list[Any], source: str) -> tuple[str, Any]:
    """With where it is. A sole document of an unknown kind is left for its header to be judged."""
    found = list(_found(documents, source))
    if len(found) == 1:
        return found[0]
    if found:
        places = "; ".join(where.removeprefix(f"{source}: ") for where, _ in found[:5])
        raise ConfigError(source, f"has {len(found)} of the kind {KIND} ({places}); expected one")
    if len(documents) == 1 and _mapping(documents[0]).get("kind") not in ("ConfigMap", "List"):
        return source, documents[0]
    fault = (
        f"holds no {KIND}, by itself or in a ConfigMap"
        if documents
        else f"is empty; expected one {KIND}"
    )
    raise ConfigError(source, fault)
