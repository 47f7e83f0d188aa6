"""Kubernetes' regex functions, and the string functions in which the library differs from Go's."""

import re
from typing import Any

from scheduler.plugins.dynamic_resources.cel.values import Functions

# Put on both sides of each match by the library's RE2, which never backtracks as `re` does.
MARK = "\ufdd0\ufdef\ufdd1"


def _find_all(marked: str, most: int = -1) -> list[str]:
    return marked.split(MARK)[1::2][: most if most >= 0 else None]


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    parts = text.split(separator) if separator else list(text)
    if 0 < most < len(parts):
        return [*parts[: most - 1], separator.join(parts[most - 1 :])]
    return parts if most else []


def _index(text: str, part: str, start: int, *, last: bool = False) -> int:
    if start < 0:
        raise ValueError(f"index out of range: {start}")
    if start >= len(text):
        return -1 if part else start
    return text.rfind(part, 0, start + len(part)) if last else text.find(part, start)


def _check_format(template: str, args: list[Any]) -> bool:
    for verb, arg in zip(re.findall("%[.0-9]*(.)", template.replace("%%", "")), args, strict=False):
        # Kubernetes writes a comma after the thousands.
        number = verb == "e" or (verb == "f" and not abs(arg) < 999)
        if number or (verb == "s" and isinstance(arg, list | dict | bytearray)):
            raise NotImplementedError(f"tenure does not support %{verb} for this value")
    return True


FUNCTIONS: Functions = {
    "find(string)": lambda marked: next(iter(_find_all(marked)), ""),
    "findAll(string)": _find_all,
    "findAll(string, int)": _find_all,
    "split(string, string)": _split,
    "split(string, string, int)": _split,
    "indexOf(string, string)": str.find,
    "indexOf(string, string, int)": _index,
    "lastIndexOf(string, string)": str.rfind,
    "lastIndexOf(string, string, int)": lambda *args: _index(*args, last=True),
    "format(string, list)": _check_format,
}
