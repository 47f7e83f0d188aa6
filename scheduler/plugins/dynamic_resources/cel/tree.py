"""A parsed expression as a tree. The library shows it only as a `cel.expr.ParsedExpr` protobuf."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from scheduler.objects.protobuf import Schema

_TYPE = "type.googleapis.com/cel.expr.ParsedExpr"
_KINDS = ("constant", "variable", "select", "call", "list", "map", "loop")
_LOOP = {"range": 2, "first": 4, "condition": 5, "step": 6, "result": 7}
# Read one level at a time, so that only the CEL library limits the nesting.
_CHILDREN = "bytes[]"
_SCHEMA = Schema(
    any={"type": (1, "string"), "parsed": (2, "parsed")},
    parsed={"root": (2, "bytes")},
    expr={kind: (number, kind) for number, kind in enumerate(_KINDS, 3)},
    # Unsigned, so that no length is negative when the cost is estimated.
    constant={"integer": (3, "uint64"), "name": (6, "string")},
    variable={"name": (1, "string")},
    select={"operand": (1, _CHILDREN), "name": (2, "string"), "is_has": (3, "bool")},
    call={"receiver": (1, _CHILDREN), "name": (2, "string"), "args": (3, _CHILDREN)},
    list={"items": (1, _CHILDREN)},
    map={"entries": (2, _CHILDREN)},
    entry={"key": (3, _CHILDREN), "value": (4, _CHILDREN)},
    loop={"variable": (1, "string"), "name": (3, "string"), "second_variable": (8, "string")}
    | {slot: (number, _CHILDREN) for slot, number in _LOOP.items()},
)


class Expr(Struct, frozen=True):
    """A call's children start with its receiver, if it has one.

    Macros are loops, named after their accumulator. A loop's children are its range, the
    accumulator's first value, a condition, a step and the result.
    """

    kind: str
    # Also the value of a string constant.
    name: str | None
    children: Sequence["Expr"]
    # The field of each child, and its kind's message without them.
    slots: Sequence[str]
    rest: Any

    def having(self, children: Sequence["Expr"]) -> "Expr":
        return structs.replace(self, children=children)

    @property
    def integer(self) -> int | None:
        return self.rest.integer if self.kind == "constant" else None

    @property
    def is_has(self) -> bool:
        return self.kind == "select" and self.rest.is_has

    @property
    def is_bind(self) -> bool:
        return self.kind == "loop" and self.loop_variables == ["#unused"]

    @property
    def loop_variables(self) -> list[str]:
        return [name for name in (self.rest.variable, self.rest.second_variable) if name]


def decode(serialized: bytes) -> Expr:
    return _decoded(_SCHEMA.classes["any"].FromString(serialized).parsed.root)


def encode(root: Expr) -> bytes:
    whole = _SCHEMA.classes["any"](type=_TYPE, parsed={"root": _encoded(root)})
    return bytes(whole.SerializeToString())


def _decoded(data: bytes, *, is_entry: bool = False) -> Expr:
    message = _SCHEMA.classes["entry" if is_entry else "expr"].FromString(data)
    rest = message if is_entry else message.ListFields()[0][1]
    kind, name, children, slots = rest.DESCRIPTOR.name, None, [], []
    for field, value in rest.ListFields():
        if field.type == field.TYPE_BYTES:
            children += [_decoded(each, is_entry=kind == "map") for each in value]
            slots += [field.name] * len(value)
            rest.ClearField(field.name)
        elif field.name == "name":
            name = value
    return Expr(kind, name, children, slots, rest)


def _encoded(node: Expr) -> bytes:
    message = _SCHEMA.classes["entry" if node.kind == "entry" else "expr"]()
    body = message if node.kind == "entry" else getattr(message, node.kind)
    body.CopyFrom(node.rest)
    for slot, child in zip(node.slots, node.children, strict=True):
        getattr(body, slot).append(_encoded(child))
    return bytes(message.SerializeToString())
