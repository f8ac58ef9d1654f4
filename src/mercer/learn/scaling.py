"""Columns in units of their own spread."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.kernels.distances import spaced

SAMPLE_ROWS = 8192
HEAVY_TAIL = 12
"""In median absolute deviations. A Gaussian column reaches about 6."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Rows held between `low` and `high`, less `centre`, times `scales`.

    The heavy-tailed columns, `tamed`, first become knee · asinh(value / knee), which is a
    logarithm far from the centre. Without a centre, rows stay as they are.
    """

    centre: Floats | None = None
    scales: Floats | float = 1.0
    low: Floats | float = -np.inf
    high: Floats | float = np.inf
    tamed: Integers | None = None
    knees: Floats | float = 1.0

    @classmethod
    def standard(cls, rows: Floats) -> Self:
        """Spread 1, once each tail's last 2% is winsorised. A constant column becomes 0.

        New rows are held near the range of these, so that an outlier gets a bounded prediction.
        """
        few = np.sort(spaced(rows, SAMPLE_ROWS).astype(np.float64), axis=0)
        centre, tail = few[len(few) // 2], -(-len(few) // 50) * (len(few) > 4)
        trimmed = np.clip(few, few[tail], few[-1 - tail]) - centre
        spread = deviations(np.where(trimmed.any(axis=0), trimmed, few - centre))
        varies = spread > np.maximum(4 * np.finfo(float).eps * np.abs(centre), 1e-300)
        return cls(centre, varies / np.where(varies, spread, 1), *near_range(rows))

    def with_asinh(self, rows: Floats) -> Self | None:
        """The standard scaling with heavy tails compressed, or None if no column has one."""
        few = spaced(rows, SAMPLE_ROWS)
        gaps = np.abs(few - np.asarray(self.centre))
        knees = np.median(gaps, axis=0)
        tamed = np.flatnonzero((knees > 0) & (gaps.max(axis=0) > HEAVY_TAIL * knees))
        if len(tamed) == 0:
            return None
        bent = replace(self, scales=1.0, tamed=tamed, knees=knees[tamed])
        return bent.times(np.asarray(self.standard(bent(few)).scales * (self.scales != 0)))

    def times(self, factors: Floats | float) -> Self:
        """This scaling, and then each column times its factor."""
        return replace(self, scales=self.scales * factors)

    def __call__(self, rows: Floats) -> Floats:
        if self.centre is None:
            return np.asarray(rows, np.float64)
        points: Floats = np.clip(rows, self.low, self.high, dtype=np.float64)
        points -= self.centre
        if self.tamed is not None:
            points[:, self.tamed] = self.knees * np.arcsinh(points[:, self.tamed] / self.knees)
        points *= self.scales
        return points


def deviations(rows: Floats) -> Floats:
    """Each column's standard deviation, even where its squares would underflow."""
    gaps = rows - rows[0]
    largest = np.abs(gaps).max(axis=0)
    return np.asarray((gaps / np.where(largest > 0, largest, 1)).std(axis=0) * largest)


def target_units(y: Floats) -> Floats:
    """Each column's standard deviation; if it is constant, its size or else 1."""
    spread = deviations(y)
    return np.where(spread > 0, spread, np.abs(y[0]) + (y[0] == 0))


def near_range(rows: Floats) -> Floats:
    """Each column's least and greatest value, moved outwards by the distance between them."""
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    return np.array([low - (high - low), high + (high - low)])
