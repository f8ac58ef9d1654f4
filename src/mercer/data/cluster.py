"""Samples whose rows stay with Dask's workers. Each shard is read there as an ordinary sample.

A shard is a partition, a file, or some of a file's row groups.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np

from mercer.data import lazy
from mercer.data.arrays import ArraySample, open_arrays
from mercer.data.sample import Batch, Dataset, Sample
from mercer.data.tables import TableSample, open_tables
from mercer.inputs import Floats, Integers, as_matrix, check_digits, check_finite, is_dask, is_frame
from mercer.readers.formats import ParquetPart
from mercer.readers.paths import SharedPath, find_files, load_array
from mercer.readers.selection import Selection
from mercer.readers.source import (
    Part,
    Shard,
    Source,
    check_same_columns,
    errors_naming,
    memory_part,
    open_file,
    open_source,
)
from mercer.runtime.cluster import joined, map_on_workers, reduce_on_workers


@dataclass(frozen=True, eq=False)
class ClusterSample(Sample):
    """`opener(start, length, *shard)` gives a shard's rows as a sample, on a worker."""

    name: str
    opener: Callable[..., ArraySample | TableSample]
    shards: Sequence[Shard]
    lengths: Sequence[int]
    groups: Integers | None = None
    first_row: int = 0
    has_gaps: bool = False
    """Whether rows of the source may be left out, so that the others' numbers must be read."""

    def __len__(self) -> int:
        return sum(self.lengths)

    def reduce[T](self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        opener, labels = self.opener, self.groups

        def on_worker(groups: Integers | None, start: int, *rest: Any) -> T:
            def shifted(batch: Batch) -> T:
                return function(replace(batch, start=start + batch.start))

            sample = opener(start, *rest)
            sample = sample if groups is None else replace(sample, groups=groups)
            return sample.reduce(shifted, combine)

        tasks = [
            (None if labels is None else labels[start : start + length], start, length, *shard)
            for start, length, *shard in self._places()
            if length
        ]
        return reduce_on_workers(on_worker, tasks, combine)

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        results: list[T] = self.reduce(lambda batch: [function(batch)], joined)
        return iter(results)

    def take(self, positions: Integers) -> Floats:
        return np.concatenate(self._at(lambda sample, own: sample.take(own), positions))

    def keyed(self) -> ClusterSample:
        numbered = [(index, *shard) for index, shard in enumerate(self.shards)]
        return replace(self, opener=partial(_open_keyed, self.opener), shards=numbered)

    def row_numbers(self, positions: Integers) -> Integers:
        if not self.has_gaps:
            return positions + self.first_row
        numbers, extents = zip(*self._at(_numbers_and_extent, positions, every=True), strict=True)
        firsts = self.first_row + np.cumsum([0, *extents[:-1]])
        return np.concatenate([own + first for own, first in zip(numbers, firsts, strict=True)])

    def _places(self) -> list[tuple[Any, ...]]:
        """Each shard's arguments to `opener`."""
        each = zip(accumulate(self.lengths, initial=0), self.lengths, self.shards, strict=False)
        return [(start, length, *shard) for start, length, shard in each]

    def _at[T](
        self, function: Callable[[Any, Integers], T], positions: Integers, *, every: bool = False
    ) -> list[T]:
        """`function(sample, its positions)` for the first shard, and each other that has any."""
        parts = np.split(positions, np.searchsorted(positions, np.cumsum(self.lengths)[:-1]))
        tasks = [
            (own - place[0], *place)
            for index, (own, place) in enumerate(zip(parts, self._places(), strict=True))
            if every or len(own) or not index
        ]
        opener = self.opener
        return map_on_workers(lambda own, *place: function(opener(*place), own), tasks)


def open_on_workers(
    inputs: Sequence[tuple[str, Any]], selection: Selection, *, are_arrays: bool
) -> Dataset:
    """`open_arrays` or `open_tables`, where Dask's collections and shared paths stay remote."""
    if are_arrays and (empty := open_arrays([_stand_in(*one) for one in inputs], selection)):
        samples = map(_remote_array, empty.samples, (data for _, data in inputs), strict=True)
        return replace(empty, samples=tuple(samples))
    tables = open_tables([_open_shards(data, name) for name, data in inputs], selection)
    return replace(tables, samples=tuple(map(_remote_table, tables.samples)))


def _stand_in(name: str, data: Any) -> tuple[str, Any]:
    """An input without its rows, if they are remote."""
    if isinstance(data, SharedPath):
        return str(data), load_array(data)[:0]
    return name, lazy.stand_in(data)


def _remote_array(empty: Sample, data: Any) -> Sample:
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


def _remote_table(sample: Sample) -> Sample:
    assert isinstance(sample, TableSample)
    source, lengths = sample.source, sample.lengths
    if source.shards is None:
        return sample
    opener = partial(_open_table, replace(sample, source=source.without_rows(), lengths=()))
    first_row, has_gaps = source.first_row, source.rows is None
    return ClusterSample(sample.name, opener, source.shards, lengths, None, first_row, has_gaps)


def _open_shards(data: Any, name: str) -> Source:
    """`open_source`, with shards for a Dask collection or a path that the workers see too."""
    source = open_source(lazy.stand_in(data), name)
    shards: list[Shard] = []
    if isinstance(data, SharedPath):
        for file, part in zip(find_files(data), source.parts, strict=True):
            constants = [(part.names[key], value) for key, value in part.constants.items()]
            runs = _row_group_runs(part) if isinstance(part, ParquetPart) else [None]
            shards += [(partial(_file_part, file.absolute(), constants, run),) for run in runs]
    elif is_dask(data):
        rows = data if is_frame(data) else lazy.lazy_matrix(data, name)
        partitions = rows.to_delayed() if is_frame(data) else rows.to_delayed().ravel()
        for index, partition in enumerate(partitions):
            opener = partial(_partition, source.parts[0], f"partition {index} of {name}")
            shards.append((opener, partition))
    return replace(source, shards=shards or None)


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


def _open_array(empty: ArraySample, start: int, length: int, block: Any) -> ArraySample:
    rows, kept = as_matrix(block, empty.name), empty.kept
    lazy.check_length(len(rows), length, empty.name)
    compared = rows[:, kept] if kept else rows
    check_finite(compared, empty.name, columns=kept, start=start)
    check_digits(compared, empty.name)
    return replace(empty, rows=rows)


def _open_mapped(empty: ArraySample, path: Path, start: int, length: int) -> ArraySample:
    return _open_array(empty, start, length, load_array(path)[start : start + length])


def _open_table(empty: TableSample, start: int, length: int, *shard: Any) -> TableSample:
    source = empty.source.of_shard(*shard)
    return replace(empty, name=source.parts[0].name, source=source, lengths=[length])


def _open_keyed(
    opener: Callable[..., Any], start: int, length: int, index: int, *shard: Any
) -> Any:
    sample = opener(start, length, *shard)
    if isinstance(sample, TableSample):
        # Only the order of these row numbers matters, so a shard need not know the others' rows.
        sample = replace(sample, source=replace(sample.source, first_row=index << 32))
    return sample.keyed()


def _numbers_and_extent(sample: TableSample, positions: Integers) -> tuple[Integers, int]:
    """The rows' numbers within a shard, and how many numbers the whole shard takes up."""
    every = replace(sample.source, where=None).pieces([])
    return sample.row_numbers(positions), max((int(rows[-1]) + 1 for _, rows in every), default=0)
