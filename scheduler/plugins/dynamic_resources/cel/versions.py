"""Kubernetes' functions for semantic versions (semver.org)."""

import re

from scheduler.plugins.dynamic_resources.cel.values import (
    Functions,
    Tagged,
    comparisons,
    int64,
    succeeds,
    tagged,
)

_NUMBER = "(?:0|[1-9][0-9]*)"
_LABEL = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_BUILD = r"\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"({_NUMBER}(?:\.{_NUMBER}){{2}}(?:-{_LABEL}(?:\.{_LABEL})*)?)(?:{_BUILD})?")


def semver(text: str, normalize: bool = False) -> Tagged:
    if normalize:
        parts = [*text.removeprefix("v").split(".", 2), "0", "0"][:3]
        text = ".".join(re.sub("^0+(?=[0-9])", "", part) for part in parts)
    match = _VERSION.fullmatch(text)
    if not match or any(
        each.isdigit() and int(each) >= 2**64 for each in match[1].replace("-", ".", 1).split(".")
    ):
        raise ValueError(f"{text[:40]!r} is not a semantic version, such as 1.2.3")
    return tagged("semver", match[1])


def _precedence(version: str) -> tuple[list[int], bool, list[tuple[bool, int | str]]]:
    release, _, labels = version.partition("-")
    ranks = [(False, int(each)) if each.isdigit() else (True, each) for each in labels.split(".")]
    return [int(each) for each in release.split(".")], not labels, [*ranks]


FUNCTIONS: Functions = comparisons("semver", _precedence) | {
    "semver(string)": semver,
    "semver(string, bool)": semver,
    "isSemver(string)": succeeds(semver),
    "isSemver(string, bool)": succeeds(semver),
    "major(semver)": lambda version: int64(_precedence(version)[0][0]),
    "minor(semver)": lambda version: int64(_precedence(version)[0][1]),
    "patch(semver)": lambda version: int64(_precedence(version)[0][2]),
}
