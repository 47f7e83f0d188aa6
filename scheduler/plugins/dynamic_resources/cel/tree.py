"""A parsed expression as a tree. The library shows it only as a `cel.expr.ParsedExpr` protobuf."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

# Each kind's field in an Expr, the field of its own that names it, and those that hold children.
_KINDS = {
    "constant": (3, 6, ()),
    "variable": (4, 1, ()),
    "select": (5, 2, (1,)),
    "call": (6, 2, (1, 3)),
    "list": (7, 0, (1,)),
    "map": (8, 0, (2,)),
    "loop": (9, 3, (2, 4, 5, 6, 7)),
    "entry": (0, 0, (3, 4)),
}
_KIND_AT = {number: kind for kind, (number, _, _) in _KINDS.items()}
_TYPE = b"type.googleapis.com/cel.expr.ParsedExpr"
_ROOT = 2
_VARINT, _DOUBLE, _BYTES = 0, 1, 2


class Expr(Struct, frozen=True):
    """A call's children start with its receiver, if it has one.

    Macros are loops, named after their accumulator. A loop's children are its range, the
    accumulator's first value, a condition, a step and the result.
    """

    kind: str
    # Also the value of a string constant.
    name: str | None
    children: Sequence["Expr"]
    # The field of each child, and all other fields as they were encoded.
    slots: Sequence[int]
    rest: bytes

    def having(self, children: Sequence["Expr"]) -> "Expr":
        return structs.replace(self, children=children)

    def _field(self, number: int) -> Any:
        return next((value for at, value, _ in _fields(self.rest) if at == number), None)

    @property
    def integer(self) -> int | None:
        return self._field(3) if self.kind == "constant" else None

    @property
    def is_has(self) -> bool:
        return self.kind == "select" and bool(self._field(3))

    @property
    def is_bind(self) -> bool:
        return self.kind == "loop" and self.loop_variables == ["#unused"]

    @property
    def loop_variables(self) -> list[str]:
        return [name.decode() for name in (self._field(1), self._field(8)) if name]


def decode(serialized: bytes) -> Expr:
    _, (_, parsed, _) = _fields(serialized)
    return _expression(next(value for at, value, _ in _fields(parsed) if at == _ROOT))


def encode(root: Expr) -> bytes:
    return _nested(1, _TYPE) + _nested(2, _nested(_ROOT, _encoded(root)))


def _expression(data: bytes) -> Expr:
    return next(_node(_KIND_AT[at], value) for at, value, _ in _fields(data) if at >= 3)


def _node(kind: str, data: bytes) -> Expr:
    _, named_by, parents = _KINDS[kind]
    name, children, slots, rest = None, [], [], b""
    for at, value, raw in _fields(data):
        if at in parents:
            children.append(_node("entry", value) if kind == "map" else _expression(value))
            slots.append(at)
        else:
            rest += raw
            name = value.decode() if at == named_by else name
    return Expr(kind, name, children, slots, rest)


def _encoded(node: Expr) -> bytes:
    body = node.rest + b"".join(map(_nested, node.slots, map(_encoded, node.children)))
    return body if node.kind == "entry" else _nested(_KINDS[node.kind][0], body)


def _fields(data: bytes) -> Iterator[tuple[int, Any, bytes]]:
    """Each field's number, value and whole encoding."""
    end = 0
    while (start := end) < len(data):
        tag, at = _varint(data, start)
        number, at = (8, at) if tag & 7 == _DOUBLE else _varint(data, at)
        end = at if tag & 7 == _VARINT else at + number
        yield tag >> 3, number if tag & 7 == _VARINT else data[at:end], data[start:end]


def _varint(data: bytes, start: int) -> tuple[int, int]:
    number, at = data[start] & 127, start
    while data[at] > 127:
        at += 1
        number |= (data[at] & 127) << 7 * (at - start)
    return number, at + 1


def _nested(number: int, body: bytes) -> bytes:
    head, size = [number << 3 | _BYTES], len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body
