"""Makes legible the free-form JSON that anybody can put in a ResourceClaim.

The server passes it on byte for byte, and Go reads more than msgspec does. One such claim would
spoil the whole list or watch that it comes in.
"""

import re

import numpy as np

_DEEPEST = 100
# It can be skipped but not read, so that only its own object is refused.
_UNREADABLE = b"1e999"
_HALF_A_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F]..(?<!\\u[dD][89abAB]..\\u....))", re.DOTALL
)
# It bounds the size of the arrays.
_CHUNK = 2**20
_QUOTE = ord('"')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def legible(path: str, body: bytes) -> bytes:
    """What came from this path. As in Go, a broken character becomes U+FFFD."""
    if not path.startswith("/apis/resource.k8s.io/"):
        return body
    if b'"parameters":' not in body and b'"data":' not in body:
        return body
    body = body.decode(errors="replace").encode()
    # From here on, every backslash begins an escape, and every quote begins or ends a string.
    body = body.replace(b"\\\\", rb"\u005c").replace(b'\\"', rb"\u0022")
    body = _HALF_A_PAIR.sub("\ufffd".encode(), body)
    if body.count(b"[") + body.count(b"{") <= _DEEPEST:
        return body
    edges = [0, *_too_deep(body), len(body)]
    return _UNREADABLE.join(body[a:b] for a, b in zip(edges[::2], edges[1::2], strict=False))


def _too_deep(body: bytes) -> list[int]:
    """Where each list or object that lies too deep begins, and where it ends."""
    edges: list[int] = []
    depth = quotes = 0
    for start in range(0, len(body), _CHUNK):
        codes = np.frombuffer(memoryview(body)[start : start + _CHUNK], np.uint8)
        counts = quotes + np.cumsum(codes == _QUOTE, dtype=np.int32)
        steps = _STEPS[codes] * (counts & 1 == 0)
        depths = depth + np.cumsum(steps, dtype=np.int32)
        closing = steps < 0
        places = np.flatnonzero((steps != 0) & (depths + closing == _DEEPEST))
        edges += (start + places + closing[places]).tolist()
        depth, quotes = int(depths[-1]), int(counts[-1] & 1)
    return edges
