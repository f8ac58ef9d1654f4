"""Kernel ridge regression on z, beside fixed and random effects, for the sake of its residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.nystrom import Basis, pivoted_cholesky
from mercer.embedding.relevance import UNIT, column_scales
from mercer.embedding.smoother import RIDGES, Smoother
from mercer.engine.reductions import matrix
from mercer.inference.conditional.fixed_effects import FixedEffects, cell_sums, select_effects
from mercer.inference.variables import cell_numbers
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.ranks import Histograms
from mercer.sketch.scaling import ONE_HOT_LEVELS, RobustScaling

TUNING_ROWS, BLOCK_ROWS = 2048, 1 << 14
MOST_LANDMARKS, MOST_REFITS = 256, 3
# Scales are tuned again when new fixed effects leave less than this of the residuals' variance.
RETUNED_UNDER = 0.8
# What both fits miss passes for dependence, and what they overfit does not. So λ is kept low.
UNDERSMOOTHING = 0.1
# The size of the other kernels' features, beside those of the tuned one.
SIDE_WEIGHT = 0.3
# Beyond so many scales from the median, a number is an outlier, and is compressed by asinh.
LINEAR_WITHIN = 4.0
# A skewed column's deciles reach so many times further from its median on one side.
SKEWED = 2.0
MOST_INDICATORS, MOST_WEIGHT_FUNCTIONS, MOST_STEPS = 1000, 24, 16
# How many standard errors high a column's first step must be, and its others.
FIRST_SCORE, LATER_SCORE = 4.2, 3.0
# Steps are sought in so many first rows, beside polynomials of this degree and so many terms.
STEP_ROWS, DEGREE, MOST_TERMS = 1 << 14, 8, 128


@dataclass(frozen=True, eq=False)
class Regressors:
    """z as the regressions see it. Its rows are in random order."""

    points: Floats
    linear: Floats
    """The scaled numbers, with their outliers as they are."""
    cells: Integers
    """A number for each distinct row."""
    ties: list[Integers]
    """The cells of each column whose values repeat, and of all those columns together."""
    effects: FixedEffects
    weight_functions: Floats
    """Functions of z of variance 1, with which a dependence may change its sign."""
    is_discrete: bool
    """Whether the distinct rows are so few that each gets its own mean, and no kernel is needed."""

    @classmethod
    def of(cls, values: Floats, columns: Sequence[Column]) -> Self:
        """From columns that all vary."""
        points, cells = as_points(values, columns), cell_numbers(*values.T)
        first = slice(MOST_WEIGHT_FUNCTIONS)
        histograms = Histograms.fit(values[:, first], columns[first])
        functions = histograms.features(values[:, first], 2 if len(columns) <= 3 else 1)
        functions = functions[:, functions.any(axis=0)][:, first]
        if cells.max() < len(values) / 4:
            return cls(points, values[:, :0], cells, [], FixedEffects.of(cells), functions, True)
        effects, ties = _level_effects(values, columns), _ties(values)
        numbers = values[:, [column.kind != "category" for column in columns]]
        points = np.column_stack([points, *_logarithms(numbers)])
        linear = _scaled(values, RobustScaling.fit(values, columns))
        return cls(points, linear, cells, ties, effects, functions, False)

    def among(self, rows: NDArray[np.bool_]) -> Self:
        """The same regressors on some of the rows."""
        if rows.all():
            return self
        return replace(
            self,
            points=self.points[rows],
            linear=self.linear[rows],
            cells=cell_numbers(self.cells[rows]),
            ties=[cell_numbers(each[rows]) for each in self.ties],
            effects=self.effects.among(rows),
            weight_functions=self.weight_functions[rows],
        )

    def distinct(self, target: Floats) -> NDArray[np.bool_]:
        """All rows, or the first of each set of copies where ties in z are nearly all copies.

        A row's copy has the same residual, for no reason in z.
        """
        rows = cell_numbers(self.cells, target.round(9))
        distinct = np.full(len(rows), self.cells.max() < 0.95 * rows.max())
        distinct[np.unique(rows, return_index=True)[1]] = True
        return distinct


def as_points(values: Floats, columns: Sequence[Column]) -> Floats:
    """Centred coordinates without units. Outliers are compressed, and stay apart."""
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


def _ties(values: Floats) -> list[Integers]:
    # Means for more cells would leave next to no rows, and the kernel follows a handful itself.
    most = 0.85 * len(values)
    ties = [cells for cells in map(cell_numbers, values.T) if cells.max() < most]
    joint = [cell_numbers(*ties)] if len(ties) > 1 else []
    return [cells for cells in ties + joint if 4 <= cells.max() < most]


def _level_effects(values: Floats, columns: Sequence[Column]) -> FixedEffects:
    """A mean for each level of the categories whose levels do not all have a coordinate."""
    many = {
        column.name: cell_numbers(own)
        for own, column in zip(values.T, columns, strict=True)
        if column.kind == "category" and len(column.levels) > ONE_HOT_LEVELS
    }
    intercept = FixedEffects.of(np.zeros(len(values), np.intp))
    effects = reduce(FixedEffects.with_cells, many.values(), intercept)
    lacking = effects.basis.shape[1] - ONE_HOT_LEVELS * (len(many) - 1)
    if effects.cells.max() >= len(values) * 0.75 or lacking > MOST_INDICATORS:
        largest = max(many, key=lambda name: many[name].max())
        raise ValueError(
            f"{largest!r} and the other categories have too many levels to condition "
            f"on with {len(values):,} rows; leave out identifiers, or merge rare levels"
        )
    return effects


def _logarithms(numbers: Floats) -> Iterator[Floats]:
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


@dataclass(frozen=True, eq=False)
class Regression:
    """Of `targets` on z, and on any `index`: a function of z that is known to matter."""

    z: Regressors
    targets: Floats
    index: Floats | None
    points: Floats
    scales: Floats
    """The kernel's bandwidth is 1 in `points` times these."""
    residuals: Floats
    smooth: Floats
    """What the kernel fitted beyond the fixed effects."""
    inflation: Floats
    """For each target, the factor by which its residuals' correlation raises a sum's variance."""

    @classmethod
    def fit(
        cls, z: Regressors, targets: Floats, index: Floats | None = None, *, loo: bool = False
    ) -> Regression:
        """With `loo`, the fit that predicts best, and its leave-one-out residuals."""
        left, terms = z.effects.remove(targets)
        if z.is_discrete:
            inflation = np.full(left.shape[1], len(left) / (len(left) - terms))
            return cls(z, targets, index, left[:, :0], np.ones(0), left, 0 * left, inflation)
        more = _extra_regressors(z.points, left[:, 0]) if index is None else index
        points = np.hstack([z.points, more / (more.std(axis=0) + 1e-12)])
        scales = column_scales(points[:TUNING_ROWS], left[:TUNING_ROWS], landmarks=48, steps=25)
        return _solve(z, targets, index, points, scales, loo)

    def refined(self) -> Regression:
        """This fit, with more fixed effects while its residuals are autocorrelated."""
        fit, n, distinct = self, len(self.targets), self.z.distinct(self.targets[:, 0])
        for turn in range(0 if self.z.is_discrete else MOST_REFITS):
            # Of a number's features, the first two are its trend and its spread.
            z, residuals = fit.z, fit.residuals[:, :2]
            # An index holds each row's own noise, so neighbours along it agree by construction.
            along = fit.points if fit.index is None else z.points
            effects = select_effects(z.effects, residuals, along, z.ties, distinct, found=turn > 0)
            if effects is z.effects:
                break
            z, (left, terms) = replace(z, effects=effects), effects.remove(residuals)
            if n * left.var() < RETUNED_UNDER * (n - terms) * residuals.var():
                fit = self.fit(z, fit.targets, fit.index)
            else:
                fit = _solve(z, fit.targets, fit.index, fit.points, fit.scales, loo=False)
        return fit

    def less_random_effects(self) -> tuple[Floats, Floats]:
        """The residuals and their inflation, after an undersmoothed random effect for each tie.

        Effects too weak to be selected as fixed ones still bias a test.
        """
        residuals, distinct = self.residuals, self.z.distinct(self.residuals[:, 0])
        n, inflation = len(residuals), np.ones(residuals.shape[1])
        for cells in self.z.ties:
            scaled = residuals / (residuals.std(axis=0) + 1e-12) * distinct[:, None]
            sizes, counts = np.bincount(cells)[:, None], np.bincount(cells, distinct)[:, None]
            products = (cell_sums(scaled, cells) ** 2 - cell_sums(scaled**2, cells)) / sizes
            intraclass = products.sum(axis=0).clip(0) / ((counts * (counts - 1) / sizes).sum() + 1)
            kept = UNDERSMOOTHING / (UNDERSMOOTHING + sizes * intraclass)
            residuals = residuals - ((1 - kept) * cell_sums(residuals, cells) / sizes)[cells]
            second, fourth = (n - len(sizes) + (kept**power).sum(axis=0) for power in (2, 4))
            inflation *= n * fourth / second**2
        return residuals, inflation * self.inflation


def _solve(
    z: Regressors, targets: Floats, index: Floats | None, points: Floats, scales: Floats, loo: bool
) -> Regression:
    """With the scales given. Each block of rows is fitted on its own."""
    n, blocks = len(points), -(-len(points) // BLOCK_ROWS)
    landmarks = int(min(n / 2, 8 * n**0.4, MOST_LANDMARKS) / (1 if index is None else 2))

    def on(rows: slice) -> tuple[Floats, Floats, Floats]:
        both = np.hstack([targets[rows], *_features(points[rows], scales, landmarks)])
        both, terms = z.effects.among(rows).remove(both)
        own, design = np.hsplit(both, [targets.shape[1]])
        residuals, inflation = _ridge(design, own, terms, loo)
        return residuals, own - residuals, inflation

    spans = [slice(at * n // blocks, (at + 1) * n // blocks) for at in range(blocks)]
    residuals, smooth, inflations = zip(*run(on, spans), strict=True)
    fitted = np.vstack(residuals), np.vstack(smooth), np.mean(inflations, axis=0)
    return Regression(z, targets, index, points, scales, *fitted)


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


def _ridge(design: Floats, targets: Floats, terms: int, loo: bool) -> tuple[Floats, Floats]:
    """Residuals and their inflation, where so many `terms` of fixed effects were taken out."""
    if terms > len(design) - 3:  # z determines the targets, as far as these rows can tell
        return np.zeros_like(targets), np.ones(targets.shape[1])
    smoother, n = Smoother.from_features(_narrowed(design)), len(design)
    # The residuals must keep a third of the degrees of freedom that the fixed effects left.
    spare = n - terms - len(smoother.values)
    ridges, smoothing = RIDGES[::2], 1 if loo else UNDERSMOOTHING
    kept = ridges / (smoother.values[:, None] + ridges)
    errors = smoother.errors(targets, ridges)
    least = ridges[spare + kept.sum(axis=0) >= (n - terms) / 3].min()
    errors[smoothing * ridges < least] = np.inf
    best = smoothing * ridges[errors.argmin(axis=0)]
    # With R the residuals' matrix, a sum of products has variance tr R⁴, and seems to have
    # (tr R²)² / n.
    squares = (best / (smoother.values[:, None] + best)) ** 2
    inflation = n * (spare + (squares**2).sum(axis=0)) / (spare + squares.sum(axis=0)) ** 2
    residuals = smoother.held_out if loo else smoother.residuals
    return residuals(targets, best), inflation


def _extra_regressors(points: Floats, target: Floats) -> Floats:
    """Coordinates for what a kernel with a scale per column fits badly: oblique trends, steps."""
    first, rough = points[:STEP_ROWS], target[:STEP_ROWS]
    # The other columns' effects hide one's steps, so a polynomial in each is taken out.
    if degree := min(DEGREE, min(len(first) // 10, MOST_TERMS) // max(first.shape[1], 1)):
        design = _polynomials(first, degree)
        gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
        rough = rough - design @ np.linalg.solve(gram, design.T @ rough)
    steps = [(*step, at) for at, column in enumerate(first.T) for step in _steps(column, rough)]
    steps.sort(key=lambda step: -step[0])
    sides = [points[:, at] > edge for _, edge, at in steps[:MOST_STEPS]]
    found = np.column_stack([_directions(_narrowed(points), target), *sides])
    return np.asarray(found - found.mean(axis=0))


def _narrowed(rows: Floats) -> Floats:
    """Rows with the same dot products, and no more columns than there are rows."""
    return np.transpose(np.linalg.qr(rows.T, mode="r")) if rows.shape[1] > len(rows) else rows


def _directions(points: Floats, target: Floats) -> Floats:
    """The direction of least squares, and the first principal Hessian direction (Li, 1992)."""
    if points.shape[1] < 2:
        return points[:, :0]
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    white = points @ (axes / np.sqrt(np.abs(variances) + 1e-3))
    slopes = white.T @ target / len(points)
    curvatures, axes = np.linalg.eigh(white.T @ (white * (target - white @ slopes)[:, None]))
    return np.asarray(white @ np.column_stack([slopes, axes[:, np.abs(curvatures).argmax()]]))


def _polynomials(points: Floats, degree: int) -> Floats:
    return np.polynomial.chebyshev.chebvander(np.tanh(points / 3), degree).reshape(len(points), -1)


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
    # Noise is measured around each cut too, or a few outliers would pass for steps.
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
