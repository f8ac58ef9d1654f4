"""Conditional mean embeddings (Song et al., 2009): the whole distribution of y at each x."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_like_series
from sklearn.utils.validation import check_is_fitted
lazy from matplotlib.axes import Axes

from mercer.embedding.feature_map import FeatureMap
from mercer.embedding.mean import Embedding
from mercer.inputs import Floats, Numbers, Seed, as_generator, as_rows, check_count, column_names
from mercer.kernels.base import KernelLike
from mercer.kernels.formulas import Laplace, Linear
from mercer.learn.base import (
    LandmarksOption,
    RandomState,
    RidgeOption,
    fit_generator,
    fitted_kernel,
)
from mercer.learn.kernel_ridge import RowRegressor
from mercer.learn.quantiles import Paths
from mercer.learn.scaling import Scaling
from mercer.learn.training import SCARCE_ROWS, TrainingRows
from mercer.learn.weighting import BLOCK_POINTS, Weighting
from mercer.runtime.threads import spans
lazy from mercer.report.plots import plot_bands

# The tuning targets are this many principal components of y's embedding, on so many landmarks.
OUTPUT_FEATURES, OUTPUT_LANDMARKS = 32, 128
# For tuning, y is clipped at this many standard deviations, so that outliers do not decide it.
TUNED_WITHIN = 4.0
MOST_VALUES = 1 << 30


class ConditionalEmbedding(RowRegressor):
    """The distribution of y given x, as weights β(x) = (K + nλI)⁻¹ k(x) on the training rows.

    Every method but `weights` shares out what β lacks of summing to 1 equally among the rows. So
    results move with y's offset, and far from the data they are those of all the training y.

    Parameters
    ----------
    kernel, ridge, landmarks, random_state
        As in `KernelRidge`, but tuned to predict the embedding of y, and not only its mean.
    output_kernel : kernel or function, optional
        The kernel on y. The default is `Laplace()`, whose loss is close to the pinball loss over
        all quantiles. Tuning then scales y's columns, and on few rows adds the mean's error.

    Attributes
    ----------
    kernel_, scales_, ridge_
        As in `KernelRidge`.
    output_kernel_ : Kernel
        The kernel of the embeddings that `embedding` returns.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 4, (500, 1))
    >>> model = ConditionalEmbedding().fit(x, x[:, 0] * rng.choice([-1, 1], 500))
    >>> model.quantile([[1.0], [3.0]], [0.25, 0.75]).round()
    array([[-1.,  1.],
           [-3.,  3.]])
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        *,
        output_kernel: KernelLike | None = None,
        ridge: RidgeOption = "auto",
        landmarks: LandmarksOption = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.kernel = kernel
        self.output_kernel = output_kernel
        self.ridge = ridge
        self.landmarks = landmarks
        self.random_state = random_state

    def fit(self, X: Numbers, y: Numbers, sample_weight: Numbers | None = None) -> Self:
        """Fit to the rows of `X` and one or several columns of `y`."""
        rng = fit_generator(self.random_state)
        data, ridge, landmarks = self._checked(X, y, sample_weight, rng)
        output = Laplace() if self.output_kernel is None else self.output_kernel
        self.output_kernel_ = fitted_kernel(output, data.y, "y", "output_kernel")
        features = self._output_features(data)
        embedded = replace(data, y=features, units=float(np.abs(features).max()) or 1.0)
        ridge, landmarks = self._choose_kernel(embedded, ridge, landmarks)
        kernel, scaling = self.kernel_, self._scaling
        fit = embedded.solve(
            kernel, ridge, landmarks, scaling=scaling, intercept=False, keep_factors=True
        )
        self._weighting = Weighting(fit, scaling(data.x), data.weights / data.weights.sum())
        self._mean = self._weighting.regression(data.y)
        self._places, self._parts = data.places, data.parts
        self._x, self._y, self._y_columns = data.x, data.y, column_names(y)
        self._paths: dict[bool, Paths] = {}
        self._y_name = getattr(y, "name", None)
        self.ridge_ = fit.ridge
        return self

    def predict(self, X: Numbers) -> Floats:
        """The mean of y at each row of `X`."""
        points = self._points(X)
        return self._mean(points).reshape(len(points), *self._shape)

    def weights(self, X: Numbers) -> Floats:
        """β(x) for each row of `X`, with one column for each training row. Some are negative."""
        points = self._points(X)
        check_count(
            len(points) * len(self._places), "X's rows × training rows", maximum=MOST_VALUES
        )
        weights = np.empty((len(points), len(self._places)))
        for block in spans(len(points), BLOCK_POINTS):
            merged = self._weighting.weights(points[block])
            np.multiply(merged.take(self._places, axis=1), self._parts, out=weights[block])
        return weights

    def expect(self, function: Callable[[Any], Any], X: Numbers) -> Floats:
        """The mean of `function(y)` at each row of `X`.

        `function` is called once, on an array of many y, and returns a value or an array for each.
        """
        if not callable(function):
            raise TypeError(
                f"function must be callable, as in expect(np.sin, X), not {type(function).__name__}"
            )
        points, y = self._points(X), self._y
        values = np.asarray(function(y.reshape(len(y), *self._shape).copy()))
        if values.shape[:1] != (len(y),):
            raise ValueError(
                f"function must return one result for each of the {len(y):,} y that it is given, "
                f"but returned shape {values.shape}; for y of several columns, index as y[:, 0]"
            )
        flat = as_rows(values.reshape(len(y), -1), "function(y)").astype(np.float64)
        return self._weighting.regression(flat)(points).reshape(len(points), *values.shape[1:])

    def quantile(self, X: Numbers, q: float | Sequence[float] | Floats) -> Floats:
        """The quantiles `q` of each column of y, which never cross: rows × q × y's columns.

        They are training y, at levels calibrated by leaving out one row at a time.
        The axis of q is absent for a single number, as is the last for a one-dimensional y.
        """
        points, y = self._points(X), self._y
        levels = as_rows(np.ravel(q), "q").T
        if not 0 <= levels.min() <= levels.max() <= 1:
            raise ValueError(f"q must be between 0 and 1, not {q}")
        levels = np.broadcast_to(levels, (len(points), levels.size))
        rows = self._paths_through(jointly=False).rows_at(points, levels)
        return y[rows, np.arange(y.shape[1])].reshape(len(points), *np.shape(q), *self._shape)

    def sample(self, X: Numbers, count: int = 1, *, rng: Seed = None) -> Floats:
        """`count` draws of y at each row of `X`, from the training y: rows × count × y's columns.

        `rng` defaults to `random_state`. With neither, every call draws afresh.
        """
        points = self._points(X)
        check_count(count, "count", maximum=MOST_VALUES // len(points))
        if rng is None and self.random_state is not None:
            rng = fit_generator(self.random_state)
        levels = as_generator(rng).random((len(points), count))
        rows = self._paths_through(jointly=self._y.shape[1] > 1).rows_at(points, levels)
        return self._y[rows].reshape(len(points), count, *self._shape)

    def embedding(self, x: Numbers) -> Embedding:
        """The embedding of y at the one row `x`. The norm of a difference of two is their MMD."""
        row: Any = x
        if is_pandas_like_series(x) and row.index.inferred_type == "string":
            row = row.to_frame().T.infer_objects()  # a row of a pandas table keeps its names
        points = self._points(np.array([row]) if np.ndim(row) == 1 else row)
        if len(points) > 1:
            raise ValueError(f"x has {len(points):,} rows; call embedding once for each")
        (weights,) = self._weighting.weights(points)
        weights += (1 - weights.sum()) * self._weighting.shares
        return Embedding(self._y, weights, self.output_kernel_, self._y_columns)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the median and the 50% and 90% bands over the data, for one column of x and of y."""
        check_is_fitted(self, "ridge_")
        x, y = self._x, self._y
        if x.shape[1] > 1 or y.shape[1] > 1:
            raise ValueError(
                f"plot needs one column of X and of y, not {x.shape[1]} and {y.shape[1]}"
            )
        names = (self._columns or ["x"])[0], (self._y_columns or [self._y_name or "y"])[0]
        return plot_bands(self.quantile, x[:, 0], y[:, 0], names, ax=ax)

    def _paths_through(self, *, jointly: bool) -> Paths:
        """One path through all of y's columns or one along each, made when first needed."""
        if jointly not in self._paths:
            targets = np.hsplit(self._y, 1 if jointly else self._y.shape[1])
            self._paths[jointly] = Paths(self._weighting, targets)
        return self._paths[jointly]

    def _output_features(self, data: TrainingRows) -> Floats:
        """Centred coordinates of each y's embedding: the loss is the squared error in these."""
        y, kernel = data.y, self.output_kernel_
        if self.output_kernel is None:
            # Where rows are few for their columns, it takes a linear part to show a trend.
            scarcity = min(1.0, SCARCE_ROWS * data.x.shape[1] / len(y))
            y = np.clip(Scaling.standard(y)(y), -TUNED_WITHIN, TUNED_WITHIN)
            kernel = Laplace().fitted(y) + 0.5 * scarcity / y.shape[1] * Linear()
        phi = FeatureMap.fit(kernel, y[:OUTPUT_LANDMARKS], OUTPUT_FEATURES)
        features = phi(y) if len(phi.eigenvalues) else np.zeros((len(y), 1))
        features -= np.average(features, axis=0, weights=data.weights)
        return features
