"""Each column's Bayes factor for a change of any kind in its histogram."""

from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from mercer.inference.weights import COLUMN_PRIORS
from mercer.inputs import Floats
from mercer.resampling.contrasts import Contrasts
from mercer.resampling.pvalues import log_mean_exp
from mercer.runtime.threads import run
from mercer.sketch.ranks import SMOOTH, Histograms

BLOCK_CELLS = 1 << 18
# With fewer rows, a product with the splits spends its time reading them.
PRODUCT_ROWS = 256

# A column's scores are its smooth functions', its blanks', each cell's, and then its tails'.
BLANK, CELLS = slice(SMOOTH, SMOOTH + 1), slice(SMOOTH + 1, None)
# Each kind of change: the scores that it moves, and the share of their variance that it explains.
KINDS = {
    "location": (slice(0, 1), 0.9),
    "spread": (slice(1, 2), 0.9),
    "location and spread": (slice(0, 2), 0.85),
    "coarse shape": (slice(0, 4), 0.75),
    "fine shape": (slice(0, 8), 0.65),
    "shape alone": (slice(2, SMOOTH), 0.6),
    "blanks": (BLANK, 0.9),
    "many cells": (CELLS, 0.45),
}


class Factors(NamedTuple):
    """The last axis of each is the relabelling."""

    each: Floats
    """Each column's log Bayes factor for a change, up to a constant."""
    signed: Floats
    """The z-scores of location and of spread, summed over columns."""
    locations: Floats
    """The squared z-scores of location, summed over columns."""


def column_factors(histograms: Histograms, counts: Floats, contrasts: Contrasts) -> Factors:
    """From the counts of each bin, column and cell."""
    bins, columns, size = counts.shape
    step = max(1, BLOCK_CELLS // (len(contrasts) * size))
    span = step * max(1, PRODUCT_ROWS // (step * size))

    def block(start: int) -> list[Factors]:
        own = slice(start, start + span)
        # Every score is a weighted sum of cells, so only cells are summed under each relabelling.
        cells = contrasts.centre(counts[:, own].reshape(bins, -1))
        excess = contrasts.excess(cells).reshape(-1, size, len(contrasts))
        parts = _weights(histograms.smooth[own]), cells.reshape(-1, size, bins), excess
        return [
            _factors(*(part[first : first + step] for part in parts), contrasts=contrasts)
            for first in range(0, len(excess), step)
        ]

    each = np.empty((columns, len(contrasts)), np.float32)
    signed, locations = (
        np.zeros((2, len(contrasts)), np.float32),
        np.zeros(len(contrasts), np.float32),
    )
    for index, some in enumerate(chain.from_iterable(run(block, range(0, columns, span)))):
        each[index * step : (index + 1) * step] = some.each
        signed += some.signed
        locations += some.locations
    return Factors(each, signed, locations)


def _weights(smooth: Floats) -> Floats:
    """Columns × scores × cells."""
    size = smooth.shape[1]
    cells = np.eye(size, dtype=np.float32)
    low, high = (side[: size // 5].cumsum(0) for side in (cells, cells[-2::-1]))
    fixed = np.vstack([cells[-1:], cells[:-1], low, high, low + high])
    return np.hstack([smooth.mT, np.broadcast_to(fixed, (len(smooth), *fixed.shape))])


def _factors(weights: Floats, cells: Floats, excess: Floats, *, contrasts: Contrasts) -> Factors:
    columns, size, bins = cells.shape
    summed = (weights @ cells).reshape(-1, bins), (weights @ excess).reshape(-1, len(contrasts))
    scores = contrasts.scores(*summed).reshape(columns, -1, len(contrasts))
    signed = scores[:, :2].sum(0)
    squares, tails = np.split(np.square(scores, out=scores), [SMOOTH + size], axis=1)
    # If a change explains a share s of a normal score z, the factor is √(1 − s) exp(s z² / 2).
    # The mean of z² is 1, or 0 for a score that this column lacks.
    shares, priors = _kinds(size)
    factors = shares / 2 @ squares
    factors += np.log1p(-shares) / 2 @ squares.mean(2, keepdims=True) + priors
    singles = [_one_of(squares[:, CELLS], "one cell"), _one_of(tails, "one tail")]
    each = log_mean_exp(np.hstack([factors, *singles]).swapaxes(0, 1))
    return Factors(each, signed, squares[:, 0].sum(0))


def _one_of(squares: Floats, kind: str, share: float = 0.9) -> Floats:
    """The log factor for a change in just one of these scores."""
    constant = float(np.log(np.sqrt(1 - share) * COLUMN_PRIORS[kind] / squares.shape[1]))
    factor: Floats = share / 2 * squares.max(1, keepdims=True) + constant
    return factor


@cache
def _kinds(size: int) -> tuple[Floats, Floats]:
    shares = np.zeros((len(KINDS), SMOOTH + size), np.float32)
    for row, (scores, share) in zip(shares, KINDS.values(), strict=True):
        row[scores] = share
    return shares, np.log([[COLUMN_PRIORS[kind]] for kind in KINDS], dtype=np.float32)
