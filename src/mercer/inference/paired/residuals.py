"""A variable's features, less their conditional mean embedding given z."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.data.sample import Column
from mercer.inference.adaptive.pilot import pilot_rows
from mercer.inference.paired.bases import category_basis, number_basis, orthonormal
from mercer.inference.paired.conditioning import DETERMINED, Conditioning, as_points
from mercer.inference.paired.features import Components
from mercer.inference.paired.remainder import FEWEST_TAME, Remainder, remainder
from mercer.inputs import Floats, Integers

NUMBER_FEATURES, CATEGORY_FEATURES, JOINT_FEATURES = 5, 12, 12
MOST_COLUMNS = 32


class Residuals(NamedTuple):
    """Uncorrelated standard features, with their tiers and `Fit.inflation`. There may be none."""

    features: Floats
    tiers: Integers
    inflation: Floats


def column_residuals(values: Floats, column: Column, z: Conditioning) -> Residuals:
    """One column's residual features."""
    return _column_features(remainder(values, column, z), column, z)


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
    sets = [_column_features(*one, z) for one in zip(each, columns, strict=True)]
    rows = np.all([one.rows for one in each], axis=0)
    if len(columns) > 1 and rows.sum() >= min(FEWEST_TAME, len(rows)):
        left = np.column_stack([one.values[rows[one.rows]] for one in each])
        components = Components.fit(left[: pilot_rows(len(columns))], columns, JOINT_FEATURES)
        blocks = np.array_split(left, len(left) // 4096 + 1)
        joint = np.vstack([components(block) for block in blocks]).astype(np.float64)
        inflation = max(one.inflation.max(initial=1) for one in sets)
        tiers = np.zeros(joint.shape[1], np.intp)
        sets.append(_residualise(joint, tiers, z, Remainder(left, rows, None, inflation)))
    return [one for one in sets if len(one.tiers)]


def _column_features(left: Remainder, column: Column, z: Conditioning) -> Residuals:
    if column.kind == "category":
        basis = category_basis(left.values, CATEGORY_FEATURES)
    else:
        basis = number_basis(left.values, NUMBER_FEATURES)
    return _residualise(basis.table[basis.cells], basis.tiers, z, left)


def _residualise(features: Floats, tiers: Integers, z: Conditioning, of: Remainder) -> Residuals:
    """Features of a remainder, less their own conditional means. They are 0 in the other rows."""
    residuals = np.zeros((len(of.rows), len(tiers)))
    if not len(tiers):
        return Residuals(residuals, tiers, np.ones(0))
    residuals[of.rows], inflation = z.among(of.rows).fit(features, index=of.mean)
    shares = np.full(len(residuals), 1 / len(residuals))
    standard, kept = orthonormal(residuals, shares, floor=DETERMINED)
    return Residuals(standard, tiers[kept], np.maximum(inflation[kept], of.inflation))
