"""What one evaluation can cost, in rough microseconds.

The API server's limit is no protection: it counts `list + list` as one step, and the library
copies both. So each value is given a shape: how long it can be at each level of nesting, with
a string as a list of cells of 16 characters.
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import prod

from scheduler.plugins.dynamic_resources.cel import functions
from scheduler.plugins.dynamic_resources.cel.tree import Expr

Shape = tuple[int, ...]
Scope = Mapping[str | None, Shape]

_CELL = 16
# At most 32 attributes and capacities, of 64 characters each.
_DEVICE = (4, 32, 32, 4)
_START, _CALL_BACK = 50, 50
_ELEMENT = ("_[_]", "_[?_]", "_?._", "first", "last", "min", "max")


def estimate(root: Expr) -> int:
    return _START + _measure(root, {"device": _DEVICE})[0]


def _cells(shape: Shape) -> int:
    return prod(max(1, length) for length in shape)


def _widest(shapes: Sequence[Shape]) -> Shape:
    return tuple(map(max, zip_longest(*shapes, fillvalue=1)))


def _measure(node: Expr, scope: Scope) -> tuple[int, Shape]:
    if node.kind == "variable":
        return 1, scope.get(str(node.name).lstrip("."), ())
    if node.kind == "constant":
        return 1, (node.rest.ByteSize() // _CELL + 1,)
    if node.kind == "loop":
        return _loop(node, scope)
    measured = [_measure(child, scope) for child in node.children]
    cost, shapes = 1 + sum(each for each, _ in measured), [shape for _, shape in measured]
    if node.kind == "select":
        return cost, _DEVICE[3:] if (node.name, *shapes) == ("driver", _DEVICE) else shapes[0][1:]
    if node.kind != "call":
        return cost, _widest(shapes) if node.kind == "entry" else (len(shapes), *_widest(shapes))
    if node.name in _ELEMENT[:3]:
        return cost, shapes[0][1:]
    shape = _result(node, shapes or [()])
    sizes = [_cells(each) for each in shapes]
    if node.name in ("size", "@in") and shapes:
        sizes[-1] = _cells(shapes[-1][:1]) * (sizes[0] if node.name == "@in" else 1)
    work = _cells(shape) + sum(sizes)
    if node.name in ("contains", "intersects", "equivalent", "matches"):
        work += prod(sizes)
    if node.name in functions.NAMES or node.name == "matches":
        return cost + _CALL_BACK + work, shape
    return cost + work // 4, shape


def _result(call: Expr, shapes: Sequence[Shape]) -> Shape:
    name, first, total = str(call.name), shapes[0], sum(map(_cells, shapes))
    characters = _cells(first) * _CELL + 1
    match name:
        case "_?_:_":
            return _widest(shapes[1:])
        case "split" | "findAll":
            return characters, _cells(first)
        case "getQuery":
            return characters, characters, 1
        case "replace":
            return (_cells(first) + characters * _cells(_widest(shapes[2:3])),)
        case "join":
            return (_cells(first) + _cells(first[:1]) * (total - _cells(first)),)
        case "format" | "quote" | "string":
            return (2 * total,)
        case "flatten":
            return total, *first[2:]
        case "range":
            return (call.children[-1].integer or 10**6,)
        case "cel.@mapInsert":
            return (1, *_widest(shapes[1:])) if len(shapes) == 3 else shapes[-1]
    if name in _ELEMENT:
        return first[1:]
    if name == "size" or (not name[0].isalpha() and name != "_+_"):
        return ()
    return sum(sum(shape[:1]) for shape in shapes), *_widest(shapes)[1:]


def _loop(node: Expr, scope: Scope) -> tuple[int, Shape]:
    over, first, condition, step, result = node.children
    cost, shape = _measure(first, scope)
    if not node.is_bind:
        setup, items = _measure(over, scope)
        during = {**scope, node.name: shape} | dict.fromkeys(node.loop_variables, items[1:])
        each, added = _measure(step, during)
        turns = _cells(items[:1])
        cost += setup + turns * (each + _measure(condition, during)[0])
        shape = added and (turns * added[0], *added[1:])
    finish, shape = _measure(result, {**scope, node.name: shape})
    return cost + finish, shape
