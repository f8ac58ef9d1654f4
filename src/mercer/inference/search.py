"""The many tests of a causal search. Importing this needs causal-learn."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import compress

import numpy as np
from causallearn.utils.cit import NO_SPECIFIED_PARAMETERS_MSG, CIT_Base

from mercer.inference.conditional.moments import conditional_pvalue
from mercer.inference.conditional.regression import Conditioning
from mercer.inference.conditional.residuals import Residuals, column_residuals
from mercer.inference.conditional.test import FEWEST_ROWS
from mercer.inference.matrix import column_basis, marginal_links
from mercer.inputs import Data, Floats, Seed, as_generator, as_matrix, as_rows
from mercer.runtime.threads import run, single_blas_thread
from mercer.schema.schema import Column

CACHE_BYTES = 1 << 29

Indices = tuple[int, ...]


class MercerTest(CIT_Base):  # type: ignore[misc]
    """`conditional_independence_test`, as causal-learn calls it."""

    def __init__(self, data: Data, rng: Seed = 0, **options: Data) -> None:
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
    `gappy` columns, those with blanks, are the same.
    """

    def __init__(self, rows: Floats) -> None:
        self._rows, self._blank = rows, np.isnan(rows)
        fits = max(8, CACHE_BYTES // (64 * len(rows)))
        self._conditioning = lru_cache(8)(self._condition)
        self._residuals = lru_cache(fits)(self._fit)
        self._modulators = lru_cache(fits // 2)(lambda *key: self._conditioning(*key).modulators)
        self._columns = [Column(str(index)) for index in range(rows.shape[1])]
        self._gappy = set(np.flatnonzero(self._blank.any(axis=0)).tolist())

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        # A search's graph keeps its test, and is saved or sent between processes with it.
        return ColumnTests, (self._rows,)

    def pvalue(self, x: int, y: int, given: Indices) -> float:
        """Of the independence of two columns, given some others."""
        gappy = tuple(sorted(self._gappy & {x, y, *given}))
        rows = self._complete((x, y, *given), gappy)
        if len(rows) < FEWEST_ROWS:
            # Any p-value, and NaN too, would keep or remove an edge on no evidence.
            raise ValueError(
                f"data has {len(rows)} rows with no blank in columns {list(gappy)}, and a test "
                f"needs {FEWEST_ROWS}; leave out a column that is mostly blank"
            )
        given = tuple(compress(given, np.ptp(rows[:, 2:], axis=0)))
        with single_blas_thread():
            if not given:
                # Unlike a permutation's, this p-value has no floor for a small α to fall under.
                left, right = map(column_basis, rows.T, (self._columns[x], self._columns[y]))
                return float(marginal_links([left], [right])[0].item())
            modulators = self._modulators(given, gappy)
            first, second = run(lambda index: self._residuals(index, given, gappy), [x, y])
            return conditional_pvalue(first, second, modulators)

    def _complete(self, indices: Indices, gappy: Indices) -> Floats:
        return self._rows[:, indices][~self._blank[:, gappy].any(axis=1)]

    def _condition(self, given: Indices, gappy: Indices) -> Conditioning:
        return Conditioning(self._complete(given, gappy), [self._columns[at] for at in given])

    def _fit(self, index: int, given: Indices, gappy: Indices) -> Residuals:
        values = self._complete((index,), gappy)[:, 0]
        return column_residuals(values, self._columns[index], self._conditioning(given, gappy))
