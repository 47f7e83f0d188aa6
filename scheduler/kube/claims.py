"""Writes to a ResourceClaim that cannot be written in JSON.

The server keeps opaque parameters byte for byte, and a claim's spec and allocation are immutable.
If they came with spaces, as from Python's clients, any write in JSON drops those and is refused.
Protobuf keeps them.
"""

from msgspec.structs import asdict

from scheduler.kube.client import NOT_SENT, Client, Reply
from scheduler.objects.protobuf import Schema
from scheduler.objects.resource_claims import ResourceClaim

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_SCHEMA = Schema(
    envelope={"claim": (2, "claim")},
    claim={"metadata": (1, "metadata"), "status": (3, "status")},
    metadata={"resource_version": (6, "string"), "finalizers": (14, "string[]")},
    status={"reserved_for": (2, "consumer[]")},
    consumer={
        "api_group": (1, "string"),
        "resource": (3, "string"),
        "name": (4, "string"),
        "uid": (5, "string"),
    },
)


async def update_claim(
    client: Client, path: str, subresource: str, claim: ResourceClaim, server_timeout: float
) -> Reply:
    """Add its last finalizer or, in the status, set its consumers, if it is still that version."""
    from google.protobuf.message import DecodeError

    reply = await client.request("GET", path, accept=_PROTOBUF)
    if not reply.ok:
        return reply
    try:
        envelope = _SCHEMA.classes["envelope"].FromString(reply.body.removeprefix(_MAGIC))
    except DecodeError:
        return Reply(NOT_SENT, "not sent: the claim did not come as protobuf")
    stored = envelope.claim
    stored.metadata.resource_version = claim.resource_version
    if subresource:
        path += f"/{subresource}"
        del stored.status.reserved_for[:]
        for each in claim.reserved_for:
            stored.status.reserved_for.add(**asdict(each))
    else:
        stored.metadata.finalizers.append(claim.finalizers[-1])
    body = _MAGIC + envelope.SerializeToString()
    return await client.request("PUT", path, body, content_type=_PROTOBUF, timeout=server_timeout)
