"""Plain values to structs. msgspec validates; this adds suggestions, paths and plain words."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.config.errors import ConfigError, ConfigErrors, child, quoted, unknown

T = TypeVar("T")

_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)

# What msgspec says, and how a person would. Applied in this order.
_WORDS = {
    r"^Expected `str( \| null)?`, got `(int|float|bool)`$": r"\g<0>; put it in quotes",
    r"^Expected `\w+` >= (.*?)(\.0)?$": r"must be at least \1",
    r"^Expected `\w+` <= (.*?)(\.0)?$": r"must be at most \1",
    r"^Expected `\w+` of length >= 1$": "must not be empty",
    r"^Expected `int.*, got `float`": "must be a whole number",
    r"^Expected": "expected",
    r" \| null`": "`",
    r"`int`": "a whole number",
    r"`float`": "a number",
    r"`str`": "a string",
    r"`bool`": "true or false",
    r"`array`": "a list",
    r"`object`": "a mapping",
    r"`null`": "nothing",
}


def decode(value: Any, into: type[T], path: str, errors: ConfigErrors) -> T | None:
    """What is wrong is noted and left out, so that the rest can be judged too."""
    expected = _type_info(into)
    value = _checked(value, expected, path, errors)
    while not errors.full:
        try:
            return msgspec.convert(value, into)
        except msgspec.ValidationError as error:
            inner, cause = _in_words(str(error))
            # What is left of a part that had a fault may be wrong for that alone.
            where = child(path, inner)
            if not any(
                f"{each.args[0]}.".startswith((f"{where}.", f"{where}[")) for each in errors
            ):
                errors.append(ConfigError(where, cause))
            if not _remove(value, inner):
                break
            value = _checked(value, expected, path, ConfigErrors())
    return None


def _in_words(cause: str) -> tuple[str, str]:
    """The field, and what is wrong with it."""
    inner = ""
    if located := re.fullmatch(r"(.*) - at `\$\.?(.*)`", cause, re.DOTALL):
        cause, inner = located.groups()
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
        inner, cause = child(inner, missing[1]), "is required"
    for said, plain in _WORDS.items():
        cause = re.sub(said, plain, cause)
    # A plugin's check of its args names the field, as "field: cause".
    if named := re.fullmatch(r"([\w.\[\]]+): (.*)", cause, re.DOTALL):
        inner, cause = child(inner, named[1]), named[2]
    return inner, cause


def _remove(value: Any, path: str) -> bool:
    """The last field on the path that is there."""
    last = None
    with suppress(LookupError, TypeError):
        for name, index in re.findall(r"(\w+)|\[(\d+)\]", path):
            outer, value = value, value[name or int(index)]
            last = (outer, name) if name else last
    return last is not None and last[0].pop(last[1]) not in ("", None)


def _checked(value: Any, expected: inspect.Type, path: str, errors: ConfigErrors) -> Any:
    """Refuses unknown names, even where a struct would skip them. A null is as good as absent."""
    match expected, value:
        case _, str() if not value.isprintable():
            raise ConfigError(path, f"{quoted(value)} has a control or invisible character")
        case inspect.UnionType(types=(optional, inspect.NoneType())), _:
            return _checked(value, optional, path, errors)
        case inspect.StructType(fields=fields), _:
            return _struct(value, fields, path, errors)
        case inspect.VarTupleType(item_type=inner), list() | tuple():
            return [_checked(x, inner, f"{path}[{i}]", errors) for i, x in enumerate(value)]
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
        case inspect.LiteralType(values=valid), str() if value not in valid:
            raise ConfigError(path, unknown("value", value, map(str, valid)))
    return value


def _struct(value: Any, fields: Sequence[inspect.Field], path: str, errors: ConfigErrors) -> Any:
    """A name that is required and not sound is left empty."""
    types, kept = {field.encode_name: field.type for field in fields}, {}
    blanks = {
        x.encode_name: "" for x in fields if x.required and isinstance(x.type, inspect.StrType)
    }
    if not isinstance(value, Mapping | None):
        try:
            msgspec.convert(value, dict)
        except msgspec.ValidationError as error:
            errors.append(ConfigError(path, _in_words(str(error))[1]))
        return blanks
    for name, item in (value or {}).items():
        with errors.noting():
            if name not in types:
                raise ConfigError(path, unknown("field", str(name), types))
            if item is not None:
                kept[name] = _checked(item, types[name], child(path, name), errors)
    # One that is misspelt has been reported.
    if (value or {}).keys() <= types.keys():
        lacking = (x for x in blanks if (value or {}).get(x) in (None, ""))
        errors += (ConfigError(child(path, name), "is required") for name in lacking)
    return blanks | kept
