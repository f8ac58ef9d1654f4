"""Regression on z: what is left of any targets once their conditional mean is taken away."""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.nystrom import Basis, pivoted_cholesky
from mercer.embedding.relevance import UNIT, column_scales
from mercer.embedding.smoother import RIDGES, Smoother
from mercer.engine.reductions import matrix
from mercer.inference.conditional.fixed_effects import FixedEffects, numbered
from mercer.inference.conditional.refinement import Neighbours, refine, shrink
from mercer.inference.conditional.regressors import logarithms, narrowed, suggestions
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.ranks import Histograms
from mercer.sketch.scaling import ONE_HOT_LEVELS, RobustScaling

TUNING_ROWS = 2048
BLOCK_ROWS = 1 << 14
MOST_LANDMARKS = 256
MOST_INDICATORS = 1000
MOST_MODULATORS = 24
MOST_REFITS = 3
# Scales are tuned again when new fixed effects leave less than this of the residuals' variance.
RETUNED_UNDER = 0.8
LINEAR_WITHIN = 4.0
# What both fits miss passes for dependence, and what they overfit does not. So λ is kept low.
UNDERSMOOTHING = 0.1
SIDE_WEIGHT = 0.3
# With less of its variance left than this, z determines a target, and the rest is the fit's error.
DETERMINED = 1e-6


class Fit(NamedTuple):
    """Residuals, and for each target how much their correlation adds to a product's variance.

    `smooth` is what the kernel fitted beyond the fixed effects of `z`. Its bandwidth is 1 in
    `points` times `scales`.
    """

    residuals: Floats
    inflation: Floats
    z: "Conditioning"
    smooth: Floats
    points: Floats
    scales: Floats


def as_points(values: Floats, columns: Sequence[Column]) -> Floats:
    """Centred coordinates without units. Far numbers are drawn in, and stay apart."""
    scaling = RobustScaling.fit(values, columns)
    points = scaling(values).astype(np.float64)
    scaled = _scaled(values, scaling)
    inner = np.clip(scaled, -LINEAR_WITHIN, LINEAR_WITHIN)
    points[:, : scaled.shape[1]] = inner + np.arcsinh(scaled - inner)
    return np.asarray(points - points.mean(axis=0))


def _scaled(values: Floats, scaling: RobustScaling) -> Floats:
    with np.errstate(over="ignore"):
        scaled = (values[:, scaling.numbers] - scaling.centres) / scaling.scales
    return np.asarray(np.nan_to_num(scaled).clip(-1e100, 1e100))


class Conditioning:
    """The columns of z, which all vary, with its rows in random order."""

    def __init__(self, values: Floats, columns: Sequence[Column]) -> None:
        self._points = as_points(values, columns)
        self._cells = numbered(*values.T)
        self.is_discrete = self._cells.max() < len(values) / 4
        self._effects = FixedEffects.of(self._cells)
        self._ties: list[Integers] = []
        self._linear = values[:, :0]
        if not self.is_discrete:
            self._effects, self._ties = _many_levels(values, columns), _ties(values)
            numbers = values[:, [column.kind != "category" for column in columns]]
            self._points = np.column_stack([self._points, *logarithms(numbers)])
            self._linear = _scaled(values, RobustScaling.fit(values, columns))
        first = slice(MOST_MODULATORS)
        histograms = Histograms.fit(values[:, first], columns[first])
        features = histograms.features(values[:, first], 2 if len(columns) <= 3 else 1)
        self.modulators: Floats = features[:, features.any(axis=0)][:, first]
        """Functions of z of variance 1, with which a dependence may change its sign."""

    @property
    def has_levels(self) -> bool:
        """Whether a mean for each level of some column stands beside the kernel."""
        return not self.is_discrete and bool(self._effects.cells.any())

    def among(self, rows: NDArray[np.bool_]) -> Self:
        """The same regression on some of the rows."""
        if rows.all():
            return self
        part = copy(self)
        part._points, part._linear, part.modulators = (
            each[rows] for each in (self._points, self._linear, self.modulators)
        )
        part._cells, *part._ties = (numbered(each[rows]) for each in (self._cells, *self._ties))
        part._effects = self._effects.among(rows)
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
        left, means = self._effects.remove(targets)
        if self.is_discrete:
            inflation = np.full(left.shape[1], len(left) / (len(left) - means))
            return Fit(left, inflation, self, np.zeros_like(left), left[:, :0], np.ones(0))
        return self._solve(targets, *self._tune(left, index), index is not None, held_out=held_out)

    def refined(self, fit: Fit, targets: Floats, *, index: Floats | None = None) -> Fit:
        """The fit to these arguments, with more fixed effects while neighbours' residuals agree."""
        n, distinct = len(targets), self._distinct(targets[:, 0])
        for turn in range(0 if self.is_discrete else MOST_REFITS):
            # An index holds each row's own noise, so neighbours along it agree by construction.
            along = fit.points if index is None else self._points
            # Of a number's features, the first two are its trend and its spread.
            z, residuals = copy(fit.z), fit.residuals[:, :2]
            neighbours = Neighbours(along, self._ties, distinct)
            z._effects = refine(z._effects, residuals, neighbours, found=turn > 0)
            if z._effects is fit.z._effects:
                break
            left, means = z._effects.remove(residuals)
            if n * left.var() < RETUNED_UNDER * (n - means) * residuals.var():
                fit = z.fit(targets, index=index)
            else:
                fit = z._solve(targets, fit.points, fit.scales, index is not None, held_out=False)
        return fit

    def shrunk(self, fit: Fit) -> tuple[Floats, Floats]:
        """A fit's residuals and inflation, after random effects for the values that repeat."""
        neighbours = Neighbours(self._points, self._ties, self._distinct(fit.residuals[:, 0]))
        residuals, inflation = shrink(fit.residuals, neighbours, UNDERSMOOTHING)
        return residuals, inflation * fit.inflation

    def _distinct(self, target: Floats) -> NDArray[np.bool_]:
        """All rows, or the first of each set of copies where ties in z are nearly all copies."""
        rows = numbered(self._cells, target.round(9))
        distinct = np.full(len(rows), self._cells.max() < 0.95 * rows.max())
        distinct[np.unique(rows, return_index=True)[1]] = True
        return distinct

    def _tune(self, targets: Floats, index: Floats | None) -> tuple[Floats, Floats]:
        """The coordinates of a regression, and their scales."""
        more = suggestions(self._points, targets[:, 0]) if index is None else index
        points = np.hstack([self._points, more / (more.std(axis=0) + 1e-12)])
        first = slice(TUNING_ROWS)
        return points, column_scales(points[first], targets[first], landmarks=48, steps=25)

    def _solve(
        self, targets: Floats, points: Floats, scales: Floats, indexed: bool, *, held_out: bool
    ) -> Fit:
        n, blocks = len(points), -(-len(points) // BLOCK_ROWS)
        landmarks = int(min(n / 2, 8 * n**0.4, MOST_LANDMARKS) / (2 if indexed else 1))

        def on(rows: slice) -> tuple[Floats, Floats, Floats]:
            both = np.hstack([targets[rows], *_features(points[rows], scales, landmarks)])
            both, means = self._effects.among(rows).remove(both)
            own, design = np.hsplit(both, [targets.shape[1]])
            residuals, inflation = _regress(design, own, means, held_out=held_out)
            return residuals, own - residuals, inflation

        spans = [slice(at * n // blocks, (at + 1) * n // blocks) for at in range(blocks)]
        residuals, smooth, inflations = zip(*run(on, spans), strict=True)
        inflation = np.mean(inflations, axis=0)
        return Fit(np.vstack(residuals), inflation, self, np.vstack(smooth), points, scales)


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


def _regress(
    design: Floats, targets: Floats, means: int, *, held_out: bool
) -> tuple[Floats, Floats]:
    if means > len(design) - 3:  # z determines the targets, as far as these rows can tell
        return np.zeros_like(targets), np.ones(targets.shape[1])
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
    return residuals(targets, best), inflation


def _ties(values: Floats) -> list[Integers]:
    """The cells of each column whose values repeat, and of all those columns together."""
    # Means for more cells would leave next to no rows, and the kernel follows a handful itself.
    most = 0.85 * len(values)
    ties = [cells for cells in map(numbered, values.T) if cells.max() < most]
    joint = [numbered(*ties)] if len(ties) > 1 else []
    return [cells for cells in ties + joint if 4 <= cells.max() < most]


def _many_levels(values: Floats, columns: Sequence[Column]) -> FixedEffects:
    """A mean for each level of the categories whose levels do not all have a coordinate."""
    many = {
        column.name: numbered(own)
        for own, column in zip(values.T, columns, strict=True)
        if column.kind == "category" and len(column.levels) > ONE_HOT_LEVELS
    }
    none = FixedEffects.of(np.zeros(len(values), np.intp))
    effects = reduce(FixedEffects.with_cells, many.values(), none)
    lacking = effects.basis.shape[1] - ONE_HOT_LEVELS * (len(many) - 1)
    if effects.cells.max() >= len(values) * 0.75 or lacking > MOST_INDICATORS:
        largest = max(many, key=lambda name: many[name].max())
        raise ValueError(
            f"{largest!r} and the other categories have too many levels to condition "
            f"on with {len(values):,} rows; leave out identifiers, or merge rare levels"
        )
    return effects
