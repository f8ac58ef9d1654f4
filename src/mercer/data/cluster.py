"""Samples whose rows stay with Dask's workers. Each shard is read there as an ordinary sample."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import dask.array as da
import numpy as np

from mercer.data import lazy
from mercer.data.arrays import ArraySample
from mercer.data.choice import Choice
from mercer.data.pair import array_samples
from mercer.data.paths import SharedPath, is_path, load_array
from mercer.data.sample import Batch, Column, Sample
from mercer.engine.cluster import joined, map_on_workers, reduce_on_workers
from mercer.inputs import Data, Floats, Integers, as_matrix, check_finite, is_dask

if TYPE_CHECKING:
    from mercer.data.source import Source
    from mercer.data.stream import TableSample

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ClusterSample(Sample):
    """`opener(start, length, *shard)` gives a shard's rows as a sample, on a worker."""

    name: str
    opener: Callable[..., Sample]
    shards: Sequence[tuple[Any, ...]]
    lengths: Sequence[int]
    groups: Integers | None = None
    first_row: int = 0
    has_gaps: bool = False
    """Whether rows of the source may be left out, so that the others' numbers must be read."""

    def __len__(self) -> int:
        return int(self._edges[-1])

    def reduce(self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        tasks = [
            (None if self.groups is None else self.groups[start : start + length], *place)
            for place in self._places()
            for start, length in [place[:2]]
            if length
        ]
        return reduce_on_workers(partial(_reduce, self.opener, function, combine), tasks, combine)

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        return iter(self.reduce(lambda batch: [function(batch)], joined))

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


def cluster_arrays(
    inputs: Sequence[tuple[str, Data]], choice: Choice
) -> tuple[list[Any], tuple[Column, ...]]:
    """`array_samples`, where Dask arrays and shared files are left to the workers."""
    named = [(str(data) if is_path(data) else name, data) for name, data in inputs]
    spread = [_mapped(data) if isinstance(data, SharedPath) else data for _, data in named]
    stand_ins = [(name, lazy.stand_in(one)) for (name, _), one in zip(named, spread, strict=True)]
    samples, columns = array_samples(stand_ins, choice)
    return [
        _cluster_array(sample, array, int(is_path(data))) if is_dask(array) else sample
        for sample, array, (_, data) in zip(samples, spread, named, strict=True)
    ], columns


def cluster_table(sample: "TableSample", lengths: Sequence[int]) -> ClusterSample:
    """A sample of a `ShardedSource`, whose shards have `lengths` rows, left to the workers."""
    source: Any = sample.source
    labels = sample.groups if isinstance(sample.groups, np.ndarray) else None
    empty = replace(sample, source=source.opener, groups=sample.groups if labels is None else None)
    has_gaps = bool(source.where) or any(part.rows is None for part in source.parts)
    opener = partial(_open_table, empty, source.opener)
    return ClusterSample(
        sample.name, opener, source.shards, lengths, labels, source.first_row, has_gaps
    )


def _cluster_array(empty: ArraySample, data: Data, first_row: int) -> ClusterSample:
    matrix = lazy.lazy_matrix(data, empty.name)
    lengths = [length for length in matrix.chunks[0] if length]
    opener, shards = partial(_open_array, empty), list(lazy.blocks(matrix))
    return ClusterSample(empty.name, opener, shards, lengths, first_row=first_row)


def _mapped(path: str) -> lazy.Lazy:
    """A .npy file as a Dask array, of which each worker maps its own blocks."""
    array, where = load_array(path), Path(path).expanduser().absolute()
    chunks = da.core.normalize_chunks((lazy.block_rows(array.shape[1]), -1), array.shape)

    def read(block_info: Any = None) -> Data:
        return np.array(load_array(where)[slice(*block_info[None]["array-location"][0])])

    return da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), array.dtype))


def _open_array(empty: ArraySample, start: int, length: int, block: Data) -> Sample:
    rows, kept = as_matrix(block, empty.name), empty.kept
    lazy.check_length(len(rows), length, empty.name)
    names: Any = kept
    check_finite(rows[:, kept] if kept else rows, empty.name, columns=names, start=start)
    return replace(empty, rows=rows)


def _open_table(
    empty: "TableSample", opener: Callable[..., "Source"], start: int, length: int, *shard: Any
) -> Sample:
    source = opener(*shard)
    return replace(empty, name=source.parts[0].name, source=source, rows=length)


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


def _numbers_and_extent(sample: "TableSample", positions: Integers) -> tuple[Integers, int]:
    """The rows' numbers within a shard, and how many numbers the whole shard takes up."""
    every = replace(sample.source, where=None).pieces([])
    return sample.row_numbers(positions), max((int(rows[-1]) + 1 for _, rows in every), default=0)
