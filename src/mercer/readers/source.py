"""A table as Arrow batches that can be read many times: a Source, and a Part for each file."""

import weakref
from abc import ABC, abstractmethod
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Integers, as_matrix, check_finite, column_key, is_frame, is_table
from mercer.readers.arrow import (
    Array,
    Records,
    flattened,
    from_numpy,
    from_texts,
    to_arrow,
    without_views,
)
from mercer.readers.cells import forget_cells, level_key, unquoted
from mercer.readers.parse import Spelling, distinct_labels, find_spelling
from mercer.readers.paths import (
    FORMATS,
    file_codec,
    file_suffix,
    find_files,
    is_path,
    partition_values,
)
from mercer.readers.selection import Wanted, find_keys, keyed, listed
from mercer.runtime.cluster import reduce_on_workers
from mercer.runtime.threads import batch_rows

MAX_COLUMNS = 20_000

type Piece = tuple[dict[str, Array], Integers]
"""Some columns of consecutive rows, by key, and the rows' places in their source."""
type Batches = Iterator[tuple[list[Array], Integers]]
"""What a reader gives: each batch's columns in order, and its rows' places in the part."""


type Shard = tuple[Any, ...]
"""A function that opens a part on one of Dask's workers, then its arguments, perhaps `Delayed`."""

KEPT_BYTES = 1 << 26
"""Text files up to this size in all are parsed once, and kept. Compressed ones count five-fold."""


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
            columns = dict(
                zip(stored, map(spelling.standard, stored, arrays, strict=True), strict=True)
            )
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


@dataclass(frozen=True, eq=False)
class Source:
    """The rows of `parts`, or those whose column `where[0]` has the level key `where[1]`.

    `names` maps each column's key to its name, and `aliases` to the parts' key, if that differs.
    With `shards`, Dask's workers read the rows, and `parts` give only names and metadata.
    """

    name: str
    parts: Sequence[Part]
    names: dict[str, str]
    first_row: int = 0
    where: tuple[str, str] | None = None
    aliases: dict[str, str] | None = None
    shards: Sequence[Shard] | None = None

    @property
    def rows(self) -> int | None:
        """The number of rows, if it is known without reading them. No row is then left out."""
        known = [part.rows for part in self.parts if part.rows is not None]
        return sum(known) if self.where is None and len(known) == len(self.parts) else None

    def pieces(self, keys: Sequence[str]) -> Iterator[Piece]:
        """The columns `keys`, with the rows' numbers, which run on from one part to the next."""
        if self.shards is not None:
            raise TypeError(f"{self.name} is read by Dask's workers alone")
        keys = list(dict.fromkeys([*keys, *(self.where or ())[:1]])) or list(self.names)[:1]
        own = [self.own_key(key) for key in keys]
        start = end = self.first_row
        for part in self.parts:
            with errors_naming(part.name):
                for columns, rows in part.pieces(own):
                    if len(rows):
                        end = start + int(rows[-1]) + 1
                        renamed = dict(zip(keys, columns.values(), strict=True))
                        yield self._selected((renamed, start + rows))
            start = end

    def reduce[T](self, function: Callable[[Source], T], combine: Callable[[Iterable[T]], T]) -> T:
        """`function` of this source, or `combine` of its results for the shards, on the workers."""
        if self.shards is None:
            return function(self)
        empty = self.without_rows()
        return reduce_on_workers(lambda *one: function(empty.of_shard(*one)), self.shards, combine)

    def without_rows(self) -> Source:
        """What a worker needs to know of this source."""
        return replace(self, parts=[], first_row=0, shards=None)

    def of_shard(self, open_part: Callable[..., Part], *arguments: Any) -> Source:
        """On a worker, this source with one shard's rows."""
        return replace(self, parts=[open_part(*arguments)])

    def own_key(self, key: str) -> str:
        return self.aliases[key] if self.aliases else key

    def _selected(self, piece: Piece) -> Piece:
        if self.where is None:
            return piece
        places, labels = distinct_labels(piece[0][self.where[0]])
        chosen = np.array([level_key(label) == self.where[1] for label in labels])[places]
        return taken(piece, np.flatnonzero(chosen))


def open_source(data: object, name: str) -> Source:
    """Any input as a source. Files are opened, and little more than their headers is read."""
    if not is_path(data):
        only = memory_part(data, name)
        return Source(name, [only], only.names)
    files = find_files(data)
    size = sum(file.stat().st_size * (5 if file_codec(file) else 1) for file in files)
    parts = [open_file(file) for file in files]
    blanks = {column: "" for part in parts for column in part.names.values()}
    for file, part in zip(files, parts, strict=True):
        part.keep |= size <= KEPT_BYTES
        part.add_constants(partition_values(file, data))
        part.add_constants(blanks.items() if part.omits_blanks else ())
        check_same_columns(part, parts[0])
    return Source(str(data), parts, parts[0].names, first_row=1)


def open_file(path: Path) -> Part:
    """One file as a part. A name that shows no format is taken for a CSV file's."""
    reader: Callable[[Path], Part] = resolve_name(FORMATS.get(file_suffix(path), FORMATS[".csv"]))
    with errors_naming(str(path)):
        return reader(path)


def match_columns(sources: Sequence[Source]) -> list[Source]:
    """Give a column one key in all sources. One with no names of its own takes another's."""
    model = min(sources, key=lambda source: source.parts[0].positional)
    # Names that any source tells apart by case are told apart in all.
    twins = {column_key(key) for one in sources for key in one.names if key != column_key(key)}

    def renamed(source: Source) -> Source:
        names = (model if source.parts[0].positional else source).names
        if len(names) != len(source.names):
            widths = " and ".join(f"{one.name} has {len(one.names)}" for one in sources)
            raise ValueError(f"columns without names are matched by position, but {widths}")
        if names.keys() == source.names.keys():
            names = source.names
        names = {name if key in twins else key: name for key, name in names.items()}
        return replace(source, names=names, aliases=dict(zip(names, source.names, strict=True)))

    return list(map(renamed, sources))


def keys_named(
    sources: Sequence[Source], wanted: Wanted, option: str, *, in_all: bool = True
) -> list[str]:
    """The keys of the columns that an option names. With `in_all`, each is in every source."""
    names = dict(ChainMap(*(source.names for source in sources)))
    keys = find_keys(names, wanted, option)
    for source in sources if in_all else ():
        if absent := [names[key] for key in keys if key not in source.names]:
            raise ValueError(f"{option} names {listed(absent)}, which {source.name} does not have")
    return keys


def memory_part(data: object, name: str) -> Part:
    """A table or an array as a part."""
    return FramePart(data, name) if is_frame(data) else ArrayPart(as_matrix(data, name), name)


def check_same_columns(part: Part, first: Part) -> None:
    """Refuse a part of a table whose columns are not those of the first."""
    if differing := part.names.keys() ^ first.names.keys():
        names = sorted((first.names | part.names)[key] for key in differing)
        raise ValueError(
            f"the columns of {part.name} disagree with those of {first.name}: "
            f"only one of them has {listed(names)}"
        )


def taken(piece: Piece, places: Integers) -> Piece:
    """The rows of a piece at `places`."""
    indices = from_numpy(places)
    return {key: array.take(indices) for key, array in piece[0].items()}, piece[1][places]


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Turn a reader's failure into an error that names the file. Each library has its own kinds."""
    try:
        yield
    except Exception as error:
        if type(error) in (ValueError, TypeError, MemoryError):
            raise
        cause = str(error).strip().partition("\n")[0][:300]
        raise ValueError(
            f"{name} cannot be read, and may be cut short or corrupt: {cause}"
        ) from error
