"""What may tie rows together: a clock, an identifier, or the rows' own order."""

from dataclasses import dataclass

import numpy as np

from mercer.data.hashing import fractions
from mercer.data.sample import Batch
from mercer.inputs import Floats, Integers
from mercer.structure.result import Kind

FEWEST_NAMED = 8
"""With fewer values, a column such as "clinic" may be a category, and not an identifier."""
DEFAULT_TIMES, DEFAULT_SHARE = 10, 0.005
SIDE_STEP = 1 << 48
"""Added to the second sample's positions, so that they follow the first's."""


@dataclass(frozen=True, eq=False)
class Key:
    """A column of a keyed sample's rows, or with `index` None their positions."""

    kind: Kind
    name: str | None = None
    index: int | None = None
    has_days: bool = False
    default: float = np.nan
    """An identifier's value that stands for none."""

    def read(self, side: int, values: Floats, positions: Integers) -> Floats:
        if self.index is None:
            return (positions + side * SIDE_STEP).astype(np.float64)
        return values[:, self.index].astype(np.float64)

    def labels(self, side: int, batch: Batch) -> Integers:
        """Each row's value as a whole number. A row that has none is alone."""
        keys = self.read(side, batch.values, batch.positions) + 0.0
        return np.where(
            (keys == keys) & (keys != self.default),
            keys.view(np.int64),
            batch.positions + side * SIDE_STEP,
        )

    def buckets(self, side: int, count: int, batch: Batch) -> Integers:
        """Labels dealt at random into so many buckets."""
        return (fractions(self.labels(side, batch), 1) * count).astype(np.intp)

    def places(self, side: int, edges: Floats, known: Floats, batch: Batch) -> Integers:
        """Each row's place among a clock's `edges`. One with no time takes one of those `known`."""
        times = self.read(side, batch.values, batch.positions)
        if (blank := np.isnan(times)).any():
            drawn = (fractions(batch.positions, 0) * len(known)).astype(np.intp)
            times = np.where(blank, known[drawn], times)
        return edges.searchsorted(times, "right")


def find_default(labels: Floats) -> float:
    """An identifier with far more rows than any other, as a failed join's 0 has; or else NaN."""
    values, counts = np.unique(labels[labels == labels], return_counts=True)
    second, first = np.sort(np.append(counts, [0, 0]))[-2:]
    is_default = second and first >= max(DEFAULT_TIMES * second, DEFAULT_SHARE * len(labels))
    return float(values[counts.argmax()]) if is_default else np.nan
