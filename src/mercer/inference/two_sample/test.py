"""The adaptive two-sample test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.data.open import open_data
from mercer.data.sample import Dataset
from mercer.inference.result import Result
from mercer.inference.two_sample.overwhelming import approximate_pvalues
from mercer.inference.two_sample.statistics import statistics
from mercer.inputs import Floats, Labels, Seed, TableLike, as_generator
from mercer.resampling.designs import Design, exchangeable
from mercer.resampling.draws import check_resamples
from mercer.resampling.pvalues import Combined, Family, combine
from mercer.sketch.sketch import FeatureSet
from mercer.structure.readings import Reading, find_structure
from mercer.structure.result import Grouping, Structure, check_structure

# Every view's statistic is held for every resample.
MOST_RESAMPLES = 100_000
USUAL_ALPHA = 0.05
FEW_RELABELLINGS = 1_000
"""With fewer, a few odd groups can keep any change from standing out."""


@dataclass(frozen=True, eq=False)
class TwoSampleResult(Result):
    """The outcome of `two_sample_test`.

    Attributes
    ----------
    statistic
        The evidence of all views together, on the scale of −log p. It is no effect size.
    pvalue
        The share of splits, the real one included, whose statistic is at least as large.
    null_distribution
        The statistic under each other split. Few rows or groups allow fewer than `n_resamples`,
        and then every possible split is used once.
    smallest_pvalue
        The smallest p-value that these rows, groups and resamples could have given.
    view
        Where the evidence is strongest, such as "column 'age'". None if the p-value is 1.
    left_out
        A table's columns that were not tested: identifiers, free text, timestamps, and those
        that the other table lacks.
    structure
        How the rows were found to be alike, if they were, and the p-value by rows.
    approximate
        Whether the groups were too few for a permutation to give p ≤ 0.05, and the change so
        overwhelming that `pvalue` comes from Student's t instead.
    """

    smallest_pvalue: float
    view: str | None
    left_out: tuple[str, ...] = ()
    structure: Structure | None = None
    approximate: bool = False


def two_sample_test(
    x: TableLike,
    y: TableLike,
    *,
    groups: Labels | None = None,
    time: str | bool | None = None,
    independent: bool = False,
    n_resamples: int = 999,
    rng: Seed = None,
) -> TwoSampleResult:
    """Test whether two samples come from the same distribution, with no kernel to choose.

    The test looks through many views: each column, pairs of columns, and whole rows by the
    spectrally regularised MMD², δᵀ(V + λ)⁻¹δ, at a ladder of bandwidths. Its statistic is
    log Σ wᵥ / pᵥ over the views' p-values, and is itself calibrated by permutation. No choice
    depends on which sample a row is in, so the level is exact. Time is linear in the rows.

    Rows that are alike along time, share an identifier or are copies are found, and are then
    tested in whole groups as well. The p-value is the largest of those tests'.

    Parameters
    ----------
    x, y
        Arrays, tables or paths, with at least 2 rows each. Columns need no scaling. In a table
        they may hold categories, and a blank is a value of its own.
    groups
        For rows that belong together: a pair of label arrays, or a column's name. Groups move
        whole, and one with rows in both samples exchanges them. Paired data is `(ids, ids)`.
    time
        The column that orders the rows, or True if their own order is time.
    independent
        Take the rows to be independent, and search for nothing.
    n_resamples
        How many other splits to draw. The smallest p-value is 1 / (n_resamples + 1).
    rng
        A seed or a generator.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 20))
    >>> y[:, 7] *= 1.5
    >>> result = two_sample_test(x, y, rng=0)
    >>> result.pvalue, result.view
    (0.001, "column '7'")
    """
    check_resamples(n_resamples, MOST_RESAMPLES)
    check_structure(time, independent)
    data = open_data([x, y], groups=groups, time=time, place="device")
    return run_test(data, n_resamples, as_generator(rng), independent=independent).result


class Run[T](NamedTuple):
    """The test by rows, or by one `reading`'s groups."""

    data: Dataset
    reading: Reading | None
    combined: Combined
    smallest_pvalue: float
    approximate: Floats
    """Each column's p-value for an overwhelming change."""
    kept: T


class Tested[T](NamedTuple):
    """A result, and the runs that explain it. The first is by rows, or by the caller's groups."""

    result: TwoSampleResult
    features: FeatureSet
    runs: list[Run[T]]


def run_test[T](
    data: Dataset,
    n_resamples: int,
    rng: np.random.Generator,
    *,
    independent: bool = False,
    alpha: float = USUAL_ALPHA,
    keep: Callable[[dict[str, Family]], T] | None = None,
) -> Tested[T | None]:
    """The whole pipeline. `keep` takes what it needs of each run's statistics, which are large."""
    data, readings = (data, []) if independent else find_structure(data)
    design = exchangeable(data, rng)
    if design.possible < 2:
        raise ValueError(
            "these groups cannot be exchanged between the samples in any way; "
            "give groups that cut each sample into several"
        )
    relabellings = design.relabellings(n_resamples, rng)
    features = FeatureSet.fit(data.pilot(rng), data.schema)

    def run(reading: Reading | None, design: Design, sides: Floats) -> Run[T | None]:
        own, in_x = reading.data if reading else data, sides[0] == 1
        sketch, too_few = features.sketch(own, design.bins), bool(reading and reading.too_few)
        if reading and reading.inflation > 1:
            sides[0] += (sides.mean() - sides[0]) * (1 - reading.inflation**-0.5)
        families = statistics(sketch, sides[:1] if too_few else sides)
        approximate: Floats = np.ones(len(own.columns))
        if own.group_sizes is not None and (too_few or design.possible < FEW_RELABELLINGS):
            approximate = approximate_pvalues(sketch, in_x)
        smallest = 1.0 if too_few else 1 / len(sides)
        kept = keep(families) if keep else None
        return Run(own, reading, combine(families.values()), smallest, approximate, kept)

    def by_groups(reading: Reading) -> Run[T | None]:
        design = exchangeable(reading.data, rng, flips=True)
        return run(reading, design, design.relabellings(n_resamples, rng))

    runs = [run(None, design, relabellings), *map(by_groups, readings)]
    result = _result(data, runs, alpha)
    if keep and result.pvalue <= alpha:
        runs = [
            by_groups(short) if (short := one.reading and one.reading.shorter) else one
            for one in runs
        ]
    return Tested(result, features, runs)


def _result[T](data: Dataset, runs: list[Run[T]], alpha: float) -> TwoSampleResult:
    """The run with the largest p-value decides, which is valid if any one of them is."""

    def settled(run: Run[T]) -> Combined:
        found, column = run.combined, int(run.approximate.argmin())
        if not run.approximate[column] <= alpha < found.pvalue:
            return found
        view = f"column {data.columns[column].name!r}"
        return replace(found, pvalue=float(run.approximate[column]), view=view)

    each = list(map(settled, runs))
    found = max(each, key=lambda one: one.pvalue)
    groupings = tuple(
        Grouping(
            reading.kind,
            reading.column,
            reading.counts[-1],
            one.pvalue,
            run.smallest_pvalue > alpha,
        )
        for run, one in zip(runs, each, strict=True)
        if (reading := run.reading)
    )
    return TwoSampleResult(
        found.statistic,
        found.pvalue,
        found.null_distribution,
        method="permutation",
        smallest_pvalue=max(run.smallest_pvalue for run in runs),
        view=found.view,
        left_out=sum(data.unmatched, tuple(one.name for one in data.schema.set_aside)),
        structure=Structure(groupings, each[0].pvalue) if groupings else None,
        approximate=found.pvalue < max(run.combined.pvalue for run in runs),
    )
