"""Adds a finalizer to an object that cannot be written in JSON.

The server keeps a ResourceClaim's opaque parameters byte for byte, and its spec is immutable. If
they came with spaces, as from Python's clients, any write in JSON drops those and is refused.
Protobuf keeps them. It merges a message that is given twice, so none has to be understood.
"""

from scheduler.kube.client import Client, Reply

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# Field numbers: in the envelope, in any object, and in its metadata.
_OBJECT, _METADATA, _RESOURCE_VERSION, _FINALIZERS = 2, 1, 6, 14


def _field(number: int, value: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(value)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + value


def _fields(message: bytes) -> dict[int, bytes]:
    """Of a message in which each has a length and a number below 16."""
    found, at = {}, 0
    while at < len(message):
        number, size = message[at] >> 3, 0
        for place, byte in enumerate(message[at + 1 : at + 6]):
            size |= (byte & 127) << 7 * place
            at += 1
            if byte < 128:
                break
        found[number], at = message[at + 1 : at + 1 + size], at + 1 + size
    return found


async def add_finalizer(
    client: Client, path: str, version: str, finalizer: str, server_timeout: float
) -> Reply:
    """If the object is still at this resourceVersion."""
    reply = await client.request("GET", path, accept=_PROTOBUF)
    if not reply.ok:
        return reply
    envelope = _fields(reply.body.removeprefix(_MAGIC))
    more = _field(_RESOURCE_VERSION, version.encode()) + _field(_FINALIZERS, finalizer.encode())
    envelope[_OBJECT] = envelope.get(_OBJECT, b"") + _field(_METADATA, more)
    body = _MAGIC + b"".join(_field(*each) for each in envelope.items())
    return await client.request("PUT", path, body, content_type=_PROTOBUF, timeout=server_timeout)
