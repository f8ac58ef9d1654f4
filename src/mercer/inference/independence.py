"""The adaptive independence test."""

from dataclasses import dataclass

import numpy as np

from mercer.data.groups import number_groups
from mercer.data.sample import Column
from mercer.data.table import Table
from mercer.embedding.hsic import check_paired
from mercer.engine.parallel import single_blas_thread
from mercer.inference.adaptive.combine import combine
from mercer.inference.adaptive.pilot import pilot_rows
from mercer.inference.paired.crossing import cross
from mercer.inference.paired.features import COMPONENTS, Features
from mercer.inference.paired.units import find_units, less_medians
from mercer.inference.paired.variables import as_variable, varies
from mercer.inference.paired.views import Views
from mercer.inference.result import Result
from mercer.inputs import Data, Floats, Integers, Seed, check_count

FEWEST_ROWS = 4
MOST_RESAMPLES = 1_000_000
USUAL_PRODUCTS, MOST_PRODUCTS = 1 << 14, 1 << 18


@dataclass(frozen=True, eq=False)
class IndependenceResult(Result):
    """The outcome of `independence_test`.

    Attributes
    ----------
    statistic
        The evidence of all views together, on the scale of −log p.
    effect_size
        From 0 to 1: how well a function of x correlates with a function of y, beyond chance.
    view
        The parts of x and y whose dependence added most to the statistic. None if p is 1.
    """

    effect_size: float
    view: str | None


def independence_test(
    x: Data,
    y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    n_resamples: int = 999,
    rng: Seed = None,
) -> IndependenceResult:
    """Test that paired `x` and `y` are independent, with no kernel to choose.

    Each variable gets features at several scales, of its whole rows and of each column. A view
    sums the squared correlations between some of x's and some of y's, and one set of permutations
    calibrates all views together. The level is exact, and the cost is linear in the rows.

    Parameters
    ----------
    x, y : array, labels or table
        Row i of `x` goes with row i of `y`. A table may mix numbers, categories and blanks.
    groups : labels, or the name of a column of `x` or `y`
        Rows that belong together, such as a school's pupils. y is exchanged between whole groups,
        which need equal sizes unless `x` or `y` is constant within each.
    strata : labels, or the name of a column of `x` or `y`
        y is permuted within each stratum, which tests for independence given the strata.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> result = independence_test(x, x**2, rng=0)
    >>> result.pvalue, round(result.effect_size, 1)
    (0.001, 1.0)
    """
    check_count(n_resamples, "n_resamples", maximum=MOST_RESAMPLES)
    left, right = as_variable(x, "x"), as_variable(y, "y")
    check_paired(x=left.values, y=right.values)
    labels = [
        None if one is None else number_groups([one], [("x", len(left.values))])[0][0]
        for one in (groups, strata)
    ]
    return test_tables(left, right, *labels, n_resamples, np.random.default_rng(rng))


def test_tables(
    x: Table,
    y: Table,
    groups: Integers | None,
    strata: Integers | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> IndependenceResult:
    """`independence_test` of checked tables and numbered labels."""
    (values_x, columns_x), (values_y, columns_y) = _varying(x, strata), _varying(y, strata)
    units = find_units(values_x, values_y, groups, strata)
    if not (columns_x and columns_y):
        return IndependenceResult(0.0, 1.0, np.zeros(n_resamples), "permutation", 0.0, None)
    with single_blas_thread():
        smooth = _smooth_counts(len(columns_x), len(columns_y))
        maps = []
        for items, columns, name, count in zip(units, (columns_x, columns_y), "xy", smooth):
            # Each side draws its own pilot: the same rows on both would betray the pairing.
            rows = len(items.values)
            chosen = rng.choice(rows, min(rows, pilot_rows(len(columns))), replace=False)
            maps.append(Features.fit(items.values[chosen], columns, name, count))
        views = Views(cross(units, *maps, rng), maps[0].parts, maps[1].parts)
        combined = combine(views.families(n_resamples, rng))
        effect, view = views.strongest()
    parts = combined.statistic, combined.pvalue, combined.null_distribution, "permutation"
    return IndependenceResult(*parts, effect, view if combined.view else None)


def _varying(table: Table, strata: Integers | None) -> tuple[Floats, list[Column]]:
    """The columns that vary, with numbers measured from their stratum's median."""
    kept = varies(table.values)
    columns = [table.columns[index] for index in kept]
    if strata is None and len(kept) == len(table.columns):
        return table.values, columns
    values = table.values[:, kept]
    for index, column in enumerate(columns if strata is not None else ()):
        if column.kind in ("number", "duration"):
            values[:, index] = less_medians(values[:, index], strata)
    return values, columns


def _smooth_counts(*widths: int) -> list[int]:
    """How many features each side's columns get. The wider side gives way first."""
    counts = [8, 8]
    for floor, budget in (4, 0), (2, USUAL_PRODUCTS), (0, MOST_PRODUCTS):
        while max(counts) > floor:
            sizes = [
                COMPONENTS + width * count for width, count in zip(widths, counts, strict=True)
            ]
            open_sides = [side for side in (0, 1) if counts[side] > floor and widths[side] > 1]
            if sizes[0] * sizes[1] <= budget or not open_sides:
                break
            counts[max(open_sides, key=sizes.__getitem__)] //= 2
    return counts
