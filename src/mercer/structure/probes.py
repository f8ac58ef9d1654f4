"""A few bounded features of each column, in which dependence between rows would show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.data.hashing import fractions
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run, spans
from mercer.schema.schema import Column

FARTHEST = 4.0  # in typical distances from the median
FITTING_ROWS = 1024
MOVED = 4.0  # standard errors
BLOCK_CELLS, FEWEST_BLOCK_ROWS = 1 << 16, 256


@dataclass(frozen=True, eq=False)
class Probes:
    """Each column's level, then each one's spread, then whether those with blanks are blank.

    A category's level is a random score of it, and its spread is being the commonest.
    """

    centres: Floats
    scales: Floats
    categories: dict[int, Floats]  # by column: 2 × levels, with a blank's at the end
    blanks: Integers

    @classmethod
    def fit(cls, rows: Floats, columns: Sequence[Column] = ()) -> Self:
        """Fit to some rows. With no `columns`, all are numbers."""
        blanks = np.flatnonzero(np.isnan(rows).any(0))
        values = rows[:: 1 + len(rows) // FITTING_ROWS].T.astype(np.float64)
        centres = _median(values)
        distances = np.abs(values - centres[:, None])
        scales = _median(np.where(distances > 0, distances, np.nan))
        categories = {}
        for index, column in enumerate(columns):
            if column.kind == "category":
                levels = np.arange(len(column.levels) + 1)
                commonest = np.bincount(_codes(values[index]) % len(levels)).argmax()
                scores = [fractions(levels, index), levels == commonest]
                categories[index] = np.array(scores, np.float32)
        return cls(centres, np.where(scales > 0, scales, 1), categories, blanks)

    @classmethod
    def fit_both(cls, x: Floats, y: Floats, columns: Sequence[Column]) -> list[Self]:
        """The same for two samples, so that what they share cancels, but where a column moved."""
        pooled = cls.fit(np.concatenate([x, y]), columns)
        sides = [pooled(one[:: 1 + len(one) // FITTING_ROWS]) for one in (x, y)]
        gaps = np.square(sides[0].mean(1) - sides[1].mean(1))
        errors = np.hstack(sides).var(1) * sum(1 / one.shape[1] for one in sides)
        moved = np.unique(pooled.owners[gaps > MOVED**2 * errors])
        if not len(moved):
            return [pooled, pooled]
        fitted = []
        for rows in x, y:
            own = cls.fit(rows[:, moved])
            centres, scales = pooled.centres.copy(), pooled.scales.copy()
            centres[moved], scales[moved] = own.centres, own.scales
            fitted.append(replace(pooled, centres=centres, scales=scales))
        return fitted

    @property
    def owners(self) -> Integers:
        """The column that each feature comes from."""
        return np.concatenate([np.tile(np.arange(len(self.centres)), 2), self.blanks])

    def __call__(self, rows: Floats) -> Floats:
        """Features × rows, in float32."""
        features = np.empty((len(self.owners), len(rows)), np.float32)
        blocks = spans(len(rows), max(BLOCK_CELLS // len(self.centres), FEWEST_BLOCK_ROWS))
        list(run(lambda own: self._fill(features[:, own], rows[own]), blocks, cost=rows.size / 8))
        return features

    def _fill(self, features: Floats, rows: Floats) -> None:
        width = len(self.centres)
        levels, spreads, blanks = np.split(features, [width, 2 * width])
        with np.errstate(over="ignore"):
            scaled = rows - self.centres
            scaled /= self.scales
            levels[...] = scaled.astype(np.float32).T
        levels.clip(-FARTHEST, FARTHEST, out=levels)
        blanks[...] = np.isnan(levels[self.blanks])
        np.copyto(levels, 0, where=np.isnan(levels))
        np.abs(levels, out=spreads)
        for index, table in self.categories.items():
            levels[index], spreads[index] = table.take(_codes(rows[:, index]), axis=1)


def sum_by_cell(features: Floats, cells: Integers) -> tuple[Integers, Floats, Floats]:
    """The cells that have rows, in order; their rows; and their sums (features × cells)."""
    if (np.diff(cells) < 0).any():
        order = np.argsort(cells, kind="stable")
        features, cells = features.take(order, axis=1), cells[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    sums = features if len(starts) == len(cells) else np.add.reduceat(features, starts, axis=1)
    return cells[starts], np.diff(starts, append=len(cells)).astype(float), sums


def third_powers(features: Floats) -> Floats:
    """Each feature's, summed over the rows."""
    return np.concatenate([np.vecdot(np.square(some), some) for some in _in_cache(features)])


def standardised(features: Floats, runs: Integers | None = None) -> Floats:
    """Give features × rows mean 0 and variance 1 in each numbered run, or else make them 0.

    They are overwritten.
    """

    def means(values: Floats) -> Floats:
        if runs is None:
            return np.asarray(values.mean(1, keepdims=True))
        _, rows, sums = sum_by_cell(values, runs)
        return np.asarray((sums / rows).astype(np.float32).take(runs, axis=1))

    for some in _in_cache(features):
        some -= means(some)
        variances = means(np.square(some))
        some *= (variances > 1e-8) / np.sqrt(np.maximum(variances, 1e-8))
    return features


def _in_cache(features: Floats) -> list[Floats]:
    """Views of a few features at a time."""
    step = max(2 * BLOCK_CELLS // max(features.shape[1], 1), 1)
    return [features[own] for own in spans(len(features), step)]


def _median(values: Floats) -> Floats:
    """Each row's lower median, blanks aside, or 0."""
    known = np.count_nonzero(values == values, axis=1)
    return np.asarray(
        np.nan_to_num(np.sort(values)[np.arange(len(values)), np.maximum(known - 1, 0) // 2])
    )


def _codes(values: Floats) -> Integers:
    return np.fmax(values, -1).astype(np.intp)
