"""Regression and classification where each input is a bag of rows (Szabó et al., 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mercer.embedding.bags import Bags, BagsLike, as_bags
from mercer.embedding.ridge import RidgeFit, as_grid, fit_ridge
from mercer.embedding.smoother import Smoother
from mercer.engine.reductions import matrix
from mercer.inputs import Floats, Labels, Numbers
from mercer.kernels.bandwidth import median_distance
from mercer.kernels.base import Kernel, KernelLike, as_kernel
from mercer.kernels.distances import central_row
from mercer.kernels.formulas import Gaussian, Linear, kernel_or_default
from mercer.learn.bag_features import LANDMARKS, BagEstimator
from mercer.learn.bag_maps import BagMap, BagScaling, ExactMap, LandmarkMap
from mercer.learn.base import (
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
from mercer.learn.scaling import Scaling, near_range, target_units
from mercer.learn.training import enough_landmarks

EXACT_ROWS, EXACT_BAGS, TUNING_BAGS = 2048, 2048, 768
INNER_WIDTHS, CENTRED_WIDTHS, OUTER_WIDTHS = (1.0, 0.5, 0.25, 2.0), (2.0, 0.7), (4.0, 1.0)
"""The bandwidths that are tried, in units of the median distance."""
MEAN_WEIGHTS = (0.0, 1.0)
"""How far apart centred bags' means are set, in units of the distance between their shapes."""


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

    def _fit_scores(self, bags: Bags, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Fit, and return the vectors, targets and weights of the bags that tuned it."""
        rng, ridge = fit_generator(self.random_state), as_ridge(self.ridge)
        order = rng.permutation(np.flatnonzero(weights))
        bags, y, weights = bags.take(order), y[order], weights[order]
        self._note_columns(bags.rows, bags.columns)
        few = slice(TUNING_BAGS)
        some, ridges = bags.take(np.arange(len(bags))[few]), as_grid(ridge)

        def tried(trial: _Trial) -> RidgeFit:
            return fit_ridge(trial.outer, trial.vectors, y[few], ridge=ridges, weights=weights[few])

        trials = (trial for view in self._views(bags) for trial in self._trials(view, some, rng))
        best, fit = min(((one, tried(one)) for one in trials), key=lambda both: both[1].error or 0)
        if len(bags) > TUNING_BAGS:
            scaled, means = best.view(bags)
            bag_map, embedded = self._embed(best.inner, scaled, rng)
            best = replace(best, map=bag_map, embedded=embedded, means=means)
        self.kernel_, self.outer_kernel_, vectors = best.inner, best.outer, best.vectors
        self._view, self._map, self._reach = best.view, best.map, best.reach
        self._origin = best.origin
        count = min(EXACT_BAGS, enough_landmarks(fit, len(bags) / TUNING_BAGS))
        centres = vectors[:count] if self.landmarks and len(bags) > EXACT_BAGS else None
        self._fit = fit_ridge(
            best.outer, vectors, y, ridge=ridge, landmarks=centres, weights=weights
        )
        self.ridge_ = self._fit.ridge
        is_default = self.kernel is None and self.outer_kernel is None
        self._limits = near_range(y) if is_default else np.array([-np.inf, np.inf])
        return vectors[few], y[few], weights[few]

    def _scores(self, bags: BagsLike) -> Floats:
        scaled, means = self._viewed(bags)
        vectors = np.hstack([self._map(scaled), self._reach * means]) - self._origin
        return np.asarray(np.clip(self._fit(vectors), *self._limits))

    def _views(self, bags: Bags) -> list[BagScaling]:
        if self.kernel is None:
            return [
                BagScaling(Scaling.standard(bags.rows)),
                *filter(None, [BagScaling.centring(bags)]),
            ]
        outer = kernel_or_default(self.outer_kernel, "outer_kernel")
        movable = fitted_kernel(self.kernel, bags.rows, "bags").origin_free and outer.origin_free
        return [BagScaling(Scaling(central_row(bags.rows) if movable else None))]

    def _trials(self, view: BagScaling, bags: Bags, rng: np.random.Generator) -> Iterator[_Trial]:
        scaled, means = view(bags)
        widths = CENTRED_WIDTHS if view.of_means else INNER_WIDTHS
        for inner in _kernels(self.kernel, "kernel", scaled.rows, widths):
            bag_map, embedded = self._embed(inner, scaled, rng)
            reaches = [0.0]
            if view.of_means:
                unit = median_distance(embedded) / median_distance(means)
                reaches = [unit * reach for reach in MEAN_WEIGHTS]
            for reach in reaches:
                linear = _Trial(view, inner, bag_map, embedded, means, reach, Linear())
                if self.outer_kernel is None:
                    yield linear
                outers = _kernels(self.outer_kernel, "outer_kernel", linear.joined, OUTER_WIDTHS)
                yield from (replace(linear, outer=outer) for outer in outers)

    def _embed(self, kernel: Kernel, bags: Bags, rng: np.random.Generator) -> tuple[BagMap, Floats]:
        rows = len(bags.rows)
        count = landmark_count(self.landmarks, rows, LANDMARKS if rows > EXACT_ROWS else rows)
        if count is None:
            return ExactMap.fit(kernel, bags)
        bag_map = LandmarkMap.fit(kernel, bags, count, rng)
        return bag_map, bag_map(bags)


@dataclass(frozen=True)
class _Trial:
    """A bag's vector is its embedding and then, if the view took its mean out, that × `reach`."""

    view: BagScaling
    inner: Kernel
    map: BagMap
    embedded: Floats
    means: Floats
    reach: float
    outer: Kernel

    @property
    def joined(self) -> Floats:
        return np.hstack([self.embedded, self.reach * self.means])

    @property
    def origin(self) -> Floats:
        return np.asarray(self.joined.mean(axis=0) * self.outer.origin_free)

    @property
    def vectors(self) -> Floats:
        return self.joined - self.origin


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
        by leaving out one bag at a time. So is whether it sees each bag centred on its own mean.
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

    def fit(self, bags: BagsLike, y: Numbers, sample_weight: Numbers | None = None) -> Self:
        """Fit to a list of arrays or tables, with one target or one row of targets for each."""
        given = as_bags(bags)
        targets, self._shape = as_targets(y, len(given))
        weights = as_weights(sample_weight, len(given))
        self._units = target_units(targets[weights > 0])
        self._fit_scores(given, targets / self._units, weights)
        return self

    def predict(self, bags: BagsLike) -> Floats:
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

    def fit(self, bags: BagsLike, y: Labels, sample_weight: Numbers | None = None) -> Self:
        """Fit to a list of arrays or tables, with one label for each."""
        given, labels = as_bags(bags), column_or_1d(y, warn=True)
        check_one_each(labels, "y", len(given))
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
        vectors, truth, weights = self._fit_scores(given, indicators, weights)
        smoother = Smoother.from_gram(matrix(self.outer_kernel_, vectors), weights)
        scores = truth - smoother.held_out(truth, self.ridge_)
        # Softened labels (Platt, 1999) keep the sharpness finite when the classes separate.
        soft = (truth * len(truth) + self._prior) / (len(truth) + 1)

        def loss(log_sharpness: float) -> float:
            logs = log_softmax(self._logits(scores, np.exp(log_sharpness)), axis=1)
            return float(-weights @ (soft * logs).sum(axis=1))

        self._sharpness = np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x)
        return self

    def decision_function(self, bags: BagsLike) -> Floats:
        """Log odds of `classes_[1]` for each bag; with more than two classes, a logit for each."""
        logits = self._logits(self._scores(bags), self._sharpness)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, bags: BagsLike) -> Floats:
        """The probability of each of `classes_`, for each bag."""
        return np.asarray(softmax(self._logits(self._scores(bags), self._sharpness), axis=1))

    def predict(self, bags: BagsLike) -> NDArray[Any]:
        """The most probable class of each bag."""
        likeliest = self.predict_proba(bags).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _logits(self, scores: Floats, sharpness: float) -> Floats:
        return np.asarray(np.log(self._prior + 1e-300) + sharpness * (scores - self._prior))
