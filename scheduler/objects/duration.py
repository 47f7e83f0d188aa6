"""Numbers and durations as people write them in annotations."""

import math
import re
from fractions import Fraction

# Helm prints a million as 1e+06. Other decimals are left out, since 10.000 is ten or ten thousand.
NUMBER = re.compile(r"[+-]?([0-9]+(\.0)?|[1-9][0-9]*(\.[0-9]+)?[eE]\+?[0-9]{1,2})")
_TERM = re.compile(r"([0-9]+(?:\.[0-9]+)?)([dhms])")
_DURATION = re.compile(f"(?:{_TERM.pattern})+")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = 99
EXPECTED = "whole seconds such as '600', or a duration such as '1h30m'"


def whole_seconds(text: str) -> int | None:
    if NUMBER.fullmatch(text):
        return math.ceil(Fraction(text))
    if _DURATION.fullmatch(text):
        return math.ceil(sum(Fraction(count) * _UNITS[unit] for count, unit in _TERM.findall(text)))
    return None
