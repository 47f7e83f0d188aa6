"""Label selectors and node selectors."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from scheduler.objects.caches import cached
from scheduler.objects.meta import Fields

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = re.compile(f"(?:{_NAME})?")
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")
_REQUIREMENT = re.compile(r"(! ?)?([^ =!(),:]+)(?: ?(==?|!=) ?([^ ]*)| (in|notin) ?\(([^()]*)\))?")
_OPERATORS = {None: "Exists", "!": "DoesNotExist", "! ": "DoesNotExist"}
_OPERATORS |= {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_LONGEST_SELECTOR = 2000


def integer(text: str, bits: int = 64) -> int | None:
    """A decimal integer as Go reads it: Python's `int` also takes spaces and underscores."""
    if len(text) < 100 and _INTEGER.fullmatch(text):
        value = int(text)
        if -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
            return value
    return None


class Requirement(Fields, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        """As in `kubectl get -l`."""
        if self.operator in ("Exists", "DoesNotExist"):
            return "!" * (self.operator != "Exists") + self.key
        if len(self.values) != 1:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, self.operator)
        return f"{self.key}{sign}{self.values[0]}"

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or its absence, meets a valid requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number = integer(value or "")
        if number is None:
            return False
        bound = int(self.values[0])
        return number > bound if self.operator == "Gt" else number < bound


@cached
def fault(requirement: Requirement) -> str:
    """Why a requirement on labels is invalid, if it is. The API server stores some such."""
    operator, values = requirement.operator, requirement.values
    if not _LABEL_KEY.fullmatch(requirement.key):
        return f"{requirement.key!r} is not a label key"
    if operator in ("In", "NotIn"):
        if not values:
            return f"{operator} needs values"
    elif operator in ("Exists", "DoesNotExist"):
        if values:
            return f"{operator} takes no values"
    elif operator in ("Gt", "Lt"):
        if len(values) != 1 or integer(values[0]) is None:
            return f"{operator} needs one integer"
    else:
        return f"{operator!r} is not one of In, NotIn, Exists, DoesNotExist, Gt and Lt"
    wrong = [value for value in values if not _LABEL_VALUE.fullmatch(value)]
    return f"{wrong[0]!r} is not a label value" if wrong else ""


# Requirements that must all hold. An empty selector matches everything.
Selector = tuple[Requirement, ...]


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def parse_selector(text: str) -> Selector:
    """As `kubectl get -l` takes it. Raises ValueError."""
    if len(text) > _LONGEST_SELECTOR:
        raise ValueError(f"it is longer than {_LONGEST_SELECTOR} characters")
    found = []
    for part in re.split(r",(?![^()]*\))", text):
        if not (match := _REQUIREMENT.fullmatch(" ".join(part.split()))):
            raise ValueError(f"{part.strip()[:80]!r} is not like key=value or key in (a,b)")
        absent, key, sign, value, word, values = match.groups()
        operator = _OPERATORS[absent or sign or word]
        listed = (value,) if sign else tuple(map(str.strip, values.split(","))) if word else ()
        found.append(Requirement(key, operator, listed))
        if wrong := fault(found[-1]):
            raise ValueError(wrong)
    return tuple(sorted(found, key=str))


def spelt(selector: Selector) -> str:
    return ",".join(map(str, selector))


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


def matcher(selector: Selector) -> Callable[[Mapping[str, str]], bool]:
    """As `selects`, at a cost for each call that the labels bound, however long the selector."""
    needed, forbidden, denied, compared = set(), set(), set[tuple[str, str]](), []
    allowed: dict[str, set[str]] = {}
    for each in selector:
        if each.operator == "DoesNotExist":
            forbidden.add(each.key)
        elif each.operator == "NotIn":
            denied.update((each.key, value) for value in each.values)
        else:
            needed.add(each.key)
            if each.operator == "In":
                values = set(each.values)
                allowed[each.key] = allowed.get(each.key, values) & values
            elif each.operator != "Exists":
                compared.append(each)
    # Of the bounds on one number, only the tightest matter.
    compared.sort(key=lambda x: int(x.values[0]) * (1 if x.operator == "Gt" else -1))
    bounds = tuple({(each.key, each.operator): each for each in compared}.values())
    return lambda labels: (
        labels.keys() >= needed
        and forbidden.isdisjoint(labels)
        and denied.isdisjoint(labels.items())
        and all(labels[key] in values for key, values in allowed.items())
        and selects(bounds, labels)
    )


class LabelSelector(Fields, frozen=True, dict=True, gc=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __hash__(self) -> int:
        return hash((frozenset(self.match_labels.items()), self.match_expressions))

    @cached_property
    def requirements(self) -> Selector:
        return equalities(self.match_labels) + self.match_expressions


class NodeSelectorTerm(Fields, frozen=True, omit_defaults=True):
    match_expressions: Selector = ()
    match_fields: Selector = ()

    @property
    def fault(self) -> str:
        for field in self.match_fields:
            if field.operator not in ("In", "NotIn") or len(field.values) != 1:
                return "matchFields takes In or NotIn with one value"
        return next(filter(None, map(fault, self.match_expressions)), "")


class NodeSelector(Fields, frozen=True, cache_hash=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class PreferredSchedulingTerm(Fields, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()
