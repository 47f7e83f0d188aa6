"""Plain values to structs. msgspec validates; this adds suggestions, paths and plain words."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler.config.errors import ConfigError, child, quoted, unknown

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


def decode(value: Any, into: type[T], path: str = "") -> T:
    try:
        return msgspec.convert(_checked(value, _type_info(into), path), into)
    except msgspec.ValidationError as error:
        cause, inner = str(error), ""
        if located := re.fullmatch(r"(.*) - at `\$\.?(.*)`", cause, re.DOTALL):
            cause, inner = located.groups()
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
            inner, cause = child(inner, missing[1]), "is required"
        for said, plain in _WORDS.items():
            cause = re.sub(said, plain, cause)
        # A plugin's check of its args names the field, as "field: cause".
        if named := re.fullmatch(r"([\w.\[\]]+): (.*)", cause, re.DOTALL):
            inner, cause = child(inner, named[1]), named[2]
        raise ConfigError(child(path, inner), cause) from None


def _checked(value: Any, expected: inspect.Type, path: str) -> Any:
    """Refuses unknown names, even where a struct would skip them. A null is as good as absent."""
    match expected, value:
        case _, str() if not value.isprintable():
            raise ConfigError(path, f"{quoted(value)} has a control or invisible character")
        case inspect.UnionType(types=(optional, inspect.NoneType())), _:
            return _checked(value, optional, path)
        case inspect.StructType(), None:
            return {}
        case inspect.StructType(fields=fields), Mapping():
            types = {field.encode_name: field.type for field in fields}
            for name in value:
                if name not in types:
                    raise ConfigError(path, unknown("field", str(name), types))
            return {
                name: _checked(item, types[name], child(path, name))
                for name, item in value.items()
                if item is not None
            }
        case inspect.VarTupleType(item_type=item_type), list() | tuple():
            return [_checked(item, item_type, f"{path}[{i}]") for i, item in enumerate(value)]
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
        case inspect.LiteralType(values=valid), str() if value not in valid:
            raise ConfigError(path, unknown("value", value, map(str, valid)))
    return value
