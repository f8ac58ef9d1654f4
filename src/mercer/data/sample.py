"""What the adaptive tests read: rows of numbers, in batches, and what each column means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from mercer.inputs import Floats, Integers

Kind: TypeAlias = Literal["number", "duration", "boolean", "category"]
T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    """One column's meaning. Durations are seconds, booleans 0 and 1, categories index `levels`."""

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a sample, the first at position `start`. A blank is NaN."""

    start: int
    values: Floats
    groups: Integers | None = None


class Sample(ABC):
    """Rows that may not fit in memory. They can be read any number of times, in the same order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """`function` of every batch, in order. It runs on threads, or where the rows are stored."""

    @abstractmethod
    def take(self, positions: Integers) -> Floats:
        """The rows at `positions`, which ascend."""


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
