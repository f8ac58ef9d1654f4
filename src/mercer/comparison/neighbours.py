"""Whether each row is like the next, which a test of independent rows does not expect."""

import numpy as np

from mercer.comparison.excerpt import Excerpt
from mercer.comparison.result import Neighbours
from mercer.data.sample import Dataset
from mercer.inputs import Floats
from mercer.sketch.scaling import RobustScaling

# From here on, a test of level 5% rejects twice as often as it should.
HARMFUL = 0.15
CLEAR_SCORE = 4.5


def find_neighbours(
    data: Dataset, x: Excerpt, y: Excerpt, scaling: RobustScaling
) -> Neighbours | None:
    """The most correlated column: in the rows' own order, or else in the first timestamp's."""
    if data.group_sizes is not None or not len(scaling.owners):
        return None
    timestamp = next(iter(data.schema.timestamps), None)
    for order in dict.fromkeys([None, timestamp]):
        sides = [side.runs if order is None else _in_time(side, order) for side in (x, y)]
        correlations = _serial_correlations([scaling(rows) for rows in sides])
        if correlations.max() >= HARMFUL:
            column = data.columns[scaling.owners[correlations.argmax()]]
            return Neighbours(column.name, column.kind, float(correlations.max()), order, timestamp)
    return None


def _in_time(side: Excerpt, timestamp: str) -> Floats:
    return side.values[np.argsort(side.sample.times(timestamp, side.positions), kind="stable")]


def _serial_correlations(sides: list[Floats]) -> Floats:
    """Each coordinate's correlation with the next row's, or 0 where chance explains it."""
    centred = [points - points.mean(0, dtype=np.float64) for points in sides]
    products = np.vstack([points[1:] * points[:-1] for points in centred])
    total, squares = products.sum(0), sum(np.square(points).sum(0) for points in centred)
    # Scaled by the products' own size, so that two rare values side by side prove nothing.
    is_clear = total > CLEAR_SCORE * np.linalg.norm(products, axis=0)
    return np.where(is_clear, total / np.maximum(squares, 1e-30), 0)
