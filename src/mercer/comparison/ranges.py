"""The range of a column's values whose share changed most, which tells any change of shape."""

import numpy as np

from mercer.comparison.levels import Finding, best_of, share_scores
from mercer.comparison.result import Change
from mercer.inputs import Floats
from mercer.report.numbers import digits_to_show, quantity, shares_moved
from mercer.schema.schema import Column

TAILS = 2.0 ** -np.arange(14, 4, -1)
CUTS = np.concatenate([[0], TAILS, np.arange(1, 16) / 16, 1 - TAILS[::-1], [1]])
# The ranges overlap, and are worth about so many independent ones.
TAIL_LOOKS, INNER_LOOKS = 12, 200


def busiest_range(column: Column, x: Floats, y: Floats) -> Finding:
    """Search the ranges (low, high] between quantiles of two sorted columns."""
    cuts = np.concatenate([side[(CUTS * (len(side) - 1)).astype(int)] for side in (x, y)])
    cuts = np.concatenate([[-np.inf], np.unique(cuts)[:-1], [np.inf]])
    lows, highs = np.triu_indices(len(cuts), 1)
    below = [np.searchsorted(side, cuts, "right") for side in (x, y)]
    in_x, in_y = (counts[highs] - counts[lows] for counts in below)
    scores = np.abs(share_scores(in_x, len(x), in_y, len(y)))
    # A tail is simpler to say than an inner range, and there are fewer for chance to choose from.
    is_tail = (lows == 0) | (highs == len(cuts) - 1)
    rarity = -1e-6 * (in_x / len(x) + in_y / len(y))  # of a tail and its complement, the smaller
    best = np.argmax(np.where(is_tail, 1.05 * scores + 0.7, scores) + rarity)
    shares = np.array([in_x[best] / len(x), in_y[best] / len(y)])
    low, high = cuts[lows[best]], cuts[highs[best]]
    ends = [_end(column, end, cuts) for end in (low, high) if np.isfinite(end)]
    where = (
        ("above {}" if np.isfinite(low) else "up to {}") if is_tail[best] else "between {} and {}"
    )
    if shares.min() > 0.5 and not is_tail[best]:
        shares, where = 1 - shares, "outside {} to {}"
    change = Change("shape", f"shape: {shares_moved(*shares)} {where.format(*ends)}")
    return Finding(
        float(best_of(scores[best], TAIL_LOOKS if is_tail[best] else INNER_LOOKS)), change
    )


def _end(column: Column, value: float, cuts: Floats) -> str:
    step = float(np.median(np.diff(cuts[1:-1]))) if len(cuts) > 3 else 0
    return quantity(column, value, digits_to_show(value, value + step))
