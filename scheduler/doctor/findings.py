"""What a check says."""

from collections.abc import AsyncIterator
from enum import Enum
from typing import NamedTuple


class Severity(Enum):
    OK = "ok"
    # A risk that a sound cluster may run on purpose, so it fails nothing.
    WARNING = "warning"
    PROBLEM = "problem"
    # The check could not be made.
    UNKNOWN = "unknown"


class Finding(NamedTuple):
    verdict: Severity
    text: str
    mend: str = ""


Findings = AsyncIterator[Finding]
