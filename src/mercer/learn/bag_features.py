"""Bags of rows as vectors, for any estimator to learn from."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mercer.embedding.bags import Bags, BagsLike, as_bags
from mercer.inputs import Floats
from mercer.kernels.base import KernelLike
from mercer.kernels.formulas import kernel_or_default
from mercer.learn.bag_maps import BagScaling, LandmarkMap
from mercer.learn.base import (
    KernelEstimator,
    LandmarksOption,
    RandomState,
    fit_generator,
    fitted_kernel,
    landmark_count,
)
from mercer.learn.scaling import Scaling

LANDMARKS = 512


class BagEstimator(KernelEstimator):
    """An estimator whose inputs are bags."""

    _view: BagScaling

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_scaling" in state:  # pickled by 0.1.0, which never centred a bag
            state |= {
                "_view": BagScaling(state.pop("_scaling")),
                "_reach": 0.0,
                "_limits": (None, None),
            }
        super().__setstate__(state)

    def _viewed(self, bags: BagsLike) -> tuple[Bags, Floats]:
        """New bags, checked, and as the fitted `BagScaling` shows them."""
        check_is_fitted(self, "_map")
        given = as_bags(bags, columns=self._columns)
        self._same_width(given.rows, "each bag")
        return self._view(given)


class MeanEmbeddingFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BagEstimator):  # type: ignore[misc]
    """Each bag's mean of a kernel's feature map. Distances between these vectors are MMDs.

    Parameters
    ----------
    kernel : kernel or function, optional
        The kernel on rows. By default the columns are scaled, and it is `Gaussian()`.
    landmarks : "auto", int or None
        How many of the training rows span the features: 512 for "auto", and all for None. There
        are fewer features where some of these add nothing to the others.
    random_state : int or generator, optional
        Draws the landmarks. By default the draw is fixed.

    Examples
    --------
    >>> from mercer import Linear
    >>> MeanEmbeddingFeatures(Linear()).fit_transform([[1, 3], [4], [5, 6, 10]])
    array([[2.],
           [4.],
           [7.]])
    """

    def __init__(
        self,
        kernel: KernelLike | None = None,
        *,
        landmarks: LandmarksOption = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.kernel = kernel
        self.landmarks = landmarks
        self.random_state = random_state

    def fit(self, bags: BagsLike, y: object = None) -> Self:
        """Choose the scales, the bandwidth and the landmarks from a list of arrays or tables."""
        given = as_bags(bags)
        self._note_columns(given.rows, given.columns)
        self._view = BagScaling(Scaling.standard(given.rows) if self.kernel is None else Scaling())
        scaled, _ = self._view(given)
        rows = len(scaled.rows)
        count = landmark_count(rows if self.landmarks is None else self.landmarks, rows, LANDMARKS)
        self.kernel_ = fitted_kernel(kernel_or_default(self.kernel), scaled.rows, "bags")
        rng = fit_generator(self.random_state)
        self._map = LandmarkMap.fit(self.kernel_, scaled, count or rows, rng)
        self._n_features_out = len(self._map.basis.landmarks)
        return self

    def transform(self, bags: BagsLike) -> Floats:
        """One row of features for each bag."""
        scaled, _ = self._viewed(bags)
        return self._map(scaled)
