"""Cuts a manifest down to the fields that are read, spelt as an API server would return them."""

import re
from collections.abc import Callable
from datetime import datetime
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import inspect

from scheduler.config.errors import ConfigError, child, quoted, unknown
from scheduler.manifests import shapes
from scheduler.objects.meta import ObjectMeta
from scheduler.objects.placement import Toleration
from scheduler.objects.pod_fields import PodSpec, Resources
from scheduler.objects.quantity import nanos
from scheduler.objects.requests import is_extended, is_scalar
from scheduler.objects.selectors import LabelSelector, NodeSelectorTerm, Requirement, fault

Warn = Callable[[str, str], object]

_NAME = re.compile(r"[-.a-z0-9]*")
_STANDARD = ("cpu", "memory", "ephemeral-storage")
_OF_A_POD = {
    *("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "schedulerName"),
    *("priorityClassName", "schedulingGates", "nodeName"),
}
_WORDS: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
    type(None): "nothing",
}
_PLAIN: dict[type, type] = {
    inspect.StrType: str,
    inspect.IntType: int,
    inspect.BoolType: bool,
    inspect.DateTimeType: str,
    inspect.VarTupleType: list,
    inspect.DictType: dict,
    inspect.StructType: dict,
}


@cache
def _fields(struct: type) -> dict[str, inspect.Type]:
    declared = {each.encode_name: each.type for each in msgspec.structs.fields(struct)}
    every = declared | shapes.MORE_FIELDS.get(struct, {})
    return {name: inspect.type_info(each) for name, each in every.items()}


@lru_cache(maxsize=1024)
def suspicion(struct: type, name: str) -> str:
    """Why a field that is not read looks like one that was meant to be, if it does."""
    known = [each.lower() for each in _fields(struct)]
    if name in shapes.LOOKALIKES or name in ("kind", "apiVersion"):
        return ""
    if name in _OF_A_POD and struct not in shapes.LIKE_A_POD:
        return f"the field {quoted(name)} has no effect here; it belongs in a pod's spec"
    if name in ("requests", "limits") and "requests" not in known:
        return f"the field {quoted(name)} has no effect here; it belongs under resources"
    if struct is PodSpec and name in _fields(PodSpec)["affinity"].cls.__struct_encode_fields__:  # type: ignore[attr-defined]
        return f"the field {quoted(name)} has no effect here; it belongs under affinity"
    if struct in shapes.CLOSED or get_close_matches(name[:80].lower(), known, cutoff=0.8):
        return unknown("field", name, _fields(struct))
    return ""


class Tidier:
    """Raises ConfigError. What a server has `stored` is valid, though perhaps only there."""

    def __init__(self, warn: Warn, *, stored: bool) -> None:
        self._warn, self._strict = warn, not stored

    def struct(self, given: dict[str, Any], struct: type, path: str = "") -> dict[str, Any]:
        fields, kept = _fields(struct), {}
        for name, value in given.items():
            if name not in fields:
                if doubt := suspicion(struct, name):
                    self._warn(path, doubt)
            elif value is not None and (struct, name) in shapes.QUANTITY_FIELDS:
                kept[name] = self._quantity(name, value, child(path, name))
            elif value is not None:
                kept[name] = self._value(value, fields[name], name, child(path, name))
        _check_shape(kept, struct, path)
        if self._strict:
            self._validate(kept, struct, path)
        return kept

    def _value(self, value: Any, expected: Any, name: str, path: str) -> Any:
        if isinstance(expected, inspect.UnionType):
            options = expected.types
            expected = next((x for x in options if _PLAIN.get(type(x)) is type(value)), options[0])
        wanted = _PLAIN.get(type(expected))
        if wanted is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if wanted and type(value) is not wanted:
            hint = "; put it in quotes" * (wanted is str and isinstance(value, int | float))
            raise ConfigError(path, f"expected {_WORDS[wanted]}, got {_WORDS[type(value)]}{hint}")
        match expected:
            case inspect.StructType():
                return self.struct(value, expected.cls, path)
            case inspect.VarTupleType(item_type=inspect.StrType()) if name == "validValues":
                return [self._quantity(name, x, f"{path}[{i}]") for i, x in enumerate(value)]
            case inspect.VarTupleType(item_type=inner):
                return [self._value(x, inner, name, f"{path}[{i}]") for i, x in enumerate(value)]
            case inspect.DictType(value_type=inspect.StrType() | inspect.UnionType()) if (
                name in shapes.QUANTITIES
            ):
                # A server drops a null from a custom resource, and makes 0 of one elsewhere.
                kept = (x for x in value if value[x] is not None or name not in ("min", "max"))
                return {key: self._quantity(key, value[key], child(path, key)) for key in kept}
            case inspect.DictType(value_type=inner):
                blank = "" if isinstance(inner, inspect.StrType) else None
                return {
                    key: self._value(blank if x is None else x, inner, "", child(path, key))
                    for key, x in value.items()
                }
            case inspect.IntType() if value not in shapes.RANGES.get(name, range(-(2**63), 2**63)):
                span = shapes.RANGES.get(name)
                limits = f"from {span[0]} to {span[-1]}" if span else "within 64 bits"
                raise ConfigError(path, f"must be {limits}")
            case inspect.DateTimeType() if not _is_time(value):
                raise ConfigError(path, f"{quoted(value)} is not a time like 2030-01-31T12:00:00Z")
        return value

    def _quantity(self, resource: str, value: Any, path: str) -> str:
        text = "0" if value is None else str(value).strip()
        try:
            amount = nanos(text[:100])
        except ValueError as error:
            raise ConfigError(path, str(error)) from None
        if amount < 0 or len(text) > 100:
            raise ConfigError(path, "must not be negative" if amount < 0 else "is too long")
        if self._strict and amount % 10**9:
            if is_extended(resource):
                raise ConfigError(path, "must be a whole number")
            if resource == "memory" and text.endswith("m"):
                self._warn(path, f"{text} is in thousandths of a byte; did you mean {text[:-1]}Mi?")
        # The server rounds each up to a thousandth.
        return f"{-(-amount // 10**6)}m" if amount % 10**6 else text

    def _validate(self, kept: dict[str, Any], struct: type, path: str) -> None:
        for name, valid in shapes.CHOICES.get(struct, {}).items():
            if kept.get(name) and kept[name] not in valid:
                raise ConfigError(child(path, name), unknown("value", kept[name], valid))
        if struct is Requirement and ".matchFields[" not in path:
            if problem := fault(msgspec.convert(kept, Requirement)):
                # The server lets a bound that is no number pass. Such a term matches no node.
                if kept["operator"] not in ("Gt", "Lt") or len(kept.get("values", ())) != 1:
                    raise ConfigError(path, problem)
                self._warn(path, problem)
        elif struct is NodeSelectorTerm:
            term = msgspec.convert({"matchFields": kept.get("matchFields", ())}, NodeSelectorTerm)
            if term.fault:
                raise ConfigError(path, term.fault)
        elif struct is Toleration:
            if kept.get("operator") == "Exists" and kept.get("value"):
                self._warn(path, "has a value beside Exists, which an API server would refuse")
            elif kept.get("operator") != "Exists" and not kept.get("key"):
                raise ConfigError(path, "needs a key, or the operator Exists")
        elif struct is Resources:
            self._validate_resources(kept.get("requests", {}), kept.get("limits", {}), path)
        elif struct is ObjectMeta:
            if "/" in kept.get("namespace", ""):
                raise ConfigError(child(path, "namespace"), "must not hold a /")
            for name in ("name", "namespace"):
                if not _NAME.fullmatch(kept.get(name, "")):
                    self._warn(child(path, name), "an API server takes only a-z, 0-9, - and . here")

    def _validate_resources(
        self, requests: dict[str, str], limits: dict[str, str], path: str
    ) -> None:
        for field, amounts in (("requests", requests), ("limits", limits)):
            for name in amounts:
                if name not in (*_STANDARD, "storage") and not is_scalar(name):
                    raise ConfigError(child(path, field), unknown("resource", name, _STANDARD))
        for name, text in requests.items():
            where = child(path, f"requests.{name}")
            if name in limits and nanos(text) > nanos(limits[name]):
                self._warn(where, "is above its limit, which an API server would refuse")
            elif name not in limits and is_extended(name):
                self._warn(where, "has no limit beside it, which an API server would refuse")


def _check_shape(kept: dict[str, Any], struct: type, path: str) -> None:
    """What every server insists on, and only an edit can have spoilt in a stored object."""
    for name in shapes.REQUIRED.get(struct, ()):
        if not kept.get(name):
            raise ConfigError(child(path, name), "is required")
    if struct is LabelSelector:
        for i, each in enumerate(kept.get("matchExpressions", ())):
            if each["operator"] not in shapes.SET_OPERATORS:
                where = child(path, f"matchExpressions[{i}].operator")
                raise ConfigError(where, unknown("value", each["operator"], shapes.SET_OPERATORS))


def _is_time(text: str) -> bool:
    try:
        return msgspec.convert(text, datetime).tzinfo is not None
    except msgspec.ValidationError:
        return False
