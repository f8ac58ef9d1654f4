"""The conditional test inside causal-learn's searches."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import compress

import numpy as np

from mercer.inference.conditional.products import conditional_pvalue
from mercer.inference.conditional.regression import Regressors
from mercer.inference.conditional.residuals import ResidualFeatures, column_residuals
from mercer.inference.conditional.test import FEWEST_ROWS
from mercer.inference.independence.links import column_basis, marginal_links
from mercer.inputs import Floats, Numbers, Seed, as_generator, as_matrix, as_rows
from mercer.runtime.threads import run, single_blas_thread
from mercer.schema.schema import Column

try:
    from causallearn.utils.cit import NO_SPECIFIED_PARAMETERS_MSG, CIT_Base
except ImportError:  # it is optional, and `register_causal_learn` says how to install it
    CIT_Base = object

CACHE_BYTES = 1 << 29
NUMBER = Column("number")  # causal-learn passes no other kind

Indices = tuple[int, ...]


def register_causal_learn(name: str = "mercer") -> None:
    """Make `conditional_independence_test` known to causal-learn, as `indep_test=name`.

    A search takes `rng`, 0 by default, among its own options. A column's fit to a conditioning set
    is made once, however many tests need it. NaN is a blank: each test leaves out the rows that
    have one in its columns (test-wise deletion), and raises `ValueError` if fewer than 10 remain.

    Examples
    --------
    >>> import numpy as np
    >>> from causallearn.search.ConstraintBased.PC import pc
    >>> register_causal_learn()
    >>> chain = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    >>> print(*pc(chain, indep_test="mercer", show_progress=False).G.get_graph_edges(), sep="; ")
    X1 --- X2; X2 --- X3
    """
    try:
        from causallearn.utils.cit import register_ci_test
    except ImportError as error:
        raise ImportError("this needs causal-learn: pip install --upgrade causal-learn") from error
    register_ci_test(name, MercerTest)


class MercerTest(CIT_Base):  # type: ignore[misc]
    """`conditional_independence_test`, as causal-learn calls it."""

    def __init__(self, data: Numbers, rng: Seed = 0, **options: object) -> None:
        values = as_matrix(data, "data")
        blank = np.isnan(values)
        rows = as_rows(np.where(blank, 0, values), "data", minimum=FEWEST_ROWS)
        self.tests = ColumnTests(as_generator(rng).permutation(np.where(blank, np.nan, rows)))
        super().__init__(data, **options)
        self.check_cache_method_consistent("mercer", NO_SPECIFIED_PARAMETERS_MSG)

    def __call__(self, x: int, y: int, condition_set: Iterable[int] | None = None) -> float:
        [x], [y], given, key = self.get_formatted_XYZ_and_cachekey(x, y, condition_set)
        if key not in self.pvalue_cache:
            self.pvalue_cache[key] = self.tests.pvalue(x, y, tuple(given))
        return float(self.pvalue_cache[key])


class ColumnTests:
    """Tests between the columns of rows in random order, which remember their latest fits.

    Each test is on the rows that have all of its columns. So a fit is shared only by tests whose
    `blanks`, the columns that have any, are the same.
    """

    def __init__(self, rows: Floats) -> None:
        self._rows, self._blank = rows, np.isnan(rows)
        fits = max(8, CACHE_BYTES // (64 * len(rows)))
        self._z = lru_cache(8)(self._regressors)
        self._residuals = lru_cache(fits)(self._fit)
        self._weight_functions = lru_cache(fits // 2)(lambda *key: self._z(*key).weight_functions)
        self._with_blanks = set(np.flatnonzero(self._blank.any(axis=0)).tolist())

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        # A search's graph keeps its test, and is saved or sent between processes with it.
        return ColumnTests, (self._rows,)

    def pvalue(self, x: int, y: int, given: Indices) -> float:
        """Of the independence of two columns, given some others."""
        blanks = tuple(sorted(self._with_blanks & {x, y, *given}))
        rows = self._complete((x, y, *given), blanks)
        if len(rows) < FEWEST_ROWS:
            # Any p-value, and NaN too, would keep or remove an edge on no evidence.
            raise ValueError(
                f"data has {len(rows)} rows with no blank in columns {list(blanks)}, and a test "
                f"needs {FEWEST_ROWS}; leave out a column that is mostly blank"
            )
        given = tuple(compress(given, np.ptp(rows[:, 2:], axis=0)))
        with single_blas_thread():
            if not given:
                # Unlike a permutation's, this p-value has no floor for a small α to fall under.
                left, right = (column_basis(values, NUMBER) for values in rows.T[:2])
                return float(marginal_links([left], [right])[0].item())
            weight_functions = self._weight_functions(given, blanks)
            first, second = run(lambda index: self._residuals(index, given, blanks), [x, y])
            return conditional_pvalue(first, second, weight_functions)

    def _complete(self, indices: Indices, blanks: Indices) -> Floats:
        return self._rows[:, indices][~self._blank[:, blanks].any(axis=1)]

    def _regressors(self, given: Indices, blanks: Indices) -> Regressors:
        return Regressors.of(self._complete(given, blanks), [NUMBER] * len(given))

    def _fit(self, index: int, given: Indices, blanks: Indices) -> ResidualFeatures:
        values = self._complete((index,), blanks)[:, 0]
        return column_residuals(values, NUMBER, self._z(given, blanks))
