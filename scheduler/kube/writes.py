"""The requests by which a scheduler changes pods, their groups and their claims."""

import asyncio
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from scheduler.framework.commands import (
    Bind,
    Command,
    DeleteVictim,
    DryRunBind,
    MarkVictim,
    Patch,
    PodCommand,
    RecordGangStart,
    Result,
    SetStatus,
    UnmarkVictim,
    WriteOutcome,
)
from scheduler.kube.claims import update_claim
from scheduler.kube.client import (
    MERGE_PATCH,
    METADATA_ONLY,
    NO_ANSWER,
    NOT_SENT,
    ApiError,
    Client,
    Reply,
    quote,
)
from scheduler.objects import elastic_quota
from scheduler.objects.elastic_quota import BORROWED, QUOTAS
from scheduler.objects.groups import volcano
from scheduler.objects.groups.annotations import STARTED_AT
from scheduler.objects.meta import Kind, Reference, rfc3339
from scheduler.objects.pod import GANG_EVICTION, PODS, PREEMPTION, GangEviction, Pod
from scheduler.objects.quantity import quantity
from scheduler.objects.resource_claims import RESOURCE_CLAIMS
from scheduler.plugins.coscheduling.status import SetGroupStatus
from scheduler.plugins.quota.status import SetQuotaStatus

_STRATEGIC = "application/strategic-merge-patch+json"
_TAKEOVER = "tenure/takeover"


async def write(client: Client, command: Command, server_timeout: float) -> Result:
    if isinstance(command, SetGroupStatus):
        reply = await _set_group_status(client, command, server_timeout)
        return Result(_outcome(reply), reply.message, reply.retry_after)
    if isinstance(command, SetQuotaStatus):
        reply = await _set_quota_status(client, command, server_timeout)
        return Result(_outcome(reply), reply.message, reply.retry_after)
    if isinstance(command, Patch):
        reply = await _patch(client, command, server_timeout)
        return Result(_outcome(reply), reply.message, reply.retry_after)
    assert isinstance(command, PodCommand)
    pod = command.pod
    # The server has made sure that both names are safe in a path.
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
    body: dict[str, object]
    match command:
        case Bind() | DryRunBind():
            body = {
                "metadata": {"name": pod.name, "uid": pod.uid},
                "target": {"kind": "Node", "name": command.node_name},
            }
            path += "/binding" if isinstance(command, Bind) else "/binding?dryRun=All"
            reply = await client.request("POST", path, body, timeout=server_timeout)
        case DeleteVictim(within_budget=True):
            options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * command.dry_run}
            body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
            body["deleteOptions"] = options
            reply = await client.request("POST", f"{path}/eviction", body, timeout=server_timeout)
            # These come as 429 and 500.
            if not reply.ok and re.search("disruption ?budget", reply.message, re.IGNORECASE):
                return Result(WriteOutcome.REFUSED, reply.message)
        case DeleteVictim():
            body = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * command.dry_run}
            reply = await client.request(
                "DELETE", path, body, accept=METADATA_ONLY, timeout=server_timeout
            )
        case SetStatus() | MarkVictim() | UnmarkVictim() | RecordGangStart():
            reply = await client.request(
                "PATCH",
                f"{path}/status",
                _status_patch(command),
                content_type=_STRATEGIC,
                accept=METADATA_ONLY,
                timeout=server_timeout,
            )
    return Result(_outcome(reply), reply.message, reply.retry_after)


async def touch(client: Client, pod: Pod) -> bool:
    """Give a pod a new version and leave it as it was, unless it has gone. Raises ApiError."""

    async def annotate(value: str | None) -> Reply:
        path = f"{PODS.path(pod.namespace)}/{pod.name}/status"
        body = {"metadata": {"uid": pod.uid, "annotations": {_TAKEOVER: value}}}
        return await client.request(
            "PATCH", path, body, content_type=MERGE_PATCH, accept=METADATA_ONLY, timeout=2
        )

    reply = await annotate("true")
    for _ in range(3) if _outcome(reply) in (WriteOutcome.DONE, WriteOutcome.UNKNOWN) else ():
        if _outcome(await annotate(None)) not in (WriteOutcome.DEFERRED, WriteOutcome.UNKNOWN):
            break
        await asyncio.sleep(0.5)
    if not reply.ok and _outcome(reply) is not WriteOutcome.STALE:
        raise ApiError(reply)
    return reply.ok


async def _patch(client: Client, patch: Patch, server_timeout: float) -> Reply:
    namespace, _, name = patch.key.rpartition("/")
    version, body = patch.value.resource_version, patch.body
    if not version:
        path = patch.kind.path(namespace)
        return await client.request(
            "POST", path, body, accept=METADATA_ONLY, timeout=server_timeout
        )
    if isinstance(body, dict):
        body = body | {"metadata": body.get("metadata", {}) | {"resourceVersion": version}}
    else:
        body = [{"op": "add", "path": "/metadata/resourceVersion", "value": version}, *body]
    path = f"{patch.kind.path(namespace)}/{quote(name)}"
    reply = await client.request(
        "PATCH",
        f"{path}/{patch.subresource}".removesuffix("/"),
        body,
        content_type=MERGE_PATCH if isinstance(body, dict) else "application/json-patch+json",
        accept=METADATA_ONLY,
        timeout=server_timeout,
    )
    if reply.status == 422 and patch.kind is RESOURCE_CLAIMS and isinstance(body, list):
        # Only these leave something immutable in place for JSON to reformat.
        keeps = body[-1]["path"] in ("/metadata/finalizers", "/status/reservedFor")
        if keeps:
            return await update_claim(client, path, patch.subresource, patch.value, server_timeout)
    return reply


def _status_patch(
    command: SetStatus | MarkVictim | UnmarkVictim | RecordGangStart,
) -> dict[str, object]:
    if isinstance(command, RecordGangStart):
        annotations = {STARTED_AT: rfc3339(command.started_at)}
        return {"metadata": {"uid": command.pod.uid, "annotations": annotations}}
    return _status(command) if isinstance(command, SetStatus) else _mark(command)


def _status(command: SetStatus) -> dict[str, object]:
    pod = command.pod
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": command.reason,
        "message": command.message,
        "observedGeneration": pod.generation,
    }
    before = pod.scheduled_condition
    if not before or before.status != "False" or not before.last_transition_time:
        condition["lastTransitionTime"] = rfc3339(time.time())
    # A patch that arrived after the Binding would mark a bound pod unschedulable.
    metadata: dict[str, object] = {"resourceVersion": pod.resource_version}
    if command.annotations:
        metadata["annotations"] = command.annotations
    status: dict[str, object] = {"conditions": [condition]} if command.reason else {}
    status["nominatedNodeName"] = command.nominated_node_name
    return {"metadata": metadata, "status": status}


def _mark(command: MarkVictim | UnmarkVictim) -> dict[str, object]:
    pod, conditions = command.pod, []

    def condition(kind: str, status: str, reason: str = "", message: str = "") -> None:
        fields = {"type": kind, "status": status, "reason": reason, "message": message}
        conditions.append(fields | {"lastTransitionTime": rfc3339(time.time())})

    if isinstance(command, MarkVictim):
        name = command.preemptor.spec.scheduler_name
        cause = command.cause or "preempting to accommodate a higher priority pod"
        condition("DisruptionTarget", "True", PREEMPTION, f"{name}: {cause}")
        if command.members:
            record = msgspec.json.encode(GangEviction(name, command.members)).decode()
            condition(GANG_EVICTION, "True", PREEMPTION, record)
        # A running pod's version keeps moving, so the UID guards against a namesake.
        metadata = {"uid": pod.uid}
    else:
        if pod.disruption == PREEMPTION:
            condition("DisruptionTarget", "False")
        if pod.preempted_members:
            condition(GANG_EVICTION, "False")
        # The pod may have been deleted since, or marked by somebody else.
        metadata = {"resourceVersion": pod.resource_version}
    return {"metadata": metadata, "status": {"conditions": conditions}}


async def _set_group_status(
    client: Client, command: SetGroupStatus, server_timeout: float
) -> Reply:
    api, target, (status, annotations) = command.api, command.group.reference, command.patch
    kind = api.kind.versions[target.api_version]
    content_type = _STRATEGIC if api.strategic else MERGE_PATCH
    return await _record(client, kind, target, status, annotations, server_timeout, content_type)


async def _set_quota_status(
    client: Client, command: SetQuotaStatus, server_timeout: float
) -> Reply:
    used = {k: None if v is None else quantity(k, v) for k, v in command.used.items()}
    notes = {BORROWED: elastic_quota.encoded(command.borrowed)} if command.borrowed else {}
    fields = {"used": used} if used else {}
    return await _record(client, QUOTAS, command.quota, fields, notes, server_timeout)


async def _record(
    client: Client,
    kind: Kind[Any],
    target: Reference,
    status: Mapping[str, object],
    annotations: Mapping[str, str | None],
    server_timeout: float,
    content_type: str = MERGE_PATCH,
) -> Reply:
    """An object's status and its annotations take a request each."""
    path = f"{kind.path(target.namespace)}/{target.name}"
    patch = partial(
        client.request,
        "PATCH",
        content_type=content_type,
        accept=METADATA_ONLY,
        timeout=server_timeout,
    )
    if status:
        body = {"metadata": {"uid": target.uid}, "status": status}
        reply = await patch(f"{path}/status", body)
        if reply.status == 404 and kind is volcano.KIND:
            # Its older CRDs have no subresource.
            reply = await patch(path, body)
        if not (reply.ok and annotations):
            return reply
    return await patch(path, {"metadata": {"uid": target.uid, "annotations": annotations}})


def _outcome(reply: Reply) -> WriteOutcome:
    if reply.ok:
        return WriteOutcome.DONE
    if reply.status in (404, 409) or (reply.status == 422 and "metadata.uid" in reply.message):
        return WriteOutcome.STALE
    if reply.status in (NOT_SENT, 401, 429):
        return WriteOutcome.DEFERRED
    # A webhook that is down gives a 500, but admission comes before storage.
    failed = reply.status >= 500 and "failed calling webhook" not in reply.message
    if failed or reply.status in (NO_ANSWER, 408):
        return WriteOutcome.UNKNOWN
    return WriteOutcome.REFUSED
