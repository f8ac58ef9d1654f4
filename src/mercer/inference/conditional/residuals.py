"""A variable's features, less their conditional means given z, in the rows that a fit can follow.

Near a singularity, such as z₁ / z₂ has, or at a step along a curve, no kernel follows a column, and
the error that x and y then share passes for dependence. So those rows are trimmed. The choice sees
the column and z alone, which keeps x and y independent given z if they were.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mercer.data.sample import pilot_rows
from mercer.inference.conditional.regression import LINEAR_WITHIN, Regression, Regressors, as_points
from mercer.inference.independence.features import KernelComponents
from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.sketch.ranks import category_basis, number_basis, orthonormal

NUMBER_FEATURES, CATEGORY_FEATURES, JOINT_FEATURES = 5, 12, 12
MOST_COLUMNS = 32
# With less of its variance left than this, z determines a target, and the rest is the fit's error.
DETERMINED = 1e-6
# With a value in more of the rows than this, the ranks of their residuals would only echo z.
ATOM_SHARE = 0.15

# The limits for trimming trade level for power on benchmarks/simulations/conditional_problems.py.
# A round of trimming keeps this share of the rows, and enough for a regression.
KEPT_SHARE, FEWEST_KEPT = 0.75, 20
# For each round, how far the largest log scales of the residuals must exceed what chance gives.
MARGINS = (0.0, 0.5)
# Normal rows have fewer outliers than this, and are not searched for a singularity.
OUTLIER_SHARE = 0.002
# Outliers of which the fit leaves more than this share are heavy-tailed noise: they need stronger
# evidence to be trimmed, since x and y do not share it.
NOISE_SHARE = 0.6
# A fit's steepness is its spread over a row's nearest neighbours, among so many first rows.
NEIGHBOURS, CANDIDATES = 8, 1000
# The z-score by which the steepest rows' errors must exceed the others'.
STEEP_SCORE = 2.2
# A fit whose steepness is under this share of the noise hides no step.
FLAT = 0.3


class ResidualFeatures(NamedTuple):
    """Uncorrelated standard features, if any, each with its `Regression.inflation`."""

    features: Floats
    roughness: Integers
    inflation: Floats


class _Centred(NamedTuple):
    """Values less their conditional `mean`, if one was fitted. All are for the kept `rows`."""

    values: Floats
    rows: NDArray[np.bool_]
    z: Regressors
    mean: Floats | None = None
    inflation: float = 1.0


def column_residuals(values: Floats, column: Column, z: Regressors) -> ResidualFeatures:
    """One column's residual features."""
    return _column_features(_centre(values, column, z), column)


def variable_residuals(
    values: Floats, columns: Sequence[Column], z: Regressors
) -> list[ResidualFeatures]:
    """Residual features of each column, and then of several columns together."""
    if len(columns) > MOST_COLUMNS:
        points = as_points(values, columns)
        axes = np.linalg.svd(points[: pilot_rows(len(columns))], full_matrices=False).Vh
        values = points @ axes[:MOST_COLUMNS].T
        columns = [Column(str(axis)) for axis in range(values.shape[1])]
    each = [_centre(*one, z) for one in zip(values.T, columns, strict=True)]
    sets = list(map(_column_features, each, columns, strict=True))
    rows = np.all([one.rows for one in each], axis=0)
    if len(columns) > 1 and rows.sum() >= min(FEWEST_KEPT, len(rows)):
        left = np.column_stack([one.values[rows[one.rows]] for one in each])
        components = KernelComponents.fit(left[: pilot_rows(len(columns))], columns, JOINT_FEATURES)
        blocks = np.array_split(left, len(left) // 4096 + 1)
        joint = np.vstack([components(block) for block in blocks]).astype(np.float64)
        inflation = max(float(one.inflation.max(initial=1)) for one in sets)
        together = _Centred(left, rows, z.among(rows), None, inflation)
        sets.append(_residualise(joint, np.zeros(joint.shape[1], np.intp), together))
    return [one for one in sets if one.features.size]


def _column_features(centred: _Centred, column: Column) -> ResidualFeatures:
    if column.kind == "category":
        cells, table, roughness = category_basis(centred.values, CATEGORY_FEATURES)
    else:
        cells, table, roughness = number_basis(centred.values, NUMBER_FEATURES)
    return _residualise(table[cells], roughness, centred)


def _residualise(features: Floats, roughness: Integers, of: _Centred) -> ResidualFeatures:
    """Features of centred values, less their own conditional means. They are 0 in trimmed rows."""
    residuals = np.zeros((len(of.rows), len(roughness)))
    if not len(roughness):
        return ResidualFeatures(residuals, roughness, np.ones(0))
    fit = Regression.fit(of.z, features, of.mean).refined()
    if of.mean is None and not fit.z.is_discrete and fit.z.effects.cells.any():
        # A probability is not the sum of a level's effect and the rest, but a function of that sum.
        fit = Regression.fit(fit.z, features, (features - fit.residuals)[:, :1]).refined()
    residuals[of.rows], inflation = fit.less_random_effects()
    shares = np.full(len(residuals), 1 / len(residuals))
    standard, kept = orthonormal(residuals, shares, floor=DETERMINED)
    return ResidualFeatures(standard, roughness[kept], np.maximum(inflation[kept], of.inflation))


def _centre(
    given: Floats, column: Column, z: Regressors, margins: tuple[float, ...] = MARGINS
) -> _Centred:
    """A number less its conditional mean, whose features then leave their regression little."""
    values, n, rows = given, len(given), np.ones(len(given), bool)
    if column.kind == "category" or _has_atom(given) or _has_atom(values := _detrended(given, z)):
        return _Centred(values, rows, z)
    point = as_points(values[:, None], [column])
    fit = Regression.fit(z, point)
    errors, distances = np.abs(fit.residuals[:, 0]), np.abs(point[:, 0] - np.median(point))
    log_scales = _log_scales(errors, distances, z)
    kept = log_scales <= np.quantile(log_scales, KEPT_SHARE)
    if margins and FEWEST_KEPT <= kept.sum() < n:
        is_noise = errors[~kept].sum() > NOISE_SHARE * distances[~kept].sum()
        # Chance alone gives some heteroscedasticity. The bar for noise grows with the rows, since
        # few rows cannot tell it from a singularity.
        by_chance = np.log(n) / 3 if is_noise else max(12 / n**0.5, 0.2)
        if np.quantile(log_scales, 0.99) > by_chance + margins[0]:
            again = _centre(given[kept], column, z.among(kept), margins[1:])
            rows[~kept], rows[kept] = False, again.rows
            return again._replace(rows=rows)
    fit = fit.refined()
    # Dividing by the scale wins back the power that trimming cost.
    left = fit.residuals[:, 0] * np.exp(-log_scales) * (fit.residuals.var() > DETERMINED)
    left[np.isnan(values)] = np.nan
    if margins == MARGINS:  # a column that was trimmed already has lost its steepest rows
        rows[_too_steep(fit)] = False
    mean = point - fit.residuals
    return _Centred(left[rows], rows, fit.z.among(rows), mean[rows], fit.inflation[0])


def _has_atom(values: Floats) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.max() > max(ATOM_SHARE * len(values), 2))


def _detrended(values: Floats, z: Regressors) -> Floats:
    """One column less its linear fit to z, where z has outliers and the fit halves the IQR.

    Compressing outliers bends a straight line, in rows too sparse for a kernel to follow.
    """
    known, has_outliers = values == values, np.abs(z.linear).max(initial=0) > 1.5 * LINEAR_WITHIN
    if not has_outliers or known.sum() < 10 * z.linear.shape[1]:
        return values
    centred = values - np.median(values[known])
    design = z.linear[known] - z.linear[known].mean(axis=0)
    left = centred - z.linear @ np.linalg.lstsq(design, centred[known])[0]
    before, after = (np.ptp(np.quantile(one[known], [0.25, 0.75])) for one in (values, left))
    return values if 2 * after > before else left * (after > DETERMINED**0.5 * before)


def _log_scales(errors: Floats, distances: Floats, z: Regressors) -> Floats:
    """Heteroscedasticity: the log of how much larger than usual the errors are at each z, or 0."""
    if z.is_discrete or np.mean(distances > LINEAR_WITHIN) < OUTLIER_SHARE:
        return np.zeros(len(errors))
    # An outlier's excess counts as an error, since compressing it has shrunk its own.
    beyond = np.sinh(np.clip(distances - LINEAR_WITHIN, 0, 5))
    # The offset keeps errors near 0 from dominating the logarithms.
    sizes = np.log(0.3 + errors / (np.median(errors) + 1e-12) + 5 * beyond)
    expected = sizes - Regression.fit(z, sizes[:, None], loo=True).residuals[:, 0]
    return np.asarray(np.maximum(expected - np.median(expected), 0))


def _too_steep(fit: Regression) -> Integers:
    """The rows where the fit is steepest, if the errors are larger there than elsewhere."""
    n, squares = len(fit.points), fit.residuals[:, 0] ** 2
    if fit.z.is_discrete or n < 2 * FEWEST_KEPT or squares.mean() <= DETERMINED:
        return np.empty(0, np.intp)
    leading = (fit.points * fit.scales)[:, np.argsort(-fit.scales * fit.points.std(axis=0))[:4]]
    _, nearest = KDTree(leading[:CANDIDATES]).query(leading, NEIGHBOURS)
    steepness = fit.smooth[nearest, 0].std(axis=1)
    order = np.argsort(-steepness)[: int(n * (1 - KEPT_SHARE))]
    sizes, counts = squares.clip(max=np.quantile(squares, 0.99)), np.arange(1, len(order) + 1)
    errors = (sizes.std() + 1e-12) * np.sqrt(counts * (1 - counts / n))
    # A CUSUM, from the steepest row on. Trimming many rows needs more evidence than few.
    scores = np.cumsum(sizes[order] - sizes.mean()) / errors - 4 * counts / n
    scores[steepness[order] < FLAT * squares.mean() ** 0.5] = 0
    # The fit rings on both sides of a step, so three times as many rows go.
    return order[: 3 * counts[scores.argmax()] * (scores.max() > STEEP_SCORE)]
