"""The many tests of a causal search. Importing this needs causal-learn."""

from collections.abc import Iterable
from functools import lru_cache

from causallearn.utils.cit import NO_SPECIFIED_PARAMETERS_MSG, CIT_Base

from mercer.data.sample import Column
from mercer.engine.parallel import run, single_blas_thread
from mercer.inference.conditional import FEWEST_ROWS
from mercer.inference.paired.conditioning import Conditioning
from mercer.inference.paired.matrix import column_basis, marginal_links
from mercer.inference.paired.moments import conditional_pvalue
from mercer.inference.paired.residuals import Residuals, column_residuals
from mercer.inference.paired.variables import varying
from mercer.inputs import Data, Floats, Seed, as_generator, as_rows

CACHE_BYTES = 1 << 29


class MercerTest(CIT_Base):  # type: ignore[misc]
    """`conditional_independence_test`, as causal-learn calls it."""

    def __init__(self, data: Data, rng: Seed = 0, **options: Data) -> None:
        rows = as_rows(data, "data", minimum=FEWEST_ROWS)
        self.tests = ColumnTests(as_generator(rng).permutation(rows))
        super().__init__(data, **options)
        self.check_cache_method_consistent("mercer", NO_SPECIFIED_PARAMETERS_MSG)

    def __call__(self, x: int, y: int, condition_set: Iterable[int] | None = None) -> float:
        [x], [y], given, key = self.get_formatted_XYZ_and_cachekey(x, y, condition_set)
        if key not in self.pvalue_cache:
            self.pvalue_cache[key] = self.tests.pvalue(x, y, tuple(given))
        return float(self.pvalue_cache[key])


class ColumnTests:
    """Tests between the columns of rows in random order, which remember their latest fits."""

    def __init__(self, rows: Floats) -> None:
        self._rows = rows
        fits = max(8, CACHE_BYTES // (64 * len(rows)))
        self._conditioning = lru_cache(8)(self._condition)
        self._residuals = lru_cache(fits)(self._fit)
        self._modulators = lru_cache(fits // 2)(lambda given: self._conditioning(given).modulators)
        self._columns = [Column(str(index)) for index in range(rows.shape[1])]
        self._varying = {int(one.name) for one in varying(rows, self._columns).columns}

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        # A search's graph keeps its test, and is saved or sent between processes with it.
        return ColumnTests, (self._rows,)

    def pvalue(self, x: int, y: int, given: tuple[int, ...]) -> float:
        """Of the independence of two columns, given some others."""
        given = tuple(index for index in given if index in self._varying)
        with single_blas_thread():
            if not given:
                # Unlike a permutation's, this p-value has no floor for a small α to fall under.
                left, right = (column_basis(self._rows[:, at], self._columns[at]) for at in (x, y))
                return float(marginal_links([left], [right])[0].item())
            modulators = self._modulators(given)
            first, second = run(lambda index: self._residuals(index, given), [x, y])
            return conditional_pvalue(first, second, modulators)

    def _condition(self, given: tuple[int, ...]) -> Conditioning:
        return Conditioning(self._rows[:, given], [self._columns[index] for index in given])

    def _fit(self, index: int, given: tuple[int, ...]) -> Residuals:
        conditioning = self._conditioning(given)
        return column_residuals(self._rows[:, index], self._columns[index], conditioning)
