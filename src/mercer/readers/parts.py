"""A table in memory, or one file of a table, as Arrow batches."""

import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Integers, check_finite, column_key, is_table
from mercer.readers.arrow import Array, Records, from_numpy, from_texts, without_views
from mercer.readers.cells import forget_cells, unquoted
from mercer.readers.frames import flattened, to_arrow
from mercer.readers.parse import Spelling, find_spelling
from mercer.readers.selection import keyed
from mercer.runtime.threads import batch_rows

MAX_COLUMNS = 20_000

Piece: TypeAlias = tuple[dict[str, Array], Integers]
"""Some columns of consecutive rows, by key, and the rows' places in their source."""
Batches: TypeAlias = Iterator[tuple[list[Array], Integers]]
"""What a reader gives: each batch's columns in order, and its rows' places in the part."""


class Part(ABC):
    """One file or one table in memory. `names` maps each column's key to its name, in order.

    A reader of files is a subclass that is made from a path, and is listed in `paths.FORMATS`.
    """

    rows: int | None = None
    """The number of rows, if it is known without reading them."""
    positional = False
    """Whether the names are made up, so that columns match by position."""
    omits_blanks = False
    """Whether a column that another file has, and this one lacks, is blank here, as in JSON."""
    keep = False
    """Whether the rows are few enough to be kept in memory, if they are slow to parse."""
    separator = ","

    def __init__(self, name: str, names: Sequence[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{name} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
        if not names:
            raise ValueError(f"{name} has no columns")
        names = [unquoted(one.strip()) or f"Unnamed: {place}" for place, one in enumerate(names)]
        if repeated := [one for one, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{name} has more than one column named {repeated[0]!r}; rename one")
        self.names = keyed(names)
        self.places = {key: place for place, key in enumerate(self.names)}
        self.constants: dict[str, str] = {}
        self.name = name
        self.notes: list[str] = []
        weakref.finalize(self, forget_cells)

    @abstractmethod
    def read(self, places: list[int]) -> Batches:
        """The columns at `places`. Every call gives the same rows, in the same order."""

    def add_constants(self, columns: Iterable[tuple[str, str]]) -> None:
        """Add columns that have one value, by name, unless the part has them already."""
        for name, value in columns:
            if name not in self.names and (key := column_key(name)) not in self.names:
                self.names[key], self.constants[key] = name, value

    def summary(self, key: str) -> Array | None:
        """Values that stand for a whole column of numbers, if they are known without reading it."""
        return None

    def pieces(self, keys: Sequence[str]) -> Iterator[Piece]:
        """The columns `keys`, with numbers and blanks in their standard spelling."""
        spelling = self.spelling
        stored = [key for key in keys if key in self.places] or list(self.places)[:1]
        for arrays, rows in self.read([self.places[key] for key in stored]):
            columns = dict(zip(stored, map(spelling.standard, stored, arrays), strict=True))
            for key, value in self.constants.items():
                columns[key] = from_texts([value]).take(from_numpy(np.zeros_like(rows)))
            yield {key: columns[key] for key in keys}, rows

    @cached_property
    def spelling(self) -> Spelling:
        for arrays, _ in self.read(list(self.places.values())):
            columns = dict(zip(self.places, arrays, strict=True))
            return find_spelling(columns, self.name, self.separator)
        return Spelling()


class TextPart(Part):
    """A file whose columns can only be parsed all together. With `keep`, it is parsed once."""

    _kept: list[tuple[list[Array], Integers]] | None = None

    @abstractmethod
    def parse(self) -> Batches:
        """Every column."""

    def read(self, places: list[int]) -> Batches:
        if self.keep and self._kept is None:
            self._kept = list(self.parse())
        for arrays, rows in self.parse() if self._kept is None else self._kept:
            yield [arrays[place] for place in places], rows


class FramePart(Part):
    """A pandas, Polars or Arrow table, or a single column of one."""

    def __init__(self, data: object, name: str) -> None:
        self.positional = not is_table(data)
        self.table = flattened(to_arrow(data, name))
        self.rows = len(self.table)
        super().__init__(name, self.table.column_names)

    def read(self, places: list[int]) -> Batches:
        return numbered(self.table.select(places).to_batches(batch_rows(1)))


class ArrayPart(Part):
    """An array that stands beside a table or other files. NaN is an error, as in any array."""

    positional = True

    def __init__(self, array: NDArray[Any], name: str) -> None:
        super().__init__(name, [str(place) for place in range(array.shape[1])])
        self.array = array
        self.rows = len(array)

    def read(self, places: list[int]) -> Batches:
        step = batch_rows(self.array.shape[1])
        for start in range(0, len(self.array), step):
            rows = self.array[start : start + step]
            check_finite(rows, self.name, start=start)
            yield [from_numpy(rows[:, place]) for place in places], start + np.arange(len(rows))


def numbered(batches: Iterable[Records]) -> Batches:
    """Record batches, with their rows numbered from 0."""
    start = 0
    for batch in batches:
        yield list(map(without_views, batch.columns)), np.arange(start, start + len(batch))
        start += len(batch)
