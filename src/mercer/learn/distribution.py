"""Regression and classification where each input is a bag of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mercer.embedding.bags import Bags, as_bags
from mercer.embedding.ridge import Ridge, fit_ridge
from mercer.embedding.smoother import Smoother
from mercer.engine.reductions import matrix
from mercer.inputs import Data, Floats
from mercer.kernels.bandwidth import median_distance
from mercer.kernels.base import Kernel, KernelLike, as_kernel
from mercer.kernels.dense import central_row
from mercer.kernels.formulas import Gaussian, Linear, kernel_or_default
from mercer.learn.bag_features import LANDMARKS, BagEstimator
from mercer.learn.bag_maps import BagMap, ExactMap, LandmarkMap
from mercer.learn.base import (
    LandmarksOption,
    RandomState,
    RidgeOption,
    as_ridge,
    as_targets,
    as_weights,
    check_length,
    generator,
    landmark_count,
)
from mercer.learn.training import spreads

EXACT_ROWS, EXACT_BAGS, TUNING_BAGS = 2048, 2048, 768
INNER_WIDTHS, OUTER_WIDTHS = (1.0, 0.5, 0.25, 2.0), (4.0, 1.0)
"""The bandwidths that are tried, in units of the median distance."""


class BagRidge(BagEstimator):
    """Ridge regression on bags' mean embeddings."""

    def __init__(
        self,
        kernel: KernelLike | None = None,
        *,
        outer_kernel: KernelLike | None = None,
        ridge: RidgeOption = "auto",
        landmarks: LandmarksOption = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.kernel = kernel
        self.outer_kernel = outer_kernel
        self.ridge = ridge
        self.landmarks = landmarks
        self.random_state = random_state

    def _fit_scores(self, bags: Bags, y: Floats, weights: Floats) -> tuple[Floats, ...]:
        """Fit; return some bags' targets, their scores when left out, and their weights."""
        rng, ridge = generator(self.random_state), as_ridge(self.ridge)
        order = rng.permutation(np.flatnonzero(weights))
        bags, y, weights = bags.take(order), y[order], weights[order]
        kernels = (
            kernel_or_default(getattr(self, name), name) for name in ("kernel", "outer_kernel")
        )
        movable = all(kernel.origin_free for kernel in kernels)
        bags = self._fit_bags(bags, central_row(bags.rows) if movable else None)
        few = slice(TUNING_BAGS)
        trials = self._trials(
            bags.take(np.arange(len(bags))[few]), y[few], weights[few], ridge, rng
        )
        best = min(trials, key=lambda trial: trial.error)
        self.kernel_, self.outer_kernel_ = best.inner, best.outer
        self._map, vectors = best.map, best.vectors
        if len(bags) > TUNING_BAGS:
            self._map, vectors = self._embed(best.inner, bags, rng)
        self._origin = vectors.mean(axis=0) * best.outer.origin_free
        vectors = vectors - self._origin
        centres = vectors[:EXACT_BAGS] if self.landmarks and len(bags) > EXACT_BAGS else None
        self._fit = fit_ridge(
            best.outer, vectors, y, ridge=ridge, landmarks=centres, weights=weights
        )
        self.ridge_ = self._fit.ridge
        smoother = Smoother.from_gram(matrix(best.outer, vectors[few]), weights[few])
        return y[few], y[few] - smoother.held_out(y[few], self.ridge_), weights[few]

    def _scores(self, bags: Data) -> Floats:
        scaled = self._new_bags(bags)
        return self._fit(self._map(scaled) - self._origin)

    def _trials(
        self, bags: Bags, y: Floats, weights: Floats, ridge: Ridge, rng: np.random.Generator
    ) -> Iterator["_Trial"]:
        ridges = None if ridge is None else np.atleast_1d(ridge)
        for inner in _kernels(self.kernel, "kernel", bags.rows, INNER_WIDTHS):
            bag_map, vectors = self._embed(inner, bags, rng)
            outers = _kernels(self.outer_kernel, "outer_kernel", vectors, OUTER_WIDTHS)
            for outer in [Linear(), *outers] if self.outer_kernel is None else outers:
                centred = vectors - vectors.mean(axis=0) * outer.origin_free
                error = fit_ridge(outer, centred, y, ridge=ridges, weights=weights).error
                yield _Trial(error or 0.0, inner, outer, bag_map, vectors)

    def _embed(self, kernel: Kernel, bags: Bags, rng: np.random.Generator) -> tuple[BagMap, Floats]:
        rows = len(bags.rows)
        count = landmark_count(self.landmarks, rows, LANDMARKS if rows > EXACT_ROWS else rows)
        if count is None:
            return ExactMap.fit(kernel, bags)
        bag_map = LandmarkMap.fit(kernel, bags, count, rng)
        return bag_map, bag_map(bags)


@dataclass(frozen=True)
class _Trial:
    error: float
    inner: Kernel
    outer: Kernel
    map: BagMap
    vectors: Floats


def _kernels(
    given: KernelLike | None, name: str, rows: Floats, widths: tuple[float, ...]
) -> list[Kernel]:
    if given is not None:
        return [as_kernel(given, name).fitted(rows)]
    median = median_distance(rows)
    return [Gaussian(width * median) for width in widths]


class DistributionRegressor(MultiOutputMixin, RegressorMixin, BagRidge):  # type: ignore[misc]
    """Predict numbers from bags of rows, by ridge regression on the bags' mean embeddings.

    Parameters
    ----------
    kernel : kernel or function, optional
        The kernel on rows. By default the columns are scaled, and a Gaussian's bandwidth is chosen
        by leaving out one bag at a time.
    outer_kernel : kernel, optional
        The kernel on embeddings: `Linear()` is ⟨μₐ, μᵦ⟩ and `Gaussian(σ)` is exp(−MMD² / 2σ²).
        By default the better of the two is chosen in the same way.
    ridge : "auto", number or list of numbers
        λ, as in `KernelRidge`.
    landmarks : "auto", int or None
        None is exact, and compares all pairs of rows. A number compares each row with that many.
        "auto" is exact up to 2,048 rows in all, and 512 beyond.
    random_state : int or generator, optional
        Draws the landmarks. By default the draw is fixed.

    Attributes
    ----------
    kernel_, outer_kernel_, ridge_
        What was chosen.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spreads = rng.uniform(1, 3, 50)
    >>> model = DistributionRegressor().fit([rng.normal(0, s, 400) for s in spreads], spreads)
    >>> model.predict([rng.normal(0, 2, 5000)]).round(1)
    array([2.])
    """

    def fit(self, bags: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to a list of arrays or tables, with one target or one row of targets for each."""
        given = as_bags(bags)
        targets, self._shape = as_targets(y, len(given))
        weights = as_weights(sample_weight, len(given))
        self._units = spreads(targets[weights > 0])
        self._fit_scores(given, targets / self._units, weights)
        return self

    def predict(self, bags: Data) -> Floats:
        """The prediction for each bag."""
        return (self._scores(bags) * self._units).reshape(-1, *self._shape)


class DistributionClassifier(ClassifierMixin, BagRidge):  # type: ignore[misc]
    """Classify bags of rows, by ridge regression of each class's indicator on mean embeddings.

    The parameters are those of `DistributionRegressor`. Probabilities are a softmax of the
    regression's scores, whose sharpness is fitted to the scores of bags that were left out.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags = [rng.normal(size=200) for _ in range(20)]
    >>> bags += [rng.choice([-1.0, 1.0], 200) for _ in range(20)]
    >>> model = DistributionClassifier().fit(bags, ["bell"] * 20 + ["coin"] * 20)
    >>> model.predict([[1, -1, -1, 1, 1, -1]])
    array(['coin'], dtype='<U4')
    """

    def fit(self, bags: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to a list of arrays or tables, with one label for each."""
        given, labels = as_bags(bags), column_or_1d(y, warn=True)
        check_length(labels, "y", len(given))
        if blank := [at for at, label in enumerate(labels) if label is None or label != label]:
            raise ValueError(
                f"y has no label at row {blank[0]}; drop that bag or fill the label in"
            )
        check_classification_targets(labels)
        weights = as_weights(sample_weight, len(given))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        indicators = np.eye(len(self.classes_))[codes]
        self._prior = np.average(indicators, axis=0, weights=weights)
        if np.count_nonzero(self._prior) < 2:
            raise ValueError("y has one class; a classifier needs bags of at least two")
        truth, scores, weights = self._fit_scores(given, indicators, weights)
        # Platt's softened labels keep the sharpness finite when the classes separate.
        soft = (truth * len(truth) + self._prior) / (len(truth) + 1)

        def loss(log_sharpness: float) -> float:
            logs = log_softmax(self._logits(scores, np.exp(log_sharpness)), axis=1)
            return float(-weights @ (soft * logs).sum(axis=1))

        self._sharpness = np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x)
        return self

    def decision_function(self, bags: Data) -> Floats:
        """Log odds of `classes_[1]` for each bag; with more than two classes, a logit for each."""
        logits = self._logits(self._scores(bags), self._sharpness)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, bags: Data) -> Floats:
        """The probability of each of `classes_`, for each bag."""
        return np.asarray(softmax(self._logits(self._scores(bags), self._sharpness), axis=1))

    def predict(self, bags: Data) -> NDArray[Any]:
        """The most probable class of each bag."""
        likeliest = self.predict_proba(bags).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _logits(self, scores: Floats, sharpness: float) -> Floats:
        return np.asarray(np.log(self._prior + 1e-300) + sharpness * (scores - self._prior))
