"""P-values from the products of two variables' residual features: by rows, or by whole units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from mercer.inference.conditional.regression import Regressors
from mercer.inference.conditional.residuals import ResidualFeatures, variable_residuals
from mercer.inference.variables import varying
from mercer.inference.weights import BY_ROUGHNESS
from mercer.inputs import Floats, Integers
from mercer.resampling.pvalues import flip_pvalues, gamma_tail, simes
from mercer.runtime.threads import run, spans
from mercer.schema.schema import Column
from mercer.structure.pairings import Pairing
from mercer.structure.variables import PairedRows, find_pairings

BLOCK_ROWS = 8192

type Variable = tuple[Floats, Sequence[Column]]


@dataclass(frozen=True, eq=False)
class Residuals:
    """Several variables' residual features given z. They are those of the rows `order`."""

    variables: Sequence[Variable]
    given: Variable
    order: Integers
    z: Regressors
    sets: list[list[ResidualFeatures]]

    @classmethod
    def fit(cls, variables: Sequence[Variable], given: Variable, order: Integers) -> Self:
        """`order` is random."""
        z = Regressors.of(*varying(given[0][order], given[1]))

        def residuals(one: Variable) -> list[ResidualFeatures]:
            return variable_residuals(*varying(one[0][order], one[1]), z)

        return cls(
            variables, given, order, z, list(run(residuals, variables, cost=len(order) ** 2))
        )

    def pvalue(self, a: int, b: int) -> float:
        """Of the independence of two of the variables, by rows."""
        pairs = product(self.sets[a], self.sets[b])
        return _combined([conditional_pvalue(x, y, self.z.weight_functions) for x, y in pairs])

    def pairings(self, table: PairedRows) -> list[Pairing]:
        """The ways in which the rows of two variables are still alike."""
        nothing = [np.zeros(len(self.order))]
        leading = [[one.features[:, 0] for one in own] or nothing for own in self.sets]
        owners = np.repeat(np.arange(len(leading)), list(map(len, leading)))
        residuals = np.vstack(leading).T[self.order.argsort()]
        return find_pairings(table, owners, residuals=residuals)

    def flipped(self, pairing: Pairing, pairs: Sequence[tuple[int, int]]) -> list[float]:
        """The p-values of some pairs of variables, by a pairing's units."""
        fitted, places = self, self.order.argsort()[pairing.rows[:, 0]]
        if pairing.lag:
            # A fit to wandering series follows their noise, so their changes get one of their own.
            (values, columns), (changes, _) = self.given, _changed(pairing, self.given)
            given = np.hstack([values[pairing.rows[:, 0]], changes]), [*columns, *columns]
            order = np.random.default_rng(self.order[:8]).permutation(len(pairing.rows))
            fitted = self.fit([_changed(pairing, one) for one in self.variables], given, order)
            places = order.argsort()

        def pvalue(pair: tuple[int, int]) -> float:
            both = product(*(fitted.sets[one] for one in pair))
            return _combined(
                [_flipped(x, y, fitted.z.weight_functions, pairing, places) for x, y in both]
            )

        return list(run(pvalue, pairs))


def _changed(pairing: Pairing, variable: Variable) -> Variable:
    """Each number's change, and each category's level."""
    values, columns = variable
    is_category = np.array([column.kind == "category" for column in columns])
    changes = pairing.items(values.__getitem__)
    return np.where(is_category, values[pairing.rows[:, 0]], changes), columns


def _combined(pvalues: Sequence[float]) -> float:
    return float(simes(np.array(pvalues), np.ones(len(pvalues)))) if pvalues else 1.0


def _flipped(
    x: ResidualFeatures,
    y: ResidualFeatures,
    weight_functions: Floats,
    pairing: Pairing,
    places: Integers,
) -> float:
    """As `conditional_pvalue`, by units. `places` are the items' among the features' rows."""

    def multiply(span: slice) -> Floats:
        left, right, weights = (
            one[places[span]] for one in (x.features, y.features, weight_functions)
        )
        return np.append(left.T @ right, left[:, 0] * right[:, 0] @ weights)

    sums, (views, inflation) = pairing.sums(multiply), _views(x, y, weight_functions)
    present = np.unique(views)
    each = [
        flip_pvalues(sums[:, own], inflation[own] * pairing.inflation)
        for own in views == present[:, None]
    ]
    return float(simes(np.array(each), np.take(BY_ROUGHNESS, present)))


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
