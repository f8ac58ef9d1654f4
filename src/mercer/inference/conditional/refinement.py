"""More fixed effects for a regression, wherever the residuals of neighbours in z agree.

Residuals that agree hold a pattern that the kernel missed, and what x and y both miss passes for
dependence. Rows that tie get a mean of their own, and rows that are close along a coordinate get a
spline. The choice sees one variable and z, which keeps x and y independent given z if they were.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.inference.conditional.autocorrelation import (
    bin_scores,
    cell_score,
    standardised,
    window_scores,
)
from mercer.inference.conditional.fixed_effects import FixedEffects, cell_sums, within
from mercer.inputs import Floats, Integers

MOST_ADDITIONS = 8
MOST_FUNCTIONS = 2048
# Under this z-score, a column's ties are left to `shrink`, which costs less power.
TIE_SCORE = 2.5
BIN_COUNTS = (2 ** np.arange(3, 9.1, 0.5)).astype(np.intp)
KNOTS_PER_BIN = 1.5
# A window's knots, in its widths from its start. They thin out, as a cusp's bend does.
WINDOW_KNOTS = np.array([-3, -1.5, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 4])
# Once a pattern is found, more of it is likely, and a z-score may be so much lower.
SLACK = 0.5


class Neighbours(NamedTuple):
    """Rows are neighbours along each column of `points`, and in the cells of each of `ties`.

    Only `distinct` rows are compared, since a row's copy agrees with it for no reason in z.
    """

    points: Floats
    ties: Sequence[Integers]
    distinct: NDArray[np.bool_]


class _Proposal(NamedTuple):
    """How far a z-score is above its threshold, and the fixed effects that would answer it."""

    margin: float
    effects: Callable[[], FixedEffects]


def refine(
    effects: FixedEffects, residuals: Floats, neighbours: Neighbours, *, found: bool
) -> FixedEffects:
    """Forward selection. It returns `effects` itself if no neighbours agree."""
    for _ in range(MOST_ADDITIONS):
        proposals = _proposals(effects, standardised(residuals), neighbours, SLACK * found)
        best = max(proposals, key=lambda one: one.margin, default=None)
        if not best or best.margin <= 0:
            break
        if (finer := best.effects()).basis.shape[1] > MOST_FUNCTIONS:
            break
        effects, residuals, found = finer, finer.remove(residuals)[0], True
    return effects


def shrink(residuals: Floats, neighbours: Neighbours, smoothing: float) -> tuple[Floats, Floats]:
    """Residuals less a random effect for each tie, and the `Fit.inflation` that this adds.

    Effects too weak to be sure of still bias a test. `smoothing` scales the best predictor's λ.
    """
    n, inflation = len(residuals), np.ones(residuals.shape[1])
    for cells in neighbours.ties:
        scaled = residuals / (residuals.std(axis=0) + 1e-12) * neighbours.distinct[:, None]
        sizes = np.bincount(cells)[:, None]
        counts = np.bincount(cells, neighbours.distinct)[:, None]
        products = (cell_sums(scaled, cells) ** 2 - cell_sums(scaled**2, cells)) / sizes
        intraclass = products.sum(axis=0).clip(0) / ((counts * (counts - 1) / sizes).sum() + 1)
        kept = smoothing / (smoothing + sizes * intraclass)
        residuals = residuals - ((1 - kept) * cell_sums(residuals, cells) / sizes)[cells]
        second, fourth = (n - len(sizes) + (kept**power).sum(axis=0) for power in (2, 4))
        inflation *= n * fourth / second**2
    return residuals, inflation


def _proposals(
    effects: FixedEffects, residuals: Floats, neighbours: Neighbours, slack: float
) -> Iterator[_Proposal]:
    points, ties, distinct = neighbours
    residuals, rows = residuals * distinct[:, None], np.flatnonzero(distinct)
    # √(2 log m) is about the largest of m z-scores. With these m, chance refines one fit in ten.
    tests = max(points.shape[1], 1) * residuals.shape[1]
    usual, usual_window = np.sqrt(2 * np.log([50 * tests, 4 * len(rows) * tests])) - slack
    for cells in ties:
        score = cell_score(residuals, cells, 1.0 * distinct)
        yield _Proposal(score - TIE_SCORE, partial(effects.with_cells, cells))
    for column in points.T:
        if effects.cells.any():
            slope = within(column[:, None], effects.cells)[:, 0]
            score = cell_score(residuals, effects.cells, slope * distinct, lost=1)
            yield _Proposal(score - usual, partial(effects.with_slopes, slope))
        order = rows[np.argsort(column[rows])]
        values, ordered = column[order], residuals.take(order, axis=0)
        # Bins that part nearly all distinct values are the ties, at the price of more knots.
        counts = BIN_COUNTS[: np.searchsorted(BIN_COUNTS, np.count_nonzero(np.diff(values)) / 2)]
        if len(counts):
            for margin, knots in (
                _even_knots(values, ordered, counts, usual),
                _local_knots(values, ordered, usual_window),
            ):
                yield _Proposal(margin, partial(effects.with_spline, column, knots))


def _even_knots(
    values: Floats, residuals: Floats, counts: Integers, usual: float
) -> tuple[float, Floats]:
    """For a pattern all along a coordinate, such as a fast wave."""
    # Each knot costs a row's worth of power, so many of them need more evidence.
    margins = bin_scores(values, residuals, counts) - usual - 3 * counts / len(values)
    count = int(KNOTS_PER_BIN * counts[margins.argmax()])
    return margins.max(), np.linspace(values[0], values[-1], count)


def _local_knots(values: Floats, residuals: Floats, usual: float) -> tuple[float, Floats]:
    """For patterns in a few places, such as a cusp."""
    scores, starts, widths = window_scores(residuals)
    hits = np.flatnonzero(scores > usual)
    taken, places = np.zeros(len(values), bool), list[float]()
    for hit in hits[np.argsort(-scores[hits])]:
        if not (window := taken[starts[hit] : starts[hit] + widths[hit]]).any():
            window[:] = True
            places += list(starts[hit] + widths[hit] * WINDOW_KNOTS)
    return scores.max() - usual, values.take(np.array(places, np.intp), mode="clip")
