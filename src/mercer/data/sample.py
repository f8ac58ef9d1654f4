"""What the adaptive tests read: rows of numbers, in batches, and what each column means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from mercer.inputs import Floats, Integers

Kind: TypeAlias = Literal["number", "duration", "timestamp", "boolean", "category"]
T = TypeVar("T")

BATCH_ROWS = 1 << 15
BATCH_CELLS = 1 << 21


def batch_rows(width: int) -> int:
    """How many rows a batch has. It depends on the number of columns alone, so results repeat."""
    return max(64, min(BATCH_ROWS, BATCH_CELLS // max(width, 1)))


@dataclass(frozen=True)
class Column:
    """One column's meaning. Booleans are 0 and 1, and categories index `levels`.

    Durations are seconds, and timestamps seconds since 1970.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    finite: tuple[float, float] | None = None
    """Values outside this range stand for the infinities."""
    origin: int = 0
    """Whole numbers too long for a float are counted from here."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a sample, the first at position `start`. A blank is NaN.

    `values` may be a view of the caller's array: never write to it.
    """

    start: int
    values: Floats
    groups: Integers | None = None


class Sample(ABC):
    """Rows that may not fit in memory. They can be read any number of times, in the same order."""

    name: str
    """What to call the sample in a message or a report."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """`function` of every batch, in order. It runs on threads, or where the rows are stored."""

    def reduce(self, function: Callable[[Batch], T], combine: Callable[[Iterable[T]], T]) -> T:
        """`combine` of `map`'s results. A cluster combines runs of them where they are made."""
        return combine(self.map(function))

    @abstractmethod
    def take(self, positions: Integers) -> Floats:
        """The rows at `positions`, which ascend."""

    def row_numbers(self, positions: Integers) -> Integers:
        """Where the rows at ascending `positions` are in the source.

        An array's or a frame's rows count from 0, and a file's data rows from 1.
        """
        return positions

    def times(self, name: str, positions: Integers) -> Floats:
        """A column of `Remarks.timestamps` at ascending `positions`, in seconds since 1970."""
        raise KeyError(name)


@dataclass(frozen=True)
class SetAside:
    """A column that is left out, and why, as in "an identifier"."""

    name: str
    reason: str


@dataclass(frozen=True)
class Remarks:
    """What was decided while reading, for a report to pass on."""

    set_aside: tuple[SetAside, ...] = ()
    only_in_x: tuple[str, ...] = ()
    only_in_y: tuple[str, ...] = ()
    timestamps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pair:
    """Two samples with the same columns.

    `group_sizes` is None for independent rows. Otherwise it counts each group's rows in x and in
    y (2 × groups), and every batch carries its rows' group numbers.
    """

    x: Sample
    y: Sample
    columns: tuple[Column, ...]
    group_sizes: Integers | None = None
    remarks: Remarks = Remarks()
