"""The conditional independence test.

It is a generalised covariance measure (Shah and Peters, 2020) on several features of each variable,
as in RCoT (Strobl et al., 2019), and weighted by functions of z (Scheidegger et al., 2022).
"""

from itertools import product

import numpy as np

from mercer.inference.conditional.regression import Regressors
from mercer.inference.conditional.residuals import ResidualFeatures, variable_residuals
from mercer.inference.independence.test import run_test
from mercer.inference.result import Result
from mercer.inference.variables import open_variables, varying
from mercer.inference.weights import BY_ROUGHNESS
from mercer.inputs import Floats, Seed, TableLike, as_generator
from mercer.resampling.pvalues import gamma_tail, simes
from mercer.runtime.threads import run, single_blas_thread, spans

FEWEST_ROWS = 10
BLOCK_ROWS = 8192


def conditional_independence_test(
    x: TableLike, y: TableLike, z: TableLike | None, *, rng: Seed = None
) -> Result:
    """Test that `x` and `y` are independent given `z`.

    Features f of x and g of y lose their conditional means, by kernel ridge regressions with a
    scale for each column of z. Under the null, every E[(f − E[f | z]) (g − E[g | z]) h(z)] is 0.
    The cost is linear in the rows, and the statistic is −log p.

    No conditional test is valid for every distribution. This one is where the regressions can
    follow x or y; the manual shows where its level was measured.

    Parameters
    ----------
    x, y, z : array, labels or table
        One row of each for every observation. Tables may mix numbers, categories and blanks.
        If `z` is None, has no columns or is constant, this is `independence_test`.

    Examples
    --------
    >>> z, first, second = np.random.default_rng(0).normal(size=(3, 300))
    >>> x, y = np.sin(2 * z) + 0.3 * first, np.sin(2 * z) + 0.3 * second
    >>> conditional_independence_test(x, y, z, rng=0).pvalue > 0.05
    True
    >>> conditional_independence_test(x, y + 0.3 * first, z, rng=0).pvalue < 1e-6
    True
    """
    generator = as_generator(rng)
    data, _ = open_variables(x, y, z, minimum=FEWEST_ROWS)
    order = generator.permutation(len(data[0].values))
    left, right, *given = (varying(one.values[order], one.columns) for one in data)
    if not given or not given[0][0].size:
        return run_test(data[0], data[1], 999, generator)
    with single_blas_thread():
        on = Regressors.of(*given[0])
        sets = run(lambda one: variable_residuals(*one, on), [left, right], cost=len(order) ** 2)
        each = [conditional_pvalue(a, b, on.weight_functions) for a, b in product(*sets)]
    pvalue = float(simes(np.array(each), np.ones(len(each)))) if each else 1.0
    return Result(abs(float(np.log(pvalue))), pvalue, None, "residual products")


def conditional_pvalue(x: ResidualFeatures, y: ResidualFeatures, weight_functions: Floats) -> float:
    """From the moments of the features' products, which may be correlated and heteroscedastic.

    A product is in the view of its rougher feature, and Simes' rule combines the views.
    """
    if not (x.features.size and y.features.size):
        return 1.0
    n, extra = weight_functions.shape
    views = np.append(
        np.maximum.outer(x.roughness, y.roughness), np.full(extra, len(BY_ROUGHNESS) - 1)
    )
    inflation = np.sqrt(np.outer(x.inflation, y.inflation)).ravel()
    inflation = np.append(inflation, np.full(extra, inflation[0]))
    means, covariance = np.zeros(len(views)), np.zeros((len(views), len(views)))
    for rows in spans(n, BLOCK_ROWS):
        left, right = x.features[rows], y.features[rows]
        products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
        products = np.hstack([products, products[:, :1] * weight_functions[rows]])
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
    return float(simes(np.array(pvalues), np.take(BY_ROUGHNESS, present)))


def _tail(total: float, correlations: Floats, rows: int) -> float:
    """P(Σ z² ≥ total), for z-scores whose correlations were estimated on so many rows."""
    count = len(correlations)
    seen = max(float(np.vdot(correlations, correlations)), count)
    second = max(seen - count * (count - 1) / rows, count)
    third = float(np.vdot(correlations @ correlations, correlations)) * (second / seen) ** 3
    skewness = 8 * max(third, second**2 / count) / (2 * second) ** 1.5
    return float(gamma_tail((total - count) / (2 * second) ** 0.5, skewness))
