"""Turns Kubernetes' CEL into the library's, and notes on the way what of a device it reads.

The library has no map with a default, so each lookup of a domain is given one. That means
following `device` through lookups and `cel.bind`, which also shows the names that are read.
"""

from collections.abc import Mapping
from functools import lru_cache

from scheduler.plugins.dynamic_resources.cel import functions, library
from scheduler.plugins.dynamic_resources.cel.strings import MARK
from scheduler.plugins.dynamic_resources.cel.tree import Expr
from scheduler.plugins.dynamic_resources.cel.values import TAG

# Where in the device a value is: ("device", field, domain, name) or the start of that, with None
# for a computed key. It is empty for any other value.
Path = tuple[str | None, ...]
Scope = Mapping[str | None, Path]

FIELDS = ("attributes", "capacity")
_OPTIONAL = ("_[?_]", "_?._")
# What the library would do to a tagged value's map, where Kubernetes does something else.
_GUARDED = {"_==_": "a[0] == a[1]", "size": "size(a[0])", "string": "string(a[0])"}
_parsed = lru_cache(maxsize=256)(library.parse)


def _filled(template: str, *args: Expr) -> Expr:
    """The template's tree, with the arguments in place of _0, _1 and so on."""
    places: dict[str | None, Expr] = {f"_{at}": each for at, each in enumerate(args)}

    def fill(node: Expr) -> Expr:
        if node.kind == "variable":
            return places.get(node.name, node)
        return node.having([fill(child) for child in node.children])

    return fill(_parsed(template))


def _holds_domains(path: Path) -> bool:
    return len(path) == 2 and path[1] in FIELDS


def _text(node: Expr) -> str | None:
    return node.name if node.kind == "constant" else None


class Rewrite:
    def __init__(self, root: Expr) -> None:
        self._read: set[Path] = set()
        self.root = self._value(root, {"device": ("device",)})

    def names(self, field: str) -> frozenset[str] | None:
        """Each name that can be read from a field, in whatever domain, or None if any can."""
        names = [path[3] if path[3:] else None for path in self._read if path[1:2] == (field,)]
        return None if None in names else frozenset(map(str, names))

    def _value(self, node: Expr, scope: Scope, *, inspected: bool = False) -> Expr:
        """For a value that is used whole. What is only inspected has no lookups made in it."""
        node, path = self._follow(node, scope)
        if path == ("device",) or (_holds_domains(path) and not inspected):
            raise ValueError(
                f"tenure does not support passing {'.'.join(map(str, path))} around; "
                "look things up in it directly, or name it with cel.bind"
            )
        self._read.add(path)
        return node

    def _follow(self, node: Expr, scope: Scope) -> tuple[Expr, Path]:
        if node.kind == "variable":
            return node, scope.get(str(node.name).lstrip("."), ())
        if node.kind == "select" or (node.kind == "call" and node.name in ("_[_]", *_OPTIONAL)):
            return self._lookup(node, scope)
        if node.kind == "loop":
            return self._loop(node, scope), ()
        if node.kind == "call":
            return self._call(node, scope), ()
        return node.having([self._value(child, scope) for child in node.children]), ()

    def _lookup(self, node: Expr, scope: Scope) -> tuple[Expr, Path]:
        within, path = self._follow(node.children[0], scope)
        keys = [self._value(child, scope) for child in node.children[1:]]
        key = _text(keys[0]) if keys else node.name
        optional = bool(keys) and node.name in _OPTIONAL
        if path == ("device",) and (key is None or (optional and key in FIELDS)):
            raise ValueError("tenure supports only device.attributes and device.capacity as such")
        if _holds_domains(path):
            if node.is_has:
                return _filled("true"), ()
            template = f"_0[?{'_1' if keys else repr(key)}].orValue({{}})"
            node = _filled(f"optional.of({template})" if optional else template, within, *keys)
        else:
            node = node.having([within, *keys])
        path = path and (*path, key)
        if node.is_has:
            self._read.add(path)
            return node, ()
        return node, path

    def _loop(self, node: Expr, scope: Scope) -> Expr:
        over, first, *body, result = node.children
        first, path = (
            self._follow(first, scope) if node.is_bind else (self._value(first, scope), ())
        )
        after = {**scope, node.name: path}
        during = after | dict.fromkeys(node.loop_variables, ())
        # A bind's step names its value, and never runs.
        body = body if node.is_bind else [self._value(each, during) for each in body]
        over = self._value(over, scope, inspected=True)
        return node.having([over, first, *body, self._value(result, after)])

    def _call(self, node: Expr, scope: Scope) -> Expr:
        name, args = str(node.name), list(node.children)
        if name == "@in" and (key := _text(args[0])) is not None:
            within, path = self._follow(args[1], scope)
            self._read.add(path and (*path, key))
            return node.having([args[0], within])
        inspected = name in ("@in", "size", "_==_", "_!=_")
        node = node.having([self._value(each, scope, inspected=inspected) for each in args])
        if args and args[0].kind == "variable" and args[0].name not in scope:
            if args[0].name == "format":
                raise ValueError(f"tenure does not support format.{name}(); use matches()")
            if (qualified := f"{args[0].name}.{name}") in functions.NAMES:
                return _replaced(node.having(node.children[1:]), qualified)
        return _replaced(node, name)


def _replaced(node: Expr, name: str) -> Expr:
    """The call, made in Python where it has to be."""
    args = [f"_{at}" for at in range(len(node.children))]
    # An optional, however deep in a list, crashes the library on its way to Python.
    # Formatting fails on one first.
    call = f"kubernetes('{name.strip('_')}', '%s'.format([a]) != '' ? a : [])"
    if name in _GUARDED:
        call = f"type(a[0]) == type({{}}) && '{TAG}' in a[0] ? {call} : {_GUARDED[name]}"
    elif name == "format":
        call = f"{call} ? a[0].format(a[1]) : ''"
    elif name in ("find", "findAll"):
        args[:2] = [rf"regex.replace(_0, _1, r'{MARK}\0{MARK}')"]
    elif name not in functions.NAMES:
        return node
    return _filled(f"cel.bind(a, [{', '.join(args)}], {call})", *node.children)
