"""Mixed rows as points: coordinates that have no unit, and that outliers cannot stretch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from array_api_compat import array_namespace

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column

FARTHEST = 6.0
ONE_HOT_LEVELS = 16


def namespace(array: Any) -> Any:
    """NumPy, or for a tensor the array API over PyTorch, so that sums stay on its device."""
    if isinstance(array, np.ndarray):
        return np
    return array_namespace(array)


@dataclass(frozen=True, eq=False)
class RobustScaling:
    """Numbers centred, scaled and clipped; then indicators of common levels, then of blanks.

    A number's scale is its typical distance from the median *when it is not at the median*. So a
    pixel that is nearly always black keeps the scale of the others, and a flag has scale 1.
    """

    numbers: Integers
    centres: Floats
    scales: Floats
    level_columns: Integers
    levels: Floats
    blank_columns: Integers

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column]) -> Self:
        """Fit to rows in random order. Columns that are constant there get no coordinate."""
        is_category = np.array([column.kind == "category" for column in columns])
        varies = np.fmax.reduce(pilot) > np.fmin.reduce(pilot)
        numbers = np.flatnonzero(varies & ~is_category)
        values = np.ascontiguousarray(pilot.T[numbers], dtype=np.float64)
        centres = _quantile(values, 0.5)
        distances = np.abs(values - centres[:, None])
        distances[distances == 0] = np.nan
        typical = _quantile(distances, 0.75)
        scales = typical * np.sqrt(np.nanmean(np.minimum(distances / typical[:, None], 2) ** 2, 1))
        common = [
            (column, level)
            for column in np.flatnonzero(varies & is_category)
            for level in levels_by_frequency(pilot[:, column])[:ONE_HOT_LEVELS]
        ]
        level_columns, levels = np.array(common, dtype=np.intp).reshape(-1, 2).T
        blank = np.isnan(pilot)
        blank_columns = np.flatnonzero(blank.any(0) & ~blank.all(0))
        return cls(numbers, centres, scales, level_columns, levels.astype(float), blank_columns)

    @property
    def owners(self) -> Integers:
        """The column that each coordinate comes from."""
        return np.concatenate([self.numbers, self.level_columns, self.blank_columns])

    def __call__(self, values: Floats) -> Floats:
        """Rows × coordinates, in float32."""
        xp = namespace(values)
        scaled = xp.take(values, self.numbers, axis=1) - self.centres
        with np.errstate(over="ignore"):
            scaled /= self.scales
        xp.clip(scaled, -FARTHEST, FARTHEST, out=scaled)
        scaled[xp.isnan(scaled)] = 0
        levels = xp.take(values, self.level_columns, axis=1) == self.levels
        blanks = xp.isnan(xp.take(values, self.blank_columns, axis=1))
        parts = [xp.astype(one, xp.float32) for one in (scaled, levels, blanks)]
        points: Floats = xp.concat(parts, axis=1)
        return points


def levels_by_frequency(codes: Floats) -> Integers:
    """The levels that occur, commonest first. The first seen wins a tie, whatever it is called."""
    levels, first, counts = np.unique(codes[codes == codes], return_index=True, return_counts=True)
    return levels[np.lexsort((first, -counts))].astype(np.intp)


def _quantile(values: Floats, share: float) -> Floats:
    """A quantile of each row, blanks aside: `np.nanquantile` without its loop in Python."""
    ordered = np.sort(values)
    place = share * (np.count_nonzero(values == values, axis=1) - 1)
    rows = np.arange(len(values))
    below, above = (ordered[rows, side(place).astype(np.intp)] for side in (np.floor, np.ceil))
    middle: Floats = (below + above) / 2
    return middle
