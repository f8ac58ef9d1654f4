"""The conditional independence test.

It is a generalised covariance measure (Shah and Peters, 2020) on several features of each variable,
as in RCoT (Strobl et al., 2019), and weighted by functions of z (Scheidegger et al., 2022).
"""

from dataclasses import dataclass

import numpy as np

from mercer.inference.conditional.products import Residuals
from mercer.inference.independence.test import IndependenceResult, run_test
from mercer.inference.result import Result
from mercer.inference.variables import open_variables, paired_rows, varying, without
from mercer.inputs import Seed, TableLike, as_generator
from mercer.runtime.threads import single_blas_thread
from mercer.structure.pairings import Pairing, structure_of
from mercer.structure.result import Structure, check_structure

FEWEST_ROWS = 10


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
    left, right, *given = ((one.values, one.columns) for one in variables.data)
    order = generator.permutation(len(left[0]))
    if not given or not varying(*given[0])[1]:
        return run_test(variables, 999, generator, independent=independent)
    with single_blas_thread():
        fitted, pairings = Residuals.fit([left, right], given[0], order), list[Pairing]()
        if not independent:
            table = paired_rows(variables.data, variables.time)
            pairings = fitted.pairings(table)
            if any(keys := variables.keys(table, pairings)):
                fitted = Residuals.fit(
                    list(map(without, variables.data[:2], keys, strict=True)), given[0], order
                )
        pvalues = [fitted.pvalue(0, 1)]
        pvalues += [1.0 if one.too_few else fitted.flipped(one, [(0, 1)])[0] for one in pairings]
    statistic, structure = abs(float(np.log(max(pvalues)))), structure_of(pairings, pvalues)
    return ConditionalResult(statistic, max(pvalues), None, "residual products", structure)
