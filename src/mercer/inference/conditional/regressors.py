"""More coordinates for a regression, for what a smooth kernel with a scale per column fits ill."""

from collections.abc import Iterator

import numpy as np

from mercer.inputs import Floats

MOST_STEPS = 16
# How many standard errors high a column's first step must be, and its others.
FIRST_SCORE, LATER_SCORE = 4.2, 3.0
# Steps are sought in so many first rows, beside polynomials of this degree and so many terms.
STEP_ROWS, DEGREE, MOST_TERMS = 1 << 14, 8, 128
# A skewed column's deciles reach so many times further from its median on one side.
SKEWED = 2.0


def suggestions(points: Floats, target: Floats) -> Floats:
    """Rows × coordinates: oblique directions along which `target` changes, and its sharp steps."""
    first = points[:STEP_ROWS]
    rough = _less_smooth(first, target[:STEP_ROWS])
    steps = [(*step, at) for at, column in enumerate(first.T) for step in _steps(column, rough)]
    steps.sort(key=lambda step: -step[0])
    sides = [points[:, at] > edge for _, edge, at in steps[:MOST_STEPS]]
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


def _polynomials(points: Floats, degree: int) -> Floats:
    return np.polynomial.chebyshev.chebvander(np.tanh(points / 3), degree).reshape(len(points), -1)


def _less_smooth(points: Floats, target: Floats) -> Floats:
    """The target less a polynomial in each column, since the others' effects hide one's steps."""
    degree = min(DEGREE, min(len(points) // 10, MOST_TERMS) // max(points.shape[1], 1))
    if not degree:
        return target
    design = _polynomials(points, degree)
    gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
    return np.asarray(target - design @ np.linalg.solve(gram, design.T @ target))


def _steps(column: Floats, target: Floats) -> Iterator[tuple[float, float]]:
    """The score and the place of each step along one column, by forward selection."""
    order, n = np.argsort(column), len(column)
    values = column[order]
    cuts = np.flatnonzero(np.diff(values))
    cuts = cuts[(cuts >= 3) & (cuts < n - 4)]  # an outlier at an end is no step
    if len(cuts) <= DEGREE:
        return
    basis = np.linalg.qr(_polynomials(values, DEGREE)).Q
    left = target[order] - basis @ (basis.T @ target[order])
    # The squared length of each step, beyond what the basis already holds.
    lengths = cuts + 1 - (basis.cumsum(axis=0)[cuts] ** 2).sum(axis=1)
    # Noise is measured around each cut too, or a few wild rows would pass for steps.
    low, high = np.clip(cuts + np.array([[-1], [1]]) * int(n**0.5), 0, n - 1)
    jumps = np.append(0, np.cumsum(np.diff(left) ** 2 / 2))
    noise = (jumps[high] - jumps[low]) / (high - low)
    for found in range(MOST_STEPS):
        variances = np.maximum(lengths, 1) * np.maximum(noise, left.var() + 1e-6)
        scores = np.abs(left.cumsum()[cuts]) / np.sqrt(variances)
        if scores[best := scores.argmax()] < (LATER_SCORE if found else FIRST_SCORE):
            return
        yield float(scores[best]), float(values[cuts[best]])
        step = 1.0 * (np.arange(n) <= cuts[best])
        step -= basis @ (basis.T @ step)
        step /= np.linalg.norm(step)
        basis = np.column_stack([basis, step])
        left -= step * (step @ left)
        lengths -= step.cumsum()[cuts] ** 2
