"""Adds a controller to a node's list of those to avoid, or takes it off."""

import time
from typing import Any

import msgspec

from scheduler.kube.client import MERGE_PATCH, METADATA_ONLY, Client, quote
from scheduler.kube.discovery import find_resource
from scheduler.kube.listing import items
from scheduler.objects.avoid_pods import ANNOTATION, avoids
from scheduler.objects.meta import AnyObject, OwnerReference, rfc3339

# These make their pods through another controller, which is the one that a pod names.
_DELEGATES = {
    "Deployment": ("apps/v1", "ReplicaSet", "replicasets"),
    "CronJob": ("batch/v1", "Job", "jobs"),
}
_ATTEMPTS = 10


class AvoidError(Exception):
    pass


async def controllers(
    client: Client, namespace: str, kind: str, name: str, *, may_be_gone: bool
) -> list[OwnerReference]:
    """The controllers that the pods of this object name. One that is gone has no UID."""
    resource = await find_resource(client, kind)
    if resource is None:
        raise AvoidError(f"the server has no kind {kind!r}; see kubectl api-resources")
    reply = await client.request("GET", resource.path(namespace, name), accept=METADATA_ONLY)
    if reply.status == 404 and may_be_gone:
        return [OwnerReference(resource.api_version, resource.kind, name)]
    meta = reply.decoded(AnyObject).metadata
    if resource.kind == "Pod":
        found = [owner for owner in meta.owner_references if owner.controller]
    elif resource.kind in _DELEGATES:
        version, delegate, plural = _DELEGATES[resource.kind]
        raws = await items(client, f"/apis/{version}/namespaces/{quote(namespace)}/{plural}")
        found = [
            OwnerReference(version, delegate, each.name, each.uid, True)
            for each in (msgspec.json.decode(raw, type=AnyObject).metadata for raw in raws)
            if any(owner.uid == meta.uid for owner in each.owner_references)
        ]
    else:
        found = [OwnerReference(resource.api_version, resource.kind, name, meta.uid, True)]
    if not found:
        raise AvoidError(f"{resource.kind} {meta.key} has no controller of pods to avoid")
    return found


def _names(entry: Any, owner: OwnerReference) -> bool:
    named = entry["podSignature"]["podController"]
    field, value = ("uid", owner.uid) if owner.uid else ("name", owner.name)
    return bool((named.get("kind"), named.get(field)) == (owner.kind, value))


async def edit(
    client: Client, node_name: str, owners: list[OwnerReference], reason: str, *, remove: bool
) -> bool:
    """Says whether the node had an entry for one of them before."""
    path = f"/api/v1/nodes/{quote(node_name)}"
    for _ in range(_ATTEMPTS):
        meta = (await client.request("GET", path, accept=METADATA_ONLY)).decoded(AnyObject).metadata
        text = meta.annotations.get(ANNOTATION) or "{}"
        if problem := avoids(text).problem:
            raise AvoidError(f"node {node_name}: {problem}. Mend or remove it first.")
        # Kept as plain data, so that nothing which others wrote is lost.
        document = msgspec.json.decode(text)
        before = document.get("preferAvoidPods") or []
        entries = [entry for entry in before if not any(_names(entry, each) for each in owners)]
        had = len(entries) < len(before)
        if not remove:
            fields = {"evictionTime": rfc3339(time.time())} | ({"reason": reason} if reason else {})
            entries += [{"podSignature": {"podController": each}, **fields} for each in owners]
        elif not had:
            return False
        document["preferAvoidPods"] = entries
        value = msgspec.json.encode(document).decode() if entries or len(document) > 1 else None
        patch = {"resourceVersion": meta.resource_version, "annotations": {ANNOTATION: value}}
        reply = await client.request("PATCH", path, {"metadata": patch}, content_type=MERGE_PATCH)
        if reply.status != 409:
            reply.decoded(AnyObject)
            return had
    raise AvoidError(f"node {node_name} keeps changing; try again")
