"""A table in memory, or one file of a table, as Arrow batches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Data, Integers, check_finite, column_key, is_table
from mercer.readers.arrow import Array, Records, from_numpy, from_texts, without_views
from mercer.readers.cells import unquoted
from mercer.readers.frames import flattened, to_arrow
from mercer.readers.selection import keyed
from mercer.readers.spelling import Spelling, find_spelling
from mercer.runtime.threads import batch_rows

MAX_COLUMNS = 20_000

Piece: TypeAlias = tuple[dict[str, Array], Integers]
"""Some columns of consecutive rows, by key, and the rows' places in their source."""


class Part(ABC):
    """Rows with named columns. `names` maps each column's key to its name, in order."""

    rows: int | None = None
    """The number of rows, if it is known without reading them."""
    positional = False
    """Whether the names are made up, so that columns match by position."""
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

    @abstractmethod
    def read(self, places: list[int]) -> Iterator[tuple[list[Array], Integers]]:
        """The columns at `places`, a batch at a time, with the rows' places in the part."""

    def add_constant(self, name: str, value: str) -> None:
        """Add a column with one value, unless the part has a column of that name."""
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
            columns = {
                key: spelling.standard(key, one) for key, one in zip(stored, arrays, strict=True)
            }
            for key, value in self.constants.items():
                columns[key] = from_texts([value]).take(from_numpy(np.zeros_like(rows)))
            yield {key: columns[key] for key in keys}, rows

    @cached_property
    def spelling(self) -> Spelling:
        for arrays, _ in self.read(list(self.places.values())):
            return find_spelling(
                dict(zip(self.places, arrays, strict=True)), self.name, self.separator
            )
        return Spelling()


class FramePart(Part):
    """A pandas, Polars or Arrow table, or a single column of one."""

    def __init__(self, data: Data, name: str) -> None:
        self.positional = not is_table(data)
        self.table = flattened(to_arrow(data, name))
        self.rows = len(self.table)
        super().__init__(name, self.table.column_names)

    def read(self, places: list[int]) -> Iterator[tuple[list[Array], Integers]]:
        return numbered(self.table.select(places).to_batches(batch_rows(1)))


class ArrayPart(Part):
    """An array that stands beside a table or other files. NaN is an error, as in any array."""

    positional = True

    def __init__(self, array: NDArray[Any], name: str) -> None:
        super().__init__(name, [str(place) for place in range(array.shape[1])])
        self.array = array
        self.rows = len(array)

    def read(self, places: list[int]) -> Iterator[tuple[list[Array], Integers]]:
        step = batch_rows(self.array.shape[1])
        for start in range(0, len(self.array), step):
            rows = self.array[start : start + step]
            check_finite(rows, self.name, start=start)
            yield [from_numpy(rows[:, place]) for place in places], start + np.arange(len(rows))


def numbered(batches: Iterable[Records]) -> Iterator[tuple[list[Array], Integers]]:
    """Each batch's columns, with its rows' places."""
    start = 0
    for batch in batches:
        yield list(map(without_views, batch.columns)), np.arange(start, start + len(batch))
        start += len(batch)
