"""The conditional independence test.

It is a generalised covariance measure (Shah and Peters, 2020) on several features of each variable,
as in RCoT (Strobl et al., 2019), and weighted by functions of z (Scheidegger et al., 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mercer.inference.conditional.regression import Regressors
from mercer.inference.conditional.residuals import ResidualFeatures, variable_residuals
from mercer.inference.independence.test import IndependenceResult, run_test
from mercer.inference.result import Result
from mercer.inference.variables import open_variables, paired_rows, varying
from mercer.inference.weights import BY_ROUGHNESS
from mercer.inputs import Floats, Integers, Seed, TableLike, as_generator
from mercer.resampling.pvalues import flip_pvalues, gamma_tail, simes
from mercer.runtime.threads import run, single_blas_thread, spans
from mercer.schema.schema import Column
from mercer.structure.pairings import PairedRows, Pairing, find_pairings, structure_of
from mercer.structure.result import Structure, check_structure

FEWEST_ROWS = 10
BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class ConditionalResult(Result):
    """The outcome of `conditional_independence_test`.

    Attributes
    ----------
    structure
        How the rows were found to be alike, if they were, and the p-value by rows.
    """

    structure: Structure | None = None


def conditional_independence_test(
    x: TableLike,
    y: TableLike,
    z: TableLike | None,
    *,
    time: str | bool | None = None,
    independent: bool = False,
    rng: Seed = None,
) -> ConditionalResult | IndependenceResult:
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
    time, independent
        As in `independence_test`. The rows are searched for what z leaves alike in x and in y.

    Examples
    --------
    >>> z, first, second = np.random.default_rng(0).normal(size=(3, 300))
    >>> x, y = np.sin(2 * z) + 0.3 * first, np.sin(2 * z) + 0.3 * second
    >>> conditional_independence_test(x, y, z, rng=0).pvalue > 0.05
    True
    >>> conditional_independence_test(x, y + 0.3 * first, z, rng=0).pvalue < 1e-6
    True
    """
    check_structure(time, independent)
    generator, variables = (
        as_generator(rng),
        open_variables(x, y, z, minimum=FEWEST_ROWS, time=time),
    )
    order = generator.permutation(len(variables.data[0].values))
    left, right, *given = (varying(one.values[order], one.columns) for one in variables.data)
    if not given or not given[0][0].size:
        return run_test(variables, 999, generator, independent=independent)
    with single_blas_thread():
        on, pairings = Regressors.of(*given[0]), list[Pairing]()

        def residuals(sides: Sequence[tuple[Floats, list[Column]]]) -> list[list[ResidualFeatures]]:
            return list(run(lambda one: variable_residuals(*one, on), sides, cost=len(order) ** 2))

        sets = residuals([left, right])
        if not independent and all(sets):
            table = paired_rows(variables.data, variables.time)
            pairings = residual_pairings(table, sets, order)
            sides = np.repeat([0, 1], [len(one.columns) for one in variables.data[:2]])
            if keys := {table.columns[one] for one in table.keys_of(pairings, sides)}:
                sets = residuals([_without(*one, keys) for one in (left, right)])
        each = [
            [
                conditional_pvalue(a, b, on.weight_functions),
                *flipped_pvalues(a, b, on.weight_functions, pairings, order),
            ]
            for a, b in product(*sets)
        ] or [[1.0] * (1 + len(pairings))]
    pvalues = simes(np.transpose(each), np.ones(np.shape(each)[::-1])).tolist()
    structure = structure_of(pairings, pvalues)
    pvalue = structure.pvalue if structure else pvalues[0]
    return ConditionalResult(
        abs(float(np.log(pvalue))), pvalue, None, "residual products", structure
    )


def _without(
    values: Floats, columns: list[Column], keys: set[Column]
) -> tuple[Floats, list[Column]]:
    kept = [index for index, column in enumerate(columns) if column not in keys]
    return values[:, kept], [columns[index] for index in kept]


def residual_pairings(
    table: PairedRows, variables: Sequence[Sequence[ResidualFeatures]], order: Integers
) -> list[Pairing]:
    """From each variable's leading residual features, which are those of the rows `order`."""
    leading = [
        np.hstack(
            [one.features[:, :1] for one in own if one.features.size] or [np.zeros((len(order), 1))]
        )
        for own in variables
    ]
    owners = np.repeat(np.arange(len(leading)), [one.shape[1] for one in leading])
    return find_pairings(table, owners, residuals=np.hstack(leading)[np.argsort(order)])


def flipped_pvalues(
    x: ResidualFeatures,
    y: ResidualFeatures,
    weight_functions: Floats,
    pairings: Sequence[Pairing],
    order: Integers,
) -> list[float]:
    """As `conditional_pvalue`, by each pairing's units. The features are those of the rows `order`."""
    if not pairings:
        return []
    (views, inflation), places = _views(x, y, weight_functions), np.argsort(order)

    def multiply(left: Floats, right: Floats, rows: Integers) -> Floats:
        return np.append(left.T @ right, left[:, 0] * right[:, 0] @ weight_functions[places[rows]])

    def pvalue(pairing: Pairing) -> float:
        sums = pairing.sums(
            multiply, *(lambda rows, one=one: one.features[places[rows]] for one in (x, y))
        )
        present = np.unique(views)
        each = [
            flip_pvalues(sums[:, own], inflation[own] * pairing.inflation)
            for own in views == present[:, None]
        ]
        return float(simes(np.array(each), np.take(BY_ROUGHNESS, present)))

    return [1.0 if one.too_few else pvalue(one) for one in pairings]


def _views(
    x: ResidualFeatures, y: ResidualFeatures, weight_functions: Floats
) -> tuple[Integers, Floats]:
    """Each product's view and inflation. The last are the first one, times each weight function."""
    extra, inflation = (
        weight_functions.shape[1],
        np.sqrt(np.outer(x.inflation, y.inflation)).ravel(),
    )
    views = np.append(
        np.maximum.outer(x.roughness, y.roughness), np.full(extra, len(BY_ROUGHNESS) - 1)
    )
    return views, np.append(inflation, np.full(extra, inflation[0]))


def conditional_pvalue(x: ResidualFeatures, y: ResidualFeatures, weight_functions: Floats) -> float:
    """From the moments of the features' products, which may be correlated and heteroscedastic.

    A product is in the view of its rougher feature, and Simes' rule combines the views.
    """
    if not (x.features.size and y.features.size):
        return 1.0
    n, (views, inflation) = len(weight_functions), _views(x, y, weight_functions)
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
