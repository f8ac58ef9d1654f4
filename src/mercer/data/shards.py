"""A table whose shards only Dask's workers read: partitions, files, or a file's row groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mercer.data import lazy
from mercer.data.arrays import is_frame
from mercer.data.files import ParquetPart
from mercer.data.parts import Part, Piece
from mercer.data.paths import find_files, is_path
from mercer.data.source import (
    Source,
    check_same_columns,
    memory_part,
    naming,
    open_file,
    open_source,
)
from mercer.engine.cluster import reduce_on_workers
from mercer.inputs import Data

T = TypeVar("T")

Shard: TypeAlias = tuple[Any, ...]
"""A function that gives a part, and then its arguments, which may be `Delayed`."""


@dataclass(frozen=True, eq=False)
class ShardedSource(Source):
    """Here `parts` give names and metadata alone. The rows are in `shards`."""

    shards: Sequence[Shard] = ()

    def pieces(self, keys: Sequence[str]) -> Iterator[Piece]:
        raise TypeError(f"{self.name} is read by Dask's workers alone")

    def reduce(self, function: Callable[[Source], T], combine: Callable[[Iterable[T]], T]) -> T:
        return reduce_on_workers(partial(_apply, function, self.empty), self.shards, combine)

    @property
    def empty(self) -> Source:
        """What a worker needs to know of this source."""
        return Source(self.name, [], self.names, where=self.where, aliases=self.aliases)


def open_shards(data: Data, name: str) -> ShardedSource:
    """A Dask collection, or a path that the workers see too, as a source."""
    source = open_source(lazy.stand_in(data), name)
    shards: list[Shard]
    if is_path(data):
        files = zip(find_files(data), source.parts, strict=True)
        shards = [
            (partial(_file_part, file.absolute(), _constants(part), row_groups),)
            for file, part in files
            for row_groups in (_runs(part) if isinstance(part, ParquetPart) else [None])
        ]
    else:
        partitions = (
            data.to_delayed()
            if is_frame(data)
            else lazy.lazy_matrix(data, name).to_delayed().ravel()
        )
        shards = [
            (partial(_partition, source.parts[0], f"partition {index} of {name}"), partition)
            for index, partition in enumerate(partitions)
        ]
    return ShardedSource(**vars(source), shards=shards)


def open_shard(empty: Source, open_part: Callable[..., Part], *arguments: Any) -> Source:
    """On a worker, one shard as a source. Its rows are numbered from 0."""
    return replace(empty, parts=[open_part(*arguments)])


def _runs(part: ParquetPart) -> list[list[int]]:
    """The file's row groups, in runs of about a block's size."""
    sizes = [part.metadata.row_group(group).num_rows for group in part.row_groups]
    runs = (np.cumsum(sizes) - sizes) // lazy.block_rows(len(part.names))
    return [list(groups) for _, groups in groupby(part.row_groups, runs.__getitem__)] or [[]]


def _constants(part: Part) -> dict[str, str]:
    return {part.names[key]: value for key, value in part.constants.items()}


def _file_part(path: Path, constants: dict[str, str], row_groups: list[int] | None) -> Part:
    if not path.is_file():
        raise ValueError(f"a worker cannot see {path}; every machine needs it under that path")
    part = open_file(path, keep=False)
    for column, value in constants.items():
        part.add_constant(column, value)
    if isinstance(part, ParquetPart) and row_groups is not None:
        with naming(part.name):
            part.narrow(row_groups)
    return part


def _partition(expected: Part, name: str, rows: Data) -> Part:
    part = memory_part(rows, name)
    check_same_columns(part, expected)
    return part


def _apply(function: Callable[[Source], T], empty: Source, *shard: Any) -> T:
    return function(open_shard(empty, *shard))
