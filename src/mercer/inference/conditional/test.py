"""The conditional independence test."""

from itertools import product

import numpy as np

from mercer.embedding.hsic import check_paired
from mercer.inference.conditional.moments import conditional_pvalue
from mercer.inference.conditional.regression import Conditioning
from mercer.inference.conditional.residuals import variable_residuals
from mercer.inference.independence.test import judge_tables
from mercer.inference.result import Result
from mercer.inference.variables import as_variable, as_variables, varying
from mercer.inputs import Data, Seed, as_generator
from mercer.readers.containers import from_containers
from mercer.resampling.pvalues import simes
from mercer.runtime.threads import run, single_blas_thread

FEWEST_ROWS = 10
# Under so many rows, threads would spend their time waiting for each other.
THREADS_FROM = 400


def conditional_independence_test(x: Data, y: Data, z: Data, *, rng: Seed = None) -> Result:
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
    x, y, z = map(from_containers, (x, y, z), "xyz")
    tables = dict(zip("xy", as_variables(x, y, FEWEST_ROWS), strict=True))
    if not _is_empty(z):
        tables["z"] = as_variable(z, "z", FEWEST_ROWS, keep=lambda *_: True)
    check_paired(**{name: table.values for name, table in tables.items()})
    order = generator.permutation(len(tables["x"].values))
    left, right, *given = (varying(one.values[order], one.columns) for one in tables.values())
    if not given or not given[0].columns:
        return judge_tables(tables["x"], tables["y"], None, None, 999, generator)
    with single_blas_thread():
        conditioning = Conditioning(*given[0])
        apply = run if len(order) >= THREADS_FROM else map
        sets = apply(
            lambda one: variable_residuals(one.values, one.columns, conditioning), [left, right]
        )
        each = [conditional_pvalue(a, b, conditioning.modulators) for a, b in product(*sets)]
    pvalue = float(simes(np.array(each), np.ones(len(each)))) if each else 1.0
    return Result(abs(float(np.log(pvalue))), pvalue, None, "residual products")


def _is_empty(z: Data) -> bool:
    if isinstance(z, list | tuple):
        return not z or all(isinstance(row, list | tuple) and not row for row in z)
    return z is None or 0 in getattr(z, "shape", ())
