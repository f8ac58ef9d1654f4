"""A variable's features, less their conditional mean embedding given z."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer.data.sample import Column
from mercer.inference.adaptive.pilot import pilot_rows
from mercer.inference.paired.bases import category_basis, number_basis, orthonormal
from mercer.inference.paired.conditioning import DETERMINED, Conditioning, as_points
from mercer.inference.paired.features import Components
from mercer.inputs import Floats, Integers

NUMBER_FEATURES, CATEGORY_FEATURES, JOINT_FEATURES = 5, 12, 12
MOST_COLUMNS = 32


class Residuals(NamedTuple):
    """Uncorrelated standard features, with their tiers and `Fit.inflation`. There may be none."""

    features: Floats
    tiers: Integers
    inflation: Floats


def column_residuals(values: Floats, column: Column, z: Conditioning) -> tuple[Residuals, Floats]:
    """One column's residual features, and the numbers that they were made from.

    A number loses its conditional mean first. Features of what is left hardly depend on z, so the
    second regression, which would otherwise follow steep curves, has little to do.
    """
    index, inflation = None, 1.0
    if column.kind == "category":
        basis = category_basis(values, CATEGORY_FEATURES)
    else:
        if not _has_atom(values) and not _has_atom(values := z.less_trend(values)):
            point = as_points(values[:, None], [column])
            residuals, (inflation, *_) = z.fit(point)
            index = point - residuals
            left = residuals[:, 0] * (residuals[:, 0].var() > DETERMINED)
            values = np.where(np.isnan(values), np.nan, left)
        basis = number_basis(values, NUMBER_FEATURES)
    return _residualise(basis.table[basis.cells], basis.tiers, z, index, inflation), values


def variable_residuals(
    values: Floats, columns: Sequence[Column], z: Conditioning
) -> list[Residuals]:
    """Residual features of each column, and then of several columns together."""
    if len(columns) > MOST_COLUMNS:
        points = as_points(values, columns)
        axes = np.linalg.svd(points[: pilot_rows(len(columns))], full_matrices=False).Vh
        values = points @ axes[:MOST_COLUMNS].T
        columns = [Column(str(axis)) for axis in range(values.shape[1])]
    each = [column_residuals(*one, z) for one in zip(values.T, columns, strict=True)]
    sets = [residuals for residuals, _ in each]
    if len(columns) > 1:
        left = np.column_stack([numbers for _, numbers in each])
        components = Components.fit(left[: pilot_rows(len(columns))], columns, JOINT_FEATURES)
        blocks = np.array_split(left, len(left) // 4096 + 1)
        joint = np.vstack([components(block) for block in blocks]).astype(np.float64)
        inflation = max(one.inflation.max(initial=1) for one in sets)
        sets.append(_residualise(joint, np.zeros(joint.shape[1], np.intp), z, None, inflation))
    return [one for one in sets if len(one.tiers)]


def _residualise(
    features: Floats, tiers: Integers, z: Conditioning, index: Floats | None, least: float
) -> Residuals:
    if not len(tiers):
        return Residuals(features, tiers, np.ones(0))
    residuals, inflation = z.fit(features, index=index)
    shares = np.full(len(features), 1 / len(features))
    standard, kept = orthonormal(residuals, shares, floor=DETERMINED)
    return Residuals(standard, tiers[kept], np.maximum(inflation[kept], least))


def _has_atom(values: Floats) -> bool:
    """Whether one value is so common that the ranks of its rows' residuals would only echo z."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.max() > max(0.15 * len(values), 2))
