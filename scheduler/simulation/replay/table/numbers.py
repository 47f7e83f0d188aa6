"""Numbers and lengths of time as people and spreadsheets write them. Each raises ValueError."""

import re

from scheduler.simulation.replay.timing import LONGEST

LARGEST = 2**31 - 1
_DECIMAL = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,\s'\u2019])[0-9]{3}((?P=mark)[0-9]{3})*"
    r"((?!(?P=mark))[.,][0-9]+)?"
)
_DOUBTFUL = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")


def number(text: str, any_decimal_mark: bool) -> float:
    if text.isascii() and text.isdigit():
        return float(text)
    text, doubtful = text.replace("\N{MINUS SIGN}", "-"), _DOUBTFUL.fullmatch(text)
    if doubtful and any_decimal_mark:
        raise ValueError("may have thousands or decimals; write it without a separator")
    if not (doubtful and "." in text) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped["mark"], "")
    if not _DECIMAL.fullmatch(text):
        raise ValueError("is not a number")
    return float(text.replace(",", "."))


def whole(value: float, least: int = 0, most: int = LARGEST) -> int:
    if not least <= value <= most:
        raise ValueError(f"must be from {least:,} to {most:,}")
    if value % 1:
        raise ValueError("must be a whole number")
    return int(value)


def seconds_in(text: str, any_decimal_mark: bool) -> int:
    """A number, to the nearest second, or [days-]hours:minutes:seconds."""
    if ":" not in text:
        value = number(text, any_decimal_mark)
    elif clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        value = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    else:
        raise ValueError("is neither seconds nor like 01:30:00 or 2-12:00:00")
    if not 0 <= value <= LONGEST:
        raise ValueError("must be from 0 seconds to 100 years")
    return round(value)
