"""What scheduling needs of a cluster's objects, and nothing that could be a secret."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import yaml
from msgspec import Raw

from scheduler.config.document import Dumper
from scheduler.config.errors import ConfigError
from scheduler.manifests.shapes import KINDS, Manifest, kind_named
from scheduler.manifests.sources import Item
from scheduler.manifests.tidy import Tidier
from scheduler.objects import avoid_pods, elastic_quota, storage, volumes
from scheduler.objects.groups import status_annotations, topology
from scheduler.objects.groups.adapters import MARKS
from scheduler.objects.meta import Fields, Kind, identity
from scheduler.objects.pod import CHECKPOINT, HOLD, SCHEDULER_ANNOTATIONS
from scheduler.plugins.holds.stored import migrated

_ANNOTATIONS = (
    "preemption-toleration.",
    avoid_pods.ANNOTATION,
    CHECKPOINT,
    *SCHEDULER_ANNOTATIONS,
    *MARKS,
    status_annotations.BROKEN,
    *elastic_quota.KEYS,
    *topology.PREFIXES,
    storage.IS_DEFAULT,
    volumes.CLASS,
    volumes.BIND_COMPLETED,
    volumes.SELECTED_NODE,
)
_CONDITIONS = ("PodScheduled", "DisruptionTarget", "PodResizePending")


class _Details(Fields, frozen=True):
    kind: str


class _Status(Fields, frozen=True):
    reason: str
    details: _Details


class _Dumper(Dumper):
    """Also quotes what only kubectl would take for a boolean or a number, such as y and 08."""


_BARE = re.compile(r"([yYnN]|[-+.0-9][-+._0-9a-fA-FoOxX]*)$")
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _BARE, "yYnN+.")
_Dumper.add_implicit_resolver("tag:yaml.org,2002:int", _BARE, "-0123456789")


def _trim(part: Manifest) -> None:
    """An object or a pod template, whose structs read more than they keep."""
    meta, spec, status = (part.get(name, {}) for name in ("metadata", "spec", "status"))
    meta.pop("resourceVersion", None)
    annotations = meta.pop("annotations", {}).items()
    if kept := {key: text for key, text in annotations if key.startswith(_ANNOTATIONS)}:
        meta["annotations"] = kept
    if "volumes" in spec:
        spec["volumes"] = [each for each in spec["volumes"] if each.keys() - {"name"}]
        for each in spec["volumes"]:
            _trim(each.get("ephemeral", {}).get("volumeClaimTemplate", {}))
    # A driver's parameters do not bear on where a pod goes.
    devices = (
        part.get("devices") for part in (spec, spec.get("spec", {}), status.get("allocation", {}))
    )
    for each in (spec, *devices):
        if isinstance(each, dict):
            each.pop("config", None)
    if "conditions" in status:
        status["conditions"] = [x for x in status["conditions"] if x.get("type") in _CONDITIONS]
        for condition in status["conditions"]:
            if hold := migrated(condition.pop("message", "")):
                meta.setdefault("annotations", {}).setdefault(HOLD, hold)
    if "template" in spec:
        _trim(spec["template"])


def forbidden(kind: Kind[Any]) -> Item:
    """Stands for the objects of a kind that may not be listed, as the server's reply does."""
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden"}
    status_of_kind = status | {"details": {"group": kind.group, "kind": kind.plural}}
    return Item("cluster", "Status", "v1", Raw(msgspec.json.encode(status_of_kind)))


def forbidden_kind(item: Item) -> str:
    """The name of the kind for which the item stands, if it is such a reply."""
    if item.kind == "Status":
        with suppress(ValueError, RecursionError):
            status = msgspec.json.decode(item.raw, type=_Status)
            names = (x.name for x in KINDS.values() if x.plural == status.details.kind)
            return next(names, "") if status.reason == "Forbidden" else ""
    return ""


def _cut(item: Item) -> Manifest:
    given: Manifest = msgspec.json.decode(item.raw)
    if item.kind == "Status":
        return given
    tidier = Tidier(lambda *_: None, stored=True)
    manifest = tidier.struct(
        given, (kind_named(item.kind, item.api_version) or KINDS[item.kind]).fields
    )
    _trim(manifest)
    return {"apiVersion": item.api_version, "kind": item.kind} | manifest


def cut_down(item: Item) -> Item:
    return item._replace(raw=Raw(msgspec.json.encode(_cut(item))))


def _manifests(items: Iterable[Item], errors: list[str]) -> Iterator[Manifest]:
    for item in items:
        try:
            yield _cut(item)
        except ConfigError as error:
            errors.append(f"{item.kind} {identity(item.raw).key} is left out: {error}")


def as_json(items: Iterable[Item], errors: list[str]) -> Iterator[bytes]:
    """A List with one item on each line, which diffs and greps well."""
    yield b'{"apiVersion": "v1", "kind": "List", "items": ['
    for i, manifest in enumerate(_manifests(items, errors)):
        yield b",\n"[not i :] + msgspec.json.encode(manifest)
    yield b"\n]}\n"


def as_yaml(items: Iterable[Item], errors: list[str]) -> Iterator[bytes]:
    yield b"apiVersion: v1\nkind: List\nitems:\n"
    for manifest in _manifests(items, errors):
        yield yaml.dump([manifest], Dumper=_Dumper, sort_keys=False, encoding="utf-8")
