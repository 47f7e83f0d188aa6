"""Objects in numbered rows, seen as numpy columns.

A column is named by the function that reads it off one object, and is built the first time that
somebody asks. The table logs which rows change, and a column catches up with that log when it is
next read. So a change costs the same however many columns there are, a column that nobody reads
costs nothing, and no reader has an index of its own to keep right.

Anybody can make up a label key or a resource name. So a column for such a key is `keyed`: it is
built from the rows that have the key, not at all if none has, and never displaces another kind.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, KeysView, Sequence
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.objects.caches import MOST_BULK

T = TypeVar("T")
D = TypeVar("D")
V = TypeVar("V", bound=Hashable)
F = TypeVar("F", bound=Callable[..., Any])
X = TypeVar("X", bound="Index")
Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

MAX_COLUMNS = 256
VACANT = 0
# A key is rare if under one row in so many has it. So many columns of rare keys are kept.
_RARE = 64
# A small table keeps more columns of common keys than MAX_COLUMNS, up to so many cells.
_MOST_CELLS = 2**22

_Name = tuple[Callable[..., Any], tuple[Hashable, ...], type[np.generic] | None]
Keys = Callable[[Any], tuple[Hashable, ...]]
_KEYS: dict[object, Keys] = {}


def keyed(keys: Keys) -> Callable[[F], F]:
    """Declares that `read(item, key)` is 0 or None unless the key is among `keys(item)`."""

    def declare(read: F) -> F:
        _KEYS[read] = keys
        return read

    return declare


class Index(Protocol):
    """Of a column's distinct values. Some may be of rows that have gone."""

    def add(self, value: Any, code: int, /) -> None: ...


class KeyIndex:
    """For values that are tuples of keys: by key, the codes of those that have it."""

    def __init__(self) -> None:
        self.codes: dict[Hashable, list[int]] = {}

    def add(self, keys: tuple[Hashable, ...], code: int) -> None:
        for key in keys:
            self.codes.setdefault(key, []).append(code)


class _Column:
    """Numbers, or with `ids` the codes of any values. A vacant row holds 0."""

    __slots__ = ("array", "ids", "indexes", "read_at", "version")

    def __init__(self, dtype: type[np.generic] | None) -> None:
        self.array: NDArray[Any] = np.zeros(0, dtype or np.int64)
        self.ids: dict[Any, int] | None = None if dtype else {}
        # By its class: an index, and how many of the values it has been given.
        self.indexes: dict[object, tuple[Any, int]] = {}
        self.version = -1
        self.read_at = 0


class _Holders:
    """For keys of which an object has many: the rows that hold each, as the bits of a number."""

    __slots__ = ("bits", "seen", "version")

    def __init__(self) -> None:
        self.bits: dict[Hashable, int] = {}
        self.seen: dict[int, Any] = {}
        self.version = -1


class Table(Generic[T]):
    def __init__(self) -> None:
        self.items: list[T | None] = []
        self.version = 0
        self._rows: dict[str, int] = {}
        self._vacant: list[int] = []
        self._log: list[int] = []
        self._columns: dict[_Name, _Column] = {}
        # The same by kind, for a new column displaces only one of its own.
        self._plain: dict[_Name, _Column] = {}
        self._common: dict[_Name, _Column] = {}
        self._rare: dict[_Name, _Column] = {}
        # By dtype, for the keys that no row has.
        self._blank: dict[object, _Column] = {}
        self._holders: dict[object, _Holders] = {}
        self._reads = 0
        # The `bulk` of the items that have one: of those here, and of those that columns may keep.
        self._bulk = self._bulk_gone = 0
        self._derived: dict[tuple[object, ...], Any] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, key: str) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[T]:
        return (item for item in self.items if item is not None)

    def __getitem__(self, row: int | np.integer[Any]) -> T:
        item = self.items[row]
        assert item is not None
        return item

    def keys(self) -> Iterable[str]:
        return self._rows.keys()

    def row(self, key: str) -> int:
        return self._rows[key]

    def get(self, key: str) -> T | None:
        row = self._rows.get(key)
        return None if row is None else self.items[row]

    def put(self, key: str, item: T | None) -> None:
        """Set or, with None, remove. A key keeps its row for as long as it is present."""
        row = self._rows.get(key)
        if row is None:
            if item is None:
                return
            # Last freed, first taken: undoing a removal then gives the same row back.
            row = self._rows[key] = self._vacant.pop() if self._vacant else len(self.items)
            if row == len(self.items):
                self.items.append(None)
        elif item is None:
            del self._rows[key]
            self._vacant.append(row)
        if hasattr(item or self.items[row], "bulk"):
            self._weigh(self.items[row], item)
        self.items[row] = item
        self._log.append(row)
        self.version += 1
        self._derived.clear()
        if len(self._log) > 2 * len(self.items) + 1024:
            # A column that far behind is as quickly built anew.
            del self._log[: len(self._log) // 2]
            oldest = self.version - len(self._log)
            self._drop(lambda column: column.version < oldest)

    def _weigh(self, old: Any, new: Any) -> None:
        """A column keeps the values of rows that have gone, which must not be many huge ones."""
        gone = old.bulk if old else 0
        self._bulk += (new.bulk if new else 0) - gone
        self._bulk_gone += gone
        if self._bulk_gone > self._bulk + MOST_BULK:
            self._bulk_gone = 0
            self._drop(lambda column: column.ids is not None)

    def _drop(self, unwanted: Callable[[_Column], bool]) -> None:
        for kind in (self._plain, self._common, self._rare):
            for name in [name for name, column in kind.items() if unwanted(column)]:
                del kind[name], self._columns[name]

    def column(
        self, read: Callable[..., Any], args: tuple[Hashable, ...], dtype: type[np.generic] | None
    ) -> _Column:
        column = self._columns.get((read, args, dtype))
        if column is None:
            column = self._build((read, args, dtype))
        elif column.version != self.version:
            if column.ids is not None and len(column.ids) > 2 * len(self.items) + 64:
                # Values such as a Job's name come and go, and would pile up.
                self._drop(lambda each: each is column)
                column = self._build((read, args, dtype))
            else:
                self._read(column, read, args, self.changed_since(column.version))
        self._reads = column.read_at = self._reads + 1
        return column

    def _build(self, name: _Name) -> _Column:
        read, args, dtype = name
        rows: Sequence[int] = range(len(self.items))
        kind, most = self._plain, MAX_COLUMNS
        if keys := _KEYS.get(read):
            every = self.all()
            if args[0] not in every.keys(keys):
                blank = self._blank.get(dtype) or self._blank.setdefault(dtype, _Column(dtype))
                self._read(blank, read, args, ())
                return blank
            rows = every.having(keys, args).nonzero()[0].tolist()
            kind, most = self._common, max(MAX_COLUMNS, _MOST_CELLS // (every.size + 1024))
            if len(rows) * _RARE < every.size:
                kind, most = self._rare, _RARE
        column = _Column(dtype)
        self._read(column, read, args, rows)
        if len(kind) >= most:
            oldest = min(kind, key=lambda each: kind[each].read_at)
            del kind[oldest], self._columns[oldest]
        kind[name] = self._columns[name] = column
        return column

    def _read(
        self,
        column: _Column,
        read: Callable[..., Any],
        args: tuple[Hashable, ...],
        rows: Sequence[int],
    ) -> None:
        items, ids = self.items, column.ids
        if len(column.array) < len(items):
            grown = np.zeros(len(items) + len(items) // 4, column.array.dtype)
            grown[: len(column.array)] = column.array
            column.array = grown
        array = column.array
        for row in rows:
            item = items[row]
            if item is None:
                array[row] = VACANT
            elif ids is None:
                array[row] = read(item, *args)
            elif (value := read(item, *args)) is None and read in _KEYS:
                array[row] = VACANT
            else:
                array[row] = ids.setdefault(value, len(ids) + 1)
        column.version = self.version

    def derived(self, derive: Callable[..., D], *args: Hashable) -> D:
        """`derive(all rows, *args)`, which must not be changed. It is kept until a row changes."""
        key = derive, args
        if (found := self._derived.get(key, self)) is self:
            if len(self._derived) >= MAX_COLUMNS:
                del self._derived[next(iter(self._derived))]
            found = self._derived[key] = derive(self.all(), *args)
        return cast(D, found)

    def forget_derived(self) -> None:
        self._derived.clear()

    def changed_since(self, version: int) -> Sequence[int]:
        """Rows, some perhaps twice or unchanged. `version` is an earlier one."""
        behind = self.version - version
        return self._log[-behind:] if behind <= len(self._log) else range(len(self.items))

    def holding(self, read: Callable[[T], Iterable[V]], key: V) -> Mask | None:
        """The rows among whose `read(item)` the key is, or None if there is none."""
        holders = self._holders.get(read) or self._holders.setdefault(read, _Holders())
        bits, seen = holders.bits, holders.seen
        for row in self.changed_since(holders.version) if holders.version < self.version else ():
            old, new, bit = seen.get(row), self.items[row], 1 << row
            seen[row] = new
            before, after = (set() if each is None else set(read(each)) for each in (old, new))
            for each in before ^ after:
                bits[each] = bits.get(each, 0) ^ bit
                if not bits[each]:
                    del bits[each]
        holders.version = self.version
        if key not in bits:
            return None
        packed = np.frombuffer(bits[key].to_bytes(len(self.items) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self.items), bitorder="little").view(np.bool_)

    def rows(self, keys: Iterable[str]) -> "Rows[T]":
        return Rows(self, np.fromiter(map(self.row, keys), np.int64))

    def all(self) -> "Rows[T]":
        """Every row, the vacant ones too: they read as 0 and meet no condition."""
        return Rows(self, slice(len(self.items)))


class Follower(Generic[T]):
    """Reads a table's log, for an index that columns cannot hold. The table can come later."""

    def __init__(self, table: Callable[[], Table[T]]) -> None:
        self._table = table
        self._seen: dict[int, T | None] = {}
        self._version = -1

    def changes(self) -> list[tuple[T, int]]:
        """Since the last call: each item that went with -1, and then each that came with 1."""
        table, gone, come = self._table(), [], []
        for row in table.changed_since(self._version) if self._version < table.version else ():
            old, new = self._seen.get(row), table.items[row]
            if old is not new:
                self._seen[row] = new
                gone += [] if old is None else [(old, -1)]
                come += [] if new is None else [(new, 1)]
        self._version = table.version
        return gone + come


def _occupied(item: object) -> bool:
    return True


class Rows(Generic[T]):
    """Some rows of a table. What it returns is read-only, and valid until the table changes.

    `read(item, *args)` must be a pure function that outlives the call: it is the column's name.
    """

    __slots__ = ("index", "size", "table")

    def __init__(self, table: Table[T], index: slice | Ints) -> None:
        self.table = table
        self.index = index
        self.size: int = index.stop if isinstance(index, slice) else len(index)

    @property
    def numbers(self) -> Ints:
        return np.arange(self.size) if isinstance(self.index, slice) else self.index

    def __iter__(self) -> Iterator[T]:
        return (self.table[row] for row in self.numbers.tolist())

    def only(self, chosen: Mask | Ints) -> "Rows[T]":
        if isinstance(self.index, slice) and chosen.dtype == np.bool_:
            return Rows(self.table, chosen.nonzero()[0])
        return Rows(self.table, self.numbers[chosen])

    def ints(self, read: Callable[..., int], *args: Hashable) -> Ints:
        return self.table.column(read, args, np.int64).array[self.index]

    def floats(self, read: Callable[..., float], *args: Hashable) -> Floats:
        return self.table.column(read, args, np.float64).array[self.index]

    def flags(self, read: Callable[..., bool], *args: Hashable) -> Mask:
        return self.table.column(read, args, np.bool_).array[self.index]

    def objects(self, read: Callable[[T], Any]) -> NDArray[np.object_]:
        return self.table.column(read, (), np.object_).array[self.index]

    def occupied(self) -> Mask:
        return self.flags(_occupied)

    def values(self, read: Callable[..., V], *args: Hashable) -> "Values[V]":
        column = self.table.column(read, args, None)
        assert column.ids is not None
        return Values(column.array[self.index], column.ids)

    def indexed(self, read: Callable[[T], Hashable], kind: Callable[[], X]) -> X:
        """An index of the whole table's `values(read)`. It lives as long as that column."""
        column = self.table.column(read, (), None)
        assert column.ids is not None
        index, known = column.indexes.get(kind) or (kind(), 0)
        if known < len(column.ids):
            for value, code in islice(reversed(column.ids.items()), len(column.ids) - known):
                index.add(value, code)
            column.indexes[kind] = index, len(column.ids)
        return cast(X, index)

    def keys(self, read: Keys) -> KeysView[Any]:
        """Every key that a row of the table has, and perhaps some that one had."""
        return self.indexed(read, KeyIndex).codes.keys()

    def having(self, read: Keys, keys: Iterable[Hashable]) -> Mask:
        """The rows that have one of these keys."""
        codes = self.indexed(read, KeyIndex).codes
        return self.values(read).coded([code for key in keys for code in codes.get(key, ())])


class Values(Generic[V]):
    """A column of values that repeat, as codes. Each distinct value is judged once."""

    __slots__ = ("codes", "ids")

    def __init__(self, codes: Ints, ids: dict[V, int]) -> None:
        self.codes = codes
        self.ids = ids

    def among(self, wanted: Iterable[V]) -> Mask:
        return self.coded([self.ids[value] for value in wanted if value in self.ids])

    def coded(self, codes: list[int] | Ints) -> Mask:
        if not len(codes):
            return np.zeros(len(self.codes), np.bool_)
        if len(codes) == 1:
            return np.equal(self.codes, codes[0])
        chosen = np.zeros(len(self.ids) + 1, np.bool_)
        chosen[codes] = True
        return chosen.take(self.codes)

    def map(self, judge: Callable[[V], float], dtype: type[np.generic]) -> NDArray[Any]:
        return np.array([VACANT, *map(judge, self.ids)], dtype).take(self.codes)

    def where(self, holds: Callable[[V], bool]) -> Mask:
        return self.among(filter(holds, self.ids))
