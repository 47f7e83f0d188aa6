"""Resource quantities: read exactly, rounded once, and written back for people."""

import re
from fractions import Fraction
from functools import lru_cache

# Requests stop here and allocatable amounts just below, so that such a request never fits and
# no sum or score wraps in int64. It is 8Pi, far above any real node.
SATURATED = 2**53

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([+-]?)([0-9]*)\.?([0-9]*)(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))")


@lru_cache(maxsize=8192)
def nanos(text: str) -> int:
    """A quantity in billionths, the finest step that Kubernetes keeps."""
    match = _QUANTITY.fullmatch(text)
    if not text or not match:
        raise ValueError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 4Gi")
    sign, whole, fraction, exponent, suffix = match.groups()
    power = int(exponent) if exponent else _DECIMAL.get(suffix, 0)
    # The server accepts exponents whose power would take minutes to work out.
    bound = len(text) + 40
    power = max(-bound, min(bound, power - len(fraction) + 9))
    value = int(whole + fraction or 0) * _BINARY.get(suffix, 1) * Fraction(10) ** power
    rounded = -(-value.numerator // value.denominator)
    return -rounded if sign == "-" else rounded


def amount(resource: str, billionths: int) -> int:
    """The scheduler's unit: millicores for CPU and whole units for the rest, rounded up."""
    return min(SATURATED, -(-billionths // (10**6 if resource == "cpu" else 10**9)))


def format_amount(resource: str, value: int) -> str:
    return "at least " * (value >= SATURATED) + _in_units(resource, value)


def quantity(resource: str, value: int) -> str:
    """Exact, for the API server."""
    short = _in_units(resource, value)
    return short if amount(resource, nanos(short)) == value else str(value)


def _in_units(resource: str, value: int) -> str:
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, unit in reversed(_BINARY.items()):
            if value >= unit and (value % unit == 0 or value >= 1024 * unit):
                return f"{round(value / unit)}{suffix}"
    return str(value)
