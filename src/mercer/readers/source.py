"""A table, in memory or in any number of files, as pieces that can be read again and again."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mercer.inputs import Data, as_matrix, is_frame
from mercer.readers.arrow import from_numpy
from mercer.readers.cells import level_key
from mercer.readers.csv import CsvPart
from mercer.readers.formats import JsonPart, ParquetPart, SheetPart, TextPart
from mercer.readers.parse import distinct_labels
from mercer.readers.parts import ArrayPart, FramePart, Part, Piece
from mercer.readers.paths import (
    file_format,
    find_files,
    is_gzip,
    is_path,
    load_array,
    partition_values,
)
from mercer.readers.selection import Wanted, find_keys, listed

T = TypeVar("T")

KEPT_BYTES = 1 << 26
"""Text files up to this size in all are parsed once, and kept."""
READERS: dict[str, Callable[[Path], Part]] = {
    "csv": CsvPart,
    "parquet": ParquetPart,
    "json": JsonPart,
    "sheet": SheetPart,
    "npy": lambda path: ArrayPart(load_array(path), str(path)),
}


@dataclass(frozen=True, eq=False)
class Source:
    """The rows of `parts`, or those whose column `where[0]` has the level key `where[1]`.

    `names` maps each column's key to its name, and `aliases` to the parts' key, if that differs.
    """

    name: str
    parts: Sequence[Part]
    names: dict[str, str]
    first_row: int = 0
    where: tuple[str, str] | None = None
    aliases: dict[str, str] | None = None
    shards: Sequence[tuple[Any, ...]] | None = None
    """For a table that Dask's workers read: a function that gives each part, and its arguments."""

    def pieces(self, keys: Sequence[str]) -> Iterator[Piece]:
        """The columns `keys`, with the rows' numbers, which run on from one part to the next."""
        keys = list(dict.fromkeys([*keys, *(self.where or ())[:1]])) or list(self.names)[:1]
        own = [self.own_key(key) for key in keys]
        start = end = self.first_row
        for part in self.parts:
            with naming(part.name):
                for columns, rows in part.pieces(own):
                    if len(rows):
                        end = start + int(rows[-1]) + 1
                        yield self._selected(
                            dict(zip(keys, columns.values(), strict=True)), start + rows
                        )
            start = end

    def reduce(self, function: Callable[["Source"], T], combine: Callable[[Iterable[T]], T]) -> T:
        """`function` of this source. A cluster applies it to each shard, and combines those."""
        return function(self)

    def own_key(self, key: str) -> str:
        return self.aliases[key] if self.aliases else key

    def named_like(self, other: "Source") -> "Source":
        """This source with the names of the columns in the same positions of `other`."""
        return replace(
            self, names=other.names, aliases=dict(zip(other.names, self.names, strict=True))
        )

    def _selected(self, columns: dict[str, Data], rows: Data) -> Piece:
        if self.where is None:
            return columns, rows
        places, labels = distinct_labels(columns[self.where[0]])
        chosen = np.array([level_key(label) == self.where[1] for label in labels])[places]
        return taken((columns, rows), np.flatnonzero(chosen))


def open_source(data: Data, name: str) -> Source:
    """Any input as a source. Files are opened, and little more than their headers is read."""
    if not is_path(data):
        only = memory_part(data, name)
        return Source(name, [only], only.names)
    files = find_files(data)
    size = sum(file.stat().st_size * (5 if is_gzip(file) else 1) for file in files)
    parts = [open_file(file, keep=size <= KEPT_BYTES) for file in files]
    # A key that a row of JSON lacks is a blank, also where a whole part lacks it.
    every_key = {name: None for one in parts for name in one.names.values()}
    for file, part in zip(files, parts, strict=True):
        for column, value in partition_values(file, data):
            part.add_constant(column, value)
        for column in every_key if isinstance(part, JsonPart) else ():
            part.add_constant(column, "")
        check_same_columns(part, parts[0])
    return Source(str(data), parts, parts[0].names, first_row=1)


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


def memory_part(data: Data, name: str) -> Part:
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


def taken(piece: Piece, places: Data) -> Piece:
    """The rows of a piece at `places`."""
    indices = from_numpy(places)
    return {key: array.take(indices) for key, array in piece[0].items()}, piece[1][places]


@contextmanager
def naming(name: str) -> Iterator[None]:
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


def open_file(path: Path, *, keep: bool) -> Part:
    """One file as a part. With `keep`, text is parsed only once."""
    kind = file_format(path) or "csv"
    with naming(str(path)):
        part = READERS[kind](path)
    if isinstance(part, TextPart):
        part.keep = keep or kind == "sheet"
    return part
