"""The step from Arrow columns to rows of numbers. It is plain data, so workers can be sent it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats
from mercer.readers.arrow import Array, counted_from
from mercer.readers.cells import Meaning, level_key, read_cell, seconds_since_1970
from mercer.readers.parse import distinct_labels, find_patterns, label_hashes, typed_values
from mercer.schema.schema import Column


@dataclass(frozen=True)
class Rule:
    """How to read the column `key`. Cells with another meaning, or another unit, are blank."""

    key: str
    column: Column
    meaning: Meaning = "number"
    unit: str = ""
    day_first: bool = False
    single: bool = False
    """Round to float32, as one table did: its 0.1 must equal the other's."""
    limits: tuple[float, float] | None = None
    """Finite values that stand for the infinities."""
    epoch: tuple[float, float] | None = None
    """For timestamps stored as numbers: the number for 1970, and the seconds in one step."""
    spellings: tuple[str, ...] = ()
    """The words of a boolean."""

    @property
    def is_identifier(self) -> bool:
        """Whether labels are read as hashes, as they are too many to list."""
        return self.meaning == "word" and self.column.kind != "category"

    def __call__(self, array: Array) -> Floats:
        if self.is_identifier:
            return label_hashes(array)
        if self.column.kind == "category":
            places, labels = distinct_labels(array)
            return np.array([self._codes.get(level_key(label), np.nan) for label in labels])[places]
        values, are_numbers = self._read(array)
        if self.epoch:
            values = np.where(are_numbers, (values - self.epoch[0]) * self.epoch[1], values)
        if self.column.origin:
            values = counted_from(self.column.origin, array, values)
        if self.limits:
            values = values.clip(*self.limits)
        return values.astype(np.float32) if self.single else values

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {level_key(level): float(code) for code, level in enumerate(self.column.levels)}

    def _read(self, array: Array) -> tuple[Floats, bool | NDArray[np.bool_]]:
        """The cells' values, and which of them are written as numbers."""
        if typed := typed_values(array):
            meaning, values = typed
            return values if self._takes(meaning) else values * np.nan, meaning == "number"
        patterns = find_patterns(array)
        are_numbers = np.array([read_cell(label).meaning == "number" for label in patterns.labels])
        values = patterns.values([self._value(label) for label in patterns.labels])
        return values, are_numbers[patterns.places]

    def _value(self, label: str) -> float:
        meaning, value, unit = read_cell(label)
        if meaning == self.meaning == "timestamp":
            return seconds_since_1970(label, day_first=self.day_first)
        return value if self._takes(meaning) and unit in ("", self.unit) else np.nan

    def _takes(self, meaning: Meaning) -> bool:
        takes_numbers = bool(self.epoch) or self.meaning == "boolean"
        return meaning == self.meaning or (meaning == "number" and takes_numbers)


def encode(rules: Sequence[Rule], columns: Mapping[str, Array]) -> Floats:
    """Arrow columns, by key, as float64 rows. The result is the transpose of a C array."""
    return np.array([rule(columns[rule.key]) for rule in rules], dtype=np.float64).T
