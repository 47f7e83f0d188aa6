"""Makes legible the free-form JSON that anybody can put in a ResourceClaim.

The server passes it on byte for byte, and Go reads more than msgspec does. One such claim would
spoil the whole list or watch that it comes in.
"""

import re

_DEEPEST = 100
# It can be skipped but not read, so that only its own object is refused.
_UNREADABLE = b"1e999"
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')
_ESCAPE = re.compile(
    rb"\\(?:ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..)|.)", re.IGNORECASE | re.DOTALL
)


def legible(path: str, body: bytes) -> bytes:
    """What came from this path. As in Go, a broken character becomes U+FFFD."""
    if not path.startswith("/apis/resource.k8s.io/"):
        return body
    if b'"parameters":' not in body and b'"data":' not in body:
        return body
    body = body.decode(errors="replace").encode()
    body = _ESCAPE.sub(lambda found: rb"\ufffd" if found["half"] else found[0], body)
    return _shallow(body) if body.count(b"[") + body.count(b"{") > _DEEPEST else body


def _shallow(body: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(body):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                kept += [body[start : token.start()], _UNREADABLE]
        elif token[2]:
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, body[start:]])
