"""A Dataset of k samples. A sample is rows of numbers, which are read in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column, Schema
from mercer.schema.schema import SetAside as SetAside  # where pickled generators look for it
lazy from mercer.engine.torch import devices

PILOT_ROWS, FEWEST_PILOT_ROWS = 1 << 14, 1 << 10
PILOT_CELLS = 1 << 20


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a sample, the first at position `start`. A blank is NaN.

    `values` may be a view of the caller's array: never write to it.
    """

    start: int
    values: Floats
    groups: Integers | None = None

    @property
    def positions(self) -> Integers:
        return np.arange(self.start, self.start + len(self.values))

    def on_host(self) -> Batch:
        """With its values in NumPy, if they were on an accelerator."""
        values: Any = self.values
        is_here = isinstance(values, np.ndarray)
        return self if is_here else replace(self, values=devices.to_host(values))


class Sample(ABC):
    """Rows that may not fit in memory. They can be read any number of times, in the same order."""

    name: str
    """What to call the sample in a message or a report."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        """`function` of every batch, in order. It runs on threads, or where the rows are stored."""

    def reduce[T](self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        """`combine` of `map`'s results. A cluster combines runs of them where they are made."""
        return combine(self.map(function))

    @abstractmethod
    def take(self, positions: Integers) -> Floats:
        """The rows at `positions`, which ascend."""

    def load(self) -> Batch:
        """Every row, in memory."""
        return Batch(0, self.take(np.arange(len(self))))

    def row_numbers(self, positions: Integers) -> Integers:
        """Where the rows at ascending `positions` are in the source.

        An array's or a frame's rows count from 0, and a file's data rows from 1.
        """
        return positions

    def keyed(self) -> Sample:
        """The same rows with more columns: `Schema.keys`, then a split table's row numbers."""
        return self


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples with the same columns, as `open_data` gives them."""

    samples: tuple[Sample, ...]
    schema: Schema
    unmatched: tuple[tuple[str, ...], ...]
    """For each sample, its columns that another sample lacks."""
    group_sizes: Integers | None = None
    """Samples × groups: each group's rows. Batches then carry their rows' group numbers."""
    notes: tuple[str, ...] = ()
    """What was decided while reading, for a report to pass on."""
    unit: Literal["row", "image", "text"] = "row"
    items: tuple[Sequence[str] | None, ...] = ()
    """Where a row is the features of an image or a text: each sample's file names or texts."""
    is_split: bool = False
    """Whether the samples are parts of one table, whose order they then share."""
    time: str | bool = False
    """What the caller named as time: a column, which leads `Schema.keys`, or the rows' order."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns

    @property
    def sizes(self) -> list[int]:
        """Each sample's number of rows."""
        return [len(sample) for sample in self.samples]

    @cached_property
    def values(self) -> Floats:
        """The pooled rows, in memory."""
        parts = [sample.load().values for sample in self.samples]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    @property
    def keys(self) -> Floats:
        """The pooled rows' `Schema.keys`."""
        width = len(self.columns)
        parts = (
            one.keyed().map(lambda batch: batch.values[:, width:].copy()) for one in self.samples
        )
        return np.concatenate(list(chain.from_iterable(parts)))

    def pilot(self, rng: np.random.Generator) -> Floats:
        """Some of the pooled rows in random order, so that any first few are a uniform draw too."""
        positions = pilot_positions(sum(self.sizes), len(self.columns), rng)
        order = np.argsort(positions)
        pilot = np.empty((len(positions), len(self.columns)))
        start = 0
        for sample in self.samples:
            own = order[slice(*np.searchsorted(positions[order], [start, start + len(sample)]))]
            if len(own):
                pilot[own] = sample.take(positions[own] - start)
            start += len(sample)
        return pilot


def pilot_positions(rows: int, width: int, rng: np.random.Generator) -> Integers:
    """Which of so many rows make a pilot, in random order."""
    return rng.choice(rows, min(rows, pilot_rows(width)), replace=False)


def pilot_rows(width: int) -> int:
    """The most rows that a pilot of this many columns has."""
    return min(PILOT_ROWS, max(FEWEST_PILOT_ROWS, PILOT_CELLS // width))
