"""Kubernetes' functions, behind the one that the library calls back."""

from typing import Any

from scheduler.plugins.dynamic_resources.cel import (
    addresses,
    lists,
    quantities,
    strings,
    urls,
    versions,
)
from scheduler.plugins.dynamic_resources.cel.values import Functions, untagged

_FUNCTIONS: Functions = {
    **quantities.FUNCTIONS,
    **versions.FUNCTIONS,
    **lists.FUNCTIONS,
    **addresses.FUNCTIONS,
    **urls.FUNCTIONS,
    **strings.FUNCTIONS,
}
for _kind in ("quantity", "semver", "ip", "cidr", "url"):
    _FUNCTIONS[f"==({_kind}, {_kind})"] = lambda a, b: a == b
    _FUNCTIONS[f"==({_kind}, null)"] = lambda a, b: False

NAMES = frozenset(signature.partition("(")[0] for signature in _FUNCTIONS)


def call(name: str, args: list[Any]) -> Any:
    """What this raises becomes a CEL error, which `||` and `&&` may yet absorb."""
    kinds, values = zip(*map(untagged, args), strict=True)
    signature = f"{name}({', '.join(kinds)})"
    function = _FUNCTIONS.get(signature) or _FUNCTIONS.get(f"{name}({kinds[0]}, ...)")
    if not function:
        raise TypeError(f"no such overload: {signature}")
    try:
        return portable(function(*values))
    except Exception as error:
        raise ValueError(f"{name}: {error}") from None


def portable(value: Any) -> Any:
    """The value, if the library can take it from Python unharmed."""
    if isinstance(value, list | dict):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            portable(each)
    elif isinstance(value, str) and "\0" in value:
        raise ValueError("tenure cannot read a string with a NUL in it")
    elif not isinstance(value, str | int | float | bytearray | None):
        raise ValueError("tenure does not support durations and timestamps here")
    return value
