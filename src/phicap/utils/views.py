"""Sequences that make each item when it is asked for, so that millions take little memory."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
S = TypeVar("S")
Rows = NDArray[np.int32]
ROWS_PER_BLOCK = 4096


class View(Sequence[T]):
    """Shows some rows of a larger store. A slice of it is a view too."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @abstractmethod
    def item(self, row: int) -> T:
        """Returns the item in that row of the store."""

    @abstractmethod
    def with_rows(self, rows: Rows) -> Self:
        """Returns a view of other rows of the same store."""

    def only(self, places: slice | NDArray[Any]) -> Self:
        """Returns the view with only the items that a slice, a mask or an array of places picks."""
        return self.with_rows(self.rows[places])

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, place: int) -> T: ...

    @overload
    def __getitem__(self, place: slice) -> Self: ...

    def __getitem__(self, place: int | slice) -> T | Self:
        return self.only(place) if isinstance(place, slice) else self.item(int(self.rows[place]))

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), ROWS_PER_BLOCK):
            yield from map(self.item, self.rows[start : start + ROWS_PER_BLOCK].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self[:3])}, {len(self):,} in all)"


class Mapped(Sequence[T], Generic[S, T]):
    """Is to a sequence what `map` is to an iterable."""

    def __init__(self, function: Callable[[S], T], items: Sequence[S]) -> None:
        self._function = function
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, place: int) -> T: ...

    @overload
    def __getitem__(self, place: slice) -> Sequence[T]: ...

    def __getitem__(self, place: int | slice) -> T | Sequence[T]:
        if isinstance(place, slice):
            return Mapped(self._function, self._items[place])
        return self._function(self._items[place])

    def __iter__(self) -> Iterator[T]:
        return map(self._function, self._items)


def chained(first: Sequence[T], second: Sequence[T]) -> Sequence[T]:
    """Returns one sequence after the other, and copies neither."""

    def item(place: int) -> T:
        return first[place] if place < len(first) else second[place - len(first)]

    return Mapped(item, range(len(first) + len(second))) if second else first


def all_rows(count: int) -> Rows:
    return np.arange(count, dtype=np.int32)


def evenly(count: int, most: int) -> Sequence[int]:
    """Returns all places below `count`, or `most` of them at even steps."""
    chosen = min(count, most)
    return [place * count // chosen for place in range(chosen)]


def sample_of(items: Sequence[T], most: int) -> list[T]:
    """Returns all items, or `most` of them at even steps."""
    return [items[place] for place in evenly(len(items), most)]
