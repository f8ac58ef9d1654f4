"""A variable's features, less their conditional mean embedding given z."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.data.sample import pilot_rows
from mercer.inference.conditional.regression import DETERMINED, Conditioning, Fit, as_points
from mercer.inference.conditional.remainder import FEWEST_TAME, Remainder, remainder
from mercer.inference.independence.features import Components
from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.sketch.ranks import category_basis, number_basis, orthonormal

NUMBER_FEATURES, CATEGORY_FEATURES, JOINT_FEATURES = 5, 12, 12
MOST_COLUMNS = 32


class Residuals(NamedTuple):
    """Uncorrelated standard features, with their tiers and `Fit.inflation`. There may be none."""

    features: Floats
    tiers: Integers
    inflation: Floats


def column_residuals(values: Floats, column: Column, z: Conditioning) -> Residuals:
    """One column's residual features."""
    return _column_features(remainder(values, column, z), column)


def variable_residuals(
    values: Floats, columns: Sequence[Column], z: Conditioning
) -> list[Residuals]:
    """Residual features of each column, and then of several columns together."""
    if len(columns) > MOST_COLUMNS:
        points = as_points(values, columns)
        axes = np.linalg.svd(points[: pilot_rows(len(columns))], full_matrices=False).Vh
        values = points @ axes[:MOST_COLUMNS].T
        columns = [Column(str(axis)) for axis in range(values.shape[1])]
    each = [remainder(*one, z) for one in zip(values.T, columns, strict=True)]
    sets = [_column_features(*one) for one in zip(each, columns, strict=True)]
    rows = np.all([one.rows for one in each], axis=0)
    if len(columns) > 1 and rows.sum() >= min(FEWEST_TAME, len(rows)):
        left = np.column_stack([one.values[rows[one.rows]] for one in each])
        components = Components.fit(left[: pilot_rows(len(columns))], columns, JOINT_FEATURES)
        blocks = np.array_split(left, len(left) // 4096 + 1)
        joint = np.vstack([components(block) for block in blocks]).astype(np.float64)
        inflation = max(one.inflation.max(initial=1) for one in sets)
        tiers = np.zeros(joint.shape[1], np.intp)
        sets.append(
            _residualise(joint, tiers, Remainder(left, rows, z.among(rows), None, inflation))
        )
    return [one for one in sets if len(one.tiers)]


def _column_features(left: Remainder, column: Column) -> Residuals:
    if column.kind == "category":
        basis = category_basis(left.values, CATEGORY_FEATURES)
    else:
        basis = number_basis(left.values, NUMBER_FEATURES)
    return _residualise(basis.table[basis.cells], basis.tiers, left)


def _residualise(features: Floats, tiers: Integers, of: Remainder) -> Residuals:
    """Features of a remainder, less their own conditional means. They are 0 in the other rows."""
    residuals = np.zeros((len(of.rows), len(tiers)))
    if not len(tiers):
        return Residuals(residuals, tiers, np.ones(0))
    fit = _fit(features, of.z, of.mean)
    if of.mean is None and fit.z.has_levels:
        # A probability is not the sum of a level's effect and the rest, but a function of that sum.
        fit = _fit(features, fit.z, (features - fit.residuals)[:, :1])
    residuals[of.rows], inflation = fit.z.shrunk(fit)
    shares = np.full(len(residuals), 1 / len(residuals))
    standard, kept = orthonormal(residuals, shares, floor=DETERMINED)
    return Residuals(standard, tiers[kept], np.maximum(inflation[kept], of.inflation))


def _fit(features: Floats, z: Conditioning, index: Floats | None) -> Fit:
    return z.refined(z.fit(features, index=index), features, index=index)
