"""Which kinds are expanded."""

from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from msgspec import Raw

from scheduler.config.errors import ConfigError, line
from scheduler.manifests.expansion import jobset, kubeflow, leader_worker_set, ray
from scheduler.manifests.expansion.parts import required
from scheduler.manifests.reading import title
from scheduler.manifests.shapes import Manifest
from scheduler.manifests.sources import Item
from scheduler.manifests.tidy import Tidier
from scheduler.objects.meta import Fields

# By API group and kind, what is read of it, and what makes its children of its metadata and spec.
_KINDS: dict[
    tuple[str, str], tuple[type[Fields], Callable[[Manifest, Manifest], Iterable[Manifest]]]
] = {
    ("jobset.x-k8s.io", "JobSet"): (jobset.JobSet, jobset.children),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): (
        leader_worker_set.LeaderWorkerSet,
        leader_worker_set.children,
    ),
    **{
        ("kubeflow.org", x): (kubeflow.TrainingJob, partial(kubeflow.children, x))
        for x in kubeflow.ROLES
    },
    ("ray.io", "RayCluster"): (ray.RayCluster, ray.of_cluster),
    ("ray.io", "RayJob"): (ray.RayJob, ray.of_job),
}


def is_expanded(item: Item) -> bool:
    """Not one from a cluster, whose operator makes its pods."""
    return not item.stored and (item.api_version.partition("/")[0], item.kind) in _KINDS


def children_of(item: Item, namespace: str, warnings: list[str]) -> list[Item]:
    """`namespace` is for one that names none. Raises ConfigError or NotExpandedError."""
    if item.fault:
        raise ConfigError(*item.fault)
    fields, make = _KINDS[item.api_version.partition("/")[0], item.kind]
    origin = line(item.origin, title(item))
    tidier = Tidier(lambda *place: warnings.append(line(origin, *place)), stored=False)
    try:
        manifest = tidier.struct(msgspec.json.decode(item.raw), fields)
    except (ValueError, RecursionError) as error:
        raise ConfigError(str(error)) from None
    meta = manifest.get("metadata", {})
    meta["name"] = (
        meta.get("name")
        or meta.get("generateName", "").rstrip("-")
        or required({}, "name", "metadata")
    )
    meta["namespace"] = meta.get("namespace") or namespace
    inherited = {x: meta[x] for x in ("namespace", "creationTimestamp") if x in meta}
    return [
        Item(
            origin,
            each["kind"],
            each["apiVersion"],
            Raw(msgspec.json.encode(each | {"metadata": each["metadata"] | inherited})),
            overrides=item.overrides,
        )
        for each in make(meta, required(manifest, "spec", ""))
    ]
