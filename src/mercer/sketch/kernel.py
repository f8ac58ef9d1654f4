"""Whole rows: Gaussian features on landmarks, whitened by their pooled covariance.

These are Nyström features for the spectrally regularised MMD (Hagrass et al., 2024).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.inputs import Floats
from mercer.runtime.threads import run
from mercer.sketch.scaling import namespace
from mercer.sketch.view import Rows, View

LANDMARKS = 192
COVARIANCE_ROWS = 2048
MOST_BANDWIDTHS = 7
RIDGES = (1e-1, 1e-2, 1e-3)
"""The range of ridges worth trying for a witness."""
# Added to the landmarks' Gram matrix, so that its inverse does not magnify float32's rounding.
JITTER = 1e-3
# The fourth power of this is still a normal float32. Denormals are slow.
NEGLIGIBLE = 1e-9
LEAST_EXPONENT = -80


@dataclass(frozen=True, eq=False)
class Spectrum:
    """One bandwidth's kernel principal components: `(k(row, landmarks) − mean) @ basis`.

    Their dot product approximates the centred kernel, and `variances` are theirs, descending.
    """

    bandwidth: float
    mean: Floats
    basis: Floats
    variances: Floats
    at_landmarks: Floats  # landmarks × components

    def weights(self, ridge: float, power: int = 1) -> Floats:
        """(variance + ridge · total variance)^−power, scaled so that Σ weight · variance is 1.

        Power 1 levels the components above the ridge. Power 2 singles out those near it.
        """
        weights: Floats = (self.variances + ridge * self.variances.sum()) ** -power
        return weights / float(weights @ self.variances)

    def resolves(self, ridge: float, rows: float) -> bool:
        """Whether the components above the ridge are few beside the rows and the landmarks."""
        above = np.sum(self.variances / (self.variances + ridge * self.variances.sum()))
        return bool(above < min(rows / 4, len(self.mean) / 2))


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Landmarks, and a spectrum for each bandwidth, widest first. Equal points have none."""

    landmarks: Floats
    spectra: tuple[Spectrum, ...]

    @classmethod
    def fit(cls, points: Floats, *, landmarks: int = LANDMARKS) -> Self:
        """Fit to scaled rows in random order. The first distinct ones become the landmarks."""
        points = points[:COVARIANCE_ROWS]
        # Adding 0 turns −0 into 0.
        distinct = list({point.tobytes(): row for row, point in enumerate(points + 0)}.values())
        chosen = points[distinct[:landmarks]].astype(np.float64)
        between = squared_distances(chosen, chosen)
        bandwidths = _ladder(between[np.triu_indices(len(chosen), 1)])
        # Distances by dot products lose the digits that a point's norm has over the bandwidth.
        if bandwidths and np.square(chosen).sum(1).mean() < 100 * bandwidths[-1] ** 2:
            chosen = chosen.astype(np.float32)
        squared = squared_distances(points, chosen)
        spectra = run(lambda bandwidth: _spectrum(squared, between, bandwidth), bandwidths)
        return cls(chosen, tuple(one for one in spectra if len(one.variances)))

    @property
    def bandwidths(self) -> list[float]:
        return [spectrum.bandwidth for spectrum in self.spectra]

    def components(self, points: Floats) -> Iterator[Floats]:
        """For each spectrum, the points' principal components (rows × components)."""
        kernels = gaussian_ladder(squared_distances(points, self.landmarks), self.bandwidths)
        for spectrum, kernel in zip(self.spectra, kernels, strict=True):
            yield (kernel - spectrum.mean) @ spectrum.basis


@dataclass(frozen=True, eq=False)
class WholeRows(View):
    """The kernel between a row and each landmark, at each bandwidth."""

    kernels: KernelFeatures

    @classmethod
    def fit(cls, pilot: Rows) -> Self:
        count = LANDMARKS if pilot.points.shape[1] > 1 else LANDMARKS // 2
        view = cls(KernelFeatures.fit(pilot.points, landmarks=count))
        pilot.isolation = view._isolation(squared_distances(pilot.points, view.kernels.landmarks))
        return view

    def sums(self, rows: Rows) -> Floats:
        """Bins × bandwidths × landmarks."""
        xp, kernels, nearest = rows.xp, self.kernels, []
        left, right = distance_factors(rows.points, kernels.landmarks)
        sums, bandwidths = rows.zeros(len(kernels.spectra), right.shape[1]), kernels.bandwidths
        for tile in rows.tiles:
            squared = xp.astype(left[tile.rows] @ right, xp.float32, copy=False)
            nearest.append(self._isolation(squared))
            for rung, kernel in enumerate(gaussian_ladder(squared, bandwidths)):
                # Uncentred, float32 sums have a bias that 10⁸ nearly equal rows would show.
                sums[tile.bins, rung] += tile.sums(kernel - kernels.spectra[rung].mean)
        rows.isolation = xp.concat(nearest)
        return sums

    def _isolation(self, squared: Floats) -> Floats:
        """The squared distance to the nearest landmark other than the row itself."""
        xp, least = namespace(squared), 1e-3 * min(self.kernels.bandwidths, default=1) ** 2
        every = xp.arange(len(squared), device=squared.device)
        nearest: Floats = squared[every, squared.argmin(1)]
        if nearest.min() < least:
            squared = squared + (squared < least) * np.float32(1e9)
            nearest = squared[every, squared.argmin(1)]
        return nearest


def distance_factors(rows: Floats, landmarks: Floats) -> tuple[Floats, Floats]:
    """Two matrices, in the landmarks' own precision, whose product is ‖row − landmark‖²."""
    xp = namespace(rows)
    left = xp.ones((len(rows), rows.shape[1] + 2), dtype=landmarks.dtype, device=rows.device)
    left[:, :-2] = rows
    left[:, -2] = xp.einsum("ij,ij->i", left[:, :-2], left[:, :-2])
    norms = xp.einsum("ij,ij->i", landmarks, landmarks)
    return left, xp.vstack([-2 * landmarks.T, xp.ones_like(norms), norms])


def squared_distances(rows: Floats, landmarks: Floats) -> Floats:
    """‖row − landmark‖² in float32."""
    left, right = distance_factors(rows, landmarks)
    return (left @ right).astype(np.float32, copy=False)


def gaussian_ladder(squared: Floats, bandwidths: Sequence[float]) -> Iterator[Floats]:
    """exp(−squared / 2σ²) for each σ in turn, in one buffer that the next overwrites."""
    xp = namespace(squared)
    kernel, farthest = xp.empty_like(squared), 0.0 if 0 in squared.shape else float(squared.max())
    for rung, bandwidth in enumerate(bandwidths):
        slope = -0.5 / bandwidth**2
        underflows = farthest * slope < LEAST_EXPONENT
        # Halving σ takes the fourth power, of the rounding error too: start afresh now and then.
        if rung % 3 and bandwidths[rung - 1] == 2 * bandwidth:
            if underflows:
                kernel += NEGLIGIBLE
            xp.square(xp.square(kernel, out=kernel), out=kernel)
        else:
            xp.multiply(squared, slope, out=kernel)
            if underflows:  # a row is quicker to compare with than a scalar
                least = xp.full_like(squared[0], LEAST_EXPONENT)
                xp.maximum(kernel, least, out=kernel)
            xp.exp(kernel, out=kernel)
        yield kernel


def _ladder(squared: Floats) -> list[float]:
    """Bandwidths that halve from the long distances to half the short ones."""
    distances = np.sort(np.sqrt(squared[squared > 1e-10]))
    if not len(distances):
        return []
    short, long = (float(distances[int(share * len(distances))]) for share in (0.01, 0.9))
    ladder = long / 2.0 ** np.arange(int(np.log2(long / short) + 2.5))
    # Between the width of clusters and their spacing, every bandwidth sees the same.
    within = np.searchsorted(distances, 4.5 * ladder) - np.searchsorted(distances, ladder / 2)
    ladder = ladder[within > 0.005 * len(distances)]
    kept = np.linspace(0, len(ladder) - 1, min(len(ladder), MOST_BANDWIDTHS)).round().astype(int)
    return [float(bandwidth) for bandwidth in ladder[kept]]


def _spectrum(squared: Floats, between: Floats, bandwidth: float) -> Spectrum:
    [gram] = gaussian_ladder(between, [bandwidth])
    [kernel] = gaussian_ladder(squared, [bandwidth])
    mean = kernel.mean(0)
    root = np.linalg.cholesky(gram + JITTER * np.eye(len(gram)))
    nystroem = np.linalg.inv(root).T.astype(np.float32)
    features = (kernel - mean) @ nystroem  # rows × landmarks
    variances, axes = np.linalg.eigh((features.T @ features).astype(np.float64) / len(features))
    kept = np.flatnonzero(variances > max(1e-5 * variances.sum(), 1e-9))[::-1]
    basis = nystroem @ axes[:, kept].astype(np.float32)
    return Spectrum(bandwidth, mean, basis, variances[kept], (gram - mean) @ basis)
