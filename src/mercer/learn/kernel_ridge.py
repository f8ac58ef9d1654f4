"""Kernel ridge regression."""

from collections.abc import Callable
from typing import Self

import numpy as np

from mercer.inputs import Data, is_dask
from mercer.kernels.base import KernelLike
from mercer.kernels.distances import central_row
from mercer.learn.base import LandmarksOption, RandomState, RidgeOption, generator
from mercer.learn.rows import RowRegressor
from mercer.learn.scaling import Scaling, near_range
from mercer.learn.training import Training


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

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to the rows of `X` and one or several columns of `y`."""
        rng = generator(self.random_state)
        gather: Callable[..., Training] = Training.gather
        if is_dask(X):
            from mercer.learn.cluster import draw_pilot

            X, y, sample_weight, gather = draw_pilot(X, y, sample_weight, self.landmarks, rng)
        data, ridge, landmarks = self._checked(X, y, sample_weight, rng, gather)
        tuned, landmarks = self._choose_kernel(data, ridge, landmarks)
        kernel, intercept = self.kernel_, bool(self.fit_intercept)
        if intercept and kernel.origin_free and not kernel.stationary:
            # Linear and Energy then fit alike about any origin, and round less here.
            self._scaling = Scaling(central_row(data.x))
        self._limits = near_range(data.y) if self.kernel is None else np.array([-np.inf, np.inf])
        ridge = tuned if intercept else ridge
        self._fit = data.solve(kernel, ridge, landmarks, scaling=self._scaling, intercept=intercept)
        self.ridge_ = self._fit.ridge
        return self

    def predict(self, X: Data) -> Data:
        """f at each row of `X`. For a Dask collection it is a Dask array, not yet computed."""
        if is_dask(X):
            from mercer.learn.cluster import predict

            return predict(self, X)
        points = self._points(X)
        values = self._fit(points)
        return np.clip(values, *self._limits, out=values).reshape(len(points), *self._shape)
