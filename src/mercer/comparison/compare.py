"""The main job: do two tables differ, by how much, and where?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mercer.comparison.columns import (
    Evidence,
    describe_columns,
    describe_pairs,
    rank_columns,
    rank_pairs,
)
from mercer.comparison.diagnostics import find_copies, find_serial_correlation
from mercer.comparison.effect import map_rows, measure_effect, over_represented
from mercer.comparison.result import Comparison, RowsUsed, Side, Verdict
from mercer.comparison.subsample import Subsample, draw_subsamples
from mercer.comparison.uncertainty import detectable_shift
from mercer.data.open import open_data
from mercer.data.sample import Dataset
from mercer.features.files import Features, check_one_model
from mercer.features.loading import load_matching
from mercer.features.sources import is_feature_source
from mercer.inference.two_sample.test import MOST_RESAMPLES, TwoSampleResult, run_test
from mercer.inputs import Floats, Labels, Seed, TableLike, as_generator, as_number
from mercer.readers.paths import is_path
from mercer.readers.selection import Wanted
from mercer.resampling.draws import check_resamples
from mercer.runtime.threads import single_blas_thread
from mercer.schema.schema import Column
from mercer.sketch.moments import Correlations
from mercer.structure.result import check_structure


def compare(
    a: TableLike,
    b: TableLike,
    *,
    columns: Wanted | None = None,
    ignore: Wanted = (),
    include: Wanted = (),
    groups: Labels | None = None,
    time: str | bool | None = None,
    independent: bool = False,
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
    time
        The column that orders the rows, or True if their own order is time.
    independent
        Take the rows to be independent. Otherwise, unless `groups` are named, rows that are alike
        along time, share an identifier or are copies are found, and compared in whole groups.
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
    check_structure(time, independent)
    choice: dict[str, Any] = {"columns": columns, "ignore": ignore, "include": include}
    data = open_inputs(a, b, groups=groups, time=time, **choice)
    return compare_data(data, alpha, n_resamples, rng, independent=independent)


def compare_data(
    data: Dataset, alpha: float, n_resamples: int, seed: Seed, *, independent: bool = False
) -> Comparison:
    """`compare`, once the options are checked and the inputs are open."""
    rng = as_generator(seed)

    # Whether they differ: the test, on every row.
    keep = Evidence.of if data.unit == "row" else None
    test, features, runs = run_test(
        data, n_resamples, rng, independent=independent, alpha=alpha, keep=keep
    )
    verdict, differs = _verdict(test, alpha), test.pvalue <= alpha
    # What follows allows for the grouping with the fewest groups.
    leader = runs[1 if test.structure else 0]
    rows_as_read, data, reading = data, leader.data, leader.reading

    # Which columns and pairs: from the test's own permutations. An embedding's coordinates mean
    # nothing to a reader, so none is named.
    pvalues = rank_columns(runs, test.pvalue) if keep else {}
    changed = [one for one, pvalue in pvalues.items() if pvalue <= alpha]
    pairs = {}
    if pvalues and differs:
        pairs = rank_pairs(features[Correlations].columns, runs, changed, test.pvalue, alpha)
    del runs, leader  # they hold statistics under every relabelling

    with single_blas_thread():
        # How they changed. From here on, subsamples stand in for the data.
        x, y = draw_subsamples(data, changed, rng)
        columns = describe_columns(data.columns, pvalues, x, y)
        named = [*list(columns)[: len(changed)], *(one for both in pairs for one in both)]
        leading = {one: data.columns[one] for one in named or columns}

        # How much, and at which rows: from the witness function.
        auc, interval, scores = measure_effect(features, x, y, rng, score_rows=differs)
        a, b = (_side(data, side, one, scores, leading) for side, one in enumerate((x, y)))
        if reading:
            a, b = replace(a, groups=reading.counts[0]), replace(b, groups=reading.counts[1])

        # What to doubt: a shift too small to find, and rows that are not independent.
        shift = detectable_shift(data, x, y, alpha) if verdict == "no difference found" else None
        copies = find_copies(x, y, rng)
        neighbours = None
        if columns and rows_as_read.group_sizes is None:
            neighbours = find_serial_correlation(
                rows_as_read, data.columns, (x, y), features.scaling
            )

        return Comparison(
            verdict=verdict,
            pvalue=test.pvalue,
            alpha=alpha,
            smallest_pvalue=test.smallest_pvalue,
            n_resamples=int(n_resamples),
            approximate=test.approximate,
            structure=test.structure,
            auc=auc,
            auc_interval=interval,
            detectable_shift=shift,
            unit=data.unit,
            a=a,
            b=b,
            columns=tuple(columns.values()),
            pairs=describe_pairs(data.columns, pairs, x, y),
            copies=copies,
            neighbours=neighbours,
            set_aside=data.schema.set_aside,
            notes=data.notes,
            map=map_rows(features, (x, y), scores, leading, rng) if differs else None,
        )


def _verdict(test: TwoSampleResult, alpha: float) -> Verdict:
    if test.pvalue <= alpha:
        return "different"
    if test.structure and test.structure.pvalue_if_sorted <= alpha:
        return "depends on the order"
    return "no difference found" if test.smallest_pvalue <= alpha else "too little data"


def _side(
    data: Dataset, side: int, kept: Subsample, scores: list[Floats], leading: dict[int, Column]
) -> Side:
    """What is reported of a (side 0) or of b (side 1)."""
    rows = over_represented(kept, scores[side], -1 if side else 1, leading) if scores else ()
    groups = None if data.group_sizes is None else int(np.count_nonzero(data.group_sizes[side]))
    used = RowsUsed(len(kept.values), len(kept.described), int(kept.counts.sum()))
    return Side(kept.sample.name, len(kept.sample), groups, data.unmatched[side], rows, used)


def check_options(alpha: float, n_resamples: int) -> float:
    """Refuse a bad option before any file is read. Returns `alpha` as a float."""
    check_resamples(n_resamples, MOST_RESAMPLES)
    return as_number(alpha, "alpha", below=1)


def open_inputs(
    a: TableLike, b: TableLike, *, model_options: Mapping[str, Any] | None = None, **choice: Any
) -> Dataset:
    """Open tables as they are, and images or texts through a model.

    `choice` goes to `open_data`, and `model_options` to `load_matching`.
    """
    options = model_options or {}
    inputs: list[Any] = [a, b]
    paths = [place for place, one in enumerate(inputs) if is_path(one)]
    # Naming a model says that the inputs are to be embedded, whatever they look like.
    if options.get("model") or any(is_feature_source(inputs[place]) for place in paths):
        beside = {one.name: one.model for one in inputs if isinstance(one, Features)}
        loaded = load_matching([inputs[place] for place in paths], beside=beside, **options)
        for place, features in zip(paths, loaded, strict=True):
            inputs[place] = features
    if not any(isinstance(one, Features) for one in inputs):
        return open_data([a, b], names=("a", "b"), **choice)

    check_one_model(a=inputs[0], b=inputs[1])
    x, y = (
        one if isinstance(one, Features) else Features(one, name)
        for one, name in zip(inputs, "ab", strict=True)
    )
    data = open_data([x.values, y.values], names=(x.name, y.name), **choice)
    model = x.model or y.model
    origin = (
        [f"Compared through {len(data.columns):,} features from {model.name}."] if model else []
    )
    notes, unit = (*origin, *x.notes, *y.notes), model.kind if model else "row"
    return replace(data, notes=notes, unit=unit, items=(x.labels, y.labels))
