"""The annotations in which a pod tells a replay when it comes and how long it runs."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler.config.errors import ConfigError, quoted, unknown
from scheduler.manifests.shapes import WORKLOADS
from scheduler.manifests.sources import Item
from scheduler.objects.groups.adapters import MARKS
from scheduler.objects.groups.topology import PREFERRED, REQUIRED, WAIT
from scheduler.objects.pod import CHECKPOINT, SCHEDULER_ANNOTATIONS

INTERVAL = "tenure/checkpoint-interval"
KEYS = ("tenure/arrival", "tenure/duration", INTERVAL)
_OTHER_KEYS = (CHECKPOINT, *SCHEDULER_ANNOTATIONS, *MARKS, REQUIRED, PREFERRED, WAIT)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = re.compile("".join(f"(?:([0-9]{{1,12}}){unit})?" for unit in _UNITS))
LONGEST = 36500 * 86400


class Timing(NamedTuple):
    arrival: float | None = None
    duration: float = math.inf
    interval: float = math.inf


def timing(annotations: Mapping[str, str] | None, path: str = "") -> Timing:
    """Raises ConfigError."""
    given: dict[str, float] = {}
    for field, key in zip(Timing._fields, KEYS, strict=True):
        if annotations and isinstance(text := annotations.get(key), str):
            where = f"{path}metadata.annotations.{key}"
            if not (found := _SPAN.fullmatch(text + "s" * text.isdigit())) or not text:
                raise ConfigError(where, f"{quoted(text)} is not whole seconds, or like 1h30m")
            parts = zip(found.groups("0"), _UNITS.values(), strict=True)
            given[field] = sum(int(number) * unit for number, unit in parts)
            if given[field] > LONGEST:
                raise ConfigError(where, "must be at most 100 years")
            if key == INTERVAL and not given[field]:
                raise ConfigError(where, "must be at least 1 second")
    return Timing(**given)


def span(seconds: float) -> str:
    """As the annotations spell it, to the two largest units."""
    rest, parts = round(seconds), list[str]()
    for unit, length in _UNITS.items():
        number, rest = divmod(rest, length)
        if number or parts:
            parts.append(f"{number}{unit}" * bool(number))
    return "".join(parts[:2]) or "0s"


def _annotations(part: Any, *path: str) -> dict[str, str]:
    for name in (*path, "metadata", "annotations"):
        part = part.get(name) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def doubts(item: Item) -> Iterator[tuple[str, str]]:
    """The places and causes of warnings about a sound manifest. Raises ConfigError."""
    if item.kind != "Pod" and item.kind not in WORKLOADS:
        return
    manifest = msgspec.json.decode(item.raw)
    annotations, path = _annotations(manifest), ""
    if item.kind != "Pod":
        for key in filter(annotations.__contains__, KEYS):
            yield f"metadata.annotations.{key}", "has no effect here; it belongs in spec.template"
        annotations, path = _annotations(manifest, "spec", "template"), "spec.template."
    for key in annotations:
        if key.startswith("tenure/") and key not in (*KEYS, *_OTHER_KEYS):
            yield f"{path}metadata.annotations", unknown("annotation", key, KEYS)
    timing({key: "" if text is None else text for key, text in annotations.items()}, path)
