"""A column less its conditional mean, in the rows where a regression on z can follow it.

Near a pole, such as z₁ / z₂ has, no kernel follows a column, and the error that x and y then share
passes for dependence. So those rows are left out, and the others are fitted again. The choice looks
at the column and z alone, which keeps x and y independent given z if they were.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Column
from mercer.inference.paired.conditioning import DETERMINED, LINEAR_WITHIN, Conditioning, as_points
from mercer.inputs import Floats

FEWEST_TAME = 20
TAME_SHARE = 0.75
# Normal rows have fewer far values than this, and are not searched for a pole.
FAR_SHARE = 0.002
# How much wilder a column must be, each time, to lose its wildest rows.
MARGINS = (0.0, 1.5)


class Remainder(NamedTuple):
    """`values` and their conditional `mean` are for the `rows` that were kept."""

    values: Floats
    rows: NDArray[np.bool_]
    mean: Floats | None = None
    inflation: float = 1.0


def remainder(
    values: Floats, column: Column, z: Conditioning, margins: tuple[float, ...] = MARGINS
) -> Remainder:
    """Features of what is left hardly depend on z, so their own regression has little to do."""
    given, rows = values, np.ones(len(values), bool)
    if column.kind == "category" or _has_atom(values) or _has_atom(values := z.less_trend(values)):
        return Remainder(values, rows)
    point = as_points(values[:, None], [column])
    residuals, (inflation, *_) = z.fit(point)
    errors, distances = np.abs(residuals[:, 0]), np.abs(point[:, 0] - np.median(point))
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
    # Evening out the spread wins back the power of the rows that were left out.
    left = residuals[:, 0] * np.exp(-wildness) * (residuals.var() > DETERMINED)
    return Remainder(np.where(np.isnan(values), np.nan, left), rows, point - residuals, inflation)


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
