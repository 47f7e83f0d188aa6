from collections.abc import Iterator
from hashlib import sha1
from typing import Any

from scheduler.config.errors import ConfigError
from scheduler.manifests.expansion.parts import (
    NotExpandedError,
    check_count,
    child,
    exclusive,
    marked,
    required,
)
from scheduler.manifests.shapes import Manifest, Template
from scheduler.objects.groups import leader_worker_set as lws
from scheduler.objects.meta import Fields, ObjectMeta

_PATH = "spec.leaderWorkerTemplate"
_SUBGROUPS = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"


class _Templates(Fields, frozen=True):
    size: int
    leader_template: Template
    worker_template: Template
    volume_claim_templates: Any


class _Spec(Fields, frozen=True):
    replicas: int
    leader_worker_template: _Templates


class LeaderWorkerSet(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec


def children(meta: Manifest, spec: Manifest) -> Iterator[Manifest]:
    templates, notes = required(spec, "leaderWorkerTemplate", "spec"), meta.get("annotations", {})
    workers, size = required(templates, "workerTemplate", _PATH), templates.get("size", 1)
    if size < 1:
        raise ConfigError(f"{_PATH}.size", "must be at least 1")
    if templates.get("volumeClaimTemplates"):
        raise NotExpandedError(f"{_PATH}.volumeClaimTemplates")
    if _SUBGROUPS in notes:
        raise NotExpandedError(f"the annotation {_SUBGROUPS}")
    check_count(spec.get("replicas", 1), "spec.replicas")
    for index in range(spec.get("replicas", 1)):
        name = f"{meta['name']}-{index}"
        key = sha1(f"{meta['namespace']}/{name}".encode(), usedforsecurity=False).hexdigest()
        labels = {lws.NAME: meta["name"], lws.GROUP_INDEX: str(index), lws.GROUP_KEY: key}
        leader, worker = (
            exclusive(
                marked(each, labels | own, {lws.SIZE: str(size)}),
                lws.GROUP_KEY,
                key,
                notes.get(lws.EXCLUSIVE),
            )
            for each, own in (
                (templates.get("leaderTemplate", workers), {lws.WORKER_INDEX: "0"}),
                (workers, {}),
            )
        )
        owner = {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "name": meta["name"],
            "controller": True,
        }
        leader["metadata"] |= {"name": name, "ownerReferences": [owner]}
        yield {"apiVersion": "v1", "kind": "Pod"} | leader
        own = {"replicas": size - 1, "ordinals": {"start": 1}, "selector": {"matchLabels": labels}}
        yield child("apps/v1", "StatefulSet", name, own | {"template": worker})
