"""Each view's statistic under every split, from the bins' sums.

A split's *excess* of a feature is its sum over x's bins, less x's rows' share of the pooled sum.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mercer.engine.parallel import run
from mercer.inference.adaptive.combine import log_mean_exp
from mercer.inference.adaptive.histograms import SMOOTH, Histograms
from mercer.inference.adaptive.spectral import RIDGES, KernelFeatures
from mercer.inputs import Floats

BLOCK_CELLS = 1 << 19


@dataclass(frozen=True, eq=False)
class Splits:
    """The splits (splits × bins, 1 for x), and the number of rows in each bin."""

    sides: Floats
    rows: Floats

    def centre(self, sums: Floats) -> Floats:
        """Features × bins: `sums` less their pooled mean, in units of a row-wise null's spread."""
        n, total = float(self.sides[0] @ self.rows), self.rows.sum()
        centred = sums.T - sums.sum(0)[:, None] * (self.rows / total)
        return (centred / np.sqrt(n * (total - n) / total)).astype(np.float32)

    def excess(self, centred: Floats) -> Floats:
        """Features × splits."""
        return centred @ self.sides.T

    def scores(self, centred: Floats) -> Floats:
        """The excess over its spread among the splits, which allows for groups."""
        excess = self.excess(centred)
        variances = np.einsum("ij,ij->i", excess, excess) / excess.shape[1]
        excess *= np.where(variances > self.floor, np.maximum(variances, self.floor) ** -0.5, 0)[
            :, None
        ]
        return excess

    @property
    def floor(self) -> float:
        """A feature's variance below this is rounding, and not even one row's doing."""
        return min(1e-8, 0.01 / float(self.rows.sum()))


def kernel_statistics(kernels: KernelFeatures, sums: Floats, splits: Splits) -> Floats:
    """The regularised MMD² for each bandwidth and ridge."""

    def at(rung: int) -> Floats:
        spectrum = kernels.spectra[rung]
        excess = splits.excess(spectrum.basis.T @ splits.centre(sums[:, rung]))
        weights = np.array([spectrum.weights(ridge) for ridge in RIDGES], dtype=np.float32)
        return weights @ np.square(excess, out=excess)

    return np.array(list(run(at, range(len(kernels.spectra))))).reshape(-1, len(splits.sides))


def column_statistics(cells: Histograms, sums: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """Each column's evidence of any change, and four statistics of all columns together."""
    step = max(1, BLOCK_CELLS // (len(splits.sides) * sums.shape[2]))

    def block(start: int) -> tuple[Floats, Floats]:
        own = slice(start, start + step)
        return _columns(cells.smooth[own], sums[:, own], splits)

    each, together = zip(*run(block, range(0, sums.shape[1], step)), strict=True)
    totals = np.sum(together, axis=0)
    totals[:2] **= 2
    return np.vstack(each), totals / sums.shape[1]


def _columns(smooth: Floats, counts: Floats, splits: Splits) -> tuple[Floats, Floats]:
    bins, columns, size = counts.shape
    cells = splits.centre(counts.reshape(bins, -1)).reshape(columns, size, bins)
    tail = size // 4
    tails = [cells[:, :tail].cumsum(1), cells[:, -2 : -2 - tail : -1].cumsum(1)]
    features = np.concatenate([smooth.mT @ cells, cells[:, -1:], *tails, cells[:, :-1]], axis=1)
    scores = splits.scores(features.reshape(-1, bins)).reshape(columns, features.shape[1], -1)
    signed = scores[:, :2].sum(0)
    squares = np.square(scores, out=scores)
    together = np.vstack([signed, squares[:, :2].sum(0), squares[:, 2:6].sum((0, 1))])
    live = squares.mean(2, keepdims=True)
    shrinkage, priors = _changes(size, tail)
    factors = shrinkage / 2 @ squares + (np.log1p(-shrinkage) / 2 @ live + priors)
    singles = [
        0.45 * squares[:, SMOOTH + 1 : SMOOTH + 1 + 2 * tail].max(1) - 1.15 + np.log(0.15 / tail),
        0.45 * squares[:, SMOOTH + 1 + 2 * tail :].max(1) - 1.15 + np.log(0.05 / size),
    ]
    singles = [one[:, None].astype(np.float32) for one in singles]
    return log_mean_exp(np.concatenate([factors, *singles], axis=1).swapaxes(0, 1)), together


@cache
def _changes(size: int, tail: int) -> tuple[Floats, Floats]:
    """Kinds of change, as the share of each score's variance that they explain, and log priors."""
    kinds = [
        (slice(0, 1), 0.9, 0.3),
        (slice(1, 2), 0.9, 0.2),
        (slice(0, 2), 0.85, 0.05),
        (slice(0, 4), 0.75, 0.1),
        (slice(0, 8), 0.65, 0.1),
        (slice(2, SMOOTH), 0.6, 0.1),
        (slice(SMOOTH, SMOOTH + 1), 0.9, 0.1),
        (slice(SMOOTH + 1 + 2 * tail, None), 0.45, 0.05),
    ]
    shrinkage = np.zeros((len(kinds), SMOOTH + 2 * tail + size), np.float32)
    for row, (scores, share, _) in zip(shrinkage, kinds, strict=True):
        row[scores] = share
    return shrinkage, np.log([[prior] for *_, prior in kinds], dtype=np.float32)
