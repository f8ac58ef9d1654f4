"""A table, in memory or in any number of files, as pieces that can be read again and again."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mercer.inputs import Integers, as_matrix, is_frame
from mercer.readers.arrow import from_numpy
from mercer.readers.cells import level_key
from mercer.readers.parse import distinct_labels
from mercer.readers.parts import ArrayPart, FramePart, Part, Piece
from mercer.readers.paths import (
    FORMATS,
    file_codec,
    file_suffix,
    find_files,
    is_path,
    partition_values,
)
from mercer.readers.selection import Wanted, find_keys, listed
from mercer.runtime.cluster import reduce_on_workers

T = TypeVar("T")

Shard: TypeAlias = tuple[Any, ...]
"""A function that opens a part on one of Dask's workers, then its arguments, perhaps `Delayed`."""

KEPT_BYTES = 1 << 26
"""Text files up to this size in all are parsed once, and kept. Compressed ones count five-fold."""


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

    def reduce(self, function: Callable[["Source"], T], combine: Callable[[Iterable[T]], T]) -> T:
        """`function` of this source, or `combine` of its results for the shards, on the workers."""
        if self.shards is None:
            return function(self)
        empty = self.without_rows()
        return reduce_on_workers(lambda *one: function(empty.of_shard(*one)), self.shards, combine)

    def without_rows(self) -> "Source":
        """What a worker needs to know of this source."""
        return replace(self, parts=[], first_row=0, shards=None)

    def of_shard(self, open_part: Callable[..., Part], *arguments: Any) -> "Source":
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


def match_by_position(sources: Sequence[Source]) -> list[Source]:
    """Give each source that has no column names of its own those of another."""
    model = min(sources, key=lambda source: source.parts[0].positional)

    def renamed(source: Source) -> Source:
        if not source.parts[0].positional or source.names.keys() == model.names.keys():
            return source
        if len(source.names) != len(model.names):
            widths = " and ".join(f"{one.name} has {len(one.names)}" for one in sources)
            raise ValueError(f"columns without names are matched by position, but {widths}")
        aliases = dict(zip(model.names, source.names, strict=True))
        return replace(source, names=model.names, aliases=aliases)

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
