"""A column's two distributions, on shared bars."""

import numpy as np

from mercer.comparison.levels import count_values, share_scores
from mercer.comparison.numeric import FEW_VALUES
from mercer.comparison.result import Distribution
from mercer.inputs import Floats
from mercer.report.numbers import cell
from mercer.schema.schema import Column

MOST_LABELS = 8


def distribution(column: Column, x: Floats, y: Floats) -> Distribution:
    """Shares of all rows, with a last bar for blanks if there are any. Both columns are sorted."""
    rows = np.array([[len(x)], [len(y)]])
    x, y = x[x == x], y[y == y]
    values, *counted = count_values(x, y)
    counts, labels, edges, logarithmic = np.array(counted), [], None, False
    if column.kind == "category" or len(values) <= FEW_VALUES:
        shown = np.arange(len(values))
        if column.kind == "category":
            scores = np.abs(share_scores(counts[0], len(x) or 1, counts[1], len(y) or 1))
            shown = np.argsort(-scores, kind="stable")[:MOST_LABELS]
            shown = shown[np.argsort(-counts.sum(0)[shown], kind="stable")]
        labels = [cell(column, value) for value in values[shown]]
        counts, others = counts[:, shown], np.delete(counts, shown, axis=1)
        if others.size:
            labels.append(f"{others.shape[1]:,} more")
            counts = np.column_stack([counts, others.sum(1)])
    else:
        edges, logarithmic = _edges([side for side in (x, y) if len(side)], values, column)
        # The end bars take whatever lies beyond them.
        below = [np.r_[0, np.searchsorted(side, edges[1:-1]), len(side)] for side in (x, y)]
        counts = np.diff(below)
    if (blanks := rows - [[len(x)], [len(y)]]).any():
        labels.append("blank")
        counts = np.hstack([counts, blanks])
    return Distribution(counts / rows, tuple(labels), edges, logarithmic, column.origin)


def _edges(sides: list[Floats], values: Floats, column: Column) -> tuple[Floats, bool]:
    ends = [side[[len(side) // 200, -1 - len(side) // 200]] for side in sides]
    low, high = (np.min(ends), np.max(ends)) if np.ptp(ends) else values[[0, -1]]
    bars = int(np.clip(2 * min(map(len, sides)) ** 0.42, 10, 40))
    is_skewed = min(side[len(side) // 2] for side in sides) < high / 15
    if 0 < 100 * low < high and is_skewed and not column.origin:
        return np.geomspace(low, high, bars + 1), True
    # Bars as wide as a whole number of the column's steps hold equally many of its values.
    step = max(float(np.median(np.diff(values))), (high - low) * 1e-6)
    width = step * np.ceil(((high - low) / step + 1) / bars)
    return low - step / 2 + width * np.arange(np.floor((high - low + step / 2) / width) + 2), False
