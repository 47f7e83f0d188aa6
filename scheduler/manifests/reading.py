"""One item at a time: which kind it is, whether it is sound, and what it lacks."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from scheduler.config.errors import ConfigError, line, quoted, unknown
from scheduler.manifests.admission import (
    default_namespace,
    default_node,
    settle_volume,
    settle_volume_claim,
)
from scheduler.manifests.operators import CustomWorkload, custom_workload
from scheduler.manifests.shapes import KINDS, WORKLOADS, Manifest, kind_named
from scheduler.manifests.snapshot import forbidden_kind
from scheduler.manifests.sources import JOB_TABLE, NOTHING, Item
from scheduler.manifests.tidy import Tidier, Warn
from scheduler.manifests.workloads import Identity, spec_path
from scheduler.objects.devices import API_VERSION as DEVICES
from scheduler.objects.job import JOBS
from scheduler.objects.meta import Fields, Kind, ObjectMeta, rfc3339
from scheduler.objects.node import NODES
from scheduler.objects.pod import PODS, Pod
from scheduler.objects.selectors import LabelSelector, selects
from scheduler.objects.volumes import VOLUME_CLAIMS, VOLUMES

T = TypeVar("T")

_PERCENTAGE = re.compile(r"(100|[0-9]{1,2})%")


class _Outline(Fields, frozen=True):
    metadata: Any = None
    spec: Any = None
    status: Any = None


def _texts(item: Item, *paths: tuple[str, str]) -> Iterator[str]:
    """These fields of an object, where they are text, whatever else is wrong with it."""
    outline = _Outline()
    with suppress(ValueError, RecursionError):
        outline = msgspec.json.decode(item.raw, type=_Outline)
    for part, name in paths:
        value = found.get(name) if isinstance(found := getattr(outline, part), dict) else ""
        yield value if isinstance(value, str) else ""


_NAMES = ("metadata", "namespace"), ("metadata", "name")


def title(item: Item) -> str:
    key = "/".join(filter(None, _texts(item, *_NAMES)))
    return f"{item.kind} {key[:300]}".strip() if key else ""


def made_up_uid(kind: str, key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{kind}/{key}"))


def decoded(kind: Kind[T], manifest: Manifest) -> T:
    try:
        return kind.versions.get(manifest.get("apiVersion", ""), kind).parse(
            msgspec.json.encode(manifest)
        )[1]
    except (ValueError, RecursionError) as error:
        raise ConfigError(str(error)) from None


def kind_of(item: Item) -> Kind[Any] | None:
    """None if it does not matter. Other groups use names such as Job and Service too."""
    group, kind = item.api_version.rpartition("/")[0], kind_named(item.kind, item.api_version)
    if kind and group == DEVICES.rpartition("/")[0] and item.api_version not in kind.versions:
        # The earlier versions nest the same fields differently.
        raise ConfigError(
            "apiVersion", f'{quoted(item.api_version)} is not supported; use "{DEVICES}"'
        )
    if kind and (not item.api_version or group == kind.group):
        return kind
    if kind and "." not in group:
        cause = f'{quoted(item.api_version)} has no {kind.name}; use "{kind.api_version}"'
        raise ConfigError("apiVersion", cause)
    near = [name for name, each in KINDS.items() if each.api_version == item.api_version]
    if not kind and get_close_matches(
        item.kind[:80].lower(), [x.lower() for x in near], cutoff=0.85
    ):
        raise ConfigError("kind", unknown("kind", item.kind, near))
    return None


class Reader:
    def __init__(
        self,
        now: float,
        namespace: str,
        warnings: list[str],
        skipped: Counter[str],
        serials: Iterator[int],
    ) -> None:
        """`serials` complete each `generateName`."""
        self.custom: list[CustomWorkload] = []
        # The kinds that a server refused to list.
        self.unlisted: list[str] = []
        self._created, self._namespace = rfc3339(now), namespace
        self._warnings, self._skipped, self._serials = warnings, skipped, serials
        self._seen: dict[tuple[Kind[Any], str], tuple[str, int]] = {}

    def read(self, item: Item) -> Pod | tuple[Kind[Any], str, Any] | Manifest | None:
        """Raises ConfigError."""
        if item.stored and (item.bound or item.kind == "Node") and not item.fault:
            # Nearly all of a dump goes this way. One that was edited may need the long way.
            with suppress(ValueError):
                if item.kind == "Pod":
                    meta, pod = PODS.parse(item.raw)
                    if meta.name and meta.namespace:
                        return pod
                elif item.kind == "Node":
                    meta, node = NODES.parse(item.raw)
                    if meta.name and node.allocatable:
                        return NODES, node.name, node
        if item.fault and item.kind in ("", "List", JOB_TABLE, *KINDS):
            raise ConfigError(*item.fault)
        if item.kind == NOTHING:
            self._warnings.append(line(item.origin, "is empty"))
            cause = "It is empty, as after a command that failed."
            self.custom.append(CustomWorkload(("file", "", item.origin), cause))
        elif unlisted := forbidden_kind(item):
            self.unlisted.append(unlisted)
        elif item.fault or (kind := kind_of(item)) is None:
            self._skip(item)
        else:
            return self._manifest(item, kind)
        return None

    def _skip(self, item: Item) -> None:
        try:
            found = custom_workload(item, self._namespace)
        except (ValueError, RecursionError) as error:
            raise ConfigError(str(error)) from None
        if found:
            self.custom.append(found)
        if not (found and found.cause):
            self._skipped[item.kind] += 1

    def identity(self, item: Item) -> Identity:
        namespace, name = _texts(item, *_NAMES)
        return item.kind, namespace[:300] or self._namespace, name[:300]

    def _manifest(self, item: Item, kind: Kind[Any]) -> tuple[Kind[Any], str, Any] | Manifest:
        def warn(path: str, cause: str) -> None:
            self._warnings.append(line(item.origin, title(item), path, cause))

        try:
            given = msgspec.json.decode(item.raw)
        except (ValueError, RecursionError) as error:
            raise ConfigError(str(error)) from None
        fields = WORKLOADS.get(kind.name, kind.fields)
        manifest = Tidier(warn, stored=item.stored).struct(given, fields)
        manifest |= {
            "kind": kind.name,
            "apiVersion": kind.versions.get(item.api_version, kind).api_version,
        }
        meta = manifest.setdefault("metadata", {})
        if not meta.get("name"):
            if not meta.get("generateName"):
                raise ConfigError("metadata.name", "is required")
            meta["name"] = f"{meta['generateName']}{next(self._serials):05}"
        meta["namespace"] = (meta.get("namespace") or self._namespace) if kind.namespaced else ""
        key = f"{meta['namespace']}/{meta['name']}"
        meta["uid"] = meta.get("uid") or made_up_uid(kind.name, key)
        if kind is JOBS and item.stored and "template" not in manifest.get("spec", ()):
            # A snapshot's Job is no workload, so it and one in a file do not replace each other.
            return JOBS, key, decoded(JOBS, manifest)
        meta.setdefault("creationTimestamp", self._created)
        origin, digest = self._seen.get((kind, key), ("", 0))
        self._seen[kind, key] = item.origin, hash(bytes(item.raw))
        if origin not in ("", "cluster") and not item.overrides and digest != hash(bytes(item.raw)):
            warn("", f"replaces the one in {origin}")
        if kind is PODS and "spec" not in manifest:
            raise ConfigError("spec", "is required")
        if kind.name == "CronJob":
            # From here on it is one of its Jobs.
            manifest["spec"] = manifest["spec"]["jobTemplate"]["spec"]
        if kind.name in WORKLOADS and "template" not in manifest.setdefault("spec", {}):
            if not item.stored and kind.name in ("Deployment", "Job", "CronJob", "DaemonSet"):
                raise ConfigError(f"{spec_path(kind.name)}.template", "is required")
        elif kind.name in WORKLOADS:
            _check_selector(manifest["spec"], kind.name, warn)
        elif kind is NODES:
            default_node(manifest)
            if "pods" not in manifest["status"]["allocatable"]:
                warn("status.allocatable", "has no pods, so the node takes none; 110 is usual")
        elif kind is VOLUMES and not item.stored:
            settle_volume(manifest)
        elif kind is VOLUME_CLAIMS and not item.stored:
            settle_volume_claim(manifest)
        elif kind.name == "Namespace":
            default_namespace(manifest)
        elif kind.name == "PodDisruptionBudget":
            _check_budget(manifest, given, item.stored)
        return manifest

    def salvage(self, item: Item, error: str) -> Pod | None:
        """A cautious stand-in for a pod that was refused."""
        if item.kind != "Pod" or not PODS.salvage:
            return None
        namespace, name, node, phase = _texts(
            item, *_NAMES, ("spec", "nodeName"), ("status", "phase")
        )
        if not (name or node):
            return None
        namespace, name = namespace or self._namespace, name or f"unnamed-{next(self._serials)}"
        meta = ObjectMeta(name, namespace, made_up_uid("Pod", f"{namespace}/{name}"))
        bare = {"spec": {"nodeName": node}, "status": {"phase": phase}}
        return PODS.salvage(msgspec.json.encode(bare), meta, error)


def _check_selector(spec: Manifest, kind: str, warn: Warn) -> None:
    labels = spec["template"].get("metadata", {}).get("labels", {})
    if kind == "ReplicationController":
        spec["selector"] = spec.get("selector") or labels
    elif not selects(msgspec.convert(spec.get("selector", {}), LabelSelector).requirements, labels):
        warn("spec.selector", "misses the template's labels, which an API server would refuse")


def _check_budget(manifest: Manifest, given: Manifest, stored: bool) -> None:
    spec = manifest.get("spec", {})
    if "minAvailable" in spec and "maxUnavailable" in spec:
        raise ConfigError("spec", "takes minAvailable or maxUnavailable, not both")
    for name in ("minAvailable", "maxUnavailable"):
        amount = spec.get(name)
        if isinstance(amount, str) and not _PERCENTAGE.fullmatch(amount):
            raise ConfigError(f"spec.{name}", "must be a whole number or a percentage such as 50%")
    if not stored and (given.get("status") or {}).get("expectedPods") == 0:
        # The zeros that `kubectl create --dry-run` prints.
        del manifest["status"]
