"""How strongly each column's histogram speaks for a change of any kind."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mercer.engine.parallel import run
from mercer.inference.adaptive.combine import log_mean_exp
from mercer.inference.adaptive.histograms import SMOOTH, Histograms
from mercer.inference.adaptive.splits import Splits
from mercer.inputs import Floats

BLOCK_CELLS = 1 << 18

# A column's scores are its smooth functions', its blanks', each cell's, and then its tails'.
BLANK, CELLS = slice(SMOOTH, SMOOTH + 1), slice(SMOOTH + 1, None)
# A kind of change: the scores that it moves, the share of their variance it explains, its prior.
KINDS = (
    (slice(0, 1), 0.9, 0.25),
    (slice(1, 2), 0.9, 0.25),
    (slice(0, 2), 0.85, 0.05),
    (slice(0, 4), 0.75, 0.1),
    (slice(0, 8), 0.65, 0.1),
    (slice(2, SMOOTH), 0.6, 0.1),
    (BLANK, 0.9, 0.1),
    (CELLS, 0.45, 0.05),
)
ONE_CELL, ONE_TAIL = 0.05, 0.15


class Changes(NamedTuple):
    """The last axis of each is the split."""

    each: Floats
    """Each column's log Bayes factor for a change, up to a constant."""
    signed: Floats
    """The z-scores of location and of spread, summed over columns."""
    locations: Floats
    """The squared z-scores of location, summed over columns."""


def find_changes(histograms: Histograms, counts: Floats, splits: Splits) -> Changes:
    """From the counts of each bin, column and cell."""
    step = max(1, BLOCK_CELLS // (len(splits) * counts.shape[2]))

    def block(start: int) -> Changes:
        own = slice(start, start + step)
        return _changes(histograms.smooth[own], counts[:, own], splits)

    each, signed, locations = zip(*run(block, range(0, counts.shape[1], step)), strict=True)
    return Changes(np.vstack(each), np.sum(signed, axis=0), np.sum(locations, axis=0))


def _changes(smooth: Floats, counts: Floats, splits: Splits) -> Changes:
    bins, columns, size = counts.shape
    cells = splits.centre(counts.reshape(bins, -1)).reshape(columns, size, bins)
    low, high = (side[:, : size // 5].cumsum(1) for side in (cells, cells[:, -2::-1]))
    parts = [smooth.mT @ cells, cells[:, -1:], cells[:, :-1], low, high, low + high]
    scores = splits.scores(np.hstack(parts).reshape(-1, bins)).reshape(columns, -1, len(splits))
    signed = scores[:, :2].sum(0)
    squares, tails = np.split(np.square(scores, out=scores), [SMOOTH + size], axis=1)
    # If a change explains a share s of a normal score z, the factor is √(1 − s) exp(s z² / 2).
    # The mean of z² is 1, or 0 for a score that this column lacks.
    shares, priors = _kinds(size)
    factors = shares / 2 @ squares
    factors += np.log1p(-shares) / 2 @ squares.mean(2, keepdims=True) + priors
    singles = [_one_of(squares[:, CELLS], ONE_CELL), _one_of(tails, ONE_TAIL)]
    each = log_mean_exp(np.hstack([factors, *singles]).swapaxes(0, 1))
    return Changes(each, signed, squares[:, 0].sum(0))


def _one_of(squares: Floats, prior: float, share: float = 0.9) -> Floats:
    """The log factor for a change in just one of these scores."""
    constant = float(np.log(np.sqrt(1 - share) * prior / squares.shape[1]))
    factor: Floats = share / 2 * squares.max(1, keepdims=True) + constant
    return factor


@cache
def _kinds(size: int) -> tuple[Floats, Floats]:
    shares = np.zeros((len(KINDS), SMOOTH + size), np.float32)
    for row, (scores, share, _) in zip(shares, KINDS, strict=True):
        row[scores] = share
    return shares, np.log([[prior] for *_, prior in KINDS], dtype=np.float32)
