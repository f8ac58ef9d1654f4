"""Kernel ridge regression on rows, in memory or on Dask's workers."""

from __future__ import annotations  # reading them would run a lazy import

# mypy: allow-untyped-calls
import math
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, Self, overload

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted
lazy import dask.array as da
lazy from dask.typing import DaskCollection

from mercer.data.lazy import Lazy, block_rows, blocks, lazy_rows, stand_in, sum_blocks
from mercer.embedding.nystrom import Basis, NormalEquations
from mercer.embedding.ridge import Ridge, RidgeFit, fit_sums, least_of
from mercer.inputs import (
    Floats,
    Names,
    Numbers,
    as_rows,
    column_names,
    is_dask,
    is_table,
    is_tensor,
)
from mercer.kernels.base import KernelLike
from mercer.kernels.distances import central_row
from mercer.learn.base import (
    KernelEstimator,
    LandmarksOption,
    RandomState,
    RidgeOption,
    as_ridge,
    as_targets,
    as_weights,
    check_one_each,
    fit_generator,
    fitted_kernel,
    landmark_count,
)
from mercer.learn.scaling import Scaling, near_range
from mercer.learn.training import TrainingRows, tune
from mercer.runtime.cluster import map_on_workers, mercer_map

LANDMARKS = 2048
"""Up to this many rows the solve is exact, and more rows share at most this many landmarks."""
MOST_EXACT_ROWS = 40_000
PILOT_ROWS = 1 << 16
"""Of a Dask collection, this many rows come to the client, to make every choice."""


class RowRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):  # type: ignore[misc]
    """What the estimators whose inputs are rows share: checks, and the choice of kernel."""

    kernel: KernelLike | None
    ridge: RidgeOption
    landmarks: LandmarksOption
    _scaling: Scaling

    @property
    def scales_(self) -> Floats:
        """What each column is multiplied by before the kernel sees it."""
        return np.full(self.n_features_in_, self._scaling.scales)

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator
    ) -> tuple[TrainingRows, Ridge, int | None]:
        """The arguments of `fit`, and the options `ridge` and `landmarks`."""
        x = _as_features(X, None)
        targets, shape = as_targets(y, len(x))
        weights = as_weights(sample_weight, len(x))
        ridge, landmarks = as_ridge(self.ridge), landmark_count(self.landmarks, len(x), LANDMARKS)
        if landmarks is None and len(x) > MOST_EXACT_ROWS:
            raise ValueError(
                f"an exact solve of {len(x):,} rows needs {len(x) ** 2 * 8e-9:,.0f} GB, and the "
                f"limit is {MOST_EXACT_ROWS:,} rows; use landmarks='auto'"
            )
        self._note_columns(x, column_names(X))
        self._shape = shape
        return TrainingRows.gather(x, targets, weights, rng), ridge, landmarks

    def _choose_kernel(
        self, data: TrainingRows, ridge: Ridge, landmarks: int | None
    ) -> tuple[Ridge, int | None]:
        """Set the kernel and the scaling. A search for them also narrows the two options."""
        if self.kernel is not None:
            self._scaling, self.kernel_ = Scaling(), fitted_kernel(self.kernel, data.x, "X")
            return ridge, landmarks
        self._scaling, self.kernel_, ridge, enough = tune(data, ridge, landmarks)
        is_free = landmarks and self.landmarks == "auto"
        return ridge, min(LANDMARKS, enough) if is_free else landmarks

    def _points(self, X: Any) -> Floats:
        """New rows, checked and scaled. After a fit to one column, a vector is that column."""
        check_is_fitted(self, "ridge_")
        if self.n_features_in_ == 1 and not is_table(X) and np.ndim(X) < 2:
            X = np.reshape(X if isinstance(X, np.ndarray) or is_tensor(X) else np.array(X), (-1, 1))
        return self._scaling(self._same_width(_as_features(X, self._columns), "X"))


def _as_features(X: Any, columns: Names) -> Floats:
    if not (is_table(X) or is_tensor(X) or np.ma.isMaskedArray(X)):
        # scikit-learn's own refusals, of one-dimensional X among them, are part of its contract.
        X = check_array(X, ensure_all_finite=False, input_name="X")
    return as_rows(X, "X", columns=columns)


class KernelRidge(RowRegressor):
    """Regression by f(x) = Σ βᵢ k(xᵢ, x) + b, where (K + nλI) β = y − b.

    Parameters
    ----------
    kernel : kernel or function, optional
        Used as given, on the columns as given. By default each column gets its own scale, and a
        Gaussian or Matérn kernel and its bandwidth are chosen by cross-validation.
    ridge : "auto", number or list of numbers
        λ. scikit-learn's `alpha` is nλ, where n is the sum of the sample weights. "auto" and a
        list choose by leave-one-out error, in closed form.
    landmarks : "auto", int or None
        None is the exact solve, and a number is Nyström's method on that many of the rows.
        "auto" is exact up to 2,048 rows. Beyond, it is 2,048 landmarks, or as few as 640 where the
        default kernel's fit is too smooth to use more.
    fit_intercept : bool
        Whether there is a b. It is not penalised.
    random_state : int or generator, optional
        Draws the landmarks, and the rows that tune the kernel. By default the draw is fixed.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel, which acts on the columns times `scales_`.
    scales_ : array
        Each column's multiplier; near 0 for a column that does not help. 1 if `kernel` is given.
    ridge_ : float
        λ. One that would be lost in rounding is raised to the least that is not.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 40)[:, None]
    >>> KernelRidge().fit(x, np.sin(x[:, 0])).predict([[1.0], [4.0]]).round(3)
    array([ 0.841, -0.757])
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        *,
        ridge: RidgeOption = "auto",
        landmarks: LandmarksOption = "auto",
        fit_intercept: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.landmarks = landmarks
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def fit(self, X: Numbers, y: Numbers, sample_weight: Numbers | None = None) -> Self:
        """Fit to the rows of `X` and one or several columns of `y`."""
        rng, whole = fit_generator(self.random_state), None
        if is_dask(X):
            (X, y, sample_weight), whole = _draw_pilot(X, y, sample_weight, self.landmarks, rng)
        data, ridge, landmarks = self._checked(X, y, sample_weight, rng)
        tuned, landmarks = self._choose_kernel(data, ridge, landmarks)
        kernel, intercept = self.kernel_, bool(self.fit_intercept)
        if intercept and kernel.origin_free and not kernel.stationary:
            # Linear and Energy then fit alike about any origin, and round less here.
            self._scaling = Scaling(central_row(data.x))
        self._limits = near_range(data.y) if self.kernel is None else np.array([-np.inf, np.inf])
        ridge, scaling = tuned if intercept else ridge, self._scaling
        if whole:
            self._fit = self._solve_on_workers(whole, data, ridge, landmarks)
        else:
            self._fit = data.solve(kernel, ridge, landmarks, scaling=scaling, intercept=intercept)
        self.ridge_ = self._fit.ridge
        return self

    @overload
    def predict(self, X: DaskCollection) -> Lazy: ...
    @overload
    def predict(self, X: Numbers) -> Floats: ...
    def predict(self, X: Numbers | DaskCollection) -> Floats | Lazy:
        """f at each row of `X`. For a Dask collection it is a Dask array, not yet computed."""
        if is_dask(X):
            return self._predict_lazily(X)
        points = self._points(X)
        values = self._fit(points)
        return np.clip(values, *self._limits, out=values).reshape(len(points), *self._shape)

    def _solve_on_workers(
        self, whole: list[Lazy], pilot: TrainingRows, ridge: Ridge, landmarks: int | None
    ) -> RidgeFit:
        """Nyström's fit to the `whole` rows, targets and weights, with landmarks from `pilot`."""
        scaling, units, intercept = self._scaling, pilot.units, bool(self.fit_intercept)
        centres = scaling(pilot.x[pilot.distinct[:landmarks]])
        basis = Basis.among(self.kernel_, centres, ridge=least_of(ridge))
        offset = intercept * np.average(pilot.y, axis=0, weights=pilot.weights) / units

        def of_block(x: Floats, y: Floats, weights: Floats) -> NormalEquations | None:
            if not len(kept := np.flatnonzero(weights)):
                return None
            targets = y[kept] / units - offset
            return basis.sums(scaling(x[kept]), targets, weights[kept, 0].astype(np.float64))

        sums = sum_blocks(of_block, *whole)
        assert sums is not None
        shares = pilot.weights / sums.squares[-1, -1]
        fit = fit_sums(basis, sums, scaling(pilot.x), shares, ridge=ridge, intercept=intercept)
        return replace(fit, intercept=fit.intercept + offset, factors=(), units=units)

    def _predict_lazily(self, X: Any) -> Lazy:
        rows = lazy_rows(X, "X", columns=getattr(self, "_columns", None))
        # One row shows the shape of a prediction, and whether the model takes these columns.
        shape = self.predict(np.zeros((1, rows.shape[1]))).shape[1:]
        model, width = deepcopy(self), math.prod(shape)

        def predict(block: Floats) -> Floats:
            return np.reshape(mercer_map(model.predict, block) if len(block) else [], (-1, width))

        flat = rows.map_blocks(predict, chunks=(rows.chunks[0], width), meta=np.empty((0, 0)))
        return flat if shape else flat[:, 0]


def _draw_pilot(
    X: Any, y: Any, sample_weight: Any, landmarks: LandmarksOption, rng: np.random.Generator
) -> tuple[tuple[Any, Floats, Floats], list[Lazy] | None]:
    """`fit`'s arguments for a uniform sample of the rows; and for all rows, if there are more."""
    if landmarks is None:
        raise ValueError(
            "landmarks=None solves exactly, with every row in one place; use landmarks='auto', "
            "or pass X.compute()"
        )
    x = lazy_rows(X, "X")
    count, width = x.shape
    shape = as_targets(y, count)[1] if y is None else np.shape(stand_in(y))[1:]
    targets = lazy_rows(y, "y")
    check_one_each(targets, "y", count)
    if sample_weight is None or isinstance(sample_weight, Real):
        weights = da.full((count, 1), as_weights(sample_weight, 1)[0], chunks=(x.chunks[0], 1))
    else:
        weights = lazy_rows(sample_weight, "sample_weight")
        check_one_each(weights, "sample_weight", count)
        if min(map_on_workers(np.min, blocks(weights))) < 0:
            raise ValueError("sample_weight has a negative value; 0 drops a row")
    fewest = 2 * (landmark_count(landmarks, count, LANDMARKS) or count)
    size = max(fewest, min(PILOT_ROWS, block_rows(width)))
    pilot = whole = [x, targets, weights]
    if size < count:
        positions = np.sort(rng.choice(count, size, replace=False))
        pilot = [one[positions] for one in whole]
    rows, values, weights = da.compute(*pilot)
    if names := column_names(table := stand_in(X)):
        rows = type(table)(rows, columns=names)
    return (rows, values.reshape(len(values), *shape), weights), whole if size < count else None
