"""P-values for the products of two sets of features, from their moments and with no resampling.

A product is in the view of its features' higher tier. A view adds up its products' squared
z-scores, and Simes' rule, with weights, makes one p-value of the views'.
"""

import numpy as np

from mercer.inference.conditional.residuals import Residuals
from mercer.inputs import Floats, Integers
from mercer.resampling.pvalues import gamma_tail, simes
from mercer.sketch.ranks import TIERS

# The tiers' shares of the level. Given z, the last is for trends whose sign changes with z.
WEIGHTS = np.array([0.5, 0.27, 0.1, 0.13])
BLOCK_ROWS = 8192


def marginal_pvalues(
    means: Floats,
    mean_squares: Floats,
    tiers: tuple[Floats, Floats],
    leverages: Floats,
    rows: int,
) -> Floats:
    """Of independence, from each product's mean and mean square (… × features × features).

    `tiers` are indicators, … × features × tiers, and all zero for padding. `leverages` is x's
    `leverage_moments` times y's, 2 × … × tiers.
    """
    left, right = (each.cumsum(axis=-1) for each in tiers)
    counts = np.diff(left.sum(axis=-2) * right.sum(axis=-2), prepend=0)
    degrees, squares = np.maximum(counts, 1), rows * means**2

    def tail(squares: Floats, variance: Floats, third: Floats) -> Floats:
        sums = np.diff((left * (squares @ right)).sum(axis=-2), prepend=0)
        return gamma_tail((sums - counts) / variance**0.5, third / variance**1.5)

    # Rare values that coincide give a huge z-score by chance. The mean square grows with them, and
    # a variance that grows linearly from 1 to it gives the Poisson likelihood ratio.
    excess = np.maximum(mean_squares - 1, 1e-3)
    ratios = squares * 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2
    # One such row can also lift many products at once. Haldane's moments of a sparse χ² allow for
    # that, with the jump's own term raised: a gamma's tail falls off before a rare jump's size.
    sparse, jumps = leverages[0] / rows, 4 * leverages[1] / rows**2
    pvalues = np.maximum(
        tail(ratios, 2 * degrees, 8 * degrees),
        tail(squares, 2 * degrees + sparse, 8 * degrees + 22 * sparse + jumps),
    )
    return simes(np.where(counts > 0, pvalues, 1.0), WEIGHTS * (counts > 0))


def leverage_moments(table: Floats, tiers: Integers, shares: Floats) -> Floats:
    """The variance and third moment of a row's squared features, summed up to each tier."""
    leverages = table**2 @ (tiers[:, None] <= np.arange(TIERS))
    gaps = np.abs(leverages - shares @ leverages)
    return np.array([shares @ gaps**2, shares @ gaps**3])


def conditional_pvalue(x: Residuals, y: Residuals, modulators: Floats) -> float:
    """Of conditional independence. The products may be correlated, and their variance follow z."""
    if not (len(x.tiers) and len(y.tiers)):
        return 1.0
    n, extra = modulators.shape
    views = np.append(np.maximum.outer(x.tiers, y.tiers), np.full(extra, TIERS - 1))
    inflation = np.sqrt(np.outer(x.inflation, y.inflation)).ravel()
    inflation = np.append(inflation, np.full(extra, inflation[0]))
    means, covariance = np.zeros(len(views)), np.zeros((len(views), len(views)))
    for start in range(0, n, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        left, right = x.features[rows], y.features[rows]
        products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
        products = np.hstack([products, products[:, :1] * modulators[rows]])
        means += products.sum(axis=0) / n
        covariance += products.T @ products / n
    covariance -= np.outer(means, means)
    # Where rare values never meet, the products seem to vary far less than they could.
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-12))
    squares = n * means**2 / np.maximum(spreads**2, 1) / inflation
    correlations = covariance / np.outer(spreads, spreads)
    present = np.unique(views)
    pvalues = [
        _tail(squares[own].sum(), correlations[np.ix_(own, own)], n)
        for own in views == present[:, None]
    ]
    return float(simes(np.array(pvalues), WEIGHTS[present]))


def _tail(total: float, correlations: Floats, rows: int) -> float:
    """P(Σ z² ≥ total), for z-scores whose correlations were estimated on so many rows."""
    count = len(correlations)
    seen = max(float(np.vdot(correlations, correlations)), count)
    second = max(seen - count * (count - 1) / rows, count)
    third = float(np.vdot(correlations @ correlations, correlations)) * (second / seen) ** 3
    skewness = 8 * max(third, second**2 / count) / (2 * second) ** 1.5
    return float(gamma_tail((total - count) / (2 * second) ** 0.5, skewness))
