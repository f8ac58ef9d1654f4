"""Samples whose rows stay with Dask's workers. Each shard is read there as an ordinary sample.

A shard is a partition, a file, or some of a file's row groups.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mercer.data import lazy
from mercer.data.arrays import ArraySample, open_arrays
from mercer.data.sample import Batch, Dataset, Sample
from mercer.data.stream import TableSample
from mercer.inputs import Floats, Integers, as_matrix, check_digits, check_finite, is_dask, is_frame
from mercer.readers.formats import ParquetPart
from mercer.readers.parts import Part
from mercer.readers.paths import SharedPath, find_files, is_path, load_array
from mercer.readers.selection import Selection
from mercer.readers.source import (
    Shard,
    Source,
    check_same_columns,
    errors_naming,
    memory_part,
    open_file,
    open_source,
)
from mercer.runtime.cluster import joined, map_on_workers, reduce_on_workers

T = TypeVar("T")


def open_shards(data: Any, name: str) -> Source:
    """A Dask collection, or a path that the workers see too, as a source."""
    source = open_source(lazy.stand_in(data), name)
    shards: list[Shard] = []
    if is_path(data):
        for file, part in zip(find_files(data), source.parts, strict=True):
            constants = [(part.names[key], value) for key, value in part.constants.items()]
            runs = _row_group_runs(part) if isinstance(part, ParquetPart) else [None]
            shards += [(partial(_file_part, file.absolute(), constants, run),) for run in runs]
    else:
        rows = data if is_frame(data) else lazy.lazy_matrix(data, name)
        partitions = rows.to_delayed() if is_frame(data) else rows.to_delayed().ravel()
        for index, partition in enumerate(partitions):
            opener = partial(_partition, source.parts[0], f"partition {index} of {name}")
            shards.append((opener, partition))
    return replace(source, shards=shards)


def _row_group_runs(part: ParquetPart) -> list[list[int]]:
    """The file's row groups, in runs of about a block's size."""
    sizes = [part.metadata.row_group(group).num_rows for group in part.row_groups]
    runs = (np.cumsum(sizes) - sizes) // lazy.block_rows(len(part.names))
    return [list(groups) for _, groups in groupby(part.row_groups, runs.__getitem__)] or [[]]


def _file_part(path: Path, constants: list[tuple[str, str]], row_groups: list[int] | None) -> Part:
    if not path.is_file():
        raise ValueError(f"a worker cannot see {path}; every machine needs it under that path")
    part = open_file(path)
    part.add_constants(constants)
    if isinstance(part, ParquetPart) and row_groups is not None:
        with errors_naming(part.name):
            part.narrow(row_groups)
    return part


def _partition(expected: Part, name: str, rows: object) -> Part:
    part = memory_part(rows, name)
    check_same_columns(part, expected)
    return part


@dataclass(frozen=True, eq=False)
class ClusterSample(Sample):
    """`opener(start, length, *shard)` gives a shard's rows as a sample, on a worker."""

    name: str
    opener: Callable[..., Sample]
    shards: Sequence[Shard]
    lengths: Sequence[int]
    groups: Integers | None = None
    first_row: int = 0
    has_gaps: bool = False
    """Whether rows of the source may be left out, so that the others' numbers must be read."""

    def __len__(self) -> int:
        return int(self._edges[-1])

    def reduce(self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        labels = self.groups
        tasks = [
            (None if labels is None else labels[start : start + length], start, length, *shard)
            for start, length, *shard in self._places()
            if length
        ]
        return reduce_on_workers(partial(_reduce, self.opener, function, combine), tasks, combine)

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        results: list[T] = self.reduce(lambda batch: [function(batch)], joined)
        return iter(results)

    def take(self, positions: Integers) -> Floats:
        return np.concatenate(self._at(lambda sample, own: sample.take(own), positions))

    def times(self, name: str, positions: Integers) -> Floats:
        return np.concatenate(self._at(lambda sample, own: sample.times(name, own), positions))

    def row_numbers(self, positions: Integers) -> Integers:
        if not self.has_gaps:
            return positions + self.first_row
        numbers, extents = zip(*self._at(_numbers_and_extent, positions, every=True), strict=True)
        firsts = self.first_row + np.cumsum([0, *extents[:-1]])
        return np.concatenate([own + first for own, first in zip(numbers, firsts, strict=True)])

    @cached_property
    def _edges(self) -> Integers:
        return np.cumsum([0, *self.lengths])

    def _places(self) -> Iterator[tuple[Any, ...]]:
        for start, length, shard in zip(self._edges, self.lengths, self.shards, strict=False):
            yield int(start), length, *shard

    def _at(
        self, function: Callable[[Any, Integers], T], positions: Integers, *, every: bool = False
    ) -> list[T]:
        """`function(sample, its positions)` for the first shard, and each other that has any."""
        parts = np.split(positions, np.searchsorted(positions, self._edges[1:-1]))
        tasks = [
            (own - place[0], *place)
            for index, (own, place) in enumerate(zip(parts, self._places(), strict=True))
            if every or len(own) or not index
        ]
        opener = self.opener
        return map_on_workers(lambda own, *place: function(opener(*place), own), tasks)


def open_spread_arrays(inputs: Sequence[tuple[str, Any]], selection: Selection) -> Dataset | None:
    """`open_arrays`, where Dask arrays and shared files are left to the workers."""
    stand_ins = [
        (str(data), load_array(data)[:0])
        if isinstance(data, SharedPath)
        else (name, lazy.stand_in(data))
        for name, data in inputs
    ]
    if (empty := open_arrays(stand_ins, selection)) is None:
        return None
    samples = (_spread(one, data) for one, (_, data) in zip(empty.samples, inputs, strict=True))
    return replace(empty, samples=tuple(samples))


def leave_to_workers(sample: Sample) -> Sample:
    """A table whose source has shards as a `ClusterSample`. Any other is left as it is."""
    if not isinstance(sample, TableSample) or (shards := sample.source.shards) is None:
        return sample
    source, lengths = sample.source, sample.lengths
    has_gaps = bool(source.where) or any(part.rows is None for part in source.parts)
    opener = partial(_open_table, replace(sample, source=source.without_rows(), lengths=()))
    return ClusterSample(sample.name, opener, shards, lengths, None, source.first_row, has_gaps)


def _spread(empty: Sample, data: Any) -> Sample:
    assert isinstance(empty, ArraySample)
    if is_dask(data):
        matrix = lazy.lazy_matrix(data, empty.name)
        lengths = [length for length in matrix.chunks[0] if length]
        opener = partial(_open_array, empty)
        return ClusterSample(empty.name, opener, list(lazy.blocks(matrix)), lengths)
    if isinstance(data, SharedPath):
        rows, width = load_array(data).shape
        lengths = np.diff([*range(0, rows, lazy.block_rows(width)), rows]).tolist()
        opener = partial(_open_mapped, empty, Path(data).expanduser().absolute())
        return ClusterSample(empty.name, opener, [()] * len(lengths), lengths, first_row=1)
    return empty  # no stand-in, but rows in memory


def _open_array(empty: ArraySample, start: int, length: int, block: Any) -> Sample:
    rows, kept = as_matrix(block, empty.name), empty.kept
    lazy.check_length(len(rows), length, empty.name)
    compared = rows[:, kept] if kept else rows
    check_finite(compared, empty.name, columns=kept, start=start)
    check_digits(compared, empty.name)
    return replace(empty, rows=rows)


def _open_mapped(empty: ArraySample, path: Path, start: int, length: int) -> Sample:
    return _open_array(empty, start, length, load_array(path)[start : start + length])


def _open_table(empty: TableSample, start: int, length: int, *shard: Any) -> Sample:
    source = empty.source.of_shard(*shard)
    return replace(empty, name=source.parts[0].name, source=source, lengths=[length])


def _reduce(
    opener: Callable[..., Sample],
    function: Callable[[Batch], T],
    combine: Callable[[Iterable[T]], T],
    labels: Integers | None,
    start: int,
    *rest: Any,
) -> T:
    def in_place(batch: Batch) -> T:
        span = slice(batch.start, batch.start + len(batch.values))
        groups = batch.groups if labels is None else labels[span]
        return function(Batch(start + batch.start, batch.values, groups))

    return opener(start, *rest).reduce(in_place, combine)


def _numbers_and_extent(sample: TableSample, positions: Integers) -> tuple[Integers, int]:
    """The rows' numbers within a shard, and how many numbers the whole shard takes up."""
    every = replace(sample.source, where=None).pieces([])
    return sample.row_numbers(positions), max((int(rows[-1]) + 1 for _, rows in every), default=0)
