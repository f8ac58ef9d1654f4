"""The adaptive independence test."""

from dataclasses import dataclass

import numpy as np

from mercer.data.sample import pilot_positions
from mercer.inference.independence.features import VariableFeatures, smooth_counts
from mercer.inference.independence.statistics import Statistics, by_flips, by_permutations
from mercer.inference.result import Result
from mercer.inference.variables import Variables, open_variables, paired_rows, varying, without
from mercer.inputs import Floats, Integers, Labels, Seed, TableLike, as_generator
from mercer.resampling.designs import find_units
from mercer.resampling.draws import check_resamples
from mercer.resampling.pvalues import combine
from mercer.runtime.threads import single_blas_thread
from mercer.schema.schema import Column
from mercer.structure.pairings import Pairing, structure_of
from mercer.structure.result import Structure, check_structure
from mercer.structure.variables import find_pairings

FEWEST_ROWS = 4
MOST_RESAMPLES = 1_000_000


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
    left_out
        A table's columns that were not tested: identifiers, free text, and a timestamp that both
        sides have.
    structure
        How the rows were found to be alike, if they were, and the p-value by rows.
    """

    effect_size: float
    view: str | None
    left_out: tuple[str, ...]
    structure: Structure | None = None


def independence_test(
    x: TableLike,
    y: TableLike,
    *,
    groups: Labels | None = None,
    strata: Labels | None = None,
    time: str | bool | None = None,
    independent: bool = False,
    n_resamples: int = 999,
    rng: Seed = None,
) -> IndependenceResult:
    """Test that paired `x` and `y` are independent, with no kernel to choose.

    Each variable gets features at several scales, of its whole rows and of each column. A view
    sums the squared correlations between some of x's and some of y's, and one set of permutations
    calibrates all views together. The level is exact, and the cost is linear in the rows.

    Unless `groups` are named, rows that are alike in both variables are found: along time, by an
    identifier in `x` or `y`, or as copies. The p-value is then the largest by rows and by those.

    Parameters
    ----------
    x, y : array, labels or table
        Row i of `x` goes with row i of `y`. A table may mix numbers, categories and blanks.
    groups : labels, or the name of a column of `x` or `y`
        Rows that belong together, such as a school's pupils. y is exchanged between whole groups,
        which need equal sizes unless `x` or `y` is constant within each.
    strata : labels, or such a name
        y is permuted within each stratum, which tests for independence given the strata.
    time : such a name, or True
        The column that orders the rows, or True if their own order is time.
    independent : bool
        Take the rows to be independent, and search for nothing.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> result = independence_test(x, x**2, rng=0)
    >>> result.pvalue, round(result.effect_size, 1)
    (0.001, 1.0)
    """
    check_resamples(n_resamples, MOST_RESAMPLES)
    check_structure(time, independent)
    variables = open_variables(x, y, minimum=FEWEST_ROWS, time=time, groups=groups, strata=strata)
    return run_test(variables, n_resamples, as_generator(rng), independent=independent)


def run_test(
    variables: Variables, n_resamples: int, rng: np.random.Generator, *, independent: bool
) -> IndependenceResult:
    """`independence_test` of opened variables."""
    data, (groups, strata) = variables.data[:2], variables.labels or (None, None)
    pairings, keys = list[Pairing](), [list[int](), list[int]()]
    if not independent and (groups is None or variables.time):
        table = paired_rows(variables.data, variables.time)
        pairings = find_pairings(table, variables.sides, strata=strata)
        keys = variables.keys(table, pairings)
    sides = list(zip(data, keys, strict=True))
    (left, columns_x), (right, columns_y) = (
        _within_strata(*without(*one), strata) for one in sides
    )
    units = find_units(left, right, groups, strata)
    names = [one.name for each in data for one in each.schema.set_aside]
    aside = tuple(
        dict.fromkeys(names + [each.columns[at].name for each, own in sides for at in own])
    )
    if not (columns_x and columns_y):
        return IndependenceResult(0.0, 1.0, np.zeros(n_resamples), "permutation", 0.0, None, aside)
    with single_blas_thread():
        counts = smooth_counts(len(columns_x), len(columns_y))
        # Each side draws its own pilot: the same rows on both would depend on the pairing.
        of_x = VariableFeatures.fit(_pilot(units.x.values, rng), columns_x, "x", counts[0])
        of_y = VariableFeatures.fit(_pilot(units.y.values, rng), columns_y, "y", counts[1])
        statistics = Statistics(by_permutations(units, of_x, of_y, rng), of_x, of_y)
        each = [combine(statistics.families(n_resamples, rng))]
        effect, view = statistics.strongest()
        for one in pairings:
            flips = Statistics(by_flips(one, strata, (left, of_x), (right, of_y)), of_x, of_y)
            each.append(combine(flips.families(n_resamples, rng)))
    structure = structure_of(pairings, [one.pvalue for one in each])
    found = max(each, key=lambda one: one.pvalue)
    pvalue = structure.pvalue if structure else found.pvalue
    parts = found.statistic, pvalue, found.null_distribution, "permutation"
    return IndependenceResult(*parts, effect, view if pvalue < 1 else None, aside, structure)


def _within_strata(
    values: Floats, columns: list[Column], strata: Integers | None
) -> tuple[Floats, list[Column]]:
    """The varying columns. Numbers lose their stratum's median, for ranks to resolve the rest."""
    if strata is None:
        return varying(values, columns)
    values, sizes = values.astype(np.float64), np.bincount(strata)
    for own, column in zip(values.T, columns, strict=True):
        if column.kind not in ("category", "boolean"):
            order = np.lexsort((own, strata))  # blanks come last
            known = np.bincount(strata, own == own).astype(np.intp)
            medians = own[order[sizes.cumsum() - sizes + np.maximum(known - 1, 0) // 2]]
            own -= medians[strata]
    return varying(values, columns)


def _pilot(values: Floats, rng: np.random.Generator) -> Floats:
    return values[pilot_positions(len(values), values.shape[1], rng)]
