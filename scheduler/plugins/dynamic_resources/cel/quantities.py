"""Kubernetes' quantity functions."""

import re

from scheduler.objects.quantity import nanos
from scheduler.plugins.dynamic_resources.cel.values import (
    Functions,
    Tagged,
    comparisons,
    int64,
    succeeds,
    tagged,
)

_UNIT = 10**9
# Kubernetes calls a quantity an integer by its spelling: 1 and 1Ti are, 1000m and 100Ti are not.
_BINARY_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2}
_DIGITS = re.compile(r"[+-]?0*([0-9]*)\.?([0-9]*)(.*)")

_Quantity = tuple[str, float]


def _quantity(billionths: int, integral: bool) -> Tagged:
    # CEL holds 0 and 0.0 equal, so the spelling travels along and equality is still by value.
    return tagged("quantity", [str(billionths), 0 if integral else 0.0])


def quantity(text: str) -> Tagged:
    value = nanos(text)
    whole, fraction, suffix = _DIGITS.findall(text)[0]
    digits = len(whole or "0") + len(fraction)
    if suffix.endswith("i"):
        most = (2**63 - 1) * _UNIT
        integral = not fraction and digits <= _BINARY_DIGITS.get(suffix, 0)
        return _quantity(max(-most, min(most, value)), integral)
    last_place = nanos(f"1{suffix}") // 10 ** len(fraction)
    return _quantity(value, digits <= 18 and last_place >= _UNIT)


def _value(given: _Quantity) -> int:
    return int(given[0])


def _integral(given: _Quantity) -> bool:
    return isinstance(given[1], int)


def _as_integer(given: _Quantity) -> int:
    if not _integral(given):
        raise ValueError("the quantity is not an integer; use compareTo or asApproximateFloat")
    return int64(_value(given) // _UNIT)


def _add(a: _Quantity, b: _Quantity, sign: int = 1) -> Tagged:
    integral = all(_integral(each) or not _value(each) for each in (a, b))
    return _quantity(_value(a) + sign * _value(b), integral)


FUNCTIONS: Functions = comparisons("quantity", _value) | {
    "quantity(string)": quantity,
    "isQuantity(string)": succeeds(quantity),
    "asInteger(quantity)": _as_integer,
    "isInteger(quantity)": succeeds(_as_integer),
    "asApproximateFloat(quantity)": lambda a: _value(a) / _UNIT,
    "sign(quantity)": lambda a: (_value(a) > 0) - (_value(a) < 0),
    "add(quantity, quantity)": _add,
    "sub(quantity, quantity)": lambda a, b: _add(a, b, -1),
    "add(quantity, int)": lambda a, b: _add(a, (str(b * _UNIT), 0)),
    "sub(quantity, int)": lambda a, b: _add(a, (str(b * _UNIT), 0), -1),
}
