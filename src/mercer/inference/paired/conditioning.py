"""Regression on z: what is left of any targets once their conditional mean is taken away."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Column
from mercer.embedding.nystrom import Basis, pivoted_cholesky
from mercer.embedding.relevance import UNIT, column_scales
from mercer.embedding.smoother import RIDGES, Smoother
from mercer.engine.parallel import run
from mercer.engine.reductions import matrix
from mercer.inference.adaptive.histograms import Histograms
from mercer.inference.adaptive.scaling import ONE_HOT_LEVELS, Scaling, levels_by_frequency
from mercer.inference.paired.suggestions import logarithms, narrowed, suggestions
from mercer.inputs import Floats, Integers

TUNING_ROWS = 2048
BLOCK_ROWS = 1 << 14
MOST_LANDMARKS = 256
MOST_INDICATORS = 1000
MOST_MODULATORS = 24
LINEAR_WITHIN = 4.0
# What both fits miss passes for dependence, and what they overfit does not. So λ is kept low.
UNDERSMOOTHING = 0.1
SIDE_WEIGHT = 0.3
# With less of its variance left than this, z determines a target, and the rest is the fit's error.
DETERMINED = 1e-6


class Fit(NamedTuple):
    """Residuals, and for each target how much their correlation adds to a product's variance."""

    residuals: Floats
    inflation: Floats


def as_points(values: Floats, columns: Sequence[Column]) -> Floats:
    """Centred coordinates without units. Far numbers are drawn in, and stay apart."""
    scaling = Scaling.fit(values, columns)
    points = scaling(values).astype(np.float64)
    scaled = _scaled(values, scaling)
    inner = np.clip(scaled, -LINEAR_WITHIN, LINEAR_WITHIN)
    points[:, : scaled.shape[1]] = inner + np.arcsinh(scaled - inner)
    return np.asarray(points - points.mean(axis=0))


def _scaled(values: Floats, scaling: Scaling) -> Floats:
    with np.errstate(over="ignore"):
        scaled = (values[:, scaling.numbers] - scaling.centres) / scaling.scales
    return np.asarray(np.nan_to_num(scaled).clip(-1e100, 1e100))


class Conditioning:
    """The columns of z, which all vary, with its rows in random order."""

    def __init__(self, values: Floats, columns: Sequence[Column]) -> None:
        self._points = as_points(values, columns)
        self._cells = _cells(values)
        self.is_discrete = self._cells.max() < len(values) / 4
        self._levels: Integers = np.empty((0, 2), np.intp)
        self._linear = values[:, :0]
        if not self.is_discrete:
            self._cells, self._levels = _many_levels(values, columns)
            numbers = values[:, [column.kind != "category" for column in columns]]
            self._points = np.column_stack([self._points, *logarithms(numbers)])
            self._linear = _scaled(values, Scaling.fit(values, columns))
        self._values = values
        first = slice(MOST_MODULATORS)
        histograms = Histograms.fit(values[:, first], columns[first])
        features = histograms.features(values[:, first], 2 if len(columns) <= 3 else 1)
        self.modulators: Floats = features[:, features.any(axis=0)][:, first]
        """Functions of z of variance 1, with which a dependence may change its sign."""

    def among(self, rows: NDArray[np.bool_]) -> Self:
        """The same regression on some of the rows."""
        if rows.all():
            return self
        part = copy(self)
        part._points, part._values, part._linear, part.modulators = (
            each[rows] for each in (self._points, self._values, self._linear, self.modulators)
        )
        part._cells = np.unique(self._cells[rows], return_inverse=True)[1]
        return part

    def less_trend(self, values: Floats) -> Floats:
        """One column less its linear fit to z, where z has far numbers and the fit is close.

        Drawing far numbers in bends a straight line, in rows too sparse for a kernel to follow.
        """
        known, linear = values == values, self._linear
        has_far = np.abs(linear).max(initial=0) > 1.5 * LINEAR_WITHIN
        if not has_far or known.sum() < 10 * linear.shape[1]:
            return values
        centred = values - np.median(values[known])
        design = linear[known] - linear[known].mean(axis=0)
        left = centred - linear @ np.linalg.lstsq(design, centred[known])[0]
        before, after = (np.ptp(np.quantile(one[known], [0.25, 0.75])) for one in (values, left))
        return values if 2 * after > before else left * (after > DETERMINED**0.5 * before)

    def fit(self, targets: Floats, *, index: Floats | None = None, held_out: bool = False) -> Fit:
        """Kernel ridge regression on z, and on `index`, a function of z that is known to matter.

        Where z has few distinct rows, this is the mean of each. With `held_out`, it is the fit that
        predicts best, and each row's residual is from the other rows.
        """
        if self.is_discrete:
            inflation = len(targets) / (len(targets) - self._cells.max() - 1)
            return Fit(_within(targets, self._cells), np.full(targets.shape[1], inflation))
        tuned = _within(targets, self._cells)
        more = suggestions(self._points, tuned[:, 0]) if index is None else index
        points = np.hstack([self._points, more / (more.std(axis=0) + 1e-12)])
        scales = column_scales(points[:TUNING_ROWS], tuned[:TUNING_ROWS], landmarks=48, steps=25)
        n, blocks = len(points), -(-len(points) // BLOCK_ROWS)
        landmarks = int(min(n / 2, 8 * n**0.4, MOST_LANDMARKS) / (1 if index is None else 2))

        def on(rows: slice) -> Fit:
            columns, levels = self._levels.T
            indicators = self._values[rows][:, columns] == levels
            design = np.hstack([*_features(points[rows], scales, landmarks), indicators])
            cells = np.unique(self._cells[rows], return_inverse=True)[1]
            design, own = _within(design, cells), _within(targets[rows], cells)
            return _regress(design, own, cells.max() + 1, held_out=held_out)

        spans = [slice(at * n // blocks, (at + 1) * n // blocks) for at in range(blocks)]
        residuals, inflations = zip(*run(on, spans), strict=True)
        return Fit(np.concatenate(residuals), np.mean(inflations, axis=0))


def _features(points: Floats, scales: Floats, landmarks: int) -> list[Floats]:
    """Features of a sum of kernels: the tuned, a narrow, the linear, and one for each column."""
    scaled = points * scales
    leading = [column for column in np.argsort(-scales)[:8] if scales[column] > 0.1]
    sides = [_nystrom(4 * scaled, landmarks // 2), points]
    sides += [_nystrom(scaled[:, [column]], landmarks // 8 + 2) for column in leading]
    return [_nystrom(scaled, landmarks), *(SIDE_WEIGHT * each for each in sides)]


def _nystrom(points: Floats, landmarks: int) -> Floats:
    candidates = points[: 2 * landmarks]
    _, order = pivoted_cholesky(matrix(UNIT, candidates))
    return Basis.among(UNIT, candidates[order[:landmarks]]).features(points)


def _regress(design: Floats, targets: Floats, means: int, *, held_out: bool) -> Fit:
    smoother, n = Smoother.from_features(narrowed(design)), len(design)
    # Means that were taken out count against a fit's freedom, as its own leverage does.
    spare = n - means - len(smoother.values)
    ridges, smoothing = RIDGES[::2], 1 if held_out else UNDERSMOOTHING
    kept = ridges / (smoother.values[:, None] + ridges)
    errors = smoother.errors(targets, ridges)
    least = ridges[spare + kept.sum(axis=0) >= (n - means) / 3].min()
    errors[smoothing * ridges < least] = np.inf
    best = smoothing * ridges[errors.argmin(axis=0)]
    # With R the residuals' matrix, a sum of products has variance tr R⁴, and seems to have
    # (tr R²)² / n.
    squares = (best / (smoother.values[:, None] + best)) ** 2
    inflation = n * (spare + (squares**2).sum(axis=0)) / (spare + squares.sum(axis=0)) ** 2
    residuals = smoother.held_out if held_out else smoother.residuals
    return Fit(residuals(targets, best), inflation)


def _cells(values: Floats) -> Integers:
    """A number for each distinct row, or past a quarter of the rows, just too many numbers."""
    cells = np.zeros(len(values), np.intp)
    for column in values.T:
        if cells.max() < len(values) / 4:
            codes = np.unique(column, return_inverse=True)[1]
            cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
    return cells


def _many_levels(values: Floats, columns: Sequence[Column]) -> tuple[Integers, Integers]:
    """The cells of the largest category, and the levels of others that have no coordinate."""
    lacking = {
        index: levels_by_frequency(values[:, index])[ONE_HOT_LEVELS:]
        for index, column in enumerate(columns)
        if column.kind == "category" and len(column.levels) > ONE_HOT_LEVELS
    }
    if not lacking:
        return np.zeros(len(values), np.intp), np.empty((0, 2), np.intp)
    largest = max(lacking, key=lambda index: len(lacking[index]))
    cells = np.unique(values[:, largest], return_inverse=True)[1]
    levels = [(index, level) for index in lacking if index != largest for level in lacking[index]]
    if cells.max() >= len(values) * 0.75 or len(levels) > MOST_INDICATORS:
        raise ValueError(
            f"{columns[largest].name!r} and the other categories have too many levels to condition "
            f"on with {len(values):,} rows; leave out identifiers, or merge rare levels"
        )
    return cells, np.array(levels, np.intp).reshape(-1, 2)


def _within(values: Floats, cells: Integers) -> Floats:
    """`values` less the mean of each row's cell."""
    if not cells.any():
        return np.asarray(values - values.mean(axis=0))
    means = np.array([np.bincount(cells, column) for column in values.T]) / np.bincount(cells)
    return np.asarray(values - means.T[cells])
