"""The main job: do two tables differ, by how much, and where?"""

from typing import Any

import numpy as np

from mercer.comparison.columns import describe_columns, rank_columns
from mercer.comparison.copies import find_copies
from mercer.comparison.effect import Effect, measure_effect
from mercer.comparison.excerpt import Excerpt, draw_excerpts
from mercer.comparison.neighbours import find_neighbours
from mercer.comparison.opening import open_inputs
from mercer.comparison.pairs import describe_pairs, rank_pairs
from mercer.comparison.result import Comparison, Row, RowsUsed, Side, Verdict
from mercer.comparison.rows import map_rows, over_represented
from mercer.comparison.sensitivity import detectable_shift
from mercer.data.sample import Dataset
from mercer.inference.two_sample.test import MOST_RESAMPLES, TwoSampleResult, run_test
from mercer.inputs import Data, Seed, as_generator, as_number
from mercer.readers.selection import Wanted
from mercer.resampling.draws import check_resamples
from mercer.runtime.threads import single_blas_thread
from mercer.schema.schema import Column
from mercer.sketch.moments import Correlations


def compare(
    a: Data,
    b: Data,
    *,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    groups: Data = None,
    alpha: float = 0.05,
    n_resamples: int = 9999,
    rng: Seed = None,
) -> Comparison:
    """Find whether two tables differ in distribution, by how much, and where.

    The p-value is `two_sample_test`'s. The effect size is the AUC, P(f(row of a) > f(row of b)), of
    a witness function f that is fitted to half the rows and scored on the others. The columns'
    p-values are adjusted step-down on the test's own permutations.

    Parameters
    ----------
    a, b
        pandas, Polars or Arrow tables, dicts of columns, lists of dicts, arrays, or paths: of
        tables, of folders of images, or of files of texts or features. Columns are matched by name.
    columns, ignore
        The only columns to compare, and columns to leave out.
    include
        Columns to compare although they look like identifiers, free text or timestamps.
    groups
        What binds rows that belong together: a column's name, a timestamp with a period as in
        "time:day", or one array of labels for each of `a` and `b`.
    alpha
        The chance of finding a difference where there is none, and of naming any unchanged column.
    n_resamples
        The number of permutations. No p-value is below 1 / (n_resamples + 1).
    rng
        A seed or a generator.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = np.random.default_rng(0).normal(size=(2, 500, 4))
    >>> b[:, 2] += 1
    >>> result = compare(a, b, rng=0)
    >>> result.pvalue, [column.name for column in result.changed]
    (0.0001, ['2'])
    >>> 0.7 < result.auc < 0.8
    True
    """
    alpha = check_options(alpha, n_resamples)
    choice: dict[str, Any] = {"columns": columns, "ignore": ignore, "include": include}
    return compare_data(open_inputs(a, b, groups=groups, **choice), alpha, n_resamples, rng)


def check_options(alpha: float, n_resamples: int) -> float:
    """Refuse a bad option before any file is read. Returns `alpha` as a float."""
    check_resamples(n_resamples, MOST_RESAMPLES)
    return as_number(alpha, "alpha", below=1)


def compare_data(data: Dataset, alpha: float, n_resamples: int, seed: Seed) -> Comparison:
    """`compare`, once the inputs and the options are checked."""
    rng = as_generator(seed)
    test, features, families = run_test(data, n_resamples, rng)
    verdict = _verdict(test, alpha)

    # An embedding's coordinates mean nothing to a reader, so none is named.
    pvalues = rank_columns(families["column"].parts, test.pvalue) if data.unit == "row" else {}
    changed = [one for one, pvalue in pvalues.items() if pvalue <= alpha]
    pairs = {}
    if pvalues and "correlation" in families:
        products = features[Correlations].columns, families["correlation"].parts
        pairs = rank_pairs(*products, changed, test.pvalue, alpha)
    del families  # they hold every statistic under every relabelling

    with single_blas_thread():
        x, y = draw_excerpts(data, changed, rng)
        columns = describe_columns(data.columns, pvalues, x, y)
        named = [*list(columns)[: len(changed)], *(one for both in pairs for one in both)]
        leading = {one: data.columns[one] for one in named or columns}
        effect = measure_effect(features, x, y, rng, score_rows=verdict == "different")
        a, b = (_side(data, side, one, effect, leading) for side, one in enumerate((x, y)))
        shift = detectable_shift(data, x, y, alpha) if verdict == "no difference found" else None
        return Comparison(
            verdict=verdict,
            pvalue=test.pvalue,
            alpha=alpha,
            smallest_pvalue=test.smallest_pvalue,
            n_resamples=int(n_resamples),
            auc=effect.auc,
            auc_interval=effect.interval,
            detectable_shift=shift,
            unit=data.unit,
            a=a,
            b=b,
            columns=tuple(columns.values()),
            pairs=describe_pairs(data.columns, pairs, x, y),
            copies=find_copies(x, y, rng),
            neighbours=find_neighbours(data, x, y, features.scaling) if columns else None,
            set_aside=data.schema.set_aside,
            notes=data.notes,
            map=map_rows(features, (x, y), effect.scores, leading, rng) if effect.scores else None,
        )


def _verdict(test: TwoSampleResult, alpha: float) -> Verdict:
    if test.pvalue <= alpha:
        return "different"
    return "no difference found" if test.smallest_pvalue <= alpha else "too little data"


def _side(
    data: Dataset, side: int, excerpt: Excerpt, effect: Effect, leading: dict[int, Column]
) -> Side:
    """What is reported of a (side 0) or of b (side 1)."""
    sizes = data.group_sizes
    rows: tuple[Row, ...] = ()
    if effect.scores:
        items = data.items[side] if data.items else None
        sign = -1 if side else 1
        rows = over_represented(excerpt, effect.scores[side], sign, leading, items)
    return Side(
        name=excerpt.sample.name,
        rows=len(excerpt.sample),
        groups=None if sizes is None else int(np.count_nonzero(sizes[side])),
        only_here=data.unmatched[side],
        over_represented=rows,
        rows_used=RowsUsed(
            len(excerpt.values), len(excerpt.described), int(excerpt.distinct.counts.sum())
        ),
    )
