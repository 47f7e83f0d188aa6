"""Writes to a ResourceClaim that cannot be written in JSON.

The server keeps opaque parameters byte for byte, and a claim's spec and allocation are immutable.
If they came with spaces, as from Python's clients, any write in JSON drops those and is refused.
Protobuf keeps them. It merges a message that is given twice, so few have to be understood.
"""

from collections.abc import Iterable

from scheduler.kube.client import Client, Reply
from scheduler.objects.resource_claims import Consumer, ResourceClaim

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# Field numbers: in the envelope, in the claim, in its metadata and in its status.
_OBJECT = 2
_METADATA, _STATUS = 1, 3
_RESOURCE_VERSION, _FINALIZERS = 6, 14
_RESERVED_FOR = 2


def _field(number: int, value: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(value)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + value


def _fields(message: bytes) -> list[tuple[int, bytes]]:
    """Of a message in which each has a length and a number below 16."""
    found, at = [], 0
    while at < len(message):
        number, size = message[at] >> 3, 0
        for place, byte in enumerate(message[at + 1 : at + 6]):
            size |= (byte & 127) << 7 * place
            at += 1
            if byte < 128:
                break
        found.append((number, message[at + 1 : at + 1 + size]))
        at += 1 + size
    return found


def _message(fields: Iterable[tuple[int, bytes]]) -> bytes:
    return b"".join(_field(*each) for each in fields)


def _consumer(given: Consumer) -> bytes:
    texts = {1: given.api_group, 3: given.resource, 4: given.name, 5: given.uid}
    return _message((number, text.encode()) for number, text in texts.items())


async def update_claim(
    client: Client, path: str, subresource: str, claim: ResourceClaim, server_timeout: float
) -> Reply:
    """Add its last finalizer or, in the status, set its consumers, if it is still that version."""
    reply = await client.request("GET", path, accept=_PROTOBUF)
    if not reply.ok:
        return reply
    envelope = dict(_fields(reply.body.removeprefix(_MAGIC)))
    parts = dict(_fields(envelope.get(_OBJECT, b"")))
    more = _field(_RESOURCE_VERSION, claim.resource_version.encode())
    if subresource:
        path += f"/{subresource}"
        kept = [each for each in _fields(parts.get(_STATUS, b"")) if each[0] != _RESERVED_FOR]
        consumers = [(_RESERVED_FOR, _consumer(each)) for each in claim.reserved_for]
        parts[_STATUS] = _message(kept + consumers)
    else:
        more += _field(_FINALIZERS, claim.finalizers[-1].encode())
    envelope[_OBJECT] = _message(parts.items()) + _field(_METADATA, more)
    body = _MAGIC + _message(envelope.items())
    return await client.request("PUT", path, body, content_type=_PROTOBUF, timeout=server_timeout)
