"""A column less its conditional mean, in the rows where a regression on z can follow it.

Near a pole, such as z₁ / z₂ has, or at a step along a curve, no kernel follows a column, and the
error that x and y then share passes for dependence. So those rows are left out. The choice looks at
the column and z alone, which keeps x and y independent given z if they were.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mercer.inference.conditional.regression import (
    DETERMINED,
    LINEAR_WITHIN,
    Conditioning,
    Fit,
    as_points,
)
from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column

FEWEST_TAME = 20
TAME_SHARE = 0.75
# Normal rows have fewer far values than this, and are not searched for a pole.
FAR_SHARE = 0.002
# How much wilder a column must be, each time, to lose its wildest rows.
MARGINS = (0.0, 0.5)
# A fit's steepness is its spread over a row's nearest neighbours, among so many first rows.
NEIGHBOURS, CANDIDATES = 8, 1000
# The z-score by which the steepest rows' errors must exceed the others'.
STEEP_SCORE = 2.2


class Remainder(NamedTuple):
    """`values`, `z` and the conditional `mean` are for the `rows` that were kept."""

    values: Floats
    rows: NDArray[np.bool_]
    z: Conditioning
    mean: Floats | None = None
    inflation: float = 1.0


def remainder(
    values: Floats, column: Column, z: Conditioning, margins: tuple[float, ...] = MARGINS
) -> Remainder:
    """Features of what is left hardly depend on z, so their own regression has little to do."""
    given, rows = values, np.ones(len(values), bool)
    if column.kind == "category" or _has_atom(values) or _has_atom(values := z.less_trend(values)):
        return Remainder(values, rows, z)
    point = as_points(values[:, None], [column])
    fit = z.fit(point)
    errors, distances = np.abs(fit.residuals[:, 0]), np.abs(point[:, 0] - np.median(point))
    wildness = _wildness(errors, distances, z)
    tame = wildness <= np.quantile(wildness, TAME_SHARE)
    if margins and FEWEST_TAME <= tame.sum() < len(tame):
        # Chance alone gives some wildness. Where the regression explains little of the far values,
        # they are noise, unless the rows are too few to show a pole.
        is_noise = errors[~tame].sum() > 0.6 * distances[~tame].sum()
        usual = np.log(len(tame)) / 3 if is_noise else max(12 / len(tame) ** 0.5, 0.2)
        if np.quantile(wildness, 0.99) > usual + margins[0]:
            again = remainder(given[tame], column, z.among(tame), margins[1:])
            rows[~tame], rows[tame] = False, again.rows
            return again._replace(rows=rows)
    fit = z.refined(fit, point)
    # Evening out the spread wins back the power of the rows that were left out.
    left = fit.residuals[:, 0] * np.exp(-wildness) * (fit.residuals.var() > DETERMINED)
    left[np.isnan(values)] = np.nan
    if margins == MARGINS:  # a column that lost rows to a pole has lost its steepest
        rows[_too_steep(fit)] = False
    mean = point - fit.residuals
    return Remainder(left[rows], rows, fit.z.among(rows), mean[rows], fit.inflation[0])


def _too_steep(fit: Fit) -> Integers:
    """The rows where the fit is steepest, if the errors are larger there than elsewhere."""
    n, squares = len(fit.points), fit.residuals[:, 0] ** 2
    if fit.z.is_discrete or n < 2 * FEWEST_TAME or squares.mean() <= DETERMINED:
        return np.empty(0, np.intp)
    leading = (fit.points * fit.scales)[:, np.argsort(-fit.scales * fit.points.std(axis=0))[:4]]
    _, nearest = KDTree(leading[:CANDIDATES]).query(leading, NEIGHBOURS)
    steepness = fit.smooth[nearest, 0].std(axis=1)
    order = np.argsort(-steepness)[: int(n * (1 - TAME_SHARE))]
    sizes, counts = squares.clip(max=np.quantile(squares, 0.99)), np.arange(1, len(order) + 1)
    errors = (sizes.std() + 1e-12) * np.sqrt(counts * (1 - counts / n))
    # Many rows need more evidence than few, and a fit far flatter than the noise hides no step.
    scores = np.cumsum(sizes[order] - sizes.mean()) / errors - 4 * counts / n
    scores[steepness[order] < 0.3 * squares.mean() ** 0.5] = 0
    # The fit rings on both sides of a step, so the rows around go too.
    return order[: 3 * counts[scores.argmax()] * (scores.max() > STEEP_SCORE)]


def _wildness(errors: Floats, distances: Floats, z: Conditioning) -> Floats:
    """For each row, the log of how much larger than usual the errors are around its z, or 0.

    A far value counts as an error, since drawing it in has shrunk its own.
    """
    if z.is_discrete or np.mean(distances > LINEAR_WITHIN) < FAR_SHARE:
        return np.zeros(len(errors))
    beyond = np.sinh(np.clip(distances - LINEAR_WITHIN, 0, 5))
    sizes = np.log(0.3 + errors / (np.median(errors) + 1e-12) + 5 * beyond)
    expected = sizes - z.fit(sizes[:, None], held_out=True).residuals[:, 0]
    return np.asarray(np.maximum(expected - np.median(expected), 0))


def _has_atom(values: Floats) -> bool:
    """Whether one value is so common that the ranks of its rows' residuals would only echo z."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.max() > max(0.15 * len(values), 2))
