"""Caches of parts of objects. They hold so many entries, which must not all be huge."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# The bytes of large manifests that may outlive their objects in a cache. Decoded, they are ten
# times as many.
MOST_BULK = 4 * 2**20

_clearers: list[Callable[[], None]] = []
_bulk = 0


def cached(function: F) -> F:
    cache = lru_cache(maxsize=8192, typed=True)(function)
    _clearers.append(cache.cache_clear)
    return cast(F, cache)


def note_bulk(size: int) -> None:
    """Parts of a large manifest have passed through the caches."""
    global _bulk
    _bulk += size
    if _bulk > MOST_BULK:
        _bulk = 0
        for clear in _clearers:
            clear()
