"""The adaptive independence test."""

from dataclasses import dataclass

import numpy as np

from mercer.data.labels import number_groups
from mercer.data.open import column_labels
from mercer.data.sample import Dataset, pilot_positions
from mercer.embedding.hsic import check_paired
from mercer.inference.independence.crossing import cross
from mercer.inference.independence.features import COMPONENTS, SMOOTH, Features
from mercer.inference.independence.statistics import Views
from mercer.inference.result import Result
from mercer.inference.variables import Variable, as_variables, has_column, varying
from mercer.inputs import Data, Floats, Integers, Seed, as_generator
from mercer.readers.containers import from_containers
from mercer.resampling.designs import find_units
from mercer.resampling.draws import check_resamples
from mercer.resampling.pvalues import combine
from mercer.runtime.threads import single_blas_thread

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
    left_out
        A table's columns that were not tested: identifiers, free text, and a timestamp that both
        sides have.
    """

    effect_size: float
    view: str | None
    left_out: tuple[str, ...]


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
    strata : labels, or such a name
        y is permuted within each stratum, which tests for independence given the strata.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=200)
    >>> result = independence_test(x, x**2, rng=0)
    >>> result.pvalue, round(result.effect_size, 1)
    (0.001, 1.0)
    """
    check_resamples(n_resamples, MOST_RESAMPLES)
    x, y = from_containers(x, "x"), from_containers(y, "y")
    named = [one for one in (groups, strata) if isinstance(one, str)]
    groups, strata = _looked_up(groups, "groups", x, y), _looked_up(strata, "strata", x, y)
    left, right = as_variables(x, y, FEWEST_ROWS, labels=named)
    check_paired(x=left.values, y=right.values)
    rows, generator = len(left.values), as_generator(rng)
    groups, strata = _numbered(groups, "groups", rows), _numbered(strata, "strata", rows)
    return judge_tables(left, right, groups, strata, n_resamples, generator)


def judge_tables(
    x: Dataset,
    y: Dataset,
    groups: Integers | None,
    strata: Integers | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> IndependenceResult:
    """`independence_test` of checked tables and numbered labels."""
    left, right = (_within_strata(varying(one.values, one.columns), strata) for one in (x, y))
    units = find_units(left.values, right.values, groups, strata)
    aside = tuple(dict.fromkeys(one.name for one in x.schema.set_aside + y.schema.set_aside))
    if not (left.columns and right.columns):
        return IndependenceResult(0.0, 1.0, np.zeros(n_resamples), "permutation", 0.0, None, aside)
    with single_blas_thread():
        counts = _smooth_counts(len(left.columns), len(right.columns))
        # Each side draws its own pilot: the same rows on both would betray the pairing.
        of_x = Features.fit(_pilot(units.x.values, rng), left.columns, "x", counts[0])
        of_y = Features.fit(_pilot(units.y.values, rng), right.columns, "y", counts[1])
        views = Views(cross(units, of_x, of_y, rng), of_x.parts, of_y.parts)
        combined = combine(views.families(n_resamples, rng))
        effect, view = views.strongest()
    parts = combined.statistic, combined.pvalue, combined.null_distribution, "permutation"
    return IndependenceResult(*parts, effect, view if combined.view else None, aside)


def _looked_up(labels: Data, option: str, x: Data, y: Data) -> Data:
    """The labels as given, or those in the column that they name."""
    if not isinstance(labels, str):
        return labels
    for name, data in ("x", x), ("y", y):
        if has_column(data, labels):
            return column_labels(data, name, labels, option)
    raise ValueError(
        f"{option} names {labels!r}, which is a column of neither x nor y; "
        f"pass a label for each row, as in table[{labels!r}]"
    )


def _numbered(labels: Data, option: str, rows: int) -> Integers | None:
    """Each row's label as a number. Several columns of labels count together."""
    if labels is None:
        return None
    numbers = np.zeros(rows, np.intp)
    cells = np.asarray(labels.cpu() if hasattr(labels, "detach") else labels)
    for column in cells.T if cells.ndim == 2 else [cells]:
        [own], _ = number_groups([column], [("x", rows)], option)
        numbers = np.unique(numbers * (own.max() + 1) + own, return_inverse=True)[1]
    return numbers


def _within_strata(variable: Variable, strata: Integers | None) -> Variable:
    """Numbers measured from their stratum's median, so that ranks resolve what varies there."""
    if strata is None:
        return variable
    values = variable.values.astype(np.float64)
    for index, column in enumerate(variable.columns):
        if column.kind not in ("category", "boolean"):
            values[:, index] = _less_medians(values[:, index], strata)
    return varying(values, variable.columns)


def _less_medians(values: Floats, strata: Integers) -> Floats:
    """One column, less the median of each row's stratum."""
    order = np.lexsort((values, strata))  # blanks come last
    sizes = np.bincount(strata)
    known = np.bincount(strata, values == values).astype(np.intp)
    middles = values[order[sizes.cumsum() - sizes + np.maximum(known - 1, 0) // 2]]
    return np.asarray(values - middles[strata])


def _pilot(values: Floats, rng: np.random.Generator) -> Floats:
    return values[pilot_positions(len(values), values.shape[1], rng)]


def _smooth_counts(*widths: int) -> list[int]:
    """How many features each side's columns get. The wider side gives way first."""
    counts = [SMOOTH, SMOOTH]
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
