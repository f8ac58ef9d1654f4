"""A regression's unpenalised terms, chosen wherever its residuals are autocorrelated in z.

Such residuals hold a pattern that the kernel missed, and what x and y both miss passes for
dependence. Rows that tie get a mean of their own, and rows that are close along a coordinate get a
spline. The choice sees one variable and z, which keeps x and y independent given z if they were.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
lazy from scipy.interpolate import BSpline

from mercer.inference.variables import cell_numbers
from mercer.inputs import Floats, Integers

# A function this close to the others' span, in squared distance, adds nothing.
NEGLIGIBLE = 1e-6
MOST_ADDITIONS, MOST_FUNCTIONS = 8, 2048
# Under this z-score, a column's ties are left to random effects, which cost less power.
TIE_SCORE = 2.5
# Once a pattern is found, more of it is likely, and a z-score may be so much lower.
SLACK = 0.5
BIN_COUNTS = (2 ** np.arange(3, 9.1, 0.5)).astype(np.intp)
KNOTS_PER_BIN = 1.5
# A window's knots, in its widths from its start. They thin out, as a cusp's curvature does.
WINDOW_KNOTS = np.array([-3, -1.5, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 4])
# A window's noise is measured in it, and in so many rows on each side.
MARGIN_ROWS = 8


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """A mean for each of the rows' `cells`, numbered from 0; and `basis`, rows × functions."""

    cells: Integers
    basis: sparse.csr_array

    @classmethod
    def of(cls, cells: Integers) -> Self:
        """The means alone."""
        return cls(cells, sparse.csr_array((len(cells), 0)))

    def among(self, rows: NDArray[np.bool_] | slice) -> Self:
        """The same terms on some of the rows."""
        return type(self)(cell_numbers(self.cells[rows]), self.basis[rows])

    def with_cells(self, cells: Integers) -> Self:
        """These terms, and the means of a second partition."""
        # Cells cost next to nothing, and functions the cube of their number.
        fewer, more = sorted([self.cells, cells], key=np.max)
        own = type(self)(more, self.basis)
        return own._with(_indicators(fewer, np.ones(len(fewer)))) if fewer.any() else own

    def with_slopes(self, column: Floats) -> Self:
        """These terms, and a slope along `column` for each cell."""
        return self._with(_indicators(self.cells, column))

    def with_spline(self, column: Floats, knots: Floats) -> Self:
        """These terms, and a cubic spline along `column`."""
        distinct = np.unique(np.append(knots, [column.min(), column.max()]))
        return self._with(BSpline.design_matrix(column, np.pad(distinct, 3, "edge"), 3))

    def remove(self, values: Floats) -> tuple[Floats, int]:
        """The residuals of least squares, and the degrees of freedom that it took."""
        left, sizes = _within(values, self.cells), np.bincount(self.cells)
        if not self.basis.shape[1]:
            return left, len(sizes)
        sums = _indicators(self.cells, sizes[self.cells] ** -0.5).T @ self.basis
        gram = (self.basis.T @ self.basis - sums.T @ sums).toarray()
        if gram.max() <= NEGLIGIBLE:
            return left, len(sizes)
        factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=NEGLIGIBLE, lower=True)
        kept = self.basis[:, order[:rank] - 1]
        slopes = linalg.cho_solve((factor[:rank, :rank], True), kept.T @ left, check_finite=False)
        return _within(left - kept @ slopes, self.cells), len(sizes) + rank

    def _with(self, more: sparse.csr_array) -> Self:
        return type(self)(self.cells, sparse.hstack([self.basis, more], format="csr"))


def cell_sums(values: Floats, cells: Integers) -> Floats:
    """Cells × columns."""
    return np.column_stack([np.bincount(cells, column) for column in values.T])


def _indicators(cells: Integers, heights: Floats) -> sparse.csr_array:
    """Rows × cells, with each row's height in its own cell."""
    return sparse.csr_array((heights, cells, np.arange(len(cells) + 1)), copy=True)


def _within(values: Floats, cells: Integers) -> Floats:
    """`values` less the mean of each row's cell."""
    if not cells.any():
        return np.asarray(values - values.mean(axis=0))
    return np.asarray(values - (cell_sums(values, cells) / np.bincount(cells)[:, None])[cells])


def select_effects(
    effects: FixedEffects,
    residuals: Floats,
    points: Floats,
    ties: Sequence[Integers],
    distinct: NDArray[np.bool_],
    *,
    found: bool,
) -> FixedEffects:
    """Forward selection of more terms. It returns `effects` itself if none is needed.

    The `distinct` rows are compared along each column of `points`, and in the cells of each of
    `ties`. Of the residuals' columns, the highest z-score counts.
    """
    rows = np.flatnonzero(distinct)
    # √(2 log m) is about the largest of m z-scores. With these m, chance refines one fit in ten.
    tests = max(points.shape[1], 1) * residuals.shape[1]
    thresholds = np.sqrt(2 * np.log([50 * tests, 4 * len(rows) * tests]))

    def candidates(scaled: Floats) -> Iterator[tuple[float, Callable[[], FixedEffects]]]:
        """How far each z-score is above its threshold, and the terms that would answer it."""
        threshold, for_windows = thresholds - SLACK * found
        for cells in ties:
            score = _cell_score(scaled, cells, 1.0 * distinct)
            yield score - TIE_SCORE, partial(effects.with_cells, cells)
        for column in points.T:
            if effects.cells.any():
                slope = _within(column[:, None], effects.cells)[:, 0]
                score = _cell_score(scaled, effects.cells, slope * distinct, lost=1)
                yield score - threshold, partial(effects.with_slopes, slope)
            order = rows[np.argsort(column[rows])]
            values, ordered = column[order], scaled.take(order, axis=0)
            # Bins that part nearly all distinct values are the ties, at the price of more knots.
            if len(counts := BIN_COUNTS[np.count_nonzero(np.diff(values)) / 2 > BIN_COUNTS]):
                for margin, knots in (
                    _even_knots(values, ordered, counts, threshold),
                    _local_knots(values, ordered, for_windows),
                ):
                    yield margin, partial(effects.with_spline, column, knots)

    for _ in range(MOST_ADDITIONS):
        each = candidates(_winsorised(residuals) * distinct[:, None])
        margin, extend = max(each, key=lambda one: one[0], default=(0, None))
        if not extend or margin <= 0 or (finer := extend()).basis.shape[1] > MOST_FUNCTIONS:
            break
        effects, residuals, found = finer, finer.remove(residuals)[0], True
    return effects


def _winsorised(residuals: Floats) -> Floats:
    """Standardised, and clipped at 2.8 standard deviations if normal: an outlier is no pattern."""
    size = np.quantile(np.abs(residuals), 0.9, axis=0) + 1e-3
    clipped = np.clip(residuals / size, -1.7, 1.7)
    return np.asarray((clipped - clipped.mean(axis=0)) / (clipped.std(axis=0) + 1e-2))


def _cell_score(residuals: Floats, cells: Integers, heights: Floats, *, lost: int = 0) -> float:
    """For a multiple of `heights` in each cell, which has `lost` degrees of freedom already."""
    column = heights[:, None]
    explained = cell_sums(residuals * column, cells) ** 2 / (cell_sums(column**2, cells) + 1e-12)
    freedom = cell_sums(1.0 * (column != 0), cells) - lost
    excess, variance = _excess(explained, cell_sums(residuals**2, cells), freedom).sum(axis=1)
    return float((excess / np.sqrt(variance + 1)).max())


def _even_knots(
    values: Floats, residuals: Floats, counts: Integers, threshold: float
) -> tuple[float, Floats]:
    """For a pattern all along sorted `values`, such as a fast wave: means in equally wide bins."""
    edges = np.concatenate([np.arange(count) / count for count in counts])
    starts = np.searchsorted(values, values[0] + edges * (values[-1] - values[0]))
    stops, ends = np.roll(starts, -1), counts.cumsum()
    stops[ends - 1] = len(values)
    sums, totals = (_run_sums(each, starts, stops) for each in (residuals, residuals**2))
    sizes = np.maximum(stops - starts, 1.0)[:, None]
    moments = _excess(sums**2 / sizes, totals, sizes)
    excess, variance = np.add.reduceat(moments, ends - counts, axis=1)
    # Each knot costs a row's worth of power, so many of them need more evidence.
    margins = (excess / np.sqrt(variance + 1)).max(axis=1) - threshold - 3 * counts / len(values)
    count = int(KNOTS_PER_BIN * counts[margins.argmax()])
    return margins.max(), np.linspace(values[0], values[-1], count)


def _local_knots(values: Floats, residuals: Floats, threshold: float) -> tuple[float, Floats]:
    """For patterns in a few places, such as a cusp: a scan over windows of consecutive rows."""
    starts, widths = _windows(n := len(values))
    low, high = (starts - MARGIN_ROWS).clip(0), (starts + widths + MARGIN_ROWS).clip(max=n - 1)
    noise = _run_sums(np.diff(residuals, axis=0) ** 2 / 2, low, high) / (high - low)[:, None]
    squares = _run_sums(residuals, starts, starts + widths) ** 2 / np.maximum(noise, 1)
    scores = np.sqrt(squares.max(axis=1) / widths)
    hits = np.flatnonzero(scores > threshold)
    taken, places = np.zeros(n, bool), list[float]()
    for hit in hits[np.argsort(-scores[hits])]:
        if not (window := taken[starts[hit] : starts[hit] + widths[hit]]).any():
            window[:] = True
            places += list(starts[hit] + widths[hit] * WINDOW_KNOTS)
    return scores.max() - threshold, values.take(np.array(places, np.intp), mode="clip")


@lru_cache(4)
def _windows(rows: int) -> tuple[Integers, Integers]:
    widths = [2**power for power in range(1, rows.bit_length() - 2)]
    starts = [np.arange(0, rows - width + 1, max(width // 4, 1)) for width in widths]
    return np.concatenate(starts), np.repeat(widths, list(map(len, starts)))


def _run_sums(values: Floats, starts: Integers, stops: Integers) -> Floats:
    running = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    return np.asarray(running.take(stops, axis=0) - running.take(starts, axis=0))


def _excess(explained: Floats, totals: Floats, freedom: Floats) -> Floats:
    """What one term explains beyond chance, and its variance: its share of the total is a beta."""
    freedom = np.maximum(freedom, 1)
    expected = totals / freedom
    variance = 2 * expected**2 * (freedom - 1) / (freedom + 2)
    return np.array([(explained - expected) * (freedom > 1), variance])
