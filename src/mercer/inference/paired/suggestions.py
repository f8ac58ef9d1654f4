"""More coordinates for a regression, for what a smooth kernel with a scale per column fits ill."""

from collections.abc import Iterator

import numpy as np

from mercer.inputs import Floats

MOST_STEPS = 8
# How many standard errors high a step must be.
STEP_SCORE = 5.0
# A skewed column's deciles reach so many times further from its median on one side.
SKEWED = 2.0


def suggestions(points: Floats, target: Floats) -> Floats:
    """Rows × coordinates: oblique directions along which `target` changes, and its sharp steps."""
    steps = [(*step, column) for column in points.T for step in _steps(column, target)]
    steps.sort(key=lambda step: -step[0])
    sides = [column > edge for _, edge, column in steps[:MOST_STEPS]]
    found = np.column_stack([_directions(narrowed(points), target), *sides])
    return np.asarray(found - found.mean(axis=0))


def logarithms(numbers: Floats) -> Iterator[Floats]:
    """Standard logarithms of the skewed columns, measured from just beyond their short end.

    No one scale suits both the crowded end of such a column and its tail.
    """
    for column in numbers.T:
        known = column[column == column].astype(np.float64)
        low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
        shorter, longer = sorted([middle - low, high - middle])
        sign = 1 if high - middle == longer else -1
        if longer > SKEWED * shorter and len(distinct := np.unique(sign * known)) > 4:
            filled = sign * np.nan_to_num(column.astype(np.float64), nan=middle)
            logs = np.log(filled - distinct[0] + (distinct[2] - distinct[0]))
            yield (logs - logs.mean()) / logs.std()


def narrowed(rows: Floats) -> Floats:
    """Rows with the same dot products, and no more columns than there are rows."""
    return np.transpose(np.linalg.qr(rows.T, mode="r")) if rows.shape[1] > len(rows) else rows


def _directions(points: Floats, target: Floats) -> Floats:
    """The combinations of columns along which the target rises most, and bends most."""
    if points.shape[1] < 2:
        return points[:, :0]
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    white = points @ (axes / np.sqrt(np.abs(variances) + 1e-3))
    slopes = white.T @ target / len(points)
    bends, axes = np.linalg.eigh(white.T @ (white * (target - white @ slopes)[:, None]))
    return np.asarray(white @ np.column_stack([slopes, axes[:, np.abs(bends).argmax()]]))


def _steps(column: Floats, target: Floats) -> Iterator[tuple[float, float]]:
    """The score and the place of each step in the target along one column."""
    order, width = np.argsort(column), int(2 * len(column) ** 0.5)
    values, ordered = column[order], target[order]
    sums = np.append(0, ordered.cumsum())
    cuts = np.arange(2 * width, len(column) - 2 * width)
    near, far = (sums[cuts + w] - 2 * sums[cuts] + sums[cuts - w] for w in (width, 2 * width))
    # A slope adds four times as much to the wider windows, and a step only twice.
    error = np.diff(ordered).std() * (0.625 * width) ** 0.5 + 1e-12
    scores = np.abs(near - far / 4) / error * (values[cuts] > values[cuts - 1])
    for _ in range(MOST_STEPS):
        if scores.max(initial=0) < STEP_SCORE:
            return
        best = scores.argmax()
        yield float(scores[best]), float(values[cuts[best] - 1])
        scores[max(best - 2 * width, 0) : best + 2 * width] = 0
