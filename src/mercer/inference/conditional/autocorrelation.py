"""Z-scores of how much the residuals of neighbouring rows agree.

Residuals are rows × targets, as `standardised` gives them, and the highest target's score counts.
"""

from functools import lru_cache

import numpy as np

from mercer.inference.conditional.fixed_effects import cell_sums
from mercer.inputs import Floats, Integers

# A window's noise is measured in it, and in so many rows on each side.
MARGIN_ROWS = 8


def standardised(residuals: Floats) -> Floats:
    """Winsorised at 2.8 standard deviations if normal, so that an outlier is no pattern."""
    size = np.quantile(np.abs(residuals), 0.9, axis=0) + 1e-3
    clipped = np.clip(residuals / size, -1.7, 1.7)
    return np.asarray((clipped - clipped.mean(axis=0)) / (clipped.std(axis=0) + 1e-2))


def cell_score(residuals: Floats, cells: Integers, heights: Floats, *, lost: int = 0) -> float:
    """Of a multiple of `heights` in each cell, which has `lost` degrees of freedom already."""
    column = heights[:, None]
    explained = cell_sums(residuals * column, cells) ** 2 / (cell_sums(column**2, cells) + 1e-12)
    freedom = cell_sums(1.0 * (column != 0), cells) - lost
    excess, variance = _excess(explained, cell_sums(residuals**2, cells), freedom).sum(axis=1)
    return float((excess / np.sqrt(variance + 1)).max())


def bin_scores(values: Floats, residuals: Floats, counts: Integers) -> Floats:
    """Of a mean in each bin, for each count of equally wide bins. `values` are sorted."""
    edges = np.concatenate([np.arange(count) / count for count in counts])
    starts = np.searchsorted(values, values[0] + edges * (values[-1] - values[0]))
    stops, ends = np.roll(starts, -1), counts.cumsum()
    stops[ends - 1] = len(values)
    sums, totals = (_sums(each, starts, stops) for each in (residuals, residuals**2))
    sizes = np.maximum(stops - starts, 1.0)[:, None]
    moments = _excess(sums**2 / sizes, totals, sizes)
    excess, variance = np.add.reduceat(moments, ends - counts, axis=1)
    return np.asarray((excess / np.sqrt(variance + 1)).max(axis=1))


def window_scores(residuals: Floats) -> tuple[Floats, Integers, Integers]:
    """A scan over windows of consecutive rows: each one's score, start and width."""
    starts, widths = _windows(n := len(residuals))
    low, high = (starts - MARGIN_ROWS).clip(0), (starts + widths + MARGIN_ROWS).clip(max=n - 1)
    noise = _sums(np.diff(residuals, axis=0) ** 2 / 2, low, high) / (high - low)[:, None]
    squares = _sums(residuals, starts, starts + widths) ** 2 / np.maximum(noise, 1)
    return np.sqrt(squares.max(axis=1) / widths), starts, widths


@lru_cache(4)
def _windows(rows: int) -> tuple[Integers, Integers]:
    widths = [2**power for power in range(1, rows.bit_length() - 2)]
    starts = [np.arange(0, rows - width + 1, max(width // 4, 1)) for width in widths]
    return np.concatenate(starts), np.repeat(widths, list(map(len, starts)))


def _sums(values: Floats, starts: Integers, stops: Integers) -> Floats:
    running = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    return np.asarray(running.take(stops, axis=0) - running.take(starts, axis=0))


def _excess(explained: Floats, totals: Floats, freedom: Floats) -> Floats:
    """What one term explains beyond chance, and its variance: its share of the total is a beta."""
    freedom = np.maximum(freedom, 1)
    usual = totals / freedom
    variance = 2 * usual**2 * (freedom - 1) / (freedom + 2)
    return np.array([(explained - usual) * (freedom > 1), variance])
