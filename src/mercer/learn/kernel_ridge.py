"""Kernel ridge regression."""

from typing import Self

from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer.inputs import Data, Floats
from mercer.kernels.base import KernelLike, as_kernel
from mercer.kernels.dense import central_row
from mercer.learn.base import (
    KernelEstimator,
    LandmarksOption,
    RandomState,
    RidgeOption,
    as_ridge,
    as_targets,
    as_weights,
    generator,
    landmark_count,
)
from mercer.learn.scaling import Scaling
from mercer.learn.training import LANDMARKS, Training
from mercer.learn.tuning import tune


class KernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):  # type: ignore[misc]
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
        "auto" is 2,048, and so exact up to that many rows.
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
        x = self._fit_rows(X)
        targets, self._shape = as_targets(y, len(x))
        weights = as_weights(sample_weight, len(x))
        ridge, landmarks = as_ridge(self.ridge), landmark_count(self.landmarks, len(x), LANDMARKS)
        data = Training.gather(x, targets, weights, generator(self.random_state))
        if self.kernel is None:
            self._scaling, self.kernel_ = tune(data, ridge, landmarks)
        else:
            self.kernel_ = as_kernel(self.kernel).fitted(data.x)
            # With an intercept, Linear and Energy fit alike about any origin, and round less here.
            movable = self.fit_intercept and self.kernel_.origin_free
            self._scaling = Scaling(central_row(data.x) if movable else 0.0)
        self._fit = data.solve(
            self.kernel_,
            ridge,
            landmarks,
            scaling=self._scaling,
            intercept=bool(self.fit_intercept),
        )
        self.scales_, self.ridge_ = self._scaling.scales, self._fit.ridge
        return self

    def predict(self, X: Data) -> Floats:
        """f at each row of `X`."""
        rows = self._new_rows(X)
        return self._fit(self._scaling(rows)).reshape(len(rows), *self._shape)
