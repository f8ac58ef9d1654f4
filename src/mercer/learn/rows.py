"""What the estimators whose inputs are rows share."""

from collections.abc import Callable

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from mercer.embedding.ridge import Ridge
from mercer.inputs import Data, Floats, Names, as_rows, column_names, is_table, is_tensor
from mercer.kernels.base import KernelLike
from mercer.learn.base import (
    KernelEstimator,
    LandmarksOption,
    RidgeOption,
    as_ridge,
    as_targets,
    as_weights,
    fitted_kernel,
    landmark_count,
)
from mercer.learn.scaling import Scaling
from mercer.learn.training import Training
from mercer.learn.tuning import tune

LANDMARKS = 2048
"""Up to this many rows the solve is exact, and more rows share at most this many landmarks."""
MOST_EXACT_ROWS = 40_000


class RowRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):  # type: ignore[misc]
    """A regression on rows, which its `fit` gives a scaling."""

    kernel: KernelLike | None
    ridge: RidgeOption
    landmarks: LandmarksOption
    _scaling: Scaling

    @property
    def scales_(self) -> Floats:
        """What each column is multiplied by before the kernel sees it."""
        return np.full(self.n_features_in_, self._scaling.scales)

    def _checked(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        rng: np.random.Generator,
        gather: Callable[..., Training] = Training.gather,
    ) -> tuple[Training, Ridge, int | None]:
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
        return gather(x, targets, weights, rng), ridge, landmarks

    def _choose_kernel(
        self, data: Training, ridge: Ridge, landmarks: int | None
    ) -> tuple[Ridge, int | None]:
        """Set the kernel and the scaling. A search for them also narrows the two options."""
        if self.kernel is not None:
            self._scaling, self.kernel_ = Scaling(), fitted_kernel(self.kernel, data.x, "X")
            return ridge, landmarks
        self._scaling, self.kernel_, ridge, enough = tune(data, ridge, landmarks)
        is_free = landmarks and self.landmarks == "auto"
        return ridge, min(LANDMARKS, enough) if is_free else landmarks

    def _points(self, X: Data) -> Floats:
        """New rows, checked and scaled. After a fit to one column, a vector is that column."""
        check_is_fitted(self, "ridge_")
        if self.n_features_in_ == 1 and not is_table(X) and np.ndim(X) < 2:
            X = np.reshape(X if isinstance(X, np.ndarray) or is_tensor(X) else np.array(X), (-1, 1))
        return self._scaling(self._same_width(_as_features(X, self._columns), "X"))


def _as_features(X: Data, columns: Names) -> Floats:
    if not (is_table(X) or is_tensor(X) or np.ma.isMaskedArray(X)):
        # scikit-learn's own refusals, of one-dimensional X among them, are part of its contract.
        X = check_array(X, ensure_all_finite=False, input_name="X")
    return as_rows(X, "X", columns=columns)
