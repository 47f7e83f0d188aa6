"""A CEL expression that says whether a device will do."""

import re
from functools import lru_cache
from typing import Any

from scheduler.objects.devices import Traits
from scheduler.objects.meta import T
from scheduler.plugins.dynamic_resources.cel import cost, library
from scheduler.plugins.dynamic_resources.cel.functions import portable
from scheduler.plugins.dynamic_resources.cel.quantities import quantity
from scheduler.plugins.dynamic_resources.cel.rewrite import FIELDS, Rewrite
from scheduler.plugins.dynamic_resources.cel.versions import semver

# The API server's limit.
MAX_BYTES = 10 * 1024
# It bounds memory too, to some 200 MB.
MAX_COST = 2_000_000

_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class SelectorError(Exception):
    """One line that a pod's owner can act on."""


def _error(cause: object) -> SelectorError:
    line = _STATUS.sub("", str(cause).partition("\n")[0])
    if "recursion" in line or "Cannot parse" in line:
        line = "the expression is nested too deeply for tenure; split it into several selectors"
    elif line.startswith("Unimplemented type"):
        line = "the result is an optional, not bool; end it with orValue(false)"
    elif "optional_type to string" in line:
        line = "tenure does not support optionals in indexOf, lastIndexOf or transformMap"
    return SelectorError(line[:200])


def _named(
    entries: tuple[tuple[str, T], ...], names: frozenset[str] | None
) -> tuple[tuple[str, T], ...]:
    if names is None:
        return entries
    return tuple([x for x in entries if x[0].partition("/")[2] in names]) if names else ()


class Selector:
    def __init__(self, expression: str) -> None:
        if len(expression.encode()) > MAX_BYTES:
            raise ValueError(f"the expression is longer than {MAX_BYTES} bytes")
        root = library.parse(expression)
        # A rough upper estimate of one evaluation, in microseconds.
        self.cost = cost.estimate(root)
        if self.cost > MAX_COST:
            raise ValueError("the expression could take seconds for each device; simplify it")
        rewrite = Rewrite(root)
        self._attributes, self._capacity = map(rewrite.names, FIELDS)
        self._program = library.program(rewrite.root)

    def relevant(self, traits: Traits) -> Traits:
        """The traits without what the expression cannot read. The verdict on both is the same."""
        attributes = _named(traits.attributes, self._attributes)
        capacity = _named(traits.capacity, self._capacity)
        return Traits(traits.driver, attributes, capacity, traits.shareable)

    def matches(self, traits: Traits) -> bool:
        try:
            result = self._program.eval(data={"device": _device(self.relevant(traits))})
            kind = result.type().name()
            # Taking out a list with an optional in it would crash the library.
            value = result.value() if kind in ("BOOL", "ERROR") else None
        except (RuntimeError, ValueError) as error:
            raise _error(error) from None
        if isinstance(value, bool):
            return value
        raise _error(value or f"the result is {kind.lower()}, not bool")


def _device(traits: Traits) -> dict[str, Any]:
    device: dict[str, Any] = {"driver": traits.driver, "allowMultipleAllocations": traits.shareable}
    attributes = [
        (name, semver(str(value)) if kind == "version" else portable(value))
        for name, (kind, value) in traits.attributes
    ]
    capacity = [(name, quantity(text)) for name, text in traits.capacity]
    for field, entries in zip(FIELDS, (attributes, capacity), strict=True):
        domains = device[field] = {}
        for qualified, value in entries:
            domain, _, name = qualified.partition("/")
            domains.setdefault(domain, {})[name] = value
    return device


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Selector | str:
    try:
        return Selector(expression)
    except (RuntimeError, ValueError) as error:
        return str(_error(error))


def compiled(expression: str) -> Selector:
    """Raises SelectorError. Failures are remembered too."""
    if isinstance(outcome := _compiled(expression), str):
        raise SelectorError(outcome)
    return outcome
