"""Kubernetes' own types. The library takes none from Python, so each travels as a tagged map."""

from collections.abc import Callable
from typing import Any

TAG = "@type"

Tagged = dict[str, Any]
# By signature, with the receiver first. A function gets a tagged value without its tag.
Functions = dict[str, Callable[..., Any]]

_NAMES = {str: "string", float: "double", dict: "map", type(None): "null"}


def tagged(kind: str, value: Any) -> Tagged:
    """`value` must be canonical, since CEL compares the maps."""
    return {TAG: kind, "@value": value}


def untagged(value: Any) -> tuple[str, Any]:
    """The name of any value's type, and its content."""
    if isinstance(value, dict) and TAG in value:
        return value[TAG], value["@value"]
    return _NAMES.get(type(value), type(value).__name__), value


def int64(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise ValueError("integer overflow")
    return number


def succeeds(function: Callable[..., Any]) -> Callable[..., bool]:
    def attempt(*args: Any) -> bool:
        try:
            function(*args)
        except ValueError:
            return False
        return True

    return attempt


def comparisons(kind: str, key: Callable[[Any], Any]) -> Functions:
    return {
        f"isLessThan({kind}, {kind})": lambda a, b: key(a) < key(b),
        f"isGreaterThan({kind}, {kind})": lambda a, b: key(a) > key(b),
        f"compareTo({kind}, {kind})": lambda a, b: (key(a) > key(b)) - (key(a) < key(b)),
    }
